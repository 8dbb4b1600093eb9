"""Runs an assignment's chart generators on one student's functions."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from grader.assignment.charts import Chart
from grader.assignment.loading import call_with_declared_arguments
from grader.assignment.oracle import Oracle
from grader.execution.script import Script, ScriptExecutor
from grader.judge.case_suite import CaseSuite, create_rng
from grader.judge.result import Outcome
from grader.judge.verdicts import CheckVerdict
from grader.values.type_handler import Wrong

log = logging.getLogger(__name__)


def generate_charts(
    suite: CaseSuite, executor: ScriptExecutor, verdict_by_check_id: Mapping[str, CheckVerdict]
) -> dict[str, list[Chart]]:
    """Return the charts of each part with a check in `verdict_by_check_id`, keyed by part id."""
    has_code_failure = any(
        verdict.outcome is Outcome.CODE_FAILED for verdict in verdict_by_check_id.values()
    )
    part_ids = {
        part.id
        for part in suite.rubric.parts
        if any(entry.id in verdict_by_check_id for entry in part.checks)
    }

    def create_proxy(name: str) -> Any:
        def call_function(*args: Any, **keywords: Any) -> Any:
            # Skip a function that may time out again, so that it does not delay the charts.
            checks = suite.assignment.checks_by_function.get(name, [])
            verdicts = [verdict_by_check_id.get(check.id) for check in checks]
            if any(
                not verdict
                or verdict.outcome is Outcome.CODE_FAILED
                or (
                    verdict.outcome is Outcome.PASSED
                    and verdict.failed_helpers
                    and has_code_failure
                )
                for verdict in verdicts
            ):
                raise Wrong(f"{name} does not run")
            execution = executor.execute_script(
                Script.from_call(name, args, keywords), suite.rubric.limits.call_seconds
            )
            if execution.error:
                raise Wrong(f"{name} failed")
            return execution.value

        return call_function

    injected_arguments = {
        "student": Oracle(
            {name: create_proxy(name) for name in suite.assignment.checks_by_function}
        ),
        "oracle": suite.assignment.oracle,
        "data": suite.public_data,
    }
    charts_by_part: dict[str, list[Chart]] = {part_id: [] for part_id in part_ids}
    for generator in suite.assignment.chart_generators:
        if generator.part_id in part_ids:
            try:
                with np.errstate(all="ignore"):
                    charts_by_part[generator.part_id].extend(
                        call_with_declared_arguments(
                            generator.generate_charts, rng=create_rng(), **injected_arguments
                        )
                    )
            except Wrong:
                continue
            except Exception:  # An error in a chart generator must not affect the score.
                log.exception("The chart generator %s failed", generator.generate_charts.__name__)
    return charts_by_part
