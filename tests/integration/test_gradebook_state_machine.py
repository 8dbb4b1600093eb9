"""Tests random sequences of batches, marks, edits and moves against a model of the gradebook.

Every export must either be refused or equal the model's totals.
"""

import itertools
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from grader.authoring.starter import write_starter_assignment
from grader.gradebook.model.events import Attempt, Mark
from grader.gradebook.model.submission_files import SubmissionFiles
from grader.gradebook.store import ResultsStore
from tests.support.cli_driver import CliDriver, build_correct_source, build_incorrect_source
from tests.support.results import read_csv

pytestmark = pytest.mark.extended

MEMBERS_BY_OWNER = {"ann": ["ann"], "bo": ["bo"], "Red": ["cy", "di"]}
DEADLINE = datetime(2026, 10, 31, 23, 59)
ITEM_TOPICS = ["chain rule", "constant factor", "matrix shapes", "final sign", "notation"]
LATE_POLICY_SETTINGS = {
    "accept": "",
    "reject": "accept_late = false",
    "penalize": "percent_per_day = 25",
}
OWNER_STRATEGY = st.sampled_from(sorted(MEMBERS_BY_OWNER))


@dataclass(eq=False)
class AttemptModel:
    owner: str
    submitter_id: str  # The id in the file name, which may be mistyped.
    timestamp: datetime
    is_correct: bool
    is_matched: bool
    selected_items: set | None = None
    marked_item_count: int = 0  # The number of rubric items when the attempt was marked.
    override_score: float | None = None

    @property
    def source(self):
        build_source = build_correct_source if self.is_correct else build_incorrect_source
        return build_source(self.timestamp)


@dataclass
class GradebookModel:
    attempts: list = field(default_factory=list)
    item_points: list = field(default_factory=lambda: [3, 1])
    late_policy: str = "accept"
    owners_with_extension: set = field(default_factory=set)
    mark_count: int = 0

    def list_attempts(self, owner):
        return [attempt for attempt in self.attempts if attempt.owner == owner]

    def list_unmatched_attempts(self):
        return [attempt for attempt in self.attempts if not attempt.is_matched]

    def list_markable_attempts(self):
        """Return (id, attempt) for each attempt that staff can address by an id.

        An owner with an unmatched attempt is omitted: the model cannot predict their selection.
        """
        unmatched_attempts = self.list_unmatched_attempts()
        omitted_owners = {attempt.owner for attempt in unmatched_attempts}
        return [
            (owner, attempt)
            for owner in MEMBERS_BY_OWNER
            if owner not in omitted_owners and (attempt := self.select_attempt(owner))
        ] + [(attempt.submitter_id, attempt) for attempt in unmatched_attempts]

    def is_late(self, attempt):
        return attempt.timestamp > DEADLINE and attempt.owner not in self.owners_with_extension

    def is_rejected(self, attempt):
        return self.late_policy == "reject" and self.is_late(attempt)

    def needs_mark(self, attempt):
        return attempt.selected_items is None or attempt.marked_item_count < len(self.item_points)

    def select_attempt(self, owner):
        """Return the last accepted attempt of `owner`, else their last attempt, else None."""
        attempts = self.list_attempts(owner)
        accepted_attempts = [attempt for attempt in attempts if not self.is_rejected(attempt)]
        return (accepted_attempts or attempts or [None])[-1]

    def compute_total(self, owner):
        """Return the total score of `owner`, or None if their selected attempt needs a mark."""
        attempt = self.select_attempt(owner)
        if attempt is None or self.is_rejected(attempt):
            return 0
        if self.needs_mark(attempt):
            return None
        automatic_score = (
            6 * attempt.is_correct if attempt.override_score is None else attempt.override_score
        )
        total = automatic_score + sum(self.item_points[index] for index in attempt.selected_items)
        return total * (0.75 if self.late_policy == "penalize" and self.is_late(attempt) else 1)


