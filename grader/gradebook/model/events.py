"""The event types of a results directory's append-only, sequentially numbered event log."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, ValidationInfo, model_validator

from grader.assignment.rubric import Rubric
from grader.common.stored_model import StoredModel
from grader.gradebook.sheets.roster import LmsName, RosterEntry
from grader.gradebook.timestamps import Timestamp
from grader.submissions.files import compute_digest_from_hashes
from grader.submissions.precheck_record import is_precheck_record

SheetRole = Literal["roster", "sheet", "groups"]


class Event(StoredModel):
    number: int = Field(default=0, exclude=True)  # assigned when the event is saved

    def has_same_fields(self, other: Event | None, *ignored_fields: str) -> bool:
        """Return whether `other` equals this event apart from `number` and `ignored_fields`."""
        return other is not None and (
            self.model_dump(exclude={*ignored_fields})
            == other.model_dump(exclude={*ignored_fields})
        )


class RubricChangeEvent(Event):
    """An event that changes how existing marks map to the rubric's parts and items."""

    # True if the event was stored without this field, by a release that matched by similarity.
    is_legacy: bool = False

    @model_validator(mode="after")
    def _detect_legacy_event(self, info: ValidationInfo) -> Self:
        if info.mode == "json" and "is_legacy" not in self.model_fields_set:
            self.is_legacy = True
        return self

    def has_same_fields(self, other: Event | None, *ignored_fields: str) -> bool:
        return super().has_same_fields(other, "is_legacy", *ignored_fields)


class RubricVersion(RubricChangeEvent):
    kind: Literal["rubric"] = "rubric"
    rubric: Rubric
    text: str = ""  # the TOML source, including comments
    # True for the results directory's rubric.toml, False for the assignment's.
    is_local: bool = Field(default=False, alias="is_folders_own")


class BatchEvent(Event):
    """The configuration of one run of `grader batch`."""

    kind: Literal["batch"] = "batch"
    assignment: str
    rubric_file: Path
    model_answers: dict[str, str] = {}
    data_directory: Path | None = Field(default=None, alias="data")
    # A digest of the assignment's code, the data, the seed and the grading engine.
    sources_digest: str = Field(default="", alias="sources")
    # The interpreter that runs student code, or None for the grader's interpreter.
    python_path: Path | None = Field(default=None, alias="python")
    # A digest of the version and the installed packages of the interpreter that runs student code.
    environment_digest: str = Field(default="", alias="environment")
    skipped_files: list[str] = Field(default=[], alias="passed_over")


class RosterEvent(Event):
    """An imported sheet of students.

    Only the role "roster" enrolls students. Other roles add data about students who submitted.
    """

    kind: Literal["class_list"] = "class_list"
    role: SheetRole
    batch: int = 0  # the number of the BatchEvent that imported the sheet, or 0
    system: LmsName = "plain"
    file: str = ""  # the path of the sheet's copy, relative to the results directory
    encoding: str | None = None
    entries: list[RosterEntry] = Field(alias="people")

    @property
    def start_event_number(self) -> int:
        """Return the number of the first event to which this sheet applies."""
        return self.batch or self.number


class PolicyVersion(Event):
    """The text of policy.toml, stored so that deleting the file cannot remove late penalties."""

    kind: Literal["policy"] = "policy"
    text: str


class Attempt(Event):
    """The files of one student or team in one download."""

    kind: Literal["attempt"] = "attempt"
    batch: int
    download: str
    layout: str
    submitter_id: str = Field(alias="source")  # the submitter's id in the download
    name: str = ""
    time: Timestamp | None = None
    marked_late: bool | None = None
    upload: int = 0
    feedback_path: str = ""
    files: dict[str, str] = {}  # content hash by file name
    rejection_reason: str = Field(default="", alias="refusal")  # why `files` is empty
    has_unnamed_code: bool = False  # the only code is a notebook without its file extension

    @cached_property
    def digest(self) -> str:
        return compute_digest_from_hashes(self.files)

    @cached_property
    def content_digest(self) -> str:
        return compute_content_digest(self.files) or self.rejection_reason

    @property
    def submitter_key(self) -> tuple[str, str, str]:
        """Return a key that identifies the submitter across downloads.

        An LMS id always denotes the same owner. A file name does not (two students may both submit
        hw1.ipynb), so the key of the "plain" layout includes the content digest.
        """
        return (
            self.layout,
            self.submitter_id,
            self.content_digest if self.layout == "plain" else self.name,
        )


class OwnerOverride(Event):
    """Assigns `attempts` to `students`. Several form a team; none excludes the attempts."""

    kind: Literal["placement"] = "placement"
    submitter_id: str = Field(alias="source")
    attempts: list[int]
    students: list[str]
    # If set, a batch created this event, and the attempts stay unmatched until staff assign them.
    review_reason: str = Field(default="", alias="doubt")


class TeamDeparture(Event):
    """Removes `student` from their team. The team keeps its attempts."""

    kind: Literal["departure"] = "departure"
    student: str


