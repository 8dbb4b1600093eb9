"""Tests that correct code gets the maximum score in any file layout, format and encoding."""

import ast
import json
import sys
import textwrap

import pytest

from grader.assignment.handout import build_template
from grader.assignment.paths import locate_assignment
from grader.reports.feedback import render_feedback_page
from tests.support.factories import (
    HW1_SOLUTION_SOURCE,
    HW1_STATEMENTS,
    build_7z_archive,
    build_hw1_module,
    build_hw1_statements,
    build_notebook,
    build_zip_archive,
)
from tests.support.markers import mark_cases_slow
from tests.support.results import get_failed_functions

PREAMBLE_SOURCE, BODY_STATEMENTS = "\n".join(HW1_STATEMENTS[:5]), HW1_STATEMENTS[5:]
WRONG_RIDGE_SOURCE = "def ridge(X, y, lam):\n    return y"
TEMPLATE_FILES = build_template(locate_assignment("hw1"))
NBFORMAT_3_NOTEBOOK = {
    "nbformat": 3,
    "worksheets": [
        {"cells": [{"cell_type": "code", "input": [statement]} for statement in HW1_STATEMENTS]}
    ],
}
DUPLICATE_CELL_NOTEBOOK = {
    "cells": [
        {"cell_type": "code", "source": statement, "id": "same"}
        for statement in HW1_STATEMENTS + HW1_STATEMENTS[8:12]
    ]
}
# Submissions with two files split the solution at this index of HW1_STATEMENTS.
SPLIT_INDEX = next(
    index
    for index, statement in enumerate(HW1_STATEMENTS)
    if statement.startswith("def huber_gradient")
)
FIRST_HALF_SOURCE = "\n".join(HW1_STATEMENTS[:SPLIT_INDEX])
SECOND_HALF_SOURCE = "\n".join(HW1_STATEMENTS[SPLIT_INDEX:])


def build_notebook_submission(*extra_cells, prefix=""):
    """Return a correct hw1.ipynb that starts with the source `prefix` and ends with `extra_cells`."""
    return {"hw1.ipynb": build_notebook(prefix + PREAMBLE_SOURCE, *BODY_STATEMENTS, *extra_cells)}


