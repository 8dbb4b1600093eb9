"""Generates edits that replace, add or remove a function call, or change a call's arguments."""

import ast
import itertools
from collections.abc import Iterator
from typing import Any

from grader.diagnosis.edits.code import (
    ARRAY_TYPES,
    NUMERIC_TYPES,
    SCALAR_TYPES,
    SEQUENCE_TYPES,
    EditContext,
)
from grader.diagnosis.edits.edit import EditIterator, FaultCategory, SourceEdit

# Groups of functions that students confuse, separated by "|" or a newline.
_SIMILAR_FUNCTION_TABLE = """
    min max argmin argmax sum mean | mean median average | sum prod cumsum count_nonzero | any all
    minimum maximum | min minimum | max maximum | zeros ones empty eye | zeros_like ones_like empty_like
    log log2 log10 log1p exp | sqrt square abs sign exp | floor ceil round int float | std var
    dot multiply outer | matmul multiply | inner outer | inv pinv | eigvals eigvalsh diag | eig eigh
    hstack vstack column_stack stack concatenate | c_ r_ | fliplr flipud transpose | append extend
    sort argsort | sorted reversed list set | keys values items | argwhere flatnonzero nonzero
    sum len | size ndim | solve dot | trace diag det | view copy | asarray array | isclose allclose
    logical_and logical_or | triu tril | cumsum cumprod | repeat tile | randn rand | ravel flatten
    upper lower | strip split | sin cos tan | add subtract | pop remove | tuple list | max mean
"""
_SIMILAR_FUNCTION_GROUPS = [
    group.split() for line in _SIMILAR_FUNCTION_TABLE.split("\n") for group in line.split("|")
]
_MUTATION_BY_FUNCTION = {
    "min": "max",
    "max": "min",
    "sum": "mean",
    "mean": "sum",
    "any": "all",
    "all": "any",
    "minimum": "maximum",
    "maximum": "minimum",
    "zeros": "ones",
    "copy": "view",
}
_BUILTIN_FUNCTION_NAMES = {
    "min",
    "max",
    "sum",
    "any",
    "all",
    "abs",
    "round",
    "int",
    "float",
    "len",
    "sorted",
    "reversed",
    "list",
    "set",
    "tuple",
}
_AXIS_FUNCTION_NAMES = """
    min max argmin argmax sum mean median prod cumsum any all std var norm flip concatenate stack
    append insert sort argsort amin amax diff count_nonzero average delete roll accumulate
"""
_KEYWORD_ARGUMENTS_BY_FUNCTION = {
    "svd": ["full_matrices=False"],
    "norm": ["ord=1"],
    "std": ["ddof=1"],
    "var": ["ddof=1"],
    "sorted": ["reverse=True"],
    "sort": ["reverse=True"],
    "enumerate": ["start=1"],
    "allclose": ["rtol=0", "atol=1e-12, rtol=0"],
    "isclose": ["rtol=0", "atol=1e-12, rtol=0"],
}
# Operations that a student may have omitted, as (operand types, cost, category, templates).
_MISSING_OPERATION_TEMPLATES: list[tuple[tuple[str, ...], float, FaultCategory, list[str]]] = [
    (NUMERIC_TYPES, 1.4, FaultCategory.MISSING_OPERATION, ["abs({})"]),
    (NUMERIC_TYPES, 1.6, FaultCategory.MISSING_OPERATION, ["{} ** 2", "{} ** 0.5"]),
    (
        NUMERIC_TYPES,
        1.9,
        FaultCategory.MISSING_OPERATION,
        ["np.log({})", "np.exp({})", "np.sign({})", "1 / {}"],
    ),
    (("float",), 2.0, FaultCategory.MISSING_OPERATION, ["int({})", "max({}, 0)"]),
    (
        ("vector", "list"),
        1.6,
        FaultCategory.MISSING_OPERATION,
        ["sum({})", "max({})", "min({})", "len({})"],
    ),
    (
        ("vector", "list"),
        1.7,
        FaultCategory.MISSING_OPERATION,
        ["np.mean({})", "any({})", "all({})"],
    ),
    (
        ("vector", "list"),
        1.8,
        FaultCategory.MISSING_OPERATION,
        ["np.linalg.norm({})", "sorted({})", "np.sort({})", "np.diag({})"],
    ),
    (
        ("vector", "list"),
        1.9,
        FaultCategory.MISSING_OPERATION,
        ["np.minimum.accumulate({})", "np.cumsum({})"],
    ),
    (
        ("matrix",),
        1.8,
        FaultCategory.MISSING_OPERATION,
        ["{}.sum()", "{}.mean()", "np.linalg.inv({})", "np.diag({})"],
    ),
    (("matrix",), 1.9, FaultCategory.MISSING_OPERATION, ["{}.sum(axis=0)", "{}.sum(axis=1)"]),
    (("matrix",), 1.2, FaultCategory.TRANSPOSE, ["{}.T"]),
    (("matrix",), 1.5, FaultCategory.SHAPE, ["{}.ravel()"]),
    (("vector",), 1.5, FaultCategory.SHAPE, ["{}[:, None]"]),
    (("list", "range"), 1.5, FaultCategory.SHAPE, ["np.array({})", "list({})"]),
    (("list", "range"), 1.6, FaultCategory.ORDER, ["reversed({})"]),
    (("list", "tuple", "str", "vector"), 1.9, FaultCategory.SHAPE, ["set({})"]),
    (("int",), 1.8, FaultCategory.MISSING_OPERATION, ["range({})"]),
]


