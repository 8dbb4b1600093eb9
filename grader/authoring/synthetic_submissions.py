"""Builds the audit's submissions. They contain only trusted code, so they run in this process."""

import ast
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grader.assignment.handout import find_function_definitions
from grader.assignment.oracle import ReferenceProvider
from grader.common.sources import CodeCell
from grader.execution.protocol import ExecutionError
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.execution.script import ExecutionResult, Script, ScriptExecutor
from grader.values.type_handler import get_handler

_MAX_ITERATION_COUNT = 10_000
_BODY_BY_FAILURE_MODE = {
    "raises": "raise RuntimeError",
    "returns the wrong shape": "return __import__('numpy').ones((2, 3, 7))",
    "hangs": "while True: pass",
}


class _InfiniteLoopError(BaseException):
    pass


class SyntheticSubmission(InProcessExecutor):
    """An executor of a solution's AST, with a limit on `while` iterations instead of a timeout."""

    def __init__(self, tree: ast.Module) -> None:
        self._source_cell = CodeCell("<synthetic>", None, ast.unparse(tree))
        tree = ast.parse(self._source_cell.text)  # Parsing copies the tree faster than deepcopy.
        for node in ast.walk(tree):
            if isinstance(node, ast.While):
                node.body.insert(0, ast.parse("__loop__()").body[0])
        self._iteration_counter = itertools.count()
        super().__init__({"__name__": "synthetic", "__loop__": self._count_iteration})
        exec(compile(tree, self._source_cell.file, "exec"), self.namespace)

    def get_source(self, filename: str) -> CodeCell:
        return (
            self._source_cell
            if filename == self._source_cell.file
            else super().get_source(filename)
        )

    def execute_script(self, script: Script, timeout: float = 0) -> ExecutionResult:
        self._iteration_counter = itertools.count()
        try:
            return super().execute_script(script)
        except _InfiniteLoopError:
            return ExecutionResult(error=ExecutionError(limit="call"))

    def _count_iteration(self) -> None:
        if next(self._iteration_counter) > _MAX_ITERATION_COUNT:
            raise _InfiniteLoopError


def generate_broken_submissions(
    tree: ast.Module, name: str
) -> Iterator[tuple[str, SyntheticSubmission]]:
    """Yield each failure mode, with a copy of `tree` whose function or method `name` has it."""
    for failure_mode, body in _BODY_BY_FAILURE_MODE.items():
        tree_copy = ast.parse(ast.unparse(tree))
        if function := find_function_definitions(tree_copy).get(name):
            function.body = ast.parse(body).body
            yield failure_mode, SyntheticSubmission(tree_copy)


@dataclass(frozen=True)
class _TrivialExecutor(ScriptExecutor):
    """An executor that returns the same constant or exception type for every script."""

    reference: ReferenceProvider
    value: Any = None
    matches_shape: bool = False  # whether to broadcast `value` to the expected result's shape
    exception_type: str = ""

    def execute_script(self, script: Script, timeout: float = 0) -> ExecutionResult:
        if not self.matches_shape and not self.exception_type:
            return ExecutionResult(self.value)
        expected = self.reference.compute_expected_result(script)
        if self.exception_type:
            return ExecutionResult(
                error=ExecutionError(self.exception_type, step_number=expected.last_step_index)
            )
        return ExecutionResult(_fill_with_constant(expected.value, self.value))

    def list_dependencies(self, name: str) -> Sequence[str]:
        return []


def generate_trivial_executors(
    reference: ReferenceProvider, exception_types: set[str]
) -> Iterator[tuple[str, ScriptExecutor]]:
    """Yield a description and an executor for each constant and each of `exception_types`."""
    yield "zeros", _TrivialExecutor(reference, 0, matches_shape=True)
    yield "ones", _TrivialExecutor(reference, 1, matches_shape=True)
    constants: list[Any] = [None, 0, 1, -1, True, False, [], {}]
    yield from ((repr(value), _TrivialExecutor(reference, value)) for value in constants)
    for exception_type in sorted({"AssertionError", *exception_types}):
        yield f"with {exception_type}", _TrivialExecutor(reference, exception_type=exception_type)


def return_first_argument(*args: Any, **kwargs: Any) -> Any:
    return next(iter([*args, *kwargs.values()]), None)


def _fill_with_constant(value: Any, constant: int) -> Any:
    """Return a value with the structure and shapes of `value`, filled with `constant`."""
    if isinstance(value, Mapping):
        return {key: _fill_with_constant(item, constant) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_fill_with_constant(item, constant) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return np.full(np.shape(get_handler(value).convert_to_plain_value(value)), constant)