class GradebookStateMachine(RuleBasedStateMachine):
    export_count = 0  # Successful exports in all examples.

    @initialize(layout=st.sampled_from(["plain", "blackboard"]))
    def create_results_directory(self, layout):
        root = Path(tempfile.mkdtemp())
        write_starter_assignment(root / "small")
        self.driver = CliDriver(root, root / "small")
        self.model, self.layout = GradebookModel(), layout
        self.id_counter, self.download_directories = itertools.count(1), []
        self.current_time = DEADLINE - timedelta(hours=9)
        self.part_id, self.part_title, self.item_verbs = "written", "Written 1", ["Gets", "Gets"]
        self.write_rubric()
        self.grade_new_download({"ann"}, is_correct=True, has_typo=False, reuses_directory=False)

    def teardown(self):
        if hasattr(self, "driver"):
            try:
                self.resolve_issues_and_export()
            finally:
                # Shrinking runs many failing examples, each with its own directory.
                shutil.rmtree(self.driver.root)

    def write_rubric(self):
        item_points = self.model.item_points
        items_toml = ", ".join(
            f'{{ id = "{topic.split()[0]}", text = "{verb} the {topic}", points = {points} }}'
            for verb, topic, points in zip(self.item_verbs, ITEM_TOPICS, item_points, strict=False)
        )
        self.driver.rubric_file.write_text(
            f'format = 1\ntitle = "Any"\ntotal = {6 + sum(item_points)}\n'
            '[[parts]]\nid = "error"\ntitle = "Error"\npoints = 6\n'
            'checks = [{ id = "error_small", points = 6 }]\n'
            f'[[parts]]\nid = "{self.part_id}"\ntitle = "{self.part_title}"\n'
            f"points = {sum(item_points)}\nitems = [{items_toml}]\n"
        )

    def build_roster(self):
        has_timestamps = self.layout == "plain"
        rows = ["Username,Group" + ",Submitted" * has_timestamps]
        for owner, members in MEMBERS_BY_OWNER.items():
            attempts = self.model.list_attempts(owner)
            team_name = owner if len(members) > 1 else ""
            timestamp_cell = f",{attempts[-1].timestamp if attempts else ''}" * has_timestamps
            rows += [f"{member},{team_name}{timestamp_cell}" for member in members]
        return "\n".join(rows)

    @rule(
        owners=st.sets(OWNER_STRATEGY, min_size=1),
        is_correct=st.booleans(),
        has_typo=st.booleans(),
        reuses_directory=st.booleans(),
    )
    def grade_new_download(self, owners, is_correct, has_typo, reuses_directory):
        """Run a batch on one new attempt for each of `owners`. `has_typo` mistypes the first id."""
        files = {}
        for owner in sorted(owners):
            self.current_time += timedelta(minutes=1)
            is_mistyped = has_typo and not files
            submitter_id = (
                f"x{next(self.id_counter)}" if is_mistyped else MEMBERS_BY_OWNER[owner][0]
            )
            attempt = AttemptModel(
                owner, submitter_id, self.current_time, is_correct, is_matched=not is_mistyped
            )
            self.model.attempts.append(attempt)
            file_stem = (
                submitter_id
                if self.layout == "plain"
                else f"HW_{submitter_id}_attempt_{attempt.timestamp:%Y-%m-%d-%H-%M-%S}_hw"
            )
            files[f"{file_stem}.py"] = attempt.source
        directory_name = "in" if reuses_directory else f"in{next(self.id_counter)}"
        self.download_directories.append(directory_name)
        self.driver.run_batch(files, roster=self.build_roster(), download_directory=directory_name)

    @rule(data=st.data())
    def regrade_earlier_download(self, data):
        directory_name = data.draw(st.sampled_from(self.download_directories))
        self.driver.run_batch(download_directory=directory_name)

    @rule()
    def advance_time_past_deadline(self):
        self.current_time = max(self.current_time, DEADLINE + timedelta(hours=1))

    @precondition(lambda self: self.model.list_unmatched_attempts())
    @rule(data=st.data())
    def assign_unmatched_attempt(self, data):
        self.assign_owner(data.draw(st.sampled_from(self.model.list_unmatched_attempts())))

    def assign_owner(self, attempt):
        self.driver.run_command("assign", attempt.submitter_id, MEMBERS_BY_OWNER[attempt.owner][-1])
        attempt.is_matched = True

    @precondition(lambda self: self.model.list_markable_attempts())
    @rule(data=st.data(), selected_items=st.sets(st.integers(0, 1)))
    def mark_attempt(self, data, selected_items):
        student_id, attempt = data.draw(st.sampled_from(self.model.list_markable_attempts()))
        self.save_mark(student_id, attempt, selected_items)

    def save_mark(self, student_id, attempt, selected_items):
        event_numbers = self.driver.select_items(student_id, *selected_items, part=self.part_id)
        # Saving an identical mark appends no event.
        assert event_numbers or attempt.selected_items == selected_items
        attempt.selected_items = selected_items
        attempt.marked_item_count = len(self.model.item_points)
        self.model.mark_count += len(event_numbers)

    @precondition(lambda self: self.model.list_markable_attempts())
    @rule(data=st.data(), score=st.integers(0, 6))
    def override_automatic_score(self, data, score):
        student_id, attempt = data.draw(st.sampled_from(self.model.list_markable_attempts()))
        self.save_override(student_id, attempt, score)

    def save_override(self, student_id, attempt, score):
        reason = f"Reason {next(self.id_counter)}"
        assert "Saved 1" in self.driver.import_marks({student_id: score}, "error", reason)
        attempt.override_score = score
        self.model.mark_count += 1

    @rule(
        item_index=st.integers(0, 1),
        points=st.integers(1, 5),
        verb=st.sampled_from(["Gets", "Explains"]),
    )
    def edit_rubric_item(self, item_index, points, verb):
        self.model.item_points[item_index], self.item_verbs[item_index] = points, verb
        self.write_rubric()

    @precondition(lambda self: len(self.item_verbs) < len(ITEM_TOPICS))
    @rule()
    def add_rubric_item(self):
        self.model.item_points.append(2)
        self.item_verbs.append("Gets")
        self.write_rubric()

    @rule(changes_title=st.booleans())
    def rename_written_part(self, changes_title):
        self.part_id = f"written{next(self.id_counter)}"
        if changes_title:
            self.part_title = f"Written 1: {self.part_id}"
        self.write_rubric()

    @rule(
        late_policy=st.sampled_from(list(LATE_POLICY_SETTINGS)),
        owners_with_extension=st.sets(OWNER_STRATEGY),
    )
    def edit_policy(self, late_policy, owners_with_extension):
        self.model.late_policy = late_policy
        self.model.owners_with_extension = owners_with_extension
        extensions_toml = "".join(
            f'{owner} = "2026-12-01"\n' for owner in sorted(owners_with_extension)
        )
        self.driver.write_policy(
            f'deadline = "{DEADLINE}"\n{LATE_POLICY_SETTINGS[late_policy]}\n'
            f"[extensions]\n{extensions_toml}"
        )

    @rule()
    def move_results_directory(self):
        self.driver.output_directory = self.driver.output_directory.rename(
            self.driver.root / f"out{next(self.id_counter)}"
        )

    @rule()
    def export_without_rubric_file(self):
        self.driver.run_command("report")
        moved_rubric_path = self.driver.rubric_file.rename(self.driver.root / "away.toml")
        try:
            self.verify_export()
        finally:
            moved_rubric_path.rename(self.driver.rubric_file)

    @rule()
    def export_scores(self):
        self.verify_export()

    def verify_export(self):
        """Run `grader export`, and compare its totals with the model. Return False if refused."""
        if "Nothing was exported" in self.driver.run_command("export", status=None):
            return False
        assert not self.model.list_unmatched_attempts()
        rows = read_csv(self.driver.output_directory / "export/upload.csv")
        assert {row["Username"]: float(row["Grade"]) for row in rows} == {
            member: self.model.compute_total(owner)
            for owner, members in MEMBERS_BY_OWNER.items()
            for member in members
        }
        GradebookStateMachine.export_count += 1
        return True

    @rule()
    def resolve_issues_and_export(self):
        """Resolve every blocking issue, and assert that the export succeeds.

        A mark that is valid in the model is not saved again, so a lost mark fails the export.
        """
        for attempt in self.model.list_unmatched_attempts():
            self.assign_owner(attempt)
        orphaned_part_ids = re.findall(r"no longer has the part (\w+)", self.driver.rerun_batch())
        for part_id in sorted(set(orphaned_part_ids)):
            self.driver.run_command("move", part_id, self.part_id)
        for owner, attempt in self.model.list_markable_attempts():
            if self.model.needs_mark(attempt):
                self.save_mark(owner, attempt, {0})
            owner_has_override = any(
                owner_attempt.override_score is not None
                for owner_attempt in self.model.list_attempts(owner)
            )
            if attempt.override_score is None and owner_has_override:
                self.save_override(owner, attempt, 6 * attempt.is_correct)
        attempts_output = self.driver.run_command("attempts", "cy")
        has_team_conflict = "different work under" in attempts_output
        if has_team_conflict:
            selected_number = re.search(r"attempt (\d+).*counts", attempts_output)[1]
            self.driver.run_command("attempts", "Red", "--count", selected_number)
        assert self.verify_export(), self.driver.run_command("export", status=None)
        if has_team_conflict:
            self.driver.run_command("attempts", "Red", "--auto")

    @invariant()
    def assert_attempts_and_marks_are_stored(self):
        store = ResultsStore(self.driver.output_directory, lambda _: None)
        events = store.event_log.read_events()
        stored_sources = {
            content.decode()
            for attempt in events.list_events(Attempt)
            for content in store.directory.load_files(
                SubmissionFiles(attempt, dict.fromkeys(attempt.files, attempt))
            ).values()
        }
        assert stored_sources == {attempt.source for attempt in self.model.attempts}
        assert len(events.list_events(Mark)) == self.model.mark_count


@pytest.mark.parametrize(
    "example_count",
    [pytest.param(4, id="4_examples"), pytest.param(50, id="50_examples", marks=pytest.mark.slow)],
)
def test_exports_match_the_model_for_random_command_sequences(sandbox, example_count):
    GradebookStateMachine.export_count = 0
    run_state_machine_as_test(
        GradebookStateMachine,
        settings=settings(
            max_examples=example_count,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            database=None,
            phases=[Phase.generate, Phase.shrink],
            suppress_health_check=list(HealthCheck),
        ),
    )
    assert GradebookStateMachine.export_count >= example_count
