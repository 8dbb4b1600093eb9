"""Checks for the hw1-course rubric: requirements that only the course's starter files have."""

from grader.author import Inputs, Rng, as_handed_in, check, quarters

from .p3_robust import gradient_branches, least_squares_small
from .public_rules import (
    check_estimation_error_plot,
    check_flat_array,
    check_pocket_plots,
    check_pocket_tables,
    check_regression_tables,
)


@check("least_squares")
def least_squares_method(rng: Rng) -> Inputs:
    r"""It uses `np.linalg.lstsq`, forms no inverse, and does without $\theta^*$"""
    return least_squares_small.inputs(rng)


@check("least_squares", check_flat_array)
def least_squares_column(rng: Rng) -> Inputs:
    """A flat answer where `y` is a column, as it is in the data"""
    return [(X, y[:, None]) for X, y in least_squares_small.inputs(rng)]


def _generate_column_and_list_inputs(rng: Rng) -> Inputs:
    for theta, X, y, mu in list(gradient_branches.inputs(rng))[2:4]:
        yield theta, X, y[:, None], mu
        yield theta[:, None], X, y, mu
        yield theta.tolist(), X.tolist(), y.tolist(), mu
    yield quarters(rng, 1).tolist(), [[1.0]], [0.0], 1.125


@check("huber_loss")
def loss_columns_and_lists(rng: Rng) -> Inputs:
    """The loss where `theta` or `y` is a column, and for plain lists"""
    return _generate_column_and_list_inputs(rng)


@check("huber_gradient", check_flat_array)
def gradient_columns_and_lists(rng: Rng) -> Inputs:
    """A flat gradient where `theta` or `y` is a column, and for plain lists"""
    return _generate_column_and_list_inputs(rng)


# The iteration counts are small, so that unvectorized code does not time out, and differ from the
# defaults, whose results students know. Paths are explicit because a student may have changed the
# default paths to local ones.
def _generate_p3_arguments(rng: Rng) -> Inputs:
    path_options = "--data-dir", "data", "--output-dir", "outputs"
    yield (
        "--steps",
        int(rng.integers(15, 25)),
        "--seed",
        int(rng.integers(1, 10_000)),
        *path_options,
    )


def _generate_p5_arguments(rng: Rng) -> Inputs:
    data_options = "--train-data", "train_data.mat", "--test-data", "test_data.mat"
    max_updates, seed = int(rng.integers(100, 150)), int(rng.integers(1, 10_000))
    yield "--max-updates", max_updates, "--seed", seed, *data_options, "--output-dir", "outputs"


@check("p3.py", check_regression_tables)
def p3_tables(rng: Rng) -> Inputs:
    """`python p3.py` writes the right tables, weights and summary"""
    return _generate_p3_arguments(rng)


@check("p3.py", check_estimation_error_plot)
def p3_figure(rng: Rng) -> Inputs:
    """Its figure shows the estimation error of descent and of least squares"""
    return _generate_p3_arguments(rng)


@check("p3.py", as_handed_in)
def p3_handed_in() -> Inputs:
    """The outputs beside it are what it writes"""
    yield ()


@check("p5.py", check_pocket_tables)
def p5_tables(rng: Rng) -> Inputs:
    """`python p5.py` writes the right traces and summary"""
    return _generate_p5_arguments(rng)


@check("p5.py", check_pocket_plots)
def p5_figures(rng: Rng) -> Inputs:
    """Its figures show the four error curves and the two boundaries"""
    return _generate_p5_arguments(rng)


@check("p5.py", as_handed_in)
def p5_handed_in() -> Inputs:
    """The outputs beside it are what it writes"""
    yield ()
