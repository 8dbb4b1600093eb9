"""Records the results of the reference and the known mistakes on the public cases, for a kit."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from grader.assignment.checks import BUILT_IN_RULES, Check, equals_oracle
from grader.assignment.data import Data
from grader.assignment.mistakes import KnownMistake
from grader.assignment.model import Assignment, get_top_level_name
from grader.assignment.oracle import ExpectedResult, Oracle, ReferenceProvider, ReferenceSolution
from grader.assignment.paths import PUBLIC_RULES_FILE_NAME
from grader.assignment.rubric import CheckEntry, DataFiles, Item, Part, Rubric
from grader.common.errors import UserError
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.execution.script import ExecutionResult, Script, is_program
from grader.judge.case_runner import run_case
from grader.judge.case_suite import CaseSuite
from grader.judge.cases import Case
from grader.judge.dependencies import DependencyGraph
from grader.kit.recording import (
    KitManifest,
    KitRecording,
    RecordedCase,
    RecordedCheck,
    RecordedFunction,
    RecordedMistake,
    RecordedRun,
    build_recorded_assignment,
)
from grader.values.serialization import decode, encode
from grader.values.type_handler import MISSING

_MAX_PROBES_PER_HELPER = 6  # for each case
_PUBLIC_CODE_MESSAGE = (
    f"{PUBLIC_RULES_FILE_NAME}: that is the only code of yours that goes into the kit."
)


class _ReferenceRecorder:
    """A ReferenceProvider that adds each result of `provider`, or of `solution`, to `recording`."""

    def __init__(
        self,
        solution: ReferenceSolution,
        recording: KitRecording,
        provider: ReferenceProvider | None = None,
    ) -> None:
        self._reference, self._recording = provider or solution, recording
        self.run_mistake, self.list_dependencies = solution.run_mistake, solution.list_dependencies
        self.oracle = Oracle(
            {name: functools.partial(self._call_function, name) for name in solution.namespace}
        )

    def compute_expected_result(self, script: Script) -> ExpectedResult:
        expected = self._reference.compute_expected_result(script)
        self._recording.runs[script.key] = RecordedRun(
            value=encode(expected.value),
            error=type(expected.error).__name__ if expected.error else "",
            step=expected.last_step_index,
            parameters={
                index: list(names) for index, names in expected.parameter_names_by_step.items()
            },
        )
        return expected

    def _call_function(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return Case(Script.from_call(name, args, kwargs), self).expected


def record_public_checks(assignment: Assignment, data: Data) -> tuple[KitManifest, KitRecording]:
    """Return the manifest and the recording with which a kit runs checks without the reference."""
    solution, recording = assignment.reference, KitRecording()
    assert isinstance(solution, ReferenceSolution)
    suite = CaseSuite(assignment, data, None)
    public_checks = [
        check for check in assignment.checks.values() if suite.entry_by_check_id[check.id].public
    ]
    # The executor needs a separate copy of the reference, because its helpers get patched.
    executor = InProcessExecutor(ReferenceSolution(solution.code).namespace)
    dependency_graph = DependencyGraph(CaseSuite(assignment, data, 0), executor)

    def record_case(
        check: Check, case: Case, helpers: dict[str, Callable[..., Any]]
    ) -> RecordedCase:
        """Serialize `case`, and add each reference result needed to judge it to `recording`."""
        if is_program(check.function):
            recorder, probes = _ReferenceRecorder(solution, recording, case.reference), []
            recorder.compute_expected_result(case.script)
        else:
            recorder = _ReferenceRecorder(solution, recording)
            run_case(suite, check, replace(case, reference=recorder), executor.execute_script)
            probes = _build_helper_probes(case.script, executor, helpers)
        if case.has_inputs:
            recorder.compute_expected_result(case.script)
        for probe in probes:
            recorder.compute_expected_result(probe)
        return RecordedCase(
            script=case.script.encoded_bytes,
            functions={
                callback_id: _record_function(function, check)
                for callback_id, function in case.script.callables.items()
            },
            explicit_expected=b""
            if case.explicit_expected is MISSING
            else encode(case.explicit_expected),
            helper_probes=[probe.encoded_bytes for probe in probes],
        )

    recorded_checks = []
    for check in public_checks:
        value_by_helper = {
            name: solution.get_definition(name)
            for name in dependency_graph.list_helpers(check.function)
            if "." not in name
        }
        variable_names = [name for name, value in value_by_helper.items() if not callable(value)]
        functions = {
            name: value
            for name, value in value_by_helper.items()
            if callable(value) and not isinstance(value, type)
        }
        recording.cases[check.id] = [
            record_case(check, case, functions) for case in suite.get_cases(check)
        ]
        recording.fresh_cases[check.id] = [
            record_case(check, case, {}) for case in suite.get_fresh_cases(check)
        ]
        recorded_checks.append(_record_check(check, variable_names))
    for mistake in assignment.mistakes:
        if mistake.is_public and (
            recorded_mistake := _record_mistake(suite, solution, public_checks, mistake)
        ):
            recording.mistakes.append(recorded_mistake)
    manifest = KitManifest(
        name=assignment.name,
        rubric=_build_public_rubric(assignment.rubric),
        checks=recorded_checks,
        supplied_names=sorted(assignment.supplied_names),
        ignored_parameter_indices={
            check.function: list(assignment.unused_parameter_indices.get(check.function, ()))
            for check in public_checks
        },
    )
    return manifest, recording


def build_kit_suite(assignment: Assignment, data: Data) -> CaseSuite:
    """Return the suite that a kit of `assignment` would run, so that the audit can test it."""
    manifest, recording = record_public_checks(assignment, data)
    suite = CaseSuite(assignment, data, None)
    checks = [assignment.checks[id] for id in recording.cases]
    callbacks = [
        callback
        for check in checks
        for case in suite.get_cases(check)
        for callback in case.script.callables.values()
    ]
    function_by_name = {
        function.__name__: function
        for function in map(_unwrap_partial, [*(check.rule for check in checks), *callbacks])
    }
    decoded_recording = KitRecording.from_bytes(recording.to_bytes(), manifest)
    return CaseSuite(
        build_recorded_assignment(manifest, decoded_recording, function_by_name), data, None
    )


def _build_helper_probes(
    script: Script, executor: InProcessExecutor, helpers: dict[str, Callable[..., Any]]
) -> list[Script]:
    """Return a script for each call to `helpers` that the reference makes while executing `script`.

    A kit runs these scripts to detect that a student's helper is incorrect.
    """
    if not helpers:
        return []
    patched_script = script.replace_helpers(helpers)
    name_by_callback_id = {
        callback_id: name
        for name, helper in helpers.items()
        for callback_id, callback in patched_script.callables.items()
        if callback is helper
    }
    probes_by_helper: dict[str, dict[str, Script]] = {name: {} for name in helpers}
    for request, response in executor.execute_script(patched_script).callback_log:
        args, kwargs = decode(request.arguments, is_trusted=True)
        helper_name = name_by_callback_id.get(request.callback_id)
        if helper_name and not response.exception_type and (args or kwargs):
            try:
                probe = Script.from_call(helper_name, args, kwargs)
            except TypeError:  # An argument is an object that cannot be serialized.
                continue
            probes_by_helper[helper_name][probe.key] = probe
    return [
        probe
        for probe_by_key in probes_by_helper.values()
        for probe in list(probe_by_key.values())[:_MAX_PROBES_PER_HELPER]
    ]


def _record_mistake(
    suite: CaseSuite, solution: ReferenceSolution, public_checks: list[Check], mistake: KnownMistake
) -> RecordedMistake | None:
    """Return the results of `mistake` on `public_checks`.

    Return None if `mistake` fails no public case, or if it depends on the student's answer.
    """
    case_results = [
        run_case(suite, check, case, functools.partial(solution.run_mistake, mistake))
        for check in public_checks
        if check.function in (mistake.function, get_top_level_name(mistake.function))
        and not mistake.needs_student_answer
        for case in suite.get_cases(check)
    ]
    if not any(result.outcome.is_failure for result in case_results):
        return None
    runs = {result.case.script.key: _record_execution(result.execution) for result in case_results}
    return RecordedMistake(id=mistake.id, function=mistake.function, hint=mistake.hint, runs=runs)


def _record_execution(execution: ExecutionResult) -> RecordedRun:
    if execution.error:
        return RecordedRun(error=execution.error.exception_type, step=execution.error.step_number)
    return RecordedRun(
        value=encode(execution.value),
        changed_argument_indices=list(execution.mutated_argument_indices),
        shared_argument_indices=list(execution.aliased_argument_indices),
    )


def _unwrap_partial(function: Any) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def _is_public_function(function: Any) -> bool:
    """Return whether `function` is defined at the top level of public_rules.py."""
    module, name = (
        str(getattr(function, attribute, "")) for attribute in ("__module__", "__qualname__")
    )
    return module.endswith(".public_rules") and name.isidentifier()


def _record_function(function: Any, check: Check) -> RecordedFunction:
    """Return a reference by which a kit can import `function`, or raise UserError if it cannot."""
    unwrapped = _unwrap_partial(function)
    bound_arguments = encode(
        (function.args, function.keywords) if unwrapped is not function else ((), {})
    )
    name = getattr(unwrapped, "__name__", "")
    if _is_public_function(unwrapped):
        return RecordedFunction(name=name, bound_arguments=bound_arguments)
    module = getattr(unwrapped, "__module__", None) or "numpy"
    is_importable = getattr(sys.modules.get(module), name, None) is unwrapped
    if is_importable and not module.startswith("_assignment_"):
        return RecordedFunction(module=module, name=name, bound_arguments=bound_arguments)
    raise UserError(
        f"The check {check.id} is public, so a function that it passes must be a library's, or a "
        f"top-level one, perhaps in a functools.partial, in {_PUBLIC_CODE_MESSAGE}"
    )


def _record_check(check: Check, variable_names: Sequence[str]) -> RecordedCheck:
    """Serialize `check`, adding `variable_names` to its `builds_on`."""
    if check.rule not in BUILT_IN_RULES.values() and not _is_public_function(check.rule):
        raise UserError(
            f"The check {check.id} is public, so its rule must be a top-level function in "
            f"{_PUBLIC_CODE_MESSAGE}"
        )
    fields = {name: getattr(check, name) for name in RecordedCheck.model_fields}
    rule_name = None if check.rule is equals_oracle else check.rule.__name__
    return RecordedCheck.model_validate(
        fields | {"rule": rule_name, "builds_on": [*check.builds_on, *variable_names]}
    )


def _build_public_rubric(rubric: Rubric) -> Rubric:
    """Return `rubric` with its hidden checks, written items and held-out data redacted."""

    def redact_part(part: Part) -> Part:
        if part.is_written:
            # `asks` and the items are written for final feedback, and may contain the answer.
            items = [Item(text="Marked by staff", points=part.points)]
            return part.model_copy(update={"items": items, "find": [], "asks": ""})
        entries = [entry for entry in part.checks if entry.public]
        if hidden_points := [entry.points for entry in part.checks if not entry.public]:
            entries.append(
                CheckEntry.model_validate(
                    {"id": f"hidden_in_{part.id}", "points": sum(hidden_points)}
                )
            )
        return part.model_copy(update={"checks": entries})

    data = DataFiles.model_validate({"files": rubric.data.files})
    return rubric.model_copy(update={"parts": list(map(redact_part, rubric.parts)), "data": data})
