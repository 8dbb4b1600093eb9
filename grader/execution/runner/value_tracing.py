"""Records the type and shape, but never the contents, of each value that traced code computes."""

import ast
import builtins
import numbers
from typing import Any

import numpy as np

from grader.execution.protocol import ValueTrace

_HOOK_NAME = "__note_value__"
_MAX_SAMPLES_PER_EXPRESSION = 40
_MAX_SUMMARIES_PER_EXPRESSION = 4
_MAX_TRACE_COUNT = 3000
_ELEMENT_KIND_BY_DTYPE_KIND = {"b": "b", "i": "i", "u": "i", "f": "f", "c": "f"}
_BUILTIN_TYPES = (str, list, tuple, dict, set, range, type(None))
_STRING_NODE_NAMES = ("JoinedStr", "TemplateStr")  # Names, since Python 3.12 lacks TemplateStr.
# The type name, shape, element kind, whether all elements are finite, and whether all are integral.
ValueSummary = tuple[str, tuple[int, ...], str, bool, bool]


class ValueTracer:
    def __init__(self) -> None:
        self._expression_spans: list[tuple[str, list[int]]] = []
        self._evaluation_counts: list[int] = []
        self._last_evaluation_numbers: list[int] = []
        self._value_summaries: dict[tuple[int, ValueSummary], None] = {}
        self._total_evaluation_count = 0
        setattr(builtins, _HOOK_NAME, self._record_value)

    def instrument_source(self, source_key: str, source: str, line_offset: int) -> ast.Module:
        """Parse `source` and wrap each expression in a call that records and returns its value.

        The traces are labeled with `source_key`, and line numbers are shifted by `line_offset`.
        """
        tree = ast.parse(source)
        self._instrument_children(tree, source_key)
        return ast.increment_lineno(ast.fix_missing_locations(tree), line_offset)

    def list_traces(self) -> list[ValueTrace]:
        """Return the distinct value summaries of each expression, in order of first occurrence."""
        traces, summary_counts = [], [0] * len(self._expression_spans)
        for index, (type_name, shape, dtype_kind, is_finite, is_integral) in self._value_summaries:
            summary_counts[index] += 1
            if summary_counts[index] <= _MAX_SUMMARIES_PER_EXPRESSION or not is_finite:
                source_key, span = self._expression_spans[index]
                is_late = 2 * self._last_evaluation_numbers[index] > self._total_evaluation_count
                traces.append(
                    ValueTrace(
                        source_key,
                        span,
                        type_name,
                        list(shape),
                        dtype_kind,
                        is_finite,
                        is_integral,
                        is_late,
                    )
                )
        return traces[:_MAX_TRACE_COUNT]

    def _instrument_children(self, node: ast.AST, source_key: str) -> None:
        for field, value in ast.iter_fields(node):
            if field == "func":  # A callee is not wrapped: `super()` and `locals()` need the name.
                self._instrument_children(value, source_key)
            elif isinstance(value, list):
                value[:] = [self._instrument_node(item, source_key) for item in value]
            elif field not in ("annotation", "returns", "pattern", "type_params"):
                setattr(node, field, self._instrument_node(value, source_key))

    def _instrument_node(self, node: Any, source_key: str) -> Any:
        if not isinstance(node, ast.AST) or type(node).__name__ in _STRING_NODE_NAMES:
            return node
        self._instrument_children(node, source_key)
        is_load = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if (
            not isinstance(node, ast.expr)
            or not is_load
            or isinstance(node, ast.Starred | ast.Slice)
        ):
            return node
        span = [node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0]
        index_node = ast.Constant(len(self._expression_spans))
        self._expression_spans.append((source_key, span))
        self._evaluation_counts.append(0)
        self._last_evaluation_numbers.append(0)
        return ast.copy_location(
            ast.Call(ast.Name(_HOOK_NAME, ast.Load()), [index_node, node], []), node
        )

    def _record_value(self, expression_index: int, value: Any) -> Any:
        self._total_evaluation_count = self._last_evaluation_numbers[expression_index] = (
            self._total_evaluation_count + 1
        )
        self._evaluation_counts[expression_index] += 1
        if self._evaluation_counts[expression_index] <= _MAX_SAMPLES_PER_EXPRESSION:
            self._value_summaries[expression_index, _summarize_value(value)] = None
        return value


def _summarize_value(value: Any) -> ValueSummary:
    if isinstance(value, np.ndarray | np.generic | numbers.Number):
        array = np.asarray(value)
        if kind := _ELEMENT_KIND_BY_DTYPE_KIND.get(array.dtype.kind):
            is_float = kind == "f"
            is_finite = not is_float or bool(np.isfinite(array).all())
            is_integral = not is_float or bool((array == array.round()).all())
            return "array" if array.ndim else "number", array.shape, kind, is_finite, is_integral
    type_name = next(
        (builtin.__name__ for builtin in _BUILTIN_TYPES if isinstance(value, builtin)), "other"
    )
    return type_name, (len(value),) if type(value) in (list, tuple) else (), "", True, True