def _get_identifier(node: Any) -> str:
    """Return the attribute name or variable name of `node`, or "" for any other node type."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _generate_function_name_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that replace the function name or attribute `node` with a similar one."""
    is_called = getattr(context.parent_by_node[node], "func", None) is node
    if not (isinstance(node, ast.Attribute) or (isinstance(node, ast.Name) and is_called)):
        return
    name, end = _get_identifier(node), context.get_span(node)[1]
    similar_names = dict.fromkeys(
        other_name
        for group in _SIMILAR_FUNCTION_GROUPS
        if name in group
        for other_name in group
        if other_name != name
    )
    is_numpy_attribute = isinstance(node, ast.Attribute) and (
        _get_identifier(node.value) == context.alias_by_module.get("numpy")
    )
    for new_name in similar_names:
        is_mutation = _MUTATION_BY_FUNCTION.get(name) == new_name
        cost = 1 if is_mutation else 1.1
        category = (
            FaultCategory.COPY if new_name in ("copy", "view", "array") else FaultCategory.FUNCTION
        )
        if isinstance(node, ast.Attribute) and not (
            is_numpy_attribute and new_name in ("len", "int", "float")
        ):
            yield context.create_edit(
                cost, category, (end - len(name), end, new_name), is_mutation=is_mutation
            )
        elif qualified_name := context.substitute_numpy_alias(
            new_name if new_name in _BUILTIN_FUNCTION_NAMES else f"np.{new_name}"
        ):
            yield context.create_edit(cost, category, (*context.get_span(node), qualified_name))
    if isinstance(node, ast.Name) and name in context.function_names:
        yield from (
            context.create_edit(1.2, FaultCategory.FUNCTION, (*context.get_span(node), new_name))
            for new_name in context.function_names[:40]
            if new_name != name
        )
    if isinstance(node, ast.Attribute) and not is_called and context.is_value_expression(node):
        if context.can_have_type(node, "other"):
            yield context.create_replacement_edit(1, FaultCategory.PARENTHESES, node, "{}()")
        if node.attr == "T":
            yield context.create_replacement_edit(
                1, FaultCategory.TRANSPOSE, node, "{}", node.value, is_mutation=True
            )
        if node.attr == "size":
            yield context.create_replacement_edit(
                1.1, FaultCategory.FUNCTION, node, "len({})", node.value
            )


