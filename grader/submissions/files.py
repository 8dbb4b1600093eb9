"""Reads one submission into memory, with limits on size, file count and archive nesting."""

import gzip
import hashlib
import io
import posixpath
import tarfile
import zipfile
from collections.abc import Iterable, Mapping

from grader.common.limits import BYTES_PER_MB
from grader.submissions.entries import (
    FileEntry,
    SubmissionRejectedError,
    exclude_virtual_environments,
    is_ignored_path,
    iter_tar_entries,
    iter_zip_entries,
    normalize_entry_path,
)
from grader.submissions.seven_zip import convert_7z_to_tar

MAX_SUBMISSION_MB = 100
MAX_FILE_COUNT = 2000
MAX_ARCHIVE_DEPTH = 3
# This limit also counts ignored entries, such as those of an archived virtual environment.
_MAX_LISTED_ENTRY_COUNT = 50 * MAX_FILE_COUNT
_MAX_PATH_LENGTH = 1000
_KIT_FILE_NAMES = {"test_public.py", "autograder.py"}
_TAR_EXTENSIONS = (".tar", ".tar.gz", ".tgz")
_ARCHIVE_EXTENSIONS = (".zip", ".7z", *_TAR_EXTENSIONS)
_TOO_MANY_FILES_MESSAGE = f"it holds more than {MAX_FILE_COUNT} files"


def read_files(entries: Iterable[FileEntry]) -> dict[str, bytes]:
    """Return the contents of `entries` by path, treating each archive as a directory.

    Raise SubmissionRejectedError if an entry is unreadable or unsafe, or a limit is exceeded.
    """
    reader = _SubmissionReader()
    try:
        reader.add_entries(entries, "", 0)
    except SubmissionRejectedError:
        raise
    except Exception as error:  # A corrupt archive can raise many exception types.
        raise SubmissionRejectedError(f"{reader.current_path} cannot be read ({error})") from None
    return _strip_common_directory(dict(sorted(reader.files.items())))


def is_archive(path: str) -> bool:
    return path.lower().endswith(_ARCHIVE_EXTENSIONS)


def compute_file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: hashlib.sha256(content).hexdigest() for path, content in files.items()}


def compute_digest_from_hashes(hashes: Mapping[str, str]) -> str:
    """Return one digest of the per-file `hashes`.

    Stored marks and file names contain these digests, so the algorithm must never change.
    """
    return hashlib.sha256(repr(sorted(hashes.items())).encode()).hexdigest()[:32]


def compute_files_digest(files: Mapping[str, bytes]) -> str:
    return compute_digest_from_hashes(compute_file_hashes(files))


class _SubmissionReader:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.current_path = "the submission"
        self._remaining_byte_count = MAX_SUBMISSION_MB * BYTES_PER_MB
        self._listed_entry_count = self._read_file_count = 0

    def add_entries(self, entries: Iterable[FileEntry], directory: str, depth: int) -> None:
        """Read `entries` into `files` under `directory`. `depth` counts the enclosing archives."""
        listed_entries = []
        for entry in entries:
            listed_entries.append(entry)
            self._listed_entry_count += 1
            if self._listed_entry_count > _MAX_LISTED_ENTRY_COUNT:
                raise SubmissionRejectedError(_TOO_MANY_FILES_MESSAGE)
            if len(directory + entry.name) > _MAX_PATH_LENGTH:
                raise SubmissionRejectedError(
                    f"a path in it is longer than {_MAX_PATH_LENGTH} characters"
                )
        for entry in exclude_virtual_environments(listed_entries):
            path = self.current_path = posixpath.join(directory, normalize_entry_path(entry.name))
            if is_ignored_path(path) or posixpath.basename(path) in _KIT_FILE_NAMES:
                continue
            self._read_file_count += 1
            if self._read_file_count > MAX_FILE_COUNT:
                raise SubmissionRejectedError(_TOO_MANY_FILES_MESSAGE)
            self._consume_size_budget(entry.size)
            with entry.open() as file:
                self._add_file(path, file.read(entry.size), depth)

    def _consume_size_budget(self, size: int) -> None:
        self._remaining_byte_count -= size
        if self._remaining_byte_count < 0:
            raise SubmissionRejectedError(
                f"it is larger than {MAX_SUBMISSION_MB} MB unpacked "
                f"(reached at {self.current_path})"
            )

    def _add_file(self, path: str, content: bytes, depth: int) -> None:
        if not is_archive(path):
            self.files[path] = content
        elif depth == MAX_ARCHIVE_DEPTH:
            raise SubmissionRejectedError(
                f"{path} is an archive nested more than {MAX_ARCHIVE_DEPTH} deep"
            )
        elif path.lower().endswith(_TAR_EXTENSIONS):
            if not path.lower().endswith(".tar"):
                # A tar archive has no index, so decompress it entirely, up to the size limit.
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(
                    self._remaining_byte_count + 1
                )
                self._consume_size_budget(len(content))
            self._add_tar_entries(content, path, depth + 1)
        elif path.lower().endswith(".7z"):
            if (tar_content := convert_7z_to_tar(content, self._remaining_byte_count)) is None:
                # Keep the archive unextracted, so that missing answers are held for staff.
                self.files[path] = content
            else:
                self._add_tar_entries(tar_content, path, depth + 1)
        else:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                self.add_entries(iter_zip_entries(archive), path, depth + 1)

    def _add_tar_entries(self, content: bytes, directory: str, depth: int) -> None:
        with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
            self.add_entries(iter_tar_entries(archive), directory, depth)


def _strip_common_directory(files: dict[str, bytes]) -> dict[str, bytes]:
    """Remove the directory prefix common to all `files`, so that archiving changes no paths."""
    prefix = posixpath.commonpath([posixpath.dirname(path) for path in files]) if files else ""
    return {path[len(prefix) :].lstrip("/"): content for path, content in files.items()}
