"""Generates edits that reindent, move, delete or insert a statement, or change its keyword."""

import ast
import itertools
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from grader.diagnosis.edits.code import LOOP_NODE_TYPES, SEQUENCE_TYPES, EditContext
from grader.diagnosis.edits.edit import EditIterator, FaultCategory, SourceEdit

_COMPOUND_NODE_TYPES = (*LOOP_NODE_TYPES, ast.If, ast.With)
_JUMP_NODE_TYPES = (ast.Return, ast.Break, ast.Continue, ast.Raise)
_ARGUMENT_CONVERSION_TEMPLATES = [
    (1.6, "{}.copy()"),
    (1.7, "np.ravel({})"),
    (1.7, "np.array({}, float)"),
    (1.9, "{0} / np.linalg.norm({0})"),
]
_INITIAL_VALUES_BY_TYPE = {"int": ["0"], "float": ["0"], "bool": ["True", "False"], "list": ["[]"]}


def _get_enclosing_block(context: EditContext, node: Any) -> list[Any]:
    """Return the statements of the block that contains `node`, excluding docstrings."""
    parent = context.parent_by_node[node]
    blocks = (getattr(parent, field, []) for field in ("body", "orelse", "finalbody"))
    return [
        statement
        for statement in next(block for block in blocks if node in block)
        if statement in context.parent_by_node
    ]


def _get_indentation(context: EditContext, node: Any) -> str:
    line: str = context.source_lines[node.lineno - 1]
    return line[: len(line) - len(line.lstrip())]


def _is_first_on_line(context: EditContext, node: Any) -> bool:
    return len(_get_indentation(context, node)) == node.col_offset and not _is_elif(context, node)


def _is_elif(context: EditContext, node: Any) -> bool:
    return isinstance(node, ast.If) and context.get_source(node).startswith("elif")


def _build_placeholder(context: EditContext, statements: list[Any]) -> str:
    """Return a `pass` line if removing `statements` would leave their block empty, else ""."""
    is_entire_block = len(_get_enclosing_block(context, statements[0])) == len(statements)
    return f"\n{_get_indentation(context, statements[0])}pass" if is_entire_block else ""


def _create_move_edit(
    context: EditContext,
    cost: float,
    category: FaultCategory,
    statements: list[Any],
    anchor: Any,
    is_after: bool = True,
) -> SourceEdit | None:
    """Return an edit that moves `statements` after or before `anchor`, at the same indentation.

    Return None if `statements` do not start a line, or if a `return` would move into a loop body.
    """
    has_return = any(isinstance(statement, ast.Return) for statement in statements)
    if not _is_first_on_line(context, statements[0]) or (
        has_return and isinstance(context.parent_by_node[anchor], LOOP_NODE_TYPES)
    ):
        return None
    # An unconditional `return` in a loop body is never intended.
    cost -= 0.2 * (
        has_return and isinstance(context.parent_by_node[statements[0]], LOOP_NODE_TYPES)
    )
    start, end = context.get_line_span(statements[0], statements[-1])
    moved_source = textwrap.indent(
        textwrap.dedent(context.source[start:end]), _get_indentation(context, anchor)
    )
    anchor_start, anchor_end = context.get_line_span(anchor, anchor)
    placeholder = _build_placeholder(context, statements)
    offset = anchor_end if is_after else anchor_start - 1
    return SourceEdit(
        cost + 0.6 * bool(placeholder),
        category,
        statements[0].lineno,
        ((start - 1, end, placeholder), (offset, offset, f"\n{moved_source}")),
    )


def _iter_last_nested_statements(node: Any) -> Iterator[Any]:
    """Yield the last statement of the last block of `node`, and recurse into that statement."""
    while isinstance(node, _COMPOUND_NODE_TYPES):
        node = (getattr(node, "orelse", None) or node.body)[-1]
        yield node


