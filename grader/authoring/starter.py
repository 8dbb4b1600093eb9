"""Implements `grader new`, which writes a working assignment for the instructor to edit."""

import re
from pathlib import Path

from grader.assignment.handout import write_template
from grader.assignment.paths import RUBRIC_FILE_NAME, locate_assignment
from grader.assignment.rubric import generate_json_schema
from grader.common.atomic_write import write_file_atomically, write_tree
from grader.common.errors import UserError
from grader.common.text_files import read_text

_STARTER_FILES_DIRECTORY = Path(__file__).with_name("starter_files")
_FILE_NAMES_BY_DIRECTORY = {
    "reference": ("solution.py", "mistakes.py", "answers.md"),
    "rubrics": ("rubric.toml", "checks.py"),
    "submissions_template": ("handout.md",),
}


def write_starter_assignment(root: Path, original: str | None = None) -> None:
    """Write a small example assignment to `root`, or a copy of the assignment `original`."""
    name = root.resolve().name
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f"{name!r} becomes a file name, so use only letters, digits, - and _.")
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UserError(f"{root} already exists, and is not an empty directory.")
    if original:
        _copy_assignment(original, root, name)
    else:
        for directory, file_names in _FILE_NAMES_BY_DIRECTORY.items():
            write_tree(
                root / directory / name,
                {file: (_STARTER_FILES_DIRECTORY / file).read_bytes() for file in file_names},
            )
    (root / "rubric.schema.json").write_text(generate_json_schema(), encoding="utf-8")
    write_template(locate_assignment(str(root.resolve())))


def _copy_assignment(original: str, root: Path, name: str) -> None:
    """Copy the assignment `original` to `root` as `name`.

    File modes are not copied, because installed files may be read-only.
    """
    original_paths = locate_assignment(original)
    for path, content in original_paths.read_portable_files().items():
        directory, _, relative_path = path.split("/", 2)
        write_file_atomically(root / directory / name / relative_path, content)
    rubric_text = re.sub(
        r"(?m)^(based_on *=|#:schema ).*\n", "", read_text(original_paths.rubric_file)
    )
    (root / "rubrics" / name / RUBRIC_FILE_NAME).write_text(
        f"#:schema ../../rubric.schema.json\n{rubric_text}", encoding="utf-8"
    )
