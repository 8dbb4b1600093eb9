"""Grades one submission: loads it, judges each function, diagnoses failures and computes scores."""

import logging
from collections.abc import Collection, Mapping

from grader.common.formatting import format_internal_error
from grader.common.sources import is_source_file, normalize_file_extensions
from grader.diagnosis import load_explanations
from grader.diagnosis.submission import diagnose_submission
from grader.execution.launch.base import Sandbox
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.judge.case_suite import CaseSuite
from grader.judge.dependencies import DependencyGraph
from grader.judge.outcomes import judge_submission
from grader.judge.result import GradingStatus, Result
from grader.judge.scoring import score_parts, score_submission
from grader.submissions.precheck_record import extract_precheck_records

log = logging.getLogger(__name__)


def grade_submission(
    suite: CaseSuite,
    sandbox: Sandbox,
    student_id: str,
    files: Mapping[str, bytes],
    requested_functions: Collection[str] | None = None,
) -> Result:
    """Grade `files` in `sandbox`. An internal error returns the status GRADER_FAILED.

    Unless `requested_functions` is None, only those functions and their helpers are judged.
    """
    files, precheck_records = extract_precheck_records(normalize_file_extensions(files))
    if not any(map(is_source_file, files)):
        return create_ungraded_result(
            suite,
            student_id,
            GradingStatus.UNREADABLE,
            load_explanations.explain_missing_code(files),
        )
    try:
        suite.compute_expected_results()
        with SandboxExecutor(sandbox, suite.build_workload(files), suite.rubric.limits) as executor:
            functions = _select_functions(suite, executor, requested_functions)
            if judgment := judge_submission(suite, executor, functions, precheck_records):
                diagnosis = diagnose_submission(suite, executor, judgment)
                result = score_submission(
                    suite.rubric, student_id, judgment.result_by_check_id, diagnosis.charts_by_part
                )
                result.flags, result.reason = diagnosis.flags, result.reason or diagnosis.reason
            else:
                reason = load_explanations.explain_load_failure(suite, executor)
                result = create_ungraded_result(suite, student_id, GradingStatus.UNREADABLE, reason)
            result.versions = executor.versions
            result.notices = load_explanations.list_ungraded_file_notices(executor)
            result.load_problems = load_explanations.list_load_problems(suite, executor)
            return result
    except Exception as error:
        log.exception("The grader failed on %r", student_id)
        return create_ungraded_result(
            suite, student_id, GradingStatus.GRADER_FAILED, format_internal_error(error)
        )


def create_ungraded_result(
    suite: CaseSuite, student_id: str, status: GradingStatus, reason: str
) -> Result:
    return Result(
        student=student_id, status=status, reason=reason, parts=score_parts(suite.rubric, {}, {})
    )


def _select_functions(
    suite: CaseSuite, executor: SandboxExecutor, requested_functions: Collection[str] | None
) -> list[str]:
    """Return `requested_functions` (all, if None) and their helpers, in rubric order."""
    if requested_functions is None:
        return list(suite.assignment.checks_by_function)
    dependency_graph = DependencyGraph(suite, executor)
    required_functions = {
        *requested_functions,
        *(helper for name in requested_functions for helper in dependency_graph.list_helpers(name)),
    }
    return [name for name in suite.assignment.checks_by_function if name in required_functions]
