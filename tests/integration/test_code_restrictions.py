"""Tests the rubric's `method` restrictions on calls, imports, loops and files."""

import textwrap

import pytest

from grader.assignment.data import Data
from grader.assignment.loading import load_assignment
from grader.assignment.paths import locate_assignment
from grader.grading import grade_submission
from grader.judge.case_suite import CaseSuite
from grader.judge.review.kinds import ReviewKind
from tests.support.factories import FAULT_MARKER, build_notebook, replace_in_file, write_tree
from tests.support.processes import run_grader
from tests.support.results import get_review_kind
from tests.support.starter_paths import RUBRIC_PATH

pytestmark = pytest.mark.extended

FUNCTION_HEADER = "def mean_squared_error(theta, X, y):"
FORBID_MEAN = 'forbid_calls = ["numpy.mean"]'
FORBID_TRUTH_FILE = 'forbid_files = ["truth.txt"]'


@pytest.fixture
def grade_restricted_check(starter_assignment, versioned_runner):
    """Return a function that grades `source` with `restrictions` on the first of two checks.

    It replaces `def f:` in `source` with FUNCTION_HEADER, asserts that the unrestricted check
    passes, and returns the result of the restricted check.
    """
    rubric_path = starter_assignment / RUBRIC_PATH
    original_rubric = rubric_path.read_text()

    def grade_source(restrictions, source, file_name="a.py"):
        rubric_path.write_text(original_rubric)
        replace_in_file(
            rubric_path, "points = 2, public", f"points = 2, method = {{ {restrictions} }}, public"
        )
        replace_in_file(rubric_path, "total = 10", 'total = 10\ndata.files = ["truth.txt"]')
        assignment = load_assignment(locate_assignment(str(starter_assignment)))
        suite = CaseSuite(assignment, Data({"truth.txt": b"1 2"}), 1)
        source = "import numpy as np\n" + textwrap.dedent(source).replace("def f:", FUNCTION_HEADER)
        content = build_notebook(source) if file_name.endswith(".ipynb") else source.encode()
        result = grade_submission(suite, versioned_runner.sandbox, "ann", {file_name: content})
        restricted_check, unrestricted_check = result.checks()
        assert unrestricted_check.outcome == "passed"
        return restricted_check

    return grade_source


def assert_outcome(check, expected_outcome):
    """Assert the outcome of `check`, and that an undecided check is held as inconclusive."""
    expected_kind = ReviewKind.INCONCLUSIVE_ANSWER if expected_outcome == "undecided" else None
    assert (check.outcome, get_review_kind(check)) == (expected_outcome, expected_kind)


def build_correct_function(statement, setup=""):
    """Return the source of a correct function that runs `statement` and makes no other call."""
    body = textwrap.indent(statement, "    ")
    return f"{setup}\ndef f:\n    r = X @ theta - y\n{body}\n    return r @ r / r.shape[0]"


