"""Generates edits that add, remove or move parentheses, including the parentheses of a call."""

import ast
import itertools
import re
from collections.abc import Iterator
from typing import Any

from grader.diagnosis.edits.code import EditContext
from grader.diagnosis.edits.edit import EditIterator, FaultCategory, SourceEdit

_OPERATOR_NODE_TYPES = (ast.BinOp, ast.Compare, ast.BoolOp, ast.UnaryOp)
_MAX_OPERAND_COUNT = 9
_BOOLEAN_CONSUMER_PATTERN = re.compile(r"any|all|sum|mean|where|nonzero|int|^\(\)$")
SourceSpan = tuple[int, int]


def _get_parenthesized_span(context: EditContext, node: Any) -> SourceSpan:
    """Return the span of `node`, including any grouping parentheses around it."""
    start, end = context.get_span(node)
    min_start, max_end = (
        context.get_span(parent)
        if isinstance(parent := context.parent_by_node[node], _OPERATOR_NODE_TYPES)
        else (start, end)
    )
    source = context.source
    while source[min_start:start].rstrip().endswith("(") and (
        source[end:max_end].lstrip().startswith(")")
    ):
        start, end = source.rindex("(", 0, start), source.index(")", end) + 1
    return start, end


def _iter_chain_operands(context: EditContext, node: Any) -> Iterator[tuple[Any, SourceSpan]]:
    """Yield each operand of `node` with its span, flattening unparenthesized operations."""
    for child in (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)):
        span = (
            _get_parenthesized_span(context, child)
            if child in context.parent_by_node
            else context.get_span(child)
        )
        if isinstance(child, _OPERATOR_NODE_TYPES) and span == context.get_span(child):
            yield from _iter_chain_operands(context, child)
        else:
            yield child, span


