"""Tests fault localization by repair and by tracing, and that it does not affect scores."""

import json
import textwrap
from unittest import mock

import pytest

from grader.diagnosis.edits.edit import FaultCategory
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.gradescope.results import format_gradescope_results
from grader.grading import grade_submission
from grader.judge.grade import Grade, PartGrade
from grader.reports.feedback import render_feedback_page
from tests.support.case_suites import load_case_suite
from tests.support.factories import (
    EXAMPLES_DIRECTORY,
    FAULT_MARKER,
    HW1_STATEMENTS,
    build_hw1_module,
    build_hw1_statements,
    build_notebook,
    write_tree,
)
from tests.support.markers import mark_case_slow, mark_cases_slow, mark_other_cases_slow
from tests.support.processes import run_batch, run_grader
from tests.support.results import find_first_failure, get_failed_functions, read_result

pytestmark = pytest.mark.extended


def strip_fault_markers(marked_source):
    """Return `marked_source` without FAULT_MARKER, and the stripped lines that ended with it."""
    lines = textwrap.dedent(marked_source).strip().split("\n")
    faulty_lines = [
        line.removesuffix(FAULT_MARKER).strip() for line in lines if line.endswith(FAULT_MARKER)
    ]
    return "\n".join(line.removesuffix(FAULT_MARKER) for line in lines), faulty_lines


def get_last_function_name(source):
    return source.rpartition("def ")[2].partition("(")[0]


@pytest.fixture
def assert_fault_localized(suite, sandbox):
    """Return a function that grades `marked_source` and returns the failed check of `function`.

    It asserts that the diagnosis highlights exactly the lines that end with FAULT_MARKER.
    """

    def assert_marked_lines_highlighted(
        marked_source,
        function,
        case_suite=suite,
        base_statements=HW1_STATEMENTS,
        grade_all_functions=False,
    ):
        source, faulty_lines = strip_fault_markers(marked_source)
        other_statements = [
            statement for statement in base_statements if f"def {function}(" not in statement
        ]
        module_source = "\n".join([*other_statements, source])
        requested_functions = None if grade_all_functions else [function]
        result = grade_submission(
            case_suite, sandbox, "ann", {"work.py": module_source.encode()}, requested_functions
        )
        check = find_first_failure(result, function)
        location = check.fault_location
        assert location, check.diagnosis
        assert module_source.split("\n")[location.line - 1].strip() == location.source
        highlighted_lines = [
            excerpt.lines[line_number - excerpt.start.line].strip()
            for excerpt in check.diagnosis.excerpts
            for line_number in excerpt.highlighted_line_numbers
        ]
        assert location.source in faulty_lines, check.diagnosis
        assert highlighted_lines == faulty_lines, check.diagnosis
        return check

    return assert_marked_lines_highlighted


# Each value is (expected fault categories, marked source).
REPAIRABLE_FAULTS = {
    "missing parentheses": (
        [FaultCategory.PARENTHESES],
        """
        def gaussian_nll(theta, X, y, sigma):
            r = X @ theta - y
            fit = r @ r / 2 * sigma**2  # here
            return fit + len(y) * np.log(2 * np.pi * sigma**2) / 2
        """,
    ),
    "wrong variable": (
        [FaultCategory.VARIABLE],
        """
        def ridge(X, y, lam):
            n, d = X.shape
            penalty = lam * np.eye(n)  # here
            return np.linalg.solve(X.T @ X + penalty, X.T @ y)
        """,
    ),
    "wrong axis": (
        [FaultCategory.AXIS],
        """
        def mistake_bound(theta_star, X, y):
            lengths = np.linalg.norm(X, axis=0)  # here
            return (max(lengths) * np.linalg.norm(theta_star) / margin(theta_star, X, y)) ** 2
        """,
    ),
    "wrong indentation": (
        [FaultCategory.INDENTATION],
        """
        def margin(theta_star, X, y):
            values = []
            for i in range(len(y)):
                values.append(y[i] * X[i] @ theta_star)
                return min(values)  # here
        """,
    ),
    "missing statement": (
        [FaultCategory.MISSING_STATEMENT],
        """
        def margin(theta_star, X, y):
            least, i = np.inf, 0
            while i < len(y):
                least = min(least, y[i] * X[i] @ theta_star)  # here
            return least
        """,
    ),
    "missing copy": (
        [FaultCategory.COPY],
        """
        def perceptron_step(theta, x, y):
            new = theta  # here
            for j in range(len(x)):
                new[j] += y * x[j]
            return new
        """,
    ),
    "missing operation": (
        [FaultCategory.MISSING_OPERATION],
        """
        def slope(z, mu):
            if z < mu:  # here
                return z / mu
            return np.sign(z)
        def huber_gradient(theta, X, y, mu):
            return sum(slope(x @ theta - t, mu) * x for x, t in zip(X, y))
        """,
    ),
    "wrong zero handling": (
        [FaultCategory.ZERO_HANDLING],
        """
        def cal_error(theta, X, y):
            guesses = np.sign(X @ theta)  # here
            return np.mean(guesses != y)
        """,
    ),
    "wrong constant": (
        [FaultCategory.CONSTANT],
        """
        TWO = 3  # here
        def laplace_nll(theta, X, y, b):
            return len(y) * np.log(TWO * b) + abs(X @ theta - y).sum() / b
        """,
    ),
    "wrong function and wrong sign": (
        [FaultCategory.FUNCTION, FaultCategory.SIGN],
        """
        def laplace_nll(theta, X, y, b):
            spread = np.mean(abs(X @ theta - y)) / b  # here
            constant = len(y) * np.log(2 * b)
            return spread - constant  # here
        """,
    ),
}


