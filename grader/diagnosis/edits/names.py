"""Generates edits that replace a variable, attribute, size expression or string key."""

import ast
import difflib
from typing import Any

from grader.diagnosis.edits.code import SCALAR_TYPES, SEQUENCE_TYPES, EditContext
from grader.diagnosis.edits.edit import EditIterator, FaultCategory

_COMPATIBLE_TYPE_GROUPS = [
    {"int", "float", "bool"},
    {"vector", "list", "tuple", "range"},
    {"matrix", "list"},
]
_ELEMENT_TYPE_BY_ARRAY_TYPE = {"matrix": "vector", "vector": "float"}


def _is_size_expression(node: Any) -> bool:
    match node:
        case (
            ast.Call(func=ast.Name(id="len"))
            | ast.Subscript(value=ast.Attribute(attr="shape"))
            | ast.Attribute(attr="size" | "shape")
        ):
            return True
    return False


def _is_simple_expression(node: Any) -> bool:
    """Return whether `node` is a variable, or a subscript, attribute or size of a variable."""
    if isinstance(node, ast.Subscript | ast.Attribute):
        return _is_simple_expression(node.value)
    return isinstance(node, ast.Name) or _is_size_expression(node)


def find_available_expressions(
    context: EditContext, node: Any
) -> dict[str, tuple[frozenset[str], float]]:
    """Return (type names, extra cost) for each expression that is usable at `node`, by source.

    The extra cost is 0 for a local variable, and higher for less probable expressions.
    """
    if (statement := context.get_enclosing_statement(node)) in context.expression_cache:
        return context.expression_cache[statement]
    variables, function = context.list_bound_variables(node), context.find_outermost_function(node)
    expressions = {
        variable.id: (context.get_observed_types(variable), 0.0) for variable in variables
    }
    for other_node in context.nodes:
        is_self_attribute = (
            isinstance(other_node, ast.Attribute) and context.get_source(other_node.value) == "self"
        )
        if is_self_attribute or (
            _is_simple_expression(other_node)
            and context.is_value_expression(other_node)
            and context.find_outermost_function(other_node) is function
        ):
            used_names = {child.id for child in ast.walk(other_node) if isinstance(child, ast.Name)}
            if used_names - {"len"} <= expressions.keys() or (
                isinstance(other_node, ast.Name) and other_node.id.isupper()
            ):
                expressions.setdefault(
                    context.get_source(other_node),
                    (context.get_observed_types(other_node), 0.15 * (not is_self_attribute)),
                )
    index_names = {
        getattr(getattr(other_node, "slice", None), "id", None) for other_node in context.nodes
    }
    indices = [
        variable.id
        for variable in variables
        if variable.id in index_names and context.can_have_type(variable, "int")
    ]
    indices += [
        context.get_source(child.slice)
        for child in ast.walk(statement)
        if isinstance(child, ast.Subscript)
        and isinstance(child.slice, ast.Constant)
        and child.slice.value == 0
    ][:1]
    for variable in variables:
        if "list" in context.get_observed_types(variable):
            expressions.setdefault(f"{variable.id}[-1]", (frozenset(), 0.3))
        if context.can_have_type(variable, *SEQUENCE_TYPES):
            expressions.setdefault(f"len({variable.id})", (frozenset(["int"]), 0.3))
            element_types = frozenset(
                _ELEMENT_TYPE_BY_ARRAY_TYPE[type_name]
                for type_name in context.get_observed_types(variable)
                if type_name in _ELEMENT_TYPE_BY_ARRAY_TYPE
            )
            for counter in context.list_loop_counters(node):
                expressions.setdefault(f"{variable.id}[{counter}]", (element_types, 0.3))
            for index in indices:
                expressions.setdefault(f"{variable.id}[{index}]", (element_types, 0.4))
        if "matrix" in context.get_observed_types(variable):
            expressions.setdefault(f"{variable.id}.shape[1]", (frozenset(["int"]), 0.3))
    expressions.pop("self", None)
    # A result inside a comprehension is not cached, because it includes the loop variables.
    if context.list_enclosing_loops(node) == context.list_enclosing_loops(statement):
        context.expression_cache[statement] = expressions
    return expressions


def _compute_type_mismatch_cost(old_types: frozenset[str], new_types: frozenset[str]) -> float:
    if not old_types or not new_types:
        return 0.05
    if old_types & new_types:
        return 0
    return (
        0.15
        if any(old_types & group and new_types & group for group in _COMPATIBLE_TYPE_GROUPS)
        else 0.8
    )


