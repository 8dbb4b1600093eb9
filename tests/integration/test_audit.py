"""Tests that `grader audit` accepts valid rubrics and reports the defects of invalid ones."""

import pytest

from tests.support.factories import replace_in_file, write_tree
from tests.support.markers import mark_case_slow
from tests.support.processes import run_grader
from tests.support.starter_paths import CHECKS_PATH, HANDOUT_PATH, REFERENCE_PATH, RUBRIC_PATH

pytestmark = pytest.mark.extended

MISTAKES_PATH = "reference/small/mistakes.py"


def append_to_file(file, text):
    file.write_text(file.read_text() + text)


@pytest.mark.slow
@pytest.mark.parametrize("assignment_name", ["hw1", "hw1-course", "svm"])
def test_bundled_rubric_passes_the_audit(assignment_name):
    assert "The audit passed" in run_grader("audit", "--assignment", assignment_name)


# Each case is (edits, expected_message), and each edit is (relative_path, old_text, new_text).
RUBRIC_DEFECTS = {
    "undetected known mistake": (
        [
            (CHECKS_PATH, "1, 2, 3", "1, 1"),
            (CHECKS_PATH, "(4, 1), (5, 5), (50, 8)", "[(1, 5)]"),
        ],
        "the mistake summed loses no marks",
    ),
    "tolerance accepts a constant": (
        [(RUBRIC_PATH, "true }", "true, tolerance = { absolute = 999 } }")],
        "error_small is passed by always answering zeros",
    ),
    "surviving mutant": (
        [(CHECKS_PATH, "rng.normal(size=n)", "[0] * n")],
        "->  return np.mean((X @ theta + y) ** 2)",
    ),
    "check ignores the seed": (
        [
            (CHECKS_PATH, "large(rng):", "large(rng2=None):"),
            (
                CHECKS_PATH,
                "    for n, d",
                "    rng = __import__('numpy').random.default_rng(0)\n    for n, d",
            ),
        ],
        "error_large never uses `rng`",
    ),
    "kit and grading outcomes differ": (
        [
            (CHECKS_PATH, "1, 2, 3", "[1 if rng.random() == FIRST else 2]"),
            (
                CHECKS_PATH,
                "import check",
                "import check\nfrom grader.judge.case_suite import create_rng\n"
                "FIRST = create_rng('public', 'error_small').random()",
            ),
        ],
        "is passed in the kit but wrong in grading",
    ),
    "template contains the solution": (
        [
            (
                HANDOUT_PATH,
                "    raise NotImplementedError",
                "    return sum((y - X @ theta) ** 2) / len(y)",
            )
        ],
        "the template earns 6",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("edits", "expected_message"), RUBRIC_DEFECTS.values(), ids=RUBRIC_DEFECTS)
def test_audit_fails_and_reports_a_rubric_defect(starter_assignment, edits, expected_message):
    for relative_path, old_text, new_text in edits:
        replace_in_file(starter_assignment / relative_path, old_text, new_text)
    assert expected_message in run_grader("audit", "--assignment", starter_assignment, status=1)


def test_audit_reports_a_check_that_rejects_an_alternative_solution(starter_assignment):
    alternative_source = (
        "import numpy as np\n"
        "def mean_squared_error(t, X, y):\n"
        "    return np.float16(np.mean((X @ t - y) ** 2))"
    )
    write_tree(starter_assignment, {"reference/small/right/rounded.py": alternative_source})
    output = run_grader("audit", "--assignment", starter_assignment, status=1)
    assert "the right solution rounded.py fails error_large" in output


MODEL_CLASS_SOURCE = """
class Model:
    def score(self, x): return 2 * x + 1
    def _signs(self, x): return np.sign(self.score(x))
    def label(self, x): return self._signs(x)
"""
MODEL_CHECKS_SOURCE = "".join(
    f"""
@check("Model.{method}")
def {method}s(rng, work):
    yield work.Model().{method}(np.r_[-0.25, 1, -1, rng.normal(size=9)])
"""
    for method in ("label", "score")
)


@pytest.mark.slow
def test_audit_injects_faults_into_a_helper_method_and_reports_failing_callers(starter_assignment):
    append_to_file(starter_assignment / CHECKS_PATH, "import numpy as np" + MODEL_CHECKS_SOURCE)
    append_to_file(starter_assignment / REFERENCE_PATH, MODEL_CLASS_SOURCE)
    replace_in_file(
        starter_assignment / HANDOUT_PATH, "def mean_sq", "class Model: pass\ndef mean_sq"
    )
    replace_in_file(
        starter_assignment / RUBRIC_PATH,
        "checks = [",
        'checks = [{ id = "labels", points = 0 }, { id = "scores", points = 0 },',
    )
    audit_arguments = "audit", "--assignment", starter_assignment, "--seeds=1", "--no-mutants"
    assert "Broke 1 helper in three ways" in run_grader(*audit_arguments)
    # The alias `kept` is bound at import time, so patching `Model.score` does not replace it.
    append_to_file(
        starter_assignment / REFERENCE_PATH,
        "kept = Model.score\n"
        "Model._signs = lambda self, x: np.sign(kept(self, x)) if self.score else 0",
    )
    output = run_grader(*audit_arguments, status=1)
    for failure_mode in "raises", "returns the wrong shape", "hangs":
        assert f"where Model.score {failure_mode}, Model.label loses marks" in output


NEGATED_MEDIAN_SOURCE = '''

@mistake("mean_squared_error")
def negated_median(theta, X, y):
    """You negate the median."""
    return -np.median((X @ theta - y) ** 2)
'''
# The median of one or two values equals their mean, so only n = 5 distinguishes them.
SEED_DEPENDENT_SIZES = "[(2 if rng.random() == create_rng('%d', 'error_large').random() else 5, 3)]"


@pytest.mark.parametrize("weak_seed", [0, mark_case_slow(1), mark_case_slow(2)])
def test_audit_reports_an_incorrect_repair_that_passes_on_an_audited_seed(
    starter_assignment, weak_seed
):
    append_to_file(starter_assignment / MISTAKES_PATH, NEGATED_MEDIAN_SOURCE)
    checks_file = starter_assignment / CHECKS_PATH
    replace_in_file(
        checks_file, "import check", "import check\nfrom grader.judge.case_suite import create_rng"
    )
    replace_in_file(checks_file, "1, 2, 3", "1, 2")
    replace_in_file(checks_file, "(4, 1), (5, 5), (50, 8)", SEED_DEPENDENT_SIZES % weak_seed)
    is_audited = weak_seed < 2
    output = run_grader(
        "audit", "--assignment", starter_assignment, "--seeds=2", "--no-mutants", status=is_audited
    )
    assert "Searched 2 wrong solutions" in output
    fault_message = (
        f"FAULT: a repair of the mistake negated_median passes every check on seed {weak_seed}, "
        "but fails error_large on other inputs: return -np.median("
    )
    assert (fault_message in output) == is_audited
    assert "a repair of the mistake summed" not in output


CAPPED_RESIDUALS_SOURCE = '''

@mistake("mean_squared_error")
def capped_residuals(theta, X, y):
    """You cap the residuals."""
    return -np.mean(np.clip(X @ theta - y, -15, 15) ** 2)
'''


def test_audit_warns_about_a_repair_that_fails_only_on_rescaled_inputs(starter_assignment):
    append_to_file(starter_assignment / MISTAKES_PATH, CAPPED_RESIDUALS_SOURCE)
    output = run_grader("audit", "--assignment", starter_assignment, "--seeds=1", "--no-mutants")
    assert "WARNING: a repair of the mistake capped_residuals passes every check" in output
    assert "is multiplied by 16" in output
    assert "a repair of the mistake summed" not in output
