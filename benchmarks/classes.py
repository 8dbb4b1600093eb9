"""Builds synthetic submissions and the `grader batch` command that grades them."""

import ast
import csv
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import nbformat

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
WORKING_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / ".work"
SMALL_ASSIGNMENT_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / "small"
GRADER_COMMAND: list[str | Path] = [sys.executable, "-m", "grader"]


def read_statements(source_file: Path) -> list[str]:
    return [ast.unparse(node) for node in ast.parse(source_file.read_bytes()).body]


def generate_small_submissions(student_count: int) -> dict[str, list[str]]:
    """Return the code cells of `student_count` submissions, keyed by student ID.

    Each submission has an import and four functions. In four of five, one function is incorrect.
    """
    reference_statements = read_statements(
        SMALL_ASSIGNMENT_DIRECTORY / "reference/small/solution.py"
    )
    return {
        f"s{n:04}": [
            statement + " + 1" * (i == n % 5 > 0)
            for i, statement in enumerate(reference_statements)
        ]
        for n in range(student_count)
    }


def build_notebook(cells: Sequence[str]) -> bytes:
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    return str(nbformat.writes(notebook)).encode()


def recreate_directory(name: str, files: Mapping[str, bytes]) -> Path:
    """Delete `WORKING_DIRECTORY / name`, write `files` under it, and return its path."""
    shutil.rmtree(WORKING_DIRECTORY / name, ignore_errors=True)
    for relative_path, content in files.items():
        (WORKING_DIRECTORY / name / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (WORKING_DIRECTORY / name / relative_path).write_bytes(content)
    return WORKING_DIRECTORY / name


def prepare_batch_command(
    files: Mapping[str, bytes], assignment: str | Path, job_count: int
) -> list[str | Path]:
    """Write `files`, delete previous results, and return the `grader batch` command to run."""
    submissions_directory = recreate_directory("class", files)
    output_directory = recreate_directory("out", {})
    return [
        *GRADER_COMMAND,
        "batch",
        submissions_directory,
        "--assignment",
        assignment,
        "--out",
        output_directory,
        f"--jobs={job_count}",
    ]


def read_scores(
    csv_file: Path = WORKING_DIRECTORY / "out/gradebook.csv",
    id_column: str = "student",
    score_column: str = "automatic",
) -> dict[str, float]:
    with csv_file.open() as file:
        return {row[id_column]: float(row[score_column]) for row in csv.DictReader(file)}
