"""Generates edits that replace an operator or a constant, or remove or swap operands."""

import ast
import itertools
from typing import Any

from grader.diagnosis.edits.code import ARRAY_TYPES, SEQUENCE_TYPES, EditContext
from grader.diagnosis.edits.edit import (
    CLOSE_PARENTHESIS_MARKER,
    OPEN_PARENTHESIS_MARKER,
    EditIterator,
    FaultCategory,
    Splice,
)

SYMBOL_BY_OPERATOR: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.MatMult: "@",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.And: "and",
    ast.Or: "or",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}
# Two comma-separated lists of replacements for each operator. The first list is also used to
# create mutants.
_REPLACEMENTS_BY_SYMBOL = {
    "+": ("-", "*,/"),
    "-": ("+", "*,/"),
    "*": ("/,+", "@,**,-"),
    "/": ("*", "//,-"),
    "//": ("", "/,%"),
    "%": ("", "//,/"),
    "**": ("*", ""),
    "@": ("*", ""),
    "^": ("", "**"),
    "&": ("|", ""),
    "|": ("", "&"),
    "and": ("or", ""),
    "or": ("and", ""),
    "<": ("<=,>", ">=,!=,=="),
    "<=": ("<,>=", ">,!=,=="),
    ">": (">=,<", "<=,!=,=="),
    ">=": (">,<=", "<,!=,=="),
    "==": ("!=", "<=,>=,<,>"),
    "!=": ("==", "<,>,<=,>="),
    "is": ("", "==,is not"),
    "is not": ("", "!=,is"),
    "in": ("", "not in"),
    "not in": ("", "in"),
}
_ACCUMULATION_TEMPLATES = [
    (1.2, "{} and {}"),
    (1.2, "{} or {}"),
    (1.4, "max({}, {})"),
    (1.4, "min({}, {})"),
]
_EPSILON_LITERALS = ("1e-12", "1e-9", "1e-6")


def _generate_operator_replacements(
    context: EditContext, left: Any, operator: ast.AST, right: Any, category: FaultCategory
) -> EditIterator:
    """Yield an edit for each replacement of `operator` between the operands `left` and `right`."""
    symbol = SYMBOL_BY_OPERATOR[type(operator)]
    start, end = context.find_operator_span(left, right, symbol)
    mutation_symbols, other_symbols = (
        list(filter(None, symbols.split(",")))
        for symbols in _REPLACEMENTS_BY_SYMBOL.get(symbol, ("", ""))
    )
    for new_symbol in mutation_symbols + other_symbols:
        if new_symbol != "@" or (
            context.can_have_type(left, *SEQUENCE_TYPES)
            and context.can_have_type(right, *SEQUENCE_TYPES)
        ):
            cost = 1 if new_symbol in mutation_symbols or new_symbol in ("@", "**", "/") else 1.08
            if (
                isinstance(context.parent_by_node.get(context.parent_by_node[left]), ast.While)
                and new_symbol[0] != symbol[0]
            ):
                cost += 0.2  # Such a change to a `while` condition usually only disables the loop.
            yield context.create_edit(
                cost,
                FaultCategory.SIGN if {symbol, new_symbol} == {"+", "-"} else category,
                (start, end, new_symbol),
                is_mutation=new_symbol in mutation_symbols,
            )


