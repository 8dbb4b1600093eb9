"""Maps code objects and bytecode offsets to the nodes of their syntax tree."""

import ast
import functools
import inspect
import itertools
from collections.abc import Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

from grader.common.sources import CodeCell
from grader.execution.syntax.statements import (
    COMPREHENSION_NODE_TYPES,
    DEFINITION_NODE_TYPES,
    split_statements,
)

_LOOP_NODE_TYPES = (ast.For, ast.AsyncFor, ast.While, *COMPREHENSION_NODE_TYPES)


class SyntaxIndex:
    """The syntax tree of one cell or module, searchable by code object."""

    def __init__(self, cell: CodeCell) -> None:
        statements = split_statements(cell)
        self._statements = [
            statement.node for statement in statements if isinstance(statement.node, ast.stmt)
        ]
        self._nodes = [node for statement in statements for node in statement.nodes]
        # The compiler may move the start of a call to its method's name, but keeps its end.
        self._call_by_end_position = {
            (node.end_lineno, node.end_col_offset): node
            for node in self._nodes
            if isinstance(node, ast.Call)
        }

    def find_loops(self, code: CodeType) -> list[tuple[int, bool]]:
        """Return the line of each loop in `code`, and whether that loop has a fixed length.

        Loops in the functions that `code` defines are excluded.
        """
        nodes = (node for root in self._find_body(code) for node in _walk_scope(root))
        return sorted(
            (node.lineno, _is_fixed_loop(node))
            for node in nodes
            if isinstance(node, _LOOP_NODE_TYPES)
        )

    def find_call(self, code: CodeType, offset: int) -> ast.Call | None:
        """Return the call that the instruction at `offset` in `code` makes."""
        _, end_line, _, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
        return self._call_by_end_position.get((end_line, end_column))

    def find_consuming_call(self, generator_code: CodeType) -> ast.Call | None:
        """Return the call whose only argument is the generator expression `generator_code`."""
        generator = self._find_innermost_node(generator_code, ast.GeneratorExp)
        return next(
            (call for call in self._call_by_end_position.values() if call.args == [generator]), None
        )

    def _find_body(self, code: CodeType) -> Sequence[ast.AST]:
        match code.co_name:
            case "<module>":  # The runner compiles each top-level statement separately.
                lines = {line for _, _, line in code.co_lines()}
                return [statement for statement in self._statements if statement.lineno in lines]
            case "<genexpr>":
                generator = self._find_innermost_node(code, ast.GeneratorExp)
                return [generator] if generator else []
            case "<lambda>":
                function = self._find_innermost_node(code, ast.Lambda)
                return [function.body] if function else []
        for node in self._nodes:
            if isinstance(node, DEFINITION_NODE_TYPES) and node.name == code.co_name:
                first_line = min(header_node.lineno for header_node in (node, *node.decorator_list))
                if first_line == code.co_firstlineno:
                    return node.body
        return []

    def _find_innermost_node[T: ast.expr](self, code: CodeType, node_type: type[T]) -> T | None:
        """Return the innermost node of `node_type` that contains every instruction of `code`."""
        spans = [
            ((line or 0, column or 0), (end_line or 0, end_column))
            for line, end_line, column, end_column in code.co_positions()
            if end_column
        ]
        candidates = [
            node
            for node in self._nodes
            if isinstance(node, node_type)
            and node.lineno == code.co_firstlineno
            and all(_contains_span(getattr(node, "body", node), *span) for span in spans)
        ]
        return max(candidates, key=lambda node: node.col_offset, default=None)


@functools.lru_cache(maxsize=256)
def get_syntax_index(cell: CodeCell) -> SyntaxIndex:
    return SyntaxIndex(cell)


def evaluate_name(node: ast.expr, frame: FrameType) -> Any:
    """Return the value in `frame` of `node`, a name such as `np.sum`, or None.

    The lookup is static, so no student code runs.
    """
    match node:
        case ast.Name(id=name):
            scopes = frame.f_locals, frame.f_globals, frame.f_builtins
            return next((scope[name] for scope in scopes if name in scope), None)
        case ast.Attribute(value=parent, attr=attribute):
            return inspect.getattr_static(evaluate_name(parent, frame), attribute, None)
    return None


def has_fixed_length(iterable: ast.expr) -> bool:
    """Return whether `iterable` is written like `(X, y)` or `X.shape`, so is not the data set."""
    match iterable:
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return not any(isinstance(item, ast.Starred) for item in items)
        case ast.Attribute(attr="shape"):
            return True
    return False


def _is_fixed_loop(loop: ast.AST) -> bool:
    clauses = loop.generators if isinstance(loop, COMPREHENSION_NODE_TYPES) else [loop]
    return all(
        isinstance(clause, ast.For | ast.comprehension) and has_fixed_length(clause.iter)
        for clause in clauses
    )


def _contains_span(node: ast.expr, start: tuple[int, int], end: tuple[int, int]) -> bool:
    node_end = node.end_lineno or 0, node.end_col_offset or 0
    return (node.lineno, node.col_offset) <= start and end <= node_end


def _walk_scope(root: ast.AST) -> Iterator[ast.AST]:
    """Yield `root` and its descendants, excluding functions, classes and lambdas."""
    pending = [root]
    while pending:
        if not isinstance(node := pending.pop(), (*DEFINITION_NODE_TYPES, ast.Lambda)):
            yield node
            pending += ast.iter_child_nodes(node)
