"""Finds function signatures in the handout that are incompatible with the cases' calls."""

import ast
from collections.abc import Iterator
from inspect import Parameter, Signature
from typing import Any

from grader.assignment.handout import find_handout_definitions, parse_function_definitions
from grader.assignment.paths import AssignmentPaths
from grader.execution.script import normalize_identifier
from grader.judge.case_suite import CaseSuite


def find_signature_mismatches(suite: CaseSuite, paths: AssignmentPaths) -> Iterator[str]:
    """Yield a message for each call in `suite` that the handout and the reference bind differently.

    A name that the handout spells differently from the reference is also reported.
    """
    handout_functions = find_handout_definitions(paths)
    reference_functions = parse_function_definitions(paths.solution_file.read_bytes())
    for name, positional_count, keywords in set(_iter_calls(suite)):
        name = name if name in reference_functions else f"{name}.__init__"
        if name not in reference_functions:
            continue
        if name not in handout_functions:
            yield from (
                f"it has {handout_name}, and the reference has {name}"
                for handout_name in handout_functions.keys() - reference_functions.keys()
                if normalize_identifier(handout_name) == normalize_identifier(name)
            )
            continue
        functions = handout_functions[name], reference_functions[name]
        actual, expected = (
            _bind_arguments(function, positional_count + ("." in name), keywords)
            for function in functions
        )
        if expected is None:
            continue
        if actual is None or any(
            actual[parameter] != expected[parameter] for parameter in expected.keys() & actual
        ):
            actual_text, expected_text = (ast.unparse(function.args) for function in functions)
            yield f"it has {name}({actual_text}), and the reference has {name}({expected_text})"


def _iter_calls(suite: CaseSuite) -> Iterator[tuple[str, int, tuple[str, ...]]]:
    """Yield the name, positional argument count and keywords of each call in `suite`."""
    for check in suite.assignment.checks.values():
        for case in suite.get_cases(check):
            step_by_number = {step.number: step for step in case.script.steps}
            for step in (step for step in step_by_number.values() if step.action == "call"):
                args, keywords = step.decode_inputs()
                prefix = "" if step.target is None else f"{step_by_number[step.target].name}."
                yield prefix + step.name, len(args), tuple(keywords)


def _bind_arguments(
    function: ast.FunctionDef, positional_count: int, keywords: tuple[str, ...]
) -> dict[str, Any] | None:
    """Map each parameter of `function` to the position, keyword or default that supplies it.

    Return None if `function` cannot be called with `positional_count` arguments and `keywords`.
    """
    signature = _build_signature(function.args)
    try:
        binding = signature.bind(
            *(("position", index) for index in range(positional_count)),
            **{name: ("keyword", name) for name in keywords},
        )
    except TypeError:
        return None
    return {
        name: binding.arguments.get(name, ("default", parameter.default))
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    }


def _build_signature(arguments: ast.arguments) -> Signature:
    """Convert `arguments` to a Signature, with None for each default that is not a constant."""
    positional_nodes = [*arguments.posonlyargs, *arguments.args]
    default_by_node: dict[ast.arg, ast.expr | None] = dict(
        zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    )
    default_by_node.update(zip(positional_nodes[::-1], arguments.defaults[::-1], strict=False))
    value_by_node = {
        node: default.value if isinstance(default, ast.Constant) else None
        for node, default in default_by_node.items()
        if default
    }
    nodes_by_kind = {
        Parameter.POSITIONAL_ONLY: arguments.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: arguments.args,
        Parameter.VAR_POSITIONAL: [arguments.vararg] if arguments.vararg else [],
        Parameter.KEYWORD_ONLY: arguments.kwonlyargs,
        Parameter.VAR_KEYWORD: [arguments.kwarg] if arguments.kwarg else [],
    }
    return Signature(
        [
            Parameter(node.arg, kind, default=value_by_node.get(node, Parameter.empty))
            for kind, nodes in nodes_by_kind.items()
            for node in nodes
        ]
    )
