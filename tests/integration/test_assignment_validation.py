"""Tests that a defect in an assignment is reported to staff and never lowers a student's score."""

import pytest

from tests.support.factories import CORRECT_MSE_SOURCE, SUMMED_MSE_SOURCE, replace_in_file
from tests.support.markers import mark_cases_slow, mark_other_cases_slow
from tests.support.processes import require_module, run_grader_in_process
from tests.support.results import read_gradebook, read_result
from tests.support.starter_paths import CHECKS_PATH, HANDOUT_PATH, REFERENCE_PATH

pytestmark = pytest.mark.extended

YIELD_STATEMENT = "        yield rng.normal(size=d), rng.normal(size=(n, d)), rng.normal(size=n)"
CORRECT_AND_INCORRECT_SUBMISSIONS = {"ann.py": CORRECT_MSE_SOURCE, "bo.py": SUMMED_MSE_SOURCE}


def build_rule_edit(rule_source):
    """Return an edit that makes `rule_source` the rule of the check error_large."""
    return (
        CHECKS_PATH,
        '@check("mean_squared_error")\ndef error_large',
        f'import numpy as np\n@check("mean_squared_error", {rule_source})\ndef error_large',
    )


def build_script_edit(body_source):
    """Return an edit that makes error_large a scripted check with the body `body_source`."""
    return (
        CHECKS_PATH,
        "def error_large(rng):",
        f"def error_large(rng, work):\n    {body_source}\n\ndef unused(rng):",
    )


def apply_edit(driver, edit):
    """Apply `edit`, which is (relative_path, old_text, new_text), to the assignment of `driver`."""
    relative_path, old_text, new_text = edit
    replace_in_file(driver.assignment_directory / relative_path, old_text, new_text)


def read_error_part_scores(driver):
    return [row["error"] for row in read_gradebook(driver.output_directory).values()]


# Each case is (edit, expected_message).
ASSIGNMENT_DEFECTS = {
    "check returns instead of yielding": (
        (CHECKS_PATH, YIELD_STATEMENT, YIELD_STATEMENT.replace("yield", "return")),
        "case 1 of the check error_large",
    ),
    "check yields a list instead of a tuple": (
        (CHECKS_PATH, YIELD_STATEMENT, YIELD_STATEMENT.replace("yield ", "yield [") + "]"),
        "cannot take the 1 arguments",
    ),
    "check has no yield": (
        (CHECKS_PATH, YIELD_STATEMENT, "        pass"),
        "That is in the check error_large",
    ),
    "argument is not serializable": (
        (CHECKS_PATH, YIELD_STATEMENT, "        yield object(), 1, 2"),
        "cannot be sent",
    ),
    "reference raises on the inputs": (
        (CHECKS_PATH, "size=(n, d)", "size=(n, d + 1)"),
        "pass may_raise=True",
    ),
    "script returns instead of yielding": (
        build_script_edit("return work.mean_squared_error(1, 2, 3)"),
        "must `yield`",
    ),
    "script does arithmetic on a proxy": (
        build_script_edit("yield work.mean_squared_error(1, 2, 3) + 1"),
        "cannot compute",
    ),
    "script yields no proxy": (
        build_script_edit("yield 1, 2, 3"),
        "something that comes from `work`",
    ),
    "rule raises AttributeError": (
        build_rule_edit("lambda trial: trial.typo"),
        "the rule of the check error_large",
    ),
    "rule rejects the reference": (
        build_rule_edit("lambda trial: trial.answer < 0"),
        "error_large: The answer does not meet",
    ),
    "rule returns a number": (
        build_rule_edit("lambda trial: 0"),
        "the rule <lambda> of the check error_large returned 0, of type int",
    ),
    "rule returns an empty array": (
        build_rule_edit("lambda trial: np.ones(0, bool)"),
        "returned array([], dtype=bool)",
    ),
    "reference is nondeterministic": (
        (REFERENCE_PATH, "return ", "return np.random.default_rng().random() + "),
        "does not earn full marks",
    ),
    "reference returns an incomparable object": (
        (REFERENCE_PATH, "np.mean(", "range(3), iter, np.mean("),
        "cannot be compared",
    ),
    "handout reorders the parameters": (
        (HANDOUT_PATH, "(theta, X, y)", "(X, y, theta)"),
        "it has mean_squared_error(X, y, theta)",
    ),
    "handout adds a required parameter": (
        (HANDOUT_PATH, "(theta, X, y)", "(theta, X, y, n)"),
        "would lose marks",
    ),
    "handout renames the function": (
        (HANDOUT_PATH, "def mean_squared_error", "def meanSquaredError"),
        "it has meanSquaredError",
    ),
}


@pytest.mark.parametrize(
    "defect_name",
    mark_cases_slow(
        ASSIGNMENT_DEFECTS, "rule rejects the reference", "reference is nondeterministic"
    ),
)
def test_assignment_defect_aborts_batch_and_release_before_writing_output(driver, defect_name):
    edit, expected_message = ASSIGNMENT_DEFECTS[defect_name]
    apply_edit(driver, edit)
    assert expected_message in driver.run_batch({"ann.py": CORRECT_MSE_SOURCE}, status=2)
    assert not (driver.output_directory / "graded").exists()
    kit_directory = driver.root / "kit"
    assert expected_message in run_grader_in_process(
        "release", "--assignment", driver.assignment_directory, "--out", kit_directory, status=2
    )
    assert not kit_directory.exists()


def test_handout_with_renamed_and_optional_parameters_passes_validation(driver):
    apply_edit(driver, (HANDOUT_PATH, "(theta, X, y)", "(w, A, b, verbose=False)"))
    assert "1 graded" in driver.run_batch({"ann.py": CORRECT_MSE_SOURCE})


@pytest.mark.parametrize(
    "return_expression",
    ["np.allclose(t.answer, t.expected)", "np.isclose([t.answer], t.expected)"],
    ids=["bool", "bool array"],
)
def test_boolean_return_value_of_a_rule_determines_the_outcome(driver, return_expression):
    apply_edit(driver, build_rule_edit(f"lambda t: {return_expression}"))
    driver.run_batch(CORRECT_AND_INCORRECT_SUBMISSIONS)
    assert read_error_part_scores(driver) == ["6", "0"]


def test_rule_exception_on_a_student_answer_is_a_grader_failure_and_blocks_export(driver):
    apply_edit(driver, build_rule_edit("lambda t: t.answer == t.expected or t.secret_name"))
    assert "1 grader failed" in driver.run_batch(CORRECT_AND_INCORRECT_SUBMISSIONS, status=1)
    assert read_gradebook(driver.output_directory)["bo"]["error"] == "waiting"
    assert "secret_name" not in read_result(driver.output_directory, "bo").model_dump_json()
    assert "bo: grader failed" in driver.get_export_error()


@pytest.mark.parametrize(
    "return_expression",
    mark_other_cases_slow(
        ["0", "[False]", "[True]", "''", "np.zeros(2)", "__import__('sympy').false"], "0"
    ),
)
def test_non_boolean_return_value_of_a_rule_is_a_grader_failure(driver, return_expression):
    if "sympy" in return_expression:
        require_module("sympy")
    rule_source = f"lambda t: np.allclose(t.answer, t.expected) or {return_expression}"
    apply_edit(driver, build_rule_edit(rule_source))
    assert "1 grader failed" in driver.run_batch(CORRECT_AND_INCORRECT_SUBMISSIONS, status=1)
    assert read_error_part_scores(driver) == ["6", "waiting"]
