"""Locates and loads a kit: the directory on a student's machine that contains `grader_kit`."""

import hashlib
import runpy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from grader.assignment.data import Data
from grader.assignment.model import Assignment
from grader.assignment.paths import PUBLIC_RULES_FILE_NAME
from grader.common.errors import UserError
from grader.kit.recording import (
    MANIFEST_FILE,
    RECORDING_FILE,
    KitManifest,
    KitRecording,
    build_recorded_assignment,
)
from grader.submissions.entries import KIT_DIRECTORY_NAME

TEMPLATE_DIRECTORY = "template"  # the subdirectory of `grader_kit` with the unmodified template


@dataclass(frozen=True)
class Kit:
    root: Path
    manifest: KitManifest

    @classmethod
    def from_directory(cls, root: Path) -> Self:
        manifest_json = (root / KIT_DIRECTORY_NAME / MANIFEST_FILE).read_bytes()
        try:
            return cls(root, KitManifest.model_validate_json(manifest_json))
        except ValidationError:
            raise UserError(
                f"{root / KIT_DIRECTORY_NAME} is damaged or newer than this grader. Install it again."
            ) from None

    @property
    def display_name(self) -> str:
        name, release_time = self.manifest.name, self.manifest.release_time
        return f"{name}, released {release_time}" if release_time else name

    @cached_property
    def assignment(self) -> Assignment:
        directory = self.root / KIT_DIRECTORY_NAME
        rules_file = directory / PUBLIC_RULES_FILE_NAME
        rules_namespace = runpy.run_path(str(rules_file)) if rules_file.exists() else {}
        recording = KitRecording.from_bytes(
            (directory / RECORDING_FILE).read_bytes(), self.manifest
        )
        return build_recorded_assignment(self.manifest, recording, rules_namespace)

    @cached_property
    def template_files(self) -> dict[str, bytes]:
        files = (self.root / KIT_DIRECTORY_NAME / TEMPLATE_DIRECTORY).glob("*.*")
        return {file.name: file.read_bytes() for file in sorted(files)}

    def matches_released_file(self, name: str, content: bytes) -> bool:
        return self.manifest.digest_by_file.get(name) == hashlib.sha256(content).hexdigest()

    def load_data(self) -> Data:
        return Data({name: self._read_data_file(name) for name in self.manifest.rubric.data.files})

    def _read_data_file(self, name: str) -> bytes:
        """Read the released version of the data file `name` from `root` or the working directory.

        A CI service may have only `grader_kit` in `root`, and the data in the student's checkout.
        """
        path = f"data/{name}"
        copies = [file.read_bytes() for file in (self.root / path, Path(path)) if file.is_file()]
        for content in copies:
            if path not in self.manifest.digest_by_file or self.matches_released_file(
                path, content
            ):
                return content
        problem = "not the file that grading uses" if copies else "missing"
        raise UserError(f"{self.root / path} is {problem}. Get it from a fresh copy of the kit.")


def find_kit(start_path: Path = Path()) -> Kit:
    """Load the nearest kit at or above `start_path`, or else at or above the working directory."""
    for path in (start_path.resolve(), Path.cwd()):
        for root in (path, *path.parents):
            if (root / KIT_DIRECTORY_NAME / MANIFEST_FILE).is_file():
                return Kit.from_directory(root)
    raise UserError(
        f"There is no kit here. Run this in the directory that holds {KIT_DIRECTORY_NAME}."
    )