# Each value is the arguments of `grade_restricted_check`.
VIOLATIONS = {
    "direct call": (FORBID_MEAN, "def f:\n    return np.mean((X @ theta - y) ** 2)  # here"),
    "call through a default parameter": (
        FORBID_MEAN,
        "def middle(v, how=np.mean):\n    return how(v)  # here\ndef f:\n    return middle((X @ theta - y) ** 2)",
    ),
    "call through getattr": (
        FORBID_MEAN,
        "def f:\n    return getattr(np, 'me' + 'an')((X @ theta - y) ** 2)  # here",
    ),
    "call through functools.partial": (
        FORBID_MEAN,
        "import functools\ng = functools.partial(np.mean)\ndef f:\n    return g((X @ theta - y) ** 2)  # here",
    ),
    "aliased built-in": (
        'forbid_calls = ["sum"]',
        "total = sum\ndef f:\n    return total((X @ theta - y) ** 2) / len(y)  # here",
    ),
    "aliased ufunc": (
        'forbid_calls = ["numpy.square"]',
        "from numpy import square as sq\ndef f:\n    return sq(X @ theta - y).mean()  # here",
    ),
    "function-level import": (
        'forbid_imports = ["statistics"]',
        "def f:\n    import statistics as s  # here\n    return s.fmean((X @ theta - y) ** 2)",
    ),
    "module-level import": (
        'forbid_imports = ["scipy"]',
        "from scipy.linalg import norm\ndef f:\n    return norm(X @ theta - y) ** 2 / len(y)  # here",
    ),
    "loop in a helper": (
        "forbid_loops = true",
        "def squares(v):\n    return [z * z for z in v]  # here\ndef f:\n    return np.mean(squares(X @ theta - y))",
    ),
    "file read": (
        FORBID_TRUTH_FILE,
        "def f:\n    np.loadtxt('data/' + 'truth.txt')  # here\n    return np.mean((X @ theta - y) ** 2)",
    ),
    "notebook global derived from a file": (
        FORBID_TRUTH_FILE,
        "w = np.loadtxt('truth.txt')\nzero = 0 * w[0]\ndef f:\n    return np.mean((X @ theta - y) ** 2) + zero  # here",
        "a.ipynb",
    ),
    "missing required call": (
        'require_calls = ["numpy.mean"]',
        "def f:  # here\n    return ((X @ theta - y) ** 2).sum() / len(y)  # not np.mean(...)",
    ),
}


@pytest.mark.parametrize("case_name", VIOLATIONS)
def test_violation_fails_only_the_restricted_check_and_highlights_the_line(
    grade_restricted_check, case_name
):
    check = grade_restricted_check(*VIOLATIONS[case_name])
    assert check.outcome == "wrong"
    assert check.fault_location.source.endswith(FAULT_MARKER)
    assert check.diagnosis.excerpts[0].highlighted_line_numbers == [check.fault_location.line]


# Each value is (top-level code, expression that the function evaluates, expected outcome).
FILE_DERIVED_GLOBALS = {
    "dict item": ("D = {}\nD['w'] = np.loadtxt('truth.txt')", "D['w'][0]", "undecided"),
    "class attribute": ("class K:\n    w = np.loadtxt('truth.txt')", "K.w[0]", "undecided"),
    "default parameter": (
        "w = np.loadtxt('truth.txt')\ndef g(v=w):\n    return v[0]",
        "g()",
        "undecided",
    ),
    "tuple assignment": ("n, w = 3, np.loadtxt('truth.txt')", "n", "undecided"),
    "file content as a string": ("w = open('truth.txt').read()", "len(w)", "wrong"),
    "reshaped array": ("w = np.loadtxt('truth.txt')\nw = w.ravel()", "w[0]", "wrong"),
    "None assigned in the same block": (
        "if True:\n    n = None\n    w = np.loadtxt('truth.txt')",
        "bool(n)",
        "passed",
    ),
}


@pytest.mark.parametrize("case_name", FILE_DERIVED_GLOBALS)
def test_global_from_a_forbidden_file_fails_if_certain_and_is_held_if_ambiguous(
    grade_restricted_check, case_name
):
    setup, expression, expected_outcome = FILE_DERIVED_GLOBALS[case_name]
    source = f"{setup}\ndef f:\n    return np.mean((X @ theta - y) ** 2) + 0 * {expression}"
    assert_outcome(grade_restricted_check(FORBID_TRUTH_FILE, source), expected_outcome)


