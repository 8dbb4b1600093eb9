"""Tests that `load_assignment` validates the rubric's `method` restrictions."""

import re

import pytest

from grader.assignment.loading import load_assignment
from grader.assignment.paths import locate_assignment
from grader.authoring.starter import write_starter_assignment
from grader.common.errors import UserError
from tests.support.factories import replace_in_file
from tests.support.starter_paths import RUBRIC_PATH


def write_restricted_assignment(directory, restrictions):
    """Write the starter assignment with `restrictions` on its first check, and return its paths."""
    write_starter_assignment(directory)
    rubric_path = directory / RUBRIC_PATH
    replace_in_file(
        rubric_path, "points = 2, public", f"points = 2, method = {{ {restrictions} }}, public"
    )
    replace_in_file(rubric_path, "total = 10", 'total = 10\ndata.files = ["truth.txt"]')
    return locate_assignment(str(directory))


@pytest.mark.parametrize(
    "name",
    [
        "numpy.ndarray.T",
        "numpy.ndarray.__matmul__",
        "numpy.r_",
        pytest.param("*.pi", marks=pytest.mark.extended),
    ],
)
def test_required_call_that_cannot_be_monitored_raises_user_error(tmp_path, name):
    paths = write_restricted_assignment(tmp_path / "small", f'require_calls = ["{name}"]')
    with pytest.raises(UserError, match=re.escape(f"{name} cannot be monitored")):
        load_assignment(paths)


@pytest.mark.parametrize(
    "restrictions",
    [
        'forbid_calls = ["np.mean"]',
        'forbid_calls = ["*.invert_it"]',
        'forbid_imports = ["scipi"]',
        'forbid_files = ["Truth.txt"]',
    ],
    ids=["module alias", "unknown wildcard name", "unknown module", "unknown data file"],
)
def test_unknown_name_in_a_restriction_raises_user_error(tmp_path, restrictions):
    paths = write_restricted_assignment(tmp_path / "small", restrictions)
    with pytest.raises(UserError, match=r"checks\[error_small\]\.method"):
        load_assignment(paths)
