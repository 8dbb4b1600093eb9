"""Executes top-level statements, each with a separate timeout, and notifies the judge before each.

If a statement crashes the process, the judge can then identify it and reload without it.
"""

import ast
import contextlib
import itertools
import math
from collections.abc import Callable, Iterator

from grader.execution.dependencies.provenance import update_provenance
from grader.execution.file_audit import audit_opened_files
from grader.execution.protocol import (
    ExecutionError,
    RunnerMessage,
    SkippedStatement,
    StatementStarted,
)
from grader.execution.runner.caught_exceptions import instrument_except_handlers
from grader.execution.runner.execution_context import ExecutionContext
from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.runner.workspace import SubmissionWorkspace
from grader.execution.syntax.statements import Statement

_REDUCED_STATEMENT_TIMEOUT = 1.0


class TopLevelExecutor:
    def __init__(
        self,
        workspace: SubmissionWorkspace,
        execution_context: ExecutionContext,
        send_message: Callable[[RunnerMessage], None],
    ) -> None:
        self._workspace, self._request = workspace, workspace.request
        self._execution_context, self._send_message = execution_context, send_message
        self._statement_stack: list[Statement] = []
        self._error_by_statement: dict[Statement, ExecutionError] = {}
        # After loading, a top-level statement runs only when a function imports its module.
        self.is_loading = True

    def run_module(self, module: LoadedModule) -> None:
        for statement in itertools.chain(module.statements, self.iter_retries(module)):
            if self.should_run_statement(module, statement):
                with self.track_statement(module, statement):
                    nodes, filename = (
                        [prepare_node(statement)],
                        self._workspace.get_code_filename(statement),
                    )
                    exec(module.compiler.compile_statements(nodes, filename), module.namespace)
        self.finalize_module(module)

    def should_run_statement(self, module: LoadedModule, statement: Statement) -> bool:
        return (
            statement.key not in self._request.skipped_keys
            and not module.overwrites_answer_with_stub(statement)
        )

    @contextlib.contextmanager
    def track_statement(self, module: LoadedModule, statement: Statement) -> Iterator[None]:
        """Record the effects of the block that executes `statement`, or capture its error."""
        cell = statement.cell
        self._execution_context.register_cell(cell, self._workspace.get_code_filename(statement))
        self._error_by_statement.pop(statement, None)
        opened_files: set[str] = set()
        with (
            audit_opened_files(opened_files.add)
            if self._request.traced_files
            else contextlib.nullcontext(),
            self.enforce_timeout(statement)
            if self.is_loading
            else self._capture_errors() as errors,
        ):
            yield
        if self._request.traced_files:
            update_provenance(
                module.provenance,
                statement,
                opened_files.intersection(self._request.traced_files),
                module.namespace,
            )
        if self.is_loading and (
            caught_errors := self._execution_context.exception_recorder.drain_errors()
        ):
            module.caught_errors_by_statement[statement] = caught_errors
        if not errors:
            module.record_statement(statement, self._request.required_names)
            return
        self._error_by_statement[statement] = error = errors[0]
        if isinstance(syntax_error := statement.node, SyntaxError):
            error.message, error.frames = (
                syntax_error.msg,
                [cell.get_location(syntax_error.lineno or statement.line)],
            )

    def iter_retries(self, module: LoadedModule) -> Iterator[Statement]:
        """Yield each statement of `module` that raised NameError for a name that is now bound.

        The caller must execute each statement before requesting the next.
        """
        has_progressed = True
        while has_progressed:
            has_progressed = False
            for statement in module.statements:
                if (error := self._error_by_statement.get(statement)) and _can_retry_statement(
                    module, statement, error
                ):
                    module.record_retry(statement)
                    yield statement
                    has_progressed |= self._error_by_statement.get(statement) != error

    def finalize_module(self, module: LoadedModule) -> None:
        """Restore the answers in `module`, and report its failed statements to the judge."""
        module.restore_answers()
        for statement in module.statements:
            if self.is_loading and (error := self._error_by_statement.get(statement)):
                self._send_message(
                    SkippedStatement(
                        statement.key,
                        statement.location,
                        error,
                        sorted(statement.bound_names),
                        statement.is_import,
                    )
                )

    @contextlib.contextmanager
    def enforce_timeout(self, statement: Statement) -> Iterator[list[ExecutionError]]:
        """Run the block under the timeout of `statement`, and add any error to the yielded list."""
        self._statement_stack.append(statement)
        with self._execution_context.capture_errors(*self._begin_statement(statement)) as errors:
            yield errors
        self._statement_stack.pop()
        if self._statement_stack:  # Restart the timeout of the statement that imported this module.
            self._execution_context.timer.set_timeout(
                *self._begin_statement(self._statement_stack[-1])
            )

    @contextlib.contextmanager
    def _capture_errors(self) -> Iterator[list[ExecutionError]]:
        """Append the block's exception to the yielded list, without setting a timeout.

        An import inside a function runs under the timeout of that function's call.
        """
        errors: list[ExecutionError] = []
        try:
            yield errors
        except (Exception, SystemExit) as exception:
            errors.append(self._execution_context.describe_exception(exception))

    def _begin_statement(self, statement: Statement) -> tuple[float, str]:
        """Notify the judge that `statement` starts, and return its timeout and limit name."""
        self._send_message(StatementStarted(statement.key, statement.location))
        if statement.has_top_level_await:  # LimitExceededError would stop the kernel's event loop.
            return math.inf, "statement"  # The judge's timeout still applies.
        if (
            self._execution_context.timer.elapsed_seconds > self._request.load_timeout
            and not statement.is_import
        ):
            return min(_REDUCED_STATEMENT_TIMEOUT, self._request.statement_timeout), "load"
        return self._request.statement_timeout, "statement"


def prepare_node(statement: Statement) -> ast.stmt:
    """Return the syntax tree to execute for `statement`, or raise its SyntaxError."""
    if isinstance(statement.node, SyntaxError):
        raise statement.node
    return (
        instrument_except_handlers(statement.node)
        if statement.can_catch_exceptions
        else statement.node
    )


def _can_retry_statement(module: LoadedModule, statement: Statement, error: ExecutionError) -> bool:
    """Return whether `error` is a NameError for a name that `module` now binds.

    Return False if retrying `statement` would overwrite a name bound by a later statement.
    """
    missing_name = error.message.partition("'")[2].partition("'")[0]
    if error.exception_type != "NameError" or missing_name not in module.namespace:
        return False
    later_statements = module.statements[module.statements.index(statement) + 1 :]
    return not any(
        later_statement.bound_names & statement.bound_names
        for later_statement in later_statements
        if later_statement in module.executed_statements and not later_statement.is_stub
    )
