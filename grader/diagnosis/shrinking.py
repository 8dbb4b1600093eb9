"""Shrinks a failing case by removing samples while the case remains a valid input.

Functions declare no preconditions, so validity is inferred from the existing cases. Arguments whose
lengths are equal in all cases of a check are shrunk together. A smaller case must preserve each
invariant of the check's cases, or of the function's cases if the check has too few: the order of
the dimensions, their minimum values, full rank, a duplicate sample, the presence of both labels,
and the signs in the expected value.

The student's code must fail the smaller case with the same message. The reference must pass it, and
so must the independent implementations: the student's repaired code and each alternative solution.
Values are never modified, because a check chooses them to avoid ties and rounding errors.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from grader.assignment.checks import Check
from grader.assignment.model import get_top_level_name
from grader.assignment.oracle import ReferenceSolution
from grader.diagnosis.repair_target import RepairTarget
from grader.diagnosis.variant_evaluation import RepairCase, SourceByKey, VariantEvaluator
from grader.execution.line_limit import LineCountLimiter, LineLimitExceededError
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.execution.script import encode_input
from grader.judge.case_runner import CaseResult, find_smallest_failure, run_case
from grader.judge.case_suite import CaseSuite
from grader.judge.cases import Case
from grader.judge.result import Outcome
from grader.judge.verdicts import CheckVerdict
from grader.values.conversion import convert_to_float_array, extract_arrays
from grader.values.inputs import RemoteReference
from grader.values.type_handler import MISSING, get_handler, iter_nested_values

ArgumentPosition = tuple[int, int]  # step index and argument index
_TARGET_CASE_SIZE = 12  # A case with at most this many input numbers is not shrunk.
_MIN_INFERENCE_CASE_COUNT = 3
_MAX_ITERATION_COUNT = 60
_MAX_LINE_COUNT = 20_000  # The author's code may not terminate on an invalid case.


def shrink_failing_case(
    target: RepairTarget, verdict: CheckVerdict, repaired_sources: SourceByKey | None
) -> CaseResult | None:
    """Return the result of a smaller case that reproduces the smallest failure in `verdict`.

    Return None if no smaller case is found, or in a kit, which has no reference to validate one.
    """
    suite, failure = target.evaluator.suite, find_smallest_failure(verdict.case_results)
    reference = suite.assignment.reference
    if failure is None or not isinstance(reference, ReferenceSolution):
        return None
    case, check = failure.case, failure.check
    if failure.is_aborted or case.input_size <= _TARGET_CASE_SIZE:
        return None
    has_dict_argument = any(
        isinstance(value, dict)
        for value in iter_nested_values(list(_get_arguments_by_position(case).values()))
    )
    is_fixed = case.script.is_private or case.explicit_expected is not MISSING or has_dict_argument
    similar_cases = _find_similar_cases(suite, check, case)
    if is_fixed or case.input_size <= min(other_case.input_size for other_case in similar_cases):
        return None
    invariants = set.intersection(*map(_get_cached_invariants, similar_cases))
    evaluator, solutions = target.evaluator, list[ReferenceSolution]()
    smallest_failure, iteration_counter = failure, itertools.count()
    for positions in _group_shrinkable_arguments(suite.get_cases(check), similar_cases, case):
        min_row_count = min(
            _count_samples(_get_arguments_by_position(other_case)[positions[0]])
            for other_case in similar_cases
        )
        has_shrunk = True
        while has_shrunk:
            has_shrunk = False
            for row_indices in _iter_row_subsets(
                _count_samples(_get_arguments_by_position(smallest_failure.case)[positions[0]]),
                min_row_count,
            ):
                if next(iteration_counter) >= _MAX_ITERATION_COUNT or evaluator.budget <= 0:
                    break
                solutions = solutions or find_validating_solutions(
                    evaluator, reference, check, case
                )
                smaller_case = _select_case_rows(smallest_failure.case, positions, row_indices)
                if _is_valid_case(evaluator, check, smaller_case, invariants, solutions) and (
                    case_result := _reproduce_failure(
                        target, failure, smaller_case, repaired_sources
                    )
                ):
                    smallest_failure, has_shrunk = case_result, True
                    break
    return None if smallest_failure is failure else smallest_failure


def _find_similar_cases(suite: CaseSuite, check: Check, case: Case) -> list[Case]:
    """Return the cases with the same argument positions as `case`, for inferring invariants.

    They are taken from `check`, or from all checks of its function if `check` has too few cases.
    """
    has_enough_cases = len(suite.get_cases(check)) >= _MIN_INFERENCE_CASE_COUNT
    checks = [check] if has_enough_cases else suite.assignment.checks_by_function[check.function]
    positions = _get_arguments_by_position(case).keys()
    return [
        other_case
        for other_check in checks
        for other_case in suite.get_cases(other_check)
        if _get_arguments_by_position(other_case).keys() == positions
    ]


def _get_arguments_by_position(case: Case) -> dict[ArgumentPosition, Any]:
    return {
        (step_index, argument_index): value
        for step_index, step in enumerate(case.script.steps)
        for argument_index, value in enumerate(step.decode_inputs()[0])
    }


def _count_samples(value: Any) -> int:
    return get_handler(value).count_rows(value)


def _group_shrinkable_arguments(
    check_cases: Sequence[Case], similar_cases: Sequence[Case], case: Case
) -> Iterator[list[ArgumentPosition]]:
    """Yield each group of argument positions whose row counts are equal in all `check_cases`.

    Skip a group whose row count always equals the column count of an array, because removing
    columns would change the meaning of the remaining values.
    """
    arguments_by_case = [
        _get_arguments_by_position(other_case)
        for other_case in check_cases
        if other_case in similar_cases
    ]
    column_counts = {
        tuple(np.shape(arguments[position])[axis : axis + 1] for arguments in arguments_by_case)
        for position, value in _get_arguments_by_position(case).items()
        if isinstance(value, np.ndarray)
        for axis in range(1, value.ndim)
    }
    groups: dict[tuple[tuple[int], ...], list[ArgumentPosition]] = {}
    for position, value in _get_arguments_by_position(case).items():
        if _count_samples(value):
            groups.setdefault(
                tuple((_count_samples(arguments[position]),) for arguments in arguments_by_case), []
            ).append(position)
    return (group for row_counts, group in groups.items() if row_counts not in column_counts)


def _iter_row_subsets(row_count: int, min_row_count: int) -> Iterator[list[int]]:
    """Yield the row indices that remain after removing one chunk, from halves to single rows."""
    chunk_size = min(row_count // 2, row_count - max(min_row_count, 1))
    while chunk_size > 0:
        for start in range(0, row_count, chunk_size):
            yield [index for index in range(row_count) if not start <= index < start + chunk_size]
        chunk_size //= 2


def _select_case_rows(
    case: Case, positions: Sequence[ArgumentPosition], row_indices: list[int]
) -> Case:
    """Return a copy of `case` in which the arguments at `positions` have only `row_indices`."""
    steps = list(case.script.steps)
    for step_index in {step_index for step_index, _ in positions}:
        args = [
            get_handler(value).select_rows(value, row_indices)
            if (step_index, argument_index) in positions
            else value
            for argument_index, value in enumerate(steps[step_index].decode_inputs()[0])
        ]
        steps[step_index] = steps[step_index]._replace(arguments=encode_input(tuple(args), {}))
    return Case(replace(case.script, steps=steps), case.reference)


@functools.lru_cache(maxsize=1024)
def _get_cached_invariants(case: Case) -> set[object]:
    """Return the invariants of `case`, cached because all submissions share the same cases."""
    return set(_iter_case_invariants(case))


def _iter_case_invariants(case: Case, include_expected: bool = True) -> Iterator[object]:
    """Yield a hashable key for each property of the arguments of `case`.

    If `include_expected`, also yield keys for the expected value, which start with "answer".
    """
    size_by_key: dict[object, int] = {}
    for position, value in _get_arguments_by_position(case).items():
        if type(value) is int:
            size_by_key[position] = value
        elif (
            not isinstance(value, RemoteReference)
            and (array := convert_to_float_array(value)) is not None
            and array.ndim
        ):
            size_by_key |= {(position, axis): size for axis, size in enumerate(array.shape)}
            yield from ((position, invariant) for invariant in _iter_array_invariants(array))
    for (key, size), (other_key, other_size) in itertools.permutations(size_by_key.items(), 2):
        yield from [(key, "<", other_key)] * (size < other_size)
        yield from [(key, "<=", other_key)] * (size <= other_size)
    for index, expected in enumerate(
        extract_arrays(case.expectation.value) if include_expected else ()
    ):
        properties = {
            "some": expected.size > 0,
            "positive": (expected > 0).all(),
            "not zero": expected.any(),
            "finite": np.isfinite(expected).all(),
        }
        yield from (("answer", index, name) for name, is_true in properties.items() if is_true)


def _iter_array_invariants(array: np.ndarray) -> Iterator[object]:
    unique_values = np.unique(array)
    yield from (
        ["varied"] * (len(unique_values) > 1) + ["sums to one"] * bool(np.isclose(array.sum(), 1))
    )
    if array.ndim == 1 and len(unique_values) <= 10:
        yield from (("holds", float(value)) for value in unique_values)
    if array.ndim == 2 and array.size and np.isfinite(array).all():
        singular_values = np.linalg.svd(array, compute_uv=False)
        is_significant = singular_values > singular_values[0] / 30
        yield from ["full rank"] * bool(is_significant.all())
        yield from ["clear rank"] * bool(
            (is_significant | (singular_values <= singular_values[0] * 1e-15)).all()
        )
        yield from ["repeats a row"] * (len(np.unique(array, axis=0)) < len(array))
        yield from ["varied columns"] * bool(array.std(axis=0).all())


def find_validating_solutions(
    evaluator: VariantEvaluator, reference: ReferenceSolution, check: Check, case: Case
) -> list[ReferenceSolution]:
    """Return `reference` and each alternative solution that passes `case` within the line limit.

    A solution that is too slow for the original `case` cannot validate a case derived from it.
    """
    return [
        reference,
        *(
            solution
            for solution in evaluator.suite.assignment.alternative_solutions
            if get_top_level_name(check.function) in solution.namespace
            and passes_case(evaluator, solution, check, case)
        ),
    ]


def _is_valid_case(
    evaluator: VariantEvaluator,
    check: Check,
    case: Case,
    invariants: set[object],
    solutions: Sequence[ReferenceSolution],
) -> bool:
    """Return whether `case` satisfies `invariants` and all `solutions` pass it."""
    input_invariants = {
        invariant
        for invariant in invariants
        if not (isinstance(invariant, tuple) and invariant[0] == "answer")
    }
    return (
        input_invariants <= set(_iter_case_invariants(case, include_expected=False))
        and all(passes_case(evaluator, solution, check, case) for solution in solutions)
        and invariants <= set(_iter_case_invariants(case))
    )


def passes_case(
    evaluator: VariantEvaluator, solution: ReferenceSolution, check: Check, case: Case
) -> bool:
    """Return whether `solution` passes `case` within the line limit.

    The cost of the run is subtracted from `evaluator.budget`.
    """
    limiter = LineCountLimiter({solution.code.co_filename}, _MAX_LINE_COUNT)
    try:
        with limiter:
            case_result = run_case(
                evaluator.suite, check, case, InProcessExecutor(solution.namespace).execute_script
            )
    except (Exception, LineLimitExceededError):  # The author's code may not support this input.
        return False
    finally:
        evaluator.consume_budget(limiter.line_count, limiter.call_count)
    return case_result.outcome is Outcome.PASSED


def _reproduce_failure(
    target: RepairTarget, failure: CaseResult, case: Case, repaired_sources: SourceByKey | None
) -> CaseResult | None:
    """Return the student's result on `case` if it matches `failure`, else None.

    If `repaired_sources` is given, the repaired code must also pass `case`.
    """
    repair_case = RepairCase(failure.check, case, target.reference_helpers)
    variants: list[SourceByKey] = [{}, repaired_sources] if repaired_sources else [{}]
    runs = target.evaluator.evaluate_variants(
        repair_case, variants, target.evaluator.compute_line_limit(repair_case, 20)
    )
    if len(runs) < len(variants) or not all(run.has_passed for run in runs[1:]):
        return None
    return (
        runs[0].case_result
        if _compute_failure_key(runs[0].case_result) == _compute_failure_key(failure)
        else None
    )


def _compute_failure_key(case_result: CaseResult) -> object:
    """Return a key that is equal for failures that differ only in numbers and array shapes."""
    error = case_result.execution.error
    message = re.sub(r"[-+]?[\d.]+(e[-+]?\d+)?|[\[(][\d, ]*[\])]", "", str(case_result.mismatch))
    return case_result.outcome, message, error and (error.exception_type, error.frames)
