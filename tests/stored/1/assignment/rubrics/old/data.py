import io

import numpy as np


def generate(rng):
    np.save(file := io.BytesIO(), rng.normal(size=(5, 2)))
    return {"X.npy": file.getvalue()}
