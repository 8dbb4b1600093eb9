"""Builds case suites for tests that call the judge directly."""

from dataclasses import replace

from grader.assignment.data import load_data
from grader.assignment.loading import load_assignment
from grader.assignment.paths import locate_assignment
from grader.judge.case_suite import CaseSuite


def load_case_suite(name_or_directory, seed, data_directory=None):
    assignment = load_assignment(locate_assignment(str(name_or_directory)))
    data = load_data(assignment.rubric.data, data_directory, assignment.generate_data)
    return CaseSuite(assignment, data, seed)


def override_limits(suite, **limit_by_name):
    limits = suite.rubric.limits.model_copy(update=limit_by_name)
    rubric = suite.rubric.model_copy(update={"limits": limits})
    return CaseSuite(replace(suite.assignment, rubric=rubric), suite.data, suite.seed)
