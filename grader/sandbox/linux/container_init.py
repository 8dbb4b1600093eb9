"""The init process (PID 1) of a container, which forks and monitors one runner at a time.

Starting a container takes longer than grading a submission, so a container is reused. Between two
runners, every other process is killed and every writable directory is emptied. This process
forwards each runner's input and output without retaining them, so the next runner inherits no data
from the previous one. If the cleanup fails, this process exits and the judge starts a new
container.
"""

import contextlib
import gc
import json
import os
import shutil
import signal
import threading

from grader.sandbox import chunks
from grader.sandbox.linux import process_monitor
from grader.sandbox.linux.preload import preload_common_resources, preload_library

_WRITABLE_DIRECTORIES = ("/tmp", "/dev/shm", "/dev/mqueue")


def main() -> None:
    os.environ["MPLCONFIGDIR"] = "/tmp/.fonts"
    preload_common_resources()
    while True:
        # matplotlib ignores a font cache in a directory that is not writable.
        shutil.copytree("/opt/fonts", os.environ["MPLCONFIGDIR"])
        launch_request = json.loads(chunks.read_exact_bytes(0, chunks.read_chunk_size(0)))
        for library in launch_request["libraries"]:
            preload_library(library)
        gc.freeze()
        _supervise_runner(launch_request["quotas"])


def _supervise_runner(quotas: dict[str, int]) -> None:
    """Run one runner under `quotas`, clean up the container, and send the runner's exit report."""
    (runner_stdin, request_writer), (response_reader, runner_stdout) = os.pipe(), os.pipe()

    def redirect_streams() -> None:
        for target_descriptor, descriptor in enumerate(
            [runner_stdin, runner_stdout, os.open(os.devnull, os.O_RDWR)]
        ):
            os.dup2(descriptor, target_descriptor)
        os.closerange(3, 1 << 16)

    # `start_runner` forks, so it must be called before any thread starts.
    runner_pid = process_monitor.start_runner(quotas, "/tmp", redirect_streams)
    os.close(runner_stdin)
    os.close(runner_stdout)
    stop_reader, stop_writer = os.pipe()
    request_thread = threading.Thread(
        target=_forward_requests, args=(request_writer, stop_writer), daemon=True
    )
    response_thread = threading.Thread(
        target=_forward_responses, args=(response_reader,), daemon=True
    )
    request_thread.start()
    response_thread.start()
    exit_report = process_monitor.monitor_runner(
        runner_pid, lambda: process_monitor.check_memory_limit(quotas), stop_reader
    )
    _kill_other_processes()
    response_thread.join()
    try:
        _clear_writable_directories()
    except (OSError, RecursionError):
        process_monitor.write_exit_report(exit_report)
        os._exit(0)
    payload = json.dumps(exit_report).encode()
    chunks.write_all_bytes(
        1, chunks.encode_header(0) + chunks.encode_header(len(payload)) + payload
    )
    request_thread.join()
    for descriptor in request_writer, response_reader, stop_reader, stop_writer:
        os.close(descriptor)


def _forward_requests(request_writer: int, stop_writer: int) -> None:
    """Decode standard input into `request_writer`, then write one byte to `stop_writer`."""
    try:
        chunks.decode_stream(0, request_writer)
    except (EOFError, OSError):  # The judge has disconnected.
        os._exit(0)
    os.write(stop_writer, b".")


def _forward_responses(response_reader: int) -> None:
    try:
        chunks.encode_stream(response_reader, 1)
    except OSError:
        os._exit(0)


def _kill_other_processes() -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    process_monitor.wait_for_children()


def _clear_writable_directories() -> None:
    for directory in filter(os.path.isdir, _WRITABLE_DIRECTORIES):
        for entry in list(os.scandir(directory)):
            (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        main()
