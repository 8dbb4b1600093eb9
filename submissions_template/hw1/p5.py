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


# ## Problem 5: Pocket on the digits 1 and 6 (26 points)
#
# No line separates these data, so the perceptron never settles. Pocket runs it all the same, and keeps
# the best weights that it has seen. An image's *intensity* is its mean pixel. Its *asymmetry* is the
# mean absolute difference between the image and its left-right mirror image.


def cal_feature_cls(images, labels, cls_A=1, cls_B=6):
    """Keep the images of the two digits, in their order. images has shape (n, 16, 16).

    Return (features, y): columns intensity and asymmetry, and +1 for cls_A, -1 for cls_B.
    """
    raise NotImplementedError


def add_bias(features):
    """The features, after a first column of ones."""
    raise NotImplementedError


def predict(theta, X):
    """+1 or -1 for each row of X."""
    raise NotImplementedError


def cal_error(theta, X, y):
    """The fraction of samples that are wrong."""
    raise NotImplementedError


def perceptron_step(theta, x, y):
    """The weights after an update on one wrong sample, as a new array. Leave theta unchanged."""
    raise NotImplementedError


def update_pocket(theta, current_error, pocket, pocket_error):
    """Return (pocket, error). Only a strictly lower error replaces the pocket.

    Leave theta unchanged, and return nothing that shares memory with it.
    """
    raise NotImplementedError


# Training starts with zero weights, which are also the first pocket. Each update picks one currently
# wrong sample **at random**, with any generator, and goes on from the current weights, never from the
# pocket. It stops after `max_updates` updates, or earlier if no sample is wrong. The history is a dict
# with a row for the start and for each update:
#
# | Key | Row $k$ holds |
# |---|---|
# | `update` | $k$ |
# | `chosen_index` | the row of $X$ that was used; $-1$ for the start |
# | `current_weights`, `current_train_error` | the weights after update $k$, and their error |
# | `pocket_weights`, `pocket_train_error` | the first best weights in rows $0$ to $k$, and their error |


def train_pocket(X, y, max_updates, seed):
    """The history of one run. X already has its column of ones."""
    raise NotImplementedError


def evaluate_test_history(history, X_test, y_test):
    """A dict of `current_test_error` and `pocket_test_error`: the test error of every saved row."""
    raise NotImplementedError


def audit_training_history(history, X, y):
    """Your own test of a history, whose values are arrays. Return if it is right.

    Raise an exception if the pocket's training error ever rises, or ever differs by more than
    1e-12 from the lowest current training error so far.
    """
    raise NotImplementedError


# ### Written 5: Pocket
#
# Run the experiment, and hand in its figures. Explain the error curves, compare the two boundaries,
# and say what is guaranteed of the pocket's training error, and what of its test error.
#
# *Your answer:*


if __name__ == "__main__":
    import matplotlib.pyplot as plt
    from scipy.io import loadmat

    sets = {}
    for split in ("train", "test"):
        table = loadmat(f"data/{split}_data.mat")["zip"]
        features, labels = cal_feature_cls(table[:, 1:].reshape(-1, 16, 16), table[:, 0])
        sets[split] = np.asarray(add_bias(features)), np.ravel(labels)
    run = {key: np.asarray(rows) for key, rows in train_pocket(*sets["train"], 2000, 0).items()}
    audit_training_history(run, *sets["train"])
    run |= evaluate_test_history(run, *sets["test"])

    _, (*curves, plane) = plt.subplots(1, 3, figsize=(14, 4))
    points, labels = sets["train"]
    plane.scatter(points[:, 1], points[:, 2], c=labels, s=6, cmap="coolwarm")
    plane.set(xlabel="intensity", ylabel="asymmetry", ylim=plane.get_ylim())
    ends = np.array(plane.get_xlim())
    for which in ("current", "pocket"):
        for split, axes in zip(sets, curves, strict=True):
            axes.plot(run[f"{which}_{split}_error"], label=which)
            axes.set(xlabel="update", ylabel=f"{split} error")
        bias, across, up = run[f"{which}_weights"][-1].ravel()
        plane.plot(ends, -(bias + across * ends) / up, label=which)
    plane.legend()
    plt.show()
