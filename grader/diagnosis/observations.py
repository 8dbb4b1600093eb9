"""Detects likely faults from a function's AST and execution trace when no repair is found.

Each observation states only a verified fact. Only the first observation is reported, so the
detectors run in descending order of confidence.
"""

import ast
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from grader.assignment.checks import BUILT_IN_RULES
from grader.diagnosis.edits.code import LOOP_NODE_TYPES, EditContext
from grader.diagnosis.repair_target import RepairTarget
from grader.values.conversion import extract_arrays, is_finite


class FaultObservation(NamedTuple):
    definition_key: str
    line_number: int  # 1-based, relative to the definition
    message: str


def find_fault_observation(target: RepairTarget) -> FaultObservation | None:
    """Return the highest-confidence observation about `target`, or None if there is none."""
    if not target.execution_trace.runs:
        return next(_detect_mutable_default(target), None)
    detectors: tuple[Callable[[RepairTarget], Iterator[FaultObservation]], ...] = (
        _detect_infinite_loop,
        _detect_early_return,
        _detect_integer_truncation,
        _detect_unintended_broadcast,
        _detect_non_finite_value,
        _detect_unused_parameter,
    )
    return next((observation for detector in detectors for observation in detector(target)), None)


def _iter_executed_nodes(target: RepairTarget) -> Iterator[tuple[str, EditContext, Any]]:
    for key, context in target.execution_trace.context_by_key.items():
        yield from ((key, context, node) for node in context.nodes if context.is_executed(node))


def _detect_mutable_default(target: RepairTarget) -> Iterator[FaultObservation]:
    """Yield an observation for each parameter default that is a list or dict literal.

    A mutable default explains a failure that does not recur after the function is redefined.
    """
    for key, context, node in _iter_executed_nodes(target):
        if isinstance(node, ast.List | ast.Dict) and isinstance(
            context.parent_by_node[node], ast.arguments
        ):
            yield FaultObservation(
                key,
                node.lineno,
                "This default value is made only once, so what one call puts into it is still "
                "there in the next.",
            )


def _detect_infinite_loop(target: RepairTarget) -> Iterator[FaultObservation]:
    """Yield an observation for each `while` loop in which a timed-out call stayed, innermost first.

    The loop must contain every expression of its function that ran in the second half of the call.
    """
    if not target.has_timed_out or not target.execution_trace.runs[0].has_exceeded_line_limit:
        return
    for key, context in target.execution_trace.context_by_key.items():
        late_nodes = [
            node
            for trace_key, node, trace in target.execution_trace.value_traces_by_run[0]
            if trace_key == key and trace.is_evaluated_late
        ]
        for loop in reversed([node for node in context.nodes if isinstance(node, ast.While)]):
            is_in_loop = [
                loop in context.iter_ancestors(node)
                for node in late_nodes
                if context.find_outermost_function(node) is context.find_outermost_function(loop)
            ]
            if is_in_loop and all(is_in_loop):
                yield FaultObservation(key, loop.lineno, "The call kept going round this loop.")


def _detect_early_return(target: RepairTarget) -> Iterator[FaultObservation]:
    for key, _, node in _iter_executed_nodes(target):
        if isinstance(node, LOOP_NODE_TYPES) and not any(
            isinstance(descendant, ast.Continue) for descendant in ast.walk(node)
        ):
            message = "This `return` is inside the loop, so the loop ends in its first round."
            yield from (
                FaultObservation(key, statement.lineno, message)
                for statement in node.body
                if isinstance(statement, ast.Return)
            )


def _detect_integer_truncation(target: RepairTarget) -> Iterator[FaultObservation]:
    for key, context, node in _iter_executed_nodes(target):
        match node:
            case (
                ast.Assign(targets=[ast.Subscript(value=array)])
                | ast.AugAssign(target=ast.Subscript(value=array))
            ):
                array_types = {
                    (trace.type_name, trace.dtype_kind)
                    for trace in context.traces_by_node.get(array, ())
                }
                if array_types == {("array", "i")} and not all(
                    trace.is_integral for trace in context.traces_by_node.get(node.value, ())
                ):
                    yield FaultObservation(
                        key,
                        node.lineno,
                        f"`{context.get_source(array)}` holds integers, so what this line puts "
                        "into it loses its fraction.",
                    )


