"""Parses a submission's files into statements. A `%%writefile` cell belongs to its target file."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from grader.common.sources import parse_code_cells
from grader.execution.syntax.statements import (
    Statement,
    hoist_main_guard_definitions,
    split_statements,
)

_WRITEFILE_MAGIC_PATTERN = re.compile(
    r"(\s*)%%(?:writefile|file) +(?:-\S+ +)?[\"']?([^\n\"']+\.py)[\"']? *(?=\n)"
)


def read_statements(file: str, content: bytes) -> Iterator[tuple[str, list[Statement]]]:
    """Yield, for each cell in `content`, the file that the cell belongs to and its statements.

    Raise UnreadableSourceError if `content` cannot be split into cells.
    """
    for cell in parse_code_cells(file, content):
        if cell.number is None:
            yield file, hoist_main_guard_definitions(split_statements(cell))
        elif magic_match := _WRITEFILE_MAGIC_PATTERN.match(cell.text):
            target_path = posixpath.normpath(magic_match[2])
            if target_path.startswith(("/", "..")):  # For example, /content/p3.py on Colab.
                target_path = posixpath.basename(target_path)
            module_cell = replace(cell, text=magic_match[1] + cell.text[magic_match.end() :])
            yield (
                posixpath.join(posixpath.dirname(file), target_path),
                hoist_main_guard_definitions(split_statements(module_cell)),
            )
        else:
            yield file, split_statements(cell)
