"""Computes a backward slice: the top-level statements that compute the values of given names."""

import ast
from collections.abc import Collection, Iterator, Sequence

from grader.execution.dependencies.effects import find_global_reads, iter_possible_mutations
from grader.execution.dependencies.graph import find_reachable_nodes
from grader.execution.syntax.statements import Statement, split_statements

WILDCARD_NAME = "*"  # The name that a star import or `%run` binds.


def select_unsaved_statements(
    executed_statements: list[Statement], saved_statements: Sequence[Statement]
) -> list[Statement]:
    """Return each of `executed_statements` that modifies an unsaved name.

    A name is unsaved if `saved_statements` lacks a statement that produced its current value.
    """
    saved_sources = set(map(get_normalized_source, saved_statements))
    history = _BindingHistory(executed_statements)
    unsaved_names = {
        name
        for name in set[str]().union(*map(history.get_modified_names, executed_statements))
        if not saved_sources.issuperset(
            map(get_normalized_source, history.list_defining_statements(name))
        )
    }
    return [
        statement
        for statement in executed_statements
        if history.get_modified_names(statement) & unsaved_names
    ]


def compute_slice(statements: list[Statement], names: Collection[str]) -> list[Statement]:
    """Return the `statements` on which `names` depend, in their original order."""
    history = _BindingHistory(statements)

    def iter_dependencies(statement: Statement) -> Iterator[Statement]:
        # A function resolves its globals when it is called, after all the cells have run.
        end_index = None if statement.is_definition else statements.index(statement)
        for name in find_global_reads(statement):
            yield from (
                history.list_defining_statements(name, end_index)
                or history.list_defining_statements(name)
            )

    roots = (
        statement
        for name in (*names, WILDCARD_NAME)
        for statement in history.list_defining_statements(name)
    )
    required_statements = set(find_reachable_nodes(roots, iter_dependencies))
    return [statement for statement in statements if statement in required_statements]


class _BindingHistory:
    """An index of the statements that bind or mutate each global."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self._statements = statements
        self._definition_by_name = {
            name: statement
            for statement in statements
            if is_function_or_class(statement)
            for name in statement.bound_names
        }
        self._mutations_by_statement = {
            statement: list(self._iter_mutations(statement)) for statement in statements
        }

    def get_modified_names(self, statement: Statement) -> set[str]:
        return {
            *statement.bound_names,
            *(name for name, _ in self._mutations_by_statement[statement]),
        }

    def list_defining_statements(self, name: str, end_index: int | None = None) -> list[Statement]:
        """Return the last binding of `name` before `end_index`, and the mutations after it."""
        statements = self._statements[:end_index]
        bindings = [statement for statement in statements if name in statement.bound_names]
        # As in grading, a stub or `margin = margin(w, X, y)` does not replace a function.
        last_binding = max(
            reversed(bindings),
            key=lambda binding: (
                not binding.is_stub,
                is_function_or_class(binding) or self._is_alias(binding),
            ),
            default=None,
        )
        if name == WILDCARD_NAME or (last_binding and last_binding.is_import):
            # Every import is kept: `import scipy.io` and `import scipy.linalg` both bind `scipy`.
            imports = [
                binding for binding in bindings if binding.is_import or name == WILDCARD_NAME
            ]
            patches = [statement for statement in statements if _sets_attribute(statement, name)]
            return list(
                {
                    get_normalized_source(statement): statement
                    for statement in (*imports, *patches)
                }.values()
            )
        later_statements = (
            statements[statements.index(last_binding) + 1 :] if last_binding else statements
        )
        # Of several mutations of one target, such as `d["key"]`, only the last is kept.
        mutation_by_target = {
            target: statement
            for statement in later_statements
            for mutated_name, target in self._mutations_by_statement[statement]
            if mutated_name == name
        }
        return list(dict.fromkeys([*filter(None, [last_binding]), *mutation_by_target.values()]))

    def _is_alias(self, statement: Statement) -> bool:
        """Return whether `statement` assigns a lambda or a definition, as in `ridge = my_ridge`."""
        match statement.node:
            case ast.Assign(value=ast.Name(id=name)):
                return name in self._definition_by_name
            case ast.Assign(value=ast.Lambda()):
                return True
        return False

    def _iter_mutations(self, statement: Statement) -> Iterator[tuple[str, str]]:
        """Yield `(name, target)` for each mutation by `statement` or a function that it calls.

        For a mutation within a called function, `target` is the source of `statement`.
        """
        roots = [] if is_function_or_class(statement) else [statement]
        for mutator in find_reachable_nodes(
            roots,
            lambda caller: filter(
                None, map(self._definition_by_name.get, find_global_reads(caller))
            ),
        ):
            for name, target in iter_possible_mutations(mutator):
                yield name, target if mutator is statement else get_normalized_source(statement)


def is_function_or_class(statement: Statement) -> bool:
    return (
        isinstance(statement.node, ast.FunctionDef | ast.ClassDef | SyntaxError)
        and statement.is_definition
    )


def _sets_attribute(statement: Statement, module_name: str) -> bool:
    """Return whether `statement` sets an attribute of `module_name`, as in `np.float = float`."""
    match statement.node:
        case ast.Assign(targets=[ast.Attribute(value=ast.Name(id=name))]):
            return name == module_name
    return False


def get_normalized_source(statement: Statement) -> str:
    if isinstance(statement.node, SyntaxError):
        return "\n".join(
            statement.cell.lines[line_number - 1] for line_number in get_line_numbers(statement)
        ).strip()
    return ast.unparse(statement.node)


def get_line_numbers(statement: Statement) -> range:
    """Return the line numbers of `statement`. A syntax error extends to the next statement."""
    if isinstance(statement.node, ast.stmt):
        return range(statement.first_line, (statement.node.end_lineno or statement.line) + 1)
    later_first_lines = [
        later_statement.first_line
        for later_statement in split_statements(statement.cell)[statement.index + 1 :]
    ]
    return range(statement.line, min(later_first_lines, default=len(statement.cell.lines) + 1))
