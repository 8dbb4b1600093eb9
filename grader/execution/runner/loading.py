"""Loads the submitted files that define the required names, and the modules that they import."""

import ast
import contextlib
import functools
import itertools
import os
import sys
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from grader.common.sources import is_notebook
from grader.execution.dependencies.effects import iter_possible_mutations
from grader.execution.interpreter import reset_random_state
from grader.execution.protocol import LoadReport, NotebookFigure, RunnerMessage, UnreadableFile
from grader.execution.runner import imports
from grader.execution.runner.execution_context import ExecutionContext
from grader.execution.runner.figures import FigureCollector
from grader.execution.runner.load_report import LoadReportBuilder
from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.runner.submission import LoadedSubmission
from grader.execution.runner.top_level import TopLevelExecutor, prepare_node
from grader.execution.runner.workspace import SubmissionWorkspace
from grader.execution.script import is_program
from grader.execution.syntax.definition_selection import select_definitions
from grader.execution.syntax.statements import Statement

if TYPE_CHECKING:
    from grader.execution.runner.shell import StatementShell


class SubmissionLoader:
    def __init__(
        self,
        workspace: SubmissionWorkspace,
        execution_context: ExecutionContext,
        send_message: Callable[[RunnerMessage], None],
    ) -> None:
        self._workspace, self._send_message = workspace, send_message
        self._required_names = [
            name for name in workspace.request.required_names if not is_program(name)
        ]
        self._submission = LoadedSubmission(workspace, execution_context)
        self._top_level_executor = TopLevelExecutor(workspace, execution_context, send_message)
        self._figure_collector = (
            FigureCollector(should_render=True) if workspace.request.should_render_figures else None
        )
        self._figures: list[NotebookFigure] = []

    def load_submission(self) -> tuple[LoadedSubmission, LoadReport]:
        """Execute the submission's top-level code, and return the submission and its LoadReport."""
        workspace, module_by_name = self._workspace, self._submission.module_by_name
        workspace.parse_source_files()
        self._report_unreadable_files()
        self._install_import_hooks()
        selection_by_name = select_definitions(
            workspace.get_statements_by_file(),
            self._required_names,
            workspace.request.preferred_files,
        )
        for name, selection in selection_by_name.items():
            module_by_name[name] = self._load_module(workspace.module_by_file[selection.file])
        # An import, `%run` or `exec` may also bind a name, which static analysis cannot detect.
        for module in list(workspace.module_by_file.values()):
            for name in self._required_names:
                if name not in module_by_name and self._submission.find_answer(
                    self._load_module(module), name
                ):
                    module_by_name[name] = module
        for started_module in workspace.list_started_modules():
            for module in workspace.find_importers(started_module):
                if is_notebook(module.file) and _configures_module(module, started_module):
                    self._load_module(module)
        self._top_level_executor.is_loading = False
        report = LoadReportBuilder(self._submission).build_report(selection_by_name)
        report.figures = self._figures
        return self._submission, report

    def _report_unreadable_files(self) -> None:
        for file, reason in self._workspace.read_error_by_file.items():
            self._send_message(UnreadableFile(file, reason))
        self._workspace.read_error_by_file.clear()

    def _install_import_hooks(self) -> None:
        root_directory = self._workspace.root_directory
        statements_by_file = self._workspace.get_statements_by_file()
        imports.install_import_hook(root_directory, self._import_module)
        imports.install_notebook_stub()
        nodes = (
            statement.node
            for statements in statements_by_file.values()
            for statement in statements
            if isinstance(statement.node, ast.stmt)
        )
        sys.meta_path.append(
            imports.MissingParentPackageFinder(
                nodes, root_directory, [root_directory / file for file in statements_by_file]
            )
        )

    def _load_module(self, module: LoadedModule) -> LoadedModule:
        """Execute `module` in its directory, unless it has started loading, and return it."""
        workspace = self._workspace
        path = workspace.root_directory / module.file
        if module.module_object or not path.is_file():
            return module
        imports.prioritize_import_directory(
            path.parent, workspace.root_directory, workspace.list_source_directories()
        )
        os.chdir(path.parent)
        reset_random_state()
        if is_notebook(module.file):
            self._run_notebook(module)
        else:
            self._import_module(path, "submitted_" + "".join(filter(str.isalnum, module.file)))
        with contextlib.suppress(OSError):  # Student code may have deleted the working directory.
            module.working_directory = os.getcwd()
        return module

    def _import_module(self, path: Path, name: str) -> types.ModuleType:
        """Return the module object for `path`, executing the file as `name` on the first call."""
        module = self._workspace.get_module_by_path(path)
        root_directory = self._workspace.root_directory
        if self._top_level_executor.is_loading:
            self._report_unreadable_files()
        if module.module_object is None:
            directories = self._workspace.list_source_directories()
            module.module_object = sys.modules[name] = module_object = types.ModuleType(name)
            module_object.__file__ = str(path)
            module_object.__package__ = imports.register_package(
                path.parent, root_directory, directories
            )
            if path.stem == "__init__":
                module_object.__path__ = imports.build_search_path(
                    path.parent, root_directory, directories
                )
            self._top_level_executor.run_module(module)
        return module.module_object

    def _run_notebook(self, notebook: LoadedModule) -> None:
        from grader.execution.runner.kernel import run_in_kernel  # Only notebooks need IPython.

        with (
            self._figure_collector.capture_figures()
            if self._figure_collector
            else contextlib.nullcontext()
        ):
            run_in_kernel(notebook, functools.partial(self._run_cells, notebook))
        self._top_level_executor.finalize_module(notebook)

    async def _run_cells(self, notebook: LoadedModule, shell: "StatementShell") -> None:
        async def run_statements(
            statements: Iterable[Statement], last_statement: Statement | None
        ) -> None:
            for statement in statements:
                if self._top_level_executor.should_run_statement(notebook, statement):
                    with self._top_level_executor.track_statement(notebook, statement):
                        [node] = notebook.compiler.prepare_tree([prepare_node(statement)]).body
                        filename = self._workspace.get_code_filename(statement)
                        exception = await shell.run_statement(
                            node, filename, statement is last_statement
                        )
                        if exception is not None:
                            raise exception

        for cell, group in itertools.groupby(notebook.statements, lambda statement: statement.cell):
            statements = list(group)
            run_body = functools.partial(run_statements, statements, statements[-1])
            await shell.run_split_cell(cell.text, run_body)
            if self._figure_collector:
                self._collect_open_figures(self._figure_collector, statements[-1])
        await run_statements(self._top_level_executor.iter_retries(notebook), None)

    def _collect_open_figures(self, collector: FigureCollector, last_statement: Statement) -> None:
        """Render and close the open figures, as Jupyter does after a cell's `last_statement`."""
        with self._top_level_executor.enforce_timeout(last_statement):
            collector.flush_open_figures()
        self._figures += [
            NotebookFigure(last_statement.location, plot.pop("png"))
            for plot in collector.plots
            if "png" in plot
        ]


def _configures_module(notebook: LoadedModule, module: LoadedModule) -> bool:
    """Return whether `notebook` may mutate `module`, as in `module.power = 2`."""
    mutated_names = (
        name for statement in notebook.statements for name, _ in iter_possible_mutations(statement)
    )
    return Path(module.file).stem in mutated_names