def _generate_binary_operator_edits(context: EditContext, node: Any) -> EditIterator:
    match node:
        case ast.BinOp(left=left, op=operator, right=right):
            yield from _generate_operator_replacements(
                context, left, operator, right, FaultCategory.OPERATOR
            )
            for remaining_operand, removed_operand in (left, right), (right, left):
                is_one = isinstance(removed_operand, ast.Constant) and removed_operand.value == 1
                category = (
                    FaultCategory.OFF_BY_ONE
                    if is_one and isinstance(operator, ast.Add | ast.Sub)
                    else FaultCategory.EXTRA_EXPRESSION
                )
                yield context.create_replacement_edit(
                    1.1, category, node, "{}", remaining_operand, is_mutation=True
                )
            if not isinstance(operator, ast.Mult) and (
                not isinstance(operator, ast.Add) or context.can_have_type(node, "list", "str")
            ):
                yield context.create_swap_edit(
                    1.7 if context.get_source(left).startswith("-") else 1.05, left, right
                )
            if isinstance(operator, ast.Mult | ast.MatMult) and all(
                context.can_have_type(operand, *ARRAY_TYPES) for operand in (left, right)
            ):
                yield context.create_replacement_edit(
                    1.3, FaultCategory.OPERATOR, node, "np.outer({}, {})", left, right
                )
                yield context.create_replacement_edit(
                    1.3, FaultCategory.ORDER, node, "{} @ {}", right, left
                )
            if isinstance(operator, ast.BitXor):
                yield context.create_replacement_edit(
                    1.1, FaultCategory.OPERATOR, node, "{} ** {}", left, right
                )
            if isinstance(operator, ast.Pow):
                yield context.create_replacement_edit(
                    1.4, FaultCategory.FUNCTION, node, "abs({})", left
                )
            if isinstance(operator, ast.Pow | ast.Div) and context.can_have_type(node, "matrix"):
                yield from (
                    context.create_replacement_edit(
                        1.2, FaultCategory.OPERATOR, node, "np.linalg.inv({})", operand
                    )
                    for operand in (left, right)
                )
            if isinstance(operator, ast.Div) and context.can_have_type(right, "matrix"):
                yield context.create_replacement_edit(
                    1.2, FaultCategory.OPERATOR, node, "np.linalg.solve({}, {})", right, left
                )
            if (
                isinstance(operator, ast.Mult)
                and isinstance(left, ast.List)
                and len(left.elts) == 1
            ):
                yield context.create_replacement_edit(
                    1.1, FaultCategory.COPY, node, "[{} for _ in range({})]", *left.elts, right
                )
        case ast.BoolOp(op=operator, values=operands):
            for left, right in itertools.pairwise(operands):
                yield from _generate_operator_replacements(
                    context, left, operator, right, FaultCategory.OPERATOR
                )
            symbol = SYMBOL_BY_OPERATOR[type(operator)]
            for removed_operand in operands:
                remaining_operands = [
                    operand for operand in operands if operand is not removed_operand
                ]
                yield context.create_replacement_edit(
                    1.2,
                    FaultCategory.EXTRA_EXPRESSION,
                    node,
                    f" {symbol} ".join(["{}"] * len(remaining_operands)),
                    *remaining_operands,
                )
            bitwise_template = (" & " if symbol == "and" else " | ").join(["{}"] * len(operands))
            yield context.create_replacement_edit(
                1.1, FaultCategory.OPERATOR, node, bitwise_template, *operands
            )
            # Replace `x == a or b` with `x == a or x == b`.
            if isinstance(comparison := operands[0], ast.Compare) and len(operands) == 2:
                prefix = context.source[
                    context.get_span(comparison)[0] : context.get_span(comparison.comparators[0])[0]
                ]
                yield context.create_replacement_edit(
                    1.1, FaultCategory.CONDITION, operands[1], "{}{}", prefix, operands[1]
                )


