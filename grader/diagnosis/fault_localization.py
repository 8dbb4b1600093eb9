"""Locates the faulty line in each function that failed a check.

Fault localization runs edited code in the student's process, so it must run after every step that
can change a score.
"""

import difflib
import logging
from collections.abc import Iterator, Mapping, Sequence

from grader.assignment.model import get_top_level_name
from grader.common.sources import SourceLocation
from grader.diagnosis.candidates import RepairCandidate
from grader.diagnosis.messages import explain_case_result
from grader.diagnosis.observations import find_fault_observation
from grader.diagnosis.repair import find_repairs
from grader.diagnosis.repair_target import RepairTarget
from grader.diagnosis.reproducer import AnswerFiles
from grader.diagnosis.shrinking import shrink_failing_case
from grader.diagnosis.variant_evaluation import RepairCase, SourceByKey, VariantEvaluator
from grader.execution.protocol import DefinitionSource
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.script import is_program
from grader.judge.case_runner import find_smallest_failure
from grader.judge.case_suite import CaseSuite
from grader.judge.outcomes import ResultByCheckId
from grader.judge.result import CheckResult, CodeExcerpt, FaultDiagnosis, Outcome
from grader.judge.verdicts import CheckVerdict

log = logging.getLogger(__name__)

_BUDGET_PER_SECOND = 2000  # cost units per second of the call timeout; a unit takes about 0.4 ms
_MAX_BUDGETED_SECONDS = 5
_FULL_BUDGET_FUNCTION_COUNT = 8  # a submission's budget, as a multiple of one function's budget
# A function that timed out gets less budget, because each check has already used a call timeout.
_TIMED_OUT_BUDGET_FRACTION = 0.4
_CONTEXT_LINE_COUNT = 14


def find_faulty_lines(
    suite: CaseSuite,
    executor: SandboxExecutor,
    failed_verdict_groups: Sequence[Sequence[CheckVerdict]],
    results: ResultByCheckId,
) -> None:
    """Set `fault_location` and `diagnosis` on the failed checks in `results`.

    Each element of `failed_verdict_groups` has all the verdicts of a function that failed a check.
    """
    function_budget = _BUDGET_PER_SECOND * min(
        suite.rubric.limits.call_seconds, _MAX_BUDGETED_SECONDS
    )
    remaining_budget = function_budget * _FULL_BUDGET_FUNCTION_COUNT
    source_provider = _DefinitionSourceProvider(suite, executor, results)
    for verdicts in failed_verdict_groups:
        function = verdicts[0].check.function
        if is_program(function) or executor.definitions[get_top_level_name(function)].is_stub:
            continue
        # Exclude checks with a violation: no edit fixes one, so they would reject every repair.
        repairable_verdicts = [
            verdict
            for verdict in verdicts
            if not any(case_result.execution.violation for case_result in verdict.case_results)
        ]
        failed_results = [
            results[verdict.check.id]
            for verdict in verdicts
            if results[verdict.check.id].outcome.is_failure
        ]
        case_results = [case_result for verdict in verdicts for case_result in verdict.case_results]
        if failed_results and any(case_result.case.has_inputs for case_result in case_results):
            has_timed_out = any(case_result.is_aborted for case_result in case_results)
            budget = min(
                function_budget * (_TIMED_OUT_BUDGET_FRACTION if has_timed_out else 1),
                max(remaining_budget, function_budget / 10),
            )
            evaluator = VariantEvaluator(suite, executor, budget)
            try:
                definitions = source_provider.get_editable_definitions(function)
                target = RepairTarget(
                    evaluator,
                    repairable_verdicts,
                    definitions,
                    source_provider.find_regression_cases(definitions),
                )
                _localize_fault(
                    target, repairable_verdicts, failed_results, AnswerFiles.from_executor(executor)
                )
                for verdict in verdicts:
                    _localize_violation(target, verdict, results[verdict.check.id])
            except Exception:  # An error in the diagnosis must not affect the score.
                log.exception("The grader failed while looking for the faulty line of %s", function)
            remaining_budget -= budget - evaluator.budget
    for result in results.values():
        if (
            result.outcome.is_failure
            and result.failure
            and not (result.fault_location or result.diagnosis)
        ):
            result.fault_location = next(reversed(result.failure.traceback), None)


