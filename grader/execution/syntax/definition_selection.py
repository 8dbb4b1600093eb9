"""Selects which file's definition of a name is the student's answer."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from grader.common.sources import is_notebook
from grader.execution.syntax.statements import Statement

BACKUP_FILENAME_PATTERN = re.compile(
    r"untitled|copy|backup|draft|scratch|(?<![a-z])(old|bak)(?![a-z])|副本", re.I
)


@dataclass(frozen=True)
class DefinitionSelection:
    file: str
    selected_statement: Statement
    conflicting_definitions: list[Statement]  # Differing ones of equal priority in other files.
    shadowed_definitions: list[Statement]  # Differing ones earlier in the same file.


def select_definitions(
    statements_by_file: Mapping[str, Sequence[Statement]],
    names: Sequence[str],
    preferred_files: Sequence[str],
) -> dict[str, DefinitionSelection]:
    """Return the definition to grade for each of `names` that at least one file defines."""
    candidates_by_name: dict[str, dict[str, list[Statement]]] = {name: {} for name in names}
    file_by_statement: dict[Statement, str] = {}
    for file, statements in statements_by_file.items():
        for statement in statements:
            for name in statement.defined_names & candidates_by_name.keys():
                candidates_by_name[name].setdefault(file, []).append(statement)
                file_by_statement[statement] = file
    answer_count_by_file = Counter(
        file
        for candidates_by_file in candidates_by_name.values()
        for file, candidates in candidates_by_file.items()
        if not _select_last_definition(candidates).is_stub
    )
    preferred_filenames = {name.casefold() for name in preferred_files}

    def get_priority(statement: Statement) -> tuple[bool, bool, bool]:
        filename = PurePosixPath(file_by_statement[statement]).name.casefold()
        return statement.is_stub, not statement.is_definition, filename not in preferred_filenames

    def get_sort_key(statement: Statement) -> tuple[object, ...]:
        file = file_by_statement[statement]
        has_syntax_error = isinstance(statement.node, SyntaxError)
        is_backup = bool(BACKUP_FILENAME_PATTERN.search(file))
        # Among stubs, prefer the format (notebook or module) that has more implemented answers.
        format_answer_count = sum(
            count
            for other_file, count in answer_count_by_file.items()
            if is_notebook(other_file) == is_notebook(file)
        )
        return (
            *get_priority(statement),
            is_backup,
            has_syntax_error,
            -format_answer_count * statement.is_stub,
            -answer_count_by_file[file],
            file.count("/"),
            file,
        )

    selection_by_name = {}
    for name, candidates_by_file in candidates_by_name.items():
        if candidates_by_file:
            selected, *others = sorted(
                map(_select_last_definition, candidates_by_file.values()), key=get_sort_key
            )
            tied = [other for other in others if get_priority(other) == get_priority(selected)]
            selection_by_name[name] = DefinitionSelection(
                file_by_statement[selected],
                selected,
                _filter_differing_definitions(selected, tied),
                _filter_differing_definitions(
                    selected, candidates_by_file[file_by_statement[selected]]
                ),
            )
    return selection_by_name


def _select_last_definition(statements: list[Statement]) -> Statement:
    """Return the last of `statements`, preferring non-stubs and then definitions."""
    return max(
        reversed(statements),
        key=lambda statement: (not statement.is_stub, statement.is_definition),
    )


def _filter_differing_definitions(
    selected: Statement, candidates: list[Statement]
) -> list[Statement]:
    return [
        candidate
        for candidate in candidates
        if candidate is not selected
        and candidate.is_definition
        and not candidate.is_stub
        and not selected.has_same_syntax_tree(candidate)
    ]