def _generate_move_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that move `node` out of a block, into a block, or within its own block."""
    block = _get_enclosing_block(context, node)
    index = block.index(node)
    compound_ancestors = itertools.takewhile(
        lambda ancestor: isinstance(ancestor, _COMPOUND_NODE_TYPES), context.iter_ancestors(node)
    )
    for depth, ancestor in enumerate(
        ancestor for ancestor in compound_ancestors if not _is_elif(context, ancestor)
    ):
        is_last_block = (
            context.get_line_span(ancestor, ancestor)[1]
            == context.get_line_span(node, block[-1])[1]
        )
        category, cost = (
            (FaultCategory.INDENTATION, 1 + 0.2 * depth)
            if is_last_block
            else (FaultCategory.STATEMENT_POSITION, 1.5)
        )
        yield _create_move_edit(
            context, cost + 0.1 * (node is not block[-1]), category, block[index:], ancestor
        )
        if node is not block[-1]:
            yield _create_move_edit(
                context, 1.5, FaultCategory.STATEMENT_POSITION, [node], ancestor
            )
        yield _create_move_edit(
            context,
            1.1 + 0.2 * depth + 0.2 * bool(index),
            FaultCategory.STATEMENT_POSITION,
            [node],
            ancestor,
            is_after=False,
        )
    for statement_count in range(1, min(4, len(block) - index) + 1) if index else ():
        for depth, nested_statement in enumerate(_iter_last_nested_statements(block[index - 1])):
            yield _create_move_edit(
                context,
                0.9 + 0.1 * statement_count + 0.1 * depth,
                FaultCategory.INDENTATION,
                block[index : index + statement_count],
                nested_statement,
            )
    for later_statement in block[index + 1 :] if not isinstance(node, _COMPOUND_NODE_TYPES) else ():
        if isinstance(later_statement, LOOP_NODE_TYPES):
            yield _create_move_edit(
                context,
                1.2,
                FaultCategory.STATEMENT_POSITION,
                [node],
                later_statement.body[0],
                is_after=False,
            )
            yield _create_move_edit(
                context, 1.5, FaultCategory.STATEMENT_POSITION, [node], later_statement.body[-1]
            )
    for distance, sibling in enumerate(block[index + 1 : index + 7]):
        yield _create_move_edit(
            context, 1.2 + 0.05 * distance, FaultCategory.STATEMENT_POSITION, [node], sibling
        )
    for distance, sibling in enumerate(block[:index][::-1][1:6]):
        yield _create_move_edit(
            context,
            1.25 + 0.05 * distance,
            FaultCategory.STATEMENT_POSITION,
            [node],
            sibling,
            is_after=False,
        )


def _generate_keyword_edits(context: EditContext, node: Any) -> EditIterator:
    start, block = context.get_span(node)[0], _get_enclosing_block(context, node)
    keyword_match = re.match(r"\w*", context.get_source(node))
    assert keyword_match

    def replace_keyword(cost: float, replacement: str) -> SourceEdit:
        return context.create_edit(
            cost, FaultCategory.KEYWORD, (start, start + len(keyword_match[0]), replacement)
        )

    match node:
        case ast.Break() | ast.Continue():
            yield replace_keyword(1, "continue" if isinstance(node, ast.Break) else "break")
        case ast.Pass() if context.list_enclosing_loops(node):
            yield from (replace_keyword(1.1, keyword) for keyword in ("continue", "break"))
        case ast.While():
            yield replace_keyword(1.2, "if")
        case ast.If() if _is_elif(context, node):
            yield replace_keyword(1.1, "if")
            if not node.orelse:
                yield context.create_edit(
                    1.2, FaultCategory.CONDITION, (start, context.get_span(node.test)[1], "else")
                )
        case ast.If():
            yield replace_keyword(1.2, "while")
            if block.index(node) and isinstance(block[block.index(node) - 1], ast.If):
                yield replace_keyword(1, "elif")
        case ast.Return(value=value):
            if value:
                yield from (replace_keyword(1.1, keyword) for keyword in ("raise", "yield"))
            for keyword in ("break", "continue") if context.list_enclosing_loops(node) else ():
                yield context.create_replacement_edit(1.3, FaultCategory.KEYWORD, node, keyword)
            if not value:
                yield from (
                    replace_keyword(1.1, f"return {variable.id}")
                    for variable in context.list_bound_variables(node)
                )
    is_conditional = isinstance(context.parent_by_node[node], ast.If)
    if is_conditional and isinstance(node, ast.Expr | ast.Return | ast.Pass):
        yield context.create_replacement_edit(1.5, FaultCategory.KEYWORD, node, "raise ValueError")


def _generate_discarded_result_edits(context: EditContext, node: Any) -> EditIterator:
    match node:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=[*_, last_argument])):
            yield context.create_replacement_edit(
                1, FaultCategory.DISCARDED_RESULT, node, "return {}", last_argument
            )
        case ast.Expr(value=value):
            for keyword in "return", "assert", "raise":
                yield context.create_replacement_edit(
                    1, FaultCategory.DISCARDED_RESULT, node, f"{keyword} {{}}", value
                )
            used_names = {child.id for child in ast.walk(value) if isinstance(child, ast.Name)}
            targets = [
                variable.id
                for variable in context.list_bound_variables(node)
                if variable.id in used_names
            ]
            for target in [*targets, *map(", ".join, itertools.permutations(targets[:6], 2))]:
                yield context.create_replacement_edit(
                    1, FaultCategory.DISCARDED_RESULT, node, "{} = {}", target, value
                )
        case ast.Assign(value=ast.Call() as value):  # as in `a = a.append(b)`
            yield context.create_replacement_edit(
                1.2, FaultCategory.EXTRA_EXPRESSION, node, "{}", value
            )
        case ast.Assert(test=ast.Tuple(elts=[condition, _])):
            yield context.create_replacement_edit(
                1, FaultCategory.PARENTHESES, node, "assert {}", condition
            )


def _generate_deletion_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that delete the statement `node`, or make its `if` condition constant."""
    if not context.is_executed(node) and not isinstance(node, _JUMP_NODE_TYPES):
        return
    if _is_first_on_line(context, node):
        start, end = context.get_line_span(node, node)
        placeholder = _build_placeholder(context, [node])
        yield SourceEdit(
            1.25 + 0.1 * isinstance(node, _COMPOUND_NODE_TYPES) + 0.6 * bool(placeholder),
            FaultCategory.EXTRA_STATEMENT,
            node.lineno,
            ((start - 1, end, placeholder),),
        )
    if isinstance(node, ast.If):
        yield from (
            context.create_replacement_edit(1.5, FaultCategory.CONDITION, node.test, literal)
            for literal in ("True", "False")
        )


