"""Tests which exceptions are attributed to the grading environment and not to the student."""

import builtins

import pytest

from grader.execution.protocol import ExecutionError
from grader.judge.result import CheckResult, ReviewReason
from grader.judge.review.environment_errors import classify_environment_error
from grader.judge.review.kinds import ReviewKind
from tests.support.results import get_review_kind

KIND_BY_ERROR = {
    "ModuleNotFoundError: No module named 'sympy'": ReviewKind.MISSING_PACKAGE,
    "ModuleNotFoundError: No module named 'scipy.misc'": ReviewKind.CHANGED_API,
    "ModuleNotFoundError: No module named 'google.colab'": ReviewKind.COLAB_ONLY,
    "AttributeError: module 'numpy' has no attribute 'trapz'": ReviewKind.CHANGED_API,
    "AttributeError: 'DataFrame' object has no attribute 'append'": ReviewKind.CHANGED_API,
    "TypeError: reshape() got an unexpected keyword argument 'newshape'": ReviewKind.CHANGED_API,
    "ValueError: Unable to avoid copy while creating an array": ReviewKind.CHANGED_BEHAVIOR,
    "NameError: name 'frozendict' is not defined": ReviewKind.NEWER_PYTHON,
    "FileNotFoundError: [Errno 2] No such file or directory: 'X.npy'": ReviewKind.LOCAL_RESOURCE,
    "PermissionError: [Errno 13] Permission denied: '/tmp/x'": ReviewKind.DENIED_BY_SANDBOX,
    "UnicodeDecodeError: 'utf-8' codec can't decode byte 0xb5": ReviewKind.SYSTEM_ENCODING,
    "AttributeError: module 'numpy' has no attribute 'zerso'": None,
    "AttributeError: module 'helpers' has no attribute 'ridge'": None,
    "TypeError: reshape() got an unexpected keyword argument 'shaep'": None,
    "TypeError: ridge() got an unexpected keyword argument 'lam'": None,
    "NameError: name 'theta' is not defined": None,
    "ZeroDivisionError: division by zero": None,
}


def classify_error_text(text, python="3.14.0", numpy="2.6.0"):
    exception_type, _, message = text.partition(": ")
    base_class_names = [base.__name__ for base in getattr(builtins, exception_type).__mro__]
    error = ExecutionError(exception_type, message, base_class_names=base_class_names)
    versions = {"python": python, "numpy": numpy}
    reason = classify_environment_error(
        error, versions, {"helpers", "ridge"}, b"import google.colab"
    )
    return reason and reason.kind


@pytest.mark.parametrize("text", KIND_BY_ERROR)
def test_error_is_classified_by_its_type_and_message(text):
    assert classify_error_text(text) is KIND_BY_ERROR[text]


def test_missing_builtin_is_not_held_on_a_python_that_has_it():
    assert classify_error_text("NameError: name 'frozendict' is not defined", "3.15.0") is None


def test_unknown_attribute_is_held_when_numpy_is_newer_than_the_attribute_table():
    text = "AttributeError: module 'numpy' has no attribute 'zerso'"
    assert classify_error_text(text, numpy="9.0.0") is ReviewKind.CHANGED_API


@pytest.mark.parametrize("kind", ReviewKind)
def test_stored_review_reason_identifies_its_kind(kind):
    fields = "subject helpers version library name package versions module".split()  # noqa: SIM905
    reason = ReviewReason.from_kind(kind, **dict.fromkeys(fields, "value"))
    stored = CheckResult(id="check", review_reason=reason).model_dump_json()
    assert get_review_kind(CheckResult.model_validate_json(stored)) is kind
