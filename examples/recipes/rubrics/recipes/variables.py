"""A named variable."""

from grader.author import check

from .public_rules import is_a_number


@check("learning_rate", is_a_number)
def rate_form(work):
    """It is a number"""
    yield work.learning_rate


@check("learning_rate")
def rate_value(work):
    """It reaches the minimum in one step"""
    yield work.learning_rate
