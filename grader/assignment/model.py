"""The Assignment class: a loaded rubric with its checks, reference and known mistakes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from grader.assignment.charts import ChartGenerator
from grader.assignment.checks import Check
from grader.assignment.data import DataGenerator
from grader.assignment.mistakes import KnownMistake
from grader.assignment.oracle import Oracle, ReferenceProvider, ReferenceSolution
from grader.assignment.rubric import Rubric
from grader.execution.script import split_qualified_name


@dataclass(frozen=True)
class Assignment:
    name: str
    rubric: Rubric
    checks: Mapping[str, Check]  # The checks that the rubric lists, in rubric order.
    reference: ReferenceProvider
    mistakes: Sequence[KnownMistake] = ()
    chart_generators: Sequence[ChartGenerator] = ()
    generate_data: DataGenerator | None = None
    supplied_names: frozenset[str] = frozenset()  # Functions that the handout implements fully.
    # The parameter names of each function, as in the handout.
    signatures: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # For each function, the indices of the parameters that the reference does not use.
    unused_parameter_indices: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # The reference solution as the files of a submission.
    reference_files: Mapping[str, bytes] = field(default_factory=dict)
    alternative_solution_paths: Sequence[Path] = ()  # The author's other correct solutions.

    @cached_property
    def alternative_solutions(self) -> list[ReferenceSolution]:
        return [
            ReferenceSolution(compile(file.read_bytes(), file, "exec"))
            for file in self.alternative_solution_paths
        ]

    @property
    def oracle(self) -> Oracle:
        return self.reference.oracle

    @cached_property
    def checks_by_function(self) -> dict[str, list[Check]]:
        """Return the checks grouped by the function, class, method or variable that they test."""
        checks_by_function: dict[str, list[Check]] = {}
        for check in self.checks.values():
            checks_by_function.setdefault(check.function, []).append(check)
        return checks_by_function


def get_top_level_name(qualified_name: str) -> str:
    """Return the top-level component of `qualified_name`, such as "KNN" for "KNN.predict"."""
    return split_qualified_name(qualified_name)[0]
