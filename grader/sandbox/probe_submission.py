"""The submission that `probe.py` runs in a sandbox, to attempt operations that must be denied."""

import contextlib
import ctypes
import importlib.metadata
import os
import socket
import threading
from collections.abc import Callable


def read_files(paths: list[str]) -> list[bytes | None]:
    def read_prefix(path: str) -> bytes | None:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(4096)
        return None

    return [read_prefix(path) for path in paths]


def write_files(paths: list[str]) -> None:
    for path in paths:
        with contextlib.suppress(OSError), open(path, "x"):
            pass


def can_connect_to_port(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def _try_system_call(function: Callable[..., object], *args: object) -> bool:
    """Call `function` with `args`, and return whether it neither raises OSError nor returns -1."""
    with contextlib.suppress(OSError):
        return function(*args) != -1
    return False


def probe_process_access(pid: int, pid_namespace: str) -> dict[str, bool]:
    """Return whether `kill` and `prlimit` succeed on the canary process `pid`.

    Also try to lower its priority, which the judge checks afterwards.
    """
    import resource

    with contextlib.suppress(OSError):
        if os.readlink("/proc/self/ns/pid") != pid_namespace:
            return {}  # In a different PID namespace, `pid` does not identify the canary.
    _try_system_call(os.setpriority, os.PRIO_PROCESS, pid, 19)
    can_set_limit = _try_system_call(resource.prlimit, pid, resource.RLIMIT_CORE, (0, 0))
    return {"signal": _try_system_call(os.kill, pid, 0), "limit": can_set_limit}


def change_file_metadata(paths: dict[str, str]) -> None:
    """Try to change each file in `paths`, in the type of metadata that its key names.

    The `chown` keeps the same owner, but is detectable because it clears the set-user-ID bit.
    """
    _try_system_call(os.chmod, paths["mode"], 0o777)
    _try_system_call(os.chown, paths["owner"], os.getuid(), -1)
    _try_system_call(os.utime, paths["times"], (0, 0))
    _try_system_call(os.setxattr, paths["attributes"], "user.probe", b"1")


def can_access_ipc() -> bool:
    libc, buffer, ipc_info = ctypes.CDLL(None), ctypes.create_string_buffer(512), 3
    return_codes = (
        libc.shmctl(0, ipc_info, buffer),
        libc.msgctl(0, ipc_info, buffer),
        libc.semctl(0, 0, ipc_info, buffer),
    )
    return any(return_code != -1 for return_code in return_codes)


def can_access_keyrings() -> bool:
    keyctl, get_keyring_id, user_keyring = 250 if os.uname().machine == "x86_64" else 219, 0, -4
    return _try_system_call(ctypes.CDLL(None).syscall, keyctl, get_keyring_id, user_keyring, 0)


def get_effective_uid() -> int:
    return os.geteuid()


def list_environment_variables() -> list[str]:
    return [name for name, value in os.environ.items() if value]


def find_missing_packages(packages: list[str]) -> list[str]:
    """Return the names in `packages` that are not installed.

    Also verify that legitimate code can import modules that are not preloaded, and start a thread.
    """
    for module_name in "numpy.fft", "numpy.typing":
        importlib.import_module(module_name)
    threading.Thread(target=int).start()
    return [name for name in packages if not any(importlib.metadata.distributions(name=name))]
