"""Finds incorrect code that passes the checks, by running the repair search on incorrect code.

A false repair is an edit that passes every check on one seed, although the checks' own rules
reject it on other inputs. A student who writes it earns the marks, and feedback may recommend it.
One search, on the first seed, gives two kinds of candidates:

- a repair passes that seed, and is then validated on further random inputs;
- a partial repair passes a failing case but fails another, and is then run on the other seeds.

A repair without a counterexample is finally run on rescaled inputs. Those may violate a
precondition in the handout, so a failure on them is a warning and does not fail the audit.
"""

import ast
import difflib
import math
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from grader.assignment.checks import Check
from grader.authoring.in_process_variants import EditableDefinition
from grader.authoring.rescaling import RescaledCase, rescale_cases
from grader.diagnosis.repair import find_repairs
from grader.diagnosis.repair_target import RepairTarget
from grader.diagnosis.variant_evaluation import (
    RepairCase,
    SourceByKey,
    VariantEvaluator,
    VariantRun,
)
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.judge.case_runner import CaseResult, run_case
from grader.judge.case_suite import CaseSuite
from grader.judge.result import Outcome
from grader.judge.verdicts import CheckVerdict

# Budgets are in the cost units of VariantEvaluator.
_SEARCH_BUDGET = 300  # for a whole definition
_LINE_SEARCH_BUDGET = 120  # for a search that edits only the faulty line
_VALIDATION_BUDGET = 80  # for each repair and check
_VALIDATION_DRAW_COUNT = 10
_MAX_CANDIDATE_COUNT = 4  # applies separately to rejected and to unconfirmed variants
_LINE_LIMIT_FACTOR = 50


class FalseRepair(NamedTuple):
    description: str
    is_certain: bool = True  # False if the repair fails only on a rescaled input


class FalseRepairFinder:
    """Searches for false repairs. The definitions in `reference_tree` are assumed to be correct."""

    def __init__(self, suite: CaseSuite, seed_count: int, reference_tree: ast.Module) -> None:
        assignment, data = suite.assignment, suite.data
        # Scores do not depend on fresh cases, so the search must not reject candidates by them.
        self._suites = [CaseSuite(assignment, data, seed, 0) for seed in range(seed_count)]
        self._validation_suite = CaseSuite(assignment, data, 0, _VALIDATION_DRAW_COUNT)
        self._correct_sources = set(map(ast.unparse, reference_tree.body))
        self._rescaled_cases: dict[str, list[RescaledCase]] = {}

    def find_false_repair(
        self,
        definition: EditableDefinition,
        checks: Sequence[Check],
        line_numbers: Container[int] | None = None,
    ) -> FalseRepair | None:
        """Return the first false repair of `definition`, editing only `line_numbers` if given."""
        budget = _SEARCH_BUDGET if line_numbers is None else _LINE_SEARCH_BUDGET
        evaluator = _RecordingVariantEvaluator(self._suites[0], definition, budget)
        repairs = _search_repairs(evaluator, definition, checks, line_numbers)
        partial_repairs = evaluator.get_rejected_variants()
        # The search stops at its cheapest repair, and leaves costlier candidates unconfirmed. A
        # known mistake often has a trivial correct repair, which must not mask a false one.
        for source in evaluator.get_unconfirmed_variants(repairs) if line_numbers is None else []:
            if not (failure := _find_first_failure(evaluator.suite, definition, checks, source)):
                repairs.append(source)
            elif _is_conclusive_failure(failure):
                partial_repairs.append((source, failure))
        repairs = [
            source for source in repairs if _normalize_source(source) not in self._correct_sources
        ]
        for source in repairs:
            if failure := self._validate_repair(definition, checks, source):
                return FalseRepair(_describe_repair(definition, source, 0, failure))
        for source, failure in partial_repairs:
            for seed, suite in enumerate(self._suites[1:], 1):
                is_accepted = not _find_first_failure(suite, definition, checks, source)
                if is_accepted and _is_counterexample(evaluator.suite, definition, failure):
                    return FalseRepair(_describe_repair(definition, source, seed, failure))
        false_repairs = (
            self._check_rescaled_cases(definition, check, source)
            for source in repairs
            for check in checks
        )
        return next(filter(None, false_repairs), None)

    def _check_rescaled_cases(
        self, definition: EditableDefinition, check: Check, source: str
    ) -> FalseRepair | None:
        """Return an uncertain FalseRepair if `source` fails a rescaled case of `check`."""
        suite = self._suites[0]
        if check.id not in self._rescaled_cases:
            self._rescaled_cases[check.id] = rescale_cases(suite, check, definition)
        evaluator = VariantEvaluator(suite, definition, _VALIDATION_BUDGET)
        for case, condition in self._rescaled_cases[check.id]:
            for run in _run_repair_cases(
                evaluator, definition, [RepairCase(check, case, {})], source
            ):
                if _is_conclusive_failure(run.case_result):
                    description = _describe_repair(
                        definition, source, 0, run.case_result, f"if {condition}"
                    )
                    return FalseRepair(description, is_certain=False)
        return None

    def _validate_repair(
        self, definition: EditableDefinition, checks: Sequence[Check], source: str
    ) -> CaseResult | None:
        """Return a counterexample to `source` among the fresh cases of `checks`, if one exists."""
        suite = self._validation_suite
        for check in checks:
            evaluator = VariantEvaluator(suite, definition, _VALIDATION_BUDGET)
            repair_cases = [RepairCase(check, case, {}) for case in suite.get_fresh_cases(check)]
            for run in _run_repair_cases(evaluator, definition, repair_cases, source):
                if _is_conclusive_failure(run.case_result) and _is_counterexample(
                    suite, definition, run.case_result
                ):
                    return run.case_result
        return None


