"""Sets the user ID and the capabilities with which student code runs."""

import os
import pwd
import socket
import struct

from grader.sandbox.linux.syscalls import PR_CAP_AMBIENT, invoke_syscall
from grader.sandbox.linux.usage import list_user_processes

_SANDBOX_UID_RANGE = range(40_000, 50_000)
_CAPABILITY_VERSION = 0x20080522
_PR_CAP_AMBIENT_RAISE = 2


def reserve_uid() -> tuple[int, socket.socket]:
    """Return an unused uid, and a socket that reserves the uid until the socket is closed.

    The lock is the socket's abstract address, which only one socket can bind.
    """
    lock_socket = socket.socket(socket.AF_UNIX)
    for offset in range(len(_SANDBOX_UID_RANGE)):
        uid = _SANDBOX_UID_RANGE[(os.getpid() + offset) % len(_SANDBOX_UID_RANGE)]
        if _has_account(uid) or _has_processes(uid):
            continue
        try:
            lock_socket.bind(f"\0grader-uid-{uid}")
        except OSError:
            continue
        return uid, lock_socket
    raise OSError(f"every uid from {_SANDBOX_UID_RANGE[0]} to {_SANDBOX_UID_RANGE[-1]} is in use")


def switch_user(uid: int) -> None:
    """Clear the supplementary groups, and set all group and user IDs to `uid`."""
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)


def restrict_capabilities(*capabilities: int) -> None:
    """Drop every capability except `capabilities`, and make those ambient so `exec` keeps them."""
    header = struct.pack("Ii", _CAPABILITY_VERSION, 0)
    mask = sum(1 << capability for capability in capabilities)
    invoke_syscall("capset", header, struct.pack("6I", mask, mask, mask, 0, 0, 0))
    for capability in capabilities:
        invoke_syscall("prctl", PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)


def _has_processes(uid: int) -> bool:
    try:
        os.getpriority(os.PRIO_USER, uid)  # Detects an unused uid much faster than scanning /proc.
    except ProcessLookupError:
        return False
    # Confirm with /proc, in case the kernel's `getpriority` succeeds for every uid.
    return bool(list_user_processes(uid))


def _has_account(uid: int) -> bool:
    try:
        return bool(pwd.getpwuid(uid))
    except KeyError:
        return False
