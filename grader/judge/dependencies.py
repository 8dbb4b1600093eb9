"""Builds the dependency graph of the graded functions, and stubs that replace incorrect helpers.

A function that fails is rerun with the reference's helpers, so that one bug loses points only once.
For that script only, each of the student's failed helpers is replaced by a stub that calls back to
the reference. The helpers' checks are never rerun, and no reference code enters the sandbox.

Functions are judged in topological order, and only an earlier function can be replaced. Two
mutually recursive functions therefore cannot each pass by using the other's reference.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from grader.assignment.model import get_top_level_name
from grader.assignment.oracle import ReferenceSolution
from grader.execution.dependencies.bytecode import collect_methods
from grader.execution.dependencies.graph import find_reachable_nodes
from grader.execution.interpreter import get_parameter_names
from grader.execution.script import ScriptExecutor, split_qualified_name
from grader.execution.signatures import get_signature
from grader.judge.case_suite import CaseSuite


class DependencyGraph:
    """An acyclic graph with an edge from each checked definition to each helper that it uses."""

    def __init__(self, suite: CaseSuite, executor: ScriptExecutor) -> None:
        self._suite, self._executor = suite, executor
        self._functions = list(suite.assignment.checks_by_function)
        self._helpers_by_function: dict[str, set[str]] = {
            function: set() for function in self._functions
        }
        # An edge that would close a cycle is skipped. The author's edges are added first, so a
        # submission cannot reverse them.
        for iter_helpers in (
            self._iter_declared_helpers,
            self._iter_reference_helpers,
            self._iter_script_helpers,
            self._iter_submission_helpers,
        ):
            for function in self._functions:
                for helper in iter_helpers(function):
                    if helper in self._helpers_by_function and function not in {
                        helper,
                        *self.list_helpers(helper),
                    }:
                        self._helpers_by_function[function].add(helper)

    def list_helpers(self, function: str) -> list[str]:
        """Return the direct and transitive helpers of `function`, in rubric order."""
        reachable_names = set(
            find_reachable_nodes(
                self._helpers_by_function[function], self._helpers_by_function.__getitem__
            )
        )
        return [name for name in self._functions if name in reachable_names]

    def sort_functions(self, functions: Collection[str]) -> list[str]:
        """Return `functions` in topological order, with each helper before its callers."""
        return sorted(functions, key=lambda function: len(self.list_helpers(function)))

    def list_called_helpers(self, function: str) -> list[str]:
        """Return the helpers of `function` that the submission or a case's script calls."""
        callees = {*self._iter_script_helpers(function), *self._iter_submission_helpers(function)}
        return [name for name in self.list_helpers(function) if name in callees]

    def _iter_declared_helpers(self, function: str) -> Iterator[str]:
        for check in self._suite.assignment.checks_by_function[function]:
            yield from self._expand_class_names(check.builds_on)

    def _iter_reference_helpers(self, function: str) -> Iterator[str]:
        if function not in self._suite.assignment.supplied_names:
            yield from self._expand_class_names(
                self._suite.assignment.reference.list_dependencies(function)
            )

    def _iter_script_helpers(self, function: str) -> Iterator[str]:
        """Yield the other definitions that the scripts for `function` use.

        For example, a script calls `forward` before `backward`, and `fit` before `predict`.
        """
        if function in self._suite.assignment.supplied_names:
            return
        top_level_name, method = split_qualified_name(function)
        checks = self._suite.assignment.checks_by_function[function]
        scripts = (case.script for check in checks for case in self._suite.get_cases(check))
        for steps in (script.steps for script in scripts if len(script.steps) > 1):
            yield from self._expand_class_names(
                [step.name for step in steps if step.target is None and step.name != top_level_name]
            )
            last_index = max((i for i, step in enumerate(steps) if step.name == method), default=0)
            if method:
                yield from (
                    f"{top_level_name}.{name}"
                    for name in ("__init__", *(step.name for step in steps[:last_index]))
                )

    def _iter_submission_helpers(self, function: str) -> Iterator[str]:
        """Yield the checked definitions that the student's implementation of `function` uses.

        A definition whose cases have no inputs is yielded only if it is already a helper. Otherwise
        a submission could obtain the expected value, which is the entire answer, by referencing it.
        """
        if function in self._suite.assignment.supplied_names:
            return
        for name in self._expand_class_names(self._executor.list_dependencies(function)):
            checks = self._suite.assignment.checks_by_function.get(name, [])
            if (
                any(case.has_inputs for check in checks for case in self._suite.get_cases(check))
                or name in self._helpers_by_function[function]
            ):
                yield name

    def _expand_class_names(self, names: Sequence[str]) -> list[str]:
        """Return the checked functions that are in `names`, or whose class is in `names`."""
        return [
            function
            for function in self._functions
            if function in names or get_top_level_name(function) in names
        ]


