"""Defines `EditContext`, which gives edit generators a definition's source, AST and traces."""

import ast
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from grader.diagnosis.edits.edit import FaultCategory, SourceEdit, Splice, add_parenthesis_markers
from grader.execution.protocol import ValueTrace

LOOP_NODE_TYPES = (ast.For, ast.While)
_COMPREHENSION_NODE_TYPES = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NON_VALUE_NODE_TYPES = (
    ast.Slice,
    ast.Starred,
    ast.GeneratorExp,
    ast.Lambda,
    ast.Yield,
    ast.JoinedStr,
)
SCALAR_TYPES = ("int", "float")
ARRAY_TYPES = ("vector", "matrix")
NUMERIC_TYPES = (*SCALAR_TYPES, *ARRAY_TYPES)
SEQUENCE_TYPES = (*ARRAY_TYPES, "list", "tuple")


class EditContext:
    """The source, AST and value traces of one top-level definition, with edit factory methods.

    After `record_traces`, the generators yield only edits that are compatible with the traced
    types, and edit only the expressions of statements that every failing call executed.
    """

    def __init__(
        self,
        source: str,
        alias_by_module: Mapping[str, str] | None = None,
        function_names: Sequence[str] = (),
        field_names: Sequence[str] = (),
    ) -> None:
        self.source, self.tree = source, ast.parse(source)
        self.source_lines = source.split("\n")
        self.alias_by_module, self.function_names = alias_by_module or {}, function_names
        self.field_names = field_names  # the keys in the case's inputs and expected value
        self._line_offsets = [0, *itertools.accumulate(len(line) + 1 for line in self.source_lines)]
        self.parent_by_node: dict[Any, Any] = {}
        self.nodes: list[Any] = [
            node for node in self._walk_tree(self.tree) if isinstance(node, ast.expr | ast.stmt)
        ]
        self.traces_by_node: dict[ast.AST, list[ValueTrace]] = defaultdict(list)
        # The results of `names.find_available_expressions`, keyed by statement.
        self.expression_cache: dict[ast.AST, dict[str, tuple[frozenset[str], float]]] = {}
        self._span_by_node: dict[ast.AST, tuple[int, int]] = {}
        self._executed_nodes: set[ast.AST] | None = None

    def record_traces(
        self, traces: Iterable[ValueTrace], is_complete: bool
    ) -> list[tuple[Any, ValueTrace]]:
        """Record the `traces` of one failing call, and return them as (node, trace) pairs.

        If `is_complete` is False, `traces` cover only the start of the call, so they do not affect
        `is_executed`.
        """
        node_by_span = {
            (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset): node
            for node in self.nodes
            if isinstance(node, ast.expr)
        }
        node_traces = [
            (node_by_span[span], trace)
            for trace in traces
            if (span := tuple(trace.span)) in node_by_span
        ]
        for node, trace in node_traces:
            self.traces_by_node[node].append(trace)
        if is_complete:
            executed_nodes = {
                ancestor for node, _ in node_traces for ancestor in self.iter_ancestors(node)
            }
            self._executed_nodes = (
                executed_nodes
                if self._executed_nodes is None
                else self._executed_nodes & executed_nodes
            )
        return node_traces

    def is_executed(self, node: ast.AST) -> bool:
        """Return whether every completely traced call executed the statement containing `node`."""
        return (
            self._executed_nodes is None
            or self.get_enclosing_statement(node) in self._executed_nodes
        )

    def iter_ancestors(self, node: Any) -> Iterator[Any]:
        while node := self.parent_by_node.get(node):
            yield node

    def get_enclosing_statement(self, node: Any) -> Any:
        return next(
            ancestor
            for ancestor in (node, *self.iter_ancestors(node))
            if isinstance(ancestor, ast.stmt)
        )

    def find_outermost_function(self, node: Any) -> Any:
        """Return the outermost function definition that contains `node`, or None."""
        ancestors = [*self.iter_ancestors(node)][::-1]
        return next(
            (ancestor for ancestor in ancestors if isinstance(ancestor, ast.FunctionDef)), None
        )

    def list_enclosing_loops(self, node: Any) -> list[Any]:
        """Return the loops and comprehensions that contain `node`, innermost first."""
        return [
            ancestor
            for ancestor in self.iter_ancestors(node)
            if isinstance(ancestor, (*LOOP_NODE_TYPES, *_COMPREHENSION_NODE_TYPES))
        ]

    def is_value_expression(self, node: Any) -> bool:
        """Return whether `node` can be replaced with an arbitrary expression."""
        parent = self.parent_by_node[node]
        return not (
            isinstance(node, _NON_VALUE_NODE_TYPES)
            or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            or isinstance(parent, ast.Expr)
            or (isinstance(parent, ast.Call) and parent.func is node)
            or (isinstance(node, ast.Tuple) and isinstance(parent, ast.Subscript))
            or (isinstance(node, ast.Constant) and type(node.value) not in (int, float, bool))
            or self._is_module_reference(node)
        )

    def get_observed_types(self, node: Any) -> frozenset[str]:
        """Return the names of the types traced for `node`, or an empty set if none is known."""
        if isinstance(node, ast.Name) and node not in self.traces_by_node:
            return self._types_by_name.get(node.id, frozenset())
        return frozenset(map(_classify_traced_type, self.traces_by_node.get(node, ())))

    def can_have_type(self, node: Any, *type_names: str) -> bool:
        """Return whether `node` was traced with one of `type_names`, or its type is unknown."""
        observed_types = self.get_observed_types(node)
        return not observed_types or not observed_types.isdisjoint(type_names)

    def get_span(self, node: Any) -> tuple[int, int]:
        """Return the start and end character offsets of `node` in `source`."""
        if node not in self._span_by_node:
            self._span_by_node[node] = (
                self._compute_character_offset(node.lineno, node.col_offset),
                self._compute_character_offset(node.end_lineno, node.end_col_offset),
            )
        return self._span_by_node[node]

    def get_line_span(self, first_node: Any, last_node: Any) -> tuple[int, int]:
        """Return the span of the lines from `first_node` to `last_node`, less the last newline."""
        return (
            self._line_offsets[first_node.lineno - 1],
            self._line_offsets[last_node.end_lineno] - 1,
        )

    def get_line_number(self, offset: int) -> int:
        """Return the 1-based number of the line that contains the character at `offset`."""
        return self.source.count("\n", 0, offset) + 1

    def find_arguments_offset(self, call: ast.Call) -> int:
        """Return the offset of the character after the opening parenthesis of `call`."""
        return self.source.index("(", self.get_span(call.func)[1]) + 1

    def get_source(self, node: Any) -> str:
        return self.source[slice(*self.get_span(node))]

    def format_operand(self, node: Any) -> str:
        """Return the source of `node`, in parenthesis markers except for a name, slice or `*x`."""
        if isinstance(node, ast.Name | ast.Slice | ast.Starred):
            return self.get_source(node)
        return add_parenthesis_markers(self.get_source(node))

    def create_edit(
        self, cost: float, category: FaultCategory, *splices: Splice, is_mutation: bool = False
    ) -> SourceEdit:
        return SourceEdit(cost, category, self.get_line_number(splices[0][0]), splices, is_mutation)

    def create_replacement_edit(
        self,
        cost: float,
        category: FaultCategory,
        node: Any,
        template: str,
        *operands: Any,
        is_mutation: bool = False,
    ) -> SourceEdit | None:
        """Return an edit that replaces `node` with `template` formatted with `operands`.

        Each operand is a node or source text; the default operand is `node`. Return None if
        `template` uses NumPy and the student's file does not import NumPy.
        """
        if (aliased_template := self.substitute_numpy_alias(template)) is None:
            return None
        replacement = aliased_template.format(
            *(
                operand if isinstance(operand, str) else self.format_operand(operand)
                for operand in operands or [node]
            )
        )
        is_load = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if (
            is_load
            and not isinstance(node, ast.Slice | ast.stmt)
            and not replacement.isidentifier()
        ):
            replacement = add_parenthesis_markers(replacement)
        return self.create_edit(
            cost, category, (*self.get_span(node), replacement), is_mutation=is_mutation
        )

    def create_wrapping_edit(
        self, cost: float, category: FaultCategory, node: Any, template: str
    ) -> SourceEdit | None:
        """Return an addition edit that replaces `node` with `template` formatted with `node`.

        The same addition often fixes the output at several nodes of one data flow, so `cost` is
        adjusted to prefer the node at which a student would have written it.
        """
        parent = self.parent_by_node[node]
        if category in (
            FaultCategory.TRANSPOSE,
            FaultCategory.SHAPE,
            FaultCategory.AXIS,
            FaultCategory.COPY,
            FaultCategory.INTEGER_DTYPE,
        ):
            # Prefer the assignment that creates the value.
            cost += 0.02 * (not isinstance(parent, ast.Assign))
        elif not isinstance(parent, ast.Return):
            # Prefer a return statement, and then a formula that uses the value.
            is_formula = isinstance(parent, ast.Compare | ast.UnaryOp | ast.AugAssign) or (
                isinstance(parent, ast.BinOp) and not isinstance(parent.op, ast.MatMult)
            )
            cost += 0.02 if is_formula else 0.06
            cost += 0.03 * bool(
                self.list_enclosing_loops(node) and template.startswith(("-", "{} /"))
            )
        if isinstance(node, ast.Name) and (function := self.find_outermost_function(node)):
            cost -= 0.01 * any(parameter.arg == node.id for parameter in function.args.args)
        edit = self.create_replacement_edit(cost, category, node, template)
        return edit and edit._replace(is_addition=True)

    def create_swap_edit(
        self,
        cost: float,
        first_node: Any,
        second_node: Any,
        category: FaultCategory = FaultCategory.ORDER,
    ) -> SourceEdit:
        return self.create_edit(
            cost,
            category,
            (*self.get_span(first_node), self.format_operand(second_node)),
            (*self.get_span(second_node), self.format_operand(first_node)),
        )

    def find_operator_span(self, left: Any, right: Any, symbol: str) -> tuple[int, int]:
        """Return the span of the operator `symbol` between the operands `left` and `right`."""
        start, end = self.get_span(left)[1], self.get_span(right)[0]
        separator = re.sub(r"#.*", lambda comment: " " * len(comment[0]), self.source[start:end])
        operator_match = re.search(r"\s+".join(map(re.escape, symbol.split())), separator)
        assert operator_match
        return start + operator_match.start(), start + operator_match.end()

    def substitute_numpy_alias(self, template: str) -> str | None:
        """Return `template` with `np` replaced by the student's alias for NumPy.

        Return None if `template` uses NumPy and the student's file has no such alias.
        """
        if "np." not in template:
            return template
        return (
            template.replace("np.", f"{self.alias_by_module['numpy']}.")
            if "numpy" in self.alias_by_module
            else None
        )

    def list_bound_variables(self, node: Any) -> list[ast.Name]:
        """Return the parameters and local variables that are bound when `node` is evaluated."""
        loops = self.list_enclosing_loops(node)
        statement_offset = self.get_span(self.get_enclosing_statement(node))[0]
        variable_by_name = {}
        for variable, binding_node, binding_offset in self._bindings_by_function.get(
            self.find_outermost_function(node), ()
        ):
            if isinstance(binding_node, (ast.For, *_COMPREHENSION_NODE_TYPES)):
                is_bound = binding_node in loops and not (
                    isinstance(binding_node, ast.For) and node is binding_node.iter
                )
            else:
                is_bound = binding_offset < statement_offset
            if is_bound:
                variable_by_name[variable.id] = variable
        return list(variable_by_name.values())

    def list_loop_counters(self, node: Any) -> list[str]:
        """Return the integer variables in the targets and conditions of loops around `node`."""
        counters = [
            variable
            for loop in self.list_enclosing_loops(node)
            for header in getattr(loop, "generators", [loop])
            for variable in ast.walk(
                header.test if isinstance(header, ast.While) else header.target
            )
            if isinstance(variable, ast.Name) and self.can_have_type(variable, "int")
        ]
        bound_names = {variable.id for variable in self.list_bound_variables(node)}
        return list(dict.fromkeys(counter.id for counter in counters if counter.id in bound_names))

    @cached_property
    def _bindings_by_function(self) -> dict[Any, list[tuple[ast.Name, Any, int]]]:
        """Return (variable, binding node, offset) for each binding, keyed by outermost function."""
        bindings: dict[Any, list[tuple[ast.Name, Any, int]]] = defaultdict(list)
        for node, parent in self.parent_by_node.items():
            if isinstance(node, ast.arg) and (
                self.parent_by_node[parent] is self.find_outermost_function(node)
            ):
                bindings[self.find_outermost_function(node)].append(
                    (ast.Name(node.arg, ast.Load()), None, 0)
                )
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                binding_node = next(
                    ancestor
                    for ancestor in self.iter_ancestors(node)
                    if isinstance(ancestor, (ast.stmt, *_COMPREHENSION_NODE_TYPES))
                )
                bindings[self.find_outermost_function(node)].append(
                    (ast.Name(node.id, ast.Load()), binding_node, self.get_span(binding_node)[0])
                )
        return bindings

    @cached_property
    def _types_by_name(self) -> dict[str, frozenset[str]]:
        types_by_name: dict[str, frozenset[str]] = defaultdict(frozenset)
        for node, traces in self.traces_by_node.items():
            parent = self.parent_by_node[node]
            is_assigned = isinstance(parent, ast.Assign) and parent.value is node
            for expression in [node, *(parent.targets if is_assigned else ())]:
                if isinstance(expression, ast.Name):
                    types_by_name[expression.id] |= frozenset(map(_classify_traced_type, traces))
        return dict(types_by_name)

    def _is_module_reference(self, node: Any) -> bool:
        """Return whether `node` refers to a module, as `np` and `np.linalg` do but not `np.pi`."""
        is_qualifier = isinstance(self.parent_by_node[node], ast.Attribute)
        while isinstance(node, ast.Attribute):
            node = node.value
        return (
            is_qualifier and isinstance(node, ast.Name) and node.id in self.alias_by_module.values()
        )

    def _compute_character_offset(self, line_number: int, byte_offset: int) -> int:
        """Convert an AST position, whose column is a UTF-8 byte offset, to an index in `source`."""
        line = self.source_lines[line_number - 1]
        return self._line_offsets[line_number - 1] + (
            byte_offset if line.isascii() else len(line.encode()[:byte_offset].decode())
        )

    def _walk_tree(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the descendants of `node` in pre-order, and add them to `parent_by_node`.

        Skip annotations, assertion messages, match patterns, docstrings and f-strings, which are
        never edited.
        """
        for field, value in ast.iter_fields(node):
            if field not in ("annotation", "returns", "msg", "pattern"):
                for child in value if isinstance(value, list) else [value]:
                    if isinstance(child, ast.AST) and not _is_docstring_or_fstring(child):
                        self.parent_by_node[child] = node
                        yield child
                        yield from self._walk_tree(child)


def _is_docstring_or_fstring(node: ast.AST) -> bool:
    return isinstance(node, ast.JoinedStr) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )


def _classify_traced_type(trace: ValueTrace) -> str:
    if trace.type_name == "array":
        return "vector" if len(trace.shape) == 1 else "matrix"
    if trace.type_name == "number":
        return {"b": "bool", "i": "int"}.get(trace.dtype_kind, "float")
    return trace.type_name
