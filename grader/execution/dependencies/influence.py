"""Finds the top-level statements on which an answer's value may depend.

If such a statement did not run as it does on the student's machine, the answer is held for review.
So the analysis is an over-approximation, and never decides a check's outcome. Once an answer
depends on a call, or on an object that may have an alias, every earlier statement is included.
"""

import ast
import enum
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from grader.execution.dependencies.effects import (
    find_assigned_attributes,
    find_assigned_names,
    find_escaping_names,
    find_global_reads,
    iter_possible_mutations,
)
from grader.execution.dependencies.graph import find_reachable_nodes
from grader.execution.syntax.statements import DEFINITION_NODE_TYPES, Statement

_PROCESS_STATE_READER_PATTERN = re.compile(r"open|load\w*|read\w*|\w*from(txt|file)|environ|getenv")


class InfluenceKind(enum.Enum):
    DIRECT = enum.auto()  # The statement sets the value, or passes it to code that could mutate it.
    INDIRECT = enum.auto()  # The statement could act through an alias, a file or random state.


class Mutability(enum.Enum):
    IMMUTABLE = enum.auto()
    FLAT = enum.auto()  # A container whose items are all immutable.
    NESTED = enum.auto()


class InfluenceIndex:
    """An index of the `statements` of all files. `get_mutability` takes the name of a global."""

    def __init__(
        self, statements: Sequence[Statement], get_mutability: Callable[[str], Mutability]
    ) -> None:
        self._statements, self._get_mutability = statements, functools.cache(get_mutability)
        self._definitions_by_name: dict[str, list[Statement]] = {}
        self._callable_names: set[str] = set()
        for statement in filter(_defines_callable, statements):
            self._callable_names |= statement.bound_names
            methods = (node.name for node in statement.nodes if isinstance(node, ast.FunctionDef))
            for name in statement.bound_names.union(methods):
                self._definitions_by_name.setdefault(name, []).append(statement)

    def trace_names(
        self,
        names: Collection[str],
        statements: Sequence[Statement],
        failed_statements: Collection[Statement],
    ) -> Iterator[tuple[Statement, InfluenceKind]]:
        """Yield, in reverse order, each of one file's `statements` that may affect `names`."""
        live_names = set(names)
        has_hidden_input = self._can_have_alias(names) or self._reads_process_state(names)
        for statement in (statement for statement in reversed(statements) if not statement.is_stub):
            assigned_names = find_assigned_names(statement)
            is_computation = not (statement.is_import or _defines_callable(statement))
            if is_computation and statement not in failed_statements:
                # The runner undoes an assignment such as `margin = margin(w, X, y)`.
                assigned_names -= self._callable_names
            if live_names.isdisjoint(assigned_names | self._find_side_effects(statement, names)):
                if has_hidden_input and is_computation:
                    yield statement, InfluenceKind.INDIRECT
                continue
            yield statement, InfluenceKind.DIRECT
            if statement not in failed_statements and _is_unconditional_binding(statement):
                live_names -= assigned_names & statement.bound_names
            if is_computation:
                read_names = _merge_name_sets(
                    map(find_global_reads, self._list_reachable_statements(statement, ()))
                )
                live_names |= read_names
                has_hidden_input |= _has_call(statement) or self._can_have_alias(read_names)

    def can_mutate_foreign_globals(self, statement: Statement, names: Collection[str]) -> bool:
        """Return whether `statement` may modify `names`, which are globals of another file."""
        return not self._find_side_effects(statement, names).isdisjoint(names)

    def _can_have_alias(self, names: Collection[str]) -> bool:
        """Return whether a mutable global in `names` may be aliased by code outside `names`."""
        mutable_names = set(filter(self._is_mutable, names))
        return bool(mutable_names) and any(
            (mutable_names & statement.bound_names and self._reads_student_object(statement))
            or mutable_names & self._find_escaping_globals(statement)
            for statement in self._statements
            if not (_is_undecorated_function(statement) and statement.bound_names.issubset(names))
        )

    def _reads_student_object(self, statement: Statement) -> bool:
        return any(
            self._is_mutable(name) or name in self._callable_names
            for name in find_global_reads(statement)
        )

    def _reads_process_state(self, names: Collection[str]) -> bool:
        """Return whether a definition of `names` may read a file or an environment variable."""
        return any(
            _PROCESS_STATE_READER_PATTERN.fullmatch(referenced_name)
            for name in names
            for definition in self._definitions_by_name.get(name, ())
            for referenced_name in _find_referenced_names(definition)
        )

    def _find_side_effects(self, statement: Statement, answer_names: Collection[str]) -> set[str]:
        """Return the globals that running `statement` could modify, other than by binding them.

        The definitions of `answer_names` necessarily read their globals, so only their writes
        are included.
        """
        if _defines_callable(statement) or statement.is_import:
            return set()
        reachable_statements = self._list_reachable_statements(statement, ())
        mutated_names = {
            name
            for reachable_statement in reachable_statements
            for name, source in _list_mutations(reachable_statement)
            if not source or self._is_mutable(name)
        }
        return (
            mutated_names
            | _merge_name_sets(map(find_assigned_attributes, reachable_statements))
            | _merge_name_sets(
                map(
                    self._find_escaping_globals,
                    self._list_reachable_statements(statement, answer_names),
                )
            )
        )

    def _find_escaping_globals(self, statement: Statement) -> set[str]:
        """Return the mutable globals that `statement` could mutate or keep a reference to."""
        return {
            name
            for name, uses_container in find_escaping_names(statement)
            if self._get_mutability(name) is Mutability.NESTED
            or (uses_container and self._is_mutable(name))
        }

    def _is_mutable(self, name: str) -> bool:
        return self._get_mutability(name) is not Mutability.IMMUTABLE

    def _list_reachable_statements(
        self, statement: Statement, excluded_names: Collection[str]
    ) -> list[Statement]:
        """Return `statement` and each definition that it may call, except via `excluded_names`."""
        return find_reachable_nodes(
            [statement],
            lambda caller: (
                definition
                for name in _find_referenced_names(caller).difference(excluded_names)
                for definition in self._definitions_by_name.get(name, ())
            ),
        )


def _merge_name_sets(name_sets: Iterable[Iterable[str]]) -> set[str]:
    return set[str]().union(*name_sets)


def _defines_callable(statement: Statement) -> bool:
    return isinstance(statement.node, DEFINITION_NODE_TYPES) or (
        isinstance(statement.node, ast.Assign) and isinstance(statement.node.value, ast.Lambda)
    )


def _is_undecorated_function(statement: Statement) -> bool:
    return isinstance(statement.node, ast.FunctionDef) and not statement.node.decorator_list


def _is_unconditional_binding(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Assign | ast.AnnAssign) or _defines_callable(statement)


def _has_call(statement: Statement) -> bool:
    return not statement.is_constant and any(isinstance(node, ast.Call) for node in statement.nodes)


@functools.cache
def _list_mutations(statement: Statement) -> list[tuple[str, str]]:
    return list(iter_possible_mutations(statement))


@functools.cache
def _find_referenced_names(statement: Statement) -> frozenset[str]:
    """Return the globals that `statement` reads, and all attribute names in `statement`.

    An attribute may be a method or another module's global.
    """
    attributes = (node.attr for node in statement.nodes if isinstance(node, ast.Attribute))
    return find_global_reads(statement).union(attributes)