def build_reference_stubs(
    suite: CaseSuite, solution: ReferenceSolution, helpers: Sequence[str], returns_columns: bool
) -> dict[str, Any]:
    """Return the replacements from `solution` for `helpers`, keyed by qualified name.

    A class is replaced method by method. If `returns_columns` is true, a function's stub reshapes
    its 1-D results to column vectors.
    """
    stub_by_name: dict[str, Any] = {}
    for name in helpers:
        top_level_name = get_top_level_name(name)
        definition, cls = solution.get_definition(name), solution.namespace[top_level_name]
        if inspect.isclass(cls):
            solution_classes = (
                base for base in cls.__mro__ if base.__module__ == solution.namespace["__name__"]
            )
            for method_name, method in collect_methods(solution_classes).items():
                if name in (top_level_name, f"{top_level_name}.{method_name}"):
                    stub_by_name[f"{top_level_name}.{method_name}"] = functools.partial(
                        _call_method_on_attributes, cls, method
                    )
        elif callable(definition):
            samples = (
                case.last_call_inputs[0]
                for check in suite.assignment.checks_by_function[name]
                for case in suite.get_cases(check)
                if case.script.last_call and case.script.last_call.name == name
            )
            stub_by_name[name] = _create_argument_adapter(
                definition, next(samples, ()), returns_columns
            )
        else:
            stub_by_name[name] = definition
    return stub_by_name


def _call_method_on_attributes(
    cls: type,
    method: Callable[..., Any],
    attributes: dict[str, Any],
    /,
    *args: Any,
    **keywords: Any,
) -> Any:
    """Call `method` on a temporary instance of `cls` whose `__dict__` is `attributes`.

    The student's object stays in the runner, which sends `attributes` and receives any changes.
    Return `(True, None)` if `method` returned the instance, and `(False, result)` otherwise.
    """
    instance: Any = object.__new__(cls)
    instance.__dict__ = attributes
    result = method(instance, *args, **keywords)
    return (True, None) if result is instance else (False, result)


def _create_argument_adapter(
    reference_function: Callable[..., Any], sample_args: Sequence[Any], returns_columns: bool
) -> Callable[..., Any]:
    """Return a wrapper of `reference_function` that accepts a student's calling conventions.

    The wrapper coerces lists and column vectors to the dimensions of `sample_args`, and drops extra
    arguments. If `returns_columns` is true, it reshapes 1-D results to column vectors.
    """
    parameters = get_signature(reference_function).parameters
    is_variadic = any(
        parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        for parameter in parameters.values()
    )
    max_argument_count = None if is_variadic else len(get_parameter_names(reference_function))

    def call_reference(*args: Any, **keywords: Any) -> Any:
        coerced_args = [*map(_coerce_argument, args, sample_args), *args[len(sample_args) :]]
        result = reference_function(
            *coerced_args[:max_argument_count],
            **{key: value for key, value in keywords.items() if is_variadic or key in parameters},
        )
        if not returns_columns:
            return result
        return (
            tuple(map(_reshape_to_column, result))
            if isinstance(result, tuple)
            else _reshape_to_column(result)
        )

    return call_reference


def _coerce_argument(value: Any, sample: Any) -> Any:
    if isinstance(value, list | np.ndarray) and isinstance(sample, np.ndarray | float | int):
        with contextlib.suppress(ValueError):
            value = np.asarray(value)
            if np.ndim(sample) == 0 and value.size == 1:
                return value.item()
            return (
                value.reshape(-1) if np.ndim(sample) == 1 and value.squeeze().ndim <= 1 else value
            )
    return value


def _reshape_to_column(value: Any) -> Any:
    return value[:, None] if isinstance(value, np.ndarray) and value.ndim == 1 else value
