"""Writes a submission to the scratch directory, and parses each source file into a LoadedModule."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from grader.common.sources import UnreadableSourceError, is_notebook, is_source_file
from grader.execution.protocol import LoadRequest
from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.syntax.parsing import read_statements
from grader.execution.syntax.statements import Statement

# Libraries such as Numba recognize notebook code by this filename prefix.
CELL_FILENAME_PREFIX = "<ipython-input "


class SubmissionWorkspace:
    def __init__(self, root_directory: Path, request: LoadRequest) -> None:
        """Write the files of `request` under `root_directory`, which must not exist yet."""
        _write_workspace_files(root_directory, request.files, request.data_files)
        self.root_directory, self.request = root_directory.resolve(), request
        self.module_by_file: dict[str, LoadedModule] = {}
        self.read_error_by_file: dict[str, str] = {}  # Errors not yet reported to the judge.

    def parse_source_files(self) -> None:
        # Modules are parsed first, so that a notebook's `%%writefile` version takes precedence.
        for file in sorted(filter(is_source_file, self.request.files), key=is_notebook):
            self._parse_file(file, self.request.files[file])

    def get_module_by_path(self, path: Path) -> LoadedModule:
        """Return the module at `path`, parsing it first if student code created the file."""
        file = path.relative_to(self.root_directory).as_posix()
        return self.module_by_file.get(file) or self._parse_file(file, path.read_bytes())

    def get_statements_by_file(self) -> dict[str, list[Statement]]:
        return {file: module.statements for file, module in self.module_by_file.items()}

    def list_source_directories(self) -> list[Path]:
        return [(self.root_directory / file).parent for file in self.module_by_file]

    def list_started_modules(self) -> list[LoadedModule]:
        return [module for module in self.module_by_file.values() if module.module_object]

    def find_importers(self, module: LoadedModule) -> list[LoadedModule]:
        """Return the other modules and notebooks that import `module` at their top level."""
        module_name = Path(module.file).stem
        return [
            importer
            for importer in self.module_by_file.values()
            if importer is not module and not is_notebook(module.file)
            if module_name in importer.imported_modules
        ]

    def list_namespaces(self) -> list[dict[str, Any]]:
        return [module.namespace for module in self.list_started_modules()]

    def get_code_filename(self, statement: Statement) -> str:
        """Return the filename to pass to `compile` for `statement`."""
        cell = statement.cell
        return (
            f"{CELL_FILENAME_PREFIX}{cell.file} cell {cell.number}>"
            if cell.number
            else str(self.root_directory / cell.file)
        )

    def _parse_file(self, file: str, content: bytes) -> LoadedModule:
        """Parse `content` as the module `file`, and add `%%writefile` cells to their targets."""
        module = self.module_by_file.setdefault(file, LoadedModule(file, []))
        try:
            for target_file, parsed_statements in read_statements(file, content):
                statements = list(map(self._clear_stub_flag_if_provided, parsed_statements))
                self.module_by_file.setdefault(
                    target_file, LoadedModule(target_file, [])
                ).statements += statements
                if target_file != file:
                    self._append_cell_source(target_file, statements)
        except UnreadableSourceError as error:
            self.read_error_by_file[file] = str(error)
        return module

    def _clear_stub_flag_if_provided(self, statement: Statement) -> Statement:
        """Return `statement`, marked as a non-stub if it binds one of `request.provided_names`.

        The template implements those names completely, even if the implementation is trivial.
        """
        is_provided = not statement.bound_names.isdisjoint(self.request.provided_names)
        return replace(statement, can_be_stub=False) if is_provided else statement

    def _append_cell_source(self, file: str, statements: list[Statement]) -> None:
        with contextlib.suppress(OSError, UnicodeError):
            (self.root_directory / file).parent.mkdir(parents=True, exist_ok=True)
            with open(self.root_directory / file, "a", encoding="utf-8") as stream:
                stream.write(f"\n{statements[0].cell.text}" if statements else "")


def _write_workspace_files(
    root_directory: Path, files: dict[str, bytes], data_files: dict[str, bytes]
) -> None:
    """Write `files`, and hard-link `data_files` into each source directory and its `data/`."""
    root_directory.mkdir()
    for name, content in files.items():
        with contextlib.suppress(OSError):  # The name may be invalid on this file system.
            (root_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (root_directory / name).write_bytes(content)
    directories = {
        root_directory,
        *((root_directory / name).parent for name in files if is_source_file(name)),
    }
    for name, content in data_files.items():
        original_path = root_directory.parent / name
        original_path.write_bytes(content)
        for directory in directories:
            for link_path in (directory / name, directory / "data" / name):
                with contextlib.suppress(OSError):  # The submission may have a file named `data`.
                    link_path.parent.mkdir(exist_ok=True)
                    link_path.unlink(missing_ok=True)
                    os.link(original_path, link_path)