class _DefinitionSourceProvider:
    """Fetches the source of a student's definitions, and finds the cases that exercise them."""

    def __init__(
        self, suite: CaseSuite, executor: SandboxExecutor, results: ResultByCheckId
    ) -> None:
        self._suite, self._executor = suite, executor
        self._graded_names = set(map(get_top_level_name, suite.assignment.checks_by_function))
        self._passing_functions = {result.function for result in results.values()} - {
            result.function
            for result in results.values()
            if result.outcome is not Outcome.PASSED or result.replaced_helpers
        }

    def get_editable_definitions(self, function: str) -> list[DefinitionSource]:
        """Return the definition of `function` and of each ungraded definition that it uses.

        A graded helper is excluded, because its faults are reported under its own checks.
        """
        name = get_top_level_name(function)
        return [
            definition
            for definition in self._executor.get_sources([name]).get(name, [])
            if definition.name == name or definition.name not in self._graded_names
        ]

    def find_regression_cases(
        self, definitions: Sequence[DefinitionSource]
    ) -> Mapping[str, Sequence[RepairCase]]:
        """Map the key of each of `definitions` to the cases of the passing functions that use it.

        Cases that use held-out data are excluded.
        """
        passing_names = {*map(get_top_level_name, self._passing_functions)}
        may_be_shared = any(
            definition.name not in self._graded_names - passing_names for definition in definitions
        )
        dependencies = self._executor.get_sources(sorted(passing_names)) if may_be_shared else {}
        return {
            definition.key: [
                RepairCase(check, case, {})
                for function in sorted(self._passing_functions)
                if any(
                    dependency.key == definition.key
                    for dependency in dependencies.get(get_top_level_name(function), ())
                )
                for check in self._suite.assignment.checks_by_function[function]
                for case in self._suite.get_cases(check)
                if not case.script.is_private
            ]
            for definition in definitions
        }


def _localize_fault(
    target: RepairTarget,
    verdicts: Sequence[CheckVerdict],
    results: Sequence[CheckResult],
    answer_files: AnswerFiles,
) -> None:
    """Search for a repair of `target`, shrink its failing cases, and update `results` with both."""
    shrinking_budget = target.evaluator.budget / 10
    target.evaluator.budget -= shrinking_budget
    repairs = find_repairs(target)
    target.evaluator.budget = (
        max(target.evaluator.budget, 0) + shrinking_budget if target.evaluator.is_usable else 0
    )
    result_by_id = {result.id: result for result in results}
    for verdict in (verdict for verdict in verdicts if verdict.check.id in result_by_id):
        repaired_sources = repairs[0].build_sources() if repairs else None
        if target.execution_trace.runs and (
            smaller_failure := shrink_failing_case(target, verdict, repaired_sources)
        ):
            result_by_id[verdict.check.id].failure = explain_case_result(
                target.evaluator.suite, smaller_failure, answer_files, verdict.failed_helpers
            )
    fault_location, diagnosis = (
        _build_repair_diagnosis(target, repairs) if repairs else _build_trace_diagnosis(target)
    )
    for result in results:
        result.fault_location, result.diagnosis = fault_location, diagnosis


def _localize_violation(target: RepairTarget, verdict: CheckVerdict, result: CheckResult) -> None:
    """Set the diagnosis of `result` to the violation, if `verdict` failed for no other reason."""
    failure = find_smallest_failure(verdict.case_results)
    if (
        failure
        and failure.is_violation_only
        and result.outcome.is_failure
        and (violation := failure.execution.violation)
    ):
        lines = list(filter(None, map(target.find_definition_line, violation.frames)))
        result.fault_location = next(iter(violation.frames), None)
        result.diagnosis = FaultDiagnosis(
            basis="observation",
            text=violation.message,
            excerpts=list(_iter_excerpts(target, lines)),
        )


