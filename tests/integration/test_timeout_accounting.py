"""Tests that timeouts count running and sleeping, but not suspension or waiting for a CPU."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from filelock import FileLock

from grader.common.limits import Limits
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from tests.support.factories import CORRECT_MSE_SOURCE, write_tree
from tests.support.processes import build_batch_command
from tests.support.results import read_gradebook
from tests.support.starter_paths import RUBRIC_PATH

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's process names")
# The first call sets the process name (PR_SET_NAME), so that a test can detect when to suspend it.
BUSY_LOOP_SOURCE = """
import ctypes, time
def work(seconds=0.7, done=[]):
    if not done:
        done.append(ctypes.CDLL(None).prctl(15, b"at-work"))
        end = time.process_time() + seconds
        while time.process_time() < end: pass
    return 0
"""
SOURCE_BY_BUSY_PHASE = {
    "function call": BUSY_LOOP_SOURCE + CORRECT_MSE_SOURCE.replace("return", "return work() +"),
    "top-level statement": BUSY_LOOP_SOURCE
    + "ZERO = work()\n"
    + CORRECT_MSE_SOURCE.replace("return", "return ZERO +"),
}


@pytest.fixture(autouse=True)
def exclusive_lock(tmp_path_factory):
    """Serialize these tests, since one's CPU load would exhaust another's `submission_seconds`."""
    with FileLock(tmp_path_factory.getbasetemp().parent / "clock.lock"):
        yield


def wait_for_busy_loop(batch_process):
    """Wait until BUSY_LOOP_SOURCE is running, and return `batch_process` and its descendants."""
    while batch_process.poll() is None:
        for process in batch_process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if process.name() == "at-work":
                    return [batch_process, *batch_process.children(recursive=True)]
        time.sleep(0.02)
    pytest.fail("`grader batch` exited before any process was named 'at-work'")


@pytest.mark.parametrize("busy_phase", SOURCE_BY_BUSY_PHASE)
@pytest.mark.parametrize("stop_method", ["SIGTSTP to the group", "SIGSTOP to every process"])
@pytest.mark.slow
def test_suspended_time_does_not_count_toward_timeouts(
    starter_assignment, tmp_path, stop_method, busy_phase
):
    """Emulate Ctrl-Z with SIGTSTP, and system suspend with SIGSTOP."""
    with (starter_assignment / RUBRIC_PATH).open("a") as rubric_file:
        rubric_file.write(
            "\n[limits]\ncall_seconds = 2\nstatement_seconds = 2\nsubmission_seconds = 8\n"
        )
    input_directory = write_tree(tmp_path / "in", {"ann.py": SOURCE_BY_BUSY_PHASE[busy_phase]})
    output_directory = tmp_path / "out"
    command = build_batch_command(input_directory, starter_assignment, output_directory)
    with psutil.Popen(command, process_group=0, stdout=subprocess.DEVNULL) as batch_process:
        processes = wait_for_busy_loop(batch_process)
        if stop_method == "SIGTSTP to the group":
            os.killpg(batch_process.pid, signal.SIGTSTP)
        else:
            for process in processes:
                process.suspend()
        time.sleep(8.5)
        was_stopped = batch_process.status() == psutil.STATUS_STOPPED
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
    assert was_stopped
    gradebook_row = read_gradebook(output_directory)["ann"]
    assert (gradebook_row["automatic"], gradebook_row["notes"]) == ("6", "")


@pytest.mark.slow
def test_cpu_contention_does_not_count_toward_the_call_timeout(sandbox):
    load_command = [sys.executable, "-c", "while True: pass"]
    workload = Workload({"a.py": BUSY_LOOP_SOURCE.encode()}, {}, ["work"])
    with SandboxExecutor(sandbox, workload, Limits()) as executor:
        load_processes = [
            subprocess.Popen(load_command, start_new_session=True)
            for _ in range(6 * os.cpu_count())
        ]
        try:
            execution = executor.call_function("work", [1.0], 1.5)
        finally:
            for process in load_processes:
                process.kill()
                process.wait()
    assert (execution.error, execution.value) == (None, 0)


@pytest.mark.parametrize(
    "function_body",
    ["time.sleep(99)", "while True: time.sleep(0.001)", "while True: pass"],
    ids=["long sleep", "repeated short sleeps", "busy loop"],
)
def test_sleeping_and_computing_both_count_toward_the_call_timeout(sandbox, function_body):
    files = {"a.py": f"import time\ndef idle():\n    {function_body}".encode()}
    with SandboxExecutor(sandbox, Workload(files, {}, ["idle"]), Limits()) as executor:
        error = executor.call_function("idle", [], 0.4).error
    assert (error.limit, error.frames[-1].line) == ("call", 3)
