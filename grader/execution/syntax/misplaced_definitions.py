"""Finds definitions that loading never runs: in Markdown, in a function or in a text file."""

import ast
import contextlib
import html
import itertools
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping

from grader.common.sources import (
    CodeCell,
    SourceLocation,
    UnreadableSourceError,
    is_notebook,
    parse_notebook_cells,
)
from grader.execution.syntax.statements import split_statements

_MAX_DEFINITION_LINE_COUNT = 300
_MAX_CANDIDATE_COUNT = 100
_MAX_FILE_BYTES = 5_000_000


def find_misplaced_definitions(
    files: Mapping[str, bytes], names: Collection[str]
) -> dict[str, SourceLocation]:
    """Return the location of the first implementation of each of `names` in the text of `files`.

    `names` should be those that the loaded code omits or defines only as stubs.
    """
    if not names:
        return {}
    any_name = "|".join(map(re.escape, names))
    definition_pattern = re.compile(
        rf"(?:def|class) +({any_name}) *[(:]|({any_name}) *= *(?:\{{|dict\(|lambda\b)"
    )
    candidates = (
        (cell, line_index, match[1] or match[2])
        for cell in _iter_text_cells(files)
        for line_index, line in enumerate(cell.lines)
        if (match := definition_pattern.match(line.lstrip()))
    )
    location_by_name: dict[str, SourceLocation] = {}
    for cell, line_index, name in itertools.islice(candidates, _MAX_CANDIDATE_COUNT):
        if name not in location_by_name and _has_implementation(
            cell.lines[line_index : line_index + _MAX_DEFINITION_LINE_COUNT]
        ):
            location_by_name[name] = cell.get_location(line_index + 1)
    return location_by_name


def _iter_text_cells(files: Mapping[str, bytes]) -> Iterator[CodeCell]:
    for file, content in files.items():
        if is_notebook(file):
            with contextlib.suppress(UnreadableSourceError):
                for cell_number, cell in enumerate(parse_notebook_cells(content), 1):
                    yield CodeCell(file, cell_number, cell["source"])
        elif len(content) < _MAX_FILE_BYTES and b"\0" not in content:
            text = content.decode("utf-8-sig", errors="replace").replace("\r", "")
            is_html = file.lower().endswith((".html", ".htm"))
            yield CodeCell(
                file,
                None,
                html.unescape(re.sub(r"</?[A-Za-z][^<>]*>", "", text)) if is_html else text,
            )


def _has_implementation(lines: list[str]) -> bool:
    """Return whether the definition that starts `lines` is more than a stub or a bare signature."""
    indent_width = len(lines[0]) - len(lines[0].lstrip())
    block = itertools.takewhile(lambda line: not line[:indent_width].strip(), lines)
    definition, *_ = split_statements(CodeCell("", None, textwrap.dedent("\n".join(block))))
    if isinstance(definition.node, ast.stmt):
        return not definition.is_stub
    # A word processor may have removed the indentation, which causes a syntax error.
    return any(line.lstrip().startswith("return ") for line in lines[1:30])
