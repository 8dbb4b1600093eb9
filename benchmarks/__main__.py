"""Runs all benchmarks, or those named on the command line. Use an idle Linux machine."""

import shutil
import sys
import time

from playwright.sync_api import sync_playwright

from benchmarks import peers
from benchmarks.classes import (
    REPOSITORY_ROOT,
    SMALL_ASSIGNMENT_DIRECTORY,
    WORKING_DIRECTORY,
    build_notebook,
    generate_small_submissions,
    prepare_batch_command,
    read_scores,
    read_statements,
)
from benchmarks.commands import benchmark_commands
from benchmarks.marking import benchmark_answer_navigation
from benchmarks.measure import measure_commands
from benchmarks.running import (
    benchmark_audit,
    benchmark_container_backend,
    benchmark_correct_notebooks,
    benchmark_infinite_loops,
    benchmark_mixed_submissions,
    benchmark_parallel_jobs,
)
from benchmarks.slips import benchmark_fault_localization

HW1_STATEMENTS = read_statements(REPOSITORY_ROOT / "reference/hw1/solution.py")


def build_hw1_modules(student_count: int) -> dict[str, bytes]:
    return {f"s{n:04}.py": "\n".join(HW1_STATEMENTS).encode() for n in range(student_count)}


def benchmark_small_assignment() -> None:
    """Compare the grader with nbgrader and Otter on 50 submissions of the small assignment."""
    cells_by_student = generate_small_submissions(50)
    notebooks = {
        f"{student_id}.ipynb": build_notebook(cells)
        for student_id, cells in cells_by_student.items()
    }
    modules = {
        f"{student_id}.py": "\n".join(cells).encode()
        for student_id, cells in cells_by_student.items()
    }
    runs = {
        "nbgrader": peers.measure_nbgrader(cells_by_student),
        "Otter": peers.measure_otter(cells_by_student),
    }
    for submission_format, files in ("notebooks", notebooks), ("modules", modules):
        runs[f"grader, {submission_format}"] = (
            measure_commands(prepare_batch_command(files, SMALL_ASSIGNMENT_DIRECTORY, 1)),
            read_scores(),
        )
    for tool, (usage, scores) in runs.items():
        if scores != runs["nbgrader"][1] or set(scores.values()) != {9, 12}:
            sys.exit(f"{tool} scores must equal nbgrader's and take the values 9 and 12: {scores}")
        ratios = ", ".join(
            f"{runs[peer][0].wall_seconds / usage.wall_seconds:.1f}× {peer}"
            for peer in ("nbgrader", "Otter")
        )
        print(f"{tool}: {usage.format_usage_per_student(50)}; {ratios}")
    usage = measure_commands(
        prepare_batch_command(
            {
                f"{student_id}.ipynb": build_notebook(cells_by_student["s0000"])
                for student_id in cells_by_student
            },
            SMALL_ASSIGNMENT_DIRECTORY,
            1,
        )
    )
    speedup = runs["nbgrader"][0].wall_seconds / usage.wall_seconds
    print(f"grader, right notebooks: {usage.format_usage_per_student(50)}; {speedup:.1f}× nbgrader")


def benchmark_class_sizes() -> None:
    """Print the resource usage and index page load time for 200 and 2,000 submissions."""
    for student_count in 200, 2000:
        usage = measure_commands(prepare_batch_command(build_hw1_modules(student_count), "hw1", 2))
        assert len(read_scores()) == student_count
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            start_time = time.perf_counter()
            page.goto((WORKING_DIRECTORY / "out/index.html").as_uri())
            page.screenshot()
            page_load_seconds = time.perf_counter() - start_time
        disk_usage_mb = (
            sum(file.stat().st_size for file in (WORKING_DIRECTORY / "out").rglob("*")) / 1e6
        )
        print(
            f"{student_count}: {usage.format_usage_per_student(student_count)}; "
            f"judge {usage.peak_main_memory_mb:.0f} MB; "
            f"page {page_load_seconds:.2f} s; disk {disk_usage_mb:.0f} MB"
        )


if __name__ == "__main__":
    benchmarks = {
        "small": benchmark_small_assignment,
        "right": benchmark_correct_notebooks,
        "mixed": benchmark_mixed_submissions,
        "endless_loop": benchmark_infinite_loops,
        "container": benchmark_container_backend,
        "jobs": benchmark_parallel_jobs,
        "audit": benchmark_audit,
        "commands": benchmark_commands,
        "scale": benchmark_class_sizes,
        "slips": benchmark_fault_localization,
        "next_answer": benchmark_answer_navigation,
    }
    if unknown := set(sys.argv[1:]) - set(benchmarks):
        sys.exit(f"No benchmark is named {unknown.pop()}. Choose from: {', '.join(benchmarks)}")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
        sys.stdout.flush()
