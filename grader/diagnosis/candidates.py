"""Builds `RepairCandidate` objects from source edits, and ranks them by cost."""

import ast
import difflib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from grader.diagnosis.edits import generate_edits
from grader.diagnosis.edits.code import EditContext
from grader.diagnosis.edits.edit import (
    FaultCategory,
    SourceEdit,
    apply_splices,
    render_display_source,
    render_executable_source,
)
from grader.diagnosis.repair_target import ExecutionTrace, RepairTarget
from grader.diagnosis.variant_evaluation import SourceByKey

MAX_COMBINABLE_COST = 1.85  # the maximum cost of an edit that may be combined with another edit
_LINE_SHIFTING_CATEGORIES = (
    FaultCategory.MUTABLE_DEFAULT,
    FaultCategory.INDENTATION,
    FaultCategory.STATEMENT_POSITION,
    FaultCategory.MISSING_STATEMENT,
    FaultCategory.EXTRA_STATEMENT,
)
_IDENTIFIER_PATTERN = re.compile(r"(?<![\w.])[^\W\d]\w*")
# Matches code that inserts a list into itself. NumPy's conversion of a self-referential list never
# terminates and cannot be interrupted.
_SELF_REFERENCE_PATTERN = re.compile(
    r"(?<![\w.])([\w.]+)(?:\.(?:append|insert)\((?:.*, *)?|\[.*\] *= *| *\+= *\[)\(*\1\)*(?:[\])]|$)",
    re.M,
)


@dataclass(frozen=True)
class RepairChange:
    """The location and fault category of one line that a candidate changes."""

    definition_key: str
    line_number: int  # 1-based, relative to the definition
    category: FaultCategory


@dataclass(frozen=True)
class RepairCandidate:
    """One or two edits that may fix a student's function."""

    cost: float
    changes: tuple[RepairChange, ...]
    definition_key: str
    last_edit: SourceEdit  # applied to `base_sources[definition_key]`
    # The source of the edited definition, and of any definition that an earlier edit changed.
    base_sources: Mapping[str, str]

    @property
    def changed_lines(self) -> frozenset[tuple[str, int]]:
        return frozenset((change.definition_key, change.line_number) for change in self.changes)

    @property
    def is_safe_to_run(self) -> bool:
        return not _SELF_REFERENCE_PATTERN.search(self.build_sources()[self.definition_key])

    def is_similar_to(self, other: "RepairCandidate") -> bool:
        """Return whether `other` changes the same lines, or is an addition of the same category."""
        is_same_addition = (
            self.last_edit.is_addition
            and other.last_edit.is_addition
            and self.last_edit.category is other.last_edit.category
        )
        return self.changed_lines == other.changed_lines or is_same_addition

    def build_sources(self, is_for_display: bool = False) -> SourceByKey:
        """Return `base_sources` with `last_edit` applied.

        If `is_for_display`, omit the redundant parentheses that the edit adds.
        """
        source = apply_splices(self.base_sources[self.definition_key], self.last_edit.splices)
        render_source = render_display_source if is_for_display else render_executable_source
        return {**self.base_sources, self.definition_key: render_source(source)}


def build_single_edit_candidates(
    target: RepairTarget, execution_trace: ExecutionTrace, base_sources: SourceByKey
) -> list[RepairCandidate]:
    """Return a candidate for each edit of the definitions in `execution_trace`, cheapest first.

    Costs are adjusted for variable usage, and reduced on lines that raised an exception. Building
    the candidates consumes some of the budget of `target.evaluator`.
    """
    errors = (
        run.case_result.execution.error
        for run in execution_trace.runs
        if not run.has_exceeded_line_limit
    )
    error_locations = (error.frames[-1] for error in errors if error and error.frames)
    error_lines = {
        target.find_definition_line(location)
        for location in error_locations
        if not location.source.startswith(("assert", "raise"))
    }
    candidates = []
    for key, context in execution_trace.context_by_key.items():
        usage, sources = _VariableUsage(context), {**base_sources, key: context.source}
        edits = sorted(generate_edits(context, target.line_numbers), reverse=True)
        # The order is descending, so the cheapest of the edits with equal splices is retained.
        unique_edits = {edit.splices: edit for edit in edits}.values()
        for edit in [*unique_edits, *_merge_repeated_edits(context, unique_edits)]:
            line_numbers = {edit.line_number} | _get_spliced_line_numbers(context, edit)
            cost = (
                edit.cost
                + usage.compute_cost_adjustment(edit)
                - 0.1 * ((key, edit.line_number) in error_lines)
            )
            changes = tuple(
                RepairChange(key, line_number, edit.category)
                for line_number in sorted(line_numbers)
            )
            candidates.append(RepairCandidate(cost, changes, key, edit, sources))
    target.evaluator.budget -= len(candidates) / 25
    return sorted(
        candidates,
        key=lambda candidate: (
            round(candidate.cost, 4),
            candidate.definition_key,
            -candidate.last_edit.line_number,
            candidate.last_edit.splices,
        ),
    )


def _get_spliced_line_numbers(context: EditContext, edit: SourceEdit) -> set[int]:
    """Return the line of each splice, if `edit` has several splices and does not shift lines."""
    if edit.category in _LINE_SHIFTING_CATEGORIES or len(edit.splices) == 1:
        return set()
    return {context.get_line_number(start) for start, _, _ in edit.splices}


