"""Adds failure details, hints and failure signatures to the check results of one function."""

import contextlib
import logging
from collections.abc import Sequence

import numpy as np

from grader.common.formatting import format_internal_error
from grader.diagnosis.messages import (
    explain_case_result,
    explain_failed_dependencies,
    format_review_reason,
)
from grader.diagnosis.mistake_matching import (
    compute_failure_signature,
    find_known_mistake,
    has_uniform_entries,
)
from grader.diagnosis.patterns import detect_failure_pattern
from grader.diagnosis.reproducer import AnswerFiles
from grader.execution.script import is_program
from grader.judge.case_runner import CaseResult, find_smallest_failure
from grader.judge.case_suite import CaseSuite
from grader.judge.outcomes import ResultByCheckId
from grader.judge.result import CheckResult, FailureDetails, Hint, Outcome
from grader.judge.verdicts import CheckVerdict
from grader.values.conversion import extract_arrays

log = logging.getLogger(__name__)


def explain_verdicts(
    suite: CaseSuite,
    verdicts: Sequence[CheckVerdict],
    results: ResultByCheckId,
    answer_files: AnswerFiles,
) -> None:
    """Add failure messages and hints to the `results` of one function's `verdicts`."""
    for verdict in verdicts:
        result = results[verdict.check.id]
        if verdict.review_reason:
            result.failure = _explain_held_verdict(suite, verdict)
        elif verdict.outcome is Outcome.UNDECIDED:
            result.failure = FailureDetails(
                message=explain_failed_dependencies(verdict.failed_helpers)
            )
        elif verdict.grader_error:
            result.failure = FailureDetails(message=format_internal_error(verdict.grader_error))
        elif verdict.outcome.is_failure:
            result.failure = FailureDetails(message="This check failed.")
            result.failed_callees = list(verdict.failed_helpers)
    if any(verdict.outcome.is_failure for verdict in verdicts):
        try:
            _explain_failed_verdicts(suite, verdicts, results, answer_files)
        except Exception:  # An error in the diagnosis must not affect the score.
            log.exception("The grader failed while explaining %s", verdicts[0].check.function)


def explain_review_reason(result: CheckResult) -> None:
    """Clear the hint of a held `result`, and reduce its failure to the reason and the traceback."""
    if result.review_reason:
        traceback = result.failure.traceback if result.failure else []
        result.failure = FailureDetails(
            message=format_review_reason(result.review_reason), traceback=traceback
        )
        result.hint = None


def _explain_held_verdict(suite: CaseSuite, verdict: CheckVerdict) -> FailureDetails | None:
    """Return the details of the smallest failure in `verdict` if it is an error, else None."""
    if (failure := find_smallest_failure(verdict.case_results)) and failure.execution.error:
        with contextlib.suppress(Exception):
            return explain_case_result(suite, failure, AnswerFiles())
    return None


def _explain_failed_verdicts(
    suite: CaseSuite,
    verdicts: Sequence[CheckVerdict],
    results: ResultByCheckId,
    answer_files: AnswerFiles,
) -> None:
    failed_verdicts = [verdict for verdict in verdicts if verdict.outcome.is_failure]
    for verdict in failed_verdicts:
        if failure := find_smallest_failure(verdict.case_results):
            results[verdict.check.id].failure = explain_case_result(
                suite, failure, answer_files, verdict.failed_helpers
            )
    if is_program(function := verdicts[0].check.function):
        return
    case_results = [
        case_result
        for verdict in verdicts
        if not verdict.review_reason
        for case_result in verdict.case_results
    ]
    is_stub, hint = _is_stub(case_results), _find_hint(suite, function, case_results)
    is_unexplained = (
        hint is None and not is_stub and any(case_result.mismatch for case_result in case_results)
    )
    for result in (results[verdict.check.id] for verdict in failed_verdicts):
        result.hint, result.is_stub = hint, is_stub
        result.signature = compute_failure_signature(case_results) if is_unexplained else ""


def _find_hint(suite: CaseSuite, function: str, case_results: list[CaseResult]) -> Hint | None:
    """Return the hint of a matching known mistake, else of a generic failure pattern, else None."""
    if mistake := find_known_mistake(suite, function, case_results):
        return Hint(text=mistake.hint, mistake_id=mistake.id)
    text = detect_failure_pattern(
        [
            case_result
            for case_result in case_results
            if case_result.case.has_inputs and not case_result.case.script.is_private
        ]
    )
    return Hint(text=text) if text else None


def _is_stub(case_results: Sequence[CaseResult]) -> bool:
    """Return whether the outputs in `case_results` are absent, constant or equal to an argument."""
    outputs = [
        (case_result, arrays)
        for case_result in case_results
        if not case_result.execution.error
        and (arrays := extract_arrays(case_result.execution.value))
    ]
    if len({len(arrays) for _, arrays in outputs}) != 1:
        return not outputs
    return all(
        _is_constant_output(column)
        or _is_argument_passthrough([case_result for case_result, _ in outputs], column)
        for column in zip(*(arrays for _, arrays in outputs), strict=True)
    )


def _is_constant_output(outputs: Sequence[np.ndarray]) -> bool:
    return has_uniform_entries(outputs) or all(
        np.array_equal(output, outputs[0]) for output in outputs
    )


def _is_argument_passthrough(
    case_results: Sequence[CaseResult], outputs: Sequence[np.ndarray]
) -> bool:
    """Return whether `outputs` equal the same argument in each of `case_results`."""
    argument_columns = zip(
        *(extract_arrays(case_result.case.last_call_inputs) for case_result in case_results),
        strict=False,
    )
    return any(all(map(np.array_equal, column, outputs)) for column in argument_columns)
