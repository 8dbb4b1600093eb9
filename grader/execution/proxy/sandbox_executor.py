"""Executes scripts on a submission in a sandbox, and recovers from any failure of its code.

SandboxExecutor returns a result for every script, and replaces the runner whenever necessary:

- Each check starts from the state just after loading, so the order of checks changes no outcome.
- After a call has crashed the process or exceeded a limit, the next call gets a new process. So a
  fault in one function never fails the checks of another.
- Several scripts are sent in one request, and always run in order. Any other request waits until
  they have all finished, so no outcome depends on the relative speed of the two processes.
- A runner that has received held-out data never gets a request whose response a report could show.

Student code controls the runner, so the judge validates every message and measures time itself. A
runner can make its own submission fail, but can pass a check only by returning a correct answer.
"""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from grader.common.limits import BYTES_PER_MB, Limits
from grader.execution.launch.base import Sandbox
from grader.execution.protocol import (
    MAX_SOURCE_COUNT,
    MAX_SOURCE_LENGTH,
    CallbackRequest,
    DefinitionSource,
    ExecuteRequest,
    ExecuteResponse,
    ExecutionError,
    GetSourceRequest,
    GetSourceResponse,
    JudgeMessage,
    RestoreStateRequest,
    RestoreStateResponse,
    RunVariantsRequest,
    VariantResponse,
)
from grader.execution.proxy.callbacks import CallbackTimeoutError, ForkedCallbackHandler
from grader.execution.proxy.connection import (
    PROTOCOL_ERROR,
    RunnerConnection,
    RunnerTerminatedError,
)
from grader.execution.proxy.supervisor import GRACE_PERIOD_SECONDS, RunnerSupervisor
from grader.execution.proxy.workload import Workload
from grader.execution.script import ExecutionResult, Script, split_qualified_name
from grader.values.serialization import decode

_MAX_BATCH_SCRIPT_COUNT, _MAX_BATCH_BYTES = 16, BYTES_PER_MB


class _RequestBatch:
    """The results of one ExecuteRequest, which the judge consumes while later scripts run."""

    def __init__(self, pending_results: Iterator[ExecutionResult]) -> None:
        self._pending_results, self._buffered_results = pending_results, deque[ExecutionResult]()

    def __iter__(self) -> Iterator[ExecutionResult]:
        while (
            execution := self._buffered_results.popleft()
            if self._buffered_results
            else next(self._pending_results, None)
        ):
            yield execution

    def buffer_pending_results(self, remaining_bytes: int) -> bool:
        """Receive and buffer all pending results, so that another request can be sent.

        Return False if they exceed `remaining_bytes`. The batch then ends with those received.
        """
        for execution in self._pending_results:
            self._buffered_results.append(execution)
            if (remaining_bytes := remaining_bytes - execution.byte_count) < 0:
                self._pending_results = iter(())
                return False
        return True


