"""Generates edits that change the axis of a subscript or a slice bound, or add or drop an index."""

import ast
from typing import Any

from grader.diagnosis.edits.code import SEQUENCE_TYPES, EditContext
from grader.diagnosis.edits.edit import EditIterator, FaultCategory, SourceEdit

_COST_BY_MISSING_INDEX = {"0": 1.4, "-1": 1.43, "1": 1.6, "1:": 1.7, ":-1": 1.7, "::-1": 1.7}


def _generate_subscript_edits(context: EditContext, node: Any) -> EditIterator:
    if not isinstance(node, ast.Subscript):
        return
    indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    sources = [context.get_source(index) for index in indices]

    def replace_indices(cost: float, *new_sources: str) -> SourceEdit:
        return context.create_edit(
            cost, FaultCategory.AXIS, (*context.get_span(node.slice), ", ".join(new_sources))
        )

    yield context.create_replacement_edit(1.2, FaultCategory.AXIS, node, "{}", node.value)
    if context.can_have_type(node.value, "matrix"):
        yield replace_indices(1.1, ":", *sources)
        for axis in range(len(sources)) if len(sources) > 1 else ():
            yield replace_indices(1.1, *sources[:axis], *sources[axis + 1 :])
        if len(sources) == 2:  # Select columns instead of rows, and transpose the result.
            yield context.create_replacement_edit(
                1.4, FaultCategory.AXIS, node, "{}[{}, {}].T", node.value, *sources[::-1]
            )
        if len(sources) == 1:
            yield context.create_replacement_edit(
                1.4, FaultCategory.AXIS, node, "{}[:, {}].T", node.value, *sources
            )
    if isinstance(inner_subscript := node.value, ast.Subscript):
        yield context.create_swap_edit(1.1, inner_subscript.slice, node.slice, FaultCategory.AXIS)
        yield context.create_replacement_edit(
            1.3,
            FaultCategory.AXIS,
            node,
            "{}[{}, {}]",
            inner_subscript.value,
            inner_subscript.slice,
            *sources[:1],
        )


def _generate_slice_edits(context: EditContext, node: Any) -> EditIterator:
    if not isinstance(node, ast.Slice):
        return
    lower, upper, step = (
        context.format_operand(component) if component else ""
        for component in (node.lower, node.upper, node.step)
    )
    cost_by_slice = {
        (upper, lower, step): 1,
        ("", upper, step): 1.1,
        (lower, "", step): 1.1,
        (lower, upper, ""): 1.1,
        (lower or "1", upper, step): 1.4,
        (lower, upper or "-1", step): 1.4,
        (lower, upper, step or "-1"): 1.4,
    }
    if lower and upper:
        cost_by_slice["", f"{upper} - {lower}", step] = 1.4
    if lower and not upper:
        cost_by_slice[f"-{lower}", "", step] = 1.3
    for components, cost in cost_by_slice.items():
        if components != (lower, upper, step):
            source = ":".join(components if components[2] else components[:2])
            yield context.create_edit(cost, FaultCategory.AXIS, (*context.get_span(node), source))
    for bound in filter(None, (lower, upper)):
        yield context.create_edit(1.3, FaultCategory.AXIS, (*context.get_span(node), bound))


def _generate_missing_index_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that subscript `node`, or use `node` as the index into a sequence variable."""
    parent = context.parent_by_node[node]
    is_target = isinstance(node, ast.Name) and isinstance(parent, ast.AugAssign | ast.Assign)
    if not (context.is_value_expression(node) or is_target) or isinstance(
        node, ast.Constant | ast.UnaryOp
    ):
        return
    if context.can_have_type(node, *SEQUENCE_TYPES, "str"):
        for counter in context.list_loop_counters(node):
            yield context.create_wrapping_edit(1.15, FaultCategory.AXIS, node, f"{{}}[{counter}]")
        for index, cost in _COST_BY_MISSING_INDEX.items():
            yield context.create_wrapping_edit(cost, FaultCategory.AXIS, node, f"{{}}[{index}]")
    if context.can_have_type(node, *SEQUENCE_TYPES) and isinstance(node, ast.Name):
        for variable in context.list_bound_variables(node):
            if (
                context.get_observed_types(variable)
                and context.can_have_type(variable, "int", "vector", "list")
                and variable.id != node.id
            ):
                yield context.create_wrapping_edit(
                    1.7, FaultCategory.AXIS, node, f"{{}}[{variable.id}]"
                )
    if (
        context.is_value_expression(node)
        and context.can_have_type(node, "int")
        and isinstance(node, ast.Name | ast.Call | ast.Subscript)
    ):
        # The code may use an index where the element at that index is required.
        for variable in context.list_bound_variables(node):
            if context.get_observed_types(variable) and context.can_have_type(
                variable, *SEQUENCE_TYPES
            ):
                yield context.create_wrapping_edit(
                    1.4, FaultCategory.AXIS, node, f"{variable.id}[{{}}]"
                )


EDIT_GENERATORS = (_generate_subscript_edits, _generate_slice_edits, _generate_missing_index_edits)
