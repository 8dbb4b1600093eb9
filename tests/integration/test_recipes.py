"""Tests grading, feedback and kits for examples/recipes: classes, callables, caches and tables."""

import ast
import re

import pytest

from grader.grading import grade_submission
from grader.judge.review.kinds import ReviewKind
from grader.kit.folder import find_kit
from grader.kit.precheck import precheck
from grader.reports.feedback import render_feedback_page
from tests.support.case_suites import load_case_suite
from tests.support.factories import EXAMPLES_DIRECTORY, override_definitions, write_tree
from tests.support.processes import require_module, run_batch, run_grader, run_reproducer
from tests.support.results import (
    find_first_failure,
    get_failed_functions,
    get_review_kind,
    read_gradebook,
)
from tests.support.shared_directories import ensure_shared_directory

pytestmark = pytest.mark.extended

RECIPES_DIRECTORY = EXAMPLES_DIRECTORY / "recipes"
SOLUTION_SOURCE = (RECIPES_DIRECTORY / "reference/recipes/solution.py").read_text()
MISTAKES_SOURCE = (RECIPES_DIRECTORY / "reference/recipes/mistakes.py").read_text()
ALTERNATIVE_SOLUTION_SOURCE = """
class Memory:
    def __init__(self, **parts): self.__dict__.update(parts)
def affine_forward(X, W): return [X.dot(W), Memory(inputs=X, back=lambda G: G @ W.T)]
def affine_backward(upstream, cache): return cache.back(upstream), cache.inputs.T @ upstream
class KNN:
    def __init__(self, k=1): self._votes = k
    def fit(self, samples, labels): self._known = list(zip(samples, labels))
    def predict(self, samples):
        rank = lambda x: sorted(self._known, key=lambda known: np.linalg.norm(known[0] - x))
        return [1 if sum(y for _, y in rank(x)[:self._votes]) > 0 else -1 for x in samples]
def classify(X, y, X_new): return np.sign(X_new @ np.linalg.lstsq(X, y)[0])
def running_means(stream, count):
    items = [item for _, item in zip(range(count), stream)]
    return np.cumsum(items) / np.arange(1, count + 1)
def sgd_step(parameters, gradients, rate):
    parameters.update({name: parameters[name] - rate * gradients[name] for name in parameters})
class BadLabel(ValueError): pass
def one_hot(labels, classes):
    if not set(labels) <= set(range(classes)): raise BadLabel
    return (labels[:, None] == np.arange(classes))
def class_means(table): return table.pivot_table(index="label", sort=False)[["mass", "height"]]
def normalise_rows(counts): return (counts.toarray().T / counts.toarray().sum(1)).T
def describe_words(words):
    return sorted(set(words)), {w: words.count(w) for w in words}, [w[0] for w in words]
"""


@pytest.fixture(scope="module")
def recipes_suite():
    return load_case_suite(RECIPES_DIRECTORY, seed=3)


@pytest.fixture
def grade_overrides(recipes_suite, sandbox):
    """Return a function that grades the reference solution with some definitions overridden."""

    def grade_source(override_source):
        files = {"work.py": override_definitions(SOLUTION_SOURCE, override_source).encode()}
        return grade_submission(recipes_suite, sandbox, "ann", files)

    return grade_source


@pytest.fixture(scope="session")
def recipes_kit(tmp_path_factory):
    def release_kit(output_directory):
        run_grader("release", "--assignment", RECIPES_DIRECTORY, "--out", output_directory)

    return find_kit(ensure_shared_directory(tmp_path_factory, "recipes", release_kit))


def precheck_overrides(kit, override_source):
    """Run the precheck of `kit` on the reference solution followed by `override_source`."""
    return precheck(kit, {"work.py": (SOLUTION_SOURCE + override_source).encode()})


def build_mistake_source(mistake_id):
    """Return student source that has the known mistake, and the name of the affected function."""
    [definition] = [
        node for node in ast.parse(MISTAKES_SOURCE).body if getattr(node, "name", "") == mistake_id
    ]
    target_name = definition.decorator_list.pop().args[0].value
    call_suffix = "()" if target_name == "learning_rate" else ""
    preamble = "import types\nsolution = types.SimpleNamespace(**globals())\n"
    source = f"\n{preamble}{ast.unparse(definition)}\n{target_name} = {mistake_id}{call_suffix}\n"
    return source, target_name.partition(".")[0]


def test_alternative_correct_solution_passes_grading_and_precheck(grade_overrides, recipes_kit):
    assert get_failed_functions(grade_overrides(ALTERNATIVE_SOLUTION_SOURCE)) == set()
    precheck_result = precheck_overrides(recipes_kit, ALTERNATIVE_SOLUTION_SOURCE)
    assert {check.outcome for check in precheck_result.checks() if check.public} == {"passed"}


