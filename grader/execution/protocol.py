"""Every message between the judge and a runner. Both processes use these classes.

    judge sends            runner responds with
    LoadRequest            RunnerStarted, then StatementStarted, SkippedStatement and
                           UnreadableFile as they occur, then LoadReport
    RestoreStateRequest    RestoreStateResponse (before each check)
    ExecuteRequest         for each script, any number of CallbackRequest, then ExecuteResponse

The judge responds to each CallbackRequest with a CallbackResponse. After all checks, diagnosis may
send two more requests:

    GetSourceRequest       GetSourceResponse
    RunVariantsRequest     for each variant, any number of CallbackRequest, then VariantResponse

The messages are plain dataclasses, so that a runner need not import pydantic. The judge validates
each message against its class, and the classes truncate their strings and lists, so a runner cannot
make a report arbitrarily large.
"""

import functools
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal

from grader.common.sources import SourceLocation
from grader.values.serialization import encode

_MAX_NAME_LENGTH, _MAX_TEXT_LENGTH = 300, 2000
# Characters in one DefinitionSource, and DefinitionSources for one name.
MAX_SOURCE_LENGTH, MAX_SOURCE_COUNT = 12_000, 40


def _truncate_names(names: list[str]) -> list[str]:
    return [name[:_MAX_NAME_LENGTH] for name in names[:500]]


@dataclass
class LoadRequest:
    files: dict[str, bytes]
    data_files: dict[str, bytes]
    required_names: list[str]
    preferred_files: list[str]
    packages: list[str]  # The packages whose versions the runner reports.
    skipped_keys: list[str]  # The keys of statements that must not run again.
    statement_timeout: float
    load_timeout: float
    max_output_bytes: int
    max_answer_bytes: int
    # The files for which the runner tracks which globals derive from their contents.
    traced_files: list[str] = field(default_factory=list)
    should_render_figures: bool = False  # Whether to return figures as PNG images.
    # The names that the template implements completely, with no stub.
    provided_names: list[str] = field(default_factory=list)


@dataclass
class ExecuteRequest:
    """Requests that `scripts` run in order. Their responses have ids counting from `first_id`."""

    first_id: int
    scripts: list[bytes]
    timeout: float  # Seconds for each script.
    event: Literal["perform"] = "perform"


@dataclass
class RestoreStateRequest:
    """Requests that the runner restore the state that it had immediately after loading."""

    # Whether a process that has run other scripts may be reused if it detects no state change.
    can_reuse_process: bool = False
    event: Literal["restore_state"] = "restore_state"


@dataclass
class GetSourceRequest:
    """Requests the source of `names`, and of each of the student's definitions that they use."""

    names: list[str]
    event: Literal["quote"] = "quote"


@dataclass
class RunVariantsRequest:
    """Requests that `script` run on each of several variants of the submission."""

    script: bytes
    variants: list[dict[str, str]]  # Each maps a `DefinitionSource.key` to replacement source.
    max_line_count: int  # For each variant.
    timeout: float  # Seconds for all variants together.
    should_trace_values: bool = False
    event: Literal["try_out"] = "try_out"


@dataclass
class CallbackResponse:
    """The result of a callback that ran in the judge."""

    value: bytes = b""
    mutated_arguments: bytes = b""  # The arguments that the callback mutated, by index.
    exception_type: str = ""  # Only the class is sent, since the message could reveal secrets.


@dataclass
class ExecutionError:
    """An exception, an exceeded limit or a process crash that student code caused."""

    exception_type: str = ""  # The class name, if an exception was raised.
    message: str = ""
    limit: str | None = None
    frames: list[SourceLocation] = field(default_factory=list)
    base_class_names: list[str] = field(default_factory=list)  # Of the exception's class.
    step_number: int | None = None  # The script step that failed.
    module: str = ""  # The module in which the exception was raised.

    def __post_init__(self) -> None:
        self.exception_type, self.message = (
            self.exception_type[:_MAX_NAME_LENGTH],
            self.message[:_MAX_TEXT_LENGTH],
        )
        self.module = self.module[:_MAX_NAME_LENGTH]
        self.limit = self.limit and self.limit[:_MAX_NAME_LENGTH]
        self.frames, self.base_class_names = (
            self.frames[-8:],
            [name[:_MAX_NAME_LENGTH] for name in self.base_class_names[:20]],
        )

    @property
    def is_exception(self) -> bool:
        return bool(self.exception_type) and not self.limit


@dataclass
class UnstableGlobal:
    """A global that a function reads, and that was never set or was reassigned later."""

    name: str
    state: Literal["unset", "changed"]
    location: SourceLocation

    def __post_init__(self) -> None:
        self.name = self.name[:_MAX_NAME_LENGTH]


