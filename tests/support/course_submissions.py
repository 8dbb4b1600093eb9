"""Builds synthetic submissions in the course's layout, from the reference's programs."""

import ast
import io
import sys
import textwrap

from matplotlib import rc_context
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from tests.support.factories import HW1_STATEMENTS, REPOSITORY_ROOT, write_tree
from tests.support.processes import run_subprocess

PROGRAMS_DIRECTORY = REPOSITORY_ROOT / "reference/hw1/programs"
_P3_FUNCTION_NAMES = "least_squares huber_loss huber_gradient gradient_checks gradient_descent"
_P5_FUNCTION_NAMES = """cal_feature_cls add_bias predict cal_error perceptron_step update_pocket train_pocket
    evaluate_test_history audit_training_history"""
REPORT_PAGES = [
    ["Problem 1", "Labels set the two apart."],
    ["Problem 2", "We use the SVD, as in Problem 1."],
    ["Problem 3", "Laplace noise gives the L1 norm.", "", "", "AI collaboration", "I asked why."],
    ["Problem 4", "By Cauchy-Schwarz."],
    ["Problem 5", "The error curves jump."],
    ["", "The decision boundaries differ.", "AI collaboration", "My prediction was wrong."],
]


def build_program_files(*replacements):
    """Return self-contained versions of p3.py and p5.py.

    Each of `replacements` is the source of some definitions, or an `(old_text, new_text)` pair.
    """
    definitions = [textwrap.dedent(item) for item in replacements if isinstance(item, str)]
    files = {}
    for name, functions in (
        ("p3/p3.py", _P3_FUNCTION_NAMES.split()),
        ("p5/p5.py", _P5_FUNCTION_NAMES.split()),
    ):
        overrides = [
            text
            for text in definitions
            if any(f"def {function}(" in text for function in functions)
        ]
        statements = [
            statement
            for statement in HW1_STATEMENTS
            if (header := statement.partition("(")[0])[4:] in functions
            and f"{header}(" not in "".join(overrides)
        ]
        imports = "from __future__ import annotations\nimport numpy as np"
        nodes = ast.parse((PROGRAMS_DIRECTORY / name).read_text()).body[1:]
        script = [ast.unparse(node) for node in nodes if getattr(node, "module", "") != "solution"]
        files[name] = "\n\n".join([imports, *statements, *overrides, *script])
    for old_text, new_text in (item for item in replacements if not isinstance(item, str)):
        assert any(old_text in text for text in files.values())
        files = {name: text.replace(old_text, new_text) for name, text in files.items()}
    return {name: text.encode() for name, text in files.items()}


def collect_program_outputs(files, data, directory):
    """Run each of `files` in `directory` with the files in `data`, and return the files written."""
    data_files = {
        f"{parent}/{name}": content
        for name, content in data.items()
        for parent in ("p3/data", "p5")
    }
    write_tree(directory, files | data_files)
    for name in files:
        run_subprocess(
            sys.executable,
            directory / name,
            env={"MPLBACKEND": "agg", "HOME": str(directory.parent)},
        )
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.glob("*/outputs/*")
    }


def build_pdf(pages, heading_size=16, is_scan=False):
    """Return a PDF. Each of `pages` is a list of lines, of which the first is a heading."""
    file = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}), PdfPages(file) as document:
        for lines in pages:
            page = Figure((8.3, 11.7))
            for i, line in enumerate([] if is_scan else lines):
                page.text(0.1, 0.92 - 0.1 * i, line, size=11 if i else heading_size)
            document.savefig(page)
    return file.getvalue()
