"""Implements `grader update`: installs a newer kit without overwriting the student's edits."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.kit.folder import TEMPLATE_DIRECTORY, Kit
from grader.kit.hand_in import is_unmodified_template
from grader.kit.recording import MANIFEST_FILE
from grader.submissions.entries import KIT_DIRECTORY_NAME


def update_kit(old_kit: Kit, source: Path) -> Iterator[str]:
    """Update `old_kit` from `source`, a kit's directory or zip. Yield messages for the student."""
    with tempfile.TemporaryDirectory() as extraction_directory:
        if zipfile.is_zipfile(source):
            shutil.unpack_archive(source, extraction_directory, "zip")
        new_kit = _load_new_kit(Path(extraction_directory) if source.is_file() else source, source)
        _validate_new_kit(old_kit, new_kit)
        yield from _replace_files(old_kit, new_kit)
        _replace_directory(new_kit.root / KIT_DIRECTORY_NAME, old_kit.root / KIT_DIRECTORY_NAME)
    if new_kit.manifest.package_version != old_kit.manifest.package_version:
        yield "Installing the new kit's grader. Restart any notebook's kernel afterwards."
        if subprocess.call(
            [sys.executable, "-m", "pip", "install", "-q", old_kit.root / KIT_DIRECTORY_NAME]
        ):
            yield f"That failed. Try again with: python3 {KIT_DIRECTORY_NAME}/start.py"
    yield f"The kit is now {new_kit.display_name}. None of your work was changed."


def _load_new_kit(directory: Path, source: Path) -> Kit:
    manifest_paths = [
        *directory.glob(f"{KIT_DIRECTORY_NAME}/{MANIFEST_FILE}"),
        *directory.glob(f"*/{KIT_DIRECTORY_NAME}/{MANIFEST_FILE}"),
    ]
    if not manifest_paths:
        raise UserError(f"{source} is not a kit. Name the new kit's directory, or a zip of it.")
    return Kit.from_directory(manifest_paths[0].parents[1])


def _validate_new_kit(old_kit: Kit, new_kit: Kit) -> None:
    if new_kit.root.resolve() == old_kit.root.resolve():
        raise UserError(
            f"{old_kit.root} is the kit which you have. Name the new one, in another directory."
        )
    if new_kit.manifest.name != old_kit.manifest.name:
        raise UserError(
            f"That kit is for {new_kit.manifest.name}, "
            f"and this directory is for {old_kit.manifest.name}."
        )
    if new_kit.manifest.release_time < old_kit.manifest.release_time:
        raise UserError(
            f"That kit ({new_kit.display_name}) is older than yours, "
            f"which is {old_kit.display_name}."
        )
    for name in new_kit.manifest.digest_by_file:
        is_optional = name.startswith(".") or name in new_kit.template_files
        if not is_optional and not (new_kit.root / name).is_file():
            raise UserError(f"The new kit has no {name}. Download it again.")


def _replace_files(old_kit: Kit, new_kit: Kit) -> Iterator[str]:
    """Copy the released files of `new_kit` into `old_kit`, and yield a message for each conflict.

    A file that the student modified is preserved. A modified data file is renamed and replaced,
    because grading also uses the released data.
    """
    for name, new_digest in new_kit.manifest.digest_by_file.items():
        if name not in new_kit.template_files and not (new_kit.root / name).exists():
            continue
        new_content = new_kit.template_files.get(name) or (new_kit.root / name).read_bytes()
        file = old_kit.root / name
        has_changed = new_digest != old_kit.manifest.digest_by_file.get(name)
        if not file.exists():
            # The student may have deleted the unused template format (notebook or modules).
            if has_changed or name not in new_kit.template_files:
                write_file_atomically(file, new_content)
        elif (current_content := file.read_bytes()) == new_content:
            continue
        elif old_kit.matches_released_file(name, current_content) or is_unmodified_template(
            old_kit, name, current_content
        ):
            if has_changed:
                write_file_atomically(file, new_content)
        elif name.startswith("data/"):
            backup_file = file.replace(file.with_name(f"{file.name}.yours"))
            write_file_atomically(file, new_content)
            yield f"Your {name} was not the one that grading uses. It is now {backup_file.name}."
        elif has_changed and name in new_kit.template_files:
            yield (
                f"The handout in {name} has changed, and yours stays as it is. Compare it with "
                f"{KIT_DIRECTORY_NAME}/{TEMPLATE_DIRECTORY}/{name}."
            )
        elif has_changed:
            yield f"The new kit has another {name}. You have edited yours, so it stays."


def _replace_directory(source: Path, destination: Path) -> None:
    """Replace `destination` with a copy of `source`.

    The copy is staged and then renamed, so a full disk leaves `destination` intact.
    """
    staging_directory, backup_directory = (
        destination.with_name(f".{destination.name}.{suffix}") for suffix in ("new", "old")
    )
    for stale_directory in staging_directory, backup_directory:
        shutil.rmtree(stale_directory, ignore_errors=True)
    shutil.copytree(source, staging_directory)
    destination.rename(backup_directory)
    staging_directory.rename(destination)
    shutil.rmtree(backup_directory, ignore_errors=True)