def test_restrictions_ignore_top_level_code_comments_dead_branches_and_library_internals(
    grade_restricted_check,
):
    restrictions = (
        'forbid_calls = ["numpy.linalg.inv", "numpy.asarray"], forbid_imports = ["scipy"], '
        'forbid_loops = true, forbid_files = ["truth.txt"], require_calls = ["numpy.linalg.norm"]'
    )
    source = """
    import scipy.linalg
    from numpy.linalg import norm as length
    for _ in range(2):
        truth = np.loadtxt("truth.txt") @ np.linalg.inv(np.eye(2))
    def size(v):
        return length(v)  # and not np.linalg.inv
    def f:
        if len(y) < 0:
            return np.linalg.inv(X)
        return size(X @ theta - y) ** 2 / len(y)
    """
    assert grade_restricted_check(restrictions, source).outcome == "passed"


# Each item is (callable name in the rubric, statement that calls it).
MATCHING_CALLS = [
    ("numpy.sum", "np.sum(r)"),
    ("numpy.dot", "np.dot(r, r)"),
    ("numpy.where", "np.where(r > 0, r, 0)"),
    ("numpy.array", "np.array(*[r])"),
    ("numpy.ndarray.mean", "r.mean()"),
    ("numpy.ndarray.mean", "method = r.mean; method()"),
    ("numpy.ndarray.mean", "np.ndarray.mean(r)"),
    ("numpy.add.reduce", "np.add.reduce(r)"),
    ("numpy.random.rand", "np.random.rand(1)"),
    ("numpy.matrix.I", "np.matrix([[1.0]]).I"),
    ("numpy.linalg.norm", "max([r], key=np.linalg.norm)"),
    ("numpy.sum", "list(map(np.sum, X))"),
    ("scipy.linalg.inv", "from scipy.linalg import inv; inv(np.eye(2))"),
    ("*.inv", "import scipy.linalg; scipy.linalg.inv(np.eye(2))"),
    ("*.inv", "np.linalg.inv(np.eye(2))"),
    ("*.mean", "r.mean()"),
    ("*.sum", "np.matrix(r).sum()"),
    ("*.sum", "r[0].sum()"),
    ("*.mean", "np.ma.array(r).mean()"),
    ("*.mean", "from scipy.sparse import csr_array; csr_array(X).mean()"),
    ("list.sort", "[2, 1].sort()"),
    ("len", "len(r)"),
    ("any", "any(r > 0)"),
    *(
        (name, f"{name}(z for z in r)")
        for name in ("any", "all", "tuple", "list", "set", "frozenset")
    ),
    (
        "numpy.sum",
        "import threading; t = threading.Thread(target=lambda: np.sum(r)); t.start(); t.join()",
    ),
]
# Each item is (callable name in the rubric, similar statement that does not call it).
NON_MATCHING_CALLS = [
    ("numpy.ndarray.mean", "np.mean(r)"),
    ("numpy.sum", "sum(r), r.sum()"),
    ("numpy.add.reduce", "np.multiply.reduce(r)"),
    ("numpy.square", "if r.ndim > 5: np.square(r)"),
    ("any", "any = list; any(z for z in r)"),
    ("*.inv", "inv = lambda A: A; inv(X)"),
    ("float", "isinstance(r, float)"),
]


@pytest.mark.parametrize(("callable_name", "statement"), MATCHING_CALLS + NON_MATCHING_CALLS)
def test_call_restriction_matches_only_executed_calls_of_the_named_callable(
    grade_restricted_check, callable_name, statement
):
    source = build_correct_function(statement)
    outcomes = [
        grade_restricted_check(f'{restriction_key} = ["{callable_name}"]', source).outcome
        for restriction_key in ("forbid_calls", "require_calls")
    ]
    is_called = (callable_name, statement) in MATCHING_CALLS
    assert outcomes == (["wrong", "passed"] if is_called else ["passed", "wrong"])


@pytest.mark.parametrize("restriction_key", ["forbid_calls", "require_calls"])
@pytest.mark.parametrize(
    "statement",
    [
        "max([1], key=abs)",
        "eval('abs(1)')",
        "import multiprocessing\nwith multiprocessing.Pool(1) as pool: pool.apply(magnitude, [1])",
    ],
    ids=["callback of a built-in", "eval", "child process"],
)
def test_call_that_the_monitor_cannot_observe_is_held(
    grade_restricted_check, restriction_key, statement
):
    source = build_correct_function(statement, "def magnitude(z): return abs(z)")
    assert_outcome(grade_restricted_check(f'{restriction_key} = ["abs"]', source), "undecided")


