"""LoadedSubmission: resolves the names that a script uses to the student's answers."""

import os
import sys
import types
from typing import Any

from grader.common.sources import CodeCell
from grader.execution.runner import imports
from grader.execution.runner.command import CommandLineProgram, find_program_file
from grader.execution.runner.execution_context import ExecutionContext
from grader.execution.runner.lazy_imports import is_lazy_import, resolve_lazy_import
from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.runner.state import serialize_objects
from grader.execution.runner.workspace import SubmissionWorkspace
from grader.execution.script import EARLIER_VALUE_SEPARATOR, is_program


class LoadedSubmission:
    def __init__(self, workspace: SubmissionWorkspace, execution_context: ExecutionContext) -> None:
        self.workspace, self.execution_context = workspace, execution_context
        self.module_by_name: dict[str, LoadedModule] = {}  # The module that defines each answer.

    def resolve_name(self, name: str) -> Any:
        """Return the program or answer `name`, or raise NameError.

        Resolving an answer also changes to its module's working directory. A name that is not in
        `module_by_name` is searched for in every module, because a helper that the student never
        defined may have been patched in.
        """
        workspace = self.workspace
        if is_program(name) and (file := find_program_file(name, list(workspace.module_by_file))):
            imports.prioritize_import_directory(
                (workspace.root_directory / file).parent,
                workspace.root_directory,
                workspace.list_source_directories(),
            )
            return CommandLineProgram(
                workspace.root_directory, file, workspace.request, self.execution_context
            )
        base_name, separator, index = name.partition(EARLIER_VALUE_SEPARATOR)
        if separator:
            self.resolve_name(base_name)  # Called only to change the working directory.
            return self.module_by_name[base_name].get_earlier_values(base_name)[int(index)][1]
        for module in (
            [self.module_by_name[name]]
            if name in self.module_by_name
            else workspace.module_by_file.values()
        ):
            if lookup_result := self.find_answer(module, name):
                os.chdir(
                    module.working_directory or (workspace.root_directory / module.file).parent
                )
                return lookup_result[0]
        raise NameError(f"name {name!r} is not defined")

    def find_answer(self, module: LoadedModule, name: str) -> tuple[Any] | None:
        """Return the student's value of `name` in `module` as a 1-tuple, or None if there is none.

        The tuple distinguishes an answer whose value is None. A value that was only imported from
        a library is not an answer.
        """
        if name not in module.namespace:
            return None
        value = resolve_lazy_import(module.namespace[name])
        if is_lazy_import(value):  # The lazy import failed to resolve.
            return None
        assigned_values = (
            source_module.assigned_value_by_name[name]
            for source_module in self.workspace.module_by_file.values()
            if name in source_module.assigned_value_by_name
        )
        is_assigned = any(value is assigned_value for assigned_value in assigned_values)
        if is_assigned or not self._is_library_value(name, value):
            return (value,)
        return (
            (module.assigned_value_by_name[name],)
            if name in module.assigned_value_by_name
            else None
        )

    def list_namespaces(self) -> list[dict[str, Any]]:
        return self.workspace.list_namespaces()

    def serialize_state(self) -> bytes | None:
        """Serialize the answers and every object reachable from them, or return None on failure."""
        answers = [module.namespace.get(name) for name, module in self.module_by_name.items()]
        return serialize_objects(answers, self.list_namespaces())

    def is_monitored_frame(self, frame: types.FrameType) -> bool:
        return frame.f_code.co_filename in self.execution_context.cell_by_filename

    def get_source(self, filename: str) -> CodeCell:
        return self.execution_context.cell_by_filename[filename]

    def get_file_provenance(self, namespace: dict[str, Any], name: str) -> dict[str, bool]:
        """Map each file that `namespace[name]` may derive from to whether it certainly does."""
        return {
            file: is_certain
            for module in self.workspace.list_started_modules()
            if module.namespace.get(name) is namespace.get(name)
            for file, is_certain in module.provenance.get(name, {}).items()
        }

    def _is_library_value(self, name: str, value: Any) -> bool:
        """Return whether a module outside the submission binds `name` to `value`."""
        student_namespace_ids = {id(namespace) for namespace in self.list_namespaces()}
        namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        return any(
            name in namespace
            and namespace[name] is value
            and id(namespace) not in student_namespace_ids
            for namespace in namespaces
        )
