"""Builds the LoadReport, which describes a loaded submission's definitions to the judge."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence

from grader.common.sources import SourceLocation
from grader.execution.dependencies.bytecode import find_method_dependencies, find_used_names
from grader.execution.dependencies.provenance import iter_unstable_globals
from grader.execution.protocol import DefinitionReport, ExtraDefinition, LoadReport
from grader.execution.runner.command import find_program_file
from grader.execution.runner.load_anomalies import LoadAnomalyDetector
from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.runner.submission import LoadedSubmission
from grader.execution.script import is_program, normalize_identifier
from grader.execution.syntax.definition_selection import DefinitionSelection
from grader.execution.syntax.misplaced_definitions import find_misplaced_definitions
from grader.execution.syntax.statements import Statement


class LoadReportBuilder:
    def __init__(self, submission: LoadedSubmission) -> None:
        self._submission, self._module_by_name = submission, submission.module_by_name
        self._request, self._module_by_file = (
            submission.workspace.request,
            submission.workspace.module_by_file,
        )
        self._anomaly_detector = LoadAnomalyDetector(submission.workspace)

    def build_report(self, selection_by_name: Mapping[str, DefinitionSelection]) -> LoadReport:
        """Describe each answer's definition and, if an answer is missing, the possible causes."""
        module_by_name, namespaces = self._module_by_name, self._submission.list_namespaces()
        answer_by_name = {
            name: lookup_result[0]
            for name, module in module_by_name.items()
            if (lookup_result := self._submission.find_answer(module, name))
        }
        dependencies_by_name = {
            name: find_used_names(answer_by_name.get(name), namespaces) - {name}
            for name in module_by_name
        }
        definitions = {
            name: self._build_definition(
                name, module, selection_by_name.get(name), sorted(dependencies_by_name[name])
            )
            for name, module in module_by_name.items()
        }
        definitions.update(self._iter_program_definitions())
        required_names = [name for name in self._request.required_names if not is_program(name)]
        missing_names = [
            name
            for name in required_names
            if name not in answer_by_name or definitions[name].is_stub
        ]
        ignored_files = [
            file
            for file, module in self._module_by_file.items()
            if not module.module_object and _has_student_code(module, required_names)
        ]
        if not missing_names:
            return LoadReport(definitions, ignored_files=ignored_files)
        statements = [
            statement for module in self._module_by_file.values() for statement in module.statements
        ]
        binding_by_name = {
            name: statement
            for statement in statements
            for name in statement.bound_names.intersection(missing_names)
        }
        defined_names = {
            name
            for name, selection in selection_by_name.items()
            if selection.selected_statement.is_definition
        }
        return LoadReport(
            definitions,
            find_misplaced_definitions(
                self._request.files,
                [
                    name
                    for name in missing_names
                    if name in answer_by_name or name not in defined_names
                ],
            ),
            dict(_find_local_assignments(statements, missing_names)),
            {
                name: statement.location
                for name, statement in binding_by_name.items()
                if name not in statement.defined_names
            },
            list(
                self._iter_extra_definitions(
                    set().union(*dependencies_by_name.values()), missing_names
                )
            ),
            statement_count=sum(
                not (statement.is_import or statement.is_definition) for statement in statements
            ),
            ignored_files=ignored_files,
        )

    def _iter_program_definitions(self) -> Iterator[tuple[str, DefinitionReport]]:
        """Yield (name, report) for each required program that was submitted.

        A program is assumed to call every answer whose name occurs in its source. The reports of
        those answers supply the transitive dependencies.
        """
        for name in filter(is_program, self._request.required_names):
            if file := find_program_file(name, list(self._module_by_file)):
                words = {
                    word
                    for first_statement in self._module_by_file[file].statements[:1]
                    for word in re.findall(r"\w+", first_statement.cell.text)
                }
                callees = [callee for callee in self._module_by_name if callee in words]
                yield name, DefinitionReport(True, SourceLocation(file), called_names=callees)

    def _build_definition(
        self,
        name: str,
        module: LoadedModule,
        selection: DefinitionSelection | None,
        used_names: list[str],
    ) -> DefinitionReport:
        definition = DefinitionReport(
            is_loaded=bool(self._submission.find_answer(module, name)),
            location=SourceLocation(module.file),
            called_names=[
                used_name for used_name in used_names if used_name in self._request.required_names
            ],
            callees_by_method=find_method_dependencies(module.namespace.get(name)),
            unstable_globals=list(
                iter_unstable_globals(
                    name,
                    used_names,
                    module.statements,
                    module.executed_statements,
                    module.namespace,
                )
            ),
            earlier_assignments=[
                statement.location for statement, _ in module.get_earlier_values(name)
            ],
        )
        self._anomaly_detector.record_anomalies(definition, module, {name, *used_names})
        if selection:
            definition.location, definition.statement_key = (
                selection.selected_statement.location,
                selection.selected_statement.key,
            )
            definition.conflicting_definitions = [
                statement.location for statement in selection.conflicting_definitions
            ]
            definition.shadowed_definitions = [
                statement.location for statement in selection.shadowed_definitions
            ]
            definition.is_stub, definition.parameter_names = (
                selection.selected_statement.is_stub,
                selection.selected_statement.parameter_names,
            )
        return definition

    def _iter_extra_definitions(
        self, used_names: set[str], missing_names: Sequence[str]
    ) -> Iterator[ExtraDefinition]:
        """Yield each non-required definition, and each variable named like a missing answer.

        A variable matches one of `missing_names` if they differ only in case and underscores.
        """
        normalized_names = set(map(normalize_identifier, missing_names))
        for module in self._module_by_file.values():
            for statement in (
                statement for statement in module.statements if not statement.is_stub
            ):
                for name in statement.defined_names - set(self._request.required_names):
                    if statement.is_definition or normalize_identifier(name) in normalized_names:
                        yield ExtraDefinition(
                            name, statement.location, statement.parameter_names, name in used_names
                        )


def _find_local_assignments(
    statements: Sequence[Statement], names: Sequence[str]
) -> Iterator[tuple[str, SourceLocation]]:
    """Yield (name, location) for each assignment to one of `names` inside a function."""
    for statement in (
        statement for statement in statements if isinstance(statement.node, ast.FunctionDef)
    ):
        for node in statement.nodes:
            match node:
                case ast.Name(id=name, ctx=ast.Store()) if name in names:
                    yield name, statement.cell.get_location(node.lineno)


def _has_student_code(module: LoadedModule, required_names: Sequence[str]) -> bool:
    """Return whether `module` has a non-stub definition of one of `required_names`.

    In a notebook that defines none of them, and so is not the template, any non-stub function
    with parameters counts.
    """
    required_definitions = [
        statement
        for statement in module.statements
        if statement.defined_names.intersection(required_names)
    ]
    notebook_functions = [
        statement
        for statement in module.statements
        if statement.parameter_names and statement.cell.number
    ]
    return any(not statement.is_stub for statement in required_definitions or notebook_functions)