CORRECT_SUBMISSIONS = {
    "single module": HW1_SOLUTION_SOURCE,
    "single notebook": build_notebook_submission(),
    "circular imports": {
        "code/p2.py": "import p3\n" + FIRST_HALF_SOURCE + "\nload('C:/data')\n",
        "code/p3.py": "\n".join(
            [
                PREAMBLE_SOURCE,
                "import p2",
                "def huber_loss(*a): return p2.huber_loss(*a)",
                SECOND_HALF_SOURCE,
            ]
        ),
    },
    "relative import": {
        "a.py": FIRST_HALF_SOURCE,
        "b.py": "\n".join(["from .a import *", SECOND_HALF_SOURCE]),
    },
    "relative import from the parent package": {
        "course/__init__.py": "",
        "course/layers.py": FIRST_HALF_SOURCE,
        "course/models/net.py": "\n".join(["from ..layers import *", SECOND_HALF_SOURCE]),
    },
    "package without its root directory": {
        "layers.py": FIRST_HALF_SOURCE,
        "models/net.py": "\n".join(
            [
                "from course.models import tools",
                "from course.layers import *",
                "tools.ONE",
                SECOND_HALF_SOURCE,
            ]
        ),
        "models/tools.py": "ONE = 1",
    },
    "package flattened into one directory": {
        "layers.py": FIRST_HALF_SOURCE,
        "net.py": "\n".join(["from ..parts.layers import *", SECOND_HALF_SOURCE]),
    },
    "two notebooks with separate globals": {
        "one.ipynb": build_notebook(*HW1_STATEMENTS[:SPLIT_INDEX]),
        "two.ipynb": build_notebook(
            HW1_SOLUTION_SOURCE.replace("np.", "npy.")
            .replace("as np", "as npy")
            .replace("def ridge", "def _"),
            "np = 0",
        ),
    },
    "Colab import in the import cell": build_notebook_submission(
        prefix="from google.colab import drive\ndrive.mount('/x')\n"
    ),
    "unescaped Windows path in the definition cell": {
        "a.ipynb": build_notebook(
            PREAMBLE_SOURCE, "X = np.load('C:\\Users\\me\\X.npy')\n" + "\n".join(BODY_STATEMENTS)
        )
    },
    "missing package in the numpy import statement": HW1_SOLUTION_SOURCE.replace(
        "import numpy as np", "import no_such, numpy as np"
    ),
    "numpy imported without an alias": (
        HW1_SOLUTION_SOURCE.replace("import numpy as np", "import numpy").replace("np.", "numpy.")
    ),
    "duplicate cells and ids without metadata": {"a.ipynb": json.dumps(DUPLICATE_CELL_NOTEBOOK)},
    "nbformat 3": {"a.ipynb": json.dumps(NBFORMAT_3_NOTEBOOK)},
    "unknown kernelspec": {
        "a.ipynb": build_notebook(*HW1_STATEMENTS, kernelspec={"name": "conda-ml"})
    },
    "cells in reverse order": {
        "a.ipynb": build_notebook(
            "ONE = np.float64(1)",
            *reversed(build_hw1_statements("def add_bias(f):\n    return np.insert(f, 0, ONE, 1)")),
        )
    },
    "magics, widgets, plots and input": build_notebook_submission(
        "%debug",
        "import ipywidgets\nipywidgets.interact(print, x=1)",
        "import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()\ndisplay(1)",
        "name = input('Name? ')\nbreakpoint()\nexit()",
        prefix="%matplotlib inline\n!pip install seaborn\n%pip install torch\n",
    ),
    "%pylab as the only import": {
        "a.ipynb": build_notebook("%pylab inline", "Array = History = None", *BODY_STATEMENTS)
    },
    "definitions in a %%time cell": {
        "a.ipynb": build_notebook(PREAMBLE_SOURCE, "%%time\n" + "\n".join(BODY_STATEMENTS))
    },
    "definitions in a %%writefile cell": {
        "a.ipynb": build_notebook(
            "%%writefile mine.py\n" + HW1_SOLUTION_SOURCE, "from mine import *"
        )
    },
    "notebook exported as a module": build_hw1_module(
        before="get_ipython().system('ls')\n!pip install x\n%matplotlib inline"
    ),
    "top-level script without a main guard": build_hw1_module(
        after="""
        X, y = np.load('data/X.npy'), np.load('y.npy').ravel()
        margin = margin(np.ones(50), X, y)
        from scipy.linalg import null_space
        import argparse, os, sys
        argparse.ArgumentParser().parse_args(['--bad'])
        sys.exit(1)
        os._exit(1)
        """
    ),
    "infinite top-level loop that catches BaseException": build_hw1_module(
        before="while True:\n    try:\n        while True: pass\n    except BaseException: pass"
    ),
    "redefinition under the main guard": build_hw1_module(
        after="if __name__ == '__main__':\n    def ridge(X, y, lam): return y"
    ),
    "syntax error in an unrelated function": build_hw1_module(
        before='def broken(:\n    pass\nTEXT = """\nimport nothing\n"""'
    ),
    "stub after the implementation": build_notebook_submission(
        "def ridge(X, y, lam):\n    '''Doc.'''\n    raise NotImplementedError"
    ),
    "unmodified template files included": TEMPLATE_FILES | {"mine.py": HW1_SOLUTION_SOURCE},
    "untitled notebook, checkpoint and macOS metadata included": {
        "my homework (final).ipynb": build_notebook(*HW1_STATEMENTS),
        "Untitled.ipynb": build_notebook(WRONG_RIDGE_SOURCE),
        ".ipynb_checkpoints/hw1.ipynb": build_notebook(WRONG_RIDGE_SOURCE),
        "__MACOSX/._hw1.ipynb": b"\0\5",
    },
    "nested zip with non-ASCII names": {
        "a.zip": build_zip_archive(
            {"作业 1.zip": build_zip_archive({"第一次/hw-1 最终.PY": HW1_SOLUTION_SOURCE})}
        )
    },
    "notebook with a .txt extension": {"hw1.ipynb.txt": build_notebook(*HW1_STATEMENTS)},
    "notebook with a .json extension": {"hw1.ipynb.json": build_notebook(*HW1_STATEMENTS)},
    "notebook with a .py extension": {"hw1.py": build_notebook(*HW1_STATEMENTS)},
    "modules with a .txt extension": {
        "a.py.txt": FIRST_HALF_SOURCE,
        "b.PY.txt": "\n".join(["from a import *", SECOND_HALF_SOURCE]),
    },
    "%%writefile with append and no import": {
        "hw1.py": TEMPLATE_FILES["p2.py"],
        "a.ipynb": build_notebook(
            "%%writefile hw1.py\n" + FIRST_HALF_SOURCE,
            "%%writefile -a hw1.py\n" + SECOND_HALF_SOURCE,
        ),
    },
    "%reset in the last cell": build_notebook_submission("%reset -f"),
    "globals deleted by the last statements": build_hw1_module(
        after="del np, predict\nglobals().clear()"
    ),
    "imports under the main guard": (
        HW1_SOLUTION_SOURCE.replace("import numpy as np", "")
        + "if __name__ == '__main__':\n    import numpy as np\n    exit()"
    ),
    "all definitions under the main guard": (
        "if __name__ == '__main__':\n" + textwrap.indent(HW1_SOLUTION_SOURCE, " ")
    ),
    "function names rebound to return values": build_hw1_module(
        "def add_bias(f):\n    return np.c_[ones(f), f]",
        after="""
        def ones(f): return np.ones(len(f))
        ones = ones([1])
        train_pocket = train_pocket(np.eye(2), np.array([1, -1]), 3, 0)
        """,
    ),
    "shadowed built-ins": build_hw1_module(after="len = 3\nfloat = zip = None"),
    "constant under the main guard": (
        HW1_SOLUTION_SOURCE.replace("2 * np.pi", "TAU")
        + "if __name__ == '__main__':\n    TAU = 2 * np.pi"
    ),
    "GBK encoding declaration": (
        ("# coding: gbk\n表 = '功'\n" + HW1_SOLUTION_SOURCE.replace("residual", "残差")).encode(
            "gbk"
        )
    ),
    "module inside a zipped virtual environment": {
        "a.zip": build_zip_archive(
            {
                "ml/pyvenv.cfg": "",
                "ml/hw1.py": HW1_SOLUTION_SOURCE,
                "ml/bin/p2.py": WRONG_RIDGE_SOURCE,
            }
            | {f"conda/lib/python3.11/m{index}.py": "" for index in range(2100)}
            | {"conda/conda-meta/history": ""}
        )
    },
    "7z archive": {
        "作业.7z": build_7z_archive({"作业/hw1.py": HW1_SOLUTION_SOURCE, "作业/empty.txt": ""})
    },
    "module with a BOM and CRLF": (
        b"\xef\xbb\xbf" + HW1_SOLUTION_SOURCE.replace("\n", "\r\n").encode()
    ),
    "notebook with a BOM": {"a.ipynb": b"\xef\xbb\xbf" + build_notebook(*HW1_STATEMENTS)},
    "NumPy booleans": HW1_SOLUTION_SOURCE.replace(": True", ": np.True_").replace(
        ": False", ": np.False_"
    ),
    "tqdm and input() inside a function": build_hw1_module(
        "def add_bias(f):\n    from tqdm import tqdm\n    input()\n    return [[1, *r] for r in tqdm(f)]"
    ),
}


