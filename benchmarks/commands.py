"""Times the staff commands on 10 and 300 submissions, and the student commands in a kit."""

import statistics
import subprocess
import time
import urllib.request
from pathlib import Path

from benchmarks.classes import (
    GRADER_COMMAND,
    WORKING_DIRECTORY,
    prepare_batch_command,
    recreate_directory,
)
from benchmarks.hw1_work import (
    TEMPLATE_DIRECTORY,
    build_infinite_loop_source,
    build_student_notebook,
    complete_template,
)
from benchmarks.slips import read_fault_samples


def _time_command(*arguments: str | Path, cwd: Path = WORKING_DIRECTORY, run_count: int = 3) -> str:
    """Run the grader with `arguments` `run_count` times, and format the median duration."""
    durations = []
    for _ in range(run_count):
        start_time = time.perf_counter()
        process = subprocess.run(
            [*GRADER_COMMAND, *arguments], cwd=cwd, capture_output=True, check=False
        )
        assert process.returncode in (0, 1), process.stderr
        durations.append(time.perf_counter() - start_time)
    return f"{statistics.median(durations):.1f} s"


def _time_marking_startup() -> str:
    """Return the formatted duration from starting `grader mark` to its first HTTP response."""
    start_time = time.perf_counter()
    command = [*GRADER_COMMAND, "mark", WORKING_DIRECTORY / "out", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(server.stdout.readline().split()[-1] + "class").read()
        duration = time.perf_counter() - start_time
        server.terminate()
    return f"{duration:.1f} s"


def _benchmark_staff_commands(student_count: int) -> None:
    batch_arguments = prepare_batch_command(
        {f"s{n:04}.ipynb": build_student_notebook(n) for n in range(student_count)}, "hw1", 2
    )[len(GRADER_COMMAND) :]
    print(
        f"{student_count} students: batch {_time_command(*batch_arguments, run_count=1)}; "
        f"again {_time_command(*batch_arguments)}",
        end="",
    )
    (WORKING_DIRECTORY / "class/late.ipynb").write_bytes(build_student_notebook(student_count))
    print(
        f"; a latecomer {_time_command(*batch_arguments, run_count=1)}; "
        f"report {_time_command('report', 'out')}",
        end="",
    )
    rows = (
        f"{notebook_file.stem},written_{part},1\n"
        for notebook_file in (WORKING_DIRECTORY / "class").iterdir()
        for part in ("concepts", "least_squares", "robust", "proof", "pocket")
    )
    (WORKING_DIRECTORY / "marks.csv").write_text("student,part,score\n" + "".join(rows))
    print(
        f"; reading all marks {_time_command('mark', 'out', '--from-csv=marks.csv', run_count=1)}",
        end="",
    )
    print(f"; mark {_time_marking_startup()}; export {_time_command('export', 'out')}", flush=True)


def _benchmark_student_commands() -> None:
    kit_directory = recreate_directory("kit", {})
    release_duration = _time_command(
        "release", "--assignment=hw1", "--out", kit_directory, run_count=1
    )
    print(f"hw1: release {release_duration}")
    faulty_source = next(
        sample.get_source("-")
        for sample in read_fault_samples()
        if sample.function == "train_pocket"
    )
    for file in TEMPLATE_DIRECTORY.glob("p?.py"):
        (kit_directory / file.name).write_text(complete_template(file.read_text("utf-8")), "utf-8")
    print(
        f"modules: check {_time_command('check', cwd=kit_directory)}; "
        f"pack {_time_command('pack', cwd=kit_directory)}"
    )
    for file in TEMPLATE_DIRECTORY.glob("p?.py"):
        (kit_directory / file.name).unlink()
    for label, overrides in {
        "right": [],
        "a slip": [faulty_source],
        "endless": [build_infinite_loop_source("perceptron")],
    }.items():
        (kit_directory / "hw1.ipynb").write_bytes(build_student_notebook(0, *overrides))
        check_duration, function_duration, pack_duration = (
            _time_command(*command.split(), cwd=kit_directory)
            for command in ("check", "check ridge", "pack")
        )
        print(
            f"notebook, {label}: check {check_duration}; "
            f"one function {function_duration}; pack {pack_duration}",
            flush=True,
        )


def benchmark_commands() -> None:
    for student_count in 10, 300:
        _benchmark_staff_commands(student_count)
    _benchmark_student_commands()
    print(f"svm: audit {_time_command('audit', '--assignment=svm', run_count=1)}")
