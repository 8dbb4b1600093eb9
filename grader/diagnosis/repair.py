"""Searches for the cheapest edit of a student's code that makes a function pass its checks.

Candidates run in ascending order of cost, first on the smallest failing case, which eliminates most
of them. A candidate is a repair only if it passes every case of the function, fresh cases that did
not influence its selection, and the cases of the other functions that use the edited definition.

If no single edit is a repair, each of the edits that most improve the output is combined with a
second edit. If that also fails, all pairs of the cheapest edits that change the output are tested.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from grader.diagnosis.candidates import (
    MAX_COMBINABLE_COST,
    RepairCandidate,
    build_candidate_pairs,
    build_single_edit_candidates,
    chain_candidates,
)
from grader.diagnosis.repair_target import RepairTarget
from grader.diagnosis.variant_evaluation import RepairCase, VariantRun
from grader.values.conversion import extract_arrays
from grader.values.type_handler import MISSING, Wrong

_COST_TIE_TOLERANCE = 0.005  # Repairs whose costs differ by at most this amount are tied.
# The first chunks are small, because the repair is often one of the cheapest candidates.
_INITIAL_CHUNK_SIZES, _CHUNK_SIZE = (12, 12, 24), 48
_SCREENING_CASE_COUNT = 3
_MAX_PARTIAL_REPAIR_COUNT, _MAX_PAIRED_CANDIDATE_COUNT = 3, 40
_MAX_INEFFECTIVE_EDIT_COUNT = 8


def find_repairs(target: RepairTarget) -> list[RepairCandidate]:
    """Return the cheapest repair of `target`, followed by repairs of equal cost on other lines."""
    if not target.execution_trace.runs:
        return []
    search, evaluator = _RepairSearch(target), target.evaluator
    repairs = search.search_candidates(
        build_single_edit_candidates(target, target.execution_trace, {}),
        reserved_budget=evaluator.budget * 0.25,
    )
    partial_repairs, pairing_candidates = (
        search.list_partial_repairs(),
        search.list_pairing_candidates(),
    )
    for partial_repair in partial_repairs:
        if not repairs and evaluator.budget > 0:
            sources = partial_repair.build_sources(is_for_display=True)
            execution_trace = target.trace_failing_cases(sources)
            chained_candidates = [
                chain_candidates(target, partial_repair, candidate)
                for candidate in build_single_edit_candidates(target, execution_trace, sources)
                if candidate.cost <= MAX_COMBINABLE_COST
            ]
            repairs = _RepairSearch(target).search_candidates(
                chained_candidates, reserved_budget=evaluator.budget * 0.5
            )
    repairs = repairs or _RepairSearch(target).search_candidates(
        build_candidate_pairs(pairing_candidates), reserved_budget=0
    )
    return [repair for repair in repairs if target.passes_held_out_cases(repair.build_sources())]


class _RepairSearch:
    """Tests one list of candidates, and records the repairs and the failed runs."""

    def __init__(self, target: RepairTarget) -> None:
        self._target, self._evaluator = target, target.evaluator
        self._repair_cases = list(target.repair_cases)
        self._baseline_run = target.execution_trace.runs[0]
        self._repairs: list[RepairCandidate] = []
        # Each entry is (number of cases passed before the failure, failed run, candidate).
        self._failed_runs: list[tuple[int, VariantRun, RepairCandidate]] = []
        # The number of candidates that ran without an error, keyed by `changed_lines`.
        self._edit_count_by_lines: Counter[object] = Counter()
        # The `changed_lines` of each candidate that changed the failure without an error.
        self._effective_lines: set[object] = set()

    def search_candidates(
        self, candidates: Sequence[RepairCandidate], reserved_budget: float
    ) -> list[RepairCandidate]:
        """Test `candidates` in chunks, and return the cheapest repairs.

        Stop when the budget falls to `reserved_budget`. After a repair is found, the reserved
        budget may be used to test the remaining candidates of equal cost.
        """
        pending_candidates = self._schedule_candidates(candidates)
        chunk_sizes = itertools.chain(_INITIAL_CHUNK_SIZES, itertools.repeat(_CHUNK_SIZE))
        while self._evaluator.budget > (0 if self._repairs else reserved_budget):
            max_chunk_size = 1 + int(
                self._evaluator.budget / self._baseline_run.cost / _SCREENING_CASE_COUNT
            )
            chunk_size = min(max_chunk_size, next(chunk_sizes))
            if not (chunk := list(itertools.islice(pending_candidates, chunk_size))):
                break
            # Save the screening cases, because `_passes_remaining_cases` reorders the list.
            screening_cases = self._repair_cases[:_SCREENING_CASE_COUNT]
            for candidate in self._screen_candidates(chunk):
                if (
                    self._is_within_cost_bound(candidate)
                    and not any(map(candidate.is_similar_to, self._repairs))
                    and self._passes_remaining_cases(candidate, screening_cases)
                ):
                    self._repairs.append(candidate)
        return self._repairs

    def list_partial_repairs(self) -> list[RepairCandidate]:
        """Return the best failed candidates whose progress score exceeds the unedited code's."""
        baseline_score = _compute_progress_score(self._baseline_run)
        # Candidates with equal scores are usually equivalent, so only the first is retained.
        candidate_by_score: dict[float, RepairCandidate] = {}
        for passed_count, run, candidate in self._failed_runs:
            score = (
                2 + passed_count / (passed_count + 2)
                if passed_count
                else _compute_progress_score(run)
            )
            if score > baseline_score + 0.01:
                candidate_by_score.setdefault(round(score, 3), candidate)
        ranked_scores = sorted(
            candidate_by_score, key=lambda score: candidate_by_score[score].cost / 2 - score
        )
        return [candidate_by_score[score] for score in ranked_scores[:_MAX_PARTIAL_REPAIR_COUNT]]

    def list_pairing_candidates(self) -> list[RepairCandidate]:
        """Return the cheapest failed candidates that change the output and raise no error."""
        effective_candidates = (
            candidate
            for _, run, candidate in self._failed_runs
            if not (run.case_result.execution.error or self._is_failure_unchanged(run))
        )
        return list(itertools.islice(effective_candidates, _MAX_PAIRED_CANDIDATE_COUNT))

    def _schedule_candidates(
        self, candidates: Sequence[RepairCandidate]
    ) -> Iterator[RepairCandidate]:
        """Yield the `candidates` that are safe to run and within the cost bound.

        Once `_MAX_INEFFECTIVE_EDIT_COUNT` edits of a line have all left the failure unchanged,
        further edits of that line are deferred to the end, and skipped if a repair is found.
        """
        deferred_candidates = []
        for candidate in itertools.takewhile(self._is_within_cost_bound, candidates):
            if (
                candidate.changed_lines not in self._effective_lines
                and self._edit_count_by_lines[candidate.changed_lines]
                >= _MAX_INEFFECTIVE_EDIT_COUNT
            ):
                deferred_candidates.append(candidate)
            elif candidate.is_safe_to_run:
                yield candidate
        yield from (
            candidate
            for candidate in deferred_candidates
            if not self._repairs and candidate.is_safe_to_run
        )

    def _is_within_cost_bound(self, candidate: RepairCandidate) -> bool:
        return not self._repairs or candidate.cost <= self._repairs[0].cost + _COST_TIE_TOLERANCE

    def _is_failure_unchanged(self, run: VariantRun) -> bool:
        """Return whether `run` has the same mismatch message and value as the unedited code."""
        mismatch = run.case_result.mismatch
        baseline_mismatch = self._baseline_run.case_result.mismatch
        return (
            bool(mismatch and baseline_mismatch)
            and str(mismatch) == str(baseline_mismatch)
            and _has_same_actual_value(mismatch, baseline_mismatch)
        )

    def _screen_candidates(self, chunk: list[RepairCandidate]) -> list[RepairCandidate]:
        """Return the candidates in `chunk` that pass the screening cases; record the failures."""
        for case_index, repair_case in enumerate(self._repair_cases[:_SCREENING_CASE_COUNT]):
            line_limit = self._evaluator.compute_line_limit(repair_case, 3 if case_index else 1)
            variants = [candidate.build_sources() for candidate in chunk]
            candidate_runs = list(
                zip(
                    chunk,
                    self._evaluator.evaluate_variants(repair_case, variants, line_limit),
                    strict=False,
                )
            )
            for candidate, run in candidate_runs:
                if not case_index and not run.case_result.execution.error:
                    self._edit_count_by_lines[candidate.changed_lines] += 1
                    if not self._is_failure_unchanged(run):
                        self._effective_lines.add(candidate.changed_lines)
                if not run.has_passed and run.case_result.execution.byte_count < 20_000:
                    self._failed_runs.append((case_index, run, candidate))
            chunk = [candidate for candidate, run in candidate_runs if run.has_passed]
        return chunk

    def _passes_remaining_cases(
        self, candidate: RepairCandidate, screening_cases: Sequence[RepairCase]
    ) -> bool:
        """Return whether `candidate` passes the validation cases and the other repair cases.

        `screening_cases` are skipped, because `candidate` has already passed them.
        """
        sources = candidate.build_sources()
        unscreened_cases = [case for case in self._repair_cases if case not in screening_cases]
        remaining_cases = itertools.chain(
            unscreened_cases, self._target.iter_validation_cases(sources)
        )
        for passed_count, repair_case in enumerate(remaining_cases, _SCREENING_CASE_COUNT):
            runs = self._evaluator.evaluate_variants(
                repair_case, [sources], self._evaluator.compute_line_limit(repair_case, 20)
            )
            if not runs or not runs[0].has_passed:
                self._failed_runs += [(passed_count, run, candidate) for run in runs]
                # Use this case for screening, because it is likely to reject later candidates too.
                self._repair_cases = [case for case in self._repair_cases if case != repair_case]
                self._repair_cases.insert(1, repair_case)
                return False
        return True


