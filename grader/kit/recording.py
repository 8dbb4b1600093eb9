"""A kit's stored formats, and the Assignment that replays the recorded results of public cases."""

import builtins
import functools
import pkgutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self

from pydantic import Field

from grader.assignment.checks import BUILT_IN_RULES, Check, equals_oracle
from grader.assignment.mistakes import KnownMistake
from grader.assignment.model import Assignment
from grader.assignment.oracle import ExpectedResult, Oracle
from grader.assignment.rubric import Rubric
from grader.common.stored_model import StoredModel
from grader.execution.protocol import ExecutionError
from grader.execution.script import ExecutionResult, Script
from grader.judge.cases import Case
from grader.kit.migration_v1 import migrate_recording
from grader.values.serialization import decode, encode
from grader.values.type_handler import MISSING

MANIFEST_FILE, RECORDING_FILE = "kit.json", "recording.bin"


class NotRecordedError(LookupError):
    """A rule called the oracle with arguments that were not recorded when the kit was built."""


class RecordedCheck(StoredModel):
    id: str
    title: str
    function: str
    rule: str | None  # the name of a built-in rule, or of a rule in public_rules.py
    builds_on: list[str]
    may_raise: bool


class KitManifest(StoredModel):
    format: Literal[1, 2] = 2
    name: str
    rubric: Rubric  # with hidden checks and marking items reduced to their points
    checks: list[RecordedCheck]
    supplied_names: list[str] = Field(default=[], alias="supplied")
    ignored_parameter_indices: dict[str, list[int]] = Field(default={}, alias="ignored")
    versions: dict[str, str] = {}  # of Python and the libraries in the grading environment
    modules: list[str] = []  # the top-level library modules that a submission may import
    # The names that the student must define in each module of the handout.
    names_by_module: dict[str, list[str]] = Field(default={}, alias="holds")
    # The SHA-256 of each released file outside `grader_kit`.
    digest_by_file: dict[str, str] = Field(default={}, alias="files")
    release_time: str = Field(default="", alias="released")  # in a format that sorts by time
    package_version: str = Field(default="", alias="engine")  # of the kit's vendored grader
    parameters: dict[str, list[str]] = {}  # only in format 1


class RecordedFunction(StoredModel):
    """A function passed as an argument of a case. An empty `module` means public_rules.py."""

    module: str = ""
    name: str
    bound_arguments: bytes = Field(alias="bound")  # the `args` and `keywords` of a partial


class RecordedCase(StoredModel):
    script: bytes
    functions: dict[int, RecordedFunction] = {}
    explicit_expected: bytes = Field(default=b"", alias="against")
    helper_probes: list[bytes] = Field(default=[], alias="probes")


class RecordedRun(StoredModel):
    value: bytes = b""
    error: str = ""
    step: int | None = None
    parameters: dict[int, list[str]] = {}
    changed_argument_indices: list[int] = Field(default=[], alias="changed")
    shared_argument_indices: list[int] = Field(default=[], alias="shared")


class RecordedMistake(StoredModel):
    id: str
    function: str
    hint: str
    runs: dict[str, RecordedRun]


class KitRecording(StoredModel):
    """The content of recording.bin. Cases are keyed by check id, and runs by `Script.key`."""

    cases: dict[str, list[RecordedCase]] = {}
    # Unscored cases that a repair must also pass.
    fresh_cases: dict[str, list[RecordedCase]] = Field(default={}, alias="spare")
    runs: dict[str, RecordedRun] = {}
    mistakes: list[RecordedMistake] = []

    def to_bytes(self) -> bytes:
        return zlib.compress(encode(self.model_dump(exclude_defaults=True)))

    @classmethod
    def from_bytes(cls, content: bytes, manifest: KitManifest) -> Self:
        fields = decode(zlib.decompress(content), is_trusted=True)
        if manifest.format == 1:
            function_by_check_id = {check.id: check.function for check in manifest.checks}
            fields = migrate_recording(fields, function_by_check_id, manifest.parameters)
        return cls.model_validate(fields)


