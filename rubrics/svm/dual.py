"""Part 4: the hard-margin dual."""

from collections.abc import Iterable, Iterator

import numpy as np

from grader.author import (
    Chart,
    Inputs,
    Oracle,
    Rng,
    Trial,
    Wrong,
    as_array,
    check,
    picture,
    quarters,
    series,
    signs,
)

from .public_rules import (
    check_bias,
    check_feasibility_and_sum,
    check_primal_solution,
    check_support_vectors,
    check_weights,
    read_multipliers,
)

Array = np.ndarray
_GAMMA = 0.5
# Four times the case's sample count, but small enough for a fixed-step solver to converge.
_LARGE_MULTIPLIER = 12


def _draw_separable_data(rng: Rng, n: int, d: int) -> tuple[Array, Array]:
    """Return `(X, y)` with a wide margin whose center is offset from the origin.

    A hyperplane through the origin also separates the classes. The first sample is far outside the
    margin.
    """
    X, y = quarters(rng, n, d) / 2, np.r_[1, signs(rng, n - 1)]
    X[:, 0] = y * (np.abs(X[:, 0]) + 1) + 0.75
    X[0, 0] += 4
    return X, y


def _draw_concentric_rings(rng: Rng, n: int) -> tuple[Array, Array]:
    """Return `(X, y)` in which class −1 surrounds class +1, so no line separates the classes."""
    y, angles = np.resize([1, -1, -1], n), np.linspace(0, 2 * np.pi, n, endpoint=False)
    angles += rng.uniform(0, 2 * np.pi)
    radii = np.where(y > 0, 0.7, 2.2) + rng.uniform(-0.2, 0.2, n)
    return (radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])).round(2), y


def _add_negated_labels(problems: Iterable[tuple[Array, Array]]) -> Inputs:
    """Return `(K, y)` and `(K, -y)` for each of `problems`.

    Negating `y` negates the bias and reverses the direction in which the equality constraint binds.
    """
    return [(K, sign * y) for K, y in problems for sign in (1, -1)]


@check("dual_objective")
def objective_value(rng: Rng) -> Inputs:
    """The dual objective at any multipliers"""
    return [(np.abs(quarters(rng, n)), quarters(rng, n, 2), signs(rng, n)) for n in (2, 3, 8)]


@check("solve_dual", check_feasibility_and_sum)
def dual_small(rng: Rng) -> Inputs:
    """Feasible multipliers of the right size, on small problems"""
    return _add_negated_labels(
        (X @ X.T, y) for X, y in (_draw_separable_data(rng, n, 2) for n in (3, 4, 6))
    )


def _check_duality_gap(trial: Trial) -> None:
    """Raise Wrong unless the student's multipliers are feasible and attain the optimal value.

    Optimal multipliers need not be unique, but the optimal value is always half of their sum.
    """
    K, y = trial.args
    lam, optimum = read_multipliers(trial), trial.expected.sum() / 2
    objective = lam.sum() - (lam * y) @ K @ (lam * y) / 2
    if not abs(optimum - objective) <= trial.tolerance.relative * optimum:
        raise Wrong(
            f"These are feasible, but their objective is {objective:.6g}, "
            f"and the primal's optimum is {optimum:.6g}."
        )


@check("solve_dual", _check_duality_gap)
def dual_linear(rng: Rng, oracle: Oracle) -> Inputs:
    """No duality gap, even where many solutions exist or the multipliers are large"""
    square = np.array([[2.0, -1], [2, 0], [2, 1], [-1, -1], [-1, 0], [-1, 1]])
    problems = [
        (square, np.repeat([1, -1], 3)),
        _draw_separable_data(rng, 10, 2),
        _draw_separable_data(rng, 20, 4),
    ]
    for (X, y), scale in zip(problems, (1, 0.25, 1), strict=True):
        yield from _add_negated_labels([(scale**2 * X @ X.T, y)])
    # One class has a single sample, so its multiplier is half of the sum in every solution.
    # Scaling K divides the multipliers by the same factor. The factor is chosen so that the single
    # sample's multiplier equals _LARGE_MULTIPLIER.
    X, y = _draw_separable_data(rng, 3, 2)
    K = X @ X.T
    yield from _add_negated_labels(
        [(K * oracle.solve_dual(K, y).sum() / (2 * _LARGE_MULTIPLIER), y)]
    )


@check("solve_dual", _check_duality_gap)
def dual_kernel(rng: Rng, oracle: Oracle) -> Inputs:
    """No duality gap with an RBF kernel"""
    return _add_negated_labels(
        (oracle.rbf_kernel(X, X, _GAMMA), y)
        for X, y in (_draw_concentric_rings(rng, n) for n in (6, 18))
    )