def _generate_comparison_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that replace an operator of the comparison `node`, or add a float tolerance."""
    if not isinstance(node, ast.Compare):
        return
    operands = [node.left, *node.comparators]
    for left, operator, right in zip(operands, node.ops, operands[1:], strict=False):
        yield from _generate_operator_replacements(
            context, left, operator, right, FaultCategory.COMPARISON
        )
    left, right = operands[:2]
    if len(operands) == 2 and context.can_have_type(left, "float", *ARRAY_TYPES):
        for epsilon in _EPSILON_LITERALS:
            if isinstance(node.ops[0], ast.Eq | ast.NotEq):
                symbol = "<=" if isinstance(node.ops[0], ast.Eq) else ">"
                template = f"abs({{}} - {{}}) {symbol} {epsilon}"
                yield context.create_replacement_edit(
                    1.8, FaultCategory.COMPARISON, node, template, left, right
                )
            elif isinstance(right, ast.Constant) and right.value == 0:
                yield context.create_replacement_edit(
                    0.95, FaultCategory.COMPARISON, right, epsilon
                )


def _generate_expression_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits of a unary operation, conditional expression, tuple, list or condition."""
    match node:
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            yield context.create_replacement_edit(
                1, FaultCategory.SIGN, node, "{}", operand, is_mutation=True
            )
        case ast.UnaryOp(op=operator, operand=operand):
            yield context.create_replacement_edit(1, FaultCategory.CONDITION, node, "{}", operand)
            template = "~{}" if isinstance(operator, ast.Not) else "not {}"
            yield context.create_replacement_edit(
                1.2, FaultCategory.OPERATOR, node, template, operand
            )
        case ast.IfExp(body=body, orelse=orelse):
            yield context.create_swap_edit(1.1, body, orelse)
            yield from (
                context.create_replacement_edit(
                    1.4, FaultCategory.EXTRA_EXPRESSION, node, "{}", branch
                )
                for branch in (body, orelse)
            )
        case ast.Tuple(elts=elements) | ast.List(elts=elements) if len(elements) <= 8:
            yield from (
                context.create_swap_edit(1.1, *pair) for pair in itertools.combinations(elements, 2)
            )
            if context.is_value_expression(node) and (
                isinstance(context.parent_by_node[node], ast.Return) or not elements
            ):
                # A return value may lack an element, or an empty list may lack an initial value.
                for variable in context.list_bound_variables(node):
                    yield context.create_edit(
                        1.25,
                        FaultCategory.MISSING_TERM,
                        *_build_append_splices(context, node, variable.id),
                    )
            if len(elements) == 1 and context.is_value_expression(node):
                yield context.create_replacement_edit(
                    1.3, FaultCategory.EXTRA_EXPRESSION, node, "[]"
                )
                yield context.create_replacement_edit(
                    1.3, FaultCategory.SHAPE, node, "{}", elements[0]
                )
    is_condition = getattr(context.parent_by_node[node], "test", None) is node
    if is_condition and not isinstance(node, ast.UnaryOp):
        yield context.create_replacement_edit(1.3, FaultCategory.CONDITION, node, "not {}")
    if is_condition and not isinstance(node, ast.Compare | ast.BoolOp):
        value = node.operand if isinstance(node, ast.UnaryOp) else node
        for template in "{} is None", "{} is not None", "len({}) == 0", "len({}) > 0":
            yield context.create_replacement_edit(
                1.2, FaultCategory.CONDITION, node, template, value
            )


def _build_append_splices(context: EditContext, node: Any, element_source: str) -> list[Splice]:
    """Return the splices that append `element_source` to the list or tuple literal `node`."""
    offset = context.get_span(node.elts[-1])[1] if node.elts else context.get_span(node)[0] + 1
    return [(offset, offset, f", {element_source}" if node.elts else element_source)]


def _generate_constant_edits(context: EditContext, node: Any) -> EditIterator:
    match node:
        case ast.Constant(value=bool(boolean)):
            cost = 1.1 if isinstance(context.parent_by_node[node], ast.keyword) else 1
            yield context.create_replacement_edit(
                cost, FaultCategory.CONSTANT, node, str(not boolean), is_mutation=True
            )
        case ast.Constant(value=int(number) | float(number)):
            category = _classify_increment_fault(context, node)
            for new_number, is_mutation in (number + 1, True), (number - 1, False):
                cost = (
                    1.02
                    + _compute_constant_penalty(context, node, new_number)
                    - 0.01 * (new_number == 0)
                )
                yield context.create_replacement_edit(
                    cost, category, node, repr(new_number), is_mutation=is_mutation
                )
            cost_by_number = {0: 1.2, 1: 1.2, 2: 1.3, 0.5: 1.3, -1: 1.2, number * 2: 1.3}
            cost_by_number |= dict.fromkeys(_list_numeric_literals(context)[:6], 1.4)
            for new_number, cost in cost_by_number.items():
                if new_number not in (number, number + 1, number - 1):
                    yield context.create_replacement_edit(
                        cost + _compute_constant_penalty(context, node, new_number),
                        FaultCategory.SIGN if new_number == -number else FaultCategory.CONSTANT,
                        node,
                        repr(new_number),
                    )
            if 0 < number < 0.2:
                yield from (
                    context.create_replacement_edit(1.3, FaultCategory.CONSTANT, node, epsilon)
                    for epsilon in _EPSILON_LITERALS
                )
            # An assigned constant may be the initial value of a running minimum or maximum.
            if isinstance(context.parent_by_node[node], ast.Assign):
                yield from (
                    context.create_replacement_edit(
                        1.3, FaultCategory.CONSTANT, node, f"{sign}float('inf')"
                    )
                    for sign in ("", "-")
                )
        case ast.Attribute(attr="inf") | ast.Call(args=[ast.Constant(value="inf" | "-inf")]):
            yield context.create_replacement_edit(1.2, FaultCategory.CONSTANT, node, "0")


