"""Implements `grader debug`: runs a failed case under pdb, stopping in the student's function."""

import bdb
import contextlib
import os
import pdb
import sys
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from grader.assignment.model import get_top_level_name
from grader.common.errors import UserError
from grader.common.sources import normalize_file_extensions
from grader.diagnosis.messages import explain_case_result
from grader.diagnosis.reproducer import AnswerFiles
from grader.execution.interpreter import CodeUnderTest, ScriptInterpreter
from grader.execution.launch.startup import RUNNER_ENVIRONMENT_VARIABLES
from grader.execution.proxy.callbacks import CallbackHandler
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.runner.access_filter import AccessFilter
from grader.execution.runner.execution_context import ExecutionContext
from grader.execution.runner.loading import SubmissionLoader
from grader.execution.runner.workspace import CELL_FILENAME_PREFIX, SubmissionWorkspace
from grader.judge.case_runner import CaseResult, find_smallest_failure, run_check
from grader.judge.dependencies import DependencyGraph
from grader.kit.folder import Kit
from grader.kit.precheck import create_precheck_sandbox, create_precheck_suite, select_files_to_run
from grader.reports.plain import sanitize_log_text
from grader.values.type_handler import format_value

_DEBUGGER_HELP = (
    "Type n for the next line, s to step into a call, p NAME to see a value, c to go on, q to quit."
)


class _TerminalDebugger(pdb.Pdb):
    """A Pdb that prints paths relative to `workspace_root`, the submission's temporary copy."""

    def __init__(self, workspace_root: Path) -> None:
        super().__init__()
        self._workspace_prefix = os.path.join(self.canonic(str(workspace_root.resolve())), "")

    def message(self, msg: str, *args: Any, **keywords: Any) -> None:
        super().message(
            str(msg).replace(self._workspace_prefix, "").replace(CELL_FILENAME_PREFIX, "<"),
            *args,
            **keywords,
        )


