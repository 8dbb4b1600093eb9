"""`Gradebook`, the only class that computes grades from events."""

import hashlib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol

from grader.assignment.rubric import Part
from grader.common.formatting import format_name_list
from grader.gradebook.model.attempt_selection import (
    AttemptSelection,
    AttemptSelector,
    format_attempts_hint,
)
from grader.gradebook.model.events import (
    AttemptOverride,
    BatchEvent,
    EventHistory,
    Mark,
    RubricVersion,
)
from grader.gradebook.model.marks import GradingTargetKey, MarkIndex
from grader.gradebook.model.owners import OwnerResolver, SubmissionOwner
from grader.gradebook.model.policy import Policy
from grader.gradebook.model.rubric_history import RubricHistory
from grader.gradebook.model.students import Student
from grader.gradebook.model.submission_files import SubmissionFiles
from grader.judge.grade import NOT_GRADED_CATEGORY, Grade, GradeFlag, PartGrade
from grader.judge.result import CheckResult, GradingStatus, Outcome, Result
from grader.judge.scoring import score_parts
from grader.submissions.deliverables import find_missing_deliverables

_RUN_BATCH_HINT = "Run `grader batch --out RESULTS`."
_ATTEMPT_SELECTION_CATEGORY = "Doubts about which attempt counts, or how late it is"


class GradebookStorage(Protocol):
    def load_result(self, digest: str) -> Result | None: ...

    def get_answer_digest(self, submission: SubmissionFiles, title: str) -> str: ...


@dataclass(frozen=True)
class GradingTarget:
    """The owner and part that a mark applies to. With `member`, it applies to one team member."""

    owner: SubmissionOwner
    member: Student | None
    part: Part

    @property
    def key(self) -> GradingTargetKey:
        return self.owner, self.member, self.part.id

    def has_direct_mark(self, grade: PartGrade) -> bool:
        """Return whether `grade` has a mark for this target, not one inherited from the team."""
        return grade.is_member_override if self.member else grade.is_marked