class RecordedReference:
    """A ReferenceProvider that replays the recorded runs of the reference and known mistakes."""

    def __init__(self, recording: KitRecording) -> None:
        self._run_by_script_key = recording.runs
        self._runs_by_mistake_id = {mistake.id: mistake.runs for mistake in recording.mistakes}
        names = {key.partition(":")[0] for key in self._run_by_script_key}
        self.oracle = Oracle(
            {name: functools.partial(self._call_recorded_function, name) for name in names}
        )

    def compute_expected_result(self, script: Script) -> ExpectedResult:
        if (run := self._run_by_script_key.get(script.key)) is None:
            return ExpectedResult(None, NotRecordedError(script.steps[0].name), None, {})
        value = decode(run.value, is_trusted=True) if run.value else None
        error = _create_exception(run.error) if run.error else None
        return ExpectedResult(value, error, run.step, run.parameters)

    def run_mistake(
        self, mistake: KnownMistake, script: Script, student_answer: Any
    ) -> ExecutionResult:
        run = self._runs_by_mistake_id[mistake.id].get(
            script.key, RecordedRun(error=NotRecordedError.__name__)
        )
        if run.error:
            return ExecutionResult(error=ExecutionError(run.error, step_number=run.step))
        return ExecutionResult(
            decode(run.value, is_trusted=True),
            None,
            run.changed_argument_indices,
            run.shared_argument_indices,
        )

    def list_dependencies(self, name: str) -> Sequence[str]:
        return []

    def _call_recorded_function(self, name: str, /, *args: Any, **keywords: Any) -> Any:
        return Case(Script.from_call(name, args, keywords), self).expected


def _create_exception(type_name: str) -> Exception:
    error: Exception = getattr(builtins, type_name, type(type_name, (Exception,), {}))()
    return error


def build_recorded_assignment(
    manifest: KitManifest, recording: KitRecording, rules_namespace: Mapping[str, Any]
) -> Assignment:
    """Return an Assignment whose checks and reference replay `recording`.

    `rules_namespace` contains the globals of public_rules.py.
    """
    reference = RecordedReference(recording)
    rule_by_name = {**BUILT_IN_RULES, **rules_namespace}

    def resolve_function(record: RecordedFunction) -> Callable[..., Any]:
        module, name = record.module, record.name
        function = pkgutil.resolve_name(f"{module}:{name}") if module else rules_namespace[name]
        args, keywords = decode(record.bound_arguments, is_trusted=True)
        return functools.partial(function, *args, **keywords) if args or keywords else function

    def build_case(record: RecordedCase, is_fresh_only: bool) -> Case:
        script = Script.from_bytes(record.script)
        script.callables.update(
            {number: resolve_function(function) for number, function in record.functions.items()}
        )
        expected = (
            decode(record.explicit_expected, is_trusted=True)
            if record.explicit_expected
            else MISSING
        )
        probes = [Case(Script.from_bytes(probe), reference) for probe in record.helper_probes]
        return Case(script, reference, expected, probes, is_fresh_only)

    def build_check(record: RecordedCheck) -> Check:
        cases = [build_case(case, is_fresh_only=False) for case in recording.cases[record.id]]
        cases += [
            build_case(case, is_fresh_only=True)
            for case in recording.fresh_cases.get(record.id, [])
        ]
        return Check(
            record.id,
            record.title,
            record.function,
            _create_constant_function(cases),
            rule_by_name[record.rule] if record.rule else equals_oracle,
            record.builds_on,
            record.may_raise,
        )

    mistakes = [
        KnownMistake(mistake.id, mistake.function, mistake.hint, _create_constant_function(None))
        for mistake in recording.mistakes
    ]
    return Assignment(
        manifest.name,
        manifest.rubric,
        {record.id: build_check(record) for record in manifest.checks},
        reference,
        mistakes,
        supplied_names=frozenset(manifest.supplied_names),
        unused_parameter_indices=manifest.ignored_parameter_indices,
    )


def _create_constant_function(value: Any) -> Callable[[], Any]:
    return lambda: value
