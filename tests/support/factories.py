"""Sample source code, and builders of synthetic submissions."""

import ast
import io
import json
import textwrap
import zipfile
from pathlib import Path

import py7zr

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
COURSE_DATA_DIRECTORY = REPOSITORY_ROOT.parent / "shared" / "data" / "dda5001"
HW1_SOLUTION_SOURCE = (REPOSITORY_ROOT / "reference" / "hw1" / "solution.py").read_text(
    encoding="utf-8"
)
# The source of each top-level statement of the solution.
HW1_STATEMENTS = [ast.unparse(node) for node in ast.parse(HW1_SOLUTION_SOURCE).body]
# A known mistake in hw1: the handout asks for a sum.
MEAN_GRADIENT_SOURCE = (
    "def huber_gradient(theta, X, y, mu):\n"
    "    return X.T @ np.clip((X @ theta - y) / mu, -1, 1) / len(y)"
)
FAULT_MARKER = "  # here"  # Ends the line that fault localization must report.

# For the assignment that `grader new` writes.
CORRECT_MSE_SOURCE = (
    "import numpy as np\ndef mean_squared_error(theta, X, y):\n"
    "    return np.mean((X @ theta - y) ** 2)\n"
)
SUMMED_MSE_SOURCE = CORRECT_MSE_SOURCE.replace("np.mean", "np.sum")


def build_hw1_statements(*replacements):
    """Return HW1_STATEMENTS, with each of `replacements` instead of the function of its name."""
    texts = [textwrap.dedent(source).strip() for source in replacements]
    source_by_header = {text.partition("(")[0]: text for text in texts}
    assert source_by_header.keys() <= {statement.partition("(")[0] for statement in HW1_STATEMENTS}
    return [
        source_by_header.get(statement.partition("(")[0], statement) for statement in HW1_STATEMENTS
    ]


def build_hw1_module(*replacements, before="", after=""):
    """Return the hw1 solution as one module, with `replacements`, between `before` and `after`."""
    return "\n\n".join(
        [before, *build_hw1_statements(*replacements), textwrap.dedent(after)]
    ).encode()


def override_definitions(source, replacement):
    """Return `source` followed by `replacement`, which may wrap the definitions that it replaces.

    Those are run through `exec`, since a correct definition that is later replaced would be held.
    """

    def get_name(node):
        return (
            ast.unparse(node.targets[0])
            if isinstance(node, ast.Assign)
            else getattr(node, "name", "")
        )

    replaced_names = set(map(get_name, ast.parse(replacement).body)) - {""}
    statements = (
        f"exec({ast.unparse(node)!r})" if get_name(node) in replaced_names else ast.unparse(node)
        for node in ast.parse(source).body
    )
    return "\n".join([*statements, replacement])


def build_notebook(*cells, **metadata):
    cells = [
        {"cell_type": "code", "source": cell, "metadata": {}, "outputs": []}
        if isinstance(cell, str)
        else cell
        for cell in cells
    ]
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(notebook).encode()


def build_markdown_cell(text, **fields):
    return {"cell_type": "markdown", "source": text, "metadata": {}, **fields}


def build_zip_archive(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def build_7z_archive(files, password=None):
    content = io.BytesIO()
    with py7zr.SevenZipFile(content, "w", password=password) as archive:
        for name, data in files.items():
            archive.writestr(data, name)
    return content.getvalue()


def write_tree(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def replace_in_file(file, old_text, new_text):
    text = file.read_text(encoding="utf-8")
    assert old_text in text
    file.write_text(text.replace(old_text, new_text), encoding="utf-8")


def get_modification_times(*directories):
    return {
        file: file.stat().st_mtime_ns for directory in directories for file in directory.rglob("*")
    }