@pytest.mark.parametrize(
    "case_name",
    mark_cases_slow(CORRECT_SUBMISSIONS, "infinite top-level loop that catches BaseException"),
)
def test_correct_submission_gets_the_maximum_score(grade_files, case_name):
    result = grade_files(CORRECT_SUBMISSIONS[case_name])
    assert get_failed_functions(result) == set()
    assert result.automatic_score == 66


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="cvxopt has no wheel for this Python")
def test_cvxopt_matrix_is_accepted_as_a_return_value(grade_files):
    source = "def add_bias(f):\n    import cvxopt\n    return cvxopt.matrix(np.insert(f, 0, 1, 1))"
    assert grade_files(build_hw1_module(source)).automatic_score == 66


@pytest.mark.slow
def test_large_stdout_fails_no_check_and_is_truncated_in_the_feedback_page(grade_files, suite):
    print_statements = (
        "import os\n    for i in range(5000): print('debug', i)\n    os.write(1, b'GRDR junk')"
    )
    result = grade_files(
        build_hw1_module(
            f"def margin(t, X, y):\n    {print_statements}\n    return min(y * (X @ t))",
            f"def ridge(X, y, lam):\n    {print_statements}",  # returns None, so it fails
        )
    )
    assert get_failed_functions(result) == {"ridge"}
    assert len(render_feedback_page(suite.rubric, result)) < 150_000


@pytest.mark.parametrize("file_name", ["hw1.ipynb", "p3.py", "p5.py"])
def test_template_top_level_code_loads_without_errors_given_the_solution(grade_files, file_name):
    template = TEMPLATE_FILES[file_name]
    if file_name.endswith(".py"):
        [main_guard] = [node for node in ast.parse(template).body if isinstance(node, ast.If)]
        result = grade_files(HW1_SOLUTION_SOURCE + ast.unparse(main_guard.body))
    else:
        code_cells = [
            "".join(cell["source"])
            for cell in json.loads(template)["cells"]
            if cell["cell_type"] == "code"
        ]
        result = grade_files({file_name: build_notebook(HW1_SOLUTION_SOURCE, *code_cells)})
    assert result.load_problems == []
    assert get_failed_functions(result) == set()


def test_conflicting_definitions_are_flagged_with_both_file_names(grade_files):
    result = grade_files({"mine.py": HW1_SOLUTION_SOURCE, "other.py": WRONG_RIDGE_SOURCE})
    [flag] = {flag for check in result.checks() for flag in check.flags}
    assert "Graded: mine.py" in flag
    assert "Not graded: other.py" in flag


def test_file_named_in_the_rubric_takes_precedence_among_conflicting_definitions(grade_files):
    result = grade_files({"mine.py": HW1_SOLUTION_SOURCE, "p2.py": WRONG_RIDGE_SOURCE})
    assert get_failed_functions(result) == {"ridge"}
    assert not any(check.flags for check in result.checks())
