"""`ResultsStore`, through which every command loads a gradebook and appends events."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import tomlkit

from grader.assignment.paths import get_assignment_name
from grader.assignment.rubric import Rubric
from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.common.text_files import read_text, read_toml
from grader.gradebook.model.events import (
    BatchEvent,
    EventHistory,
    PolicyVersion,
    RosterEvent,
    RubricVersion,
    SheetRole,
)
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.policy import DEFAULT_POLICY_TEXT, Policy
from grader.gradebook.model.rubric_history import RubricHistory
from grader.gradebook.sheets.roster import Roster, read_roster
from grader.gradebook.storage.event_log import SCHEMA_VERSION, EventLog
from grader.gradebook.storage.migration_v1 import migrate_results_directory
from grader.gradebook.storage.result_table import ResultTable
from grader.gradebook.storage.results_directory import ResultsDirectory, read_rubric_version


class ResultsStore:
    """An open results directory: its files, its event log and its result table."""

    def __init__(
        self, path: Path, on_notice: Callable[[str], None] = print, rubric_file: Path | None = None
    ) -> None:
        """Open the results directory `path`, and migrate it if it has an older format.

        `on_notice` receives messages for staff. Only a batch passes `rubric_file`, which permits
        opening a directory that has no `BatchEvent` yet.
        """
        self.directory, self.event_log = ResultsDirectory(path), EventLog(path.resolve())
        self.result_table = ResultTable(self.directory, self.event_log)
        self._on_notice, self._emitted_notices = on_notice, set[str]()
        if not self.directory.is_results_directory():
            raise UserError(
                f"{self.directory.path} holds no results. It is the --out directory of `grader batch`."
            )
        with self.event_log.lock:
            self.event_log.synchronize_replica()
            if self.event_log.read_schema_version() != SCHEMA_VERSION:
                migrate_results_directory(self.directory, self.event_log, rubric_file)
                self.event_log.synchronize_replica()
            if not rubric_file and not self.event_log.read_events().find_last_event(BatchEvent):
                raise UserError(
                    f"{self.directory.path} has no record of a finished batch. Repeat your "
                    "`grader batch` command. Any marks that the directory holds are kept."
                )
            self.directory.write_format_version()
            self.result_table.synchronize_files()
            self._pin_rubric_edition(rubric_file)

    def _pin_rubric_edition(self, rubric_file: Path | None) -> None:
        """Save the last recorded rubric as the local rubric if the assignment has a new edition.

        A new edition applies only to new results directories.
        """
        events = self.event_log.read_events()
        version, batch = events.find_last_event(RubricVersion), events.find_last_event(BatchEvent)
        if not version or not batch or version.is_local:
            return
        file = (
            rubric_file
            if rubric_file and get_assignment_name(rubric_file) == batch.assignment
            else batch.rubric_file
        )
        if file.is_file() and read_toml(file, Rubric).edition != version.rubric.edition:
            self.save_local_rubric(version.rubric, get_stored_rubric_text(version))
            self.emit_notice(
                f"{batch.assignment} has a new edition. This class keeps its rubric of "
                f"{version.rubric.total:g} points, which is now {self.directory.rubric_file}."
            )

    def read_rubric_text(self, gradebook: Gradebook) -> str:
        """Return the text of the active rubric file, or the stored text if the file is missing.

        The file is preferred because it has the latest comments.
        """
        version = gradebook.rubric_version
        file = self.directory.rubric_file if version.is_local else gradebook.batch.rubric_file
        return read_text(file) if file.is_file() else get_stored_rubric_text(version)

    def save_local_rubric(self, rubric: Rubric, text: str) -> None:
        """Record `rubric` as the local rubric, and write `text` to rubric.toml if it is missing."""
        file = self.directory.rubric_file
        version = self.event_log.read_events().find_last_event(RubricVersion)
        if file.exists() and not (version and version.is_local) and read_text(file) != text:
            raise UserError(f"{file} exists, and is not in use. Move it away first.")
        if not file.exists():
            write_file_atomically(file, text.encode())
        self.record_rubric_version(RubricVersion(rubric=rubric, text=text, is_local=True))

    def emit_notice(self, notice: str) -> None:
        """Pass `notice` to the `on_notice` callback, at most once per distinct text."""
        if notice not in self._emitted_notices:
            self._emitted_notices.add(notice)
            self._on_notice(notice)

    def load_gradebook(self) -> Gradebook:
        """Record any edits to the rubric and policy files, and return the current gradebook."""
        with self.event_log.lock:
            batch = self.event_log.read_events().find_last_event(BatchEvent)
            assert batch
            self.record_rubric_version(self.load_current_rubric(batch.rubric_file))
            policy, events = self.load_policy(), self.event_log.read_events()
        return Gradebook(events, policy, self.directory)

    @contextlib.contextmanager
    def lock_gradebook(self) -> Iterator[Gradebook]:
        """Yield the current gradebook with the event log locked, so that it cannot become stale."""
        with self.event_log.lock:
            yield self.load_gradebook()

    def load_current_rubric(self, assignment_rubric_file: Path) -> RubricVersion:
        """Read the local rubric if one is active, or else `assignment_rubric_file`.

        Return the last recorded version if the file is missing.
        """
        last_version = self.event_log.read_events().find_last_event(RubricVersion)
        is_local = bool(last_version and last_version.is_local)
        file = self.directory.rubric_file if is_local else assignment_rubric_file
        if last_version and not file.is_file():
            self.emit_notice(
                f"{file} is gone, so the rubric is as it last was. To edit it, run "
                "`grader rubric RESULTS`."
            )
            return last_version
        if is_local:
            self._report_ignored_rubric_change(assignment_rubric_file)
        return read_rubric_version(file, is_local)

    def _report_ignored_rubric_change(self, file: Path) -> None:
        """Emit a notice if the assignment's rubric `file` changed while a local rubric is active.

        A marker's edit activates a local rubric, possibly without the instructor's knowledge.
        """
        assignment_rubrics = [
            version.rubric
            for version in self.event_log.read_events().list_events(RubricVersion)
            if not version.is_local
        ]
        # `file` is not the active rubric, so it may be missing or invalid.
        with contextlib.suppress(UserError):
            rubric = read_toml(file, Rubric)
            if (
                assignment_rubrics
                and assignment_rubrics[-1] != rubric
                and assignment_rubrics[-1].edition == rubric.edition
            ):
                self.emit_notice(
                    f"{file} has changed, but this class has a rubric of its own. Make the change "
                    f"in {self.directory.rubric_file}."
                )

    def record_rubric_version(self, version: RubricVersion) -> None:
        """Append `version` unless it equals the last one, and report renamed parts and items."""
        last_version = self.event_log.read_events().find_last_event(RubricVersion)
        # Ignore edits to comments, unless the last version was migrated without its text.
        ignored_fields = ["text"] if last_version and last_version.text else []
        if version.has_same_fields(last_version, *ignored_fields):
            return
        self.event_log.append_events(version)
        if last_version:
            for notice in _iter_rubric_change_notices(self.event_log.read_events(), last_version):
                self.emit_notice(notice)

    def load_policy(self) -> Policy:
        """Read policy.toml and record any change. Restore the file if it is missing or empty."""
        file = self.directory.policy_file
        with self.event_log.lock:
            last_version = self.event_log.read_events().find_last_event(PolicyVersion)
            if not file.exists() or (
                last_version and last_version.text and not file.stat().st_size
            ):
                write_file_atomically(
                    file, (last_version.text if last_version else DEFAULT_POLICY_TEXT).encode()
                )
                if last_version and last_version.text != DEFAULT_POLICY_TEXT:
                    self.emit_notice(
                        f"{file} was missing or empty, so it has been put back as it last was."
                    )
            policy, version = read_toml(file, Policy), PolicyVersion(text=read_text(file))
            if not version.has_same_fields(last_version):
                self.event_log.append_events(version)
        return policy

    def read_sheet(
        self,
        path: Path | None,
        role: SheetRole,
        encoding: str | None,
        team_names: Collection[str] = (),
    ) -> tuple[Roster, RosterEvent] | None:
        """Read the sheet at `path`, or the last recorded sheet if `path` is None.

        Return a pair that `record_sheet` can save, or None if there is no sheet.
        """
        events = self.event_log.read_events()
        names = {*team_names, *(attempt.name for attempt in events.list_attempts())} - {""}
        last_sheet = events.find_last_sheet()
        rosters = [sheet for sheet in events.list_roster_events() if sheet.role == "roster"]
        copy_path = (
            self.directory.path / last_sheet.file if last_sheet and last_sheet.file else None
        )
        if path and role == "roster" and rosters and copy_path and copy_path.is_file():
            # A repeated batch command must not supersede a newer sheet that an export recorded.
            last_roster_path = self.directory.path / rosters[-1].file
            if (
                path.is_file()
                and last_roster_path.is_file()
                and path.read_bytes() == last_roster_path.read_bytes()
            ):
                path = None
        if last_sheet and not path:
            if copy_path is None or not copy_path.is_file():
                raise UserError(
                    f"The last sheet's copy is missing from {self.directory.path / 'sheets'}. "
                    "Give the sheet again, as --sheet or --roster."
                )
            path, role, encoding = copy_path, last_sheet.role, encoding or last_sheet.encoding
        if path is None:
            return None
        roster = read_roster(path, encoding, names)
        return roster, RosterEvent(
            role=role, system=roster.system, encoding=encoding, entries=roster.entries
        )

    def record_sheet(self, roster: Roster, event: RosterEvent) -> None:
        """Save a copy of `roster`, and append `event` unless it repeats the last of its type."""
        event.file = self.directory.save_sheet(roster.sheet.path.name, roster.sheet.content)
        earlier_events = [
            other
            for other in self.event_log.read_events().list_roster_events()
            if (other.role == "groups") == (event.role == "groups")
        ]
        if not event.has_same_fields(earlier_events[-1] if earlier_events else None, "batch"):
            self.event_log.append_events(event)


def get_stored_rubric_text(version: RubricVersion) -> str:
    """Return the TOML text of `version`, regenerating it if a migration stored none."""
    return version.text or tomlkit.dumps(version.rubric.model_dump(exclude_defaults=True))


def _iter_rubric_change_notices(events: EventHistory, old_version: RubricVersion) -> Iterator[str]:
    """Yield a notice for each part renamed and each item reworded since `old_version`."""
    rubric_history = RubricHistory(events.all_events)
    for part in old_version.rubric.parts:
        mapping = rubric_history.get_part_mapping(old_version.number, part.id)
        if mapping.is_present and not mapping.is_ambiguous and mapping.part.id != part.id:
            yield f"The part {part.id} is now {mapping.part.id}. Its marks follow."
        for index, item in enumerate(part.items):
            if mapping.is_present and (text := mapping.items[index].text) != item.text:
                yield f'In {mapping.part.id}, "{item.text}" is now "{text}". Its ticks follow.'