def _generate_regrouping_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that add, remove or move parentheses in the operator chain rooted at `node`."""
    if not isinstance(node, _OPERATOR_NODE_TYPES):
        return
    if isinstance(context.parent_by_node[node], _OPERATOR_NODE_TYPES) and (
        _get_parenthesized_span(context, node) == context.get_span(node)
    ):
        return  # `node` is part of a longer operator chain.
    operands = list(_iter_chain_operands(context, node))[:_MAX_OPERAND_COUNT]
    operation_spans = {
        context.get_span(descendant)
        for descendant in ast.walk(node)
        if isinstance(descendant, _OPERATOR_NODE_TYPES)
    }
    starts = sorted({context.get_span(node)[0], *(start for _, (start, _) in operands)})
    for start, (_, (last_operand_start, end)) in itertools.product(starts, operands):
        if start < last_operand_start and (start, end) not in operation_spans:
            yield context.create_edit(
                1, FaultCategory.PARENTHESES, (start, start, "("), (end, end, ")")
            )
    for operand, (start, end) in operands:
        earlier_starts = [offset for offset in starts if offset < start]
        later_ends = [offset for _, (_, offset) in operands if offset > end]
        if (start, end) != context.get_span(operand):
            yield context.create_edit(
                1, FaultCategory.PARENTHESES, (start, start + 1, ""), (end - 1, end, "")
            )
            yield from _generate_widening_edits(
                context, (start, start + 1), (end - 1, end), earlier_starts, later_ends
            )
            yield from _generate_narrowing_edits(
                context, (start, start + 1), (end - 1, end), operand
            )
        for prefix_span, suffix_span, _ in _iter_operand_delimiters(context, operand):
            yield from _generate_widening_edits(
                context, prefix_span, suffix_span, earlier_starts, later_ends
            )


def _iter_operand_delimiters(
    context: EditContext, node: Any
) -> Iterator[tuple[SourceSpan, SourceSpan, Any]]:
    """Yield (prefix span, suffix span, x) if `node` has the form `f(x)`, `x.sum()` or `x.T`."""
    start, end = context.get_span(node)
    if isinstance(node, ast.Call) and node.args and not isinstance(node.args[0], ast.GeneratorExp):
        argument_start, argument_end = context.get_span(node.args[0])
        prefix_end = context.find_arguments_offset(node)
        if not context.source[prefix_end:argument_start].strip():
            yield (start, prefix_end), (argument_end, end), node.args[0]
    attribute = node.func if isinstance(node, ast.Call) else node
    if isinstance(attribute, ast.Attribute) and context.is_value_expression(attribute.value):
        dot_offset = context.source.rindex(".", 0, context.get_span(attribute)[1])
        if context.get_span(attribute.value)[0] == start:
            yield (start, start), (dot_offset, end), attribute.value
        else:
            yield (
                (start, start + 1),
                (context.source.rindex(")", 0, dot_offset), end),
                attribute.value,
            )


def _get_delimiter_texts(
    context: EditContext, prefix_span: SourceSpan, suffix_span: SourceSpan
) -> tuple[str, str]:
    """Return the text of both spans, with parentheses added if `prefix_span` is empty."""
    prefix, suffix = context.source[slice(*prefix_span)], context.source[slice(*suffix_span)]
    return (prefix, suffix) if prefix else ("(", ")" + suffix)


def _generate_widening_edits(
    context: EditContext,
    prefix_span: SourceSpan,
    suffix_span: SourceSpan,
    earlier_starts: list[int],
    later_ends: list[int],
) -> Iterator[SourceEdit]:
    """Yield edits that move a pair of delimiters out to `earlier_starts` and `later_ends`."""
    prefix, suffix = _get_delimiter_texts(context, prefix_span, suffix_span)
    for start, end in itertools.product(
        [prefix_span[0], *earlier_starts], [suffix_span[1], *later_ends]
    ):
        if (start, end) != (prefix_span[0], suffix_span[1]):
            enclosed_source = (
                context.source[start : prefix_span[0]]
                + context.source[prefix_span[1] : suffix_span[0]]
                + context.source[suffix_span[1] : end]
            )
            is_unlikely = (start != prefix_span[0] and end != suffix_span[1]) or (
                not {"<", ">", "="}.isdisjoint(enclosed_source)
                and not _BOOLEAN_CONSUMER_PATTERN.search(prefix + suffix)
            )
            yield context.create_edit(
                1.5 if is_unlikely else 1.01,
                FaultCategory.PARENTHESES,
                (start, end, prefix + enclosed_source + suffix),
            )


def _generate_narrowing_edits(
    context: EditContext, prefix_span: SourceSpan, suffix_span: SourceSpan, enclosed_node: Any
) -> Iterator[SourceEdit]:
    """Yield edits that move one delimiter inward, to an operand boundary of `enclosed_node`."""
    if not isinstance(enclosed_node, _OPERATOR_NODE_TYPES):
        return
    prefix, suffix = _get_delimiter_texts(context, prefix_span, suffix_span)
    operands = list(_iter_chain_operands(context, enclosed_node))[:_MAX_OPERAND_COUNT]
    node_start, node_end = context.get_span(enclosed_node)
    spans = [
        *((node_start, end) for _, (_, end) in operands),
        *((start, node_end) for _, (start, _) in operands),
    ]
    for start, end in (span for span in spans if span != (node_start, node_end)):
        replacement = (
            context.source[node_start:start]
            + prefix
            + context.source[start:end]
            + suffix
            + context.source[end:node_end]
        )
        yield context.create_edit(
            1, FaultCategory.PARENTHESES, (prefix_span[0], suffix_span[1], replacement)
        )


def _generate_call_nesting_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that narrow the call `node` or swap it with a nested call, as in abs(sum(x))."""
    for prefix_span, suffix_span, operand in (
        _iter_operand_delimiters(context, node) if context.is_value_expression(node) else ()
    ):
        yield from _generate_narrowing_edits(context, prefix_span, suffix_span, operand)
        for inner_prefix_span, inner_suffix_span, inner_operand in _iter_operand_delimiters(
            context, operand
        ):
            inner_prefix, inner_suffix = _get_delimiter_texts(
                context, inner_prefix_span, inner_suffix_span
            )
            prefix, suffix = _get_delimiter_texts(context, prefix_span, suffix_span)
            replacement = (
                inner_prefix + prefix + context.get_source(inner_operand) + suffix + inner_suffix
            )
            yield context.create_edit(
                1.1, FaultCategory.ORDER, (*context.get_span(node), replacement)
            )


EDIT_GENERATORS = (_generate_regrouping_edits, _generate_call_nesting_edits)