class BatchWithdrawal(Event):
    """Excludes the attempts and sheets of a batch that was imported by mistake."""

    kind: Literal["withdrawal"] = "withdrawal"
    batch: int


class AttemptOverride(Event):
    """Selects the attempts to grade until a new submission arrives.

    `attempts=None` restores selection by the policy.
    """

    kind: Literal["choice"] = "choice"
    owner: str
    candidate_attempts: list[int] = Field(alias="among")
    attempts: list[int] | None


class PartMove(RubricChangeEvent):
    """Transfers the marks of a removed part to `new_part_id`, or discards them if it is None.

    If both ids are equal, the event declares that the part's changed items were only reworded.
    """

    kind: Literal["move"] = "move"
    old_part_id: str = Field(alias="old")
    new_part_id: str | None = Field(alias="new")


class Mark(Event):
    """A marker's update of a score, a comment or both.

    A field outside `updated_fields` keeps its previous value, so concurrent updates merge.
    """

    kind: Literal["mark"] = "mark"
    updated_fields: Literal["both", "score", "comment"] = Field(default="both", alias="sets")
    student: str
    attempt: int | None = None  # the mark belongs to this attempt's owner, or to `student` if None
    rubric: int  # the number of the RubricVersion for `part`, `score` and `selected_items`
    part: str
    score: float | None  # None clears the previous score
    max_score: float = Field(alias="out_of")
    # The indexes of the items whose points sum to `score`, or None if the score was typed.
    selected_items: list[int] | None = Field(default=None, alias="ticks")
    comment: str = ""
    marker: str = ""
    # A digest of the answer that the marker saw for `part`.
    answer_digest: str = Field(default="", alias="work")
    # A digest of the contents of all submitted files, ignoring their names.
    content_digest: str = Field(default="", alias="contents")
    checks: list[str] = []  # the check ids of the mistake group, if a whole group was marked
    # The fraction of each check's points that `score` awards in addition to the automatic score.
    credits: dict[str, float] = {}


class Bookmark(Event):
    """The page of a file on which the answer to `part` starts, as set by a marker."""

    kind: Literal["bookmark"] = "bookmark"
    file: str  # the content hash, so that renaming the file keeps the bookmark
    part: str
    page: int  # 1-based


class UndoEvent(Event):
    """Deactivates the marks or bookmarks in `event_numbers`, or reactivates them if `is_redo`."""

    kind: Literal["undo"] = "undo"
    event_numbers: list[int] = Field(alias="records")
    is_redo: bool = False
    # True if the mark was undone because another marker's score was saved first.
    is_conflict: bool = Field(default=False, alias="is_clash")
    marker: str = ""


class ExportEvent(Event):
    """The grades in an upload file, stored to distinguish them from grades entered in the LMS."""

    kind: Literal["export"] = "export"
    column: str
    grades: dict[str, float]


AnyEvent = (
    RubricVersion
    | BatchEvent
    | RosterEvent
    | Attempt
    | PolicyVersion
    | OwnerOverride
    | TeamDeparture
    | BatchWithdrawal
    | AttemptOverride
    | PartMove
    | Mark
    | Bookmark
    | UndoEvent
    | ExportEvent
)
EVENT_ADAPTER: TypeAdapter[AnyEvent] = TypeAdapter(Annotated[AnyEvent, Field(discriminator="kind")])


class EventHistory:
    """A snapshot of the event log, oldest event first, with queries by event type."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.all_events = list(events)

    def list_events[E: Event](self, event_type: type[E]) -> list[E]:
        return [event for event in self.all_events if type(event) is event_type]

    def find_last_event[E: Event](self, event_type: type[E]) -> E | None:
        return next(
            (event for event in reversed(self.all_events) if type(event) is event_type), None
        )

    def list_attempts(self) -> list[Attempt]:
        """Return all attempts except those of withdrawn batches."""
        return self._list_active_events(Attempt)

    def list_roster_events(self) -> list[RosterEvent]:
        """Return all roster events except those of withdrawn batches."""
        return self._list_active_events(RosterEvent)

    def find_last_sheet(self) -> RosterEvent | None:
        """Return the sheet that an export uses: the latest one whose role is not "groups"."""
        return next(
            (sheet for sheet in reversed(self.list_roster_events()) if sheet.role != "groups"), None
        )

    def _list_active_events[E: Attempt | RosterEvent](self, event_type: type[E]) -> list[E]:
        """Return the events of `event_type` whose batch has not been withdrawn."""
        withdrawn_batches = {withdrawal.batch for withdrawal in self.list_events(BatchWithdrawal)}
        return [
            event for event in self.list_events(event_type) if event.batch not in withdrawn_batches
        ]


def compute_content_digest(hash_by_file: dict[str, str]) -> str:
    """Return a digest of the hashes in `hash_by_file`, or "" if there are none.

    File names are ignored, and so is the precheck record, which differs between machines.
    """
    hashes = sorted(digest for file, digest in hash_by_file.items() if not is_precheck_record(file))
    return (
        compute_digest_from_hashes({str(i): digest for i, digest in enumerate(hashes)})
        if hashes
        else ""
    )