@pytest.mark.parametrize("case_name", mark_cases_slow(REPAIRABLE_FAULTS, "missing statement"))
def test_repair_reports_the_faulty_line_and_fault_category(assert_fault_localized, case_name):
    expected_categories, source = REPAIRABLE_FAULTS[case_name]
    diagnosis = assert_fault_localized(source, get_last_function_name(source)).diagnosis
    assert diagnosis.basis == "repair"
    for category in expected_categories:
        assert category in diagnosis.text


# Each value is (expected fragment of the diagnosis text, marked source).
UNREPAIRABLE_FAULTS = {
    "unintended broadcasting": (
        "meets a flat vector",
        """
        def gaussian_nll(theta, X, y, sigma):
            fitted = X @ theta.reshape(-1, 1)
            gaps = fitted - y  # here
            return 17 * np.sum(gaps**2) / sigma**5
        """,
    ),
    "integer truncation": (
        "loses its fraction",
        """
        def huber_gradient(theta, X, y, mu):
            g = np.array([0] * len(theta))
            for j in range(len(theta)):
                g[j] = np.cos(X[:, j] @ y * mu)  # here
            return g
        """,
    ),
    "non-finite value": (
        "NaN or infinity first appears",
        """
        def laplace_nll(theta, X, y, b):
            r = -abs(X @ theta - y) - 5
            logs = np.log(r)  # here
            return np.tan(logs).sum() * b
        """,
    ),
    "global variable read": (
        "reads the global `truth`",
        """
        truth = np.arange(3.0)
        def huber_gradient(theta, X, y, mu):
            total = np.sum(theta)
            return np.cos(truth) * total  # here
        """,
    ),
    "unused parameter": (
        "never uses its parameter `lam`",
        """
        def ridge(X, y, lam):  # here
            return np.linalg.pinv(X) @ y
        """,
    ),
    "return in first iteration": (
        "ends in its first round",
        """
        def margin(theta_star, X, y):
            for x, label in zip(X, y):
                return np.cos(label * x @ theta_star)  # here
        """,
    ),
    "infinite loop": (
        "kept going round this loop",
        """
        def margin(theta_star, X, y):
            k = 0
            while k < 3:
                k += 1
                while np.cos(X @ theta_star).sum() < 99:  # here
                    y = np.sin(y)
        """,
    ),
    "mutable default": (
        "made only once",
        """
        def margin(theta_star, X, y, seen=[]):  # here
            seen.extend(y * (X @ theta_star))
            return min(seen)
        """,
    ),
    "uncaught exception": (
        "The KeyError is raised",
        """
        def margin(theta_star, X, y):
            table = {}
            return np.cos(table[len(X), len(y), len(theta_star)])  # here
        """,
    ),
}


