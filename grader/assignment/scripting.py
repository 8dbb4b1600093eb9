"""Implements `work`, a proxy that records a check's operations on the student's code as a script.

    model = work.KNN(k=3)
    model.fit(X, y)
    yield model.predict(queries)

No student code runs here. Each operation is recorded as a step and returns a RemoteObjectProxy for
its result. A `yield` creates a case from the steps since the previous `yield`, and from all earlier
steps on the same objects.
"""

import itertools
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from grader.execution.script import CallableById, Script, ScriptStep, StepAction, encode_input
from grader.values.inputs import RemoteReference

_MAX_UNPACK_COUNT = 1000
_READ_ONLY_ACTIONS = ("get", "item", "keep")  # Omitted from a script unless their result is used.


@dataclass(frozen=True)
class AnswerWithExpectedValue:
    answer: Any
    expected_value: Any


def scored(answer: Any, against: Any) -> AnswerWithExpectedValue:
    """Return a case that pairs `answer` with the expected value `against`, such as held-out labels.

    The rule receives `against` as `trial.expected`. The value is neither sent to the student's code
    nor shown in feedback.
    """
    return AnswerWithExpectedValue(answer, against)


class RemoteObjectProxy:
    """A proxy for an object in the student's process.

    It supports calls, indexing, unpacking, `next` and attribute access, and can be passed as an
    argument or yielded.
    """

    __slots__ = ("_script_builder", "_step")
    _step: ScriptStep | None  # None for the submission's top-level namespace.
    _script_builder: "ScriptBuilder"

    def __init__(self, script_builder: "ScriptBuilder", step: ScriptStep | None) -> None:
        object.__setattr__(self, "_script_builder", script_builder)
        object.__setattr__(self, "_step", step)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):
            self._reject_operation()
        return self._script_builder.add_step("get", self._step, name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._script_builder.add_step("set", self._require_step(), name, value)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        step = self._require_step()
        if step.action == "get":
            return self._script_builder.add_step(
                "call", self._script_builder.get_target_step(step), step.name, *args, **keywords
            )
        return self._script_builder.add_step("call", step, "", *args, **keywords)

    def __getitem__(self, key: Any) -> Any:
        if any(isinstance(index, slice) for index in (key if isinstance(key, tuple) else [key])):
            self._reject_operation()
        return self._script_builder.add_step("item", self._require_step(), "", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._script_builder.add_step("set_item", self._require_step(), "", key, value)

    def __next__(self) -> Any:
        return self._script_builder.add_step("next", self._require_step(), "")

    def __iter__(self) -> Iterator[Any]:
        return self._script_builder.unpack_proxy(self)

    def _require_step(self) -> ScriptStep:
        return self._step or self._reject_operation()

    def _reject_operation(self, *_: Any) -> NoReturn:
        raise TypeError(
            "a check cannot compute with the student's values, since they are not here. Yield "
            "them, and compute in a rule; for values to build inputs from, use `oracle`"
        )

    __bool__ = __len__ = __float__ = __index__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = (
        _reject_operation
    )
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __pow__ = _reject_operation
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rmatmul__ = _reject_operation


class ScriptBuilder:
    """Records the operations on RemoteObjectProxy objects, and builds one Script per case."""

    def __init__(self, run_reference: Callable[[Script], Any]) -> None:
        self._run_reference = run_reference
        self._steps: list[ScriptStep] = []
        self._step_dependencies: list[set[int]] = []  # The earlier steps that each step uses.
        self._callables: CallableById = {}
        self._step_callable_ids: list[set[int]] = []
        self._case_start_index = 0  # The first step of the current case.
        self.submission_proxy: Any = RemoteObjectProxy(self, None)

    def store_value(self, value: Any) -> Any:
        """Store `value` in the student's process, and return a proxy for observing its mutation."""
        return self.add_step("keep", None, "", value)

    def get_target_step(self, step: ScriptStep) -> ScriptStep | None:
        return None if step.target is None else self._steps[step.target]

    def add_step(
        self,
        action: StepAction,
        target: ScriptStep | None,
        name: str,
        /,
        *args: Any,
        **keywords: Any,
    ) -> RemoteObjectProxy:
        dependencies, previous_ids = {target.number} if target else set(), set(self._callables)
        step = ScriptStep(
            len(self._steps),
            action,
            target.number if target else None,
            name,
            self._encode_value(args, dependencies),
            self._encode_value(keywords, dependencies) if keywords else b"",
        )
        self._steps.append(step)
        self._step_dependencies.append(dependencies)
        self._step_callable_ids.append(set(self._callables) - previous_ids)
        return RemoteObjectProxy(self, step)

    def unpack_proxy(self, proxy: RemoteObjectProxy) -> Iterator[RemoteObjectProxy]:
        """Return an iterator with one proxy for each item of `proxy`.

        Python does not pass the number of targets to `__iter__`, so the count comes from running
        the script on the reference.
        """
        reference_value = self._run_reference(self._build_script(proxy))
        item_count = len(list(itertools.islice(reference_value, _MAX_UNPACK_COUNT)))
        items = self.add_step("unpack", proxy._step, "", item_count)
        return iter([items[index] for index in range(item_count)])

    def finalize_script(self, result_template: Any) -> Script:
        """Return a script that evaluates the proxies in `result_template`, and start a new case."""
        script = self._build_script(result_template)
        self._case_start_index = len(self._steps)
        return script

    def _encode_value(self, value: Any, dependencies: set[int]) -> bytes:
        """Encode `value`, and add the step number of each proxy in it to `dependencies`."""

        def prepare_value(nested_value: Any) -> Any:
            if isinstance(nested_value, RemoteObjectProxy):
                dependencies.add(step_number := nested_value._require_step().number)
                return RemoteReference(False, step_number)
            return copy_closure(nested_value)

        return encode_input(value, self._callables, prepare_value)

    def _build_script(self, result_template: Any) -> Script:
        result_steps: set[int] = set()
        encoded_template = self._encode_value(result_template, result_steps)
        if not result_steps:
            raise TypeError("it takes `work`, so it must yield something that comes from `work`")
        mutating_steps = {
            step.number
            for step in self._steps[self._case_start_index :]
            if step.action not in _READ_ONLY_ACTIONS
        }
        related_steps = self._find_related_steps(result_steps | mutating_steps)
        steps, required_steps = [], set(result_steps)
        for step in reversed(self._steps):
            if step.number in required_steps or (
                step.number in related_steps and step.action not in _READ_ONLY_ACTIONS
            ):
                steps.append(step)
                required_steps |= self._step_dependencies[step.number]
        callables = {
            callable_id: self._callables[callable_id]
            for step in steps
            for callable_id in self._step_callable_ids[step.number]
        }
        return Script(steps[::-1], encoded_template, callables=dict(sorted(callables.items())))

    def _find_related_steps(self, step_numbers: set[int]) -> set[int]:
        """Return `step_numbers` and every step that transitively shares an object with them.

        Any such step may have mutated the shared object.
        """
        global_lookups = {
            step.number for step in self._steps if step.action == "get" and step.target is None
        }
        groups = [
            {number, *dependencies} - global_lookups
            for number, dependencies in enumerate(self._step_dependencies)
        ]
        while new_numbers := (
            {number for group in groups if group & step_numbers for number in group} - step_numbers
        ):
            step_numbers = step_numbers | new_numbers
        return step_numbers


def copy_closure(value: Any) -> Any:
    """Return a copy of the closure `value` with its current bindings, or any other value unchanged.

    Otherwise, late binding would give a function created in a loop the last iteration's values.
    """
    if not isinstance(value, types.FunctionType) or not value.__closure__:
        return value
    cells = tuple(types.CellType(cell.cell_contents) for cell in value.__closure__)
    function_copy = types.FunctionType(
        value.__code__, value.__globals__, value.__name__, value.__defaults__, cells
    )
    function_copy.__kwdefaults__ = value.__kwdefaults__
    return function_copy