def _generate_variable_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that replace the simple expression or number `node` with another one."""
    is_store = isinstance(getattr(node, "ctx", None), ast.Store)
    is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
    if not (is_store and _is_simple_expression(node)) and not (
        context.is_value_expression(node) and (_is_simple_expression(node) or is_number)
    ):
        return
    source, observed_types = context.get_source(node), context.get_observed_types(node)
    accesses = (
        [
            other_node.ctx
            for other_node in context.nodes
            if isinstance(other_node, ast.Name) and other_node.id == source
        ]
        if is_store
        else []
    )
    if (
        any(isinstance(access, ast.Load) for access in accesses)
        and sum(isinstance(access, ast.Store) for access in accesses) == 1
        and source not in find_available_expressions(context, node)
    ):
        return  # Renaming the only assignment would leave the variable unbound where it is read.
    is_name_or_size = isinstance(node, ast.Name | ast.Attribute) or _is_size_expression(node)
    for new_source, (new_types, extra_cost) in (
        find_available_expressions(context, node).items() if source != "self" else ()
    ):
        mismatch_cost = _compute_type_mismatch_cost(observed_types, new_types)
        if (
            new_source != source
            and not (is_store and new_source.startswith("len("))
            and (is_name_or_size or mismatch_cost < 0.5)
        ):
            cost = 1.03 + extra_cost + mismatch_cost + 0.3 * (not is_name_or_size) + 0.3 * is_store
            yield context.create_replacement_edit(
                cost, FaultCategory.VARIABLE, node, "{}", new_source
            )
    parent = context.parent_by_node[node]
    is_term = isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Add | ast.Sub)
    if not is_store and not is_number and context.can_have_type(node, *SCALAR_TYPES):
        literals = ("1", "-1", "2") if is_term else ("0", "1", "-1", "2")
        yield from (
            context.create_replacement_edit(1.6, FaultCategory.VARIABLE, node, literal)
            for literal in literals
        )
    if (
        isinstance(node, ast.Name)
        and (function := context.find_outermost_function(node))
        and not (is_store and context.list_enclosing_loops(node))
        and function.args.args
        and function.args.args[0].arg == "self"
    ):
        yield context.create_replacement_edit(1, FaultCategory.VARIABLE, node, "self.{}")
    # The intended assignment target may be a variable that is read later and is not bound yet.
    if isinstance(node, ast.Name) and is_store:
        read_names = {
            other_node.id
            for other_node in context.nodes
            if isinstance(other_node, ast.Name) and context.is_value_expression(other_node)
        }
        for name in sorted(
            read_names - find_available_expressions(context, node).keys() - {source}
        ):
            yield context.create_replacement_edit(1.25, FaultCategory.VARIABLE, node, "{}", name)


def _generate_variable_reuse_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that replace the call or operation `node` with a variable of matching type."""
    if (
        isinstance(node, ast.Call | ast.BinOp)
        and context.is_value_expression(node)
        and not _is_size_expression(node)
    ):
        is_loop_iterable = getattr(context.parent_by_node[node], "iter", None) is node
        for variable in context.list_bound_variables(node):
            if (
                context.get_observed_types(node)
                and _compute_type_mismatch_cost(
                    context.get_observed_types(node), context.get_observed_types(variable)
                )
                <= 0.15 * is_loop_iterable
            ):
                yield context.create_replacement_edit(
                    1.8, FaultCategory.VARIABLE, node, "{}", variable.id
                )


def _generate_spelling_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that replace a string literal or an untraced name with a close match."""
    match node:
        case ast.Constant(value=str(string)):
            literals = (
                other_node.value
                for other_node in context.nodes
                if isinstance(other_node, ast.Constant) and type(other_node.value) is str
            )
            other_strings = sorted({*context.field_names, *literals} - {string})
            for new_string in difflib.get_close_matches(string, other_strings, 6, 0.3):
                yield context.create_replacement_edit(
                    1, FaultCategory.NAME, node, "{}", repr(new_string)
                )
        case ast.Name(id=name, ctx=ast.Load()) if (
            not context.traces_by_node.get(node) and context.traces_by_node
        ):
            other_names = [
                global_name
                for global_name in (*context.function_names, *context.alias_by_module.values())
                if global_name != name
            ]
            for new_name in difflib.get_close_matches(name, other_names, 2, 0.6):
                yield context.create_edit(
                    1.1, FaultCategory.NAME, (*context.get_span(node), new_name)
                )


EDIT_GENERATORS = (
    _generate_variable_edits,
    _generate_variable_reuse_edits,
    _generate_spelling_edits,
)
