"""Computes the backward slice of a running notebook that the answers depend on.

A kernel's history includes experiments, interrupted loops and errors that were fixed later, so it
is not replayed. The slice contains the statement that last assigned each answer and, transitively,
the statements that assign or mutate its inputs. Because the saved notebook is what gets graded, the
statements come from that file in file order, unless the kernel ran a version that the file lacks.

The slice does not track random seeds, files or `_`. If one of those may affect an answer, a failed
precheck is rerun with every saved statement.
"""

import ast
import contextlib
import json
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from grader.common.formatting import format_name_list
from grader.common.sources import (
    CodeCell,
    SourceLocation,
    UnreadableSourceError,
    is_notebook,
    parse_code_cells,
)
from grader.execution.dependencies.slicing import (
    WILDCARD_NAME,
    compute_slice,
    get_line_numbers,
    get_normalized_source,
    is_function_or_class,
    select_unsaved_statements,
)
from grader.execution.syntax.statements import Statement, split_statements
from grader.judge.result import Result

_PROCESS_CHANGE_PATTERN = re.compile(r"%?cd |%env |os\.|sys\.")
_OUTPUT_NAME_PATTERN = re.compile(r"_{1,3}|_\d+|Out")


class KernelHistorySlice:
    def __init__(
        self,
        history: Sequence[str],
        notebooks: Mapping[str, bytes],
        default_notebook_name: str,
        requested_names: Collection[str],
    ) -> None:
        """Slice `history`, the executed cells indexed by execution count, for `requested_names`.

        The kernel's notebook is the one of `notebooks` that shares the most cells with `history`;
        the first wins a tie. If `notebooks` is empty, the slice is named `default_notebook_name`.
        """
        cells_by_notebook = {
            name: _parse_code_cells(name, content)
            for name, content in notebooks.items()
            if is_notebook(name)
        }
        executed_texts = {text.strip() for text in history}
        self.notebook_name = max(
            cells_by_notebook,
            key=lambda name: sum(
                cell.text.strip() in executed_texts for cell in cells_by_notebook[name]
            ),
            default=default_notebook_name,
        )
        self._saved_statements = [
            statement
            for cell in cells_by_notebook.get(self.notebook_name, ())
            for statement in split_statements(cell)
        ]
        executed_statements = [
            statement
            for number, text in enumerate(history[1:], 1)
            for statement in split_statements(CodeCell(f"In [{number}]", number, text))
            if not _is_ignored_import(statement)
        ]
        self._required_statements = compute_slice(
            [
                *self._saved_statements,
                *select_unsaved_statements(executed_statements, self._saved_statements),
            ],
            requested_names,
        )

    def include_saved_statements(self) -> bool:
        """Add every saved statement if an omitted one may affect an answer; return True if so."""
        saved_statements = set(self._saved_statements)
        omitted_statements = saved_statements.difference(self._required_statements)
        may_affect_answers = any(map(_may_read_hidden_state, self._required_statements)) or any(
            _PROCESS_CHANGE_PATTERN.match(statement.location.source)
            for statement in omitted_statements
        )
        if not (omitted_statements and may_affect_answers):
            return False
        self._required_statements = self._saved_statements + [
            statement
            for statement in self._required_statements
            if statement not in saved_statements
        ]
        return True

    def build_notebook(self) -> bytes:
        """Serialize the slice as a notebook, with omitted lines blank to preserve line numbers."""
        cells = []
        for cell in self._list_cells():
            line_numbers = {
                number
                for statement in self._required_statements
                if statement.cell is cell
                for number in get_line_numbers(statement)
            }
            lines = (line if n in line_numbers else "" for n, line in enumerate(cell.lines, 1))
            cells.append({"cell_type": "code", "source": "\n".join(lines)})
        return json.dumps({"cells": cells}).encode()

    def list_unsaved_notices(self) -> list[str]:
        """Return a notice of the required statements that the saved notebook lacks, if any."""
        saved_sources = set(map(get_normalized_source, self._saved_statements))
        descriptions = dict.fromkeys(
            _describe_statement(statement)
            for statement in self._required_statements
            if get_normalized_source(statement) not in saved_sources
        )
        if not descriptions:
            return []
        return [
            f"The saved {self.notebook_name} is what gets graded, and it does not have what you "
            f"last ran: {format_name_list(list(descriptions), 8)}. Run any cell that you have "
            "edited, and save. If you have deleted one, restart the kernel. In Colab, download "
            "the notebook into the kit's folder."
        ]

    def remap_locations(self, result: Result, files: Mapping[str, bytes]) -> Result:
        """Return `result` with locations in the slice mapped to the student's cells.

        An unsaved cell is identified by its execution count, and a saved cell by its index in the
        file. `files` contains the checked files. Their common directory prefix has been removed,
        so the notebook's name in `files` may be shorter than `notebook_name`.
        """
        content, cells = self.build_notebook(), self._list_cells()
        checked_name = next((name for name in files if files[name] == content), self.notebook_name)
        # Matching every file name prevents hw1.ipynb from matching the end of old/hw1.ipynb.
        location_pattern = re.compile(rf"({'|'.join(map(re.escape, files))}), cell (\d+)")

        def get_original_location(cell_number: int) -> dict[str, Any]:
            cell = cells[cell_number - 1]
            return {
                "file": cell.file,
                "cell": cell.number if cell.file == self.notebook_name else None,
            }

        def remap_match(match: re.Match[str]) -> str:
            file, cell_number = match[1], int(match[2])
            if file != checked_name or cell_number > len(cells):
                return match[0]
            return str(SourceLocation(**get_original_location(cell_number)))

        def remap_node(node: Any) -> Any:
            if isinstance(node, dict):
                is_location = node.get("file") == checked_name and node.get("cell")
                fields = {key: remap_node(value) for key, value in node.items()}
                return fields | get_original_location(node["cell"]) if is_location else fields
            if isinstance(node, list):
                return list(map(remap_node, node))
            return location_pattern.sub(remap_match, node) if type(node) is str else node

        return Result.model_validate(remap_node(result.model_dump()))

    def _list_cells(self) -> list[CodeCell]:
        return list(dict.fromkeys(statement.cell for statement in self._required_statements))


def _parse_code_cells(name: str, content: bytes) -> list[CodeCell]:
    with contextlib.suppress(UnreadableSourceError):
        return parse_code_cells(name, content)
    return []


def _describe_statement(statement: Statement) -> str:
    label = (
        ", ".join(sorted(statement.bound_names - {WILDCARD_NAME})) or statement.location.source[:40]
    )
    return f"`{label}` from {statement.cell.file}"


def _may_read_hidden_state(statement: Statement) -> bool:
    """Return whether running `statement` calls anything, or reads the output of a cell."""
    return not is_function_or_class(statement) and any(
        isinstance(node, ast.Call)
        or (isinstance(node, ast.Name) and _OUTPUT_NAME_PATTERN.fullmatch(node.id))
        for node in statement.nodes
    )


def _is_ignored_import(statement: Statement) -> bool:
    """Return whether `statement` imports `grader`, or a module that this kernel never loaded."""
    match statement.node:
        case ast.Import(names=[ast.alias(name=module)]) | ast.ImportFrom(module=str(module)):
            return module not in sys.modules or module.partition(".")[0] == "grader"
    return False
