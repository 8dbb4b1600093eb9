"""Executes a script: in the runner for a student's code, and in-process for an author's code.

The results of steps stay in the interpreter's process, so they may have any type. Only the values
that the script's `result_template` refers to are returned.
"""

import builtins
import itertools
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from grader.execution.patching import patch_helpers
from grader.execution.protocol import CallbackRequest, CallbackResponse
from grader.execution.restrictions.monitor import MonitoredCode, RestrictionMonitor
from grader.execution.restrictions.rules import Violation
from grader.execution.script import Script, ScriptStep, is_program
from grader.execution.signatures import get_signature
from grader.values.inputs import RemoteReference
from grader.values.serialization import decode, encode
from grader.values.type_handler import get_handler

_NO_LINE_LIMIT = nullcontext()
_INITIAL_RANDOM_STATE = random.Random(0).getstate()


class CodeUnderTest(MonitoredCode, Protocol):
    def resolve_name(self, name: str) -> Any: ...

    def list_namespaces(self) -> Sequence[dict[str, Any]]: ...


@dataclass
class InterpreterResult:
    value: Any
    mutated_argument_indices: list[int]
    aliased_argument_indices: list[int]
    violation: Violation | None


def reset_random_state() -> None:
    """Seed the global generators of `random`, NumPy and PyTorch, so that a regrade is identical."""
    random.setstate(_INITIAL_RANDOM_STATE)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


class ScriptInterpreter:
    def __init__(
        self,
        script: Script,
        code_under_test: CodeUnderTest,
        invoke_callback: Callable[[CallbackRequest], CallbackResponse],
    ) -> None:
        self._script, self._code_under_test = script, code_under_test
        self._invoke_callback = invoke_callback
        self._result_by_step: dict[int, Any] = {}
        self._helper_by_name: dict[str, Any] = {}
        self.step_number: int | None = None  # The step that is running, or that failed.
        self.callee_by_step: dict[int, Any] = {}

    def run_script(
        self, line_limiter: AbstractContextManager[Any] = _NO_LINE_LIMIT
    ) -> InterpreterResult:
        """Execute every step, entering `line_limiter` whenever the code under test may run."""
        script = self._script
        self._helper_by_name = (
            decode(script.helpers, True, self._resolve_reference) if script.helpers else {}
        )
        last_arguments: list[Any] = []
        mutated_indices: list[int] = []
        monitor = script.restrictions and RestrictionMonitor(
            script.restrictions, self._code_under_test
        )
        with (
            patch_helpers(self._code_under_test.list_namespaces(), self._helper_by_name),
            monitor.monitor_execution() if monitor else nullcontext(),
        ):
            for step in script.steps:
                self.step_number = step.number
                args, keywords = step.decode_inputs(self._resolve_reference)
                if step.number == script.steps[0].number:
                    reset_random_state()  # After decoding, which may import a library.
                is_last_call = step is script.last_call
                last_arguments = [*args, *keywords.values()] if is_last_call else last_arguments
                snapshots = list(map(snapshot_value, last_arguments)) if is_last_call else []
                with line_limiter:
                    self._result_by_step[step.number] = self._execute_step(step, args, keywords)
                mutated_indices += [
                    index
                    for index, snapshot in enumerate(snapshots)
                    if snapshot and snapshot != snapshot_value(last_arguments[index])
                ]
            with line_limiter:
                value = (
                    decode(script.result_template, True, self._materialize_reference)
                    if script.result_template
                    else self._materialize_reference(RemoteReference(False, step.number))
                )
        returned_arrays = list(_iter_arrays(value))
        aliased_indices = [
            index
            for index, argument in enumerate(last_arguments)
            if any(
                np.may_share_memory(argument_array, returned_array)
                for argument_array in _iter_arrays(argument)
                for returned_array in returned_arrays
            )
        ]
        violation = monitor.get_violation(bool(self._helper_by_name)) if monitor else None
        return InterpreterResult(value, mutated_indices, aliased_indices, violation)

    def _execute_step(
        self, step: ScriptStep, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        target = None if step.target is None else self._result_by_step[step.target]
        match step.action:
            case "call" if step.target is None and is_program(step.name):
                return self._code_under_test.resolve_name(step.name)(args, self._helper_by_name)
            case "call":
                callee = self.callee_by_step[step.number] = self._resolve_step_name(step, target)
                # A global that is not callable, such as a dict of answers, is read instead.
                is_read = step.target is None and not (args or keywords or callable(callee))
                return callee if is_read else callee(*args, **keywords)
            case "get":
                return self._resolve_step_name(step, target)
            case "set":
                return setattr(target, step.name, *args)
            case "item":
                return self._result_by_step[step.target or 0][args[0]]
            case "set_item":
                return self._result_by_step[step.target or 0].__setitem__(*args)
            case "next":
                return next(self._result_by_step[step.target or 0])
            case "unpack":
                return _unpack_values(target, *args)
            case "keep":
                return args[0]

    def _resolve_step_name(self, step: ScriptStep, target: Any) -> Any:
        if step.target is not None:
            return getattr(target, step.name) if step.name else target
        return (
            self._helper_by_name[step.name]
            if step.name in self._helper_by_name
            else self._code_under_test.resolve_name(step.name)
        )

    def _resolve_reference(self, reference: RemoteReference) -> Any:
        return (
            self._create_callback_stub(reference.number)
            if reference.is_callback
            else self._result_by_step[reference.number]
        )

    def _materialize_reference(self, reference: RemoteReference) -> Any:
        """Return the value of `reference`, with an iterator converted to a list.

        A generator must run while the helpers are still patched.
        """
        value = self._resolve_reference(reference)
        return list(value) if isinstance(value, Iterator) else value

    def _create_callback_stub(self, callback_id: int) -> Callable[..., Any]:
        """Return a function that forwards each call to the judge's callback `callback_id`."""
        invoke_callback = self._invoke_callback

        def call_grader_function(*args: Any, **keywords: Any) -> Any:
            response = invoke_callback(CallbackRequest(callback_id, encode((args, keywords))))
            if response.exception_type:
                raise getattr(builtins, response.exception_type)(
                    "the function that the grader gave you failed on these arguments"
                )
            arguments = [*args, *keywords.values()]
            for index, mutated_value in (
                decode(response.mutated_arguments, True) if response.mutated_arguments else {}
            ).items():
                get_handler(arguments[index]).apply_mutation(arguments[index], mutated_value)
            return decode(response.value, True)

        return call_grader_function


def snapshot_value(value: Any) -> bytes:
    """Return bytes that change when `value` is mutated, or no bytes if `value` is immutable."""
    if type(value) is np.ndarray and value.dtype.kind != "O":  # Fast path for the common case.
        return f"{value.shape}{value.dtype.str}".encode() + value.tobytes()
    return encode(value, is_snapshot=True) if get_handler(value).is_mutable else b""


def get_parameter_names(callee: Any) -> list[str]:
    """Return the names of the positional parameters of `callee`, or [] if it has no signature."""
    try:
        parameters = get_signature(callee).parameters.values()
    except (TypeError, ValueError):
        return []
    return [
        parameter.name
        for parameter in parameters
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]


def _unpack_values(iterable: Any, expected_count: int) -> list[Any]:
    items = list(itertools.islice(iterable, expected_count + 1))
    if len(items) != expected_count:
        raise ValueError(
            f"{expected_count} values should be returned, and there are "
            f"{'more' if len(items) > expected_count else len(items)}"
        )
    return items


def _iter_arrays(value: object, max_depth: int = 2) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif max_depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_arrays(item, max_depth - 1)
