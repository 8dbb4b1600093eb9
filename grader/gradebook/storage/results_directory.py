"""Reads and atomically writes the files of a results directory, except its database."""

import contextlib
import functools
import hashlib
import io
import json
import re
import secrets
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import ValidationError

from grader.assignment.rubric import Rubric
from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.common.sources import normalize_file_extensions
from grader.common.text_files import read_text, read_toml
from grader.gradebook.model.events import RubricVersion
from grader.gradebook.model.submission_files import SubmissionFiles
from grader.judge.result import Result
from grader.submissions.files import compute_files_digest
from grader.submissions.written import (
    AnswerFragment,
    compute_answer_digest,
    extract_answer_fragments,
)

_DIRECTORY_FORMAT_VERSION = 2  # independent of the schema version of marks.sqlite
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)
# The files and subdirectories that this release or an older one overwrites in a results directory.
_RESERVED_NAMES = {
    "cache",
    "class.json",
    "errors.log",
    "export",
    "gradebook.csv",
    "graded",
    "index.html",
    "marks.sqlite",
    "roster.csv",
    "sheets",
    "spare",
    "students",
    "work",
}
# Pairs of a file name and the digest of the zip that contains it. Hashable, for use as a cache key.
_FileLocations = tuple[tuple[str, str], ...]


def sanitize_path_component(name: str, has_collision: bool = False) -> str:
    """Return `name` as a portable file name that cannot cause path traversal.

    If `name` is unsafe or `has_collision` is true, replace unsafe characters and append a hash.
    """
    safe_name = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]|^\.|[. ]$', "_", name[:60])
    if (
        safe_name == name
        and name
        and not has_collision
        and not _WINDOWS_DEVICE_PATTERN.fullmatch(name)
    ):
        return name
    return f"{safe_name.replace('.', '_')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def build_directory_names(student_ids: Collection[str]) -> dict[str, str]:
    """Map `student_ids` to directory names that stay distinct on case-insensitive file systems."""
    id_counts = Counter(id.casefold() for id in student_ids)
    return {id: sanitize_path_component(id, id_counts[id.casefold()] > 1) for id in student_ids}


class ResultsDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.class_file = self.path / "class.json"
        self.rubric_file, self.policy_file = self.path / "rubric.toml", self.path / "policy.toml"
        # The marking page repeatedly requests the current submission and the next three.
        self._get_cached_files = functools.lru_cache(5)(
            lambda locations: self._extract_files(dict(locations))
        )
        self._get_cached_fragments = functools.lru_cache(1)(self._read_fragments)
        self._answer_digest_cache: dict[tuple[str, str], str] = {}

    def read_class_file(self) -> dict[str, Any]:
        """Return the content of class.json, or {} if the file is missing or invalid.

        Since format version 2, the file contains only the version number.
        """
        try:
            data = json.loads(self.class_file.read_bytes())
        except FileNotFoundError, NotADirectoryError, ValueError:
            return {}
        return data if isinstance(data, dict) and isinstance(data.get("format"), int) else {}

    def is_results_directory(self) -> bool:
        """Return whether a batch has written to `path`. Raise UserError for a newer format."""
        if self.read_class_file().get("format", 0) > _DIRECTORY_FORMAT_VERSION:
            raise UserError(f"{self.path} was written by a newer version of the grader.")
        has_database = any(
            (self.path / subdirectory / "marks.sqlite").is_file() for subdirectory in ("", "spare")
        )
        result_files = self.path.glob("students/*/result.json")
        has_results = (self.path / "seed.txt").exists() and any(result_files)
        return bool(self.read_class_file()) or has_database or has_results

    def initialize_directory(self) -> None:
        """Make `path` a results directory. Raise UserError if that could overwrite user files."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. --out must be a directory.")
        if not self.is_results_directory():
            for name in sorted(file.name for file in self.path.glob("*")):
                if name.casefold() in _RESERVED_NAMES:
                    raise UserError(
                        f"{self.path} has a {name} that is not ours, and a batch would write over "
                        "it. Choose another --out, such as a new directory inside this one."
                    )
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.write_format_version()

    def write_format_version(self) -> None:
        write_file_atomically(self.class_file, b'{"format": %d}\n' % _DIRECTORY_FORMAT_VERSION)

    def is_managed_path(self, path: Path) -> bool:
        """Return whether `path` is the results directory or is within one of its reserved names."""
        path = path.resolve()
        if not path.is_relative_to(self.path):
            return False
        components = path.relative_to(self.path).parts
        return not components or components[0].casefold() in _RESERVED_NAMES

    @contextlib.contextmanager
    def acquire_batch_lock(self) -> Iterator[None]:
        """Hold the batch lock and the write lock. Raise UserError if another batch is running."""
        try:
            lock = FileLock(self.path / ".batch.lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another batch is writing to {self.path}. Wait for it to end."
            ) from None
        with lock, self.create_write_lock():
            yield

    def create_write_lock(self) -> FileLock:
        """Return the lock for writing results and reports. Saving a mark never blocks on it."""
        return FileLock(self.path / ".write.lock")

    def resolve_seed(self, seed: int | None) -> int:
        """Return `seed`, or else the stored seed, or else a random one, and save it in seed.txt."""
        file = self.path / "seed.txt"
        if seed is None:
            try:
                seed = int(file.read_text()) if file.exists() else secrets.randbits(128)
            except ValueError:
                raise UserError(
                    f"{file} should hold one whole number. Delete it for a new one."
                ) from None
        write_file_atomically(file, f"{seed}\n".encode(), mode=0o600)
        return seed

    def save_sheet(self, name: str, content: bytes) -> str:
        """Save `content` under sheets/, and return its path relative to the results directory."""
        file = f"sheets/{hashlib.sha256(content).hexdigest()[:16]}/{sanitize_path_component(name)}"
        write_file_atomically(self.path / file, content)
        return file

    def load_result(self, digest: str) -> Result | None:
        return read_result(self.get_result_path(digest))

    def get_result_mtime(self, digest: str = "") -> int:
        """Return the mtime in nanoseconds of the result `digest`, or 0 if it does not exist.

        If `digest` is empty, return the mtime of graded/, which changes when any result does.
        """
        path = self.get_result_path(digest) if digest else self.path / "graded"
        return path.stat().st_mtime_ns if path.exists() else 0

    def save_result(self, result: Result) -> None:
        write_file_atomically(
            self.get_result_path(result.digest), result.model_dump_json().encode()
        )

    def save_files(self, digest: str, files: Mapping[str, bytes]) -> None:
        """Save `files` as the content-addressed archive `digest`, which is never overwritten."""
        if not self._get_archive_path(digest).exists():
            buffer = io.BytesIO()
            with zipfile.ZipFile(buffer, "w") as archive:
                for name, content in files.items():
                    archive.writestr(zipfile.ZipInfo(name), content)
            write_file_atomically(self._get_archive_path(digest), buffer.getvalue())

    def load_files(self, submission: SubmissionFiles) -> dict[str, bytes]:
        return dict(self._get_cached_files(_list_file_locations(submission)))

    def get_answer_digest(self, submission: SubmissionFiles, title: str) -> str:
        """Return the digest of the answer in `submission` to the written part `title`."""
        if (submission.digest, title) not in self._answer_digest_cache:
            self._answer_digest_cache[submission.digest, title] = compute_answer_digest(
                self.load_files(submission),
                self._get_cached_fragments(_list_file_locations(submission)),
                title,
            )
        return self._answer_digest_cache[submission.digest, title]

    def _read_fragments(self, locations: _FileLocations) -> list[list[AnswerFragment]]:
        """Return the answer fragments of the files at `locations`.

        File extensions are normalized as on the marking page, so that a changed answer is detected
        even in a notebook with the wrong extension.
        """
        return extract_answer_fragments(
            normalize_file_extensions(self._get_cached_files(locations))
        )

    def _extract_files(self, digest_by_file: Mapping[str, str]) -> dict[str, bytes]:
        """Read each file in `digest_by_file` from its archive, verifying the archive's digest."""
        files_by_digest = {
            digest: read_zip(self._get_archive_path(digest))
            for digest in set(digest_by_file.values())
        }
        for digest, files in files_by_digest.items():
            if files is None or compute_files_digest(files) != digest:
                raise UserError(
                    f"{self._get_archive_path(digest)}, the copy of {next(iter(digest_by_file))}, "
                    "is damaged or missing. Delete it, and batch the download that holds that work "
                    "again."
                )
        return {
            name: (files_by_digest[digest] or {})[name]
            for name, digest in sorted(digest_by_file.items())
        }

    def get_result_path(self, digest: str) -> Path:
        return self.path / "graded" / f"{digest}.json"

    def list_result_digests(self) -> set[str]:
        return {file.stem for file in self.path.glob("graded/[!.]*.json")}

    def _get_archive_path(self, digest: str) -> Path:
        return self.path / "work" / f"{digest}.zip"


def _list_file_locations(submission: SubmissionFiles) -> _FileLocations:
    return tuple((name, attempt.digest) for name, attempt in submission.attempt_by_file.items())


def read_rubric_version(path: Path, is_local: bool = False) -> RubricVersion:
    return RubricVersion(rubric=read_toml(path, Rubric), text=read_text(path), is_local=is_local)


def read_zip(path: Path) -> dict[str, bytes] | None:
    """Return the files in the archive `path` by name, or None if it is missing or corrupt."""
    try:
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    except FileNotFoundError, zipfile.BadZipFile, EOFError:
        return None


def read_result(path: Path) -> Result | None:
    """Return the result in `path`, or None if the file is missing or corrupt.

    The submission is stored separately, so the next batch recomputes a corrupt result.
    """
    try:
        return Result.model_validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValidationError as error:
        if any(detail["loc"] == ("format",) for detail in error.errors()):
            raise UserError(f"{path} was written by a newer version of the grader.") from None
        return None
