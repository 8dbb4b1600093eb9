"""Benchmarks Homework 1 grading against nbclient, and across sandbox backends and core counts."""

import os
import subprocess
import sys
from collections.abc import Mapping

from benchmarks.classes import (
    GRADER_COMMAND,
    WORKING_DIRECTORY,
    prepare_batch_command,
    read_scores,
    recreate_directory,
)
from benchmarks.hw1_work import (
    INFINITE_LOOP_EDITS,
    build_infinite_loop_source,
    build_student_notebook,
    generate_mixed_submissions,
)
from benchmarks.measure import ResourceUsage, measure_commands

_CALL_TIMEOUT = 5
_NBCLIENT_BASELINE_SCRIPT = """
import glob, nbclient, nbformat
for file in sorted(glob.glob("*.ipynb")):
    book = nbformat.read(file, 4)
    nbclient.NotebookClient(book, timeout=30, interrupt_on_timeout=True, allow_errors=True).execute()
"""


def _compare_with_nbclient(label: str, files: Mapping[str, bytes]) -> None:
    """Print the resource usage of grading `files` and of only executing them with nbclient."""
    usage_by_job_count = {
        job_count: measure_commands(prepare_batch_command(files, "hw1", job_count))
        for job_count in (1, 2)
    }
    kit_directory = recreate_directory("kit", {})
    subprocess.run(
        [*GRADER_COMMAND, "release", "--assignment=hw1", "--out", kit_directory],
        check=True,
        capture_output=True,
    )
    (kit_directory / "data").copy(WORKING_DIRECTORY / "class/data")
    baseline = measure_commands(
        [sys.executable, "-c", _NBCLIENT_BASELINE_SCRIPT], cwd=WORKING_DIRECTORY / "class"
    )
    print(f"{label}, bare nbclient: {baseline.format_usage_per_student(len(files))}")
    for job_count, usage in usage_by_job_count.items():
        print(
            f"--jobs={job_count}: {usage.format_usage_per_student(len(files))}; "
            f"ratio {usage.wall_seconds / baseline.wall_seconds:.3f}"
        )


def benchmark_correct_notebooks() -> None:
    _compare_with_nbclient(
        "right notebooks", {f"s{n:04}.ipynb": build_student_notebook(n) for n in range(40)}
    )
    assert set(read_scores().values()) == {66}


def benchmark_mixed_submissions() -> None:
    _compare_with_nbclient("the mixed class", generate_mixed_submissions(30))


def benchmark_infinite_loops() -> None:
    """Print the grading time that each infinite loop adds, as a multiple of the call timeout."""

    def measure_grading(*overrides: str) -> ResourceUsage:
        return measure_commands(
            prepare_batch_command({"s.ipynb": build_student_notebook(0, *overrides)}, "hw1", 1)
        )

    baseline_seconds = measure_grading().wall_seconds
    for function_name in INFINITE_LOOP_EDITS:
        usage = measure_grading(build_infinite_loop_source(function_name))
        extra_seconds = usage.wall_seconds - baseline_seconds
        print(f"endless {function_name}: {extra_seconds / _CALL_TIMEOUT:.2f} call limits")


def benchmark_container_backend() -> None:
    files = {f"s{n:04}.ipynb": build_student_notebook(n) for n in range(60)}
    # A warm-up run builds the container image.
    measure_commands(
        [*prepare_batch_command(dict(list(files.items())[:1]), "hw1", 1), "--sandbox=container"]
    )
    namespace_usage, container_usage = (
        measure_commands([*prepare_batch_command(files, "hw1", 1), f"--sandbox={backend}"])
        for backend in ("namespace", "container")
    )
    print(
        f"container: {container_usage.format_usage_per_student(60)}; "
        f"{container_usage.wall_seconds / namespace_usage.wall_seconds:.2f}× namespace"
    )


def benchmark_parallel_jobs() -> None:
    files = {f"s{n:04}.ipynb": build_student_notebook(n) for n in range(100)}
    serial, parallel = (
        measure_commands(prepare_batch_command(files, "hw1", job_count)) for job_count in (1, 2)
    )
    print(
        f"one job: {serial.format_usage_per_student(100)}\n"
        f"two jobs: {parallel.format_usage_per_student(100)}; "
        f"{serial.wall_seconds / parallel.wall_seconds:.2f}× one job"
    )


def benchmark_audit() -> None:
    cores = sorted(os.sched_getaffinity(0))
    serial, parallel = (
        measure_commands(
            [
                "taskset",
                "-c",
                ",".join(map(str, cores[:core_count])),
                *GRADER_COMMAND,
                "audit",
                "--assignment=hw1",
            ]
        )
        for core_count in (1, 2)
    )
    print(
        f"audit: {serial.wall_seconds:.1f} s on one core, {parallel.wall_seconds:.1f} s on two; "
        f"{serial.wall_seconds / parallel.wall_seconds:.2f}×"
    )
