"""Builds synthetic Homework 1 submissions from the template: correct, faulty or non-terminating."""

import ast
import json
import random
import re
from typing import Any

from benchmarks.classes import REPOSITORY_ROOT, read_statements
from benchmarks.slips import read_fault_samples

_STUB_PATTERN = re.compile(
    r"(?ms)^def (\w+)\(.*?^    raise NotImplementedError|^(concepts) = \{.*?^\}"
)
_REFERENCE_SOURCE = "\n".join(read_statements(REPOSITORY_ROOT / "reference/hw1/solution.py"))
TEMPLATE_DIRECTORY = REPOSITORY_ROOT / "submissions_template/hw1"
# A cell that calls `perceptron`. The template's experiments already call the other two functions
# in INFINITE_LOOP_EDITS.
_PERCEPTRON_EXPERIMENT_SOURCE = """rng = np.random.default_rng(1)
points = rng.normal(size=(80, 2))
print(len(perceptron(points, np.where(points @ [1, 2] > 0, 1, -1))))"""
# By function name: the (original, replacement) text that makes the reference loop infinitely.
INFINITE_LOOP_EDITS = {
    "perceptron": ("iterates[-1] + y[first]", "iterates[-1] - y[first]"),
    "train_pocket": ("len(rows) <= max_updates and ", ""),
    "gradient_descent": ("for _ in range(steps):", "done = 0\n    while done < steps:"),
}


def complete_template(
    text: str, *overrides: str, answer: str = "Because of the chain rule."
) -> str:
    """Return `text` with each stub implemented and `answer` added to each written question.

    A stub is replaced by its definition in `overrides` if there is one, and otherwise by the
    reference definition without type annotations.
    """
    source_by_name = {}
    for node in ast.parse(_REFERENCE_SOURCE).body:
        for descendant in ast.walk(node):
            if isinstance(descendant, ast.FunctionDef):
                descendant.returns = None
            elif isinstance(descendant, ast.arg):
                descendant.annotation = None
        source = ast.unparse(node)
        source_by_name[re.split(r"\W", source.removeprefix("def "))[0]] = source
    source_by_name |= {
        name: source for source in overrides for name in re.findall(r"(?m)^def (\w+)", source)
    }
    text = _STUB_PATTERN.sub(lambda stub: source_by_name[stub[1] or stub[2]], text)
    return text.replace("*Your answer:*", f"*Your answer:* {answer}")


def complete_template_cells(*overrides: str, **options: str) -> list[dict[str, Any]]:
    cells = json.loads((TEMPLATE_DIRECTORY / "hw1.ipynb").read_bytes())["cells"]
    return [
        cell | {"source": complete_template("".join(cell["source"]), *overrides, **options)}
        for cell in cells
    ]


def serialize_notebook(cells: list[dict[str, Any]]) -> bytes:
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1).encode()


def build_student_notebook(student_index: int, *overrides: str) -> bytes:
    """Return a completed notebook, with the definitions in `overrides` replacing the reference's.

    The notebook has both experiments and a cell that calls `perceptron`, but no precheck cells.
    """
    cells = complete_template_cells(*overrides, answer=f"This is student {student_index}.")
    cells = [cell for cell in cells if "grader.notebook" not in cell["source"]]
    experiment_cell = next(cell for cell in cells if cell["cell_type"] == "code") | {
        "source": _PERCEPTRON_EXPERIMENT_SOURCE,
        "id": "try",
    }
    return serialize_notebook([*cells, experiment_cell])


def build_infinite_loop_source(function_name: str) -> str:
    """Return the reference source of `function_name`, edited so that it never terminates."""
    reference_source = complete_template(f"def {function_name}(\n    raise NotImplementedError")
    original, replacement = INFINITE_LOOP_EDITS[function_name]
    assert original in reference_source
    return reference_source.replace(original, replacement)


def generate_mixed_submissions(student_count: int, seed: int = 0) -> dict[str, bytes]:
    """Return notebooks by file name: 60% correct, 30% faulty and 10% with an infinite loop."""
    faulty_sources = [
        sample.get_source("-") for sample in read_fault_samples() if sample.assignment == "hw1"
    ]
    rng, files = random.Random(seed), {}
    for index in range(student_count):
        overrides = [rng.choice(faulty_sources)] if index % 10 in (2, 5, 8) else []
        overrides += [build_infinite_loop_source(list(INFINITE_LOOP_EDITS)[index // 10 % 3])] * (
            index % 10 == 4
        )
        files[f"s{index:04}.ipynb"] = build_student_notebook(index, *overrides)
    return files
