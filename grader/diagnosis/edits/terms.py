"""Generates edits that add a missing sign, factor or term.

Each edit applies to an entire product or sum, because applying it to one operand is equivalent.
"""

import ast
from collections.abc import Iterator
from typing import Any

from grader.diagnosis.edits.code import ARRAY_TYPES, NUMERIC_TYPES, SCALAR_TYPES, EditContext
from grader.diagnosis.edits.edit import EditIterator, FaultCategory
from grader.diagnosis.edits.names import find_available_expressions


def _is_operand_of(context: EditContext, node: Any, *operator_types: type) -> bool:
    parent = context.parent_by_node[node]
    return isinstance(parent, ast.BinOp | ast.UnaryOp) and isinstance(parent.op, operator_types)


def _is_numeric_operand(context: EditContext, node: Any) -> bool:
    parent = context.parent_by_node[node]
    is_receiver = isinstance(parent, ast.Attribute) and isinstance(node, ast.Name)
    is_indexed = isinstance(parent, ast.Subscript) and parent.value is node
    return (
        context.is_value_expression(node)
        and context.can_have_type(node, *NUMERIC_TYPES)
        and not (is_receiver or is_indexed)
    )


def _is_index_expression(context: EditContext, node: Any) -> bool:
    match context.parent_by_node[node]:
        case ast.Subscript() | ast.Slice() | ast.Call(func=ast.Name(id="range")):
            return True
    return False


def _iter_candidate_operands(context: EditContext, node: Any) -> Iterator[tuple[str, float]]:
    """Yield (source, extra cost) for each available scalar, and vector if `node` is an array."""
    for source, (type_names, extra_cost) in find_available_expressions(context, node).items():
        if "{" in source or "np." in source:  # These substrings are special in a template.
            continue
        if not type_names or type_names & {*SCALAR_TYPES}:
            yield source, extra_cost
        elif "vector" in type_names and context.can_have_type(node, *ARRAY_TYPES):
            yield source, extra_cost + 0.1


def _generate_missing_factor_edits(context: EditContext, node: Any) -> EditIterator:
    if (
        _is_operand_of(context, node, ast.Mult, ast.Div, ast.USub)
        or not _is_numeric_operand(context, node)
        or _is_index_expression(context, node)
    ):
        return
    yield context.create_wrapping_edit(1.5, FaultCategory.SIGN, node, "-{}")
    if isinstance(node, ast.Constant) and node.value == 0:
        return
    yield context.create_wrapping_edit(1.8, FaultCategory.MISSING_FACTOR, node, "2 * {}")
    yield context.create_wrapping_edit(1.8, FaultCategory.MISSING_FACTOR, node, "{} / 2")
    yield context.create_wrapping_edit(2.2, FaultCategory.MISSING_FACTOR, node, "np.pi * {}")
    if context.can_have_type(node, "vector"):
        yield context.create_wrapping_edit(
            2, FaultCategory.MISSING_FACTOR, node, "{0} / np.linalg.norm({0})"
        )
    for source, extra_cost in _iter_candidate_operands(context, node):
        yield from (
            context.create_wrapping_edit(
                2 + extra_cost, FaultCategory.MISSING_FACTOR, node, template
            )
            for template in (f"{source} * {{}}", f"{{}} / {source}")
        )
        if isinstance(context.parent_by_node[node], ast.BinOp) and context.can_have_type(
            context.parent_by_node[node], "matrix"
        ):
            yield context.create_wrapping_edit(
                2 + extra_cost, FaultCategory.MISSING_FACTOR, node, f"{{}} * np.eye({source})"
            )


def _generate_missing_term_edits(context: EditContext, node: Any) -> EditIterator:
    if not _is_numeric_operand(context, node) or _is_operand_of(context, node, ast.Add, ast.Sub):
        return
    if context.can_have_type(node, "int") and not isinstance(node, ast.Constant):
        is_range_bound = isinstance(context.parent_by_node[node], ast.Slice | ast.Call)
        cost = 1.2 if is_range_bound and _is_index_expression(context, node) else 1.3
        yield from (
            context.create_replacement_edit(cost, FaultCategory.OFF_BY_ONE, node, template)
            for template in ("{} + 1", "{} - 1")
        )
    # Replace the negative index `-i` with `n - i`.
    if isinstance(node, ast.UnaryOp) and _is_index_expression(context, node):
        for source, extra_cost in _iter_candidate_operands(context, node):
            yield context.create_replacement_edit(
                1.5 + extra_cost, FaultCategory.AXIS, node, "{} - {}", source, node.operand
            )
    if _is_index_expression(context, node) or isinstance(node, ast.Constant):
        return
    yield context.create_wrapping_edit(1.9, FaultCategory.MISSING_TERM, node, "1 - {}")
    if not context.can_have_type(node, "int"):
        yield from (
            context.create_wrapping_edit(2.1, FaultCategory.MISSING_TERM, node, template)
            for template in ("{} + 1", "{} - 1")
        )
    for source, extra_cost in _iter_candidate_operands(context, node):
        yield from (
            context.create_wrapping_edit(
                2.3 + extra_cost, FaultCategory.MISSING_TERM, node, template
            )
            for template in (f"{{}} + {source}", f"{{}} - {source}")
        )
        if not extra_cost:
            yield context.create_wrapping_edit(
                2.7, FaultCategory.MISSING_TERM, node, f"{{}} + {source} / 2"
            )


EDIT_GENERATORS = (_generate_missing_factor_edits, _generate_missing_term_edits)
