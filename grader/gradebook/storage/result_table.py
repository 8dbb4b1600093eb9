"""Stores automatic results in marks.sqlite, so that a backup of that file has every outcome.

An outcome cannot always be recomputed: its environment may no longer exist, and student code may be
nondeterministic. The `results` table is authoritative. `graded/` has a copy of each row, which the
gradebook reads, and which supplies any row that the table lacks.
"""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterator

from grader.common.atomic_write import write_file_atomically
from grader.gradebook.storage.event_log import EventLog, open_database
from grader.gradebook.storage.results_directory import ResultsDirectory
from grader.judge.result import Result

_SCHEMA_SQL = "CREATE TABLE IF NOT EXISTS results (digest TEXT PRIMARY KEY, result BLOB NOT NULL)"


class ResultTable:
    def __init__(self, directory: ResultsDirectory, event_log: EventLog) -> None:
        self._directory, self._event_log = directory, event_log

    def save_result(self, result: Result) -> None:
        """Commit `result` to the table, then write its copy in `graded/`.

        `synchronize_files` completes an interrupted save.
        """
        with self._event_log.lock:
            with self._open_table() as database:
                _write_row(database, result.digest, result.model_dump_json().encode())
            self._directory.save_result(result)

    def synchronize_files(self) -> None:
        """Rewrite each file in `graded/` that differs from its row, and import each without one."""
        with self._event_log.lock:
            if not self._event_log.path.exists():
                return
            with self._open_table() as database:
                unimported_digests = self._directory.list_result_digests()
                for digest, blob in database.execute("SELECT digest, result FROM results"):
                    # zlib verifies a checksum, so a corrupt row is replaced from its file.
                    with contextlib.suppress(zlib.error, TypeError):
                        content = zlib.decompress(blob)
                        write_file_atomically(self._directory.get_result_path(digest), content)
                        unimported_digests.discard(digest)
                for digest in sorted(unimported_digests):
                    if self._directory.load_result(digest):
                        content = self._directory.get_result_path(digest).read_bytes()
                        _write_row(database, digest, content)

    @contextlib.contextmanager
    def _open_table(self) -> Iterator[sqlite3.Connection]:
        with (
            self._event_log.translate_corruption_errors(),
            open_database(self._event_log.path) as database,
        ):
            database.execute(_SCHEMA_SQL)
            yield database


def _write_row(database: sqlite3.Connection, digest: str, content: bytes) -> None:
    database.execute("REPLACE INTO results VALUES (?, ?)", (digest, zlib.compress(content)))
