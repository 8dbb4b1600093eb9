"""Stores the event log in marks.sqlite, with a replica in spare/marks.sqlite.

The log is append-only, so events can be cached once read, and the replica is current if and only if
it has the same rows. The database also contains the table of `result_table.py`, whose replica is
the directory `graded/`.
"""

import contextlib
import shlex
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from grader.common.errors import DISK_ERROR_HINT, UserError
from grader.gradebook.model.events import EVENT_ADAPTER, Event, EventHistory

SCHEMA_VERSION = 2
_SCHEMA_SQL = f"""
CREATE TABLE records (
    number INTEGER PRIMARY KEY, saved_at TEXT NOT NULL, record TEXT NOT NULL, checksum INTEGER NOT NULL
);
PRAGMA user_version = {SCHEMA_VERSION};
"""
_INSERT_SQL = "INSERT INTO records VALUES (?, ?, ?, ?)"
_CORRUPTION_ERROR_NAMES = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")
EventRow = tuple[int, str, str, int]  # number, save time, JSON text, CRC-32 of the text


class CorruptDatabaseError(Exception):
    """Raised if a database is malformed, lacks a row or fails a checksum."""


@contextlib.contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection to `path` that commits on success and is closed on exit.

    Translate SQLite errors to CorruptDatabaseError or UserError.
    """
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.text_factory = lambda text: text.decode(errors="replace")
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(_CORRUPTION_ERROR_NAMES):
            raise CorruptDatabaseError from None
        raise UserError(f"Cannot use {path}: {error}. {DISK_ERROR_HINT}") from None


def serialize_event(event: Event, saved_at: str = "") -> EventRow:
    """Return the database row for `event`. `saved_at` defaults to the current UTC time."""
    text = event.model_dump_json()
    saved_at = saved_at or f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
    return event.number, saved_at, text, zlib.crc32(text.encode())


def create_database(path: Path, rows: Sequence[EventRow]) -> None:
    """Atomically create or replace the database at `path`, with `rows` as its events.

    Because creation is atomic, a database without a schema version must be corrupt.
    """
    temporary_path = path.with_name(f".{path.name}.draft")
    temporary_path.parent.mkdir(exist_ok=True)
    temporary_path.unlink(missing_ok=True)
    with open_database(temporary_path) as database:
        database.executescript(f"PRAGMA journal_mode = MEMORY; BEGIN; {_SCHEMA_SQL}")
        database.executemany(_INSERT_SQL, rows)
    temporary_path.replace(path)


def _append_rows(path: Path, rows: Sequence[EventRow]) -> None:
    with open_database(path) as database:
        database.executemany(_INSERT_SQL, rows)


def _read_rows(path: Path, after_number: int = 0) -> list[EventRow]:
    """Return the rows of `path` after `after_number`, verifying their sequence and checksums."""
    if not path.exists():
        return []
    with open_database(path) as database:
        query = "SELECT * FROM records WHERE number > ? ORDER BY number"
        rows: list[EventRow] = database.execute(query, (after_number,)).fetchall()
    for expected_number, (number, _, text, checksum) in enumerate(rows, after_number + 1):
        if number != expected_number or zlib.crc32(str(text).encode()) != checksum:
            raise CorruptDatabaseError
    return rows


class EventLog:
    """The append-only event database of a results directory, and its replica."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "marks.sqlite"
        self.replica_path = directory / "spare" / "marks.sqlite"
        # Hold this lock across a read and any append that depends on the read.
        self.lock = FileLock(directory / ".records.lock")
        self._events: list[Event] = []
        self._save_times: list[str] = []

    def read_schema_version(self) -> int | None:
        """Return the schema version of the database, or None if the file does not exist."""
        with self.translate_corruption_errors():
            if not self.path.exists():
                return None
            with open_database(self.path) as database:
                version: int = database.execute("PRAGMA user_version").fetchone()[0]
            if version < 1:
                raise CorruptDatabaseError
        if version > SCHEMA_VERSION:
            raise UserError(f"{self.path} was written by a newer version of the grader.")
        return version

    def synchronize_replica(self) -> None:
        """Rebuild the replica if it is stale. Raise UserError if it has rows that the log lacks."""
        with self.lock, self.translate_corruption_errors():
            rows = _read_rows(self.path) if self.read_schema_version() == SCHEMA_VERSION else []
            replica_rows = self._read_replica_rows()
            if replica_rows != rows[: len(replica_rows)]:
                raise UserError(
                    f"{self.path} is missing, or lacks records that its spare copy has. "
                    f"{self._format_restore_instructions()}\n"
                    f"If you meant to go back, delete {self.replica_path} instead."
                )
            if replica_rows != rows:
                create_database(self.replica_path, rows)

    def read_events(self) -> EventHistory:
        """Return all events, reading only the rows that are not cached yet."""
        with self.lock, self.translate_corruption_errors():
            for number, saved_at, text, _ in _read_rows(self.path, len(self._events)):
                self._events.append(EVENT_ADAPTER.validate_json(text))
                self._events[-1].number = number
                self._save_times.append(saved_at)
            return EventHistory(self._events)

    def get_save_time(self, event: Event) -> str:
        """Return the UTC time at which `event` was saved."""
        return self._save_times[event.number - 1]

    def append_events(self, *events: Event) -> None:
        """Assign numbers to `events` and append them in one transaction."""
        with self.lock, self.translate_corruption_errors():
            stored_count = len(self.read_events().all_events)
            for number, event in enumerate(events, stored_count + 1):
                event.number = number
            if rows := list(map(serialize_event, events)):
                write_rows = _append_rows if stored_count else create_database
                write_rows(self.path, rows)
                # The events are committed. If the replica write fails, the next command repairs
                # the replica with `synchronize_replica`.
                with contextlib.suppress(CorruptDatabaseError, UserError, OSError):
                    write_rows = _append_rows if self.replica_path.exists() else create_database
                    write_rows(self.replica_path, rows)

    @contextlib.contextmanager
    def translate_corruption_errors(self) -> Iterator[None]:
        """Convert a CorruptDatabaseError in the block to a UserError with recovery instructions."""
        try:
            yield
        except CorruptDatabaseError:
            if self._read_replica_rows():
                raise UserError(
                    f"{self.path} is damaged. {self._format_restore_instructions()}"
                ) from None
            raise UserError(
                f"{self.path} is damaged, and has no sound spare copy. Restore it from your own "
                "backup. Failing that, move it out of the directory and batch each download again, "
                "with its roster: the work is then graded, but must be marked again."
            ) from None

    def _read_replica_rows(self) -> list[EventRow]:
        """Return the rows of the replica, or [] if the replica is missing or corrupt."""
        try:
            return _read_rows(self.replica_path)
        except CorruptDatabaseError:
            return []

    def _format_restore_instructions(self) -> str:
        command = shlex.join(["cp", str(self.replica_path), str(self.path)])
        return f"Put the spare copy in its place, and repeat the command:\n  {command}"
