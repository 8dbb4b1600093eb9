"""Tests the dependency analyses of student code."""

import ast

import pytest

from grader.common.sources import CodeCell
from grader.execution.dependencies.bytecode import find_method_dependencies, find_used_names
from grader.execution.dependencies.graph import find_reachable_nodes
from grader.execution.dependencies.slicing import compute_slice
from grader.execution.syntax.statements import split_statements

# The statements of a cell, and the indices of those that compute `answer`.
SLICES = {
    "unrelated statement": (["a = 1", "b = 2", "answer = a"], [0, 2]),
    "rebinding after use": (["a = 1", "answer = a", "a = 2"], [0, 1]),
    "global of a function": (["a = 1", "def answer():\n    return a", "a = 2"], [1, 2]),
    "item assignment": (["answer = {}", "answer['a'] = 1", "b = 2"], [0, 1]),
    "mutation in a call": (["answer = []", "def add():\n    answer.append(1)", "add()"], [0, 1, 2]),
}


def test_reachable_nodes_are_listed_once_in_breadth_first_order():
    successors = {"a": "bcb", "b": "ad", "c": "d", "d": "", "e": "a"}
    assert find_reachable_nodes("aa", successors.get) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(("sources", "expected_indices"), SLICES.values(), ids=SLICES)
def test_slice_contains_only_the_statements_that_compute_the_name(sources, expected_indices):
    statements = split_statements(CodeCell("hw.ipynb", 1, "\n".join(sources)))
    actual = [ast.unparse(statement.node) for statement in compute_slice(statements, ["answer"])]
    assert actual == [sources[index] for index in expected_indices]


def test_used_names_include_the_globals_of_called_functions():
    namespace = {}
    exec("def inner(): return scale\ndef outer(): return inner()\ndef unused(): pass", namespace)
    assert find_used_names(namespace["outer"], [namespace]) == {"inner", "scale"}


def test_method_dependencies_are_transitive_and_exclude_the_method_itself():
    class Model:
        def fit(self):
            return self._run_step()

        def _run_step(self):
            return self.predict() or self.fit()

        def predict(self):
            return 0

    dependencies = find_method_dependencies(Model)
    assert (dependencies["fit"], dependencies["predict"]) == (["_run_step", "predict"], [])
