"""Detects where loading may have given an answer a different value than the student's run did."""

import ast
import inspect
import numbers
import re
import typing
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import PurePath, PurePosixPath, PureWindowsPath

import numpy as np

from grader.execution.dependencies.effects import find_global_reads
from grader.execution.dependencies.influence import InfluenceIndex, InfluenceKind, Mutability
from grader.execution.protocol import DefinitionReport, ExecutionError
from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.runner.workspace import SubmissionWorkspace
from grader.execution.syntax.statements import Statement

_IMMUTABLE_TYPES = (numbers.Number, str, bytes, range, PurePath, np.ufunc, np.dtype, type(None))
_MAX_PATH_LENGTH = 200
_EXPLICIT_EXIT_PATTERN = re.compile(r"raise (?!NotImplemented)|assert False|sys\.exit\(")


class LoadAnomalyDetector:
    """Finds the failed, skipped and reordered statements that may have affected an answer."""

    def __init__(self, workspace: SubmissionWorkspace) -> None:
        self._workspace, self._started_modules = workspace, workspace.list_started_modules()
        self._failed_statements = {
            statement
            for module in self._started_modules
            for statement in _find_failed_statements(module)
        }
        self._skipped_guards = {
            statement
            for module in self._started_modules
            for statement in module.statements
            if statement.is_skipped_main_guard
        }
        self._statements_after_exit = {
            statement
            for module in self._started_modules
            for statement in _list_statements_after_exit(module)
        }
        self._module_by_stale_import = dict(self._find_stale_imports())
        # The errors that each statement caught, or would have raised by opening a misspelled path.
        self._hidden_errors_by_statement = dict(self._find_misspelled_paths())
        for module in self._started_modules:
            for statement, errors in module.caught_errors_by_statement.items():
                if not any(
                    inspect.ismodule(module.namespace.get(name)) for name in statement.bound_names
                ):
                    self._hidden_errors_by_statement.setdefault(statement, []).extend(errors)

    def record_anomalies(
        self, definition: DefinitionReport, answer_module: LoadedModule, names: Collection[str]
    ) -> None:
        """Record in `definition` each anomaly that may affect `names`.

        `names` has the name of an answer in `answer_module` and the globals that the answer uses.
        """
        retried_statements = [
            statement
            for statement in answer_module.late_changes
            if statement in answer_module.executed_statements
        ]
        has_anomalies = (
            self._failed_statements
            or self._skipped_guards
            or self._hidden_errors_by_statement
            or self._module_by_stale_import
        )
        for module in self._started_modules if has_anomalies or retried_statements else ():
            statements = sorted(
                module.statements, key=lambda statement: statement in retried_statements
            )
            for statement, influence in self._influence_index.trace_names(
                names, statements, self._failed_statements
            ):
                definition.caught_errors += self._hidden_errors_by_statement.get(statement, [])
                is_direct = module is answer_module and influence is InfluenceKind.DIRECT
                if statement in self._failed_statements:
                    definition.skipped_keys.append(statement.key)
                elif statement in self._module_by_stale_import or (
                    is_direct and statement in retried_statements
                ):
                    definition.reordered_mutation = statement.location
                elif is_direct and (
                    statement in self._skipped_guards or statement in self._statements_after_exit
                ):
                    definition.external_mutation = statement.location
        for statement, imported_module in self._module_by_stale_import.items():
            if imported_module is answer_module:
                definition.reordered_mutation = statement.location
        if reset_statement := self._find_skipped_reset(answer_module, names):
            definition.external_mutation = reset_statement.location
        for module in self._workspace.find_importers(answer_module):
            for statement in module.statements:
                if self._influence_index.can_mutate_foreign_globals(statement, names):
                    definition.external_mutation = statement.location

    def _find_stale_imports(self) -> Iterator[tuple[Statement, LoadedModule]]:
        """Yield (statement, module) for each import between two `%%writefile` cells of a module.

        The runner imports the last version of the module, but Jupyter would import an earlier one.
        """
        for module in self._started_modules:
            cells = {statement.cell for statement in module.statements}
            for importer in self._workspace.find_importers(module) if len(cells) > 1 else ():
                last_cell_number = max(
                    (cell.number or 0 for cell in cells if cell.file == importer.file), default=0
                )
                for statement in importer.statements:
                    is_earlier = 0 < (statement.cell.number or 0) < last_cell_number
                    if is_earlier and PurePath(module.file).stem in statement.imported_modules:
                        yield statement, module

    def _find_skipped_reset(self, module: LoadedModule, names: Collection[str]) -> Statement | None:
        """Return the first `%reset` or `%xdel` in `module` after a non-callable in `names` is set.

        The runner skips these magics, but in Jupyter they could have deleted the value.
        """
        has_data = False
        for statement in module.statements:
            if has_data and statement.location.source.startswith(("%reset", "%xdel")):
                return statement
            has_data |= any(
                not callable(module.namespace.get(name))
                for name in statement.defined_names.intersection(names)
            )
        return None

    @cached_property
    def _influence_index(self) -> InfluenceIndex:
        statements = [
            statement
            for file_statements in self._workspace.get_statements_by_file().values()
            for statement in file_statements
        ]
        defined_names = {name for statement in statements for name in statement.defined_names}
        module_names = [module.namespace.get("__name__") for module in self._started_modules]

        def get_mutability(name: str) -> Mutability:
            values = [
                module.namespace[name]
                for module in self._started_modules
                if name in module.namespace
            ]
            is_answer = name in self._workspace.request.required_names
            if name not in defined_names or all(
                _is_immutable(value, is_answer, module_names) for value in values
            ):
                return Mutability.IMMUTABLE
            return Mutability.FLAT if all(map(_is_flat_container, values)) else Mutability.NESTED

        return InfluenceIndex(statements, get_mutability)

    def _find_misspelled_paths(self) -> Iterator[tuple[Statement, list[ExecutionError]]]:
        """Yield (statement, errors) for each string literal with a wrong path to an existing file.

        The error is synthetic, because `glob` and `os.path.exists` raise none for such a path.
        """
        request = self._workspace.request
        files = [*request.files, *(f"data/{name}" for name in request.data_files)]
        paths = [
            PurePosixPath(file) for file in files if file not in self._workspace.module_by_file
        ]
        suffixes = tuple({path.suffix.lower() for path in paths} - {""})
        for statement in (
            (statement for module in self._started_modules for statement in module.statements)
            if suffixes
            else ()
        ):
            for node in (node for node in statement.nodes if isinstance(node, ast.Constant)):
                text = node.value if isinstance(node.value, str) else ""
                if len(text) > _MAX_PATH_LENGTH or not text.lower().endswith(suffixes):
                    continue
                pattern = PureWindowsPath(text).name or text
                matches = [path for path in paths if path.match(pattern, case_sensitive=False)]
                if matches and not any(path.match(text) for path in matches):
                    error = ExecutionError(
                        OSError.__name__,
                        f"{text!r} seems to mean {matches[0]}",
                        frames=[statement.cell.get_location(node.lineno)],
                        base_class_names=[OSError.__name__],
                    )
                    yield statement, [error]