def _compute_constant_penalty(context: EditContext, node: Any, new_number: float) -> float:
    """Return 0.5 if replacing the constant `node` with `new_number` is implausible, else 0.

    Examples of implausible results are `x * 1`, `x + 0` and a tolerance of 1.
    """
    parent = context.parent_by_node[node]
    if isinstance(parent, ast.BinOp):
        is_product = isinstance(parent.op, ast.Mult | ast.Pow) or parent.right is node
        return 0.5 * (
            new_number
            in ((0,) if isinstance(parent.op, ast.Add | ast.Sub) else (0, 1) * is_product)
        )
    return 0.5 * (0 < node.value < 0.2 and not 0 <= new_number < 0.2)


def _classify_increment_fault(context: EditContext, node: ast.Constant) -> FaultCategory:
    """Return the category of an edit that changes the constant `node` by 1."""
    match context.parent_by_node[node]:
        case ast.keyword(arg="axis") | ast.Subscript(value=ast.Attribute(attr="shape")):
            return FaultCategory.AXIS
        case ast.Subscript() | ast.Tuple() if isinstance(node.value, int):
            return FaultCategory.AXIS
        case (
            ast.Slice() | ast.Call(func=ast.Name(id="range")) | ast.BinOp(op=ast.Add() | ast.Sub())
        ):
            return FaultCategory.OFF_BY_ONE
    return FaultCategory.CONSTANT


def _list_numeric_literals(context: EditContext) -> list[Any]:
    constants = (node.value for node in context.nodes if isinstance(node, ast.Constant))
    return list(dict.fromkeys(value for value in constants if type(value) in (int, float)))


def generate_assignment_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits of `node` if it is an assignment, or a statement with `==` instead of `=`."""
    match node:
        case ast.AugAssign(target=target, op=operator, value=value):
            yield from _generate_operator_replacements(
                context, target, operator, value, FaultCategory.OPERATOR
            )
            symbol, target_source = SYMBOL_BY_OPERATOR[type(operator)], context.get_source(target)
            yield context.create_edit(
                1,
                FaultCategory.OPERATOR,
                (*context.find_operator_span(target, value, f"{symbol}="), "="),
            )
            if context.can_have_type(target, *SEQUENCE_TYPES):
                template = f"{{0}} = {{0}} {symbol} {{1}}"
                yield context.create_replacement_edit(
                    0.9, FaultCategory.COPY, node, template, target_source, value
                )
        case ast.Assign(targets=[target], value=value) if not isinstance(target, ast.Tuple):
            start, end = context.find_operator_span(target, value, "=")
            yield from (
                context.create_edit(1.05, FaultCategory.OPERATOR, (start, end, f"{new_symbol}="))
                for new_symbol in "+-*"
            )
            # Replace `=+` with `+=`, and `=-` with `-=`.
            if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.UAdd | ast.USub):
                sign_offset, value_end = context.get_span(value)
                yield context.create_edit(
                    0.9,
                    FaultCategory.OPERATOR,
                    (
                        start,
                        sign_offset + 1,
                        f"{context.source[sign_offset]}= {OPEN_PARENTHESIS_MARKER}",
                    ),
                    (value_end, value_end, CLOSE_PARENTHESIS_MARKER),
                )
            for cost, template in (
                _ACCUMULATION_TEMPLATES if context.list_enclosing_loops(node) else ()
            ):
                if context.can_have_type(value, "bool") == ("(" not in template):
                    yield context.create_replacement_edit(
                        cost,
                        FaultCategory.OPERATOR,
                        value,
                        template,
                        context.get_source(target),
                        value,
                    )
            if isinstance(target, ast.Name) and context.can_have_type(value, *SEQUENCE_TYPES):
                yield context.create_replacement_edit(1.6, FaultCategory.COPY, target, "{}[:]")
        case ast.Assign(targets=[first_target, second_target], value=value):
            # A chained assignment binds both targets to the same object.
            yield context.create_replacement_edit(
                1,
                FaultCategory.COPY,
                node,
                "{0}, {1} = {2}, {2}",
                first_target,
                second_target,
                value,
            )
        case ast.Expr(value=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            yield context.create_edit(
                0.8, FaultCategory.OPERATOR, (*context.find_operator_span(left, right, "=="), "=")
            )


EDIT_GENERATORS = (
    _generate_binary_operator_edits,
    _generate_comparison_edits,
    _generate_expression_edits,
    _generate_constant_edits,
)