@dataclass
class DefinitionReport:
    """The runner's report on the definition of one required name."""

    is_loaded: bool
    location: SourceLocation
    statement_key: str | None = None
    conflicting_definitions: list[SourceLocation] = field(default_factory=list)
    shadowed_definitions: list[SourceLocation] = field(default_factory=list)
    called_names: list[str] = field(default_factory=list)  # Only the assignment's required names.
    unstable_globals: list[UnstableGlobal] = field(default_factory=list)
    # For each method of a class, the other methods that it may call.
    callees_by_method: dict[str, list[str]] = field(default_factory=dict)
    # Errors that student code caught while the definition's dependencies were loading.
    caught_errors: list[ExecutionError] = field(default_factory=list)
    is_stub: bool = False
    parameter_names: list[str] = field(default_factory=list)
    # The keys of skipped statements that might have changed the value.
    skipped_keys: list[str] = field(default_factory=list)
    # The next two are statements that may change the value, and that the runner may have executed
    # differently from the student's own run. The first is skipped, follows an explicit exit or is
    # in another file. The second was retried, or imports a module that a later cell rewrites.
    external_mutation: SourceLocation | None = None
    reordered_mutation: SourceLocation | None = None
    # Assignments whose values a later statement overwrote.
    earlier_assignments: list[SourceLocation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.caught_errors, self.unstable_globals = (
            self.caught_errors[:5],
            self.unstable_globals[:5],
        )
        self.conflicting_definitions, self.shadowed_definitions = (
            self.conflicting_definitions[:5],
            self.shadowed_definitions[:5],
        )
        self.called_names, self.skipped_keys = (
            _truncate_names(self.called_names),
            _truncate_names(self.skipped_keys),
        )
        self.parameter_names, self.earlier_assignments = (
            _truncate_names(self.parameter_names),
            self.earlier_assignments[:500],
        )


@dataclass
class ExtraDefinition:
    """A function, class or dict that the assignment does not require."""

    name: str
    location: SourceLocation
    parameter_names: list[str]
    is_helper: bool  # Whether a required definition uses this one.

    def __post_init__(self) -> None:
        self.name, self.parameter_names = (
            self.name[:_MAX_NAME_LENGTH],
            _truncate_names(self.parameter_names),
        )


@dataclass
class NotebookFigure:
    location: SourceLocation
    png: bytes


@dataclass
class RunnerStarted:
    """The runner's first message, which it sends before any student code runs."""

    versions: dict[str, str] = field(default_factory=dict)
    event: Literal["started"] = "started"


@dataclass
class RunnerCrashed:
    """Reports a failure of the runner's own code. It is trusted only before student code runs."""

    traceback: str
    event: Literal["crashed"] = "crashed"

    def __post_init__(self) -> None:
        self.traceback = self.traceback[-_MAX_TEXT_LENGTH:]


@dataclass
class StatementStarted:
    key: str
    location: SourceLocation
    event: Literal["running"] = "running"

    def __post_init__(self) -> None:
        self.key = self.key[:_MAX_TEXT_LENGTH]


@dataclass
class SkippedStatement:
    key: str
    location: SourceLocation
    error: ExecutionError
    # The names that the statement would have bound, or "*" for a star import.
    bound_names: list[str] = field(default_factory=list)
    is_import: bool = False
    event: Literal["skipped"] = "skipped"

    def __post_init__(self) -> None:
        self.key, self.bound_names = self.key[:_MAX_TEXT_LENGTH], _truncate_names(self.bound_names)


@dataclass
class UnreadableFile:
    file: str
    reason: str
    event: Literal["unreadable"] = "unreadable"

    def __post_init__(self) -> None:
        self.file, self.reason = self.file[:_MAX_NAME_LENGTH], self.reason[:_MAX_NAME_LENGTH]


@dataclass
class LoadReport:
    definitions: dict[str, DefinitionReport]
    # Definitions of required names in text that is not executed, such as a Markdown cell.
    misplaced_definitions: dict[str, SourceLocation] = field(default_factory=dict)
    # Assignments inside a function, to a required name that is otherwise unset.
    local_assignments: dict[str, SourceLocation] = field(default_factory=dict)
    # Imports that bind a required name to a library's definition.
    imported_definitions: dict[str, SourceLocation] = field(default_factory=dict)
    extra_definitions: list[ExtraDefinition] = field(default_factory=list)
    figures: list[NotebookFigure] = field(default_factory=list)
    statement_count: int = 0  # Top-level statements other than imports and definitions.
    # Files that contain student code but were not loaded.
    ignored_files: list[str] = field(default_factory=list)
    event: Literal["loaded"] = "loaded"

    def __post_init__(self) -> None:
        self.extra_definitions, self.ignored_files = (
            self.extra_definitions[:200],
            _truncate_names(self.ignored_files[:5]),
        )


@dataclass
class RestoreStateResponse:
    is_successful: bool  # If False, the submission must be loaded again.
    event: Literal["state_restored"] = "state_restored"


@dataclass
class CallbackRequest:
    callback_id: int
    arguments: bytes  # The encoded pair `(args, keywords)`.
    event: Literal["callback"] = "callback"


@dataclass
class ExecuteResponse:
    id: int
    value: bytes = b""
    error: ExecutionError | None = None
    # Both lists hold indices into the arguments of the script's last call.
    mutated_argument_indices: list[int] = field(default_factory=list)
    aliased_argument_indices: list[int] = field(default_factory=list)
    output: str = ""
    # Exceptions that the student's `except` clauses caught.
    caught_errors: list[ExecutionError] = field(default_factory=list)
    duration: float = 0  # Seconds, as measured by the runner.
    violation: ExecutionError | None = None
    event: Literal["answer"] = "answer"

    def __post_init__(self) -> None:
        self.caught_errors, self.output = self.caught_errors[:5], self.output[:_MAX_TEXT_LENGTH]
        self.mutated_argument_indices, self.aliased_argument_indices = (
            self.mutated_argument_indices[:100],
            self.aliased_argument_indices[:100],
        )


@dataclass
class DefinitionSource:
    """The source of one of the student's top-level functions, classes or constants."""

    key: str
    name: str
    location: SourceLocation  # The first line of `text`.
    text: str
    # The names under which the definition's file imports NumPy and `math`.
    module_aliases: dict[str, str] = field(default_factory=dict)
    function_names: list[str] = field(default_factory=list)  # The student's, in the same file.

    def __post_init__(self) -> None:
        self.name, self.function_names = (
            self.name[:_MAX_NAME_LENGTH],
            _truncate_names(self.function_names),
        )


@dataclass
class GetSourceResponse:
    sources_by_name: dict[str, list[DefinitionSource]]
    event: Literal["quoted"] = "quoted"


@dataclass
class ValueTrace:
    """The type and shape of one expression's value. Traces are ordered by first occurrence."""

    source_key: str  # The `key` of the DefinitionSource that contains the expression.
    span: list[int]  # The expression's `ast` position within `DefinitionSource.text`.
    type_name: str
    shape: list[int] = field(default_factory=list)
    dtype_kind: str = ""  # For a number or an array: "b", "i" or "f".
    is_finite: bool = True
    is_integral: bool = True
    is_evaluated_late: bool = False  # Whether the expression ran in the second half of the call.


@dataclass
class VariantResponse:
    response: ExecuteResponse
    line_count: int
    call_count: int
    value_traces: list[ValueTrace] = field(default_factory=list)
    event: Literal["tried"] = "tried"


JudgeMessage = (
    LoadRequest
    | RestoreStateRequest
    | ExecuteRequest
    | CallbackResponse
    | GetSourceRequest
    | RunVariantsRequest
)
LoadMessage = (
    RunnerStarted
    | RunnerCrashed
    | StatementStarted
    | SkippedStatement
    | UnreadableFile
    | LoadReport
)
RunnerMessage = (
    LoadMessage
    | RestoreStateResponse
    | CallbackRequest
    | ExecuteResponse
    | GetSourceResponse
    | VariantResponse
)


def encode_message(message: JudgeMessage | RunnerMessage) -> bytes:
    return encode(serialize_dataclasses(message))


def serialize_dataclasses(node: Any) -> Any:
    """Convert each dataclass in `node` to a dict, omitting fields that equal their defaults.

    This function is much faster than `dataclasses.asdict`.
    """
    if isinstance(node, list):
        return [serialize_dataclasses(item) for item in node]
    if isinstance(node, dict):
        return {key: serialize_dataclasses(item) for key, item in node.items()}
    if not hasattr(node, "__dataclass_fields__"):
        return node
    default_by_name = _get_field_defaults(node.__class__)
    return {
        name: serialize_dataclasses(value)
        for name, value in vars(node).items()
        if name not in default_by_name or value != default_by_name[name]
    }


@functools.cache
def _get_field_defaults(cls: Any) -> dict[str, Any]:
    """Return the default of each field of `cls`, except `event`, which must always be sent."""
    default_by_name = {
        spec.name: spec.default if spec.default_factory is MISSING else spec.default_factory()
        for spec in fields(cls)
    }
    return {
        name: default
        for name, default in default_by_name.items()
        if default is not MISSING and name != "event"
    }
