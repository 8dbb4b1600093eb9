"""Tests that a program's output files are compared by value, and its figures by plotted data."""

import json

import pytest

from grader.grading import grade_submission
from grader.judge.review.kinds import ReviewKind
from tests.support.case_suites import load_case_suite
from tests.support.factories import replace_in_file, write_tree
from tests.support.markers import mark_case_slow
from tests.support.processes import run_grader_in_process
from tests.support.results import get_review_kind, get_review_kinds, read_gradebook, read_result

pytestmark = pytest.mark.extended

PROGRAM_SOURCE = """
import json, sys
import matplotlib.pyplot as plt
n = int(sys.argv[1]) if sys.argv[1:] else 4
squares = [k * k for k in range(n)]
open("table.csv", "w").write("k,square\\n" + "".join(f"{k},{s}\\n" for k, s in enumerate(squares)))
json.dump({"total": sum(squares), "root": n**0.501}, open("summary.json", "w"))
plt.plot(squares)
plt.axhline(2.5)
plt.figure().gca().scatter(range(n), squares)
plt.savefig("dots.png")
plt.figure(1)
plt.savefig("squares.png")
"""
ASSIGNMENT_FILES = {
    "reference/squares/solution.py": "",
    "reference/squares/programs/main.py": PROGRAM_SOURCE,
    "rubrics/squares/checks.py": """
from grader.author import as_handed_in, check
@check("main.py")
def writes(rng):
    yield (rng.integers(5, 9),)
@check("main.py", as_handed_in)
def handed_in():
    yield ()
""",
    "rubrics/squares/rubric.toml": """
format = 1
title = "Squares"
total = 1
[[parts]]
id = "main"
title = "The program"
points = 1
checks = [{ id = "writes", points = 1 }, { id = "handed_in", points = 0, review = "the outputs" }]
""",
}


@pytest.fixture(scope="module")
def grade_program(tmp_path_factory, sandbox):
    """Return a function that grades a submission for the assignment in ASSIGNMENT_FILES."""
    assignment_directory = write_tree(tmp_path_factory.mktemp("squares"), ASSIGNMENT_FILES)
    suite = load_case_suite(assignment_directory, seed=1)
    return lambda text_by_path: grade_submission(
        suite, sandbox, "ann", {path: text.encode() for path, text in text_by_path.items()}
    )


def run_squares_batch(root, submissions, status=0):
    """Grade `submissions` for `root`/squares into `root`/out, and return the CLI output."""
    write_tree(root / "class", submissions)
    options = "--assignment", root / "squares", "--out", root / "out", "--jobs=1"
    return run_grader_in_process("batch", root / "class", *options, status=status)


def test_program_with_another_file_name_csv_dialect_and_plot_style_passes(grade_program):
    source = PROGRAM_SOURCE.replace('"k,square', '"square;k').replace("{k},{s}", "{s},0;{k}")
    source = source.replace("plt.plot(squares)", "plt.semilogy(squares, 'ro-'); plt.axhline(3)")
    files = {
        "work/Main (1).py": source + "sys.exit(0)",
        "work/table.csv": "\ufeffk,square\r\n0,0\r\n1,1.0\r\n2,4\r\n3,9e0\r\n\r\n",
    }
    assert grade_program(files).final_automatic_score == 1


@pytest.mark.parametrize(
    ("original_code", "replacement_code", "expected_score"),
    [
        ("plt.axhline(2.5)", "plt.hlines(2.5, 0, n)", 1),
        ("plt.axhline(2.5)", "plt.plot([2.5] * n)", 1),
        ("plt.axhline(2.5)", "plt.axline((1, 2.5), slope=0)", 1),
        ("plt.plot(squares)", "plt.scatter(range(n), squares)", 1),
        ('savefig("dots.png")', 'savefig(open("dots.png", "wb"))', 1),
        ('open("summary.json", "w")', 'unclosed := open("summary.json", "w")', 1),
        ('"k,square', '"# k,square', 1),
        ("plt.plot(squares)", "plt.bar(range(n), squares)", None),
        ("plt.plot(squares)", "plt.plot(squares[::-1])", None),
        ("scatter(range(n), squares)", "scatter(range(n), squares[::-1])", None),
        ("n**0.501", "round(n**0.501, 3)", None),
    ],
    ids=[
        "hlines instead of axhline",
        "plot instead of axhline",
        "axline instead of axhline",
        "scatter instead of plot",
        "savefig to a file object",
        "unclosed output file",
        "commented CSV header",
        "bar instead of plot",
        "reversed line data",
        "reversed scatter data",
        "rounded number",
    ],
)
def test_equivalent_program_output_passes_and_inconclusive_output_is_held(
    grade_program, original_code, replacement_code, expected_score
):
    assert original_code in PROGRAM_SOURCE
    result = grade_program({"main.py": PROGRAM_SOURCE.replace(original_code, replacement_code)})
    assert result.parts[0].score == expected_score
    expected_kinds = {ReviewKind.INCONCLUSIVE_ANSWER} if expected_score is None else set()
    assert get_review_kinds(result) == expected_kinds


