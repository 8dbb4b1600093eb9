"""Runs every stage of diagnosis on a submission whose outcomes are final."""

from typing import NamedTuple

from grader.assignment.charts import Chart
from grader.diagnosis import load_explanations
from grader.diagnosis.charts import generate_charts
from grader.diagnosis.check_explanations import explain_review_reason, explain_verdicts
from grader.diagnosis.fault_localization import find_faulty_lines
from grader.diagnosis.reproducer import AnswerFiles
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.judge.case_suite import CaseSuite
from grader.judge.outcomes import SubmissionJudgment


class SubmissionDiagnosis(NamedTuple):
    """The parts of a diagnosis that do not belong to a single check."""

    charts_by_part: dict[str, list[Chart]]  # keyed by part id
    flags: list[str]
    reason: str


def diagnose_submission(
    suite: CaseSuite, executor: SandboxExecutor, judgment: SubmissionJudgment
) -> SubmissionDiagnosis:
    """Add explanations to the check results in `judgment`; return the submission-level ones."""
    results, answer_files = judgment.result_by_check_id, AnswerFiles.from_executor(executor)
    failed_verdict_groups = []
    for verdicts in judgment.verdicts:
        if (function := verdicts[0].check.function) not in judgment.missing_functions:
            explain_verdicts(suite, verdicts, results, answer_files)
            if any(verdict.outcome.is_failure for verdict in verdicts):
                failed_verdict_groups.append(verdicts)
        else:
            for result in (results[verdict.check.id] for verdict in verdicts):
                result.failure = load_explanations.explain_missing_answer(suite, executor, function)
                result.is_stub = True
    for result in results.values():
        explain_review_reason(result)
    charts = generate_charts(
        suite,
        executor,
        {verdict.check.id: verdict for verdicts in judgment.verdicts for verdict in verdicts},
    )
    # Read the flags first, because the repair search runs edited code in the student's process.
    flags = load_explanations.list_load_flags(suite, executor)
    loaded_results = [
        result for result in results.values() if result.function not in judgment.missing_functions
    ]
    find_faulty_lines(suite, executor, failed_verdict_groups, results)
    load_explanations.annotate_results(loaded_results, executor)
    reason = f"It has few of the names that are asked for. {load_explanations.describe_required_names(suite)}"
    return SubmissionDiagnosis(
        charts,
        flags if any(result.outcome.is_failure for result in results.values()) else [],
        reason if judgment.has_few_required_names else "",
    )
