# # Homework 1: least squares, robust regression and the perceptron
#
# Work in the notebook **or** in the five modules. Replace each `raise NotImplementedError`, and keep
# every name and parameter. Write the five written answers under their headings in the notebook, or
# hand in a PDF beside your code.
#
# - $X$ has shape `(n, d)`, one sample a row. Vectors are flat NumPy arrays. Labels are $\pm 1$.
# - **A score of exactly zero predicts $+1$.** A sample is *wrong* when its prediction is not its label.
# - Return your answers; printing is not returning. A list or a column is accepted for a vector.
# - Answers are compared to about five significant digits, on inputs that you have not seen.
# - Your file is run from top to bottom, then your functions are called, with 5 seconds for each call.
#   They should use their arguments, not variables from your experiments.
# - NumPy, SciPy and matplotlib are there. The data is in `data/`.


import numpy as np


# ## Problem 3: robust regression (21 points)
#
# Let $y = X\theta + \varepsilon$, with independent noise. Gaussian noise has the density
# $e^{-z^2/(2\sigma^2)}/\sqrt{2\pi\sigma^2}$, and Laplace noise $e^{-|z|/b}/(2b)$.


def gaussian_nll(theta, X, y, sigma):
    """Minus the natural log of the likelihood of all n samples, constants included."""
    raise NotImplementedError


def laplace_nll(theta, X, y, b):
    """The same for Laplace noise."""
    raise NotImplementedError


def least_squares(X, y):
    """The minimiser of |X theta - y|^2, where X has full column rank."""
    raise NotImplementedError


# The absolute value has a corner, so we round it off. For $\mu > 0$,
#
# $$h(z) = \begin{cases} z^2/(2\mu) + \mu/2 & |z| < \mu \\ |z| & |z| \ge \mu \end{cases}
# \qquad L(\theta) = \sum_{i=1}^n h\big((X\theta - y)_i\big).$$
#
# $L$ is a **sum**, and $h(0) = \mu/2$: this is not the Huber loss of most libraries.


def huber_loss(theta, X, y, mu):
    """L(theta)."""
    raise NotImplementedError


def huber_gradient(theta, X, y, mu):
    """The gradient of L at theta, also where a residual is exactly mu or -mu."""
    raise NotImplementedError


# Test the gradient against the loss. Let $v$ be `direction` scaled to length one. For a step $t$, put
# $s = \nabla L(\theta)^\top v$, $\Delta = L(\theta + tv) - L(\theta)$ and
# $D = (L(\theta + tv) - L(\theta - tv))/(2t)$.
#
# | Key | Value |
# |---|---|
# | `mu`, `step`, `step_over_mu` | $\mu$, $t$, $t/\mu$ |
# | `actual_loss_change` | $\Delta$ |
# | `linear_prediction` | $ts$ |
# | `taylor_abs_error` | $\lvert\Delta - ts\rvert$ |
# | `taylor_abs_error_over_step` | $\lvert\Delta - ts\rvert/t$ |
# | `directional_finite_difference` | $D$ |
# | `gradient_dot_direction` | $s$ |
# | `finite_difference_abs_error` | $\lvert D - s\rvert$ |
# | `mean_gradient_dot_direction` | $s/n$ |
# | `mean_directional_finite_difference` | $D/n$ |
# | `mean_finite_difference_abs_error` | $\lvert D - s\rvert/n$ |
# | `sum_to_mean_finite_difference_ratio` | $D/(D/n)$, or `None` where $\lvert D/n\rvert \le 10^{-12}$ |
# | `mean_scaling_abs_error` | $\lvert D - s/n\rvert$ |


def gradient_checks(X, y, theta, mu, direction, steps):
    """A list with one dict of those fifteen keys for each t in steps, in order."""
    raise NotImplementedError


def gradient_descent(X, y, theta0, mu, alpha, steps):
    """Make exactly `steps` updates theta <- theta - alpha * gradient, with no early stop.

    Return (theta, theta_history, loss_history). The histories begin at theta0, so their shapes
    are (steps + 1, d) and (steps + 1,).
    """
    raise NotImplementedError


# ### Written 3: robust regression
#
# (a) Show that maximum likelihood under Laplace noise minimises $\|X\theta - y\|_1$.
# (b) Derive $\nabla L$.
# (c) Why does a smaller $t$ stop improving $D$?
# (d) Which learning rate gives the same iterates on the mean loss $L/n$?
#
# *Your answer:*


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    X, y, theta_star = (np.load(f"data/{name}.npy") for name in ("X", "y", "theta_star"))
    y, theta_star = y.ravel(), theta_star.ravel()
    start = np.random.default_rng(0).standard_normal(X.shape[1])
    steps = np.logspace(-12, 0, 25)
    table = gradient_checks(X, y, start, 1.0, np.ones(len(start)), steps)
    _, path, _ = gradient_descent(X, y, start, 1e-5, 0.001, 1000)

    _, (left, right) = plt.subplots(1, 2, figsize=(10, 4))
    left.loglog(steps, [row["finite_difference_abs_error"] for row in table], ".-")
    left.set(xlabel="step t", ylabel="|D - s|")
    right.semilogy(np.linalg.norm(path - theta_star, axis=1), label="Huber descent")
    right.axhline(np.linalg.norm(least_squares(X, y) - theta_star), ls="--", label="least squares")
    right.set(xlabel="update", ylabel="distance from the true weights")
    right.legend()
    plt.show()