@pytest.mark.parametrize(
    "case_name",
    mark_other_cases_slow(
        UNREPAIRABLE_FAULTS, "non-finite value", "mutable default", "uncaught exception"
    ),
)
def test_unrepairable_fault_is_localized_by_tracing(assert_fault_localized, case_name):
    expected_fragment, source = UNREPAIRABLE_FAULTS[case_name]
    diagnosis = assert_fault_localized(source, get_last_function_name(source)).diagnosis
    assert expected_fragment in diagnosis.text
    assert not diagnosis.repair_diff


def test_equally_likely_repairs_highlight_both_lines_without_a_fault_location(grade_files):
    loss_source = """
    def huber_loss(theta, X, y, mu):
        z = abs(X @ theta - y)
        inner = z[z < mu]
        outer = z[z > mu]
        return outer.sum() + (inner**2 / (2 * mu) + mu / 2).sum()
    """
    check = find_first_failure(grade_files(build_hw1_module(loss_source)), "huber_loss")
    assert (check.fault_location, check.diagnosis.repair_diff) == (None, [])
    assert len(check.diagnosis.excerpts[0].highlighted_line_numbers) == 2


@pytest.mark.slow
def test_edit_that_passes_only_the_graded_cases_is_rejected_as_a_repair(suite, grade_files):
    """Without the negation, `margin` is a lookup table that is correct only on the graded cases."""
    expected_by_input = {
        case.last_call_inputs[0][1].tobytes(): case.expected
        for check in suite.assignment.checks_by_function["margin"]
        for case in suite.get_cases(check)
    }
    source = (
        "def margin(theta_star, X, y):\n    found = known.get(X.tobytes(), 0)\n    return -found"
    )
    result = grade_files(build_hw1_module(source, before=f"known = {expected_by_input}"))
    diagnosis = find_first_failure(result, "margin").diagnosis
    assert diagnosis is None or diagnosis.basis != "repair"


@pytest.mark.slow
def test_repair_that_breaks_a_passing_function_is_rejected(assert_fault_localized):
    """Negating `residuals` would fix `huber_gradient` but make `laplace_nll` fail."""
    source = """
        def residuals(theta, X, y):
            return y - X @ theta
        def laplace_nll(theta, X, y, b):
            r = residuals(theta, X, y)
            return len(y) * np.log(2 * b) + r @ np.sign(y - X @ theta) / b
        def huber_gradient(theta, X, y, mu):
            return X.T @ np.clip(residuals(theta, X, y) / mu, -1, 1)  # here
    """
    assert_fault_localized(source, "huber_gradient", grade_all_functions=True)


@pytest.mark.slow
def test_caller_of_a_wrong_helper_is_diagnosed_with_the_reference_helper(grade_files):
    gradient_source = "def huber_gradient(theta, X, y, mu):\n    return np.cos(theta)"
    descent_source = """
    def gradient_descent(X, y, theta0, mu, alpha, steps):
        path = [theta0]
        for _ in range(steps):
            path.append(path[-1] + alpha * huber_gradient(path[-1], X, y, mu))
        return path[-1], path, [huber_loss(t, X, y, mu) for t in path]
    """
    result = grade_files(build_hw1_module(gradient_source, descent_source))
    check = find_first_failure(result, "gradient_descent")
    assert "path[-1] - alpha" in check.diagnosis.repair_diff[1]


LISTS_SOLUTION_SOURCE = """
def longest_run(items):
    best = length = 0
    for i in range(len(items)):
        if i > 0 and items[i] == items[i - 1]:
            length += 1
        else:
            length = 1
        if length > best:
            best = length
    return best

def merge(first, second):
    merged, i, j = [], 0, 0
    while i < len(first) and j < len(second):
        if first[i] <= second[j]:
            merged.append(first[i])
            i += 1
        else:
            merged.append(second[j])
            j += 1
    return merged + first[i:] + second[j:]
"""
LISTS_CHECKS_SOURCE = """
from grader.author import check
@check("longest_run")
def runs(rng):
    for n in 1, 2, 3, 6, 9, 40:
        yield (rng.integers(0, 2, n).tolist(),)
    yield ([1, 0, 0, 1, 1],)
@check("merge")
def merges(rng):
    for n, m in (1, 1), (2, 3), (9, 4), (30, 30):
        yield sorted(rng.integers(0, 50, n).tolist()), sorted(rng.integers(0, 50, m).tolist())
"""
LISTS_RUBRIC_TOML = """
format = 1
title = "Lists"
total = 2
limits = { call_seconds = 1 }
[[parts]]
id = "lists"
title = "Lists"
points = 2
checks = [{ id = "runs", points = 1 }, { id = "merges", points = 1 }]
"""


