"""Defines `SourceEdit`, a set of splices in the source text of one definition.

Edits operate on text and not on the AST, so that a diff preserves the student's formatting. An edit
encloses each expression that it moves in parenthesis markers. Every marker becomes a parenthesis in
the source that is executed; redundant markers are omitted from the source that is displayed.
"""

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

OPEN_PARENTHESIS_MARKER, CLOSE_PARENTHESIS_MARKER = "\ue000", "\ue001"
_MARKER_TRANSLATION_TABLE = {ord(OPEN_PARENTHESIS_MARKER): "(", ord(CLOSE_PARENTHESIS_MARKER): ")"}

Splice = tuple[int, int, str]  # start offset, end offset and replacement text


class FaultCategory(StrEnum):
    """The kind of fault that an edit fixes.

    Each value completes "This line has ...", for feedback that does not include the repair's diff.
    """

    OPERATOR = "a wrong operator"
    COMPARISON = "a wrong comparison"
    CONDITION = "a wrong condition"
    PARENTHESES = "brackets that are missing or in the wrong place"
    VARIABLE = "a wrong variable"
    NAME = "a wrong name or key"
    FUNCTION = "a wrong function"
    ARGUMENT = "a wrong or missing argument"
    AXIS = "a wrong axis or index"
    TRANSPOSE = "a transpose too few or too many"
    SHAPE = "a value of the wrong shape or type"
    OFF_BY_ONE = "a number that is off by one"
    CONSTANT = "a wrong constant"
    SIGN = "a wrong sign"
    ZERO_HANDLING = "a wrong result for exactly zero"
    MISSING_FACTOR = "a missing factor"
    MISSING_TERM = "a missing term"
    MISSING_OPERATION = "a missing operation"
    COPY = "a value that should be a copy, or should not"
    MUTABLE_DEFAULT = "a default value that all calls share"
    INTEGER_DTYPE = "integers where fractions are needed"
    ORDER = "two things in the wrong order"
    EXTRA_EXPRESSION = "something that does not belong"
    DISCARDED_RESULT = "a result that is thrown away"
    INDENTATION = "a statement that is indented wrongly"
    STATEMENT_POSITION = "a statement in the wrong place"
    KEYWORD = "the wrong kind of statement"
    EXTRA_STATEMENT = "a statement too many"
    MISSING_STATEMENT = "a statement missing next to it"


class SourceEdit(NamedTuple):
    cost: float
    category: FaultCategory
    line_number: int  # 1-based, relative to the definition
    splices: tuple[Splice, ...]
    is_mutation: bool = False  # whether the audit uses the edit to create a mutant
    is_addition: bool = False


EditIterator = Iterator[SourceEdit | None]  # None represents an edit that is not applicable.


def apply_splices(source: str, splices: Iterable[Splice]) -> str:
    for start, end, replacement in sorted(splices, reverse=True):
        source = source[:start] + replacement + source[end:]
    return source


def render_executable_source(source: str) -> str:
    """Return `source` with every parenthesis marker converted to a parenthesis."""
    return source.translate(_MARKER_TRANSLATION_TABLE)


def render_display_source(source: str) -> str:
    """Convert the markers in `source` to parentheses, omitting pairs that do not affect the AST."""
    expected_ast = ast.dump(ast.parse(render_executable_source(source)))
    while innermost_pair := re.search(
        f"{OPEN_PARENTHESIS_MARKER}"
        f"([^{OPEN_PARENTHESIS_MARKER}{CLOSE_PARENTHESIS_MARKER}]*)"
        f"{CLOSE_PARENTHESIS_MARKER}",
        source,
    ):
        prefix, suffix = source[: innermost_pair.start()], source[innermost_pair.end() :]
        source = f"{prefix}({innermost_pair[1]}){suffix}"
        unparenthesized = prefix + innermost_pair[1] + suffix
        with contextlib.suppress(SyntaxError):
            if ast.dump(ast.parse(render_executable_source(unparenthesized))) == expected_ast:
                source = unparenthesized
    return source


def add_parenthesis_markers(source: str) -> str:
    return OPEN_PARENTHESIS_MARKER + source + CLOSE_PARENTHESIS_MARKER
