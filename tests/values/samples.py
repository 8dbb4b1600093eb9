"""Sample values of each supported type, for the tests of grader.values."""

import collections
import datetime

import numpy as np
import pandas as pd
import scipy.sparse

Fit = collections.namedtuple("Fit", "w b")
TABLE = pd.DataFrame({"a": [1.0, 2, 3], "b": [4, 5, 6], "c": ["x", None, "z"]}, ["p", "q", "r"])
MIXED_DTYPE_TABLE = pd.DataFrame(
    {
        "kind": pd.Categorical(["u", "v", None], ["v", "u"], ordered=True),
        "count": pd.array([1, None, 3], "Int64"),
        "day": pd.to_datetime(["2026-01-01", None, "2026-03-01"]),
        "zoned": pd.to_datetime(["2026-01-01"] * 3).tz_localize("Asia/Shanghai"),
        "byte": np.array([1, 2, 255], np.uint8),
        2.5: [True, False, True],
    },
    pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["x", "y"]),
)
SMALL_SPARSE_ARRAY = scipy.sparse.csr_array(np.array([[0, 1.5], [2, 0]]))
LARGE_SPARSE_ARRAY = scipy.sparse.csr_array(([1.0], ([5], [7])), (10**5, 10**5))
SAMPLE_VALUES = {
    "None": None,
    "bool": True,
    "int": 3,
    "int above 64 bits": 2**100,
    "float": -0.5,
    "complex": 1 + 2j,
    "float32 scalar": np.float32(0.1),
    "uint8 scalar": np.uint8(200),
    "str": "text",
    "bytes": b"bytes",
    "date": datetime.date(2026, 1, 2),
    "datetime": datetime.datetime(2026, 1, 2, 3),
    "timedelta": datetime.timedelta(2),
    **{
        f"{dtype} array": np.arange(3).astype(dtype)
        for dtype in ("uint8", "int16", "float16", "float32", "complex64", "bool")
    },
    "str array": np.array([["a", "bc"]]),
    "bytes array": np.array([b"a"]),
    "datetime64 array": np.array(["2026-01-01"], "M8[D]"),
    "empty array": np.zeros((0, 2)),
    "object array": np.array([1, "a", None], object),
    "non-finite array": np.array([np.nan, -np.inf, 1]),
    "nested list": [1, [2, "a"]],
    "tuple": (1, 2),
    "named tuple": Fit(np.ones(2), 0.5),
    "set": {1, 2},
    "frozenset": frozenset({("a", 1)}),
    "empty set": set(),
    "dict with mixed key types": {
        0.5: 1,
        (1, "a"): 2,
        None: 3,
        False: 4,
        frozenset([1]): 5,
        b"k": np.ones(1),
    },
    "DataFrame": TABLE,
    "DataFrame with mixed dtypes": MIXED_DTYPE_TABLE,
    "float Series": TABLE["a"],
    "categorical Series": MIXED_DTYPE_TABLE["kind"],
    "DataFrame with MultiIndex columns": TABLE.groupby("c").agg(["min", "max"]),
    "empty DataFrame": pd.DataFrame(),
    "csr_array": SMALL_SPARSE_ARRAY,
    "csc_matrix": scipy.sparse.csc_matrix(SMALL_SPARSE_ARRAY),
    "lil_array": scipy.sparse.lil_array(SMALL_SPARSE_ARRAY),
    "large csr_array": LARGE_SPARSE_ARRAY,
}