@pytest.mark.parametrize(
    ("original_code", "replacement_code", "expected_fragment"),
    [
        ("sum(squares)", "len(squares)", "`summary.json`"),
        ("k * k", "k * k + 1", "`summary.json`"),
        ('plt.savefig("squares.png")', "", "It does not write `squares.png`"),
        ("plt.plot(squares)", "sys.exit('no data')", "exits with 'no data'"),
        ("plt.plot(squares)", "plt.plot(square)", "NameError"),
        ("plt.plot(squares)", "plt.plot(squares", "SyntaxError"),
    ],
    ids=[
        "wrong JSON value",
        "wrong values in all outputs",
        "missing figure",
        "exit with a message",
        "NameError",
        "SyntaxError",
    ],
)
def test_wrong_program_scores_zero_and_reports_the_command_and_cause(
    grade_program, original_code, replacement_code, expected_fragment
):
    source = PROGRAM_SOURCE.replace(original_code, replacement_code)
    result = grade_program({"main.py": source, "squares.png": "an old one"})
    failure = next(result.checks()).failure
    assert result.final_automatic_score == 0
    assert failure.steps.startswith("python main.py ")
    assert expected_fragment in failure.message


def test_submitted_output_that_differs_from_the_program_output_is_held(grade_program):
    result = grade_program({"main.py": PROGRAM_SOURCE, "summary.json": '{"total": 15}'})
    assert result.parts[0].score is None
    check = result.parts[0].checks[1]
    assert get_review_kind(check) is ReviewKind.REQUESTED_BY_RUBRIC
    assert "'total' of `summary.json` is 15, but should be 14" in check.review_reason.detail


@pytest.mark.parametrize(
    "review_setting",
    [', review = "the outputs"', mark_case_slow("")],
    ids=["with rubric review", "without rubric review"],
)
def test_submitted_outputs_outside_the_program_directory_are_compared(
    tmp_path, sandbox, review_setting
):
    assignment_directory = write_tree(tmp_path / "squares", ASSIGNMENT_FILES)
    rubric_path = assignment_directory / "rubrics/squares/rubric.toml"
    replace_in_file(rubric_path, ', review = "the outputs"', review_setting)
    replace_in_file(
        rubric_path, "total = 1", 'total = 1\ndeliverables = ["main.py", "summary.json"]'
    )
    output_files = {
        "ann/results/summary.json": json.dumps({"total": 14, "root": 4**0.501}),
        "ann/longer_run/summary.json": '{"total": 30}',
        "bo/results/Summary.json": '{"total": 15}',
        "bo/unrelated/summary.json": '{"total": 14, "seed": 0}',
        "cy/notes.txt": "No outputs.",
    }
    program_files = {f"{student}/src/main.py": PROGRAM_SOURCE for student in ("ann", "bo", "cy")}
    run_squares_batch(tmp_path, output_files | program_files)
    scores = [row["main"] for row in read_gradebook(tmp_path / "out").values()]
    assert scores == ["1", "waiting", "1"]
    review_reason = read_result(tmp_path / "out", "bo").parts[0].checks[1].review_reason
    assert "'total' of `results/Summary.json` is 15, but should be 14" in review_reason.detail
    assert read_result(tmp_path / "out", "cy").missing_deliverables == ["summary.json"]


@pytest.mark.slow
def test_submitted_output_is_not_compared_with_another_programs_output(tmp_path, sandbox):
    other_program = 'open("summary.json", "w").write(\'{"total": 99}\')'
    other_check = '@check("other.py", as_handed_in)\ndef other_handed_in():\n    yield ()\n'
    additional_files = {
        "reference/squares/programs/other/other.py": other_program,
        "rubrics/squares/checks.py": ASSIGNMENT_FILES["rubrics/squares/checks.py"] + other_check,
    }
    assignment_directory = write_tree(tmp_path / "squares", ASSIGNMENT_FILES | additional_files)
    rubric_path = assignment_directory / "rubrics/squares/rubric.toml"
    check_entry = '{ id = "other_handed_in", points = 0, review = "the outputs" }'
    replace_in_file(rubric_path, "checks = [", f"checks = [{check_entry}, ")
    submission = {
        "ann/a/main.py": PROGRAM_SOURCE,
        "ann/b/other.py": other_program,
        "ann/b/summary.json": '{"total": 99}',
    }
    run_squares_batch(tmp_path, submission)
    assert read_gradebook(tmp_path / "out")["ann"]["main"] == "1"


@pytest.mark.slow
def test_program_rule_that_returns_a_number_is_rejected_with_its_name(tmp_path, sandbox):
    checks_path = write_tree(tmp_path / "squares", ASSIGNMENT_FILES) / "rubrics/squares/checks.py"
    rule_source = 'def count_errors(trial):\n    return 0\n@check("main.py", count_errors)'
    replace_in_file(checks_path, '@check("main.py")', rule_source)
    output = run_squares_batch(tmp_path, {"ann/main.py": PROGRAM_SOURCE}, status=2)
    assert "the rule count_errors of the check writes returned 0" in output
