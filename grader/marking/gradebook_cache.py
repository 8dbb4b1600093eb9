"""An in-memory gradebook for the marking server, updated incrementally from the event log.

A mark, undo, bookmark or export event is applied to the cached gradebook. Any other change, such as
a new batch or an edited rubric, increments the epoch: the gradebook is rebuilt, and every browser
tab reloads the class.
"""

import contextlib
import hashlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from grader.assignment.rubric import Part
from grader.common.errors import UserError
from grader.gradebook.model.events import Bookmark, Event, ExportEvent, Mark, UndoEvent
from grader.gradebook.model.gradebook import Gradebook, GradingTarget
from grader.gradebook.model.marks import GradingTargetKey
from grader.gradebook.model.owners import SubmissionOwner
from grader.gradebook.model.students import Student
from grader.gradebook.reports.mistake_groups import ClassifiedFailure, classify_failures
from grader.gradebook.store import ResultsStore
from grader.judge.grade import PartGrade
from grader.judge.result import PartResult, Result


class GradebookRow(NamedTuple):
    """A student or a team. Each team member also has a row, for individual score overrides."""

    owner: SubmissionOwner
    member: Student | None

    @property
    def student_or_team(self) -> Student | SubmissionOwner:
        return self.member or self.owner

    @property
    def key(self) -> str:
        """Return the digest that identifies the row in URLs, where an id would reveal a name."""
        return compute_short_digest(repr([bool(self.member), self.student_or_team.id]))


class ResultSummary(NamedTuple):
    """The subset of a Result that is cached in memory."""

    result: Result  # Contains only undecided checks, without failure details or charts.
    part_result_by_id: dict[str, PartResult]  # Index of `result.parts`.
    failures_by_part: dict[str, list[ClassifiedFailure]]


def compute_short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def compute_part_version(part: Part) -> str:
    """Return a digest of `part`, which detects a rubric change concurrent with a marker's edit."""
    return compute_short_digest(part.model_dump_json())


