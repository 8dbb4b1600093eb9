"""Tracks the files and statements from which a global's value derives."""

import ast
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from grader.execution.dependencies.effects import find_assigned_names, find_immediate_reads
from grader.execution.protocol import UnstableGlobal
from grader.execution.syntax.statements import Statement

# For each global: the files from which its value may derive, and whether each file is certain.
Provenance = dict[str, dict[str, bool]]


def update_provenance(
    provenance: Provenance,
    statement: Statement,
    opened_files: set[str],
    namespace: Mapping[str, Any],
) -> None:
    """Record in `provenance` the source files of each name that `statement` assigned.

    The source files are `opened_files` and those of the globals that `statement` read. The
    attribution is certain only if `statement` binds one name, since `X, y, w = load()` does not
    show which name has the data of which file.
    """
    certainty_by_file = dict.fromkeys(opened_files, True)
    for name in find_immediate_reads(statement):
        for file, is_certain in provenance.get(name, {}).items():
            certainty_by_file[file] = is_certain or certainty_by_file.get(file, False)
    is_single_assignment = (
        isinstance(statement.node, ast.Assign | ast.AnnAssign | ast.AugAssign)
        and len(statement.bound_names) == 1
    )
    for name in find_assigned_names(statement):
        holds_no_data = isinstance(namespace.get(name), types.ModuleType | bool | None)
        is_unambiguous = is_single_assignment and not isinstance(namespace.get(name), dict)
        source_files = {
            file: is_certain and is_unambiguous for file, is_certain in certainty_by_file.items()
        }
        provenance[name] = {} if holds_no_data or statement.is_import else source_files


def iter_unstable_globals(
    name: str,
    used_names: Iterable[str],
    statements: Sequence[Statement],
    executed_statements: Sequence[Statement],
    namespace: Mapping[str, Any],
) -> Iterator[UnstableGlobal]:
    """Yield each of `used_names` that was never set, or was reassigned after `name` was defined."""
    definition_index = max(
        (i for i, statement in enumerate(executed_statements) if name in statement.bound_names),
        default=0,
    )
    for used_name in used_names:
        bindings = [statement for statement in statements if used_name in statement.bound_names]
        executed_bindings = [
            statement
            for statement in executed_statements
            if used_name in statement.bound_names and not statement.is_skipped_main_guard
        ]
        later_bindings = [
            statement
            for statement in executed_statements[definition_index + 1 :]
            if statement in executed_bindings
        ]
        if bindings and used_name not in namespace:
            yield UnstableGlobal(used_name, "unset", bindings[-1].location)
        elif (
            len(executed_bindings) > 1
            and later_bindings
            and not later_bindings[-1].has_same_syntax_tree(executed_bindings[0])
        ):
            yield UnstableGlobal(used_name, "changed", later_bindings[-1].location)
