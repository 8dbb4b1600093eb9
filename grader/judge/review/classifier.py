"""Holds a check for manual review if the grader cannot determine whether the answer is correct.

All evidence comes from the runner, which student code controls. Forged evidence can therefore hold
a check, but can never make it pass.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import PurePosixPath

from grader.assignment.model import get_top_level_name
from grader.assignment.program_outputs import has_matching_numeric_outputs
from grader.common.sources import is_source_file
from grader.execution.protocol import ExecutionError, SkippedStatement
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.script import is_program
from grader.judge.case_runner import CaseResult, find_smallest_failure, select_failures
from grader.judge.case_suite import CaseSuite
from grader.judge.result import Outcome, ReviewReason
from grader.judge.review.answer_search import AlternativeAnswerFinder, create_mutation_reason
from grader.judge.review.environment_errors import (
    classify_environment_error,
    find_changed_numpy_name,
)
from grader.judge.review.kinds import ReviewKind
from grader.judge.review.precheck_evidence import find_precheck_regressions
from grader.judge.verdicts import CheckVerdict
from grader.submissions.precheck_record import PrecheckRecord
from grader.values.type_handler import InconclusiveError

_MISSING_NAME_PATTERN = re.compile(r"(?:name|attribute) '(\w+)'")


class ReviewClassifier:
    """Applies the review rules to a check in order, and uses the first reason that one returns."""

    def __init__(
        self,
        suite: CaseSuite,
        executor: SandboxExecutor,
        precheck_records: Sequence[PrecheckRecord],
    ) -> None:
        self._suite, self._executor, self._precheck_records = suite, executor, precheck_records
        self.answer_finder = AlternativeAnswerFinder(suite, executor)

    def find_immediate_reason(self, verdict: CheckVerdict) -> ReviewReason | None:
        """Return a reason to review `verdict`, or None, without running student code."""
        name = get_top_level_name(verdict.check.function)
        if not verdict.outcome.is_failure:
            return self._find_missed_change(name) if verdict.outcome is Outcome.PASSED else None
        failures = select_failures(verdict.case_results)
        case_reasons = [self._classify_case_result(failure) for failure in failures]
        return (
            # A case's reason applies only if every failed case has one: one wrong answer suffices
            # to fail the check.
            (case_reasons[0] if case_reasons and all(case_reasons) else None)
            or self.find_definition_reason(name)
            or self._find_rubric_review_reason(verdict)
            or self._find_inconclusive_reason(failures)
        )

    def find_deferred_reasons(self, verdicts: Sequence[CheckVerdict]) -> dict[str, ReviewReason]:
        """Return the review reasons of the failed checks in `verdicts`, keyed by check id.

        This method runs arbitrary student definitions, so call it after every check is judged.
        """
        failed_checks = [verdict.check for verdict in verdicts if verdict.outcome.is_failure]
        reason_by_function = {
            function: self.find_definition_reason(get_top_level_name(function))
            or self.answer_finder.find_misnamed_answer(function)
            for function in dict.fromkeys(check.function for check in failed_checks)
        }
        precheck_reasons = find_precheck_regressions(
            self._precheck_records, self._executor, verdicts
        )
        return {
            check.id: reason
            for check in failed_checks
            if (
                reason := reason_by_function[check.function]
                or self.answer_finder.find_passing_earlier_value(check)
                or precheck_reasons.get(check.id)
            )
        }

    def _find_inconclusive_reason(self, failures: Sequence[CaseResult]) -> ReviewReason | None:
        """Return a review reason if the mismatch of each of `failures` is an InconclusiveError.

        A program's differing figure needs no review if its numeric outputs are also wrong.
        """
        mismatches = [
            failure.mismatch
            for failure in failures
            if isinstance(failure.mismatch, InconclusiveError)
        ]
        if not failures or len(mismatches) < len(failures):
            return None
        if not all(
            has_matching_numeric_outputs(
                failure.execution.value,
                failure.case.expected,
                self._suite.get_tolerance(failure.check),
            )
            for failure in failures
            if is_program(failure.check.function)
        ):
            return None
        detail = "" if failures[0].case.script.is_private else str(mismatches[0])[:400]
        return ReviewReason.from_kind(
            ReviewKind.INCONCLUSIVE_ANSWER, detail, subject=mismatches[0].requirement
        )

    def _find_rubric_review_reason(self, verdict: CheckVerdict) -> ReviewReason | None:
        """Return a review reason if `verdict` is a failure and its rubric entry sets `review`.

        A program that ends with an error needs no review unless its output files were submitted.
        """
        subject = self._suite.entry_by_check_id[verdict.check.id].review
        name = verdict.check.function
        if not subject or not (failure := find_smallest_failure(verdict.case_results)):
            return None
        if is_program(name) and failure.execution.error and not self._has_outputs(name):
            return None
        error = failure.execution.error or ExecutionError()
        cause = str(failure.mismatch or "") or (
            f"It went over {self._suite.rubric.limits.describe_limit(error.limit).partition(' (')[0]}."
            if error.limit
            else f"It stops with {': '.join(filter(None, [error.exception_type, error.message]))}."
        )
        detail = f"See `{name}`. {'' if failure.case.script.is_private else cause[:400]}"
        return ReviewReason.from_kind(
            ReviewKind.REQUESTED_BY_RUBRIC, detail.strip(), subject=subject
        )

    def _has_outputs(self, program: str) -> bool:
        """Return whether a subdirectory beside `program` has a file other than source or data."""
        directory = PurePosixPath(self._executor.definitions[program].location.file).parent
        paths = (PurePosixPath(file) for file in self._executor.files if not is_source_file(file))
        return any(
            directory in path.parents[1:] and path.name not in self._suite.data.files
            for path in paths
        )

    def find_definition_reason(self, name: str) -> ReviewReason | None:
        """Return a review reason if the loaded value of `name` may not be the intended answer."""
        return (
            self.find_environment_reason(name)
            or self._find_reordered_change(name)
            or self.answer_finder.find_review_reason(name)
        )

    def find_environment_reason(self, name: str) -> ReviewReason | None:
        """Return a review reason if the environment may have prevented `name` from loading.

        A skipped statement that would have modified `name` also counts.
        """
        definition = self._executor.definitions.get(name)
        return self._classify_skipped_statements(
            self._executor.get_skipped_assignments(name)
        ) or self._classify_errors(definition.caught_errors if definition else ())

    def _find_missed_change(self, name: str) -> ReviewReason | None:
        """Return a review reason if the passing answer `name` may differ in the student's run.

        Skipped imports are ignored: they modify no value, and a call that needed one would fail.
        """
        statements = self._executor.get_skipped_assignments(name)
        return self._classify_skipped_statements(
            statement for statement in statements if not statement.is_import
        ) or self._find_reordered_change(name)

    def _find_reordered_change(self, name: str) -> ReviewReason | None:
        definition = self._executor.definitions.get(name)
        return create_mutation_reason(
            ReviewKind.CELL_ORDER,
            f"`{name}` depends on",
            definition.reordered_mutation if definition else None,
        )

    def _classify_skipped_statements(
        self, statements: Iterable[SkippedStatement]
    ) -> ReviewReason | None:
        """Return a review reason if one of `statements` may succeed on the student's machine."""
        for statement in statements:
            if limit := statement.error.limit:
                return ReviewReason.from_kind(
                    ReviewKind.LIMIT_IN_LOADING,
                    f"{statement.location} went over {self._suite.rubric.limits.describe_limit(limit)}.",
                )
            if reason := self._classify_error(statement.error, {statement.key}):
                return reason
        return None

    def _classify_errors(self, errors: Iterable[ExecutionError]) -> ReviewReason | None:
        return next(filter(None, (self._classify_error(error, set()) for error in errors)), None)

    def _classify_case_result(self, case_result: CaseResult) -> ReviewReason | None:
        error = case_result.execution.error
        if error and (error.limit == "submission" or error is self._executor.load_error):
            return ReviewReason.from_kind(ReviewKind.LIMIT_IN_OTHER_CODE)
        reason = self._classify_errors(filter(None, [error, *case_result.execution.caught_errors]))
        if reason and case_result.case.script.is_private:  # The message could leak held-out data.
            return ReviewReason.from_kind(ReviewKind.ENVIRONMENT_ERROR_ON_PRIVATE_CASE)
        return reason

    def _classify_error(self, error: ExecutionError, visited_keys: set[str]) -> ReviewReason | None:
        """Return a review reason if the environment may have caused `error`.

        If `error` reports a missing name, recurse into each skipped statement that would have bound
        the name and is not in `visited_keys`.
        """
        if reason := classify_environment_error(
            error, self._executor.versions, self._submission_names, self._submission_source
        ):
            return reason
        is_module_attribute = error.message.lower().startswith("module '")
        is_lookup = is_module_attribute or error.exception_type in ("NameError", "ImportError")
        if not is_lookup or not (name_match := _MISSING_NAME_PATTERN.search(error.message)):
            return None
        for key, statement in self._executor.skipped_statements.items():
            # A statement that does not parse, such as a `lazy import`, may bind any name.
            bound_names = statement.bound_names or (
                ["*"] if statement.error.exception_type == "SyntaxError" else []
            )
            if key not in visited_keys and {name_match[1], "*"}.intersection(bound_names):
                visited_keys.add(key)
                if reason := self._classify_error(statement.error, visited_keys):
                    return reason
        has_star_import = re.search(
            rb"from (numpy|pylab|scipy) import \*|%pylab", self._submission_source
        )
        return (
            find_changed_numpy_name(name_match[1])
            if has_star_import and error.exception_type == "NameError"
            else None
        )

    @cached_property
    def _submission_source(self) -> bytes:
        return b"\n".join(
            content for file, content in self._executor.files.items() if is_source_file(file)
        )

    @cached_property
    def _submission_names(self) -> set[str]:
        """Return the requested names, and the submission's module, function and class names."""
        matches = re.findall(rb"(?:def|class) +(\w+)|writefile +(\w+)", self._submission_source)
        module_paths = (
            PurePosixPath(file).with_suffix("")
            for file in self._executor.files
            if is_source_file(file)
        )
        return {b"".join(groups).decode() for groups in matches} | {
            *(component for path in module_paths for component in path.parts),
            *self._suite.requested_names,
        }