def _has_same_actual_value(first: Wrong | None, second: Wrong | None) -> bool:
    """Return whether the mismatches `first` and `second` both report equal numeric actual values.

    Comparing messages is insufficient, because different wrong values can have the same message.
    """
    first_arrays, second_arrays = (
        extract_arrays(mismatch.got) if mismatch and mismatch.got is not MISSING else []
        for mismatch in (first, second)
    )
    return (
        bool(first_arrays)
        and len(first_arrays) == len(second_arrays)
        and all(map(np.array_equal, first_arrays, second_arrays))
    )


def _compute_progress_score(run: VariantRun) -> float:
    """Return a score of how close the failed `run` is to passing.

    An error scores in [0, 1), increasing with the number of executed lines. A wrong value scores
    in [1, 2), increasing with its similarity to the expected value.
    """
    if run.case_result.execution.error:
        return (
            0
            if run.has_exceeded_line_limit
            else run.response.line_count / (abs(run.response.line_count) + 10)
        )
    actual_arrays = extract_arrays(run.case_result.execution.value)
    expected_arrays = extract_arrays(run.case_result.case.expectation.value)
    array_pairs = [
        (actual.ravel(), expected.ravel())
        for actual, expected in zip(actual_arrays, expected_arrays, strict=False)
        if actual.size == expected.size > 0
    ]
    with np.errstate(all="ignore"):
        similarities = [
            0.2
            + 0.6 * np.mean(abs(actual - expected) <= 1e-6 * abs(expected))
            + 0.2 / (1 + abs(actual - expected).max() / abs(expected).max())
            for actual, expected in array_pairs
        ]
    return 1 + float(np.nansum(similarities)) / max(len(expected_arrays), 1) * 0.99