def _build_repair_diagnosis(
    target: RepairTarget, repairs: Sequence[RepairCandidate]
) -> tuple[SourceLocation | None, FaultDiagnosis]:
    """Return the fault location and the diagnosis that `repairs` imply.

    If there are several repairs, the diagnosis highlights all their lines and the location is None.
    """
    lines = sorted({line for repair in repairs for line in repair.changed_lines})
    excerpts = list(_iter_excerpts(target, lines))
    if len(repairs) > 1:
        text = "A small change to any one of these lines makes every check pass."
        return None, FaultDiagnosis(basis="repair", text=text, excerpts=excerpts)
    [repair] = repairs
    categories = list(dict.fromkeys(change.category for change in repair.changes))
    subject = "This line has" if len(lines) == 1 else "These lines have"
    diagnosis = FaultDiagnosis(
        basis="repair",
        text=f"{subject} {', and '.join(categories)}.",
        excerpts=excerpts,
        repair_diff=list(_iter_diff_lines(target, repair.build_sources(is_for_display=True))),
    )
    return (
        target.get_source_location(repair.changes[0].definition_key, repair.changes[0].line_number),
        diagnosis,
    )


def _build_trace_diagnosis(
    target: RepairTarget,
) -> tuple[SourceLocation | None, FaultDiagnosis | None]:
    """Return a fault location and diagnosis from an observation or a traceback, or two Nones."""
    if observation := find_fault_observation(target):
        observed_line = observation.definition_key, observation.line_number
        return target.get_source_location(*observed_line), FaultDiagnosis(
            basis="observation",
            text=observation.message,
            excerpts=list(_iter_excerpts(target, [observed_line])),
        )
    error = (
        target.execution_trace.runs[0].case_result.execution.error
        if target.execution_trace.runs
        else None
    )
    if (
        error
        and error.is_exception
        and error.frames
        and (error_line := target.find_definition_line(error.frames[-1]))
    ):
        return target.get_source_location(*error_line), FaultDiagnosis(
            basis="traceback",
            text=f"The {error.exception_type} is raised on this line. Its cause may be on an earlier one.",
            excerpts=list(_iter_excerpts(target, [error_line])),
        )
    return None, None


def _iter_excerpts(target: RepairTarget, lines: Sequence[tuple[str, int]]) -> Iterator[CodeExcerpt]:
    """Yield one excerpt per definition that highlights `lines`, given as (key, line number)."""
    for key in dict.fromkeys(key for key, _ in lines):
        line_numbers = [line_number for line_key, line_number in lines if line_key == key]
        first_line_number = max(1, min(line_numbers) - _CONTEXT_LINE_COUNT)
        source_lines = target.definition_by_key[key].text.split("\n")
        start = target.get_source_location(key, first_line_number)
        yield CodeExcerpt(
            start=start,
            lines=[
                line[:200]
                for line in source_lines[
                    first_line_number - 1 : max(line_numbers) + _CONTEXT_LINE_COUNT
                ]
            ],
            highlighted_line_numbers=[
                (start.line or 1) + line_number - first_line_number for line_number in line_numbers
            ],
        )


def _iter_diff_lines(target: RepairTarget, sources: SourceByKey) -> Iterator[str]:
    """Yield the lines of a headerless unified diff from the student's definitions to `sources`.

    Context lines are included only if the repair inserts, deletes or moves lines.
    """
    for key, source in sources.items():
        old_lines, new_lines = target.definition_by_key[key].text.split("\n"), source.split("\n")
        opcodes = difflib.SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_opcodes()
        is_in_place = len(old_lines) == len(new_lines) and all(
            opcode[0] in ("equal", "replace") for opcode in opcodes
        )
        diff_lines = difflib.unified_diff(
            old_lines, new_lines, n=0 if is_in_place else 2, lineterm=""
        )
        for line in list(diff_lines)[3:]:
            yield " …" if line.startswith("@@") else line[:200]
