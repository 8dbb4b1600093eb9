"""Builds a Gradebook from events in memory, with no results directory."""

from grader.assignment.rubric import Rubric
from grader.gradebook.model.events import (
    Attempt,
    BatchEvent,
    EventHistory,
    RosterEvent,
    RubricVersion,
)
from grader.gradebook.model.gradebook import Gradebook, GradingTarget
from grader.gradebook.model.policy import Policy
from grader.gradebook.sheets.roster import RosterEntry
from grader.gradebook.timestamps import parse_timestamp
from grader.judge.result import CheckResult
from grader.judge.scoring import score_submission


def build_rubric(points=(2, 4), items=(("Chain rule", 3), ("Factor", 1)), **settings):
    """Return a rubric with the automatic part `code` and the written part `proof`."""
    checks = [{"id": f"check_{index}", "points": value} for index, value in enumerate(points)]
    item_tables = [{"text": text, "points": value} for text, value in items]
    written_points = sum(value for _, value in items)
    parts = [
        {"id": "code", "title": "Code", "points": sum(points), "checks": checks},
        {"id": "proof", "title": "Proof", "points": written_points, "items": item_tables},
    ]
    total = sum(points) + written_points
    return Rubric(format=1, title="Homework", total=total, parts=parts, **settings)


class GradebookBuilder:
    """Appends events as the commands do, and serves as the gradebook's storage."""

    def __init__(self, *student_ids):
        self.events, self.policy, self._result_by_digest = [], Policy(), {}
        self.append_event(RubricVersion(rubric=build_rubric()))
        self.start_batch()
        entries = [RosterEntry(ids=[student_id]) for student_id in student_ids]
        self.append_event(RosterEvent(role="roster", batch=self.batch_number, entries=entries))

    def append_event(self, event):
        self.events.append(event)
        event.number = len(self.events)
        return event

    def start_batch(self, sources_digest="sources"):
        batch = BatchEvent(assignment="hw", rubric_file="r.toml", sources_digest=sources_digest)
        self.batch_number = self.append_event(batch).number

    def add_attempt(self, student_id, content, outcomes=("passed", "passed"), time=None, **fields):
        """Append an attempt whose file has the hash `content`, and store a result with `outcomes`.

        `fields` are set on each check's result.
        """
        attempt = Attempt(
            batch=self.batch_number,
            download="download",
            layout="blackboard",
            submitter_id=student_id,
            time=time and parse_timestamp(time),
            files={"hw.py": content},
        )
        self.append_event(attempt)
        gradebook = self.build_gradebook()
        fingerprints = gradebook.fingerprint_by_check_id.items()
        checks = {
            check_id: CheckResult(id=check_id, outcome=outcome, fingerprint=fingerprint, **fields)
            for (check_id, fingerprint), outcome in zip(fingerprints, outcomes, strict=True)
        }
        self._result_by_digest[attempt.digest] = score_submission(gradebook.rubric, "", checks, {})
        return attempt

    def add_mark(self, student_id, score, part_id="proof", comment="", items=None):
        gradebook = self.build_gradebook()
        owner, _ = gradebook.owner_resolver.find_owner(student_id)
        [part] = [part for part in gradebook.rubric.parts if part.id == part_id]
        target = GradingTarget(owner, None, part)
        return self.append_event(gradebook.create_mark(target, score, comment, "ta", items))

    def build_gradebook(self):
        return Gradebook(EventHistory(self.events), self.policy, self)

    def compute_grade(self, student_id):
        gradebook = self.build_gradebook()
        owner, member = gradebook.owner_resolver.find_owner(student_id)
        return gradebook.compute_grade(owner, member, gradebook.get_result(owner))

    def load_result(self, digest):
        return self._result_by_digest.get(digest)

    def get_answer_digest(self, submission_files, title):
        return submission_files.digest