def _list_statements_after_exit(module: LoadedModule) -> list[Statement]:
    """Return the non-import statements of `module` after its first explicit exit or `raise`.

    Jupyter's "Run All" stops there, so the student may not have intended them to run.
    """
    for index, statement in enumerate(module.statements):
        if _EXPLICIT_EXIT_PATTERN.match(statement.location.source):
            return [
                later_statement
                for later_statement in module.statements[index + 1 :]
                if not later_statement.is_import
            ]
    return []


def _find_failed_statements(module: LoadedModule) -> set[Statement]:
    """Return the statements of `module` that did not execute successfully.

    Expression statements that use only Colab, such as `drive.mount(...)`, are excluded because
    they change no value.
    """
    colab_names = {
        name
        for statement in module.statements
        if statement.is_import and "google.colab" in statement.location.source
        for name in statement.bound_names
    }
    return {
        statement
        for statement in set(module.statements).difference(module.executed_statements)
        if not (
            isinstance(statement.node, ast.Expr)
            and (read_names := find_global_reads(statement))
            and read_names <= colab_names
        )
    }


def _is_immutable(value: object, is_answer: bool, student_module_names: Collection[object]) -> bool:
    """Return whether dependency analysis may treat `value` as immutable.

    A function is immutable unless it is a closure. A class from `student_module_names` is
    immutable only if `is_answer` is true and the class has no public data attributes.
    """
    if typing.get_origin(value) or (
        inspect.isclass(value) and value.__module__ not in student_module_names
    ):
        return True  # A type alias such as `Array = np.ndarray`.
    if inspect.isclass(value):
        members = (member for key, member in vars(value).items() if not key.startswith("_"))
        return is_answer and all(
            callable(member) or inspect.isdatadescriptor(member) for member in members
        )
    is_plain_function = inspect.isroutine(value) and not getattr(value, "__closure__", None)
    return is_plain_function or isinstance(value, _IMMUTABLE_TYPES)


def _is_flat_container(value: object) -> bool:
    """Return whether `value` is a list, tuple, set or dict that contains only immutable values."""
    items = list(value.values()) if type(value) is dict else value
    return isinstance(items, list | tuple | set) and all(
        isinstance(item, _IMMUTABLE_TYPES) for item in items
    )
