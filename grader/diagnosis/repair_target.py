"""Defines `RepairTarget`: the source, cases and execution trace of a function that failed."""

import contextlib
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from grader.common.sources import SourceLocation
from grader.diagnosis.edits.code import EditContext
from grader.diagnosis.variant_evaluation import (
    RepairCase,
    SourceByKey,
    VariantEvaluator,
    VariantRun,
)
from grader.execution.protocol import DefinitionSource, ValueTrace
from grader.judge.case_runner import CaseResult
from grader.judge.verdicts import CheckVerdict
from grader.values.conversion import get_fields
from grader.values.type_handler import iter_nested_values

_MAX_TRACED_CASE_COUNT = 3
_MAX_FIELD_NAME_COUNT = 60


@dataclass
class ExecutionTrace:
    """The traced runs of a function on its smallest failing cases."""

    context_by_key: dict[str, EditContext]  # keyed by `DefinitionSource.key`
    runs: list[VariantRun] = field(default_factory=list)
    # For each run, (definition key, AST node, trace) in order of first evaluation.
    value_traces_by_run: list[list[tuple[str, Any, ValueTrace]]] = field(default_factory=list)


class RepairTarget:
    """A function that failed a check, with its editable definitions, cases and execution trace.

    `regression_cases_by_key` maps each definition to the cases of the passing functions that also
    use it. `line_numbers` restricts edits to those lines, if the caller knows the fault's location.
    """

    def __init__(
        self,
        evaluator: VariantEvaluator,
        verdicts: Sequence[CheckVerdict],
        definitions: Sequence[DefinitionSource],
        regression_cases_by_key: Mapping[str, Sequence[RepairCase]],
        line_numbers: Container[int] | None = None,
    ) -> None:
        self.evaluator, self.line_numbers = evaluator, line_numbers
        self._regression_cases_by_key = regression_cases_by_key
        self.definition_by_key = {definition.key: definition for definition in definitions}
        self._checks = [verdict.check for verdict in verdicts if not verdict.review_reason]
        self.reference_helpers = {
            name: stub for verdict in verdicts for name, stub in verdict.reference_stubs.items()
        }
        failure_by_case = {
            case_result.case: case_result
            for verdict in verdicts
            for case_result in verdict.case_results
            if case_result.outcome.is_failure
        }
        all_cases = [
            RepairCase(check, case, self.reference_helpers)
            for check in self._checks
            for case in evaluator.suite.get_cases(check)
        ]
        self._held_out_cases = [
            repair_case for repair_case in all_cases if repair_case.case.script.is_private
        ]
        self.repair_cases = sorted(
            (repair_case for repair_case in all_cases if not repair_case.case.script.is_private),
            key=lambda repair_case: (
                repair_case.case not in failure_by_case,
                repair_case.element_count,
            ),
        )
        self._failing_cases = [
            (repair_case, failure_by_case[repair_case.case])
            for repair_case in self.repair_cases
            if repair_case.case in failure_by_case
            and repair_case.case.has_inputs
            and _can_rerun_case(failure_by_case[repair_case.case])
        ][:_MAX_TRACED_CASE_COUNT]
        self.has_timed_out = any(failure.is_aborted for _, failure in self._failing_cases)
        self.execution_trace = (
            self.trace_failing_cases({}) if self._failing_cases else ExecutionTrace({})
        )

    def iter_validation_cases(self, sources: SourceByKey) -> Iterator[RepairCase]:
        """Yield the regression cases of the definitions in `sources`, and then the fresh cases."""
        for key in sources:
            yield from self._regression_cases_by_key.get(key, ())
        for check in self._checks:
            yield from (
                RepairCase(check, case, self.reference_helpers)
                for case in self.evaluator.suite.get_fresh_cases(check)
            )

    def passes_held_out_cases(self, sources: SourceByKey) -> bool:
        """Return whether the variant `sources` passes every case that uses held-out data.

        Call this method last, because a runner that has received held-out data must be restarted.
        """
        runs_by_case = (
            self.evaluator.evaluate_variants(
                repair_case, [sources], self.evaluator.compute_line_limit(repair_case, 20)
            )
            for repair_case in self._held_out_cases
        )
        return all(runs and runs[0].has_passed for runs in runs_by_case)

    def get_source_location(self, key: str, line_number: int) -> SourceLocation:
        """Convert `line_number`, relative to the definition `key`, to a location in its file."""
        definition = self.definition_by_key[key]
        return SourceLocation(
            definition.location.file,
            definition.location.cell,
            (definition.location.line or 1) + line_number - 1,
            "".join(definition.text.split("\n")[line_number - 1 : line_number]).strip(),
            definition.name,
        )

    def find_definition_line(self, location: SourceLocation) -> tuple[str, int] | None:
        """Return the definition key and relative line number of `location`, or None."""
        for key, definition in self.definition_by_key.items():
            line_number = (location.line or 0) - (definition.location.line or 1) + 1
            if (
                location.file == definition.location.file
                and location.cell == definition.location.cell
                and 1 <= line_number <= definition.text.count("\n") + 1
            ):
                return key, line_number
        return None

    def trace_failing_cases(self, edited_sources: SourceByKey) -> ExecutionTrace:
        """Run the smallest failing cases with `edited_sources` applied, and return the trace."""
        field_names = sorted(set(self._iter_field_names()))[:_MAX_FIELD_NAME_COUNT]
        execution_trace = ExecutionTrace({})
        for key, definition in self.definition_by_key.items():
            with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                execution_trace.context_by_key[key] = EditContext(
                    edited_sources.get(key, definition.text),
                    definition.module_aliases,
                    definition.function_names,
                    field_names,
                )
        sources = {key: context.source for key, context in execution_trace.context_by_key.items()}
        for repair_case, failure in self._failing_cases:
            line_limit = self.evaluator.compute_line_limit(
                repair_case, 5 if failure.is_aborted else 50
            )
            for run in self.evaluator.evaluate_variants(
                repair_case, [sources], line_limit, is_traced=True
            ):
                if not run.has_passed and (edited_sources or _is_same_failure(failure, run)):
                    self._record_run(
                        execution_trace,
                        run,
                        is_complete=failure.is_aborted or not run.has_exceeded_line_limit,
                    )
                if not run.has_exceeded_line_limit:
                    self.evaluator.update_line_count_coefficient(repair_case, run)
        return execution_trace

    def _record_run(
        self, execution_trace: ExecutionTrace, run: VariantRun, is_complete: bool
    ) -> None:
        """Add `run` to `execution_trace`, and associate its value traces with AST nodes."""
        traces, node_by_trace_id = run.response.value_traces, dict[int, Any]()
        for key, context in execution_trace.context_by_key.items():
            node_traces = context.record_traces(
                [trace for trace in traces if trace.source_key == key], is_complete
            )
            node_by_trace_id |= {id(trace): node for node, trace in node_traces}
        execution_trace.value_traces_by_run.append(
            [
                (trace.source_key, node_by_trace_id[id(trace)], trace)
                for trace in traces
                if id(trace) in node_by_trace_id
            ]
        )
        execution_trace.runs.append(run)

    def _iter_field_names(self) -> Iterator[str]:
        """Yield the string keys in the inputs and expected value of the smallest failing case."""
        case = self._failing_cases[0][0].case
        for value in iter_nested_values([case.last_call_inputs[0], case.expectation.value]):
            yield from (key for key in get_fields(value) or () if isinstance(key, str))


def _can_rerun_case(case_result: CaseResult) -> bool:
    """Return False if `case_result` terminated the runner or raised NotImplementedError."""
    error = case_result.execution.error
    return not error or (
        error.exception_type != "NotImplementedError" and bool(error.frames or error.is_exception)
    )


def _is_same_failure(failure: CaseResult, run: VariantRun) -> bool:
    """Return whether `run` has the same exception type as `failure`, or exceeded the line limit.

    A variant run cannot reproduce a failure that depends on earlier calls or on writing files.
    """
    original_type, rerun_type = (
        case_result.execution.error and case_result.execution.error.exception_type
        for case_result in (failure, run.case_result)
    )
    return run.has_exceeded_line_limit or original_type == rerun_type
