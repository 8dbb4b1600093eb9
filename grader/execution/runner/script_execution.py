"""Executes scripts on the loaded submission, and builds an ExecuteResponse for each."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from grader.execution.interpreter import ScriptInterpreter
from grader.execution.protocol import (
    CallbackRequest,
    CallbackResponse,
    ExecuteRequest,
    ExecuteResponse,
    ExecutionError,
)
from grader.execution.runner.submission import LoadedSubmission
from grader.execution.script import Script
from grader.values.serialization import encode
from grader.values.type_handler import ValueTooLargeError

MESSAGE_OVERHEAD_BYTES = 10_000  # Reserved for the fields of a message other than its value.


@dataclass(frozen=True)
class ExecuteRequestHandler:
    submission: LoadedSubmission
    invoke_callback: Callable[[CallbackRequest], CallbackResponse]
    max_message_bytes: int

    def handle_request(self, request: ExecuteRequest) -> Iterator[ExecuteResponse]:
        """Yield a response for each script in `request`, stopping after one exceeds a limit.

        The judge sends the remaining scripts to a new process.
        """
        for script_id, encoded_script in enumerate(request.scripts, request.first_id):
            response = self.run_script(
                Script.from_bytes(encoded_script), request.timeout, script_id
            )
            yield response
            if response.error and not response.error.is_exception:
                return

    def run_script(
        self,
        script: Script,
        timeout: float,
        script_id: int = 0,
        variant_context: contextlib.AbstractContextManager[Any] | None = None,
    ) -> ExecuteResponse:
        """Execute `script` for at most `timeout` seconds, and return its value or its error.

        Entering `variant_context` returns a LineCountLimiter. The time that this takes counts
        toward `timeout`, and an exception that it raises is reported as the script's error.
        """
        interpreter = ScriptInterpreter(script, self.submission, self.invoke_callback)
        execution_context = self.submission.execution_context

        def execute_script() -> ExecuteResponse:
            with variant_context or contextlib.nullcontext() as line_limiter:
                result = interpreter.run_script(line_limiter or contextlib.nullcontext())
            encoded_value = encode(result.value)  # This may call student code, such as `__array__`.
            if len(encoded_value) > self.max_message_bytes - MESSAGE_OVERHEAD_BYTES:
                raise ValueTooLargeError
            response = ExecuteResponse(
                script_id,
                encoded_value,
                None,
                result.mutated_argument_indices,
                result.aliased_argument_indices,
                execution_context.get_output(),
            )
            if violation := result.violation:
                cell = execution_context.cell_by_filename.get(violation.filename)
                response.violation = ExecutionError(
                    exception_type=violation.kind,
                    message=violation.message,
                    frames=[cell.get_location(violation.line)] if cell else [],
                )
            return response

        start_time = execution_context.timer.elapsed_seconds
        with execution_context.capture_errors(timeout, "call") as errors:
            response = execute_script()
        for error in errors:
            error.step_number = interpreter.step_number
            response = ExecuteResponse(
                script_id, error=error, output=execution_context.get_output()
            )
        response.caught_errors, response.duration = (
            execution_context.exception_recorder.drain_errors(),
            execution_context.timer.elapsed_seconds - start_time,
        )
        return response