def _merge_repeated_edits(
    context: EditContext, edits: Iterable[SourceEdit]
) -> Iterator[SourceEdit]:
    """Yield a combined edit for each group of two to four `edits` with the same replacement.

    A student often repeats the same fault within a line or across a definition.
    """
    edits_by_replacement = defaultdict(list)
    for edit in (
        edit for edit in edits if len(edit.splices) == 1 and edit.cost < MAX_COMBINABLE_COST
    ):
        start, end, replacement = edit.splices[0]
        # Line number 0 groups the edits of the entire definition.
        for line_number in (edit.line_number, 0) if start < end else ():
            edits_by_replacement[context.source[start:end], replacement, line_number].append(edit)
    for (_, _, line_number), group in edits_by_replacement.items():
        first_edit = min(group, key=lambda edit: edit.splices)
        is_multiline = len({edit.line_number for edit in group}) > 1
        if 1 < len(group) <= 4 and (line_number or is_multiline):
            single_line_cost = 0.2 if first_edit.category is FaultCategory.VARIABLE else 0.5
            yield first_edit._replace(
                cost=first_edit.cost + (0.9 if is_multiline else single_line_cost),
                splices=tuple(sorted(edit.splices[0] for edit in group)),
            )


class _VariableUsage:
    """The read counts of the variables in one definition, used to adjust the costs of edits."""

    def __init__(self, context: EditContext) -> None:
        self._source = context.source
        name_nodes = [node for node in context.nodes if isinstance(node, ast.Name)]
        self._read_counts = Counter(
            node.id
            for node in name_nodes
            if isinstance(node.ctx, ast.Load) and not _is_assigned_in_same_statement(context, node)
        )
        self._variable_names = {node.id for node in name_nodes if isinstance(node.ctx, ast.Store)}
        self._variable_names |= {
            node.arg for node in context.parent_by_node if isinstance(node, ast.arg)
        }

    def compute_cost_adjustment(self, edit: SourceEdit) -> float:
        """Return 0.3 per variable that `edit` leaves unused, and -0.3 per unused one that it reads.

        Students rarely assign a variable that they do not intend to read.
        """
        if edit.category in (FaultCategory.EXTRA_STATEMENT, FaultCategory.COPY):
            return 0
        added_names = [
            name
            for _, _, replacement in edit.splices
            for name in _IDENTIFIER_PATTERN.findall(replacement)
        ]
        removed_names = [
            name
            for start, end, _ in edit.splices
            for name in _IDENTIFIER_PATTERN.findall(self._source[start:end])
        ]
        adjustment = 0.0
        for name in self._variable_names.intersection(added_names + removed_names) - {"_"}:
            old_count = self._read_counts[name]
            new_count = old_count + added_names.count(name) - removed_names.count(name)
            adjustment += 0.3 * (new_count <= 0 < old_count) - 0.3 * (old_count == 0 < new_count)
        return adjustment


def _is_assigned_in_same_statement(context: EditContext, variable: ast.Name) -> bool:
    targets = getattr(context.get_enclosing_statement(variable), "targets", ())
    return any(isinstance(target, ast.Name) and target.id == variable.id for target in targets)


def chain_candidates(
    target: RepairTarget, first: RepairCandidate, second: RepairCandidate
) -> RepairCandidate:
    """Combine the candidate `first` with `second`, which edits the source that `first` produces.

    The line numbers of `second` are mapped back to the student's original source.
    """
    changes = list(second.changes)
    if first.last_edit.category in _LINE_SHIFTING_CATEGORIES:
        edited_lines, original_lines = (
            [line.strip() for line in source.split("\n")]
            for source in (
                second.base_sources[second.definition_key],
                target.definition_by_key[second.definition_key].text,
            )
        )
        matcher = difflib.SequenceMatcher(None, edited_lines, original_lines, autojunk=False)
        original_line_numbers = {
            edited_start + offset + 1: original_start + offset + 1
            for edited_start, original_start, line_count in matcher.get_matching_blocks()
            for offset in range(line_count)
        }
        changes = [
            replace(
                change,
                line_number=original_line_numbers.get(
                    change.line_number, first.last_edit.line_number
                ),
            )
            for change in changes
        ]
    return replace(second, cost=first.cost + second.cost, changes=(*first.changes, *changes))


def build_candidate_pairs(candidates: Sequence[RepairCandidate]) -> list[RepairCandidate]:
    """Combine each pair of `candidates` whose splices do not overlap, and sort them by cost."""
    pairs = []
    for first, second in itertools.combinations(candidates, 2):
        edit, base_sources = second.last_edit, {**first.build_sources(), **second.base_sources}
        if first.definition_key == second.definition_key:
            edit = edit._replace(splices=tuple(sorted(first.last_edit.splices + edit.splices)))
        if all(left[1] < right[0] for left, right in itertools.pairwise(sorted(edit.splices))):
            changes = (*first.changes, *second.changes)
            pairs.append(
                RepairCandidate(
                    first.cost + second.cost, changes, second.definition_key, edit, base_sources
                )
            )
    return sorted(pairs, key=lambda candidate: candidate.cost)
