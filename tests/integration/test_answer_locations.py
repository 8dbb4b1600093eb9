"""Tests that `locate_answer` finds a problem's heading in a PDF that a sandbox rendered."""

import contextlib

import pytest

from grader.assignment.rubric import Rubric
from grader.marking.answer_locations import locate_answer
from grader.marking.documents import DocumentRenderer
from tests.support.course_submissions import build_pdf
from tests.support.markers import mark_other_cases_slow

pytestmark = pytest.mark.extended

BODY_LINES = ["A line of the answer, which is long enough to be usual."] * 3
# In each layout, Problem 2 starts on page 3.
PAGES_BY_LAYOUT = {
    "table of contents and cross-reference": [
        ["Contents", "Problem 1 Concepts 2", "Problem 2 Ridge 3", "Problem 3 Huber 4"],
        ["Problem 1", *BODY_LINES, "Problem 2 is where this is used."],
        ["Problem 2", *BODY_LINES],
    ],
    "numbered sections": [
        ["1 Concepts", "2. The second claim is false.", *BODY_LINES],
        ["", *BODY_LINES],
        ["2 Ridge", *BODY_LINES],
    ],
    "abbreviated headings": [
        ["Q1", *BODY_LINES],
        ["", "Run p2.py for this.", *BODY_LINES],
        ["Q2(a)", *BODY_LINES],
    ],
    "heading with a prefix": [
        ["Problem 12", *BODY_LINES],
        ["", *BODY_LINES],
        ["Solution to problem #2", *BODY_LINES],
    ],
}


@pytest.mark.parametrize(
    "layout", mark_other_cases_slow(PAGES_BY_LAYOUT, "table of contents and cross-reference")
)
def test_locate_answer_returns_the_pdf_page_with_the_problem_heading(layout, sandbox, tmp_path):
    part = {"id": "a", "title": "Ridge", "problem": "Problem 2", "points": 1}
    rubric = Rubric(
        format=1, title="", total=1, parts=[part | {"items": [{"text": "", "points": 1}]}]
    )
    files = {"a.pdf": build_pdf(PAGES_BY_LAYOUT[layout])}
    with contextlib.closing(DocumentRenderer(tmp_path)) as renderer:
        documents = {"a.pdf": renderer.render_document("a.pdf", files["a.pdf"])}
    assert locate_answer(rubric.parts[0], rubric, documents, files, []).page_number == 3
