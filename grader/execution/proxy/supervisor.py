"""Starts and restarts the runner that loads a submission, and stores the results of loading.

The runner reports each top-level statement before executing it. A statement that terminates the
process or exceeds a limit is never run again. So every restart makes progress, and produces the
same definitions.
"""

from typing import Self

from grader.common.limits import BYTES_PER_MB, Limits
from grader.execution.launch.base import Sandbox
from grader.execution.protocol import (
    DefinitionReport,
    ExecutionError,
    LoadReport,
    LoadRequest,
    RunnerCrashed,
    RunnerStarted,
    SkippedStatement,
    StatementStarted,
    UnreadableFile,
)
from grader.execution.proxy.connection import (
    PROTOCOL_ERROR,
    RunnerConnection,
    RunnerTerminatedError,
)
from grader.execution.proxy.workload import Workload
from grader.execution.script import split_qualified_name

# Lets the runner's own timer expire first, since only the runner can report a traceback.
GRACE_PERIOD_SECONDS = 1.0
_STARTUP_TIMEOUT = 120.0
_MAX_FATAL_STATEMENT_COUNT = 25
_MAX_REPORT_COUNT = 200


class RunnerStartupError(Exception):
    """The runner failed before any student code ran, so the submission is not the cause."""


class RunnerSupervisor:
    def __init__(self, sandbox: Sandbox, workload: Workload, limits: Limits) -> None:
        self.definitions: dict[str, DefinitionReport] = {}
        self.load_report = LoadReport({})  # The most recent runner's report.
        self.versions: dict[str, str] = {}
        self.skipped_statements: dict[str, SkippedStatement] = {}
        self.unreadable_files: dict[str, str] = {}
        self.load_error: ExecutionError | None = None  # Set when loading has failed permanently.
        self.files = workload.files
        self._sandbox, self._workload, self._limits = sandbox, workload, limits
        self._connection: RunnerConnection | None = None
        self._excluded_keys: set[str] = set()
        self._remaining_load_seconds = limits.submission_seconds + 2 * limits.load_seconds

    def __enter__(self) -> Self:
        try:
            self._ensure_connection()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def is_name_loaded(self, name: str) -> bool:
        definition = self.definitions.get(split_qualified_name(name)[0])
        return bool(definition and definition.is_loaded)

    def get_skipped_assignments(self, name: str) -> list[SkippedStatement]:
        """Return the failed statements that would have defined or modified the answer `name`."""
        definition = self.definitions.get(name)
        keys = [definition.statement_key or "", *definition.skipped_keys] if definition else []
        return [self.skipped_statements[key] for key in keys if key in self.skipped_statements]

    def build_load_request(self) -> LoadRequest:
        return self._workload.build_load_request(self._limits, self._excluded_keys)

    def _ensure_connection(self) -> RunnerConnection | None:
        while self._connection is None and self.load_error is None:
            self._load_submission(connection := self._launch_runner())
            self._remaining_load_seconds -= connection.elapsed_seconds
        return self._connection

    def _launch_runner(self) -> RunnerConnection:
        process = self._sandbox.launch_runner(
            self._limits, self._workload.estimate_disk_bytes(), self._workload.find_slow_libraries()
        )
        self._connection = RunnerConnection(process, self._limits.answer_mb * BYTES_PER_MB)
        try:
            with self._connection.enforce_timeout(_STARTUP_TIMEOUT, "start"):
                self._connection.send_message(self.build_load_request())
                if not isinstance(message := self._connection.receive_message(), RunnerStarted):
                    raise self._connection.terminate_runner(PROTOCOL_ERROR)
                self.versions = message.versions
        except RunnerTerminatedError as termination:
            raise RunnerStartupError(f"the runner did not start: {termination}") from None
        return self._connection

    def _load_submission(self, connection: RunnerConnection) -> None:
        """Handle the runner's load messages, and close `connection` unless it can run scripts."""
        statement: StatementStarted | None = None
        try:
            while connection.elapsed_seconds < self._remaining_load_seconds:
                timeout = self._limits.statement_seconds if statement else _STARTUP_TIMEOUT
                with connection.enforce_timeout(timeout + GRACE_PERIOD_SECONDS, "statement"):
                    message = connection.receive_message()
                match message:
                    case StatementStarted():
                        statement = message
                    case SkippedStatement():
                        self._record_skipped_statement(message)
                    case UnreadableFile():
                        if len(self.unreadable_files) < _MAX_REPORT_COUNT:
                            self.unreadable_files[message.file] = message.reason
                    case LoadReport(definitions=definitions):
                        self.load_report = message
                        self.definitions |= {
                            name: definitions[name]
                            for name in self._workload.required_names
                            if name in definitions
                        }
                        if self._needs_reload():
                            self.close()
                        return
                    case RunnerCrashed() if statement is None:
                        raise RunnerStartupError(f"the runner failed:\n{message.traceback}")
                    case _:
                        raise connection.terminate_runner(PROTOCOL_ERROR)
            self.load_error = ExecutionError(limit="load")
        except RunnerTerminatedError as termination:
            can_retry = len(self._excluded_keys) < _MAX_FATAL_STATEMENT_COUNT
            if statement and can_retry and statement.key not in self._excluded_keys:
                self._record_skipped_statement(
                    SkippedStatement(
                        key=statement.key, location=statement.location, error=termination.error
                    )
                )
                self._excluded_keys.add(statement.key)
            else:
                self.load_error = termination.error
        self.close()

    def _record_skipped_statement(self, statement: SkippedStatement) -> None:
        if len(self.skipped_statements) < _MAX_REPORT_COUNT:
            self.skipped_statements[statement.key] = statement

    def _needs_reload(self) -> bool:
        """Exclude each statement that newly exceeded a limit, and return whether to reload.

        A reload is needed if such a statement may have exhausted memory, disk space or processes.
        """
        over_limit_keys = {
            key
            for key, statement in self.skipped_statements.items()
            if statement.error.limit and key not in self._excluded_keys
        }
        self._excluded_keys |= over_limit_keys
        return any(
            self.skipped_statements[key].error.limit in ("memory", "scratch", "processes")
            for key in over_limit_keys
        )
