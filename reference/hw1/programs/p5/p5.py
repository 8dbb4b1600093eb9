"""A stand-in for the course's p5.py: the same options and output files, in our own code."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat
from solution import (
    add_bias,
    audit_training_history,
    cal_feature_cls,
    evaluate_test_history,
    train_pocket,
)

FOLDER = Path(__file__).parent
MODELS = "current", "pocket"


def save_trace(path, run):
    columns = {key: rows for key, rows in run.items() if rows.ndim == 1}
    for model in MODELS:
        columns |= {f"{model}_w{j}": own for j, own in enumerate(run[f"{model}_weights"].T)}
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, delimiter=",", header=",".join(columns), comments="")


def ones_and_sixes(path):
    table = loadmat(path)["zip"]
    features, y = cal_feature_cls(table[:, 1:].reshape(-1, 16, 16), table[:, 0])
    return add_bias(features), y


def draw(run, X, y, out):
    _, panels = plt.subplots(2, sharex=True)
    for panel, split in zip(panels, ("train", "test"), strict=True):
        for model in MODELS:
            panel.plot(run[f"{model}_{split}_error"], label=model)
        panel.set_ylabel(f"{split} error")
    plt.legend()
    plt.savefig(out / "error_curves.png")
    plt.figure()
    plt.scatter(*X[:, 1:].T, c=y, s=5)
    plt.autoscale(False)
    across = np.array(plt.xlim())
    for model in MODELS:
        weights = run[f"{model}_weights"][-1]
        plt.plot(across, (weights[0] + weights[1] * across) / -weights[2], label=model)
    plt.legend()
    plt.savefig(out / "decision_boundaries.png")


def experiment(options):
    X, y = ones_and_sixes(options.train_data)
    run = train_pocket(X, y, options.max_updates, options.seed)
    audit_training_history(run, X, y)
    X_test, y_test = ones_and_sixes(options.test_data)
    run |= evaluate_test_history(run, X_test, y_test)
    save_trace(options.output_dir / "trajectory.csv", run)
    draw(run, X, y, options.output_dir)
    report = {"updates_completed": len(run["update"]) - 1, "n_train": len(y), "n_test": len(y_test)}
    for model in MODELS:
        keys = "weights", "train_error", "test_error"
        report[model] = {f"final_{key}": run[f"{model}_{key}"][-1].tolist() for key in keys}
    return report


def main():
    parser = argparse.ArgumentParser()
    defaults = {f"{split}-data": FOLDER / f"{split}_data.mat" for split in ("train", "test")}
    defaults |= {"output-dir": FOLDER / "outputs", "max-updates": 2000, "seed": 0}
    for flag, value in defaults.items():
        parser.add_argument(f"--{flag}", type=type(value), default=value)
    parser.add_argument("--audit-only", action="store_true")
    options = parser.parse_args()
    options.output_dir.mkdir(exist_ok=True)
    toy = np.c_[np.ones(4), [0, 0, 0, 1], np.zeros(4)], np.array([1, -1, 1, -1])
    toy_run = train_pocket(*toy, 6, 0)
    save_trace(options.output_dir / "toy_trace.csv", toy_run)
    audit_training_history(toy_run, *toy)
    report = {"seed": options.seed}
    if not options.audit_only:
        report |= experiment(options)
    (options.output_dir / "summary.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
