"""Tests `grader.notebook.check` and `grader.notebook.debug` in a real Jupyter kernel."""

import json
import re

import pytest

from tests.support.factories import (
    MEAN_GRADIENT_SOURCE,
    build_markdown_cell,
    build_notebook,
    write_tree,
)
from tests.support.kit_driver import save_notebook, start_kernel
from tests.support.markers import mark_case_slow, mark_other_cases_slow

pytestmark = pytest.mark.extended


@pytest.mark.slow
def test_check_resolves_function_aliases_and_monkey_patched_modules(kit_directory):
    correct_source = MEAN_GRADIENT_SOURCE.replace(" / len(y)", " * np.mine").replace(
        "huber_gradient", "second_try"
    )
    with start_kernel(kit_directory) as kernel:
        kernel.run_cell(
            f"import numpy as np\nnp.mine = 1\n{MEAN_GRADIENT_SOURCE}\n{correct_source}\n"
            "huber_gradient = second_try"
        )
        output = kernel.run_cell("from grader.notebook import *\ncheck('huber_gradient')")
        assert "1 of 1 public checks passed" in output
        kernel.run_cell("concepts = {'a': 1}")
        assert kernel.run_cell("check(concepts)") == kernel.run_cell("check('concepts')")


@pytest.mark.slow
def test_check_replays_only_the_required_statements_of_the_kernel_history(kit_directory):
    with start_kernel(kit_directory) as kernel:
        kernel.run_cell("import nunpy as np")
        kernel.run_cell("import numpy as np\nX = 1 / 0")
        kernel.run_cell("def huber_gradient(theta, X, y, mu:\n    pass")
        for _ in range(4):
            kernel.run_cell("print('go\\n', end='')\nwhile True: pass", is_interrupted=True)
        kernel.run_cell("SCALE = 2\nSCALE = SCALE / 2\nraise SystemError('an experiment')")
        kernel.run_cell(f"# the gradient\n{MEAN_GRADIENT_SOURCE} * SCALE")
        output = kernel.run_cell("from grader.notebook import *\ncheck('huber_gradient')")
        assert "a sum, not a mean" in output
        assert "In [9], line 3: return X.T" in output
        assert "Skipped" not in output
        assert "Error" not in output.replace("NotImplementedError", "")
        assert "last ran: `SCALE` from In [8], `huber_gradient` from In [9]." in output

        output = kernel.run_cell("debug('huber_gradient')", stdin_lines=["p locals()", "c"])
        assert "'mu': " in output

        kernel.run_cell("def huber_loss(theta, X, y, mu): return 0")
        correct_source = MEAN_GRADIENT_SOURCE.replace(" / len(y)", "")
        kernel.run_cell(correct_source)
        save_notebook(
            kit_directory / "hw1.ipynb",
            json.loads(build_notebook("import numpy as np", correct_source))["cells"],
        )
        output = kernel.run_cell("check('huber_gradient')")
        assert "1 of 1 public checks passed" in output
        assert "last ran: `huber_loss` from In [12]." in output
        assert "1 of 2 public checks passed" in kernel.run_cell("check(part='huber_gradient')")

        output = kernel.run_cell("check('rigde')")
        assert output.startswith("There is no file, function or part named")


@pytest.mark.parametrize(
    "first_cell",
    ["", mark_case_slow("%cd ..")],
    ids=["initial working directory", "changed working directory"],
)
def test_check_reports_cell_locations_for_a_notebook_in_a_subdirectory(kit_directory, first_cell):
    cells = build_markdown_cell("# Mine"), "import numpy as np", "unused = 1", MEAN_GRADIENT_SOURCE
    write_tree(kit_directory, {"work/hw1.ipynb": build_notebook(*cells)})
    with start_kernel(kit_directory / "work") as kernel:
        kernel.run_cell(first_cell)
        output = kernel.run_cell("from grader.notebook import check\ncheck('huber_gradient')")
        assert "work/hw1.ipynb, cell 4, line 2: return X.T" in output
        assert "Note" not in output

        kernel.run_cell(f"# again\n{MEAN_GRADIENT_SOURCE} * 2")
        output = kernel.run_cell("check('huber_gradient')")
        assert re.search(r"In \[\d\], line 3: return X.T", output)
        assert "The saved work/hw1.ipynb is what gets graded" in output


@pytest.mark.slow
def test_check_preserves_cell_numbers_of_two_notebooks_with_the_same_name(kit_directory):
    notebooks = {
        "hw1.ipynb": build_notebook(
            build_markdown_cell("# Mine"), "import numpy as np", MEAN_GRADIENT_SOURCE
        ),
        "more/hw1.ipynb": build_notebook(f"{MEAN_GRADIENT_SOURCE} * 2"),
    }
    write_tree(kit_directory, notebooks)
    with start_kernel(kit_directory) as kernel:
        output = kernel.run_cell("from grader.notebook import check\ncheck('huber_gradient')")
    assert "Graded: hw1.ipynb, cell 3, line 1. Not graded: more/hw1.ipynb, cell 1, line 1" in output


# This gradient is correct only if the global `K` is 1.
SCALED_GRADIENT_SOURCE = MEAN_GRADIENT_SOURCE.replace(" / len(y)", " * K")
# Each value is (the saved cells, their indices in execution order, whether grading passes).
SAVED_NOTEBOOK_CASES = {
    "call defines a global": (["def start():\n global K\n K = 1", "start()"], [0, 1], True),
    "call mutates a dict": (["C = {}", "def f(): C[0] = 1", "f()", "K = C[0]"], [0, 1, 2, 3], True),
    "unexecuted call rebinds a global": (
        ["K = 1", "def f():\n global K\n K = 7", "f()"],
        [0, 1],
        False,
    ),
    "random seed": (["np.random.seed(42)", "K = float(np.random.rand() < 0.4)"], [0, 1], True),
    "last output variable": (["3 - 2", "K = _"], [0, 1], True),
    "environment variable": (
        ["import os", "%env SCALE=1", "K = int(os.environ['SCALE'])"],
        [0, 1, 2],
        True,
    ),
    "file written by a cell": (["np.save('k.npy', 1)", "K = np.load('k.npy')"], [0, 1], True),
    "out-of-order execution": (["S = 2", "K = S", "S = 1"], [0, 1, 2, 1], False),
}


@pytest.mark.parametrize(
    "case_name", mark_other_cases_slow(SAVED_NOTEBOOK_CASES, "out-of-order execution")
)
def test_check_of_a_saved_notebook_agrees_with_grading(kit_directory, grade_files, case_name):
    cells, execution_order, should_pass = SAVED_NOTEBOOK_CASES[case_name]
    initial_cells = "import numpy as np", SCALED_GRADIENT_SOURCE
    files = {"hw1.ipynb": build_notebook(*initial_cells, *cells)}
    write_tree(kit_directory, files)
    with start_kernel(kit_directory) as kernel:
        for source in *initial_cells, *(cells[index] for index in execution_order):
            kernel.run_cell(source)
        output = kernel.run_cell("from grader.notebook import check\ncheck(huber_gradient)")
    assert ("1 of 1 public checks passed" in output) == should_pass
    assert "saved" not in output

    checks = grade_files(files).checks()
    outcomes = {check.outcome for check in checks if check.function == "huber_gradient"}
    assert (outcomes == {"passed"}) == should_pass
