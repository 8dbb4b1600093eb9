"""Runs a student's code in a sandbox and captures its figures for display to a marker.

Rendering is slow, so it is not part of grading. Figures are rendered on first request and cached.
"""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from grader.assignment.data import Data, load_data
from grader.assignment.loading import load_assignment
from grader.assignment.program_outputs import is_figure
from grader.assignment.rubric import Part
from grader.batch.identity import locate_recorded_assignment
from grader.batch.secret_paths import list_secret_paths
from grader.common.sources import contains_plotting_code, is_notebook, normalize_file_extensions
from grader.execution.launch.base import Sandbox
from grader.execution.launch.environment import PythonEnvironment
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.store import ResultsStore
from grader.marking.answers import build_data_url
from grader.marking.render_cache import RenderCache
from grader.sandbox.backends import open_sandbox
from grader.submissions.files import compute_files_digest
from grader.submissions.written import (
    extract_answer_fragments,
    find_section_fragments,
    replace_notebook_outputs,
)
from grader.values.conversion import get_fields

_PROGRAM_TIMEOUT = 120
_PLACEHOLDER_NAME = "_"  # The runner loads every file while it searches for this required name.


class RenderedFigure(NamedTuple):
    source: str  # The notebook, or the program and its output file.
    url: str  # A data: URL.


def has_figures(part: Part, files: Mapping[str, bytes]) -> bool:
    """Return whether running the code in `files` may produce figures for the written `part`."""
    files = normalize_file_extensions(files)
    return (
        part.is_written
        and contains_plotting_code(files)
        and bool(part.figures or any(map(is_notebook, files)))
    )


class FigureRenderer:
    """Renders and caches the figures of submissions. The sandbox is opened on first use."""

    def __init__(self, store: ResultsStore) -> None:
        self._store, self._cache = store, RenderCache(store.directory.path)
        self._sandbox: Sandbox | None = None
        self._data: Data | None = None

    def render_figures(
        self, gradebook: Gradebook, part: Part, files: Mapping[str, bytes]
    ) -> tuple[list[RenderedFigure], list[str]]:
        """Return the figures that `files` draw for `part`, and a message per program that failed.

        Raise UserError or RunnerStartupError if no code can be run.
        """
        files = normalize_file_extensions(files)
        programs = sorted(
            {
                figure_spec.partition(":")[0]
                for rubric_part in gradebook.rubric.parts
                for figure_spec in rubric_part.figures
            }
        )
        cache_inputs = [
            compute_files_digest(files),
            gradebook.batch.sources_digest,
            gradebook.batch.environment_digest,
            programs,
        ]
        cell_figures, pngs_by_program, error_by_program = self._cache.get_or_create_value(
            repr(cache_inputs).encode(), lambda: self._capture_figures(gradebook, files, programs)
        )
        figures = list(_iter_notebook_figures(part, files, cell_figures)) + [
            RenderedFigure(f"{program}: {path}", build_data_url("image/png", png))
            for program, _, requested_name in (spec.partition(":") for spec in part.figures)
            for path, png in pngs_by_program.get(program, {}).items()
            if requested_name in ("", PurePosixPath(path).name)
        ]
        error_messages = [
            message
            for program, message in error_by_program.items()
            if any(spec.startswith(program) for spec in part.figures)
        ]
        return figures, error_messages

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def _capture_figures(
        self, gradebook: Gradebook, files: Mapping[str, bytes], programs: list[str]
    ) -> Any:
        """Load `files` and run `programs` in the sandbox.

        Return the (file, cell, PNG) tuples captured during loading, the PNGs that each program
        saved, keyed by path, and the error message of each program that failed.
        """
        paths = locate_recorded_assignment(gradebook.events, self._store.directory)
        rubric, batch = gradebook.rubric, gradebook.batch
        self._sandbox = self._sandbox or open_sandbox(
            "auto",
            list_secret_paths(gradebook, self._store.directory, paths),
            rubric.packages,
            PythonEnvironment.from_path(batch.python_path),
        )
        if self._data is None:
            self._data = load_data(
                rubric.data, batch.data_directory, load_assignment(paths).generate_data
            ).select_files(rubric.data.files)
        workload = Workload(
            files,
            self._data.files,
            [_PLACEHOLDER_NAME, *programs],
            packages=rubric.packages,
            should_render_figures=True,
        )
        pngs_by_program, error_by_program = {}, {}
        limits = rubric.limits.model_copy(update={"answer_mb": 64})
        with SandboxExecutor(self._sandbox, workload, limits) as executor:
            cell_figures = [
                (figure.location.file, figure.location.cell, figure.png)
                for figure in executor.load_report.figures
            ]
            for program in (name for name in programs if name in executor.definitions):
                execution = executor.call_function(program, [], _PROGRAM_TIMEOUT)
                outputs = get_fields((get_fields(execution.value) or {}).get("written")) or {}
                pngs_by_program[program] = {
                    str(path): output["png"]
                    for path, output in outputs.items()
                    if is_figure(output) and isinstance(output.get("png"), bytes)
                }
                if error := execution.error:
                    cause = error.exception_type or "it goes over a limit"
                    error_by_program[program] = f"`python {program}` stops before its end: {cause}."
        return cell_figures, pngs_by_program, error_by_program


def _iter_notebook_figures(
    part: Part, files: Mapping[str, bytes], cell_figures: list[Any]
) -> Iterator[RenderedFigure]:
    """Yield the `cell_figures` in the notebook section of `part`, or directly before its heading.

    If a notebook has no such heading and `part.figures` is not empty, yield all of its figures.
    """
    for name in filter(is_notebook, files):
        if figures := [(cell, png) for file, cell, png in cell_figures if file == name]:
            fragment_lists = extract_answer_fragments(
                {name: replace_notebook_outputs(files[name], figures)}
            )
            all_fragments = [fragment for fragments in fragment_lists for fragment in fragments]
            for fragment in find_section_fragments(fragment_lists, part.title) or (
                all_fragments if part.figures else []
            ):
                if fragment.is_output:
                    yield RenderedFigure(name, fragment.images.get("", ""))
