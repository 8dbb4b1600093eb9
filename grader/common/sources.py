"""Parses notebooks and Python modules into code cells."""

import contextlib
import importlib.util
import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

# Browsers and editors append these extensions, as in p3.py.txt.
_APPENDED_EXTENSION_PATTERN = re.compile(r"(\.py|\.ipynb)(?: ?\(\d+\))?(?:\.txt|\.json)+$", re.I)
_NOTEBOOK_PATTERN = re.compile(
    rb'(\xef\xbb\xbf)?\s*\{\s*"(cells|nbformat|metadata)"(?=.*"cell_type")', re.S
)
_PLOTTING_PATTERN = re.compile(rb"matplotlib|pylab|seaborn|\.plot\b")
_FUNCTION_DEFINITION_PATTERN = re.compile(rb"^def \w+\(", re.M)


class UnreadableSourceError(Exception):
    """A file cannot be parsed in the format that its extension indicates."""


@dataclass
class SourceLocation:
    """A file, cell and line. Fields are size-limited, because runner output is untrusted."""

    file: str
    cell: int | None = None
    line: int | None = None
    source: str = ""
    function: str = ""

    def __post_init__(self) -> None:
        self.file = self.file[:300]
        self.source = self.source[:200]
        self.function = self.function[:300]
        if not all(0 <= (number or 0) < 10**7 for number in (self.cell, self.line)):
            raise ValueError("`cell` and `line` must be non-negative and less than 10**7")

    def __str__(self) -> str:
        cell_text = f", cell {self.cell}" if self.cell else ""
        return f"{self.file}{cell_text}" + (f", line {self.line}" if self.line else "")


@dataclass(frozen=True)
class CodeCell:
    """One code cell of a notebook, or an entire module, for which `number` is None."""

    file: str
    number: int | None
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def get_location(self, line: int | None, function: str = "") -> SourceLocation:
        line = line or 1
        source = "".join(self.lines[line - 1 : line]).strip()
        return SourceLocation(self.file, self.number, line, source, function)


def is_notebook(path: str) -> bool:
    return _strip_appended_extensions(path).lower().endswith(".ipynb")


def is_source_file(path: str) -> bool:
    return _strip_appended_extensions(path).lower().endswith((".py", ".ipynb"))


def contains_plotting_code(files: Mapping[str, bytes]) -> bool:
    return any(
        _PLOTTING_PATTERN.search(content) for path, content in files.items() if is_source_file(path)
    )


def normalize_file_extensions(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return `files` with each notebook's or module's extension corrected to match its content.

    For example, p3.py.txt becomes p3.py. A file is not renamed if the new path already exists.
    """
    renamed_files = {}
    for path, content in files.items():
        stem, extension = posixpath.splitext(_strip_appended_extensions(path))
        if extension.lower() in ("", ".txt", ".json", ".py") and _NOTEBOOK_PATTERN.match(content):
            extension = ".ipynb"
        elif (
            extension.lower() == ".ipynb"
            and _FUNCTION_DEFINITION_PATTERN.search(content)
            and b'"cell_type"' not in content
        ):
            extension = ".py"
        new_path = stem + extension
        renamed_files[path if new_path in files or new_path in renamed_files else new_path] = (
            content
        )
    return renamed_files


def _strip_appended_extensions(path: str) -> str:
    return _APPENDED_EXTENSION_PATTERN.sub(r"\1", path)


def parse_code_cells(path: str, content: bytes) -> list[CodeCell]:
    """Return the code cells of the notebook or module `content`, or raise UnreadableSourceError."""
    if is_notebook(path):
        return [
            CodeCell(path, number, cell["source"])
            for number, cell in enumerate(parse_notebook_cells(content), 1)
            if cell.get("cell_type") == "code"
        ]
    with contextlib.suppress(SyntaxError, LookupError, UnicodeError):
        if "\0" not in (text := importlib.util.decode_source(content)):
            return [CodeCell(path, None, text)]
    raise UnreadableSourceError("it is not UTF-8 text, so Python cannot run it")


def parse_notebook_cells(content: bytes) -> list[dict[str, Any]]:
    """Return the cells of the version 3 or 4 notebook `content`, with each `source` as one string.

    nbformat is not used, because it requires metadata that editors and students often remove.
    """
    try:
        notebook = json.loads(content)
        return [
            cell
            | {
                "source": _normalize_newlines(
                    "".join(cell.get("source") or cell.get("input") or "")
                )
            }
            for worksheet in notebook.get("worksheets") or [notebook]
            for cell in worksheet["cells"]
        ]
    except (ValueError, RecursionError) as error:
        line_hint = (
            f", near its line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        )
        raise UnreadableSourceError(f"the notebook is cut short or damaged{line_hint}") from None
    except (AttributeError, KeyError, TypeError):
        raise UnreadableSourceError("it holds other data, and is not a notebook") from None


def _normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
