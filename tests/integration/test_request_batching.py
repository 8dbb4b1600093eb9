"""Tests that sending several scripts in one request does not change their results."""

import pytest

from grader.common.limits import Limits
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from grader.execution.script import Script
from tests.support.markers import mark_case_slow

# `f` returns the number of calls in its process, so a result of 1 indicates a new process.
CALL_COUNTER_SOURCE = b"""
import os, time
calls = []
def f(what, give=None):
    calls.append(what)
    if what == "exit": os._exit(0)
    if what == "raise": raise ValueError
    if what == "nap": time.sleep(0.3)
    while what == "hang": pass
    if what == "big": return bytes(600_000), len(calls)
    return give() if give else len(calls)
def g(): return 0
"""


def create_executor(sandbox, **limits):
    workload = Workload({"a.py": CALL_COUNTER_SOURCE}, {}, ["f", "g"])
    return SandboxExecutor(sandbox, workload, Limits(**limits))


def summarize_execution(execution):
    """Return the value of `execution`, or else its limit, its exception type or "crashed"."""
    if error := execution.error:
        return error.limit or error.exception_type or "crashed"
    return execution.value


@pytest.mark.parametrize(
    ("call_arguments", "expected"),
    [
        (["a"] * 40, list(range(1, 41))),
        (["a", "raise", "a"], [1, "ValueError", 3]),
        (["a", "exit", "a", "a"], [1, "crashed", 1, 2]),
        (["a", "hang", "a"], [1, "call", 1]),
        mark_case_slow(["nap"] * 4, [1, 2, 3, 4]),
        (["a", ("a", lambda: 9), "a", "x" * 2_000_000, "a"], [1, 9, 3, 4, 5]),
    ],
    ids=[
        "several batches",
        "exception",
        "crash",
        "infinite loop",
        "timeout applies per script",
        "callback and large input",
    ],
)
def test_batched_scripts_return_the_same_results_as_individual_scripts(
    sandbox, call_arguments, expected
):
    scripts = [
        Script.from_call("f", arguments if isinstance(arguments, tuple) else [arguments])
        for arguments in call_arguments
    ]
    with create_executor(sandbox) as batch_executor, create_executor(sandbox) as serial_executor:
        assert batch_executor.call_function("g", [], 1).value == 0
        batched_executions = batch_executor.execute_scripts(scripts, 0.8)
        assert list(map(summarize_execution, batched_executions)) == expected
        serial_executions = [serial_executor.execute_script(script, 0.8) for script in scripts]
        assert list(map(summarize_execution, serial_executions)) == expected


def test_new_call_runs_after_the_pending_scripts_of_a_batch(sandbox):
    with create_executor(sandbox) as executor:
        executions = executor.execute_scripts(
            [Script.from_call("f", [action]) for action in ("a", "a", "exit", "a")], 5
        )
        assert summarize_execution(next(executions)) == 1
        # The third script has crashed by now, so this call runs in a new process.
        assert summarize_execution(executor.call_function("f", ["a"], 5)) == 1
        assert list(map(summarize_execution, executions)) == [2, "crashed", 2]


def test_pending_results_beyond_the_answer_limit_are_recomputed_instead_of_buffered(sandbox):
    with create_executor(sandbox, answer_mb=1) as executor:
        executions = executor.execute_scripts([Script.from_call("f", ["big"])] * 5, 5)
        assert next(executions).value[1] == 1
        # This call starts a new process, which then runs the last two scripts.
        assert summarize_execution(executor.call_function("f", ["a"], 5)) == 1
        assert [execution.value[1] for execution in executions] == [2, 3, 2, 3]


def test_pending_scripts_fail_after_the_submission_timeout(sandbox):
    with create_executor(sandbox, submission_seconds=0.2) as executor:
        executions = executor.execute_scripts([Script.from_call("f", ["nap"])] * 3, 5)
        assert list(map(summarize_execution, executions)) == [1, "submission", "submission"]
