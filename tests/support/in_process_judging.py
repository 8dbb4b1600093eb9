"""Judges and explains trusted source code in the test's own process, with no sandbox."""

import ast
import functools
import textwrap

from grader.authoring.synthetic_submissions import SyntheticSubmission
from grader.diagnosis.check_explanations import explain_verdicts
from grader.diagnosis.reproducer import AnswerFiles
from grader.judge.outcomes import create_check_results
from grader.judge.verdicts import judge_functions
from tests.support.case_suites import load_case_suite
from tests.support.factories import HW1_SOLUTION_SOURCE


@functools.cache
def get_hw1_suite():
    return load_case_suite("hw1", seed=1)


def judge_hw1_source(source, *functions, suite=None):
    """Return the verdicts, keyed by function, of the hw1 solution followed by `source`."""
    executor = SyntheticSubmission(ast.parse(HW1_SOLUTION_SOURCE + textwrap.dedent(source)))
    verdict_lists = judge_functions(suite or get_hw1_suite(), executor, functions)
    return {verdicts[0].check.function: verdicts for verdicts in verdict_lists}


def explain_hw1_source(source, function):
    """Return the explained result of each check of `function` that `source` does not pass."""
    verdicts = judge_hw1_source(source, function)[function]
    results = create_check_results(verdicts)
    explain_verdicts(get_hw1_suite(), verdicts, results, AnswerFiles())
    return [result for result in results.values() if result.outcome != "passed"]
