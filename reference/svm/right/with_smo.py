"""Right, with a plain SMO that stops at the customary 1e-3. Only what differs is written here."""

import numpy as np


def solve_dual(K, y):
    lam = np.zeros(len(y))
    for _ in range(100_000):
        wanted_bias = y - K @ (lam * y)
        i = np.where((y > 0) | (lam > 0), wanted_bias, -np.inf).argmax()
        j = np.where((y < 0) | (lam > 0), wanted_bias, np.inf).argmin()
        if wanted_bias[i] - wanted_bias[j] < 1e-3:
            break
        step = (wanted_bias[i] - wanted_bias[j]) / (K[i, i] + K[j, j] - 2 * K[i, j])
        step = min(step, lam[i] if y[i] < 0 else np.inf, lam[j] if y[j] > 0 else np.inf)
        lam[i] += y[i] * step
        lam[j] -= y[j] * step
    return lam.reshape(-1, 1)


def primal_from_dual(lam, X, y):
    w = sum(weight * label * x for weight, label, x in zip(lam, y, X, strict=True))
    support = [i for i in np.argsort(-lam) if lam[i] > 1e-6]
    return list(w), y[support[0]] - w @ X[support[0]], support
