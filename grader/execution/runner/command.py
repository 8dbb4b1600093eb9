"""Runs a program in its directory as `python p3.py ARGUMENTS` would, and parses its output files.

The program runs in the runner's process, so that its figures can be captured and its helpers can
be replaced by the reference's.
"""

import ast
import contextlib
import io
import os
import posixpath
import re
import sys
import time
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from grader.common.sources import contains_plotting_code, parse_code_cells
from grader.execution.patching import patch_helpers
from grader.execution.protocol import LoadRequest
from grader.execution.runner.compiler import StatementCompiler
from grader.execution.runner.execution_context import ExecutionContext
from grader.execution.runner.figures import FigureCollector
from grader.execution.runner.outputs import parse_output_file
from grader.execution.script import is_program
from grader.execution.syntax.definition_selection import BACKUP_FILENAME_PATTERN

_MAX_OUTPUT_FILE_COUNT = 200
_MTIME_RESOLUTION_SECONDS = 0.03


def find_program_file(program_name: str, files: Sequence[str]) -> str | None:
    """Return the path in `files` that best matches `program_name`, or None if none matches.

    For `p3.py`, an exact match is preferred to a name such as `P3 (1).py` or `ann_p3.py`.
    """
    name_pattern = re.compile(
        rf"(?<![a-z0-9]){re.escape(program_name.removesuffix('.py'))}(?![0-9]).*\.py$", re.I
    )

    def rank_file(file: str) -> tuple[object, ...]:
        is_exact = PurePosixPath(file).name.lower() == program_name.lower()
        return bool(BACKUP_FILENAME_PATTERN.search(file)), not is_exact, file.count("/"), file

    return min(
        (file for file in files if name_pattern.search(PurePosixPath(file).name)),
        key=rank_file,
        default=None,
    )


def _resolve_path(program_path: str, relative_path: str) -> str:
    return posixpath.normpath(posixpath.join(program_path, "..", relative_path))


@dataclass(frozen=True)
class CommandLineProgram:
    """A submitted program, wrapped as a callable that a script can invoke."""

    root_directory: Path
    file: str
    load_request: LoadRequest
    execution_context: ExecutionContext

    def __call__(self, arguments: Sequence[Any], helpers: Mapping[str, Any]) -> dict[str, Any]:
        """Run the program with `arguments` and with `helpers` patched in, and return its outputs.

        In the result, `written` has the parsed output files and the figures. `handed_in` has the
        submitted copy of each output file, if there is one. For each other output file,
        `relocated` has the submitted files with the same base name, keyed by path.
        """
        program_path = self.root_directory / self.file
        collector = (
            FigureCollector(self.load_request.should_render_figures)
            if contains_plotting_code(self.load_request.files)
            else None
        )
        initial_mtimes = self._read_modification_times()
        # Modification times have a coarse resolution. Wait until a rewrite would change them.
        newest_age = time.time() - max(initial_mtimes.values(), default=0) / 1e9
        time.sleep(min(max(_MTIME_RESOLUTION_SECONDS - newest_age, 0), _MTIME_RESOLUTION_SECONDS))
        with collector.capture_figures() if collector else contextlib.nullcontext():
            self._run_program(program_path, list(map(str, arguments)), helpers)
        plot_by_path = collector.plot_by_path if collector else {}
        output_by_name, comparable_names = {}, []
        changed_paths = [
            path
            for path, mtime in self._read_modification_times().items()
            if mtime != initial_mtimes.get(path)
        ]
        for path in changed_paths[:_MAX_OUTPUT_FILE_COUNT]:
            name = Path(os.path.relpath(path, program_path.parent)).as_posix()
            output_by_name[name] = plot_by_path.get(path) or parse_output_file(
                name, path.read_bytes()
            )
            if path not in plot_by_path and not arguments:
                comparable_names.append(name)
        unsaved_plots = [
            plot
            for plot in (collector.plots if collector else ())
            if not any(plot is saved_plot for saved_plot in plot_by_path.values())
        ]
        output_by_name |= {f"figure {number}": plot for number, plot in enumerate(unsaved_plots, 1)}
        return {"written": output_by_name, **self._read_submitted_outputs(comparable_names)}

    def _read_submitted_outputs(self, output_names: Sequence[str]) -> dict[str, Any]:
        """Parse the submitted copies of `output_names`, which are paths relative to the program.

        A file in another directory counts as a deliverable, so it must be compared too. A file at
        an output path of any program is excluded, because it is the output of that program.
        """
        files = self.load_request.files
        program_files = [
            find_program_file(name, list(files))
            for name in self.load_request.required_names
            if is_program(name)
        ]
        reserved_paths = {
            _resolve_path(file, name) for file in program_files if file for name in output_names
        }
        submitted_outputs, relocated_outputs = {}, {}
        for name in output_names:
            if (path := _resolve_path(self.file, name)) in files:
                submitted_outputs[name] = parse_output_file(name, files[path])
            elif paths := [
                path
                for path in sorted(files.keys() - reserved_paths)
                if posixpath.basename(path).lower() == posixpath.basename(name).lower()
            ]:
                relocated_outputs[name] = {
                    path: parse_output_file(name, files[path]) for path in paths
                }
        return {"handed_in": submitted_outputs, "relocated": relocated_outputs}

    def _read_modification_times(self) -> dict[Path, int]:
        return {
            path: path.stat().st_mtime_ns
            for path in sorted(self.root_directory.rglob("*"))
            if path.is_file()
        }

    def _run_program(self, path: Path, arguments: list[str], helpers: Mapping[str, Any]) -> None:
        """Execute `path` as `__main__`, patching in each of `helpers` once it has been defined."""
        [cell] = parse_code_cells(self.file, path.read_bytes())
        self.execution_context.register_cell(cell, str(path))
        module = types.ModuleType("__main__")
        module.__file__, namespace = str(path), vars(module)
        original_main_and_argv = sys.modules["__main__"], sys.argv
        sys.modules["__main__"], sys.argv = module, [path.name, *arguments]
        os.chdir(path.parent)
        compiler = StatementCompiler()
        try:
            with contextlib.ExitStack() as patches:
                for node in ast.parse(cell.text, path).body:
                    exec(compiler.compile_statements([node], str(path)), namespace)
                    defined_name = getattr(node, "name", None)
                    matching_helpers = {
                        name: helper
                        for name, helper in helpers.items()
                        if name.partition(".")[0] == defined_name
                    }
                    patches.enter_context(patch_helpers([namespace], matching_helpers))
        except SystemExit as system_exit:
            if system_exit.code:
                cause = system_exit.__context__ or RuntimeError(
                    f"the program exits with {system_exit.code!r}"
                )
                raise cause.with_traceback(
                    cause.__traceback__ or system_exit.__traceback__
                ) from None
        finally:
            sys.modules["__main__"], sys.argv = original_main_and_argv
            # Flush the files that are still open, as interpreter shutdown would.
            for value in list(namespace.values()):
                if isinstance(value, io.IOBase) and value not in (sys.stdout, sys.stderr):
                    with contextlib.suppress(OSError, ValueError):
                        value.flush()