def _generate_solved_problems(rng: Rng, oracle: Oracle) -> Iterator[tuple[Array, Array, Array]]:
    """Yield solved `(lam, X, y)`, with zero multipliers set to 1e-10 to simulate solver error."""
    problems = [_draw_solved_problem(rng, oracle, n, d) for n, d in ((3, 2), (5, 2), (12, 3))]
    for lam, X, y in *problems, _draw_unbalanced_problem(rng, oracle):
        for sign in 1, -1:
            yield np.maximum(lam, 1e-10), X, sign * y


def _draw_solved_problem(rng: Rng, oracle: Oracle, n: int, d: int) -> tuple[Array, Array, Array]:
    """Return `(lam, X, y)` with `lam[0] == 0` and no multiplier near the support threshold."""
    while True:
        X, y = _draw_separable_data(rng, n, d)
        lam = oracle.solve_dual(X @ X.T, y)
        if lam[0] == 0 and not ((lam > 1e-12) & (lam < 1e-3)).any():
            return lam, X, y


def _draw_unbalanced_problem(rng: Rng, oracle: Oracle) -> tuple[Array, Array, Array]:
    """Return `(lam, X, y)` whose bias is not the median of `y - X @ w` over all samples.

    The support vectors' labels have a nonzero sum, and most samples are positive and lie outside
    the margin.
    """
    while True:
        lam, X, y = _draw_solved_problem(rng, oracle, 5, 2)
        if y[lam > 1e-6].sum():
            break
    distant = X[0] + np.outer(np.arange(1, 7), np.sign(X.T @ (lam * y))) / 2
    return np.r_[lam, np.zeros(6)], np.r_[X, distant], np.r_[y, np.ones(6, int)]


# A combined check for custom rubrics. The bundled rubric uses the next three checks instead.
@check("primal_from_dual", check_primal_solution)
def primal_recovered(rng: Rng, oracle: Oracle) -> Inputs:
    """$w$, $b$ and the support vectors"""
    return _generate_solved_problems(rng, oracle)


@check("primal_from_dual", check_weights)
def primal_weights(rng: Rng, oracle: Oracle) -> Inputs:
    """$w$"""
    return _generate_solved_problems(rng, oracle)


@check("primal_from_dual", check_bias)
def primal_bias(rng: Rng, oracle: Oracle) -> Inputs:
    """$b$"""
    return _generate_solved_problems(rng, oracle)


@check("primal_from_dual", check_support_vectors)
def primal_support(rng: Rng, oracle: Oracle) -> Inputs:
    """The support vectors"""
    return _generate_solved_problems(rng, oracle)


@check("duality_gap")
def gap_value(rng: Rng, oracle: Oracle) -> Inputs:
    """The gap is zero at the solution, and positive at other feasible points"""
    for lam, X, y in _generate_solved_problems(rng, oracle):
        w = oracle.primal_from_dual(lam, X, y)[0]
        yield lam, w, X, y
        yield lam / 2, 1.5 * w, X, y


def _train_rbf_model(rng: Rng, oracle: Oracle, n: int) -> tuple[Array, float, Array, Array]:
    """Return `(lam, b, X, y)` for an RBF-kernel SVM trained on `n` samples in concentric rings."""
    X, y = _draw_concentric_rings(rng, n)
    K = oracle.rbf_kernel(X, X, _GAMMA)
    lam = oracle.solve_dual(K, y)
    return lam, float((y - K @ (lam * y))[lam.argmax()]), X, y


@check("kernel_predict")
def prediction(rng: Rng, oracle: Oracle) -> Inputs:
    """Labels through the RBF kernel, on data that no line separates"""
    for n, point_count in (6, 4), (18, 150):
        lam, b, X, y = _train_rbf_model(rng, oracle, n)
        X_new = np.r_[X[:2], rng.uniform(-2, 2, (point_count, 2)).round(2)]
        scores = oracle.rbf_kernel(X_new, X, _GAMMA) @ (lam * y) + b
        for sign in 1, -1:
            yield lam, sign * b, X, sign * y, X_new[np.abs(scores) > 1e-3], _GAMMA


@picture("kernel_prediction")
def regions(student: Oracle, oracle: Oracle, rng: Rng) -> Iterator[Chart]:
    grid = np.mgrid[-2.5:2.6:0.3, -2.5:2.6:0.3].reshape(2, -1).T
    labels = as_array(
        student.kernel_predict(*_train_rbf_model(rng, oracle, 18), grid, _GAMMA), (len(grid),)
    )
    yield Chart(
        title="Your predictions on a grid",
        x_label="x₁",
        y_label="x₂",
        series=[
            series(f"{label:+}", grid[labels == label, 0], grid[labels == label, 1], "dots")
            for label in (1, -1)
        ],
        caption="In training, the class −1 surrounds the class +1, so the boundary should be a loop.",
    )
