"""An IPython shell that runs without interactive input, a display or network access."""

import ast
import contextlib
import io
import re
import subprocess
import sys
import types
from collections.abc import Awaitable, Callable
from typing import Any

from ipykernel.zmqshell import ZMQInteractiveShell
from IPython.core.interactiveshell import ExecutionResult
from IPython.utils.capture import CapturedIO
from traitlets.config import Config

_SKIPPED_MAGICS = (
    *("pip", "conda", "mamba", "uv", "debug", "pdb", "matplotlib", "gui"),
    *("reset", "reset_selective", "xdel"),  # These would delete functions that checks call later.
)
_NAMED_CAPTURE_PATTERN = re.compile(r"\s*%%capture(?: +--\S+)* +(\w+)")
_NETWORK_COMMAND_PATTERN = re.compile(r"\b(pip3?|conda|mamba|apt(-get)?|wget|curl|git|gdown)\b")


class StatementShell(ZMQInteractiveShell):
    """A shell that runs a cell one statement at a time, so that an error does not abort the cell.

    IPython still compiles, runs and awaits each statement, and updates `_`, `Out` and the history.
    """

    _run_cell_body: Callable[[], Awaitable[None]] | None = None
    # The output of the current cell, if the cell starts with `%%capture NAME`.
    _captured_output: io.StringIO | None = None

    def start_notebook(self, module: types.ModuleType) -> None:
        """Reset the history and the compiler, and use `module` as the user namespace."""
        shell: Any = self  # IPython has no type annotations for these methods.
        shell.history_manager.reset(new_session=False)
        shell.execution_count = 1
        shell.compile = shell.compiler_class()  # The old compiler retains `__future__` flags.
        shell.init_create_namespaces(module)
        shell.init_user_ns()

    async def run_split_cell(self, source: str, run_body: Callable[[], Awaitable[None]]) -> None:
        """Run the cell `source`, whose statements `run_body` passes to `run_statement`."""
        self._run_cell_body = run_body
        # `source` may not parse as a whole. A trailing semicolon must still suppress the output.
        placeholder = "pass;" if source.rstrip().endswith(";") else "pass"
        self._captured_output = (
            io.StringIO() if (capture_match := _NAMED_CAPTURE_PATTERN.match(source)) else None
        )
        await self.run_cell_async(source, store_history=True, transformed_cell=placeholder)
        if capture_match:
            self.user_ns[capture_match[1]] = CapturedIO(self._captured_output, io.StringIO())

    async def run_statement(
        self, node: ast.stmt, filename: str, is_last: bool
    ) -> BaseException | None:
        """Run `node` and return any exception. With `is_last`, its value is the cell's output."""
        result = ExecutionResult(None)
        interactivity = self.ast_node_interactivity if is_last else "none"
        with contextlib.redirect_stdout(self._captured_output or sys.stdout):
            await super().run_ast_nodes([node], filename, interactivity, self.compile, result)
        return result.error_before_exec or result.error_in_exec

    async def run_ast_nodes(self, *args: Any, **kwargs: Any) -> Any:
        run_body, self._run_cell_body = self._run_cell_body, None
        if run_body is None:  # A magic such as `%run` is running a nested cell.
            return await super().run_ast_nodes(*args, **kwargs)
        await run_body()
        return False

    def showtraceback(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing: formatting a traceback is slow, and ExecutionContext reports the error."""


def get_headless_shell(profile_directory: str) -> Any:
    """Return the StatementShell singleton, creating it in `profile_directory` on the first call."""
    if StatementShell.initialized():
        return StatementShell.instance()
    config = Config()
    config.HistoryManager.enabled = False
    shell: Any = StatementShell.instance(config=config, ipython_dir=profile_directory)

    def run_shell_command(command: str) -> None:
        if not _NETWORK_COMMAND_PATTERN.search(command):
            subprocess.run(shell.var_expand(command), shell=True, check=False)

    def run_pylab_magic(line: str) -> None:
        exec(
            "import numpy, matplotlib\nfrom pylab import *\nfrom matplotlib import pyplot",
            shell.user_ns,
        )

    shell.system = run_shell_command
    shell.ask_exit = _ignore_call
    shell.display_pub.publish = shell.display_pub.clear_output = _ignore_call
    shell.display_formatter.format = lambda *args, **kwargs: ({}, {})  # Nothing is displayed.
    shell.register_magic_function(run_pylab_magic, "line", "pylab")
    for magic_name in _SKIPPED_MAGICS:
        shell.register_magic_function(_ignore_call, "line_cell", magic_name)
    return shell


def _ignore_call(*args: Any, **kwargs: Any) -> None:
    pass
