"""Decides the outcome of every check. No other module sets `CheckResult.outcome`.

`verdicts.py` judges each check from its cases, and `review/` finds reasons for manual review.
This module combines the two before any diagnosis runs, so no outcome depends on diagnosis.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.judge.case_suite import CaseSuite
from grader.judge.result import CheckResult, Outcome, Result
from grader.judge.review.classifier import ReviewClassifier
from grader.judge.verdicts import CheckVerdict, judge_functions
from grader.submissions.precheck_record import PrecheckRecord

ResultByCheckId = dict[str, CheckResult]


@dataclass(frozen=True)
class SubmissionJudgment:
    """The final outcomes of one submission, and the verdicts that are the input of diagnosis."""

    result_by_check_id: ResultByCheckId
    # One list per function. A check whose verdict is a failure may be held in `result_by_check_id`.
    verdicts: list[list[CheckVerdict]]
    missing_functions: list[str]
    has_few_required_names: bool


def judge_submission(
    suite: CaseSuite,
    executor: SandboxExecutor,
    functions: Sequence[str],
    precheck_records: Sequence[PrecheckRecord],
) -> SubmissionJudgment | None:
    """Decide the outcome of each check of `functions`. Return None if there is nothing to judge."""
    # A precheck has no manual review, because the student can still correct the submission.
    classifier = None if suite.is_precheck else ReviewClassifier(suite, executor, precheck_records)
    has_answers = any(map(executor.is_name_loaded, suite.assignment.checks_by_function))
    if not (
        has_answers
        or (classifier and any(map(classifier.find_environment_reason, suite.required_names)))
    ):
        return None
    loaded_functions = list(filter(executor.is_name_loaded, functions))
    missing_functions = [name for name in functions if name not in loaded_functions]
    all_verdicts = [
        [
            CheckVerdict(check, Outcome.CODE_FAILED)
            for check in suite.assignment.checks_by_function[name]
        ]
        for name in missing_functions
    ]
    for verdicts in judge_functions(suite, executor, loaded_functions, missing_functions):
        if classifier:
            verdicts = [_apply_review_rules(verdict, classifier) for verdict in verdicts]
        if all(verdict.outcome is Outcome.PASSED for verdict in verdicts):
            # Release the memory of the case results, which diagnosis does not need.
            verdicts = [replace(verdict, case_results=()) for verdict in verdicts]
        all_verdicts.append(verdicts)
    flat_verdicts = [verdict for verdicts in all_verdicts for verdict in verdicts]
    results = create_check_results(flat_verdicts)
    for check_id, reason in (
        classifier.find_deferred_reasons(flat_verdicts).items() if classifier else ()
    ):
        results[check_id].outcome, results[check_id].review_reason = Outcome.UNDECIDED, reason
    return SubmissionJudgment(
        results,
        all_verdicts,
        missing_functions,
        bool(classifier and classifier.answer_finder.few_required_names_reason),
    )


def create_check_results(verdicts: Iterable[CheckVerdict]) -> ResultByCheckId:
    return {
        verdict.check.id: CheckResult(
            id=verdict.check.id,
            title=verdict.check.title,
            function=verdict.check.function,
            outcome=verdict.outcome,
            review_reason=verdict.review_reason,
            replaced_helpers=list(verdict.failed_helpers)
            if verdict.outcome is Outcome.PASSED
            else [],
        )
        for verdict in verdicts
    }


def discard_other_outcomes(result: Result, check_ids: Collection[str]) -> None:
    """Reset to NOT_RUN each check of `result` that is not among `check_ids`."""
    for check in result.checks():
        if check.id not in check_ids:
            check.outcome = Outcome.NOT_RUN


def _apply_review_rules(verdict: CheckVerdict, classifier: ReviewClassifier) -> CheckVerdict:
    reason = classifier.find_immediate_reason(verdict)
    return replace(verdict, outcome=Outcome.UNDECIDED, review_reason=reason) if reason else verdict
