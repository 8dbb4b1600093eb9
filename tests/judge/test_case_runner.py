"""Tests how `run_isolated_check` reproduces a failure that occurred in a shared process."""

import itertools

from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.judge.case_runner import find_smallest_failure, run_isolated_check


def test_intermittent_failure_is_reported_even_if_the_first_rerun_passes(suite):
    """Fail every third run, starting with the run in the shared process."""

    class IntermittentExecutor(InProcessExecutor):
        run_indices = itertools.count()

        def begin_check(self, may_share=False):
            is_correct = next(self.run_indices) % 3 != 0
            self.namespace["ridge"] = reference_ridge if is_correct else lambda *args: None
            return may_share

    reference_ridge = suite.assignment.reference.namespace["ridge"]
    check = suite.assignment.checks_by_function["ridge"][0]
    case_results = run_isolated_check(
        suite, IntermittentExecutor({}), check, reference_stubs=None, may_share_process=True
    )
    assert find_smallest_failure(case_results)