@pytest.fixture(scope="module")
def lists_suite(tmp_path_factory):
    """Return the case suite of an assignment whose solution does not use NumPy."""
    files = {
        "reference/lists/solution.py": LISTS_SOLUTION_SOURCE,
        "rubrics/lists/checks.py": LISTS_CHECKS_SOURCE,
        "rubrics/lists/rubric.toml": LISTS_RUBRIC_TOML,
    }
    return load_case_suite(write_tree(tmp_path_factory.mktemp("lists"), files), seed=5)


@pytest.mark.parametrize(
    ("function", "correct_code", "faulty_code"),
    [
        ("longest_run", "range(len(items)):", "range(len(items) - 1):"),
        ("longest_run", "            length = 1", "            length = 0"),
        ("longest_run", "if length > best:", "if length < best:"),
        ("merge", "len(first) and j < len(second):", "len(first) or j < len(second):"),
        ("merge", "merged.append(second[j])", "merged.append(second[i])"),
        ("merge", "            j += 1", "            j -= 1"),
        ("merge", "first[i:] + second[j:]", "first[i:] + second[:j]"),
    ],
    ids=[
        "off-by-one range",
        "wrong constant",
        "reversed comparison",
        "wrong boolean operator",
        "wrong index variable",
        "decrement instead of increment",
        "wrong slice",
    ],
)
def test_fault_in_pure_python_code_is_localized_by_repair(
    assert_fault_localized, lists_suite, function, correct_code, faulty_code
):
    source = LISTS_SOLUTION_SOURCE.replace(correct_code, faulty_code + FAULT_MARKER)
    check = assert_fault_localized(source, function, lists_suite, base_statements=[])
    assert check.diagnosis.basis == "repair"


KNN_SOURCE = """
import numpy as np
class KNN:
    def __init__(self, k):
        self.k = k
    def fit(self, X, y):
        self.points = X
        self.labels = y
    def predict(self, X):
        votes = []
        for x in X:
            gaps = [np.sum((x - point) ** 2) for point in self.points]
            nearest = np.argsort(gaps)[: self.k]
            votes.append(1 if sum(self.labels[nearest]) > 0 else -1)
        return votes
"""


@pytest.mark.parametrize(
    ("correct_code", "faulty_code"),
    [
        mark_case_slow("self.labels = y", "labels = y"),
        mark_case_slow("point in self.points]", "point in X]"),
        ("np.argsort(gaps)[: self.k]", "np.argsort(gaps)[self.k :]"),
    ],
    ids=["local instead of attribute", "parameter instead of attribute", "wrong slice"],
)
def test_fault_in_a_method_is_localized_by_repair(
    assert_fault_localized, correct_code, faulty_code
):
    recipes_suite = load_case_suite(EXAMPLES_DIRECTORY / "recipes", seed=5)
    source = KNN_SOURCE.replace(correct_code, faulty_code + FAULT_MARKER)
    check = assert_fault_localized(source, "KNN", recipes_suite, base_statements=[])
    assert check.diagnosis.basis == "repair"


def test_failing_input_is_shrunk_and_displayed_without_truncation(starter_assignment, sandbox):
    """The function fails only for more than 9 rows, and the only such case has shape (50, 8)."""
    source = "import numpy as np\ndef mean_squared_error(theta, X, y):\n    return np.mean((X @ theta - y)[:9] ** 2)"
    result = grade_submission(
        load_case_suite(starter_assignment, seed=5), sandbox, "ann", {"a.py": source.encode()}
    )
    inputs = find_first_failure(result, "mean_squared_error").failure.inputs
    assert "shape (10, 8)" in inputs["X"]
    assert inputs["X"].count(",") == 80
    assert inputs["y"].count(",") == 9