def _generate_insertion_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that insert a statement next to `node`.

    A statement is inserted before a jump or a loop, and after the last statement of a block. An
    argument conversion is inserted before the first statement of a function.
    """
    block, function = _get_enclosing_block(context, node), context.find_outermost_function(node)
    if function is None or not _is_first_on_line(context, node):
        return
    indentation = _get_indentation(context, node)
    start, end = context.get_line_span(node, node)
    can_insert_before = isinstance(node, (*_JUMP_NODE_TYPES, *LOOP_NODE_TYPES))
    can_insert_after = node is block[-1] and not isinstance(node, _JUMP_NODE_TYPES)
    for offset in [start - 1] * can_insert_before + [end] * can_insert_after:
        for cost, source in _iter_insertable_statements(context, node, is_block_end=offset == end):
            yield SourceEdit(
                cost,
                FaultCategory.MISSING_STATEMENT,
                node.end_lineno if offset == end else node.lineno,
                ((offset, offset, f"\n{indentation}{source}"),),
                is_addition=True,
            )
    if node is block[0] and context.parent_by_node[node] is function:
        for name in (
            variable.id
            for variable in context.list_bound_variables(node)
            if context.can_have_type(variable, *SEQUENCE_TYPES, "dict")
        ):
            for cost, template in _ARGUMENT_CONVERSION_TEMPLATES:
                if aliased_template := context.substitute_numpy_alias(template):
                    conversion = f"\n{indentation}{name} = {aliased_template.format(name)}"
                    yield SourceEdit(
                        cost,
                        FaultCategory.MISSING_STATEMENT,
                        node.lineno,
                        ((start - 1, start - 1, conversion),),
                        is_addition=True,
                    )


def _generate_mutable_default_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that copy a parameter whose list or dict default is shared by all calls."""
    parent = context.parent_by_node[node]
    if isinstance(parent, ast.FunctionDef) and node is _get_enclosing_block(context, node)[0]:
        offset = context.get_line_span(node, node)[0] - 1
        for parameter, default in zip(
            parent.args.args[::-1], parent.args.defaults[::-1], strict=False
        ):
            if isinstance(default, ast.List | ast.Dict) and _is_first_on_line(context, node):
                source = (
                    f"\n{_get_indentation(context, node)}{parameter.arg} = {parameter.arg}.copy()"
                )
                yield SourceEdit(
                    0.9, FaultCategory.MUTABLE_DEFAULT, default.lineno, ((offset, offset, source),)
                )


def _iter_insertable_statements(
    context: EditContext, node: Any, is_block_end: bool
) -> Iterator[tuple[float, str]]:
    """Yield (cost, source) for each statement that could be inserted next to `node`.

    The insertion point is after `node` if `is_block_end`, and before `node` otherwise.
    """
    function, loops = context.find_outermost_function(node), context.list_enclosing_loops(node)
    variable_by_name = {variable.id: variable for variable in context.list_bound_variables(node)}
    if is_block_end:
        variable_by_name |= {
            child.id: child
            for child in ast.walk(node)
            if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)
        }
    assigned_names = {
        other_node.id
        for other_node in context.nodes
        if isinstance(other_node, ast.Name) and isinstance(other_node.ctx, ast.Store)
    }
    if (
        is_block_end
        and context.parent_by_node[node] is function
        and not isinstance(node, ast.Return)
    ):
        yield from ((1.2, f"return {value}") for value in [*variable_by_name, "True", "False"])
    if is_block_end and loops:
        yield from ((1.6, keyword) for keyword in ("break", "continue"))
    for name, variable in variable_by_name.items():
        observed_types = context.get_observed_types(variable)
        if name in assigned_names and loops:
            if context.can_have_type(variable, "int"):
                yield 1.6, f"{name} += 1"
            yield from (
                (1.8, f"{name} = {value}")
                for type_name in sorted(observed_types)
                for value in _INITIAL_VALUES_BY_TYPE.get(type_name, ())
            )
        for other_name, other_variable in variable_by_name.items() if loops or is_block_end else ():
            if other_name != name and observed_types & context.get_observed_types(other_variable):
                yield 2, f"{name} = {other_name}"
        if "list" in observed_types:
            yield from (
                (2.1, f"{name}.append({other_name})")
                for other_name in variable_by_name
                if other_name != name
            )
    # A one-line statement that occurs elsewhere in the function may be required here too.
    for statement in context.nodes:
        if (
            isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr)
            and statement.lineno == statement.end_lineno
            and context.find_outermost_function(statement) is function
        ):
            yield 1.7, context.get_source(statement)


EDIT_GENERATORS = (
    _generate_move_edits,
    _generate_keyword_edits,
    _generate_discarded_result_edits,
    _generate_deletion_edits,
    _generate_insertion_edits,
    _generate_mutable_default_edits,
)
