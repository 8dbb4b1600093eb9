# # Support vector machines: kernels, multipliers and the dual
#
# Work in the notebook **or** the module. Replace each `raise NotImplementedError`, and keep every name
# and parameter. Matrices of samples have one sample a row, vectors are flat, and labels are $\pm 1$.
# NumPy, SciPy and matplotlib are there. Each call has 10 seconds. Answers are compared to about five
# significant digits, except where a part allows for a solver.


import numpy as np


# ## 1. Feature maps and kernels (10 points)
#
# A kernel is an inner product of features, $k(x, z) = \phi(x)^\top\phi(z)$, that can be had without
# the features. A Gram matrix holds $k(x_i, z_j)$ at row $i$, column $j$.


def quadratic_features(X):
    """Each row (x1, x2) becomes (x1, x2, x1^2, x2^2)."""
    raise NotImplementedError


def polynomial_features(X, c):
    """phi of each row, for any one map with phi(x).phi(z) = (x.z + c)^2. Any dimension; c >= 0."""
    raise NotImplementedError


def linear_kernel(X, Z):
    """The Gram matrix of x.z."""
    raise NotImplementedError


def polynomial_kernel(X, Z, c, degree):
    """The Gram matrix of (x.z + c)^degree, even where phi would not fit in memory."""
    raise NotImplementedError


def rbf_kernel(X, Z, gamma):
    """The Gram matrix of exp(-gamma |x - z|^2)."""
    raise NotImplementedError


# ## 2. Lagrange multipliers (8 points)
#
# We minimise $f(x) = \frac12 x^\top Qx + q^\top x$, with $Q$ symmetric positive definite, under
# $Ax = b$ and $Gx \le h$. The signs of the multipliers are fixed by the Lagrangian
#
# $$f(x) + \nu^\top(Ax - b) + \lambda^\top(Gx - h).$$
#
# Use any method. Answers in this part may be off by 0.5%.


def equality_qp(Q, q, A, b):
    """(x, nu) under A x = b alone. The rows of A are independent."""
    raise NotImplementedError


def inequality_qp(Q, q, a, b):
    """(x, lam) under the one constraint a.x <= b, which may or may not be active."""
    raise NotImplementedError


# ## 3. The KKT conditions (6 points)
#
# | Key | True when |
# |---|---|
# | `stationarity` | the Lagrangian's gradient in $x$ is zero |
# | `primal_feasibility` | $x$ meets every constraint |
# | `dual_feasibility` | every multiplier that must have a sign has it |
# | `complementary_slackness` | each $\lambda_i (Gx - h)_i$ is zero |


def check_kkt(Q, q, A, b, G, h, x, nu, lam):
    """A dict of those four booleans, each judged by itself. Forgive errors of up to 1e-6."""
    raise NotImplementedError


# ## 4. The hard-margin dual (14 points)
#
# The primal minimises $\frac12\|w\|^2$ under $y_i(w^\top x_i + b) \ge 1$. Its dual maximises
#
# $$\sum_i \lambda_i - \frac12\sum_i\sum_j \lambda_i\lambda_j y_i y_j\, x_i^\top x_j
# \qquad\text{under}\quad \lambda \ge 0, \quad \sum_i \lambda_i y_i = 0,$$
#
# and then $w = \sum_i \lambda_i y_i x_i$. The samples enter only through their Gram matrix $K$, so any
# kernel can take its place. Use any solver, such as SLSQP or your own SMO. Any solution is accepted
# whose objective is within 0.1% of the optimum, and which meets the constraints to 0.01% of
# $\sum_i \lambda_i$.


def dual_objective(lam, X, y):
    """The objective above, for any lam."""
    raise NotImplementedError


def solve_dual(K, y):
    """Multipliers that solve the dual, for data that the kernel separates."""
    raise NotImplementedError


def primal_from_dual(lam, X, y):
    """(w, b, support) from a solution. support has the row numbers whose lam is above 1e-6."""
    raise NotImplementedError


def duality_gap(lam, w, X, y):
    """The primal objective at w less the dual objective at lam. Neither need be optimal."""
    raise NotImplementedError


# ## 5. Prediction through a kernel (4 points)


def kernel_predict(lam, b, X, y, X_new, gamma):
    """+1 or -1 for each row of X_new, from lam and b found on X and y with the RBF kernel."""
    raise NotImplementedError


# ### Written 1: the dual
#
# Derive the dual from the primal's Lagrangian, and say why the gap is zero. (8 points)
#
# *Your answer:*


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    X = np.random.default_rng(0).uniform(-2, 2, (40, 2))
    y = np.where(np.linalg.norm(X, axis=1) < 1.3, 1, -1)
    K = np.asarray(rbf_kernel(X, X, 1.0))
    lam = np.ravel(solve_dual(K, y))
    b = (y - K @ (lam * y))[lam.argmax()]
    grid = np.mgrid[-2:2:100j, -2:2:100j]
    labels = kernel_predict(lam, b, X, y, grid.reshape(2, -1).T, 1.0)
    plt.contourf(*grid, np.reshape(labels, (100, 100)), cmap="coolwarm", alpha=0.2)
    plt.scatter(*X.T, c=y, s=np.where(lam > 1e-6, 80, 15), cmap="coolwarm")
    plt.show()
