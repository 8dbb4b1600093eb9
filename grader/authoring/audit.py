"""Implements `grader audit`, which tests an assignment's checks before its release."""

import logging
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from grader.assignment.data import load_data
from grader.assignment.loading import load_assignment, translate_assignment_errors
from grader.assignment.model import get_top_level_name
from grader.assignment.paths import AssignmentPaths
from grader.authoring.audit_suite import AuditReport, AuditSuite
from grader.authoring.mutants import Mutant
from grader.authoring.parallel import run_tasks_in_parallel
from grader.authoring.validation import validate_assignment
from grader.common.formatting import format_count
from grader.judge.case_suite import CaseSuite
from grader.judge.result import Outcome

_MIN_MUTATION_SCORE = 0.95
_SHARD_COUNT = 2  # the number of tasks per seed, to balance the load across cores


def run_audit(
    paths: AssignmentPaths,
    data_directory: Path | None,
    seed_count: int,
    include_mutants: bool,
    on_notice: Callable[[str], None],
) -> list[str]:
    """Audit the assignment at `paths`, send its output to `on_notice` and return the errors."""
    logging.basicConfig()
    assignment = load_assignment(paths)
    with translate_assignment_errors(paths), warnings.catch_warnings(action="ignore"):
        data = load_data(assignment.rubric.data, data_directory, assignment.generate_data)
        base_suite = CaseSuite(assignment, data, 0)
        validate_assignment(base_suite, paths)
        audit_suite = AuditSuite(paths, base_suite, seed_count)
        count_by_noun = {
            "check": len(assignment.checks),
            "right solution": len(audit_suite.correct_submissions),
            "known mistake": len(assignment.mistakes),
            "seed": seed_count,
        }
        counts_text = ", ".join(format_count(count, noun) for noun, count in count_by_noun.items())
        on_notice(f"{assignment.name}: {counts_text}.")
        tasks = _build_tasks(audit_suite, seed_count, include_mutants)
        for name in dict.fromkeys(
            get_top_level_name(mistake.function) for mistake in assignment.mistakes
        ):
            tasks.append(partial(audit_suite.search_mistake_repairs, name))
        reports = run_tasks_in_parallel(tasks, partial(translate_assignment_errors, paths))
    if helper_count := sum(report.broken_helper_count for report in reports):
        on_notice(
            f"Broke {format_count(helper_count, 'helper')} in three ways: "
            "an exception, a wrong shape and a hang."
        )
    if mutant_outcomes := [pair for report in reports for pair in report.mutant_outcomes]:
        reports.append(_summarize_mutants(mutant_outcomes, on_notice))
    if search_count := sum(report.search_count for report in reports):
        on_notice(
            f"Searched {format_count(search_count, 'wrong solution')} "
            "for repairs that pass but are wrong."
        )
    for warning in sorted({warning for report in reports for warning in report.warnings}):
        on_notice(f"WARNING: {warning}")
    errors = _merge_errors(reports, seed_count)
    for error in errors:
        on_notice(f"FAULT: {error}")
    on_notice(
        f"The audit failed, with {format_count(len(errors), 'fault')}."
        if errors
        else "The audit passed."
    )
    return errors


def _build_tasks(
    audit_suite: AuditSuite, seed_count: int, include_mutants: bool
) -> list[Callable[[], AuditReport]]:
    tasks: list[Callable[[], AuditReport]] = [
        audit_suite.run_seed_independent_audits,
        audit_suite.audit_broken_helpers,
    ]
    tasks += [
        partial(audit_suite.audit_seed_shard, seed, shard_index, _SHARD_COUNT)
        for seed in range(seed_count)
        for shard_index in range(_SHARD_COUNT)
    ]
    if include_mutants:
        tasks += [
            partial(audit_suite.audit_mutants, statement_index)
            for statement_index in range(len(audit_suite.reference_tree.body))
        ]
    return tasks


def _summarize_mutants(
    mutant_outcomes: Sequence[tuple[Mutant, Outcome]], on_notice: Callable[[str], None]
) -> AuditReport:
    """Pass the mutation score to `on_notice`. Report an error if it is below the minimum."""
    outcomes = [outcome for _, outcome in mutant_outcomes]
    survivors = [mutant for mutant, outcome in mutant_outcomes if outcome is Outcome.PASSED]
    mutation_score = 1 - len(survivors) / len(outcomes)
    on_notice(
        f"Mutants caught: {len(outcomes) - len(survivors)} of {len(outcomes)} "
        f"({mutation_score:.1%}): {outcomes.count(Outcome.WRONG)} by a wrong value, and "
        f"{outcomes.count(Outcome.CODE_FAILED)} by a crash or an endless loop, "
        "which almost any input would catch."
    )
    for mutant in survivors:
        on_notice(f"  survived: {mutant.description}")
    if mutation_score < _MIN_MUTATION_SCORE:
        return AuditReport([f"fewer than {_MIN_MUTATION_SCORE:.0%} of the mutants are caught"])
    return AuditReport()


def _merge_errors(reports: Sequence[AuditReport], seed_count: int) -> list[str]:
    """Return the distinct errors of `reports`, each with the number of seeds that produced it."""
    seeds_by_error: dict[str, set[int]] = {}
    for report in reports:
        for error in report.errors:
            seeds = seeds_by_error.setdefault(error, set())
            if report.seed is not None:
                seeds.add(report.seed)
    return [
        f"{error} ({len(seeds)} of {seed_count} seeds, first {min(seeds)})" if seeds else error
        for error, seeds in sorted(seeds_by_error.items())
    ]
