"""LoadedModule: the statements, namespace and load state of one submitted notebook or module."""

import ast
import builtins
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from grader.execution.dependencies.provenance import Provenance
from grader.execution.protocol import ExecutionError
from grader.execution.runner.compiler import StatementCompiler
from grader.execution.runner.lazy_imports import is_lazy_import
from grader.execution.syntax.statements import Statement

# Retaining a value of these types after a `del` uses negligible memory.
_RETAINED_TYPES = (types.ModuleType, int, float, str)


@dataclass
class LoadedModule:
    file: str
    statements: list[Statement]
    module_object: types.ModuleType | None = None  # None until loading starts.
    compiler: StatementCompiler = field(default_factory=StatementCompiler)
    working_directory: str = ""  # The working directory after the last statement.
    executed_statements: list[Statement] = field(default_factory=list)
    # Statements that were retried after the last statement, and may have overwritten a value.
    late_changes: list[Statement] = field(default_factory=list)
    # The last value that student code assigned to each required name.
    assigned_value_by_name: dict[str, Any] = field(default_factory=dict)
    # Every (statement, value) assignment to each required name, in execution order.
    assignments_by_name: dict[str, list[tuple[Statement, Any]]] = field(default_factory=dict)
    caught_errors_by_statement: dict[Statement, list[ExecutionError]] = field(default_factory=dict)
    provenance: Provenance = field(default_factory=dict)
    _answer_by_name: dict[str, Any] = field(default_factory=dict)
    # Globals that the answers may need, saved in case a later statement deletes or rebinds them.
    _retained_value_by_name: dict[str, Any] = field(default_factory=dict)

    @property
    def namespace(self) -> dict[str, Any]:
        return vars(self.module_object) if self.module_object else {}

    @cached_property
    def imported_modules(self) -> set[str]:
        return {name for statement in self.statements for name in statement.imported_modules}

    def overwrites_answer_with_stub(self, statement: Statement) -> bool:
        """Return whether `statement` is a template stub for an answer that is already defined."""
        return statement.is_stub and any(
            name in self._answer_by_name for name in statement.bound_names
        )

    def record_retry(self, statement: Statement) -> None:
        """Add `statement` to `late_changes`, unless it only binds names that have no value yet."""
        has_value = any(self.namespace.get(name) is not None for name in statement.bound_names)
        if has_value or not statement.bound_names:
            self.late_changes.append(statement)

    def record_statement(self, statement: Statement, required_names: Sequence[str]) -> None:
        """Record that `statement` succeeded, and save the values needed by `restore_answers`."""
        self.executed_statements.append(statement)
        for name in statement.bound_names & self.namespace.keys():
            value = self.namespace[name]
            if callable(value) or (
                isinstance(value, _RETAINED_TYPES)
                and not callable(self._retained_value_by_name.get(name))
            ):
                self._retained_value_by_name[name] = value
            if name not in required_names or name not in statement.defined_names:
                continue
            self.assigned_value_by_name[name] = value
            self.assignments_by_name.setdefault(name, []).append((statement, value))
            shadows_callable = not callable(value) and callable(self._answer_by_name.get(name))
            if (callable(value) or isinstance(value, dict)) and not (
                shadows_callable or statement.is_stub
            ):
                self._answer_by_name[name] = value

    def get_earlier_values(self, name: str) -> list[tuple[Statement, Any]]:
        """Return (statement, value) for each overwritten value of `name`, excluding stubs."""
        current_value = self.namespace.get(name)
        return [
            (statement, value)
            for statement, value in self.assignments_by_name.get(name, [])
            if value is not current_value
            and not statement.is_stub
            and callable(value) == callable(current_value)
        ]

    def restore_answers(self) -> None:
        """Restore the answers, globals and builtins that later statements rebound or deleted.

        Examples are `margin = margin(w, X, y)`, `del np`, `sum = 0`, and an import of a library's
        `null_space` over the student's.
        """
        namespace = self.namespace
        for name, value in self._retained_value_by_name.items():
            is_shadowed = isinstance(value, types.FunctionType) and not callable(
                namespace.get(name)
            )
            if is_shadowed or name not in namespace:
                namespace[name] = value
        for name in [
            name
            for name in namespace
            if name in vars(builtins) and name[0] != "_" and not callable(namespace[name])
        ]:
            if self._is_used_only_as_callee(name) and not is_lazy_import(namespace[name]):
                del namespace[name]
        namespace.setdefault("__builtins__", vars(builtins))
        namespace.update(self._answer_by_name)

    def _is_used_only_as_callee(self, name: str) -> bool:
        """Return whether function and class bodies refer to `name`, and only by calling it."""
        definitions = [
            statement.node
            for statement in self.executed_statements
            if isinstance(statement.node, ast.FunctionDef | ast.ClassDef)
        ]
        nodes = [
            node
            for definition in definitions
            for body_statement in definition.body
            for node in ast.walk(body_statement)
        ]
        callees = {node.func for node in nodes if isinstance(node, ast.Call)}
        references = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
        return bool(references) and callees.issuperset(references)
