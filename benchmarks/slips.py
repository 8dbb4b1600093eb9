"""Measures the accuracy and duration of fault localization on the samples in slips.toml."""

import ast
import functools
import statistics
import time
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.classes import REPOSITORY_ROOT, read_statements
from grader import grading
from grader.assignment.data import load_data
from grader.assignment.loading import load_assignment
from grader.assignment.paths import AssignmentPaths, locate_assignment
from grader.diagnosis import submission
from grader.diagnosis.fault_localization import find_faulty_lines
from grader.execution.launch.base import Sandbox
from grader.judge.case_suite import CaseSuite
from grader.judge.result import CheckResult, Outcome
from grader.sandbox.backends import open_sandbox

FAULT_SAMPLES_FILE = Path(__file__).with_name("slips.toml")


@dataclass(frozen=True)
class FaultSample:
    assignment: str
    function: str
    mistake: str
    code: str  # a diff from the faulty source to the corrected source
    also: Sequence[str] = ()  # other source lines that are accepted as the fault location

    def get_source(self, diff_prefix: str) -> str:
        """Return the faulty source if `diff_prefix` is "-", or the corrected source if "+"."""
        return "\n".join(
            line[1:] for line in self.code.split("\n") if line[:1] in ("", " ", diff_prefix)
        )

    def get_faulty_line_numbers(self) -> set[int]:
        """Return the numbers of the lines that the diff removes from the faulty source.

        If the diff only adds lines, return the numbers of the lines adjacent to each insertion.
        """
        removed, adjacent, line_number = set(), set(), 0
        for line in self.code.split("\n"):
            line_number += line[:1] != "+"
            removed |= {line_number} if line[:1] == "-" else set()
            adjacent |= {line_number, line_number + 1} if line[:1] == "+" else set()
        return removed or adjacent

    def build_submission_files(self, diff_prefix: str) -> dict[str, bytes]:
        """Return a submission of `get_source(diff_prefix)` and the other reference statements."""
        source = self.get_source(diff_prefix)
        defined_names = {getattr(node, "name", None) for node in ast.parse(source).body} - {None}
        other_statements = [
            statement
            for statement in read_statements(_locate_assignment(self.assignment).solution_file)
            if getattr(ast.parse(statement).body[0], "name", None) not in defined_names
        ]
        return {"work.py": "\n".join(["import numpy as np", source, *other_statements]).encode()}


def _locate_assignment(assignment: str) -> AssignmentPaths:
    return locate_assignment(
        str(REPOSITORY_ROOT / "examples/recipes") if assignment == "recipes" else assignment
    )


@functools.cache
def _load_case_suite(name: str) -> CaseSuite:
    assignment = load_assignment(_locate_assignment(name))
    return CaseSuite(
        assignment, load_data(assignment.rubric.data, None, assignment.generate_data), 3
    )


def read_fault_samples(file: Path = FAULT_SAMPLES_FILE) -> list[FaultSample]:
    return [
        FaultSample(**fields) for fields in tomllib.loads(file.read_text(encoding="utf-8"))["slips"]
    ]


def _iter_failed_checks(
    sample: FaultSample, diff_prefix: str, sandbox: Sandbox
) -> Iterator[CheckResult]:
    result = grading.grade_submission(
        _load_case_suite(sample.assignment),
        sandbox,
        "",
        sample.build_submission_files(diff_prefix),
        [sample.function],
    )
    function_checks = (check for check in result.checks() if check.function == sample.function)
    return (check for check in function_checks if check.outcome is not Outcome.PASSED)


def diagnose_fault_sample(
    sample: FaultSample, sandbox: Sandbox
) -> tuple[str, CheckResult | None, float]:
    """Grade `sample`, and return a verdict, the first failed check and a duration.

    The verdict classifies the reported line. The duration is the time in seconds spent on fault
    localization, or 0 if `sample` is excluded.
    """
    duration = 0.0

    def time_fault_localization(*arguments: Any) -> None:
        nonlocal duration
        start_time = time.perf_counter()
        find_faulty_lines(*arguments)
        duration = time.perf_counter() - start_time

    if check := next(_iter_failed_checks(sample, "+", sandbox), None):
        return "left out: its correction fails", check, 0
    with mock.patch.object(submission, "find_faulty_lines", time_fault_localization):
        check = next(
            (
                failed_check
                for failed_check in _iter_failed_checks(sample, "-", sandbox)
                if failed_check.outcome.is_failure
            ),
            None,
        )
    if check is None:
        return "left out: it loses no marks", None, 0
    if check.fault_location is None:
        return "no line", check, duration
    if (check.fault_location.line or 0) - 1 in sample.get_faulty_line_numbers():
        return "the faulty line", check, duration
    is_accepted = check.fault_location.source in map(str.strip, sample.also)
    return "an equally faulty line" if is_accepted else "another line", check, duration


def benchmark_fault_localization() -> None:
    sandbox = open_sandbox("auto", [], ["pandas"])
    try:
        diagnoses = [
            (sample, *diagnose_fault_sample(sample, sandbox)) for sample in read_fault_samples()
        ]
    finally:
        sandbox.close()
    timed_samples = [(sample, duration) for sample, _, _, duration in diagnoses if duration]
    for verdict, count in Counter(verdict for _, verdict, _, _ in diagnoses).most_common():
        percentage = (
            "" if verdict.startswith("left out") else f" ({count / len(timed_samples):.1%})"
        )
        print(f"{verdict}: {count}{percentage}")
    median = statistics.median(duration for _, duration in timed_samples)
    max_timeout_ratio = max(
        duration / _load_case_suite(sample.assignment).rubric.limits.call_seconds
        for sample, duration in timed_samples
    )
    print(f"diagnosis: median {median:.2f} s; longest {max_timeout_ratio:.2f} call limits")
