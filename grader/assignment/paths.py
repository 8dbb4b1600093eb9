"""Locates an assignment's rubric, reference and template directories from its name or path."""

import re
from dataclasses import dataclass
from pathlib import Path

from grader.assignment.rubric import Rubric
from grader.common.errors import UserError
from grader.common.paths import BUNDLED_DIRECTORY
from grader.common.text_files import read_text, read_toml

RUBRIC_FILE_NAME = "rubric.toml"
HANDOUT_FILE_NAME = "handout.md"
PUBLIC_RULES_FILE_NAME = "public_rules.py"


@dataclass(frozen=True)
class AssignmentPaths:
    name: str
    rubric_file: Path
    root_directory: Path
    source_name: str  # Differs from `name` if the rubric is based on another assignment.

    @property
    def checks_directory(self) -> Path:
        return self.root_directory / "rubrics" / self.source_name

    @property
    def reference_directory(self) -> Path:
        return self.root_directory / "reference" / self.source_name

    @property
    def template_directory(self) -> Path:
        return self.root_directory / "submissions_template" / self.source_name

    @property
    def solution_file(self) -> Path:
        return self.reference_directory / "solution.py"

    @property
    def alternative_solution_paths(self) -> list[Path]:
        file_names, directory = self.read_rubric().right, self.reference_directory / "right"
        return (
            sorted(directory.glob("*.py"))
            if file_names is None
            else [directory / name for name in file_names]
        )

    @property
    def program_files(self) -> dict[str, bytes]:
        directory = self.reference_directory / "programs"
        return {
            file.relative_to(directory).as_posix(): file.read_bytes()
            for file in sorted(directory.rglob("*.py"))
        }

    @property
    def secret_paths(self) -> list[Path]:
        return [self.reference_directory, self.checks_directory, self.rubric_file]

    @property
    def portable_rubric_path(self) -> str:
        return f"rubrics/{self.source_name}/{RUBRIC_FILE_NAME}"

    def read_portable_files(self) -> dict[str, bytes]:
        """Return the files needed to grade on a host with no shared file system, keyed by path."""
        files = [
            *self.checks_directory.rglob("*"),
            *self.reference_directory.rglob("*"),
            self.template_directory / HANDOUT_FILE_NAME,
        ]
        return {
            file.relative_to(self.root_directory).as_posix(): file.read_bytes()
            for file in files
            if file.is_file() and file.suffix != ".pyc"
        } | {self.portable_rubric_path: self.rubric_file.read_bytes()}

    def read_model_answers(self) -> dict[str, str]:
        """Return the sections of the reference's answers.md, keyed by their level-2 heading."""
        file = self.reference_directory / "answers.md"
        segments = re.split(r"^## +(\w+)\s*$", read_text(file) if file.exists() else "", flags=re.M)
        return dict(zip(segments[1::2], map(str.strip, segments[2::2]), strict=True))

    def read_rubric(self) -> Rubric:
        return read_toml(self.rubric_file, Rubric)


def get_assignment_name(rubric_file: Path) -> str:
    return rubric_file.parent.name if rubric_file.name == RUBRIC_FILE_NAME else rubric_file.stem


def locate_assignment(name_or_path: str) -> AssignmentPaths:
    """Return the paths for `name_or_path`: a bundled assignment, a rubric file or a directory."""
    rubric_file = _find_rubric(name_or_path).resolve()
    name = get_assignment_name(rubric_file)
    base_name = read_toml(rubric_file, Rubric).based_on
    local_root = rubric_file.parent.parent.parent
    paths = AssignmentPaths(name, rubric_file, local_root, base_name or rubric_file.parent.name)
    # An incomplete local assignment is an error, even if a bundled one has the same name.
    if (
        base_name
        and not paths.reference_directory.exists()
        and not any(paths.checks_directory.glob("*.py"))
    ):
        paths = AssignmentPaths(name, rubric_file, BUNDLED_DIRECTORY, base_name)
    if paths.solution_file.is_file():
        return paths
    if base_name and paths.root_directory == local_root:
        raise UserError(f"{rubric_file}: based_on: there is no {paths.solution_file}")
    if base_name:
        raise UserError(f"{rubric_file}: based_on: there is no assignment named {base_name!r}")
    raise UserError(
        f"{rubric_file}: there is no {paths.solution_file}. If this is an edited copy of a bundled "
        'rubric, say which at the top, like this: based_on = "hw1"'
    )


def list_bundled_rubrics() -> dict[str, Path]:
    """Return the rubric file of each bundled assignment, by name."""
    return {
        file.parent.name: file
        for file in sorted(BUNDLED_DIRECTORY.glob(f"rubrics/*/{RUBRIC_FILE_NAME}"))
    }


def _find_rubric(name_or_path: str) -> Path:
    bundled_rubrics = list_bundled_rubrics()
    path = Path(name_or_path)
    local_rubrics = (
        [path]
        if path.is_file()
        else [*path.glob(RUBRIC_FILE_NAME), *sorted(path.glob(f"rubrics/*/{RUBRIC_FILE_NAME}"))]
    )
    if name_or_path in bundled_rubrics:
        if local_rubrics and local_rubrics[0].resolve() != bundled_rubrics[name_or_path]:
            raise UserError(
                f"{name_or_path} is both bundled and a directory here. "
                f"For yours, write ./{name_or_path}"
            )
        return bundled_rubrics[name_or_path]
    if not local_rubrics:
        raise UserError(
            f"{name_or_path} is neither a bundled assignment "
            f"({', '.join(bundled_rubrics) or 'none'}) nor a directory with a {RUBRIC_FILE_NAME}."
        )
    if len(local_rubrics) > 1:
        raise UserError(
            f"{path} holds several rubrics. Name one, such as {local_rubrics[0].parent}"
        )
    return local_rubrics[0]
