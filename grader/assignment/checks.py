"""Check, Trial and the built-in rules.

A check generates cases for one function, class, variable or program. Its rule evaluates the
student's answer to each case.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from grader.assignment import program_outputs
from grader.assignment.oracle import Oracle
from grader.assignment.rubric import Tolerance
from grader.values.conversion import find_first_mismatch_index
from grader.values.type_handler import (
    DEFAULT_LABEL,
    Wrong,
    compare_values,
    get_handler,
    matches_expected,
)

Inputs = Iterable[Any]


@dataclass(frozen=True)
class Trial:
    """The argument of a rule: the inputs of one case and the student's result.

    For a script with several calls, the fields describe the last call.
    """

    args: tuple[Any, ...]  # The original arguments, unaffected by mutation in the student's code.
    keywords: Mapping[str, Any]
    answer: Any
    raised: bool  # Can be true only in a check with `may_raise`.
    exception: Sequence[str]  # If `raised`, the names of the exception's class and base classes.
    changed: Sequence[str]  # The arguments that the call mutated.
    shared: Sequence[str]  # The arguments that share memory with the answer.
    oracle: Oracle
    tolerance: Tolerance
    call: Callable[..., Any]  # Reruns the case with different arguments for the last call.
    _get_expected_value: Callable[[], Any]
    _compare_with_oracle: Callable[[], None]

    @property
    def expected(self) -> Any:
        """Return the reference's answer, or raise the exception that the reference raised."""
        return self._get_expected_value()

    def expect(self, got: Any, want: Any, what: str = DEFAULT_LABEL) -> None:
        """Raise Wrong unless `got` matches `want` within the rubric's tolerance.

        `what` names the value in feedback.
        """
        compare_values(got, want, what, self.tolerance)

    def file(self, name: str) -> Any:
        """Return the parsed output file `name`, a path relative to the student's program.

        A table is returned as a dict of columns.
        """
        return program_outputs.get_output_file(self.answer, name)

    def right_file(self, name: str) -> Any:
        """Return the parsed output file `name` of the reference program."""
        return program_outputs.get_output_files(self.expected)[name]

    def figure(self, name: str) -> program_outputs.Figure:
        """Return the figure that the student's program saved as `name`.

        Figures that were shown but not saved are named "figure 1", "figure 2" and so on.
        """
        return program_outputs.get_output_figure(self.answer, name, self.tolerance)

    def expect_files(self, *names: str) -> None:
        """Raise Wrong unless the output files `names` match those of the reference program."""
        program_outputs.compare_output_files(self.answer, self.expected, names, self.tolerance)

    def expect_trace(self, *rules: tuple[str, Any, Any]) -> None:
        """Raise Wrong for the first step that violates one of `rules`.

        Each rule is `(statement, actual, expected)`. Both values have one row per step.
        """
        violations = [
            (step, statement, actual[step], expected[step])
            for statement, actual, expected in rules
            if (step := find_first_mismatch_index(actual, expected, self.tolerance)) is not None
        ]
        if violations:
            step, statement, actual, expected = min(violations, key=lambda violation: violation[0])
            message = f"Step {step} is the first to break a rule: {statement}."
            raise Wrong(message, actual, expected, f"step {step}")


Rule = Callable[[Trial], object]  # A rule fails a case by raising Wrong or returning False.


def equals_oracle(trial: Trial) -> None:
    """Raise Wrong unless the answer, or with `may_raise` the exception, matches the reference's."""
    trial._compare_with_oracle()


def in_order(trial: Trial) -> None:
    """Apply `equals_oracle`, and also require the reference's order of table rows or dict keys."""
    equals_oracle(trial)
    if trial.raised:
        return
    actual, expected = trial.answer, trial.expected
    if (
        get_handler(actual).tag == get_handler(expected).tag == "table"
        and actual.ndim == expected.ndim == 2
        and set(actual.columns) == set(expected.columns)
    ):
        actual = actual[expected.columns]
    actual_rows, expected_rows = (
        [*value.items()]
        if isinstance(value, Mapping)
        else get_handler(value).convert_to_plain_value(value)
        for value in (actual, expected)
    )
    if not matches_expected(actual_rows, expected_rows, trial.tolerance):
        raise Wrong("The entries are right, but their order is not.", trial.answer, expected)


def as_handed_in(trial: Trial) -> None:
    """Raise Wrong unless the submitted output files match those that the program writes.

    The program must be run with no arguments.
    """
    program_outputs.compare_submitted_outputs(trial.answer, trial.tolerance)


BUILT_IN_RULES = {rule.__name__: rule for rule in (equals_oracle, in_order, as_handed_in)}


@dataclass(frozen=True)
class Check:
    id: str
    title: str
    function: str
    inputs: Callable[..., Inputs]
    rule: Rule = equals_oracle
    builds_on: Sequence[str] = ()
    may_raise: bool = False


def check(
    function: str,
    rule: Rule = equals_oracle,
    *,
    builds_on: Sequence[str] = (),
    may_raise: bool = False,
) -> Callable[[Callable[..., Inputs]], Check]:
    """Return a decorator that creates a Check from a case generator, whose docstring is the title.

    `function` names the function, variable, class or method (such as "KNN.predict") to test. The
    generator receives whichever of `rng`, `oracle`, `data`, `work` and `keep` it declares as
    parameters. Without `work`, it yields tuples of arguments. With `work`, it records scripts:

        @check("KNN")
        def predicts(rng, work):
            model = work.KNN(k=3)
            model.fit(quarters(rng, 9, 2), signs(rng, 9))
            yield model.predict(quarters(rng, 4, 2))

    For a program, such as "p3.py", each case is a tuple of command-line arguments.

    `builds_on` lists helpers in addition to those detected in the reference's or student's code.
    With `may_raise`, an exception is passed to `rule` instead of failing the case.
    """

    def create_check(generate_cases: Callable[..., Inputs]) -> Check:
        title = " ".join((inspect.getdoc(generate_cases) or generate_cases.__name__).split())
        return Check(
            generate_cases.__name__,
            title,
            function,
            generate_cases,
            rule,
            tuple(builds_on),
            may_raise,
        )

    return create_check
