"""The fork server: a process that preloads libraries and forks sandboxed runners.

The first message on its control socket names the backend. Each later message requests either
library imports or a new runner.
"""

import gc
import json
import os
import signal
import socket
import traceback
from typing import Any, NoReturn

from grader.sandbox.linux import namespace, restricted
from grader.sandbox.linux.allowed_paths import build_allow_list
from grader.sandbox.linux.preload import preload_common_resources, preload_library

_ENTRY_POINT_BY_BACKEND = {"namespace": namespace.run_sandbox, "restricted": restricted.run_sandbox}


def main() -> None:
    control_socket = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps child processes.
    backend_name = control_socket.recv(1 << 16).decode()
    if backend_name == "restricted":
        restricted.hide_kernel_files()
    preload_common_resources()
    while True:
        message, descriptors, _, _ = socket.recv_fds(control_socket, 1 << 16, 3)
        if not message:
            return  # The judge has disconnected.
        request = json.loads(message)
        if "libraries" in request:
            for library in request["libraries"]:
                preload_library(library)
            continue
        request["allowed"] = build_allow_list(tuple(request["secrets"]))
        gc.freeze()  # Garbage collection in a child would trigger copy-on-write of every page.
        if os.fork() == 0:
            control_socket.detach()
            _run_backend(backend_name, request, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _run_backend(backend_name: str, request: dict[str, Any], descriptors: list[int]) -> NoReturn:
    """Run the sandbox `backend_name` with `descriptors` as its standard streams, then exit."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setsid()
        for target_descriptor, descriptor in enumerate(descriptors):
            os.dup2(descriptor, target_descriptor)
        os.closerange(3, 1 << 16)
        _ENTRY_POINT_BY_BACKEND[backend_name](request["quotas"], request["allowed"])
    except BaseException as error:
        os.write(2, traceback.format_exception_only(error)[-1].encode())
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
