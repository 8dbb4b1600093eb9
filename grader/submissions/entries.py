"""Lists the files in a directory or archive, rejecting unsafe paths and skipping ignored ones."""

import io
import os
import posixpath
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, cast

KIT_DIRECTORY_NAME = "grader_kit"
REPORT_DIRECTORY_NAME = "grader-report"
_IGNORED_NAMES = {
    KIT_DIRECTORY_NAME,
    REPORT_DIRECTORY_NAME,
    "__MACOSX",
    "__pycache__",
    "node_modules",
    "site-packages",
    "venv",
    "Thumbs.db",
    "desktop.ini",
}
_ENVIRONMENT_MARKER_NAMES = {"pyvenv.cfg", "conda-meta"}
# Only these entries of a virtual environment are skipped, because students may also store their
# own files in its directory.
_ENVIRONMENT_ENTRY_NAMES = _ENVIRONMENT_MARKER_NAMES | {
    "bin",
    "Scripts",
    "lib",
    "Lib",
    "lib64",
    "include",
    "Include",
    "share",
    "etc",
    "man",
    "ssl",
    "sbin",
    "libs",
    "DLLs",
    "Library",
    "Tools",
    "python",
    "python3",
    "python.exe",
    "pythonw.exe",
}
_EXTERNAL_LINK_MESSAGE = "{path} is a link that leads out of the submission"


class SubmissionRejectedError(Exception):
    """A submission is unreadable, exceeds a limit, or refers to a path outside its root."""


@dataclass(frozen=True)
class FileEntry:
    name: str  # The relative path, with forward slashes.
    size: int  # The declared size in bytes, which is untrusted.
    open: Callable[[], IO[bytes]]


def is_ignored_path(path: str) -> bool:
    """Return whether any component of `path` is hidden or in _IGNORED_NAMES."""
    return any(
        component in _IGNORED_NAMES or (component.startswith(".") and component not in (".", ".."))
        for component in path.split("/")
    )


def exclude_virtual_environments(entries: Sequence[FileEntry]) -> Iterator[FileEntry]:
    """Yield the `entries` that do not belong to a virtual environment of any name."""
    split_paths = [entry.name.split("/") for entry in entries]
    environment_roots = {
        tuple(components[:i])
        for components in split_paths
        for i, component in enumerate(components)
        if component in _ENVIRONMENT_MARKER_NAMES
    }
    for entry, components in zip(entries, split_paths, strict=True):
        if not any(
            component in _ENVIRONMENT_ENTRY_NAMES and tuple(components[:i]) in environment_roots
            for i, component in enumerate(components)
        ):
            yield entry


def iter_path_entries(path: Path) -> Iterator[FileEntry]:
    """Yield an entry for the file `path`, or for each non-ignored file in the directory `path`."""
    if not path.is_dir():
        yield _create_file_entry(path, path.name)
        return
    root = path.resolve()
    for directory, subdirectories, file_names in os.walk(
        root, onerror=_reject_unreadable_directory
    ):
        if _ENVIRONMENT_MARKER_NAMES.intersection(file_names + subdirectories):
            file_names = [name for name in file_names if name not in _ENVIRONMENT_ENTRY_NAMES]
            subdirectories[:] = [
                name for name in subdirectories if name not in _ENVIRONMENT_ENTRY_NAMES
            ]
        subdirectories[:] = sorted(name for name in subdirectories if not is_ignored_path(name))
        for file in (
            Path(directory, name)
            for name in sorted(file_names) + subdirectories
            if not is_ignored_path(name)
        ):
            relative_path = file.relative_to(root).as_posix()
            if file.is_symlink() and not Path(os.path.realpath(file)).is_relative_to(root):
                raise SubmissionRejectedError(_EXTERNAL_LINK_MESSAGE.format(path=relative_path))
            if file.is_file():  # Skip pipes and devices, whose reads could block indefinitely.
                yield _create_file_entry(file, relative_path)


def iter_zip_entries(archive: zipfile.ZipFile) -> Iterator[FileEntry]:
    """Yield an entry for each file in `archive`.

    An entry is validated only when opened, so that one student's invalid file cannot abort the
    reading of an archive that contains the entire class.
    """
    for member in archive.infolist():
        if not member.filename.endswith(("/", "\\")):
            path = member.filename.replace("\\", "/")
            yield FileEntry(path, member.file_size, partial(_open_zip_member, archive, member))


def _open_zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # zipfile cannot limit the decompressed size for other compression methods.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise SubmissionRejectedError(
            f"{member.filename} is compressed by a method other than Deflate"
        )
    if stat.S_ISLNK(member.external_attr >> 16):
        with archive.open(member) as link:
            return _open_archive_link(member.filename, link.read(4096).decode(errors="replace"))
    return archive.open(member)


def iter_tar_entries(archive: tarfile.TarFile) -> Iterator[FileEntry]:
    for member in archive:
        if member.issym() or member.islnk():
            yield FileEntry(
                member.name, 0, partial(_open_archive_link, member.name, member.linkname)
            )
        elif member.isfile():
            opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, member))
            yield FileEntry(member.name, member.size, opener)


def normalize_entry_path(path: str) -> str:
    """Return `path` normalized. Raise SubmissionRejectedError if it is outside the submission."""
    normalized_path = posixpath.normpath(path.encode(errors="replace").decode())
    if re.match(r"/|[A-Za-z]:|\.\.(/|$)", normalized_path):
        raise SubmissionRejectedError(f"the path {path!r} leads out of the submission")
    return normalized_path


def _open_archive_link(path: str, target: str) -> IO[bytes]:
    """Return an empty stream for the link at `path`, because `target` has its own archive entry.

    Raise SubmissionRejectedError if `target` is outside the submission.
    """
    try:
        normalize_entry_path(posixpath.join(posixpath.dirname(path), target))
    except SubmissionRejectedError:
        raise SubmissionRejectedError(_EXTERNAL_LINK_MESSAGE.format(path=path)) from None
    return io.BytesIO()


def _create_file_entry(file: Path, name: str) -> FileEntry:
    return FileEntry(name, file.stat().st_size, lambda: file.open("rb"))


def _reject_unreadable_directory(error: OSError) -> None:
    raise SubmissionRejectedError(
        f"the directory {Path(error.filename).name} cannot be read ({error.strerror})"
    )