def _generate_call_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that unwrap the call `node`, swap its operands or replace the entire call."""
    if not isinstance(node, ast.Call):
        return
    name, args = _get_identifier(node.func), node.args
    receivers = [node.func.value] if isinstance(node.func, ast.Attribute) else []
    operands = [
        operand
        for operand in (*receivers, *args)
        if operand in context.parent_by_node and context.is_value_expression(operand)
    ]
    for operand in operands[:3] if context.is_value_expression(node) else ():
        yield context.create_replacement_edit(
            1.15,
            FaultCategory.EXTRA_EXPRESSION,
            node,
            "{}",
            operand,
            is_mutation=name == "abs" and bool(receivers),
        )
    yield from (
        context.create_swap_edit(1.1, *pair) for pair in itertools.combinations(operands[:6], 2)
    )
    if operands:
        yield from (
            context.create_replacement_edit(cost, category, node, template, operands[0])
            for cost, category, template in _iter_call_replacements(name)
        )
    if len(operands) == 2 and name in ("dot", "matmul", "outer", "multiply", "solve"):
        yield context.create_replacement_edit(
            1.2, FaultCategory.FUNCTION, node, "{} * {}", *operands
        )
        yield context.create_replacement_edit(
            1.3, FaultCategory.FUNCTION, node, "{} @ {}", *operands
        )
    if name == "fromkeys" and len(args) == 2:
        yield context.create_replacement_edit(
            1, FaultCategory.COPY, node, "{{key: {1} for key in {0}}}", *args
        )
    if name in ("isclose", "allclose") and len(args) == 2:
        yield context.create_replacement_edit(
            1.4, FaultCategory.COMPARISON, node, "np.all({} == {})", *args
        )
    if len(args) == 2 and name in ("zeros", "ones", "hstack", "vstack", "concatenate", "array"):
        yield context.create_replacement_edit(
            1, FaultCategory.PARENTHESES, node, "{}(({}, {}))", context.get_source(node.func), *args
        )


def _iter_call_replacements(function_name: str) -> Iterator[tuple[float, FaultCategory, str]]:
    """Yield (cost, category, template) for each replacement of a call to `function_name`."""
    match function_name:
        case "sign":
            yield from (
                (1, FaultCategory.ZERO_HANDLING, f"np.where({{}} {symbol} 0, 1, -1)")
                for symbol in (">=", ">")
            )
            yield 1.3, FaultCategory.FUNCTION, "np.clip({}, -1, 1)"
        case "norm":
            yield 1.3, FaultCategory.FUNCTION, "np.sum(np.abs({}))"
            yield 1.3, FaultCategory.FUNCTION, "np.abs({})"
            yield 1.4, FaultCategory.FUNCTION, "np.linalg.norm({}, axis=1).max()"
        case "sum" | "abs" | "max" | "len":
            yield 1.4, FaultCategory.FUNCTION, "np.linalg.norm({})"
            yield 1.4, FaultCategory.FUNCTION, "{} ** 2"
        case "svd" | "diag" | "diagonal":
            yield 1.3, FaultCategory.FUNCTION, "np.linalg.eigvalsh({})"
        case "det" | "trace":
            yield 1.3, FaultCategory.FUNCTION, "np.linalg.eigvalsh({}).min()"
        case "flip" | "flipud" | "fliplr" | "transpose":
            yield 1.2, FaultCategory.AXIS, "np.flip({}, -1)"


def _generate_argument_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that remove, add or replace an argument of the call `node`."""
    if not isinstance(node, ast.Call) or any(
        isinstance(argument, ast.GeneratorExp) for argument in node.args
    ):
        return
    name, arguments = _get_identifier(node.func), [*node.args, *node.keywords]
    sources = [context.get_source(argument) for argument in arguments]
    start, end = context.find_arguments_offset(node), context.get_span(node)[1] - 1

    def replace_arguments(cost: float, category: FaultCategory, *new_sources: str) -> SourceEdit:
        return context.create_edit(cost, category, (start, end, ", ".join(new_sources)))

    for index, argument in enumerate(arguments if len(arguments) > 1 or not node.args else ()):
        category = {"axis": FaultCategory.AXIS, "dtype": FaultCategory.INTEGER_DTYPE}.get(
            getattr(argument, "arg", ""), FaultCategory.ARGUMENT
        )
        yield replace_arguments(
            1.05,
            FaultCategory.OFF_BY_ONE if name == "range" else category,
            *sources[:index],
            *sources[index + 1 :],
        )
    if name in _AXIS_FUNCTION_NAMES.split():
        other_sources = [source for source in sources if not source.startswith("axis")]
        for axis in "0", "1", "2", "(1, 2)":
            yield replace_arguments(1.15, FaultCategory.AXIS, *other_sources, f"axis={axis}")
        if any(keyword.arg == "axis" for keyword in node.keywords):
            yield replace_arguments(1.3, FaultCategory.SHAPE, *sources, "keepdims=True")
    for keyword_source in _KEYWORD_ARGUMENTS_BY_FUNCTION.get(name, ()):
        other_sources = [
            source for source in sources if f"{source.partition('=')[0]}=" not in keyword_source
        ]
        yield replace_arguments(1.3, FaultCategory.ARGUMENT, *other_sources, keyword_source)
    if name in ("range", "arange") and len(node.args) in (1, 2):
        stop = context.format_operand(node.args[-1])
        yield replace_arguments(1.3, FaultCategory.OFF_BY_ONE, "1", stop)
        yield replace_arguments(1.3, FaultCategory.OFF_BY_ONE, "1", f"{stop} + 1")
        yield replace_arguments(1.3, FaultCategory.OFF_BY_ONE, f"{stop} - 1")
    if name in context.function_names:  # The call may omit an optional or final argument.
        for variable in context.list_bound_variables(node):
            yield replace_arguments(1.7, FaultCategory.ARGUMENT, *sources, variable.id)


