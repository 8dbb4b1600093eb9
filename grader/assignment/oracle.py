"""The reference solution, exposed to checks as Oracle and to the judge as ReferenceSolution."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, Protocol

import numpy as np

from grader.assignment.mistakes import KnownMistake
from grader.execution.interpreter import ScriptInterpreter, get_parameter_names
from grader.execution.proxy.callbacks import CallbackHandler
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.execution.script import ExecutionResult, Script, split_qualified_name
from grader.values.serialization import decode, encode
from grader.values.type_handler import iter_nested_values


class Oracle:
    """Exposes the reference's public names as attributes, as in `oracle.ridge(X, y, lam)`."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self._namespace = namespace

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._namespace:
            raise AttributeError(f"the reference does not define {name!r}")
        value = self._namespace[name]
        return _wrap_with_argument_copying(value) if callable(value) else value


@dataclass(frozen=True)
class ExpectedResult:
    """The result of running a script on the reference."""

    value: Any
    error: Exception | None
    last_step_index: int | None  # The last step that was executed.
    parameter_names_by_step: Mapping[int, Sequence[str]]  # From the signature of each callee.


class ReferenceProvider(Protocol):
    """The interface of a ReferenceSolution, and of a kit's recording of its results."""

    oracle: Oracle

    def compute_expected_result(self, script: Script) -> ExpectedResult: ...

    @property
    def run_mistake(self) -> Callable[[KnownMistake, Script, Any], ExecutionResult]:
        """Return a function that runs a script on a known mistake, given the student's answer."""

    @property
    def list_dependencies(self) -> Callable[[str], Sequence[str]]:
        """Return a function that lists the names that a given definition may use."""


class ReferenceSolution:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.namespace: dict[str, Any] = {"__name__": "solution"}
        exec(code, self.namespace)
        self.oracle, self._executor = Oracle(self.namespace), InProcessExecutor(self.namespace)
        self._dependencies_by_name: dict[str, Sequence[str]] = {}

    def get_definition(self, name: str) -> Any:
        """Return the reference's global or method ("KNN.fit") `name`, or raise LookupError."""
        top_level_name, method_name = split_qualified_name(name)
        definition = self.namespace[top_level_name]
        if method_name and not hasattr(definition, method_name):
            raise LookupError(name)
        return getattr(definition, method_name) if method_name else definition

    def list_dependencies(self, name: str) -> Sequence[str]:
        if name not in self._dependencies_by_name:
            self._dependencies_by_name[name] = self._executor.list_dependencies(name)
        return self._dependencies_by_name[name]

    def compute_expected_result(self, script: Script) -> ExpectedResult:
        interpreter = ScriptInterpreter(
            script, self._executor, CallbackHandler(script).handle_request
        )
        value = error = None
        try:
            with np.errstate(all="ignore"):
                value = interpreter.run_script().value
            # An iterator can be consumed only once. Serialization converts it to a list.
            if any(isinstance(item, Iterator) for item in iter_nested_values(value)):
                value = decode(encode(value), is_trusted=True)
        except Exception as raised_error:
            error = raised_error
        parameter_names_by_step = {
            step_number: get_parameter_names(callee)
            for step_number, callee in interpreter.callee_by_step.items()
        }
        return ExpectedResult(value, error, interpreter.step_number, parameter_names_by_step)

    def run_mistake(
        self, mistake: KnownMistake, script: Script, student_answer: Any = None
    ) -> ExecutionResult:
        return InProcessExecutor(
            self.namespace, mistake.build_namespace_patch(self.namespace, student_answer)
        ).execute_script(script)


def _wrap_with_argument_copying(function: Callable[..., Any]) -> Callable[..., Any]:
    # All students share the same inputs, so the reference must not mutate them.
    @functools.wraps(function, updated=())
    def call_with_copies(*args: Any, **keywords: Any) -> Any:
        return function(
            *map(_copy_value, args),
            **{name: _copy_value(value) for name, value in keywords.items()},
        )

    return call_with_copies


def _copy_value(value: Any) -> Any:
    """Return a deep copy of `value`. Arrays and numbers have a fast path, for replaying traces."""
    if isinstance(value, np.ndarray):
        return value.copy()
    return value if isinstance(value, float | int | np.generic) else copy.deepcopy(value)