class DebugSession:
    """Selects one case of the checks `check_ids`, and runs it under a debugger.

    A helper's failed case takes precedence over its caller's. If no case fails, the first is used.
    """

    def __init__(
        self, kit: Kit, files: Mapping[str, bytes], check_ids: Collection[str] | None
    ) -> None:
        self._kit, self._files = kit, normalize_file_extensions(select_files_to_run(kit, files))
        self._suite = suite = create_precheck_suite(kit, self._files)
        suite.compute_expected_results()
        with SandboxExecutor(
            create_precheck_sandbox(kit), suite.build_workload(self._files), suite.rubric.limits
        ) as executor:
            self._case_result = self._select_case_result(
                executor, check_ids or kit.assignment.checks
            )
            self._load_request = executor.build_load_request()
        self._create_terminal_debugger: Callable[[], pdb.Pdb] = pdb.Pdb
        self.function_name = get_top_level_name(self._case_result.check.function)

    def _select_case_result(
        self, executor: SandboxExecutor, check_ids: Collection[str]
    ) -> CaseResult:
        requested_checks = [self._kit.assignment.checks[check_id] for check_id in check_ids]
        functions = dict.fromkeys(check.function for check in requested_checks)
        checks = []
        for function in DependencyGraph(self._suite, executor).sort_functions(functions):
            definition = executor.definitions.get(get_top_level_name(function))
            if definition and definition.is_loaded and not definition.is_stub:
                checks += [
                    check
                    for check in requested_checks
                    if check.function == function and self._suite.get_cases(check)[0].has_inputs
                ]
        if not checks:
            raise UserError(
                "There is nothing to step into. Each requested answer is not a function, "
                f"is not written yet, or does not load: {', '.join(functions)}"
            )
        runs = (run_check(self._suite, executor, check) for check in checks)
        failure = next(filter(None, map(find_smallest_failure, runs)), None)
        return failure or run_check(self._suite, executor, checks[0])[0]

    @contextlib.contextmanager
    def load_submission(self) -> Iterator[CodeUnderTest]:
        """Load the submission into this process as the runner would, and yield it.

        The environment variables and hooks are not restored, so the process must exit afterwards.
        """
        streams, original_directory = (sys.stdin, sys.stdout, sys.stderr), Path.cwd()
        os.environ.update(RUNNER_ENVIRONMENT_VARIABLES)
        with tempfile.TemporaryDirectory(
            prefix="grader-", ignore_cleanup_errors=True
        ) as temporary_directory:
            os.environ["HOME"] = temporary_directory
            root = Path(temporary_directory, "submission")
            self._create_terminal_debugger = partial(_TerminalDebugger, root)
            workspace = SubmissionWorkspace(root, self._load_request)
            AccessFilter(root.parent, self._kit.manifest.modules).install_hooks()
            submission, _ = SubmissionLoader(
                workspace, ExecutionContext(self._load_request.max_output_bytes), lambda _: None
            ).load_submission()
            sys.stdin, sys.stdout, sys.stderr = streams
            try:
                yield submission
            finally:
                os.chdir(original_directory)

    def run_debugger(
        self, submission: CodeUnderTest, create_debugger: Callable[[], pdb.Pdb] | None = None
    ) -> None:
        """Run the selected case on `submission` under a debugger.

        A notebook passes `create_debugger` to replace the terminal debugger.
        """
        create_debugger = create_debugger or self._create_terminal_debugger
        script = self._case_result.case.script
        self._print_case_summary()
        interpreter = ScriptInterpreter(script, submission, CallbackHandler(script).handle_request)
        breakpoint_step = _get_breakpoint_step(self._case_result)
        debugger = create_debugger()
        original_stop_here = debugger.stop_here

        def should_stop_at_frame(frame: FrameType) -> bool:
            return (
                submission.is_monitored_frame(frame)
                and (interpreter.step_number or 0) >= breakpoint_step
                and original_stop_here(frame)
            )

        debugger.stop_here = should_stop_at_frame  # type: ignore[method-assign]
        debugger.user_call = lambda frame, argument_list: None  # type: ignore[method-assign]
        try:
            execution = debugger.runcall(interpreter.run_script)
        except bdb.BdbQuit:
            return
        except Exception as error:
            print(f"It raised {traceback.format_exception_only(error)[-1].strip()}")
            _start_post_mortem(create_debugger(), submission, error)
            return
        if execution:
            print(f"It returned {format_value(execution.value)}")

    def _print_case_summary(self) -> None:
        function = self._case_result.check.function
        if not self._case_result.outcome.is_failure:
            print(f"No public check fails, so this is a case that `{function}` passes.")
        else:
            failure = explain_case_result(self._suite, self._case_result, AnswerFiles())
            print(sanitize_log_text(f"`{function}` fails on the input below. {failure.message}"))
            for name, value in failure.inputs.items():
                print(f"{name} = {value}")
        print(_DEBUGGER_HELP)


def _get_breakpoint_step(case_result: CaseResult) -> int:
    """Return the number of the step at which `case_result` had an error, or of its last call.

    The debugger does not stop in earlier steps, which only set up state.
    """
    error, last_call = case_result.execution.error, case_result.case.script.last_call
    if error and error.step_number is not None:
        return error.step_number
    return last_call.number if last_call else 0


def _start_post_mortem(debugger: pdb.Pdb, submission: CodeUnderTest, error: Exception) -> None:
    """Start `debugger` in the innermost frame of `error` that belongs to `submission`."""
    innermost_entry, entry = None, error.__traceback__
    while entry:
        if submission.is_monitored_frame(entry.tb_frame):
            innermost_entry = entry
        entry = entry.tb_next
    if innermost_entry:
        innermost_entry.tb_next = None
        debugger.reset()
        with contextlib.suppress(bdb.BdbQuit):
            debugger.interaction(None, innermost_entry)