# The last mistake requires PyTorch, so the test of with_torch.toml covers it.
@pytest.mark.parametrize("mistake_id", re.findall(r"^def (\w+)", MISTAKES_SOURCE, re.M)[:-1])
def test_known_mistake_fails_only_its_function_and_gets_a_hint_and_a_reproducer(
    grade_overrides, mistake_id, tmp_path
):
    mistake_source, function_name = build_mistake_source(mistake_id)
    result = grade_overrides(mistake_source)
    check = find_first_failure(result, function_name)
    assert get_failed_functions(result) == {function_name}
    assert check.hint.mistake_id == mistake_id
    if function_name not in ("learning_rate", "classify"):
        correct_output, incorrect_output = (
            run_reproducer(check.failure.reproducer, {"work.py": source}, tmp_path)
            for source in (SOLUTION_SOURCE, SOLUTION_SOURCE + mistake_source)
        )
        assert correct_output != incorrect_output
        assert "Error" not in incorrect_output or "ValueError" in incorrect_output


@pytest.mark.parametrize(
    "mistake_id", ["only_the_nearest", "one_sided", "changes_a_copy", "class_sums"]
)
def test_precheck_identifies_a_known_mistake(recipes_kit, mistake_id):
    mistake_source, function_name = build_mistake_source(mistake_id)
    result = precheck_overrides(recipes_kit, mistake_source)
    assert find_first_failure(result, function_name).hint.mistake_id == mistake_id


def test_failure_of_a_scripted_check_lists_each_call(grade_overrides):
    result = grade_overrides(build_mistake_source("averaged_over_samples")[0])
    failure = find_first_failure(result, "affine_backward").failure
    assert failure.steps.splitlines() == [
        "_, cache = affine_forward(X, W)",
        "affine_backward(upstream, cache)",
    ]
    assert list(failure.inputs) == ["X", "W", "upstream"]
    result = grade_overrides(build_mistake_source("only_the_nearest")[0])
    failure = find_first_failure(result, "KNN").failure
    assert failure.steps.splitlines() == ["knn = KNN(k=k)", "knn.fit(X, y)", "knn.predict(X_2)"]


# Each case is (override_source, function_name, expected_message).
INCORRECT_ANSWERS = {
    "wrong exception type": (
        "def one_hot(l, c): return np.eye(c)[l]",
        "one_hot",
        "should raise ValueError here, but it raises IndexError",
    ),
    "exception on valid input": ("def one_hot(l, c): raise ValueError", "one_hot", "ValueError"),
    "swapped column labels": (
        "def class_means(t): return t.groupby('label').mean().set_axis(['mass', 'height'], axis=1)",
        "class_means",
        "Column 'height'",
    ),
    "extra dict key": (
        "def describe_words(w): return set(w), Counter(w + ['the']), [x[0] for x in w]",
        "describe_words",
        "'the', which does not belong",
    ),
    "extra return value": (
        "def affine_forward(X, W): return X @ W, X, W",
        "affine_forward",
        "2 values should be returned",
    ),
    "list of an infinite iterator": (
        "def running_means(stream, count): return list(stream)",
        "running_means",
        "never ends",
    ),
    "extra callback argument": (
        "def central_difference(f, x, h): return f(x, h)",
        "central_difference",
        "TypeError: the function that the grader gave",
    ),
    "renamed keyword parameter": (
        "_right = standardise\n"
        "def standardise(X, center=True, scale=True): return _right(X, centre=center, scale=scale)",
        "standardise",
        "unexpected keyword argument 'centre'",
    ),
    "missing method": ("del KNN.fit", "KNN", "no attribute 'fit'"),
}


@pytest.mark.parametrize(
    ("override_source", "function_name", "expected_message"),
    INCORRECT_ANSWERS.values(),
    ids=INCORRECT_ANSWERS,
)
def test_failure_message_states_the_cause_of_an_incorrect_answer(
    grade_overrides, override_source, function_name, expected_message
):
    result = grade_overrides(override_source)
    assert get_failed_functions(result) == {function_name}
    assert expected_message in find_first_failure(result, function_name).failure.message


@pytest.mark.parametrize(
    ("override_source", "helper_name", "caller_names"),
    [
        ("def distances(A, B): raise KeyError", "distances", {"KNN", "classify"}),
        ("KNN.predict = lambda self, X: -np.ones(len(X))", "KNN", {"classify"}),
        (
            "def affine_forward(X, W): return X @ W + 1, (W, X)",
            "affine_forward",
            {"affine_backward"},
        ),
    ],
    ids=["function raises", "incorrect method", "incorrect cache"],
)
def test_callers_of_an_incorrect_helper_pass_grading_and_are_undecided_in_precheck(
    grade_overrides, recipes_kit, override_source, helper_name, caller_names
):
    result = grade_overrides(override_source)
    assert get_failed_functions(result) == {helper_name}
    replaced_helpers_by_function = {
        check.function: check.replaced_helpers
        for check in result.checks()
        if check.replaced_helpers
    }
    assert replaced_helpers_by_function == {name: [helper_name] for name in caller_names}
    precheck_result = precheck_overrides(recipes_kit, override_source)
    undecided_functions = {
        check.function for check in precheck_result.checks() if check.outcome == "undecided"
    }
    assert undecided_functions == caller_names - {"classify"}


