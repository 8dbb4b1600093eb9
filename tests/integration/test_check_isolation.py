"""Tests that each check starts from the state just after loading, even in a shared process."""

import pytest

from grader.common.limits import Limits
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from tests.support.factories import build_notebook

# Each source defines `step`, whose result depends on the previous calls.
STATEFUL_SOURCES = {
    "global": "count = 0\ndef step():\n    global count\n    count += 1\n    return count",
    "default": "def step(calls=[]):\n    calls.append(1)\n    return len(calls)",
    "function_attribute": "def step():\n    step.n = getattr(step, 'n', 0) + 1\n    return step.n",
    "closure": "def make(calls):\n    return lambda: calls.append(1) or len(calls)\nstep = make([])",
    "class_attribute": "class C: n = 0\ndef step():\n    C.n += 1\n    return C.n",
    "instance": "class C: n = 0\nc = C()\ndef step():\n    c.n += 1\n    return c.n",
    "array": "a = np.zeros(3)\ndef step():\n    a[1] += 1\n    return a[1]",
    "large_array": "a = np.zeros(10**6)\ndef step():\n    a[-1] += 1\n    return a[-1]",
    "random_generator": "rng = np.random.default_rng(0)\ndef step(): return rng.random()",
    "generator": "numbers = (n for n in range(9))\ndef step(): return next(numbers)",
    "cache": "import functools\nf = functools.cache(lambda: [])\n"
    "def step():\n    f().append(1)\n    return len(f())",
    "other_module": "import helper\ndef step():\n    helper.calls.append(1)\n    return len(helper.calls)",
    "late_import": "def step():\n    import helper\n    helper.calls.append(1)\n    return len(helper.calls)",
    "new_file": "def step():\n    with open('log', 'a') as file: file.write('x')\n    return os.path.getsize('log')",
    "submitted_file": "def step():\n    text = open('data.txt').read()\n"
    "    with open('data.txt', 'w') as file: file.write(text[1:] + text[0])\n    return text",
    "deleted_file": "def step():\n    return os.path.exists('data.txt') and not os.remove('data.txt')",
    "file_offset": "file = open('data.txt', 'rb', buffering=0)\ndef step(): return file.read(1)",
    "background_thread": "import threading\nthreading.Timer(600, print).start()\n"
    "def step(calls=[]):\n    calls.append(1)\n    return len(calls)",
    "without_fork": "import sys\nsys.platform = 'darwin'\n"
    "def step(calls=[]):\n    calls.append(1)\n    return len(calls)",
}


def create_executor(sandbox, source):
    files = {
        "a.ipynb": build_notebook("import os, numpy as np", source),
        "helper.py": b"calls = []",
        "data.txt": b"abc",
    }
    return SandboxExecutor(sandbox, Workload(files, {}, ["step"]), Limits())


def call_step_in_new_check(executor, may_share):
    executor.begin_check(may_share)
    execution = executor.call_function("step", [], 10)
    assert execution.error is None
    return execution.value


@pytest.mark.parametrize("state_kind", STATEFUL_SOURCES)
def test_state_is_reset_between_checks_but_not_between_calls(sandbox, state_kind):
    with create_executor(sandbox, STATEFUL_SOURCES[state_kind]) as executor:
        step_results = [
            call_step_in_new_check(executor, may_share) for may_share in (True, True, False, True)
        ]
        assert step_results == [step_results[0]] * 4
        assert executor.call_function("step", [], 10).value != step_results[0]


@pytest.mark.parametrize(
    "setup_source",
    [
        "import matplotlib.pyplot as plt, tqdm\nplt.plot(list(tqdm.tqdm([1])))\nvalue = 1",
        "import dataclasses\n@dataclasses.dataclass\nclass Point:\n    x: int\nvalue = Point(1)",
        "import abc\nclass Base(abc.ABC):\n    @property\n    def x(self): return 1\nvalue = Base()",
        "unused, value = np.zeros(10**6), np.ones((3, 2)).T",
    ],
    ids=["plot", "dataclass", "abstract class", "arrays"],
)
def test_checks_share_a_process_only_when_may_share_is_true(sandbox, setup_source):
    source = (
        f"{setup_source}\nload_id = os.urandom(8)\n"
        "def step(): return (value, load_id, os.getpid())[1:]"
    )
    with create_executor(sandbox, source) as executor:
        first_ids, shared_ids, (exclusive_load_id, exclusive_pid) = (
            call_step_in_new_check(executor, may_share) for may_share in (True, True, False)
        )
    first_load_id, first_pid = first_ids
    assert shared_ids == first_ids
    assert exclusive_load_id == first_load_id  # The submission was not reloaded.
    assert exclusive_pid != first_pid