class Gradebook:
    """Derives owners, results and grades from a snapshot of the event log and a policy."""

    def __init__(self, events: EventHistory, policy: Policy, storage: GradebookStorage) -> None:
        version, batch = events.find_last_event(RubricVersion), events.find_last_event(BatchEvent)
        assert version and batch
        self.events, self.policy, self._storage = events, policy, storage
        self.rubric_version, self.rubric, self.batch = version, version.rubric, batch
        self.owner_resolver = OwnerResolver(events, policy.group_work)
        self.owners = self.owner_resolver.owners
        self.rubric_history = RubricHistory(events.all_events)
        self.marks = MarkIndex(events, self.owner_resolver, self.rubric_history)
        self._attempt_selector = AttemptSelector(
            self.owner_resolver, policy, events.list_events(AttemptOverride)
        )
        self._selection_by_owner: dict[SubmissionOwner, AttemptSelection] = {}
        self._has_unmatched_submissions = any(owner.unmatched_reason for owner in self.owners)
        # Class-wide issues, which block every student's total.
        self.blocking_issues = self.marks.list_blocking_issues()

    def get_attempt_selection(self, owner: SubmissionOwner) -> AttemptSelection:
        if owner not in self._selection_by_owner:
            self._selection_by_owner[owner] = self._attempt_selector.select_attempts(owner)
        return self._selection_by_owner[owner]

    @cached_property
    def fingerprint_by_check_id(self) -> dict[str, str]:
        """Return a digest of each check's inputs, excluding the submission and the environment."""
        # The digest hashes the reprs of Limits, DataFiles, Tolerance and MethodRules. Renaming one
        # of these classes or changing its fields would invalidate stored results.
        # tests/compatibility/test_stored_digests.py pins the digests.
        rubric = self.rubric
        common_inputs = [self.batch.sources_digest, rubric.limits, rubric.files, rubric.data]
        fingerprints = {}
        for id, entry in rubric.entry_by_check_id.items():
            inputs = [
                common_inputs,
                entry.public,
                entry.seconds,
                entry.tolerance or rubric.tolerance,
                # An unset optional setting is omitted, so that it does not change stored digests.
                *filter(None, [entry.method, entry.review]),
            ]
            fingerprints[id] = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
        return fingerprints

    def get_result(self, owner: SubmissionOwner) -> Result:
        """Return the automatic result of the selected attempts of `owner`, without marks."""
        submission = self.get_attempt_selection(owner).submission_files
        if submission.primary_attempt is None:
            result = Result(
                student="", status=GradingStatus.MISSING, reason="Nothing was handed in."
            )
        elif submission.primary_attempt.rejection_reason:
            reason = f"It was not opened: {submission.primary_attempt.rejection_reason}."
            result = Result(student="", status=GradingStatus.REFUSED, reason=reason)
        else:
            reason = f"The attempt that counts has not been graded. {_RUN_BATCH_HINT}"
            result = self._storage.load_result(submission.digest) or Result(
                student="", status=GradingStatus.NOT_GRADED, reason=reason
            )
        return self.rescore_result(owner, result)

    def rescore_result(self, owner: SubmissionOwner, result: Result) -> Result:
        """Return `result` scored with the current rubric.

        A check result with a stale fingerprint is omitted, so its part gets `score=None`.
        """
        checks = {
            check.id: check
            for check in result.checks()
            if check.fingerprint == self.fingerprint_by_check_id.get(check.id)
            or not (self.batch.sources_digest and (check.outcome.is_decided or check.review_reason))
        }
        parts = score_parts(self.rubric, checks, {part.id: part.charts for part in result.parts})
        files = self.get_attempt_selection(owner).submission_files.attempt_by_file
        missing_files = find_missing_deliverables(files, self.rubric.deliverables) if files else []
        return result.model_copy(
            update={"student": owner.id, "parts": parts, "missing_deliverables": missing_files}
        )

    def get_answer_digest(self, owner: SubmissionOwner, part: Part) -> str:
        """Return a digest of the content that a marker sees for `owner` and `part`."""
        submission = self.get_attempt_selection(owner).submission_files
        if part.is_written and submission.digest:
            return self._storage.get_answer_digest(submission, part.title)
        return submission.digest

    def compute_part_grade(self, target: GradingTarget, result: Result) -> PartGrade:
        """Return the grade of `target`: its automatic score in `result` with its marks applied.

        A team member inherits the team's score unless it is overridden, but not the team's comment.
        """
        owner, part = target.owner, target.part
        content_digest = self.get_attempt_selection(owner).submission_files.content_digest

        def is_for_current_answer(mark: Mark) -> bool:
            has_same_files = bool(content_digest) and mark.content_digest == content_digest
            return has_same_files or mark.answer_digest == self.get_answer_digest(owner, part)

        automatic_score = next(
            part_result.score for part_result in result.parts if part_result.id == part.id
        )
        grade = PartGrade(0 if result.status is GradingStatus.MISSING else automatic_score)
        grade = self.marks.apply_marks((owner, None, part.id), part, grade, is_for_current_answer)
        if target.member:
            inherited_grade = replace(grade, comment="", revision=0, score_revision=0)
            return self.marks.apply_marks(target.key, part, inherited_grade, is_for_current_answer)
        return grade

    def _compute_reported_part_grade(self, target: GradingTarget, result: Result) -> PartGrade:
        """Return the grade of `target`, adding the team's comment if it has the team's score."""
        grade = self.compute_part_grade(target, result)
        if not target.member or grade.is_member_override:
            return grade
        team_grade = self.compute_part_grade(replace(target, member=None), result)
        return replace(grade, comment=f"{team_grade.comment}\n{grade.comment}".strip())

    def create_mark(
        self,
        target: GradingTarget,
        score: float | None,
        comment: str,
        marker: str,
        selected_items: Sequence[int] | None = None,
        answer_digest: str | None = None,
        rubric_version: int | None = None,
        updated_fields: Literal["both", "score", "comment"] = "both",
    ) -> Mark:
        """Return an unsaved mark for `target`, or raise ValueError with a message for the marker.

        `answer_digest` and `rubric_version` identify the answer and rubric that the marker saw, and
        default to the current ones. `target.part` must belong to `rubric_version`. Both `score` and
        `comment` are validated, regardless of `updated_fields`.
        """
        owner, member, part = target.owner, target.member, target.part
        if selected_items is not None:
            if invalid_indexes := set(selected_items) - set(range(len(part.items))):
                raise ValueError(f"{part.id} has no such item: index {min(invalid_indexes)}")
            selected_items = sorted(set(selected_items))
            score = sum(part.items[index].points for index in selected_items)
        if score is not None and not 0 <= score <= part.points + 1e-9:
            raise ValueError(f"the score for {part.id} must be between 0 and {part.points:g}")
        if score is not None and not comment.strip():
            if member:
                raise ValueError(
                    f"{member.id} is in the team {owner.id}, so a score of their own needs a "
                    f"reason. To mark the whole team, name {owner.id}"
                )
            if not part.is_written:
                raise ValueError(
                    f"{part.id} is scored automatically, so a new score needs a reason"
                )
        submission = self.get_attempt_selection(owner).submission_files
        attempt, current_digest = submission.primary_attempt, self.get_answer_digest(owner, part)
        if updated_fields == "comment":
            score = selected_items = None
        is_team_mark = owner.is_team and not member
        return Mark(
            updated_fields=updated_fields,
            student=owner.id if is_team_mark else (member or owner.members[0]).latest_id,
            attempt=attempt.number if attempt and not member else None,
            rubric=rubric_version or self.rubric_version.number,
            part=part.id,
            score=score,
            max_score=part.points,
            selected_items=None if selected_items is None else list(selected_items),
            comment="" if updated_fields == "score" else comment.strip(),
            marker=marker,
            answer_digest=current_digest if answer_digest is None else answer_digest,
            content_digest=(
                submission.content_digest if answer_digest in (None, current_digest) else ""
            ),
        )

    def compute_grade(
        self, owner: SubmissionOwner, member: Student | None, result: Result
    ) -> Grade:
        """Return the grade of `member`, or of `owner` if `member` is None."""
        selection = self.get_attempt_selection(owner)
        grade = Grade(
            id=member.id if member else owner.id,
            name=member.name if member else owner.name,
            status=result.status,
            automatic_score=result.final_automatic_score,
            parts={
                part.id: self._compute_reported_part_grade(
                    GradingTarget(owner, member if owner.is_team else None, part), result
                )
                for part in self.rubric.parts
            },
            team=owner.id if owner.is_team else "",
            is_blocked=bool(self.blocking_issues),
            has_submission_time=selection.submission_time is not None,
            late_day_count=selection.late_day_count,
            penalty_fraction=self.policy.compute_penalty_fraction(selection.late_day_count),
        )
        grade.blocking_issues = list(self._iter_blocking_issues(owner, grade, result))
        pending_checks = [
            check
            for part in result.parts
            if grade.parts[part.id].score is None
            for check in part.checks
        ]
        grade.review_reasons = list(
            {
                check.review_reason.description: check.review_reason
                for check in pending_checks
                if check.review_reason
            }.values()
        )
        grade.notes = list(dict.fromkeys(_iter_grade_notes(grade, result, pending_checks)))
        return grade

    def _iter_blocking_issues(
        self, owner: SubmissionOwner, grade: Grade, result: Result
    ) -> Iterator[GradeFlag]:
        """Yield each issue that staff must resolve before `grade` is final."""
        selection = self.get_attempt_selection(owner)
        if owner.unmatched_reason:
            command = f"grader assign RESULTS {shlex.quote(owner.id)} STUDENT"
            yield GradeFlag(
                "Work that is not placed with a student",
                f"{owner.unmatched_reason} Say whose it is with `{command}`, "
                "or set it aside with --nobody.",
            )
        yield from (
            GradeFlag(_ATTEMPT_SELECTION_CATEGORY, issue) for issue in selection.blocking_issues
        )
        is_blank = not selection.revisions and not any(
            part.is_marked for part in grade.parts.values()
        )
        if is_blank and self._has_unmatched_submissions and not selection.is_overridden:
            yield GradeFlag(
                "Students whose work may be under another name",
                "They seem to have handed in nothing, but some work matches nobody and may be theirs.",
            )
        is_partial = any(
            check.outcome is Outcome.CODE_FAILED
            and check.location is None
            and not grade.parts[part.id].is_marked
            for part in result.parts
            for check in part.checks
        )
        is_unreadable = result.status is GradingStatus.UNREADABLE and bool(grade.unmarked_part_ids)
        if selection.omitted_code_files and (is_partial or is_unreadable):
            yield GradeFlag(
                _ATTEMPT_SELECTION_CATEGORY,
                f"Their last attempt lacks some answers, and an earlier one also had "
                f"{', '.join(selection.omitted_code_files[:3])}. {format_attempts_hint(owner)}",
            )
        for id, part in grade.parts.items():
            if part.review_reason and grade.penalty_fraction < 1:
                yield GradeFlag("Marks that are back for review", f"{id}: {part.review_reason}")


def _iter_grade_notes(
    grade: Grade, result: Result, pending_checks: Sequence[CheckResult]
) -> Iterator[GradeFlag]:
    """Yield the informational flags of `grade`. `pending_checks` belong to its unscored parts."""
    if any(not check.review_reason and not check.outcome.is_decided for check in pending_checks):
        reason = result.reason or f"The checks have changed since it was graded. {_RUN_BATCH_HINT}"
        yield GradeFlag(NOT_GRADED_CATEGORY, reason)
    for id, part in grade.parts.items():
        if part.note:
            yield GradeFlag("Marks that followed a change", f"{id}: {part.note}")
    unmarked_parts = [part for part in result.parts if not grade.parts[part.id].is_marked]
    check_flags = [flag for part in unmarked_parts for check in part.checks for flag in check.flags]
    for flag in *result.flags, *check_flags:
        yield GradeFlag("Code that may not have been graded as it was meant", flag)
    if missing_files := result.missing_deliverables:
        yield GradeFlag(
            "Files that are missing", f"Not handed in: {format_name_list(missing_files, 3)}."
        )
