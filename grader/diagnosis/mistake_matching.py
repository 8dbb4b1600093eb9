"""Identifies a known mistake whose output matches the student's output on every case."""

import hashlib
from collections.abc import Sequence

import numpy as np

from grader.assignment.checks import BUILT_IN_RULES
from grader.assignment.mistakes import KnownMistake
from grader.assignment.model import get_top_level_name
from grader.judge.case_runner import CaseResult
from grader.judge.case_suite import CaseSuite
from grader.values.conversion import contains_text, extract_arrays, is_finite
from grader.values.type_handler import matches_expected

_MAX_STUDENT_ANSWER_BYTES = 200_000


def find_known_mistake(
    suite: CaseSuite, function: str, case_results: Sequence[CaseResult]
) -> KnownMistake | None:
    """Return the first known mistake of `function` that matches all `case_results`, or None."""
    if has_degenerate_outputs(suite, case_results):
        return None
    failures_first = sorted(
        case_results, key=lambda case_result: not case_result.outcome.is_failure
    )
    # A mistake that receives the student's answer matches more easily, so it is tested last.
    for mistake in sorted(
        suite.assignment.mistakes, key=lambda mistake: mistake.needs_student_answer
    ):
        if function in (mistake.function, get_top_level_name(mistake.function)) and all(
            _matches_mistake(suite, mistake, case_result) for case_result in failures_first
        ):
            return mistake
    return None


def has_degenerate_outputs(suite: CaseSuite, case_results: Sequence[CaseResult]) -> bool:
    """Return whether `case_results` are too uninformative to distinguish between mistakes.

    That is true if every case has an error, or if each wrong component of the output is a single
    constant in all cases, such as the label −1 for every sample.
    """
    completed_results = [result for result in case_results if not result.execution.error]
    if any(
        result.case.expectation.error or not result.case.has_inputs for result in completed_results
    ):
        return False
    # Each row has the actual and the expected arrays of one case; each column is one component.
    rows = [
        (extract_arrays(result.execution.value), extract_arrays(result.case.expectation.value))
        for result in completed_results
    ]
    if len({len(arrays) for row in rows for arrays in row}) != 1:
        return not completed_results
    tolerance, column_count = suite.get_tolerance(completed_results[0].check), len(rows[0][0])
    columns = ([(actual[i], expected[i]) for actual, expected in rows] for i in range(column_count))
    wrong_columns = [
        [actual for actual, _ in column]
        for column in columns
        if not all(matches_expected(*pair, tolerance) for pair in column)
    ]
    return (
        len(rows) > 1
        and bool(wrong_columns)
        and all(
            has_uniform_entries(arrays)
            and (column_count == 1 or any(array.size > 1 for array in arrays))
            for arrays in wrong_columns
        )
    )


def has_uniform_entries(arrays: Sequence[np.ndarray]) -> bool:
    """Return whether all entries of all `arrays` are approximately equal."""
    entries = np.concatenate([array.ravel() for array in arrays])
    return bool(np.allclose(entries, entries[:1], 1e-9, 0, equal_nan=True))


def _matches_mistake(suite: CaseSuite, mistake: KnownMistake, case_result: CaseResult) -> bool:
    """Return whether running `mistake` on the case of `case_result` gives the student's result."""
    actual, case = case_result.execution, case_result.case
    if mistake.needs_student_answer:
        if actual.byte_count > _MAX_STUDENT_ANSWER_BYTES or contains_text(actual.value):
            return False  # A mistake's code need not handle oversized or string answers.
        expected = case.reference.run_mistake(mistake, case.script, actual.value)
    else:
        if mistake.id not in case.execution_by_mistake_id:
            case.execution_by_mistake_id[mistake.id] = case.reference.run_mistake(
                mistake, case.script, None
            )
        expected = case.execution_by_mistake_id[mistake.id]
    if case_result.check.may_raise and case_result.check.rule not in BUILT_IN_RULES.values():
        return bool(actual.error) == bool(expected.error) and not (
            actual.error and not actual.error.is_exception
        )
    if actual.error or expected.error:
        return bool(
            actual.error
            and expected.error
            and actual.error.exception_type == expected.error.exception_type
        )
    if not is_finite(expected.value) and is_finite(case.expectation.value):
        return not is_finite(actual.value)  # The positions of NaNs depend on the summation order.
    return (
        matches_expected(actual.value, expected.value, suite.get_tolerance(case_result.check))
        and set(expected.mutated_argument_indices) <= set(actual.mutated_argument_indices)
        and set(expected.aliased_argument_indices) <= set(actual.aliased_argument_indices)
    )


def compute_failure_signature(case_results: Sequence[CaseResult]) -> str:
    """Return a hash of the outcomes and the rounded wrong values in `case_results`.

    Students whose wrong answers differ only by rounding error have the same signature.
    """
    digest = hashlib.sha256()
    for case_result in case_results:
        digest.update(case_result.outcome.encode())
        for array in extract_arrays(case_result.execution.value) if case_result.mismatch else []:
            mantissa, exponent = np.frexp(np.round(array.ravel(), 9) + 0.0)
            digest.update(np.ldexp(np.round(mantissa, 4), exponent).tobytes())
    return digest.hexdigest()[:16]
