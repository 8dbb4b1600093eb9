"""Tests the table of source edits that the repair search and the audit's mutants share."""

import ast

import pytest

from grader.diagnosis.edits import generate_edits
from grader.diagnosis.edits.code import EditContext
from grader.diagnosis.edits.edit import (
    FaultCategory,
    apply_splices,
    render_display_source,
    render_executable_source,
)

# The faulty function body, its correction, and the category of the edit between them.
REPAIRS = [
    ("return a * b", "return a / b", FaultCategory.OPERATOR),
    ("return a + b", "return a - b", FaultCategory.SIGN),
    ("return a < b", "return a <= b", FaultCategory.COMPARISON),
    ("return a - b", "return b - a", FaultCategory.ORDER),
    ("return a / 2 * b", "return a / (2 * b)", FaultCategory.PARENTHESES),
    ("return np.sum(a)", "return np.mean(a)", FaultCategory.FUNCTION),
    ("return a.T @ b", "return a @ b", FaultCategory.TRANSPOSE),
    ("return a * a", "return a * b", FaultCategory.VARIABLE),
    (
        "for x in a:\n        b += x\n        return b",
        "for x in a:\n        b += x\n    return b",
        FaultCategory.INDENTATION,
    ),
]


def build_function(body):
    return f"def f(a, b):\n    {body}"


def list_edited_sources(source, line_numbers=None):
    edits = generate_edits(EditContext(source, {"numpy": "np"}), line_numbers)
    return [(edit, apply_splices(source, edit.splices)) for edit in edits]


@pytest.mark.parametrize(
    ("faulty", "correct", "category"), REPAIRS, ids=[row[2].name for row in REPAIRS]
)
def test_single_fault_has_an_edit_of_its_category(faulty, correct, category):
    categories = [
        edit.category
        for edit, source in list_edited_sources(build_function(faulty))
        if render_display_source(source) == build_function(correct)
    ]
    assert category in categories


def test_displayed_source_has_the_same_syntax_tree_as_executed_source():
    source = build_function(
        "c = -a ** 2 + np.abs(b - 1) / (a * b)\n    return c[0] if a < b else -c.T"
    )
    edited_sources = [edited for _, edited in list_edited_sources(source)]
    assert len(edited_sources) > 50
    for edited in edited_sources:
        displayed, executed = render_display_source(edited), render_executable_source(edited)
        assert ast.dump(ast.parse(displayed)) == ast.dump(ast.parse(executed))


def test_line_numbers_restrict_the_edited_lines():
    source = build_function("c = a + b\n    return c * 2")
    assert {edit.line_number for edit, _ in list_edited_sources(source, {3})} == {3}
