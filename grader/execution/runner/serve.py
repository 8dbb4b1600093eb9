"""The runner's request loop: handles one LoadRequest, then any number of other requests."""

import os
import select
import sys
import threading
import traceback
from pathlib import Path
from typing import IO, Any, NoReturn

from grader.execution.frames import read_frame, write_frame
from grader.execution.protocol import (
    CallbackRequest,
    CallbackResponse,
    ExecuteRequest,
    LoadRequest,
    RestoreStateRequest,
    RestoreStateResponse,
    RunnerCrashed,
    RunnerMessage,
    RunnerStarted,
    RunVariantsRequest,
    encode_message,
)
from grader.execution.runner.execution_context import ExecutionContext
from grader.execution.runner.loading import SubmissionLoader
from grader.execution.runner.process_pools import configure_multiprocessing
from grader.execution.runner.script_execution import MESSAGE_OVERHEAD_BYTES, ExecuteRequestHandler
from grader.execution.runner.snapshots import ProcessSnapshot
from grader.execution.runner.variants import VariantRequestHandler
from grader.execution.runner.versions import get_installed_versions
from grader.execution.runner.workspace import SubmissionWorkspace
from grader.values.serialization import decode
from grader.values.type_handler import ValueTooLargeError

_KERNEL_MODULE_NAME = "grader.execution.runner.kernel"


def _is_idle(requests: IO[bytes]) -> bool:
    return not select.select([requests], [], [], 0)[0]


def serve_requests() -> NoReturn:
    """Serve requests on standard input and output, using the working directory as scratch space."""
    # `requests` is unbuffered, because read-ahead would consume requests meant for the next fork.
    # tests/support/misbehaviour.py looks up `replies` by name.
    requests, replies = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb")
    # Redirect the standard streams, so that output from Python or C cannot corrupt the protocol.
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null_descriptor, descriptor)
    sys.argv = ["submission"]
    sys.dont_write_bytecode = True
    configure_multiprocessing()
    callback_lock, pid = threading.Lock(), os.getpid()

    def send_message(message: RunnerMessage) -> None:
        write_frame(replies, encode_message(message))

    def receive_message() -> Any:
        return decode(read_frame(requests), is_trusted=True)

    def invoke_callback(callback_request: CallbackRequest) -> CallbackResponse:
        if os.getpid() != pid:
            raise RuntimeError("the function that the grader gave you works only in this process")
        if len(callback_request.arguments) > load_request.max_answer_bytes - MESSAGE_OVERHEAD_BYTES:
            raise ValueTooLargeError
        with callback_lock, execution_context.timer.exclude_judge_wait_time():
            send_message(callback_request)
            return CallbackResponse(**receive_message())

    try:
        # A preforked runner is idle while another submission is graded, so it starts its kernel.
        if (kernel_module := sys.modules.get(_KERNEL_MODULE_NAME)) and _is_idle(requests):
            kernel_module.prestart_kernel()
        load_request = LoadRequest(**receive_message())
        execution_context = ExecutionContext(load_request.max_output_bytes)
        scratch_directory = os.getcwd()
        workspace = SubmissionWorkspace(Path(scratch_directory, "submission"), load_request)
        send_message(RunnerStarted(get_installed_versions(tuple(load_request.packages))))
        submission, report = SubmissionLoader(
            workspace, execution_context, send_message
        ).load_submission()
        send_message(report)
        execute_handler, variant_handler = (
            ExecuteRequestHandler(submission, invoke_callback, load_request.max_answer_bytes),
            VariantRequestHandler(submission),
        )
        snapshot = ProcessSnapshot(scratch_directory, submission.serialize_state)
        pid = os.getpid()
        while True:
            match receive_message():
                case {"event": "restore_state"} as request:
                    snapshot.restore_state(
                        RestoreStateRequest(**request).can_reuse_process,
                        lambda is_successful: send_message(RestoreStateResponse(is_successful)),
                    )
                    continue
                case {"event": "quote", "names": names}:
                    send_message(variant_handler.get_definition_sources(names))
                case {"event": "try_out"} as request:
                    for variant_response in variant_handler.run_variants(
                        RunVariantsRequest(**request), execute_handler
                    ):
                        send_message(variant_response)
                case request:
                    for response in execute_handler.handle_request(ExecuteRequest(**request)):
                        send_message(response)
            snapshot.has_run_code = True
    except Exception:
        send_message(RunnerCrashed(traceback.format_exc()))
    finally:
        os._exit(0)  # Exit without joining student threads or running exit handlers.
