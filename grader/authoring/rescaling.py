"""Generates inputs outside a check's sampled range, by rescaling one argument of its cases."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from grader.assignment.checks import Check
from grader.assignment.oracle import ReferenceSolution
from grader.diagnosis.shrinking import find_validating_solutions, passes_case
from grader.diagnosis.variant_evaluation import VariantEvaluator, VariantRunner
from grader.judge.case_suite import CaseSuite
from grader.judge.cases import Case
from grader.values.type_handler import MISSING

# Multiplying by a power of two introduces no rounding error.
_SCALE_FACTORS = {"divided by 16": 1 / 16, "multiplied by 16": 16}
_MAX_CASE_COUNT = 2


class RescaledCase(NamedTuple):
    case: Case
    description: str  # such as "`K` is divided by 16"


def rescale_cases(suite: CaseSuite, check: Check, runner: VariantRunner) -> list[RescaledCase]:
    """Return the rescaled cases of `check` that all of the author's correct solutions pass."""
    reference, evaluator = suite.assignment.reference, VariantEvaluator(suite, runner, math.inf)
    assert isinstance(reference, ReferenceSolution)
    cases = [
        case
        for case in suite.get_cases(check)
        if case.explicit_expected is MISSING and not case.script.callables
    ]
    rescaled_cases = []
    for case in sorted(cases, key=lambda case: case.input_size)[:_MAX_CASE_COUNT]:
        candidates = list(_rescale_arguments(case))
        solutions = (
            find_validating_solutions(evaluator, reference, check, case) if candidates else []
        )
        rescaled_cases += [
            candidate
            for candidate in candidates
            if all(
                passes_case(evaluator, solution, check, candidate.case) for solution in solutions
            )
        ]
    return rescaled_cases


def _rescale_arguments(case: Case) -> Iterator[RescaledCase]:
    """Yield a copy of `case` for each scale factor and scalable argument of its last call."""
    args, kwargs = case.last_call_inputs
    for index, value in enumerate(args):
        for operation, factor in _SCALE_FACTORS.items() if _is_scalable(value) else ():
            new_args = *args[:index], value * factor, *args[index + 1 :]
            script = case.script.replace_last_arguments(new_args, kwargs)
            yield RescaledCase(
                Case(script, case.reference), f"`{case.last_argument_names[index]}` is {operation}"
            )


def _is_scalable(value: Any) -> bool:
    """Return whether `value` is a float or float array with a value other than -1, 0 and 1."""
    is_float = isinstance(value, float | np.ndarray) and np.asarray(value).dtype.kind == "f"
    return is_float and not np.isin(value, (-1, 0, 1)).all()
