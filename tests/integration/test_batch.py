"""Tests `grader batch`: example scores, incremental regrading and recovery from crashes."""

import functools
import json
import random
import subprocess
import sys
import time

import psutil
import pytest

from grader.gradebook.storage.results_directory import ResultsDirectory
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    COURSE_DATA_DIRECTORY,
    EXAMPLES_DIRECTORY,
    HW1_SOLUTION_SOURCE,
    SUMMED_MSE_SOURCE,
    build_zip_archive,
    replace_in_file,
    write_tree,
)
from tests.support.processes import (
    build_batch_command,
    needs_course_data,
    require_prerequisite,
    run_batch,
    run_grader,
    run_subprocess,
)
from tests.support.results import EXAMPLE_SCORES, read_automatic_scores, read_gradebook, read_result
from tests.support.starter_paths import CHECKS_PATH, REFERENCE_PATH, RUBRIC_PATH

pytestmark = pytest.mark.extended


def test_hw1_examples_get_the_expected_scores_and_report_files(example_results):
    assert read_automatic_scores(example_results) == EXAMPLE_SCORES
    assert read_gradebook(example_results)["right_notebook"]["written_proof"] == "waiting"
    for student in EXAMPLE_SCORES:
        student_directory = example_results / "students" / student
        result = json.loads((student_directory / "result.json").read_bytes())
        assert (result["format"], result["student"]) == (1, student)
        assert sum(part["max_score"] for part in result["parts"]) == 100
        assert (student_directory / "feedback.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["namespace", "container", "restricted"])
def test_every_sandbox_backend_produces_the_same_gradebook(example_results, tmp_path, backend):
    require_prerequisite(f"{backend}: holds" in run_grader("doctor"), f"the {backend} back end")
    assert f"in the {backend} sandbox" in run_batch(
        EXAMPLES_DIRECTORY / "hw1", "hw1", tmp_path, "--seed=7", "--sandbox", backend
    )
    assert read_gradebook(tmp_path) == read_gradebook(example_results)


@pytest.mark.slow
def test_svm_examples_get_the_expected_scores_and_mistake_ids(tmp_path, sandbox):
    run_batch(EXAMPLES_DIRECTORY / "svm", "svm", tmp_path)
    assert read_automatic_scores(tmp_path) == {
        "right_with_slsqp": "42",
        "right_with_smo": "42",
        "wide_kernel": "40",
        "dual_slips": "30.5",
    }
    checks = read_result(tmp_path, "dual_slips").checks()
    assert {check.hint.mistake_id for check in checks if check.hint} == {
        "equality_multipliers_signed",
        "equality_constraint_missing",
        "linear_after_kernel_training",
    }


@needs_course_data
@pytest.mark.slow
def test_submission_can_read_the_course_data_passed_with_the_data_option(tmp_path, sandbox):
    loading_source = "import scipy.io\nassert scipy.io.loadmat('data/train_data.mat')['zip'].shape == (7291, 257)"
    submissions_directory = write_tree(
        tmp_path / "in", {"ann.py": f"{HW1_SOLUTION_SOURCE}\n{loading_source}"}
    )
    run_batch(submissions_directory, "hw1", tmp_path / "out", "--data", COURSE_DATA_DIRECTORY)
    result = read_result(tmp_path / "out", "ann")
    assert (result.automatic_score, result.load_problems) == (66, [])


@pytest.fixture
def run_starter_batch(starter_assignment, tmp_path):
    """Return a function that grades ann (correct) and bo (incorrect) and returns the output."""
    submissions_directory = write_tree(
        tmp_path / "in", {"ann.py": CORRECT_MSE_SOURCE, "bo.py": SUMMED_MSE_SOURCE}
    )
    return functools.partial(run_batch, submissions_directory, starter_assignment, tmp_path / "out")


def test_batch_reruns_only_changed_submissions_and_rescores_changed_points(
    run_starter_batch, starter_assignment, tmp_path
):
    assert "Ran 2" in run_starter_batch()
    assert "Nothing had to run" in run_starter_batch()
    write_tree(tmp_path / "in", {"bo.py": CORRECT_MSE_SOURCE})
    output = run_starter_batch()
    assert "Ran 1" in output
    assert "bo: 0 -> 6" in output
    for old_text, new_text in (
        ("points = 6", "points = 8"),
        ("points = 2,", "points = 4,"),
        ("total = 10", "total = 12"),
    ):
        replace_in_file(starter_assignment / RUBRIC_PATH, old_text, new_text)
    output = run_starter_batch()
    assert "Nothing had to run" in output
    assert "ann: 6 -> 8" in output


ASSIGNMENT_EDITS = {
    "case_size": (CHECKS_PATH, "(50, 8)", "(51, 8)"),
    "reference_solution": (REFERENCE_PATH, "** 2", "** 4"),
    "mistake_hint": ("reference/small/mistakes.py", "You add", "You sum"),
    "call_timeout": (RUBRIC_PATH, "total = 10", "total = 10\n[limits]\ncall_seconds = 9"),
}


@pytest.mark.parametrize(
    ("relative_path", "old_text", "new_text"), ASSIGNMENT_EDITS.values(), ids=ASSIGNMENT_EDITS
)
@pytest.mark.slow
def test_assignment_change_that_affects_a_check_regrades_all_submissions(
    run_starter_batch, starter_assignment, relative_path, old_text, new_text
):
    run_starter_batch()
    replace_in_file(starter_assignment / relative_path, old_text, new_text)
    assert "Ran 2" in run_starter_batch()


def test_seed_reproduces_results_and_is_stored_only_in_the_seed_file(run_starter_batch, tmp_path):
    run_starter_batch()
    output_directory = tmp_path / "out"
    result_path = output_directory / "students/bo/result.json"
    seed = (output_directory / "seed.txt").read_bytes().strip()
    assert "Nothing had to run" in run_starter_batch()
    original_result = result_path.read_bytes()
    run_starter_batch("--seed=1")
    assert "Ran 2" in run_starter_batch(f"--seed={seed.decode()}")
    assert result_path.read_bytes() == original_result
    paths_with_seed = [path for path in output_directory.rglob("*.*") if seed in path.read_bytes()]
    assert [path.name for path in paths_with_seed] == ["seed.txt"]


def test_archive_with_path_traversal_is_rejected_and_other_submissions_are_graded(
    run_starter_batch, tmp_path
):
    write_tree(tmp_path / "in", {"cy.zip": build_zip_archive({"../\x1b[2J.py": ""})})
    output = run_starter_batch()
    assert "leads out of the submission" in output
    assert "\x1b" not in output
    assert read_automatic_scores(tmp_path / "out") == {"ann": "6", "bo": "0", "cy": ""}


def test_exception_in_a_rule_is_written_to_the_error_log(
    run_starter_batch, starter_assignment, tmp_path
):
    rule_source = "lambda trial: trial.answer == trial.expected or trial.secret_name"
    replace_in_file(starter_assignment / CHECKS_PATH, 'error")', f'error", {rule_source})')
    assert "errors.log" in run_starter_batch(status=1)
    assert "secret_name" in (tmp_path / "out/errors.log").read_text()


def test_missing_rubric_package_aborts_the_batch_before_grading(
    run_starter_batch, starter_assignment, tmp_path, sandbox
):
    replace_in_file(
        starter_assignment / RUBRIC_PATH,
        "total = 10",
        'total = 10\npackages = ["scipy", "not-installed-here"]',
    )
    require_prerequisite(sandbox.name == "namespace", "the namespace back end")
    assert "not installed: not-installed-here\n" in run_starter_batch(status=2)
    assert not (tmp_path / "out/students").exists()


@pytest.mark.slow
def test_submission_can_import_a_package_listed_in_the_rubric(
    run_starter_batch, starter_assignment, tmp_path
):
    replace_in_file(
        starter_assignment / RUBRIC_PATH, "total = 10", 'total = 10\npackages = ["scikit-learn"]'
    )
    source = (
        "from sklearn import metrics\n"
        "def mean_squared_error(t, X, y):\n    return metrics.mean_squared_error(y, X @ t)"
    )
    write_tree(tmp_path / "in", {"bo.py": source})
    run_starter_batch()
    assert read_automatic_scores(tmp_path / "out")["bo"] == "6"


@pytest.mark.slow
def test_corrupt_or_missing_data_file_aborts_the_batch(suite, sandbox, tmp_path):
    data_files = dict(suite.data.files) | {"X.npy": "not an array"}
    data_directory = write_tree(tmp_path / "data", data_files)
    batch_arguments = EXAMPLES_DIRECTORY / "hw1", "hw1", tmp_path / "out"
    error_message = run_batch(*batch_arguments, "--data", data_directory, status=2)
    assert "Is a data file damaged?" in error_message
    (data_directory / "y.npy").unlink()
    assert "has no y.npy" in run_batch(*batch_arguments, status=2)


@pytest.mark.slow
def test_submission_missing_from_a_later_download_is_retained_and_regraded(
    run_starter_batch, tmp_path
):
    run_starter_batch()
    (tmp_path / "in/ann.py").unlink()
    assert "kept from earlier (1)" in run_starter_batch()
    assert "Ran 2" in run_starter_batch("--seed=3")
    assert read_automatic_scores(tmp_path / "out") == {"ann": "6", "bo": "0"}


def test_batch_fails_while_another_process_holds_the_batch_lock(run_starter_batch, tmp_path):
    with ResultsDirectory(tmp_path / "out").acquire_batch_lock():
        assert "Another batch is writing" in run_starter_batch(status=2)


def write_slow_submissions(directory, submission_count):
    """Write `submission_count` submissions that sleep on import. Every third one is incorrect."""
    sleep_source = "import time; time.sleep(0.15)\n"
    files = {
        f"s{index:02}.py": sleep_source + (CORRECT_MSE_SOURCE if index % 3 else SUMMED_MSE_SOURCE)
        for index in range(submission_count)
    }
    return write_tree(directory, files)


def count_student_directories(output_directory):
    return len(list(output_directory.glob("students/*")))


def wait_until(predicate, timeout=120):
    """Poll `predicate` until it is true. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not predicate():
        assert time.monotonic() < deadline, f"predicate is still false after {timeout} seconds"
        time.sleep(0.02)


@pytest.mark.slow
def test_repeatedly_killed_batch_resumes_and_matches_an_uninterrupted_batch(
    starter_assignment, tmp_path
):
    submissions_directory, rng = write_slow_submissions(tmp_path / "in", 120), random.Random(0)
    baseline_directory, output_directory = tmp_path / "whole", tmp_path / "out"
    run_batch(submissions_directory, starter_assignment, baseline_directory, "--seed=1", "--jobs=4")
    command = build_batch_command(
        submissions_directory, starter_assignment, output_directory, "--seed=1"
    )

    def count_results():
        return len(list(output_directory.glob("students/*/result.json")))

    for run_index in range(20):
        initial_count = count_results()
        with subprocess.Popen(
            [*command, f"--jobs={1 + (run_index % 5 == 0)}"], stderr=subprocess.DEVNULL
        ) as process:
            # Kill odd runs during start-up, and even runs while they write results.
            while (
                run_index % 2 == 0 and count_results() == initial_count and process.poll() is None
            ):
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 1 if run_index % 2 else 0.02))
            assert process.poll() is None
            process.kill()
    assert 0 < count_results() < 120
    run_subprocess(*command)
    student_files = baseline_directory.glob("students/*/[!.]*")
    for baseline_path in [baseline_directory / "gradebook.csv", *student_files]:
        resumed_path = output_directory / baseline_path.relative_to(baseline_directory)
        assert resumed_path.read_bytes() == baseline_path.read_bytes()


@pytest.mark.slow
def test_all_submissions_are_graded_when_a_worker_process_is_killed(starter_assignment, tmp_path):
    submissions_directory = write_slow_submissions(tmp_path / "in", 12)
    output_directory = tmp_path / "out"
    command = build_batch_command(
        submissions_directory, starter_assignment, output_directory, "--jobs=2"
    )
    with subprocess.Popen(command) as process:
        while not count_student_directories(output_directory) and process.poll() is None:
            time.sleep(0.01)
        parent = psutil.Process(process.pid)
        # A forked worker has the command line of `parent`. A sandbox process does not.
        next(child for child in parent.children() if child.cmdline() == parent.cmdline()).kill()
    assert sorted(read_automatic_scores(output_directory).values()) == ["0"] * 4 + ["6"] * 8


@pytest.mark.parametrize(
    "has_thread",
    [
        pytest.param(False, id="single_threaded"),
        pytest.param(True, id="multithreaded", marks=pytest.mark.slow),
    ],
)
def test_workers_are_forked_unless_the_assignment_starts_a_thread(
    starter_assignment, tmp_path, has_thread
):
    # Each process that imports the assignment appends a line to `loads`. A fork does not import it.
    module_source = (
        f"import threading, time\nprint(file=open({str(tmp_path / 'loads')!r}, 'a'), flush=True)\n"
    )
    if has_thread:
        module_source += "threading.Thread(target=time.sleep, args=[60], daemon=True).start()"
    write_tree(starter_assignment, {"rubrics/small/extra.py": module_source})
    submissions_directory = write_slow_submissions(tmp_path / "in", 6)
    run_batch(submissions_directory, starter_assignment, tmp_path / "out", "--jobs=2")
    assert sorted(read_automatic_scores(tmp_path / "out").values()) == ["0"] * 2 + ["6"] * 4
    assert (tmp_path / "loads").read_text().count("\n") == (3 if has_thread else 1)


@pytest.mark.slow
def test_cluster_batch_matches_a_local_batch_when_a_dask_worker_is_killed(
    starter_assignment, tmp_path
):
    import distributed

    submissions_directory = write_slow_submissions(tmp_path / "in", 24)
    baseline_directory, output_directory = tmp_path / "local", tmp_path / "out"
    run_batch(submissions_directory, starter_assignment, baseline_directory, "--seed=1", "--jobs=4")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        port = address.rpartition(":")[2]
        # The sandbox must deny a submission's connection to the scheduler.
        connection_source = f"import socket\nsocket.create_connection(('127.0.0.1', {port}))\n"
        replace_in_file(
            submissions_directory / "s01.py", "import numpy", connection_source + "import numpy"
        )
        worker_options = "--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"
        worker_command = [sys.executable, "-m", "dask", "worker", address, *worker_options]
        workers = [subprocess.Popen(worker_command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=60)
            batch_options = "--seed=1", "--cluster", address
            batch_command = build_batch_command(
                submissions_directory, starter_assignment, output_directory, *batch_options
            )
            with subprocess.Popen(batch_command) as process:
                while count_student_directories(output_directory) < 4 and process.poll() is None:
                    time.sleep(0.01)
                assert all(psutil.Process(worker.pid).children() for worker in workers)
                workers[0].kill()
                assert count_student_directories(output_directory) < 24
        finally:
            for worker in workers:
                worker.terminate()
                worker.wait()
    assert process.returncode == 0
    assert read_gradebook(output_directory) == read_gradebook(baseline_directory)
    [load_problem] = read_result(output_directory, "s01").load_problems
    assert "PermissionError" in load_problem.message


@pytest.mark.slow
def test_batch_saves_completed_results_and_resumes_when_the_dask_scheduler_is_killed(
    starter_assignment, tmp_path
):
    submissions_directory = write_slow_submissions(tmp_path / "in", 30)
    output_directory, scheduler_file = tmp_path / "out", tmp_path / "scheduler.json"
    processes = []

    def start_dask(*arguments):
        options = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
        command = [sys.executable, "-m", "dask", *arguments, *options]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        return processes[-1]

    try:
        scheduler = start_dask("scheduler", "--port=0", "--scheduler-file", scheduler_file)
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        start_dask("worker", address, "--nthreads=1", "--no-nanny")
        batch_command = build_batch_command(
            submissions_directory, starter_assignment, output_directory, "--cluster", address
        )
        batch_process = subprocess.Popen(batch_command, stderr=subprocess.PIPE, text=True)
        processes.append(batch_process)
        wait_until(lambda: count_student_directories(output_directory) >= 3)
        scheduler.kill()
        error_output = batch_process.communicate(timeout=120)[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert batch_process.returncode == 2
    assert f"scheduler at {address} was lost" in error_output
    assert "Traceback" not in error_output
    assert "disk" not in error_output
    statuses = [row["status"] for row in read_gradebook(output_directory).values()]
    saved_count = statuses.count("graded")
    assert saved_count >= 3
    assert statuses.count("not_graded") == 30 - saved_count
    assert f"saved {saved_count} results" in error_output
    assert f"Ran {30 - saved_count} " in run_grader("batch", "--out", output_directory, "--jobs=1")
    assert list(read_automatic_scores(output_directory).values()) == ["0", "6", "6"] * 10
