"""Finds the shape of an array that NumPy failed to convert to a scalar.

NumPy 2.4 rejects a one-element array, which earlier versions accepted, with the same message as a
longer array, which no version accepted. Only the shape distinguishes a bug in student code from a
version difference.
"""

import ast
import contextlib
import itertools
from collections.abc import Iterator
from types import TracebackType

import numpy as np

from grader.common.sources import CodeCell

SCALAR_CONVERSION_MESSAGES = (
    "only 0-dimensional arrays can be",
    "setting an array element with a sequence.",
)


def find_failed_array_shape(last_entry: TracebackType, cell: CodeCell) -> tuple[int, ...] | None:
    """Return the shape of the array whose conversion failed at the traceback's `last_entry`.

    The array's expression in `cell` is evaluated again. Its side effects are harmless, because the
    call has already failed.
    """
    frame = last_entry.tb_frame
    span = next(itertools.islice(frame.f_code.co_positions(), last_entry.tb_lasti // 2, None))
    with contextlib.suppress(BaseException):
        for node in _iter_converted_expressions(ast.parse(cell.text), span):
            code = compile(ast.Expression(node), "<again>", "eval")
            if shape := np.shape(eval(code, {**frame.f_globals, **frame.f_locals})):
                return tuple(shape)
    return None


def _iter_converted_expressions(tree: ast.AST, span: tuple[int | None, ...]) -> Iterator[ast.expr]:
    """Yield the argument of the call at `span` in `tree`, or the value assigned at `span`."""

    def matches_span(node: ast.expr) -> bool:
        return (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset) == span

    for node in ast.walk(tree):
        match node:
            case ast.Call(args=[argument]) if matches_span(node):
                yield argument
            case ast.Assign(targets=[target]) | ast.AugAssign(target=target) if matches_span(
                target
            ):
                yield node.value
