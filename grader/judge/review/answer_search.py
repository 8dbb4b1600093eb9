"""Searches a submission for evidence that the graded definition is not the intended answer."""

import difflib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from grader.assignment.checks import Check
from grader.assignment.model import get_top_level_name
from grader.assignment.oracle import ReferenceSolution
from grader.common.sources import SourceLocation
from grader.execution.protocol import DefinitionReport, ExtraDefinition
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.script import (
    ExecutionResult,
    Script,
    format_earlier_value_name,
    is_program,
    normalize_identifier,
)
from grader.judge.case_runner import run_case
from grader.judge.case_suite import CaseSuite
from grader.judge.result import Outcome, ReviewReason
from grader.judge.review.kinds import ReviewKind
from grader.submissions.written import is_document

_ARCHIVE_SUFFIX_PATTERN = re.compile(
    r"\.(rar|7z|zipx|gz|bz2|xz|zst|tbz2?|txz|lzh|alz|egg|001)$", re.I
)
_MIN_NAME_SIMILARITY = 0.8  # a `difflib.SequenceMatcher` ratio
_MIN_SCRIPT_STATEMENT_COUNT = 10
_MAX_CANDIDATE_COUNT = 6


class AlternativeAnswerFinder:
    def __init__(self, suite: CaseSuite, executor: SandboxExecutor) -> None:
        self._suite, self._executor = suite, executor
        self._extra_definitions = [
            definition
            for definition in executor.load_report.extra_definitions
            if definition.name not in suite.assignment.signatures
        ]
        self._aborted_names: set[str] = set()  # candidates that crashed or exceeded a limit

    def find_review_reason(self, name: str) -> ReviewReason | None:
        """Return a review reason if the answer `name` may be elsewhere in the submission.

        This method runs no student code.
        """
        definition = self._executor.definitions.get(name)
        was_executed = definition and (
            definition.is_loaded or definition.statement_key in self._executor.skipped_statements
        )
        if definition and was_executed and not definition.is_stub:
            reason = self._find_reordered_parameters(
                name, definition.parameter_names
            ) or _find_ambiguity(name, definition)
        else:
            reason = next(self._iter_missing_answer_reasons(name), None)
        return (
            reason
            or create_mutation_reason(
                ReviewKind.EXTERNAL_CHANGE,
                f"`{name}` may depend on",
                definition.external_mutation if definition else None,
            )
            or self.few_required_names_reason
            or self._find_unexecuted_assignment(name)
        )

    def _find_unexecuted_assignment(self, name: str) -> ReviewReason | None:
        """Return a review reason if the variable `name` is assigned only inside a function.

        An answer that is a function is excluded, because its name is often reused for a local.
        """
        solution = self._suite.assignment.reference
        if (
            (location := self._executor.load_report.local_assignments.get(name))
            and isinstance(solution, ReferenceSolution)
            and not callable(solution.namespace.get(name))
        ):
            return _create_misplaced_reason(name, location)
        return None

    def find_passing_earlier_value(self, check: Check) -> ReviewReason | None:
        """Return a review reason if `check` passes on a value that a later statement replaces."""
        name = get_top_level_name(check.function)
        definition = self._executor.definitions.get(name)
        for index, location in enumerate(definition.earlier_assignments if definition else []):
            if index == _MAX_CANDIDATE_COUNT or self._passes_check(
                check, format_earlier_value_name(name, index)
            ):
                return ReviewReason.from_kind(
                    ReviewKind.REPLACED_ANSWER,
                    f"`{name}` is set at {location}, and again afterwards.",
                )
        return None

    def find_misnamed_answer(self, function: str) -> ReviewReason | None:
        """Return a review reason if another definition passes a check of the missing `function`.

        A stub counts as missing. The other definitions may have arbitrary side effects, so call
        this method only after every check has been judged.
        """
        name = get_top_level_name(function)
        definition = self._executor.definitions.get(name)
        if is_program(name) or (definition and not definition.is_stub):
            return None
        parameter_count = len(self._get_reference_parameters(name))
        scored_checks = [
            check
            for check in self._suite.assignment.checks_by_function[function]
            if self._suite.entry_by_check_id[check.id].points
        ]
        candidates = [
            candidate
            for candidate in self._extra_definitions
            if len(candidate.parameter_names) >= parameter_count
            and bool(parameter_count) == bool(candidate.parameter_names)
        ]
        candidates.sort(
            key=lambda candidate: (
                len(candidate.parameter_names),
                -_compute_name_similarity(candidate.name, name),
            )
        )
        for candidate in candidates[:_MAX_CANDIDATE_COUNT]:
            if any(self._passes_check(check, candidate.name) for check in scored_checks):
                return _create_misnamed_reason(candidate, name)
        return None

    def _passes_check(self, check: Check, candidate_name: str) -> bool:
        """Return whether the definition `candidate_name` passes every case of `check`."""

        def execute_on_candidate(script: Script) -> ExecutionResult:
            execution = self._executor.execute_script(
                script.rename_function(get_top_level_name(check.function), candidate_name),
                self._suite.get_call_timeout(check),
            )
            if execution.error and not execution.error.is_exception:
                self._aborted_names.add(candidate_name)
            return execution

        self._executor.begin_check()
        is_usable = candidate_name not in self._aborted_names
        case_results = (
            run_case(self._suite, check, case, execute_on_candidate)
            for case in self._suite.get_cases(check)
        )
        try:
            return is_usable and all(result.outcome is Outcome.PASSED for result in case_results)
        except Exception:  # The rule may raise on the return value of an unrelated definition.
            return False
        finally:
            self._executor.begin_check()  # Diagnosis must not see the candidate's side effects.

    def _iter_missing_answer_reasons(self, name: str) -> Iterator[ReviewReason]:
        load_report, definitions = self._executor.load_report, self._executor.definitions
        non_program_files = {
            definitions[key].location.file for key in definitions if not is_program(key)
        } - {definitions[key].location.file for key in definitions if is_program(key)}
        if is_program(name) and non_program_files:
            yield ReviewReason.from_kind(
                ReviewKind.MISSING_PROGRAM,
                f"There is no {name}, but there are answers in {min(non_program_files)}.",
            )
        if location := load_report.misplaced_definitions.get(name):
            yield _create_misplaced_reason(name, location)
        if similar_definition := next(
            (
                definition
                for definition in self._extra_definitions
                if _compute_name_similarity(definition.name, name) >= _MIN_NAME_SIMILARITY
            ),
            None,
        ):
            yield _create_misnamed_reason(similar_definition, name)
        if location := load_report.imported_definitions.get(name):
            yield ReviewReason.from_kind(
                ReviewKind.IMPORTED_ANSWER, f"`{name}` is imported at {location}."
            )
        if self._has_no_implemented_answer and (
            documents := list(filter(is_document, self._executor.files))
        ):
            yield ReviewReason.from_kind(
                ReviewKind.ANSWERS_IN_DOCUMENT, f"The answers may be in {documents[0]}."
            )
        for file in [
            *filter(_ARCHIVE_SUFFIX_PATTERN.search, self._executor.files),
            *self._executor.unreadable_files,
        ]:
            yield ReviewReason.from_kind(
                ReviewKind.UNREADABLE_FILE,
                f"`{name}` may be in {file}, which the grader cannot read.",
            )

    def _find_reordered_parameters(
        self, name: str, parameters: Sequence[str]
    ) -> ReviewReason | None:
        reference_parameters = self._get_reference_parameters(name)
        passed_parameters = parameters[: len(reference_parameters)]
        actual = list(map(normalize_identifier, passed_parameters))
        expected = list(map(normalize_identifier, reference_parameters))
        is_reordered = any(
            parameter in expected and expected[i] != parameter for i, parameter in enumerate(actual)
        )
        if not is_reordered or len(actual) != len(expected) or len(set(expected)) < len(expected):
            return None
        return ReviewReason.from_kind(
            ReviewKind.REORDERED_PARAMETERS,
            f"`{name}` takes ({', '.join(passed_parameters)}), "
            f"and is called with ({', '.join(reference_parameters)}).",
        )

    def _get_reference_parameters(self, name: str) -> Sequence[str]:
        return self._suite.assignment.signatures.get(name, [])

    @cached_property
    def few_required_names_reason(self) -> ReviewReason | None:
        """Return a review reason if the submission defines few or none of the required names.

        Such a submission has its own structure, and any matching names are probably coincidental.
        """
        required_names = self._required_answer_names
        defined_count = sum(name in self._executor.definitions for name in required_names)
        is_sparse = len(required_names) > 3 and defined_count <= max(1, len(required_names) // 10)
        has_custom_structure = (
            self._executor.load_report.statement_count >= _MIN_SCRIPT_STATEMENT_COUNT
            or any(
                definition.parameter_names and not definition.is_helper
                for definition in self._extra_definitions
            )
        )
        if not required_names or (defined_count and not (is_sparse and has_custom_structure)):
            return None
        return ReviewReason.from_kind(ReviewKind.FEW_REQUIRED_NAMES)

    @cached_property
    def _required_answer_names(self) -> list[str]:
        """Return the required names, excluding programs and code that the handout provides."""
        provided_names = self._suite.build_workload({}).provided_names
        return [
            name
            for name in self._suite.required_names
            if name not in provided_names and not is_program(name)
        ]

    @cached_property
    def _has_no_implemented_answer(self) -> bool:
        definitions = map(self._executor.definitions.get, self._required_answer_names)
        return all(definition is None or definition.is_stub for definition in definitions)


def create_mutation_reason(
    kind: ReviewKind, detail_prefix: str, location: SourceLocation | None
) -> ReviewReason | None:
    """Return a reason of `kind` that cites the statement at `location`, or None without one."""
    return (
        ReviewReason.from_kind(kind, f"{detail_prefix} the statement at {location}.")
        if location
        else None
    )


def _create_misplaced_reason(name: str, location: SourceLocation) -> ReviewReason:
    return ReviewReason.from_kind(ReviewKind.MISPLACED_ANSWER, f"`{name}` is at {location}.")


def _find_ambiguity(name: str, definition: DefinitionReport) -> ReviewReason | None:
    """Return a review reason if `name`, or a global that it uses, has a second definition."""
    if definition.conflicting_definitions:
        return ReviewReason.from_kind(
            ReviewKind.CONFLICTING_DEFINITIONS,
            f"`{name}` was taken from {definition.location}, "
            f"and not {definition.conflicting_definitions[0]}.",
        )
    for variable in definition.unstable_globals:
        if variable.state == "changed" and variable.name not in definition.called_names:
            return ReviewReason.from_kind(
                ReviewKind.REDEFINED_GLOBAL,
                f"`{name}` uses `{variable.name}`, which {variable.location} replaces.",
            )
    return None


def _create_misnamed_reason(candidate: ExtraDefinition, name: str) -> ReviewReason:
    return ReviewReason.from_kind(
        ReviewKind.MISNAMED_ANSWER,
        f"`{candidate.name}`, at {candidate.location}, may be meant as `{name}`.",
    )


def _compute_name_similarity(first_name: str, second_name: str) -> float:
    return difflib.SequenceMatcher(
        None, normalize_identifier(first_name), normalize_identifier(second_name)
    ).ratio()
