"""Atomic file writes, so that a failure never leaves a partially written file."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from grader.common.errors import DISK_ERROR_HINT, UserError


def write_file_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write `content` to `path` unless it is unchanged. Raise UserError if the write fails."""
    if path.is_file() and path.read_bytes() == content:
        return
    temporary_path = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(
            temporary_path, "wb", opener=lambda name, flags: os.open(name, flags, mode)
        ) as file:
            file.write(content)
        temporary_path.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
        raise UserError(f"Cannot write {path}: {error.strerror}. {DISK_ERROR_HINT}") from None


def write_tree(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write each of `files`, keyed by relative path, atomically under `directory`."""
    for relative_path, content in files.items():
        write_file_atomically(directory / relative_path, content)
