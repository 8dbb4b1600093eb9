"""Tests that loading matches a top-to-bottom Jupyter run, and that check order has no effect."""

import json
import random
from dataclasses import replace

import nbformat
import pytest
from nbclient import NotebookClient

from grader.common.limits import Limits
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from grader.grading import grade_submission
from grader.judge.case_suite import CaseSuite
from tests.support.case_suites import load_case_suite
from tests.support.factories import build_hw1_module, build_notebook
from tests.support.markers import mark_case_slow

pytestmark = pytest.mark.extended

SETUP_CELL = """
import asyncio, random
import numpy as np
np.random.seed(3)
random.seed(4)
class Config:
    power = 1
log, number = [], 1
open("state.txt", "w").write("0")
def configure(config, power):
    config.power = power
def step(value, calls=[]):
    calls.append(value)
    return len(calls) + Config.power
def increment():
    global number
    number += 1
def get_state():
    return [log, number, Config.power, step(0), open("state.txt").read()]
"""
# `{n}` is a random integer. Each entry is one or more consecutive cells.
CELL_TEMPLATES = [
    ["np.random.seed({n})"],
    ["log.append(np.random.rand())\nlog.append(np.random.rand())"],
    ["random.seed({n})\nlog.append(random.random())"],
    ["log.append(random.randrange(99))"],
    ["configure(Config, {n})"],
    ["step({n})"],
    ["number = step(number)"],
    ["increment()"],
    ["Config.power += {n}"],
    ["%time number += step({n})"],
    ["%%time\nnumber *= 2\nlog.append(number)"],
    ["%timeit -n {n} -r 1 increment()"],
    ["%%capture\nprint({n})\nincrement()"],
    ["%env SCALE={n}", "import os\nlog.append(os.environ['SCALE'])"],
    ["%%writefile state.txt\n{n}"],
    ["with open('state.txt', 'a') as file:\n    file.write(str(step({n})))"],
    ["np.save('array.npy', [step({n})])", "log.append(int(np.load('array.npy')[0]))"],
    ["number = await asyncio.sleep(0, number + {n})"],
    ["task = asyncio.ensure_future(asyncio.sleep(0, {n}))", "log.append(await task)"],
    ["number + {n}", "log.append(_)"],
    ["{n}", "number + 100;", "log.append(_)"],
    ["{n}", "{n} + 1", "log.append([_, __, sorted(Out)])"],
    ["import matplotlib.pyplot as plt\nplt.plot([step({n})]);"],
    ["increment()\n1 / 0"],
]


def generate_cells(seed, template_count=40):
    """Return SETUP_CELL, followed by the cells of `template_count` random CELL_TEMPLATES."""
    generator = random.Random(seed)
    templates = generator.choices(CELL_TEMPLATES, k=template_count)
    cells = (
        cell.format(n=generator.randrange(2, 50)) for template in templates for cell in template
    )
    return [SETUP_CELL, *cells]


def compute_state_with_nbclient(cells, working_directory):
    """Execute `cells` in a new Jupyter kernel, and return the value of `get_state()`."""
    cells = [*cells, "import json; print(json.dumps(get_state()))"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=300, allow_errors=True).execute(cwd=str(working_directory))
    return json.loads(notebook.cells[-1].outputs[0].text)


@pytest.mark.parametrize("seed", [0, 1, *map(mark_case_slow, range(2, 6))], ids="seed={}".format)
def test_loaded_notebook_state_equals_the_state_computed_by_nbclient(sandbox, tmp_path, seed):
    cells = generate_cells(seed)
    workload = Workload({"a.ipynb": build_notebook(*cells)}, {}, ["get_state"])
    with SandboxExecutor(sandbox, workload, Limits()) as executor:
        executor.begin_check()
        actual_state = executor.call_function("get_state", [], timeout=10).value
    assert actual_state == compute_state_with_nbclient(cells, tmp_path)


# Each function keeps state between calls, mutates shared state, or depends on such a mutation.
STATEFUL_FUNCTIONS = [
    """
    def ridge(X, y, lam, calls=[]):
        calls.append(lam)
        solution = np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)
        return solution + (len(calls) > 14)
    """,
    """
    def matrix_rank(X):
        global has_ranked
        has_ranked = True
        np.seterr(all="raise")
        return np.linalg.matrix_rank(X)
    """,
    """
    def add_bias(features):
        return np.insert(features, 0, has_ranked, axis=1)
    """,
    """
    def margin(theta, X, y):
        np.float64(1) / 0
        open("margin.txt", "w").close()
        return np.min(y * (X @ theta))
    """,
    """
    def null_space(X):
        assert os.path.exists("margin.txt")
        return scipy.linalg.null_space(X)
    """,
]


def shuffle_checks(suite, seed):
    """Return a copy of `suite` whose checks are in a random order determined by `seed`."""
    checks = list(suite.assignment.checks.items())
    random.Random(seed).shuffle(checks)
    return CaseSuite(replace(suite.assignment, checks=dict(checks)), suite.data, suite.seed)


@pytest.mark.parametrize(
    "thread_statement",
    ["", mark_case_slow("threading.Timer(600, print).start()")],
    ids=["single thread", "background thread"],
)
def test_outcomes_are_independent_of_check_order(sandbox, thread_statement):
    suite = load_case_suite("hw1", seed=1)
    files = {
        "hw1.py": build_hw1_module(
            *STATEFUL_FUNCTIONS, after=f"import os, scipy.linalg, threading\n{thread_statement}"
        )
    }
    function_names = ["ridge", "matrix_rank", "add_bias", "margin", "null_space"]
    results = (
        grade_submission(shuffle_checks(suite, seed), sandbox, "a", files, function_names)
        for seed in range(4)
    )
    first_outcomes, *other_outcome_sets = (
        {(check.function, check.id, check.outcome) for check in result.checks()}
        for result in results
    )
    assert other_outcome_sets == [first_outcomes] * 3
    failed_functions = {function for function, _, outcome in first_outcomes if outcome.is_failure}
    assert {"add_bias", "null_space"} <= failed_functions
    assert not failed_functions & {"margin", "matrix_rank"}
