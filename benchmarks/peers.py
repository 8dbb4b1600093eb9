"""Grades the small assignment with nbgrader and Otter, each in a separate virtual environment."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat

from benchmarks.classes import (
    SMALL_ASSIGNMENT_DIRECTORY,
    WORKING_DIRECTORY,
    build_notebook,
    read_scores,
    recreate_directory,
)
from benchmarks.measure import ResourceUsage, measure_commands
from grader.assignment.data import Data
from grader.assignment.loading import load_assignment
from grader.assignment.paths import locate_assignment
from grader.judge.case_suite import CaseSuite

CellsByStudent = Mapping[str, list[str]]

_OTTER_GRADING_SCRIPT = """
import pathlib
from otter.api import grade_submission
with open("grades.csv", "w") as table:
    print("student,automatic", file=table)
    for file in sorted(pathlib.Path("class").resolve().glob("*.ipynb")):
        result = grade_submission(str(file), "autograder.zip", quiet=True)
        file.with_suffix(".txt").write_text(result.summary())
        print(f"{file.stem},{result.total}", file=table)
"""


def measure_nbgrader(cells_by_student: CellsByStudent) -> tuple[ResourceUsage, dict[str, float]]:
    """Grade `cells_by_student` with nbgrader, and return the resource usage and the scores."""

    def build_nbgrader_notebook(sources: list[str]) -> bytes:
        cells = [
            nbformat.v4.new_code_cell(source)
            for source in [*sources, *_build_assert_statements().values()]
        ]
        for index, cell in enumerate(cells):
            is_test = index >= len(sources)
            cell_flags = {
                "grade": is_test,
                "locked": is_test,
                "solution": not is_test,
                "task": False,
            }
            cell.metadata["nbgrader"] = (
                cell_flags
                | {"schema_version": 3, "grade_id": f"c{index}"}
                | ({"points": 1} if is_test else {})
            )
        kernel_spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        return str(
            nbformat.writes(
                nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel_spec})
            )
        ).encode()

    files = {
        f"submitted/{student_id}/hw/hw.ipynb": build_nbgrader_notebook(sources)
        for student_id, sources in cells_by_student.items()
    }
    course_directory = recreate_directory(
        "nbgrader",
        files
        | {"source/hw/hw.ipynb": build_nbgrader_notebook(next(iter(cells_by_student.values())))},
    )
    options = _prepare_environment("nbgrader==0.9.6", course_directory)
    measure_commands(["nbgrader", "generate_assignment", "hw"], **options)
    usage = measure_commands(
        ["nbgrader", "autograde", "hw"], ["nbgrader", "generate_feedback", "hw"], **options
    )
    measure_commands(["nbgrader", "export"], **options)
    return usage, read_scores(course_directory / "grades.csv", "student_id", "score")


def measure_otter(cells_by_student: CellsByStudent) -> tuple[ResourceUsage, dict[str, float]]:
    """Grade `cells_by_student` with Otter, and return the resource usage and the scores."""
    files = {
        f"class/{student_id}.ipynb": build_notebook(cells)
        for student_id, cells in cells_by_student.items()
    }
    for check_id, assertion in _build_assert_statements().items():
        suite = {
            "type": "doctest",
            "cases": [{"code": f">>> import numpy as np\n>>> {assertion}\n"}],
        }
        spec = {"name": check_id, "points": 1, "suites": [suite]}
        files[f"tests/{check_id}.py"] = f"OK_FORMAT = True\ntest = {spec!r}\n".encode()
    course_directory = recreate_directory("otter", files)
    options = _prepare_environment("otter-grader==7.0.0", course_directory)
    measure_commands(["otter", "generate"], **options)
    usage = measure_commands(["python", "-c", _OTTER_GRADING_SCRIPT], **options)
    return usage, read_scores(course_directory / "grades.csv")


def _build_assert_statements() -> dict[str, str]:
    """Return an equivalent assert statement for each of the twelve checks, keyed by check ID."""
    suite = CaseSuite(
        load_assignment(locate_assignment(str(SMALL_ASSIGNMENT_DIRECTORY))), Data({}), 0
    )
    assertions = {}
    for check_id, check in suite.assignment.checks.items():
        [case] = suite.get_cases(check)
        args = ", ".join(f"np.array({arg.tolist()})" for arg in case.last_call_inputs[0])
        assertions[check_id] = (
            f"assert np.allclose({check.function}({args}), {case.expected.tolist()})"
        )
    return assertions


def _prepare_environment(requirement: str, cwd: Path) -> dict[str, Any]:
    """Install `requirement` in a virtual environment, and return Popen options that use it."""
    venv = WORKING_DIRECTORY / f"venv-{requirement.replace('==', '-')}"
    if not (venv / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run(
            [venv / "bin/pip", "install", "-q", requirement, "numpy", "ipykernel"], check=True
        )
        (venv / "ready").touch()
    return {"cwd": cwd, "env": os.environ | {"PATH": f"{venv / 'bin'}:{os.environ['PATH']}"}}