def _detect_unintended_broadcast(target: RepairTarget) -> Iterator[FaultObservation]:
    """Yield an observation for each operation that broadcasts shapes (n, 1) and (n,) to (n, n).

    Skip a broadcast that may be intended: the operand adds its axis explicitly, or an input or the
    expected value has shape (n, n).
    """
    # The last run has the largest case, whose dimensions are least likely to coincide.
    case = target.execution_trace.runs[-1].case_result.case
    case_shapes = {
        array.shape for array in extract_arrays((case.last_call_inputs[0], case.expectation.value))
    }
    shape_by_node: dict[Any, tuple[int, ...]] = {}
    for key, node, trace in target.execution_trace.value_traces_by_run[-1]:
        shape_by_node[node] = shape = tuple(trace.shape) if trace.type_name == "array" else ()
        match node:
            case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
                is_unexpected_square = (
                    len(shape) == 2 and shape[0] == shape[1] > 1 and shape not in case_shapes
                )
                operand_by_shape = {
                    shape_by_node.get(operand): operand for operand in (left, right)
                }
                if is_unexpected_square and operand_by_shape.keys() == {(shape[0], 1), shape[:1]}:
                    column_source = target.execution_trace.context_by_key[key].get_source(
                        operand_by_shape[shape[0], 1]
                    )
                    if not any(token in column_source for token in ("None", "newaxis")):
                        yield FaultObservation(
                            key,
                            node.lineno,
                            f"Here a column of shape {(shape[0], 1)} meets a flat vector of shape "
                            f"{shape[:1]}, and NumPy broadcasts them to a {shape[0]} × {shape[0]} matrix.",
                        )


def _detect_non_finite_value(target: RepairTarget) -> Iterator[FaultObservation]:
    """Yield an observation for each operation that produces NaN or infinity from finite values."""
    case_result = target.execution_trace.runs[0].case_result
    is_actual_finite = is_finite(case_result.execution.value)
    is_case_finite = is_finite(
        (case_result.case.expectation.value, case_result.case.last_call_inputs)
    )
    non_finite_nodes: set[Any] = set()
    for key, node, trace in (
        target.execution_trace.value_traces_by_run[0]
        if is_case_finite and not is_actual_finite
        else ()
    ):
        if not trace.is_finite:
            is_computed = isinstance(node, ast.BinOp | ast.Call) and "inf" not in ast.dump(node)
            if is_computed and non_finite_nodes.isdisjoint(ast.walk(node)):
                yield FaultObservation(
                    key, node.lineno, "This is where a NaN or infinity first appears."
                )
            non_finite_nodes.add(node)


def _detect_unused_parameter(target: RepairTarget) -> Iterator[FaultObservation]:
    """Yield an observation if the function never uses a parameter that the reference uses.

    A custom rule may accept an answer that does not depend on the parameter, so with such a rule
    the observation is made only if the function also reads a global variable.
    """
    case_result = target.execution_trace.runs[0].case_result
    function_name = case_result.check.function
    ignored_indices = target.evaluator.suite.assignment.unused_parameter_indices.get(
        function_name, ()
    )
    is_required = (
        case_result.check.rule in BUILT_IN_RULES.values() and not case_result.execution.error
    )
    for key, context, node in _iter_executed_nodes(target):
        if not (
            isinstance(node, ast.FunctionDef)
            and node.name == function_name
            and node in context.tree.body
        ):
            continue
        variables = [child for child in context.nodes if isinstance(child, ast.Name)]
        parameters = [parameter.arg for parameter in node.args.args]
        unused_parameters = [
            parameter
            for index, parameter in enumerate(
                parameters[: len(case_result.case.last_call_inputs[0])]
            )
            if index not in ignored_indices
            and parameter not in {variable.id for variable in variables}
        ]
        local_names = {
            *parameters,
            *(variable.id for variable in variables if not isinstance(variable.ctx, ast.Load)),
        }
        global_variables = [
            variable
            for variable in variables
            if variable.id not in local_names
            and (context.get_observed_types(variable) - {"other"})
            and not variable.id.isupper()
        ]
        formatted_names = " or ".join(f"`{parameter}`" for parameter in unused_parameters)
        if unused_parameters and global_variables:
            yield FaultObservation(
                key,
                global_variables[0].lineno,
                f"This line reads the global `{global_variables[0].id}`, and the function never "
                f"uses its parameter {formatted_names}.",
            )
        elif unused_parameters and is_required:
            yield FaultObservation(
                key,
                node.lineno,
                f"The function never uses its parameter {formatted_names}, on which the answer "
                "depends.",
            )