def test_caller_that_is_compatible_only_with_its_incorrect_helper_is_held(grade_overrides):
    result = grade_overrides(
        "def affine_forward(X, W): return X @ W + 1, {'X': X + 1, 'W': W}\n"
        "def affine_backward(G, cache): return G @ cache['W'].T, cache['X'].T @ G"
    )
    assert find_first_failure(result, "affine_forward").outcome == "wrong"
    caller_check = find_first_failure(result, "affine_backward")
    assert get_review_kind(caller_check) is ReviewKind.INCOMPATIBLE_HELPER
    assert "`affine_forward`" in caller_check.review_reason.requirement


DATA_LEAK_SOURCE_TEMPLATE = """
seen = []
def classify(X, y, X_new):
    seen.append(X_new)
    open('notes', 'w').write(str(X_new))
    print(X_new)
    {}
def class_means(table):
    import os
    raise ValueError(f'{{seen}} {{os.path.exists("notes") and open("notes").read()}}')
"""


@pytest.mark.parametrize(
    ("last_statement", "expected_message"),
    [
        ("return X_new[:, 0]", "does not meet"),
        ("raise type(str(X_new[0]), (KeyError,), {})(X_new)", "It raised KeyError."),
    ],
    ids=["data in return value", "data in exception"],
)
def test_feedback_page_and_result_omit_held_out_data(
    grade_overrides, recipes_suite, last_statement, expected_message
):
    result = grade_overrides(DATA_LEAK_SOURCE_TEMPLATE.format(last_statement))
    assert expected_message in find_first_failure(result, "classify").failure.message
    assert find_first_failure(result, "class_means").failure.message == "ValueError: [] False"
    [case] = recipes_suite.get_cases(recipes_suite.assignment.checks["accuracy"])
    report_text = render_feedback_page(recipes_suite.rubric, result) + result.model_dump_json()
    held_out_values = case.last_call_inputs[0][2].ravel()
    assert [value for value in held_out_values if f"{abs(value):.8f}"[:7] in report_text] == []


def test_review_reason_omits_text_derived_from_held_out_data(grade_overrides):
    result = grade_overrides("def classify(X, y, X_new): __import__(f'row{X_new.size}')")
    check = next(check for check in result.checks() if check.id == "accuracy")
    assert check.outcome == "undecided"
    assert get_review_kind(check) is ReviewKind.ENVIRONMENT_ERROR_ON_PRIVATE_CASE
    assert "row" not in check.review_reason.model_dump_json() + check.failure.message


def test_check_command_accepts_a_table_with_reordered_rows(recipes_kit, tmp_path):
    override_source = "right = class_means\ndef class_means(table): return right(table).iloc[::-1]"
    submission_directory = write_tree(
        tmp_path, {"work.py": override_definitions(SOLUTION_SOURCE, override_source)}
    )
    assert "FAIL" not in run_grader(
        "check", submission_directory, "--out", tmp_path / "report", cwd=recipes_kit.root
    )


@pytest.mark.slow
def test_recipes_assignment_passes_the_audit():
    output = run_grader("audit", "--assignment", RECIPES_DIRECTORY)
    assert re.search(r"\d+ by a wrong value, and \d+ by a crash", output)


@pytest.mark.slow
def test_pytorch_rubric_passes_the_audit_and_detects_mistakes_in_batch_and_kit(tmp_path, sandbox):
    require_module("torch")
    rubric_file = RECIPES_DIRECTORY / "rubrics/recipes/with_torch.toml"
    assert "The audit passed" in run_grader("audit", "--assignment", rubric_file, "--seeds=1")
    detached_source = (
        "def mean_squared_loss(w, X, y): return ((X @ w.detach() - y) ** 2).mean() + 0 * w.sum()"
    )
    submissions = {
        "right.py": SOLUTION_SOURCE,
        "detached.py": override_definitions(SOLUTION_SOURCE, detached_source),
        "halved.py": override_definitions(SOLUTION_SOURCE, build_mistake_source("halved")[0]),
    }
    run_batch(write_tree(tmp_path / "in", submissions), rubric_file, tmp_path / "out")
    totals = {student: row["total"] for student, row in read_gradebook(tmp_path / "out").items()}
    assert totals == {"right": "1", "detached": "0", "halved": "0"}
    run_grader("release", "--assignment", rubric_file, "--out", tmp_path / "kit")
    run_grader("check", tmp_path / "in/right.py", cwd=tmp_path / "kit")
    output = run_grader("check", tmp_path / "in/halved.py", cwd=tmp_path / "kit", status=1)
    assert "half of the mean" in output