@pytest.mark.parametrize("restriction_key", ["forbid_calls", "require_calls"])
@pytest.mark.parametrize(
    "statement",
    ["import operator; operator.methodcaller('mean')(r)", "mean = %time np.mean(r)"],
    ids=["methodcaller", "line magic"],
)
def test_call_dispatched_from_a_string_is_held(grade_restricted_check, restriction_key, statement):
    source = build_correct_function(statement)
    check = grade_restricted_check(f'{restriction_key} = ["*.mean"]', source, "a.ipynb")
    assert_outcome(check, "undecided")


LOOP_OUTCOME_BY_STATEMENT = {
    "with np.errstate(all='ignore'):\n    r = r + 0": "passed",
    "try:\n    r = r + 0\nexcept ValueError:\n    r = y\nfinally:\n    pass": "passed",
    "def unused():\n    while True: pass": "passed",
    "used, unused = lambda: 1, lambda: [z for z in r]; used()": "passed",
    "X, y = map(np.asarray, (X, y))": "passed",
    "n, d = map(int, X.shape)": "passed",
    "for z in r: pass": "wrong",
    "while r.ndim > 5: pass": "wrong",
    "while True: break": "wrong",
    "sum(z for z in r)": "wrong",
    "{z: z for z in r}": "wrong",
    "unused, used = lambda: 1, lambda: [z for z in r]; used()": "wrong",
    "@staticmethod\ndef helper():\n    for z in r: pass\nhelper()": "wrong",
    "list(map(lambda z: z * z, r))": "wrong",
    "apply = map; list(apply(abs, r))": "wrong",
    "arrays = X, y; list(map(np.asarray, arrays))": "undecided",
    "all(a.ndim for a in (X, y))": "undecided",
    "for a in X, y: pass\nfor z in r: pass": "wrong",
    "np.frompyfunc(abs, 1, 1)(r)": "undecided",
    "np.vectorize(abs)(r)": "undecided",
    "np.apply_along_axis(np.sum, 1, X)": "undecided",
}


@pytest.mark.parametrize("file_name", ["a.py", "a.ipynb"])
@pytest.mark.parametrize("statement", LOOP_OUTCOME_BY_STATEMENT)
def test_forbid_loops_classifies_statements_by_their_syntax_tree(
    grade_restricted_check, statement, file_name
):
    setup = "%matplotlib inline" if file_name == "a.ipynb" else ""
    source = build_correct_function(statement, setup)
    check = grade_restricted_check("forbid_loops = true", source, file_name)
    assert_outcome(check, LOOP_OUTCOME_BY_STATEMENT[statement])


def test_audit_reports_an_alternative_solution_that_violates_forbid_loops(starter_assignment):
    replace_in_file(
        starter_assignment / RUBRIC_PATH,
        "points = 2, public",
        "points = 2, method.forbid_loops = true, public",
    )
    source = build_correct_function("for z in r: pass").replace("def f:", FUNCTION_HEADER)
    write_tree(starter_assignment / "reference/small/right", {"looping.py": source})
    assert "looping.py" in run_grader("audit", "--assignment", starter_assignment, status=1)


def test_disabling_the_monitor_is_a_violation_but_setprofile_is_not(grade_restricted_check):
    outcomes = [
        grade_restricted_check(FORBID_MEAN, build_correct_function(statement, "import sys")).outcome
        for statement in (
            "sys.setprofile(None)",
            "if sys.monitoring.get_tool(3): sys.monitoring.set_events(3, 0)",
        )
    ]
    assert outcomes == ["passed", "wrong"]