def _generate_missing_operation_edits(context: EditContext, node: Any) -> EditIterator:
    """Yield edits that wrap `node` in an operation that is applicable to its traced type."""
    if not context.is_value_expression(node) or isinstance(
        node, ast.Constant | ast.Tuple | ast.Dict
    ):
        return
    parent = context.parent_by_node[node]
    if getattr(parent, "iter", None) is node and context.can_have_type(node, *SEQUENCE_TYPES):
        yield context.create_wrapping_edit(
            1.3, FaultCategory.MISSING_OPERATION, node, "range(len({}))"
        )
    for type_names, cost, category, templates in _MISSING_OPERATION_TEMPLATES:
        if context.can_have_type(node, *type_names) and getattr(parent, "slice", None) is not node:
            yield from (
                context.create_wrapping_edit(cost, category, node, template)
                for template in templates
            )
    is_reference = isinstance(node, ast.Name | ast.Subscript | ast.Attribute)
    if is_reference and context.can_have_type(node, *SEQUENCE_TYPES, "dict"):
        if not isinstance(parent, ast.BinOp | ast.Compare | ast.Subscript | ast.Attribute):
            yield context.create_wrapping_edit(1, FaultCategory.COPY, node, "{}.copy()")
    elif (
        isinstance(node, ast.Call)
        and context.can_have_type(node, *ARRAY_TYPES)
        and not isinstance(parent, ast.BinOp)
    ):
        yield context.create_wrapping_edit(1.3, FaultCategory.COPY, node, "{}.copy()")
    dtype_kinds = {
        trace.dtype_kind
        for trace in context.traces_by_node.get(node, ())
        if trace.type_name == "array"
    }
    if dtype_kinds & {"i", "b"}:
        yield context.create_wrapping_edit(
            1.1, FaultCategory.INTEGER_DTYPE, node, "{}.astype(float)"
        )
    if "b" in dtype_kinds:
        yield context.create_wrapping_edit(1.4, FaultCategory.CONDITION, node, "~{}")
        yield context.create_wrapping_edit(1.6, FaultCategory.MISSING_OPERATION, node, "2 * {} - 1")
    if (
        context.can_have_type(node, *SCALAR_TYPES)
        and isinstance(parent, ast.Subscript)
        and parent.slice is node
    ):
        yield context.create_wrapping_edit(1.5, FaultCategory.SHAPE, node, "int({})")


EDIT_GENERATORS = (
    _generate_function_name_edits,
    _generate_call_edits,
    _generate_argument_edits,
    _generate_missing_operation_edits,
)
