"""Tests the comparison of the handout's signatures with the reference's."""

import pytest

from grader.assignment.paths import locate_assignment
from grader.authoring.starter import write_starter_assignment
from grader.judge.signatures import find_signature_mismatches
from tests.support.case_suites import load_case_suite
from tests.support.factories import replace_in_file
from tests.support.starter_paths import HANDOUT_PATH

IS_MISMATCH_BY_PARAMETERS = {
    "theta, X, y": False,
    "w, features, labels": False,
    "theta, X, y, /": False,
    "theta, X, y, scale=1": False,
    "theta, X, y, *, scale=np.pi, **options": False,
    "theta, *arrays": False,
    "X, y, theta": True,
    "theta, X": True,
    "theta, X, y, scale": True,
    "theta, X, *, y": True,
}


@pytest.mark.parametrize("parameters", IS_MISMATCH_BY_PARAMETERS)
def test_signature_mismatches_if_a_call_binds_differently(tmp_path, parameters):
    write_starter_assignment(directory := tmp_path / "small")
    replace_in_file(directory / HANDOUT_PATH, "error(theta, X, y):", f"error({parameters}):")
    suite, paths = load_case_suite(directory, seed=1), locate_assignment(str(directory))
    assert any(find_signature_mismatches(suite, paths)) == IS_MISMATCH_BY_PARAMETERS[parameters]
