"""The student's commands as functions for Jupyter and Colab: `check`, `pack` and `debug`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from IPython.core.debugger import Pdb
from IPython.core.getipython import get_ipython

from grader.common.errors import UserError
from grader.common.sources import is_notebook
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.judge.case_suite import CaseSuite
from grader.kit.debugging import DebugSession
from grader.kit.folder import Kit, find_kit
from grader.kit.hand_in import gather
from grader.kit.kernel_history import KernelHistorySlice
from grader.kit.packing import pack_submission
from grader.kit.precheck import has_passed_all_checks, precheck
from grader.kit.report_files import write_precheck_reports
from grader.kit.selection import NoPublicChecksError, PrecheckRequest, parse_precheck_request
from grader.reports.terminal import format_text_report


@dataclass(frozen=True, repr=False)
class Report:
    passed: bool
    text: str

    def __repr__(self) -> str:
        return self.text


def check(*what: object, part: str | None = None) -> Report:
    """Run the public checks that `what` and `part` select, or all of them by default.

    Each function is checked as you last ran it, saved or not. A function that you have not run is
    read from the saved notebook. `check("ridge")` checks one function or part, and `check("p2.py")`
    checks a saved file.
    """
    try:
        request = parse_precheck_request(_resolve_target_names(what), part)
    except NoPublicChecksError as error:
        return Report(True, str(error))
    history = None if request.path else _slice_kernel_history(request.kit)
    result = precheck(request.kit, files := _gather_files(request, history), request.check_ids)
    if history and not has_passed_all_checks(result) and history.include_saved_statements():
        result = precheck(request.kit, files := _gather_files(request, history), request.check_ids)
    if history:
        result = history.remap_locations(result, files)
        result.notices += history.list_unsaved_notices()
    page_path = write_precheck_reports(request.kit, result)
    text = format_text_report(request.kit.manifest.rubric, result)
    if not has_passed_all_checks(result):
        text += f"\nThe full report is {page_path}."
    return Report(has_passed_all_checks(result), text)


def pack(out: str | Path | None = None, add: Sequence[str | Path] | str | Path = ()) -> Report:
    """Write your saved files and the paths in `add` to the zip `out`, and check its contents."""
    kit = find_kit()
    history = _slice_kernel_history(kit)
    added_paths = [Path(add)] if isinstance(add, str | Path) else list(map(Path, add))
    pack_result = pack_submission(
        kit,
        Path(out) if out else None,
        added_paths,
        history.list_unsaved_notices() if history else [],
    )
    return Report(pack_result.is_complete, pack_result.text)


def debug(*what: object) -> None:
    """Start the debugger in the function `what`, on a failing input: `debug("ridge")`."""
    request = parse_precheck_request(_resolve_target_names(what))
    if (shell := get_ipython()) is None:
        raise UserError("Outside a notebook, run: grader debug")
    history = None if request.path else _slice_kernel_history(request.kit)
    debug_session = DebugSession(request.kit, _gather_files(request, history), request.check_ids)
    if debug_session.function_name not in shell.user_ns:
        raise UserError(f"Run the cell that defines `{debug_session.function_name}` first.")
    debug_session.run_debugger(InProcessExecutor(shell.user_ns), Pdb)


def _resolve_target_names(arguments: Sequence[object]) -> list[str]:
    """Flatten `arguments` and return their names, so that `check(ridge)` means `check("ridge")`."""
    return [
        _resolve_target_name(target)
        for argument in arguments
        for target in (argument if isinstance(argument, list | tuple) else [argument])
        if target is not None
    ]


def _resolve_target_name(target: object) -> str:
    if isinstance(target, str | Path):
        return str(target)
    if name := getattr(target, "__name__", None):
        return str(name)
    if shell := get_ipython():
        # IPython also binds recent outputs to names that start with an underscore.
        for name, value in shell.user_ns.items():
            if value is target and not name.startswith("_"):
                return str(name)
    raise UserError(
        f"The argument of type {type(target).__name__} has no name. "
        'Put the name in quotes, as in check("ridge").'
    )


def _gather_files(request: PrecheckRequest, history: KernelHistorySlice | None) -> dict[str, bytes]:
    unsaved_files = {history.notebook_name: history.build_notebook()} if history else {}
    return gather(request.kit, request.path, unsaved_files=unsaved_files).files


def _slice_kernel_history(kit: Kit) -> KernelHistorySlice | None:
    if not ((shell := get_ipython()) and shell.history_manager):
        return None
    default_name = next(filter(is_notebook, kit.template_files), f"{kit.manifest.name}.ipynb")
    # A kernel starts in its notebook's directory, but the working directory may have changed since.
    start_directory = Path(shell.starting_dir)
    paths = {
        path
        for directory in (start_directory, Path.cwd(), kit.root)
        for path in directory.glob("*.ipynb")
    }
    ranked_paths = sorted(
        paths, key=lambda path: (path.name != default_name, path.parent != start_directory, path)
    )
    notebooks = {
        path.relative_to(kit.root).as_posix(): path.read_bytes()
        for path in ranked_paths
        if path.is_relative_to(kit.root)
    }
    names = CaseSuite(kit.assignment, kit.load_data(), None).requested_names
    return KernelHistorySlice(shell.history_manager.input_hist_raw, notebooks, default_name, names)