class _RecordingVariantEvaluator(VariantEvaluator):
    """An evaluator that records the results of all variants, including discarded ones."""

    def __init__(self, suite: CaseSuite, definition: EditableDefinition, budget: float) -> None:
        super().__init__(suite, definition, budget)
        self._definition_key = definition.definition_source.key
        self._pass_counts: Counter[str] = Counter()
        self._failure_by_source: dict[str, CaseResult] = {}

    def evaluate_variants(
        self,
        repair_case: RepairCase,
        variants: Sequence[SourceByKey],
        line_limit: int,
        is_traced: bool = False,
    ) -> list[VariantRun]:
        runs = super().evaluate_variants(repair_case, variants, line_limit, is_traced)
        for variant, run in zip(variants, runs, strict=False):
            source = variant[self._definition_key]
            if run.has_passed:
                self._pass_counts[source] += 1
            elif source in self._pass_counts and _is_conclusive_failure(run.case_result):
                self._failure_by_source[source] = run.case_result
        return runs

    def get_rejected_variants(self) -> list[tuple[str, CaseResult]]:
        """Return the source and failure of the rejected variants that passed the most cases."""
        return sorted(
            self._failure_by_source.items(), key=lambda item: -self._pass_counts[item[0]]
        )[:_MAX_CANDIDATE_COUNT]

    def get_unconfirmed_variants(self, confirmed_sources: Sequence[str]) -> list[str]:
        """Return the variants that passed the most cases, except rejected and confirmed ones."""
        excluded_sources = set(map(_normalize_source, confirmed_sources))
        return [
            source
            for source, _ in self._pass_counts.most_common()
            if source not in self._failure_by_source
            and _normalize_source(source) not in excluded_sources
        ][:_MAX_CANDIDATE_COUNT]


def _normalize_source(source: str) -> str:
    return ast.unparse(ast.parse(source))


def _search_repairs(
    evaluator: VariantEvaluator,
    definition: EditableDefinition,
    checks: Sequence[Check],
    line_numbers: Container[int] | None,
) -> list[str]:
    """Return the source of each repair of `definition`, or [] if it already passes `checks`."""
    original = definition.definition_source
    if not (failure := _find_first_failure(evaluator.suite, definition, checks, original.text)):
        return []
    verdicts = [
        CheckVerdict(check, failure.outcome, [failure])
        if check is failure.check
        else CheckVerdict(check, Outcome.UNDECIDED)
        for check in checks
    ]
    target = RepairTarget(evaluator, verdicts, [original], {}, line_numbers)
    return [
        candidate.build_sources(is_for_display=True)[original.key]
        for candidate in find_repairs(target)
    ]


def _find_first_failure(
    suite: CaseSuite, definition: EditableDefinition, checks: Sequence[Check], source: str
) -> CaseResult | None:
    """Return the result of the smallest case of `checks` that `source` does not pass."""
    repair_cases = sorted(
        (RepairCase(check, case, {}) for check in checks for case in suite.get_cases(check)),
        key=lambda repair_case: repair_case.case.input_size,
    )
    runs = _run_repair_cases(
        VariantEvaluator(suite, definition, math.inf), definition, repair_cases, source
    )
    return next((run.case_result for run in runs if not run.has_passed), None)


def _run_repair_cases(
    evaluator: VariantEvaluator,
    definition: EditableDefinition,
    repair_cases: Sequence[RepairCase],
    source: str,
) -> Iterator[VariantRun]:
    """Yield a run of `source` for each of `repair_cases`, until `evaluator` has no budget left."""
    for repair_case in repair_cases:
        if evaluator.budget > 0:
            line_limit = evaluator.compute_line_limit(repair_case, _LINE_LIMIT_FACTOR)
            yield from evaluator.evaluate_variants(
                repair_case, [{definition.definition_source.key: source}], line_limit
            )


def _is_conclusive_failure(case_result: CaseResult) -> bool:
    """Return whether `case_result` failed without being aborted.

    Correct code may be slow enough to exceed the line limit, which grading does not have.
    """
    return case_result.outcome.is_failure and not case_result.is_aborted


def _is_counterexample(
    suite: CaseSuite, definition: EditableDefinition, failure: CaseResult
) -> bool:
    """Return whether the reference passes the case of `failure`, which shows that it is valid."""
    execute_script = InProcessExecutor(definition.reference.namespace).execute_script
    return run_case(suite, failure.check, failure.case, execute_script).outcome is Outcome.PASSED


def _describe_repair(
    definition: EditableDefinition,
    source: str,
    seed: int,
    failure: CaseResult,
    condition: str = "on other inputs",
) -> str:
    diff_lines = list(
        difflib.ndiff(definition.definition_source.text.split("\n"), source.split("\n"))
    )
    removed_text, added_text = (
        "; ".join(line[2:].strip() for line in diff_lines if line.startswith(prefix)) or "(nothing)"
        for prefix in ("- ", "+ ")
    )
    return (
        f"passes every check on seed {seed}, but fails {failure.check.id} {condition}: "
        f"{removed_text}  ->  {added_text}"
    )
