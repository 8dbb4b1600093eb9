"""Two made-up clouds of points. The last column is the label."""

import io

import numpy as np


def generate(rng):
    files = {}
    for name in "train.npy", "test.npy":
        y, file = rng.choice([-1, 1], 100), io.BytesIO()
        np.save(file, np.column_stack([rng.normal(size=(100, 2)) + 1.5 * y[:, None], y]))
        files[name] = file.getvalue()
    return files
