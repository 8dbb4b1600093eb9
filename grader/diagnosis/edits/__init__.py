"""Generates small source edits of a Python definition, independently of any assignment.

The repair search applies the edits to a student's code to find one that fixes a fault. The audit
applies the edits that have `is_mutation` set to the reference, to test that the checks detect them.

A higher `SourceEdit.cost` means that the edit is less likely to fix a real fault. A replacement
costs about 1, a deletion slightly more, and an addition up to 3, because an addition that fixes the
output at one location often fixes it at several.
"""

import ast
from collections.abc import Container, Iterator

from grader.diagnosis.edits import brackets, calls, indices, names, operators, statements, terms
from grader.diagnosis.edits.code import EditContext
from grader.diagnosis.edits.edit import SourceEdit

_EXPRESSION_EDIT_GENERATORS = (
    *operators.EDIT_GENERATORS,
    *brackets.EDIT_GENERATORS,
    *calls.EDIT_GENERATORS,
    *indices.EDIT_GENERATORS,
    *names.EDIT_GENERATORS,
    *terms.EDIT_GENERATORS,
)


def generate_edits(
    context: EditContext, line_numbers: Container[int] | None = None
) -> Iterator[SourceEdit]:
    """Yield the edits of each node in `context`, or of the nodes that start on `line_numbers`."""
    for node in context.nodes:
        if line_numbers is not None and node.lineno not in line_numbers:
            continue
        if context.is_executed(node):
            for generate_node_edits in (
                (operators.generate_assignment_edits,)
                if isinstance(node, ast.stmt)
                else _EXPRESSION_EDIT_GENERATORS
            ):
                yield from filter(None, generate_node_edits(context, node))
        if isinstance(node, ast.stmt) and node not in context.tree.body:
            for generate_statement_edits in statements.EDIT_GENERATORS:
                yield from filter(None, generate_statement_edits(context, node))
