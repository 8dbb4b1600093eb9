"""Converts the values that a check yields into Case objects, and rejects invalid values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from grader.assignment.checks import Check
from grader.assignment.data import Data
from grader.assignment.loading import call_with_declared_arguments
from grader.assignment.oracle import ExpectedResult, ReferenceProvider
from grader.assignment.scripting import (
    AnswerWithExpectedValue,
    RemoteObjectProxy,
    ScriptBuilder,
    copy_closure,
)
from grader.execution.script import ExecutionResult, Script, ScriptStep, split_qualified_name
from grader.execution.signatures import get_signature
from grader.values.conversion import extract_arrays
from grader.values.inputs import RemoteReference
from grader.values.type_handler import MISSING


@dataclass(eq=False)
class Case:
    script: Script
    reference: ReferenceProvider
    explicit_expected: Any = MISSING  # the author's expected value; overrides the reference's
    # In a kit, the calls to helpers that the reference made while it ran `script`.
    helper_probes: Sequence["Case"] = ()
    is_fresh_only: bool = False  # True for a kit's unscored case, which only validates repairs
    execution_by_mistake_id: dict[str, ExecutionResult] = field(default_factory=dict)

    @cached_property
    def expectation(self) -> ExpectedResult:
        return self.reference.compute_expected_result(self.script)

    @property
    def expected(self) -> Any:
        """Return the expected value, or raise the exception that the reference raised."""
        if self.explicit_expected is not MISSING:
            return self.explicit_expected
        if self.expectation.error:
            raise self.expectation.error.with_traceback(None)
        return self.expectation.value

    @cached_property
    def last_call_inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        def resolve_callback(remote: RemoteReference) -> Any:
            return self.script.callables[remote.number] if remote.is_callback else remote

        return (
            self.script.last_call.decode_inputs(resolve_callback)
            if self.script.last_call
            else ((), {})
        )

    @cached_property
    def has_inputs(self) -> bool:
        """Return whether any step, other than indexing or unpacking, has arguments.

        Without arguments, as in a concept question, the expected value is the entire solution.
        """
        steps = (step for step in self.script.steps if step.action not in ("item", "unpack"))
        return any(any(step.decode_inputs()) for step in steps)

    @cached_property
    def input_size(self) -> int:
        """Return the total number of array elements in the arguments of all steps."""
        return sum(
            array.size
            for step in self.script.steps
            for array in extract_arrays(step.decode_inputs())
        )

    def get_argument_names(self, step: ScriptStep | None) -> list[str]:
        """Return the names of the positional arguments of `step`, followed by its keywords."""
        args, keywords = step.decode_inputs() if step else ((), {})
        parameter_names = (
            self.expectation.parameter_names_by_step.get(step.number, []) if step and args else []
        )
        return [
            *parameter_names[: len(args)],
            *(f"value{i + 1}" for i in range(len(parameter_names), len(args))),
            *keywords,
        ]

    @cached_property
    def last_argument_names(self) -> list[str]:
        return self.get_argument_names(self.script.last_call)


def generate_cases(
    check: Check, reference: ReferenceProvider, rng: np.random.Generator, data: Data
) -> Iterator[Case]:
    builder = ScriptBuilder(lambda script: Case(script, reference).expected)
    items = call_with_declared_arguments(
        check.inputs,
        rng=rng,
        data=data,
        work=builder.submission_proxy,
        keep=builder.store_value,
        oracle=reference.oracle,
    )
    if items is None or isinstance(items, RemoteObjectProxy | AnswerWithExpectedValue | np.ndarray):
        raise TypeError(f"the check {check.id} must `yield` each case, or return a list of cases")
    is_script = "work" in get_signature(check.inputs).parameters
    for item in items:
        case_input, expected = (
            (item.answer, item.expected_value)
            if isinstance(item, AnswerWithExpectedValue)
            else (item, MISSING)
        )
        if isinstance(case_input, Case):  # A kit's checks return recorded Case objects.
            yield case_input
        elif is_script:
            yield Case(builder.finalize_script(case_input), reference, expected)
        elif split_qualified_name(check.function)[1]:
            raise TypeError(
                f"{check.function} is a method, so the check needs the parameter `work`"
            )
        else:
            args = case_input if isinstance(case_input, tuple) else (case_input,)
            yield Case(
                Script.from_call(check.function, [copy_closure(arg) for arg in args]),
                reference,
                expected,
            )
