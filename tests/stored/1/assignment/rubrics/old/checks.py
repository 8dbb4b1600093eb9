import numpy as np

from grader.author import Chart, Wrong, as_array, check, picture, quarters, series, signs

from .public_rules import has_both, solves_it


@check("answers", has_both)
def form():
    """The form"""
    yield ()


@check("answers")
def right_answers():
    """The answers"""
    yield ()


@check("gradient")
def slope(rng, data):
    """The gradient"""
    X = np.load(data.open("X.npy"))
    return [(quarters(rng, 2), X[:n], quarters(rng, n)) for n in (2, 5)]


@check("descend", builds_on=["gradient"])
def one_step(rng, oracle):
    """One step"""
    for n in 2, 4:
        X, y = quarters(rng, n, 2), signs(rng, n)
        yield oracle.solve(X, y) + quarters(rng, 2), X, y, 0.125


@check("solve", solves_it)
def any_solution(rng):
    """Any solution"""
    yield quarters(rng, 2, 4), quarters(rng, 2)


def is_positive(trial):
    scores, index = trial.args[0], trial.answer
    if type(index) is not int or not 0 <= index < len(scores) or scores[index] < 0:
        raise Wrong("That score is not positive.")


@check("pick", is_positive)
def any_positive(rng):
    """Any positive score"""
    for n in range(2, 12):
        yield signs(rng, n) * np.abs(quarters(rng, n))


def raises_if_bad(trial):
    if trial.raised != (trial.args[0].sum() > 1.1):
        raise Wrong("It should raise just where the sum is not 1.")


@check("validate", raises_if_bad, may_raise=True)
def bad_sums(rng):
    """It raises for a bad sum"""
    p = rng.dirichlet([1, 1])
    yield (p,)
    yield (2 * p,)


@picture("gradient")
def curve(student, oracle):
    x = np.arange(3.0)
    y = [as_array(student.gradient(np.array([t]), np.eye(1), np.ones(1)), ()) for t in x]
    yield Chart(title="Slope", x_label="t", y_label="g", series=[series("yours", x, y)])