class GradebookCache:
    """The current gradebook of `store`, with its rows, parts and result summaries indexed."""

    def __init__(self, store: ResultsStore) -> None:
        self.store, self.epoch, self._lock = store, 0, threading.RLock()
        # Includes rows of earlier epochs, since a submission can be reassigned to another owner.
        self._id_by_row_key: dict[str, str] = {}
        self._summary_by_cache_key: dict[tuple[object, ...], ResultSummary] = {}
        self._rebuild_cache(store.load_gradebook())

    @contextlib.contextmanager
    def lock_gradebook(self) -> Iterator[Gradebook]:
        """Yield the refreshed gradebook, and block other writers of the event log until exit."""
        with self._lock, self.store.event_log.lock:
            self.refresh_gradebook()
            yield self.gradebook

    def add_events(self, *events: Event) -> None:
        self.store.event_log.append_events(*events)
        self.refresh_gradebook()

    def get_row(self, row_key: str) -> GradebookRow:
        """Return the row with `row_key`, or that of the new owner if its submission was reassigned.

        Raise UserError if neither exists.
        """
        if row_key in self.row_by_key:
            return self.row_by_key[row_key]
        if match := self.gradebook.owner_resolver.find_owner(self._id_by_row_key.get(row_key, "")):
            return GradebookRow(match[0], None)
        raise UserError("that student is no longer in the class")

    def get_part(self, part_id: str) -> Part:
        if part_id not in self.part_by_id:
            raise UserError("the rubric no longer has that part")
        return self.part_by_id[part_id]

    def get_target(self, row_key: str, part_id: str) -> GradingTarget:
        return GradingTarget(*self.get_row(row_key), self.get_part(part_id))

    def get_part_grade(self, target: GradingTarget) -> PartGrade:
        return self.gradebook.compute_part_grade(target, self.summary_by_owner[target.owner].result)

    def get_target_state(self, target: GradingTarget) -> dict[str, Any]:
        """Return the grading state of `target` as the JSON object that the browser receives.

        A team member without an individual score has the team's "score", and "marked" is false.
        """
        grade, summary = self.get_part_grade(target), self.summary_by_owner[target.owner]
        is_marked = target.has_direct_mark(grade)
        review_reason = grade.review_reason if is_marked else ""
        return {
            "score": grade.score,
            "automatic": summary.part_result_by_id[target.part.id].score,
            "marked": is_marked,
            "open": bool(review_reason) or (grade.score is None and not target.member),
            "ticks": grade.selected_items if is_marked else None,
            "credits": self.gradebook.marks.get_credits(grade),
            "comment": grade.comment,
            "marker": grade.marker if is_marked else "",
            "doubt": review_reason,
            "revision": grade.score_revision,
        }

    def list_changed_states(self, last_event_number: int) -> list[dict[str, Any]]:
        """Return the target states that changed after `last_event_number` in the current epoch."""
        target_keys = dict.fromkeys(
            key for event_number, key in self._changes if event_number > last_event_number
        )
        return [
            {"student": GradebookRow(owner, member).key, "part": part_id}
            | self.get_target_state(GradingTarget(owner, member, self.part_by_id[part_id]))
            for owner, _, part_id in target_keys
            if part_id in self.part_by_id
            for member in [None, *owner.team_members]
        ]

    def refresh_gradebook(self) -> None:
        """Apply new events, or rebuild the cache if an incremental update is not possible."""
        cached_events = self.gradebook.events.all_events
        new_events = self.store.event_log.read_events().all_events[len(cached_events) :]
        is_incremental = all(
            isinstance(event, Mark | UndoEvent | Bookmark | ExportEvent) for event in new_events
        )
        if not is_incremental or self._inputs != self._read_inputs():
            self._rebuild_cache(self.store.load_gradebook())
            return
        for event in new_events:
            cached_events.append(event)
            if isinstance(event, Mark | UndoEvent):
                self._changes += [
                    (event.number, key) for key in self.gradebook.marks.apply_event(event)
                ]

    def _read_inputs(self) -> list[object]:
        """Return the results' modification time and the contents of the rubric and policy files."""
        directory = self.store.directory
        files = directory.rubric_file, directory.policy_file, self.gradebook.batch.rubric_file
        return [
            directory.get_result_mtime(),
            *(file.is_file() and file.read_bytes() for file in files),
        ]

    def _rebuild_cache(self, gradebook: Gradebook) -> None:
        """Start a new epoch with `gradebook`, reusing the summaries of unchanged results."""
        self.gradebook, self.epoch = gradebook, self.epoch + 1
        self._inputs = self._read_inputs()
        self._changes: list[tuple[int, GradingTargetKey]] = []
        self.part_by_id = {part.id: part for part in gradebook.rubric.parts}
        rows = [GradebookRow(owner, None) for owner in gradebook.owners] + [
            GradebookRow(owner, member)
            for owner in gradebook.owners
            for member in owner.team_members
        ]
        self.row_by_key = {row.key: row for row in rows}
        self._id_by_row_key |= {key: row.student_or_team.id for key, row in self.row_by_key.items()}
        previous_summaries, self._summary_by_cache_key = self._summary_by_cache_key, {}
        self.summary_by_owner: dict[SubmissionOwner, ResultSummary] = {}
        checks_digest = compute_short_digest(
            repr(
                [
                    gradebook.fingerprint_by_check_id,
                    [(part.id, part.checks) for part in gradebook.rubric.parts],
                ]
            )
        )
        for owner in gradebook.owners:
            files = gradebook.get_attempt_selection(owner).submission_files
            cache_key = (
                checks_digest,
                files.digest,
                files.primary_attempt and files.primary_attempt.number,
                self.store.directory.get_result_mtime(files.digest),
            )
            summary = previous_summaries.get(cache_key) or _summarize_result(
                gradebook.get_result(owner)
            )
            self.summary_by_owner[owner] = self._summary_by_cache_key[cache_key] = summary


def _summarize_result(result: Result) -> ResultSummary:
    parts = [_summarize_part(part) for part in result.parts]
    return ResultSummary(
        result.model_copy(update={"parts": parts}),
        {part.id: part for part in parts},
        {part.id: list(classify_failures(part.checks)) for part in result.parts},
    )


def _summarize_part(part: PartResult) -> PartResult:
    """Return a copy of `part` with only its undecided checks, without failure details or charts."""
    undecided_checks = [
        check.model_copy(update={"failure": None})
        for check in part.checks
        if not check.outcome.is_decided
    ]
    return part.model_copy(update={"checks": undecided_checks, "charts": []})
