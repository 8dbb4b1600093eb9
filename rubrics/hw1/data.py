"""Generates synthetic data with the names, shapes and difficulty of the course's five files."""

import io

import numpy as np

from grader.author import Rng

_MAT_HEADER = b"MATLAB 5.0 MAT-file, made-up digits".ljust(116)


def generate(rng: Rng) -> dict[str, bytes]:
    X, theta_star = rng.standard_normal((1000, 50)), rng.standard_normal((50, 1))
    outliers = (rng.random((1000, 1)) < 0.25) * rng.normal(0, 500, (1000, 1))
    y = X @ theta_star + rng.normal(0, 0.5, (1000, 1)) + outliers
    files = {
        f"{name}.npy": _serialize_npy(array)
        for name, array in (("X", X), ("y", y), ("theta_star", theta_star))
    }
    return files | {
        "train_data.mat": _serialize_mat(_generate_digits(rng, 500)),
        "test_data.mat": _serialize_mat(_generate_digits(rng, 200)),
    }


def _generate_digits(rng: Rng, image_count: int) -> np.ndarray:
    """Return `image_count` rows, each a label (0, 1 or 6) followed by a flattened 16×16 image.

    Some images of 1 are slanted enough to have the intensity and asymmetry of a 6, so the classes
    are not linearly separable.
    """
    labels = rng.choice([0, 1, 6], image_count, p=[0.1, 0.5, 0.4])
    row, column = np.mgrid[-7.5:8, -7.5:8]
    slant, shift, width, radius = (
        rng.normal(mean, std_dev, (image_count, 1, 1))
        for mean, std_dev in ((0, 0.07), (0, 0.25), (1.3, 0.25), (2.8, 0.5))
    )
    x = column - slant * row - shift
    distance_to_stem = np.where(row < 3, np.abs(x + radius), np.inf)
    distance_to_six = np.minimum(distance_to_stem, np.abs(np.hypot(x, row - 3) - radius))
    distance_to_zero = np.abs(np.hypot(x, row / 1.4) - 4.5)
    image_labels = labels[:, None, None]
    distance = np.select(
        [image_labels == 1, image_labels == 6], [np.abs(x), distance_to_six], distance_to_zero
    )
    images = np.clip(width - distance, -1, 1).round(1)
    return np.column_stack([labels, images.reshape(image_count, -1)])


def _serialize_npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _serialize_mat(table: np.ndarray) -> bytes:
    import scipy.io  # deferred: the import is slow, and only synthetic data needs it

    buffer = io.BytesIO()
    scipy.io.savemat(buffer, {"zip": table}, do_compression=True)
    # Replace SciPy's header, whose timestamp would change the data's digest on every run.
    return _MAT_HEADER + buffer.getvalue()[len(_MAT_HEADER) :]