def test_shrinking_preserves_invariants_shared_by_all_cases(grade_files):
    """Fewer rows than columns would also fail, but the handout guarantees full column rank."""
    source = "def least_squares(X, y):\n    return np.linalg.pinv(X)[:, :20] @ y[:20]"
    result = grade_files(build_hw1_module(source))
    inputs = find_first_failure(result, "least_squares").failure.inputs
    row_count = inputs["y"].partition("#")[0].count(",") + 1
    assert 50 <= row_count < 100


SUMMED_MARGIN_SOURCE = (
    "def margin(theta_star, X, y):\n    scores = y * (X @ theta_star)\n    return np.sum(scores)"
)


def test_repair_diff_appears_only_in_final_feedback(suite, grade_files, kit_directory):
    result = grade_files({"hw1.ipynb": build_notebook(*build_hw1_statements(SUMMED_MARGIN_SOURCE))})
    location = json.loads(find_first_failure(result, "margin").model_dump_json())["blame"]
    statement_prefixes = [statement.partition("(")[0] for statement in HW1_STATEMENTS]
    cell_number = statement_prefixes.index("def margin") + 1
    assert (location["file"], location["cell"], location["line"]) == ("hw1.ipynb", cell_number, 3)

    part_grades = {part.id: PartGrade(part.score) for part in result.parts}
    grade = Grade("ann", "", result.status, 0, part_grades)
    assert "np.min(scores)" in render_feedback_page(suite.rubric, result, grade)

    write_tree(kit_directory, {"mine.py": build_hw1_module(SUMMED_MARGIN_SOURCE)})
    precheck_output = run_grader("check", cwd=kit_directory, status=1)
    precheck_reports = [
        path.read_text(encoding="utf-8") for path in (kit_directory / "grader-report").iterdir()
    ]
    for feedback in precheck_output, format_gradescope_results(result), "".join(precheck_reports):
        assert "This line has a wrong function." in feedback
        assert "return np.sum(scores)" in feedback
        assert "min(scores)" not in feedback


def test_correct_submission_sends_no_diagnosis_requests(grade_files):
    with (
        mock.patch.object(SandboxExecutor, "get_sources") as get_sources,
        mock.patch.object(SandboxExecutor, "run_variants") as run_variants,
    ):
        assert get_failed_functions(grade_files(build_hw1_module())) == set()
    get_sources.assert_not_called()
    run_variants.assert_not_called()


def test_side_effects_during_diagnosis_do_not_fail_other_functions(grade_files):
    """After 40 calls, or after an edit of its condition, `margin` overwrites `np.where`."""
    source = """
    def margin(theta_star, X, y):
        calls.append(1)
        if len(calls) > 40:
            np.where = None
        return np.cos(X @ theta_star * y).sum()
    """
    result = grade_files(build_hw1_module(source, before="calls = []"))
    assert get_failed_functions(result) == {"margin"}


def test_repair_variants_cannot_delete_files_in_an_unsandboxed_precheck(kit_directory, tmp_path):
    write_tree(tmp_path, {"thesis.txt": "mine"})
    source = f"""
    def margin(theta_star, X, y):
        if len(X) < 0:
            __import__("os").remove({str(tmp_path / "thesis.txt")!r})
        return np.cos(X @ theta_star * y).sum()
    """
    write_tree(kit_directory, {"mine.py": build_hw1_module(source)})
    run_grader("check", "--part=perceptron_bound", cwd=kit_directory, status=1)
    assert (tmp_path / "thesis.txt").exists()


@pytest.mark.slow
def test_diagnosis_is_deterministic_across_job_counts(starter_assignment, tmp_path):
    submissions = {
        "found.py": "def mean_squared_error(theta, X, y):\n    return sum((X @ theta - y) ** 2)",
        "not_found.py": "def mean_squared_error(theta, X, y):\n    return max(X @ theta * y) + 7",
    }
    input_directory = write_tree(tmp_path / "in", submissions)
    serial_directory, parallel_directory = tmp_path / "a", tmp_path / "b"
    for output_directory, job_count in (serial_directory, 1), (parallel_directory, 2):
        run_batch(
            input_directory, starter_assignment, output_directory, "--seed=1", f"--jobs={job_count}"
        )
    for student in "found", "not_found":
        assert read_result(serial_directory, student) == read_result(parallel_directory, student)
    check = find_first_failure(read_result(serial_directory, "found"), "mean_squared_error")
    assert check.fault_location.line == 2
