"""A stand-in for the course's p3.py: the same options and output files, in our own code."""

import argparse
import csv
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from solution import gradient_checks, gradient_descent, huber_gradient, huber_loss, least_squares

FOLDER = Path(__file__).parent


def save_table(path, columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def verify(out):
    """Five samples, whose residuals lie in every branch of the loss."""
    X = np.c_[[1, 0, 1, 1, 1], [0, 1, 1, -1, 2]].astype(float)
    sizes = np.array([-2, -0.5, 0, 0.5, 2])
    steps = np.r_[1, np.outer([1, 0.1, 0.01, 0.001], [0.3, 0.1]).ravel()]
    scales, start, direction = (1.0, 1e-5), np.zeros(2), np.array([0.6, 0.8])
    rows = [
        r
        for mu in scales
        for r in gradient_checks(X, -mu * sizes, start, mu, direction, mu * steps)
    ]
    save_table(out / "gradient_verification.csv", {key: [r[key] for r in rows] for key in rows[0]})
    points = [(mu, size) for mu in scales for size in sizes]
    alone = [([mu * size], [[1.0]], [0.0], mu) for mu, size in points]
    branches = {
        "mu": [mu for mu, _ in points],
        "residual_over_mu": [size for _, size in points],
        "residual": [mu * size for mu, size in points],
        "h_mu": [huber_loss(*one) for one in alone],
        "h_mu_derivative": [huber_gradient(*one)[0] for one in alone],
    }
    save_table(out / "huber_branches.csv", branches)
    return [
        {"mu": mu, "n": 5, "gradient": list(map(float, huber_gradient(start, X, -mu * sizes, mu)))}
        for mu in scales
    ]


def fit(options, out):
    X, y = np.load(options.data_dir / "X.npy"), np.load(options.data_dir / "y.npy").ravel()
    start = np.random.default_rng(options.seed).standard_normal(X.shape[1])
    plain = least_squares(X, y)
    robust, path, losses = gradient_descent(X, y, start, options.mu, options.alpha, options.steps)
    truth = np.load(options.data_dir / "theta_star.npy").ravel()
    gaps, plain_gap = np.sqrt(((path - truth) ** 2).sum(1)), np.sqrt(((plain - truth) ** 2).sum())
    table = {"iteration": range(len(path)), "sum_huber_loss": losses, "estimation_error": gaps}
    save_table(out / "regression_history.csv", table)
    for name, weights in ("huber", robust), ("ls", plain):
        np.save(out / f"theta_{name}.npy", weights)
    plt.figure()
    plt.semilogy(gaps, label="Huber")
    plt.hlines(plain_gap, 0, options.steps, "grey", "dashed", label="least squares")
    plt.gca().set(xlabel="update", ylabel="distance from the true weights")
    plt.legend()
    plt.savefig(out / "regression_error.png")
    ends = {"initial": 0, "final": -1}
    return {
        "updates": options.steps,
        "least_squares_error": float(plain_gap),
        **{f"{end}_huber_error": float(gaps[row]) for end, row in ends.items()},
        **{f"{end}_huber_loss": float(losses[row]) for end, row in ends.items()},
    }


def main():
    parser = argparse.ArgumentParser()
    defaults = {"data-dir": FOLDER / "data", "output-dir": FOLDER / "outputs"}
    for flag, value in (defaults | {"mu": 1e-5, "alpha": 0.001, "steps": 1000, "seed": 0}).items():
        parser.add_argument(f"--{flag}", type=type(value), default=value)
    parser.add_argument("--verify-only", action="store_true")
    options = parser.parse_args()
    options.output_dir.mkdir(exist_ok=True)
    report = {"verification": verify(options.output_dir)}
    if not options.verify_only:
        report["baseline"] = fit(options, options.output_dir)
    (options.output_dir / "summary.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