class SandboxExecutor(RunnerSupervisor):
    def __init__(self, sandbox: Sandbox, workload: Workload, limits: Limits) -> None:
        super().__init__(sandbox, workload, limits)
        self._requested_names: set[str] = set()  # The names that scripts used in this runner.
        self._pending_restore: RestoreStateRequest | None = None
        self._has_received_private_data = False
        self._remaining_seconds = limits.submission_seconds
        self._next_id, self._current_batch = 1, _RequestBatch(iter(()))

    @property
    def is_timed_out(self) -> bool:
        return self._remaining_seconds <= 0

    def close(self) -> None:
        super().close()
        self._requested_names, self._has_received_private_data = set(), False

    def list_dependencies(self, name: str) -> Sequence[str]:
        global_name, method_name = split_qualified_name(name)
        if (definition := self.definitions.get(global_name)) is None:
            return []
        return [
            *definition.called_names,
            *(
                f"{global_name}.{callee}"
                for callee in definition.callees_by_method.get(method_name, [])
            ),
        ]

    def begin_check(self, may_share: bool = False) -> bool:
        self._pending_restore = RestoreStateRequest(may_share)
        return may_share

    def call_function(self, name: str, args: Sequence[Any], timeout: float) -> ExecutionResult:
        return self.execute_script(Script.from_call(name, args), timeout)

    def execute_script(self, script: Script, timeout: float) -> ExecutionResult:
        return next(self.execute_scripts([script], timeout))

    def execute_scripts(
        self, scripts: Sequence[Script], timeout: float
    ) -> Iterator[ExecutionResult]:
        """Yield the result of each of `scripts`, using a new process after a crash or a limit."""
        completed_count = 0
        while completed_count < len(scripts):
            if connection := self._prepare_connection(scripts[completed_count].is_private):
                self._current_batch = _RequestBatch(
                    self._execute_batch(connection, scripts[completed_count:], timeout)
                )
                executions: Iterable[ExecutionResult] = self._current_batch
            else:
                error = ExecutionError(limit="submission") if self.is_timed_out else self.load_error
                executions = [ExecutionResult(error=error)]
            for execution in executions:
                completed_count += 1
                yield execution

    def get_sources(self, names: Sequence[str]) -> dict[str, list[DefinitionSource]]:
        """Return the sources of each of `names` and its dependencies, or {} if the runner fails."""
        if (connection := self._prepare_connection(is_private=False)) is None:
            return {}
        try:
            with self._send_timed_request(
                connection, GetSourceRequest(list(names)), self._limits.call_seconds
            ):
                response = _receive_response(connection, GetSourceResponse, None)
        except RunnerTerminatedError:
            self.close()
            return {}
        return {
            name: [
                source
                for source in response.sources_by_name.get(name, [])[:MAX_SOURCE_COUNT]
                if len(source.text) <= MAX_SOURCE_LENGTH
            ]
            for name in names
        }

    def run_variants(
        self, script: Script, request: RunVariantsRequest
    ) -> list[tuple[ExecutionResult, VariantResponse]]:
        """Return the result of `script` on each variant in `request`, until the runner terminates.

        A variant may leave the submission in any state, so no check may run afterwards.
        """
        results: list[tuple[ExecutionResult, VariantResponse]] = []
        if (connection := self._prepare_connection(script.is_private)) is None:
            return results
        remaining_bytes = self._limits.answer_mb * BYTES_PER_MB
        with self._open_callback_handler(script, request.timeout) as callback_handler:
            try:
                with self._send_timed_request(connection, request, request.timeout):
                    for _ in request.variants:
                        variant = _receive_response(connection, VariantResponse, callback_handler)
                        # Exclude the fork's duration. It depends on the judge's memory size and
                        # the machine's load, and could end the repair search early.
                        variant.response.duration = max(
                            variant.response.duration - callback_handler.pop_startup_duration(), 0.0
                        )
                        if (remaining_bytes := remaining_bytes - len(variant.response.value)) < 0:
                            variant.response = replace(
                                variant.response, value=b"", error=ExecutionError(limit="answer")
                            )
                        results.append((_build_execution_result(variant.response), variant))
            except RunnerTerminatedError:
                self.close()
        return results

    def _prepare_connection(self, is_private: bool) -> RunnerConnection | None:
        """Return an idle connection, or None if the submission has timed out or cannot be loaded.

        `is_private` is whether the next request contains held-out data.
        """
        if not self._current_batch.buffer_pending_results(self._limits.answer_mb * BYTES_PER_MB):
            self.close()
        if self.is_timed_out:
            return None
        if self._has_received_private_data and not is_private:
            self.close()  # The runner could otherwise leak held-out data into a report.
        if request := self._pending_restore:
            self._pending_restore = None
            if not self._restore_state(request):
                self._restore_state(request)  # Retry in a new runner, which records its state.
        connection = self._ensure_connection()
        self._has_received_private_data |= is_private
        return connection

    def _restore_state(self, request: RestoreStateRequest) -> bool:
        """Send `request`. If the runner cannot restore its state, close it and return False."""
        if connection := self._ensure_connection():
            with (
                contextlib.suppress(RunnerTerminatedError),
                self._send_timed_request(connection, request, self._limits.call_seconds),
            ):
                if _receive_response(connection, RestoreStateResponse, None).is_successful:
                    return True
        self.close()
        return False

    def _execute_batch(
        self, connection: RunnerConnection, scripts: Sequence[Script], timeout: float
    ) -> Iterator[ExecutionResult]:
        """Yield the results of the first batch of `scripts`, stopping at a crash or a limit."""
        scripts = list(self._select_batch(scripts))
        first_id, self._next_id = self._next_id, self._next_id + len(scripts)
        request = ExecuteRequest(first_id, [script.encoded_bytes for script in scripts], timeout)
        for script_id, script in enumerate(scripts, first_id):
            name = script.steps[0].name
            has_run_other_names = bool(self._requested_names - {name})
            self._requested_names.add(name)
            execution = self._receive_result(
                connection, request if script_id == first_id else None, script, script_id, timeout
            )
            error = execution.error
            has_timed_out = bool(error and error.limit == "call" and error.frames)
            if has_timed_out:
                self._pending_restore = RestoreStateRequest()  # Restoring is faster than reloading.
            elif error and not error.is_exception:
                self.close()
                # Another function may have filled the disk or left a timer running, so yield no
                # result, which makes the caller retry the script in a new runner.
                if has_run_other_names:
                    return
            elif self.is_timed_out:
                self.close()
            is_last = has_timed_out or self._connection is None
            yield execution
            if is_last:
                return

    def _select_batch(self, scripts: Sequence[Script]) -> Iterator[Script]:
        """Yield the longest prefix of `scripts` that can be sent in one request.

        Only the first script may have callbacks, and all must have the same `is_private`.
        """
        first_script, byte_count = scripts[0], len(scripts[0].encoded_bytes)
        yield first_script
        for script in scripts[1:_MAX_BATCH_SCRIPT_COUNT]:
            byte_count += len(script.encoded_bytes)
            if (
                script.callables
                or script.is_private != first_script.is_private
                or byte_count > _MAX_BATCH_BYTES
            ):
                return
            yield script

    def _receive_result(
        self,
        connection: RunnerConnection,
        unsent_request: ExecuteRequest | None,
        script: Script,
        script_id: int,
        timeout: float,
    ) -> ExecutionResult:
        """Send `unsent_request`, if there is one, and return the result of `script`."""
        with self._open_callback_handler(script, timeout) as callback_handler:
            try:
                with self._send_timed_request(connection, unsent_request, timeout):
                    response = _receive_response(connection, ExecuteResponse, callback_handler)
                    if response.id != script_id:
                        raise connection.terminate_runner(PROTOCOL_ERROR)
                    execution = _build_execution_result(response)
            except RunnerTerminatedError as termination:
                execution = ExecutionResult(error=termination.error)
        return callback_handler.attach_call_log(execution)

    def _open_callback_handler(
        self, script: Script, timeout: float
    ) -> contextlib.closing[ForkedCallbackHandler]:
        return contextlib.closing(
            ForkedCallbackHandler(script, timeout, self._limits.memory_mb * BYTES_PER_MB)
        )

    @contextlib.contextmanager
    def _send_timed_request(
        self, connection: RunnerConnection, request: JudgeMessage | None, timeout: float
    ) -> Iterator[None]:
        """Send `request`, if there is one, and enforce `timeout` on the block.

        The block's duration is deducted from the submission's remaining time.
        """
        start_time = connection.elapsed_seconds
        try:
            with connection.enforce_timeout(timeout + GRACE_PERIOD_SECONDS, "call"):
                if request:
                    connection.send_message(request)
                yield
        finally:
            self._remaining_seconds -= connection.elapsed_seconds - start_time


def _receive_response[T](
    connection: RunnerConnection,
    response_type: type[T],
    callback_handler: ForkedCallbackHandler | None,
) -> T:
    """Handle callback requests until another message arrives, which must be a `response_type`."""
    while isinstance(message := connection.receive_message(), CallbackRequest) and callback_handler:
        try:
            connection.send_message(callback_handler.handle_request(message))
        except CallbackTimeoutError:
            raise connection.terminate_runner(ExecutionError(limit="call")) from None
    if not isinstance(message, response_type):
        raise connection.terminate_runner(PROTOCOL_ERROR)
    return message


def _build_execution_result(response: ExecuteResponse) -> ExecutionResult:
    return ExecutionResult(
        None if response.error else decode(response.value),
        response.error,
        response.mutated_argument_indices,
        response.aliased_argument_indices,
        response.output,
        len(response.value),
        response.caught_errors,
        response.violation,
    )
