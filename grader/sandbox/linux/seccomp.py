"""Seccomp filters, which deny the system calls that Landlock and namespaces do not restrict.

Every runner gets `build_base_filter`. A runner that shares the host's file system also gets
`build_host_files_filter`, because Landlock controls only opening, creating and removing files. A
runner that has the judge's uid also gets `build_shared_user_filter`, because the kernel lets a
process signal every other process with the same uid.

Each system call up to _MAX_REVIEWED_SYSCALL_NUMBER has been reviewed. Later ones fail with ENOSYS,
so that a new kernel cannot add a way to bypass a rule, as `fchmodat2` and `setxattrat` would have.
"""

import ctypes
import errno
import functools
import os
import socket
import struct
from collections.abc import Iterable

from grader.sandbox.linux.syscalls import (
    PR_SET_DUMPABLE,
    PR_SET_NO_NEW_PRIVS,
    PR_SET_SECCOMP,
    get_syscall_numbers,
    invoke_syscall,
    select_architecture_value,
)

_MAX_REVIEWED_SYSCALL_NUMBER = 450
_DENIED_SYSCALLS = (
    *("socket", "io_uring_setup"),  # Access to the network and to the host's Unix sockets.
    *("bind", "listen", "connect"),  # One end of a socket pair could bind an abstract address.
    *("unshare", "setns", "mount", "open_by_handle_at"),  # Bypasses of the file restrictions.
    # Access to the memory and descriptors of the process monitor.
    *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd"),
    *("migrate_pages", "move_pages"),
    *("memfd_create", "memfd_secret"),  # Memory that is not accounted to any process.
    *("shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv", "msgctl"),  # The host's IPC.
    *("semget", "semop", "semtimedop", "semctl", "mq_open", "mq_unlink"),
    *("add_key", "keyctl", "request_key"),  # The user's keyrings.
    *("inotify_init", "inotify_init1", "fanotify_init", "syslog"),  # Monitoring of host activity.
    *("bpf", "perf_event_open", "userfaultfd"),  # Unnecessary kernel attack surface.
)
# These calls could deprioritize the process monitor. They are no-ops that return 0, because ZeroMQ
# aborts if they fail.
_IGNORED_SYSCALLS = (
    *("setpriority", "ioprio_set"),
    *("sched_setscheduler", "sched_setattr", "sched_setparam", "sched_setaffinity"),
)

_SIGNAL_SYSCALLS = (
    "tkill",
    "rt_sigqueueinfo",
    "rt_tgsigqueueinfo",
    "pidfd_open",
    "pidfd_send_signal",
)
# Legitimate code such as `shutil.copy` makes these calls, so they are also no-ops that return 0.
_METADATA_SYSCALLS = (
    *("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat"),
)
_XATTR_SYSCALLS = [
    f"{prefix}{operation}xattr"
    for prefix in ("", "l", "f")
    for operation in ("set", "get", "list", "remove")
]
# TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX. Other requests can set inode flags or
# send signals.
_ALLOWED_IOCTL_REQUESTS = (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)
# `Path.copy` tries FICLONE first, and falls back to copying only if the error is EOPNOTSUPP.
_FICLONE = 0x40049409
# The commands for descriptor duplication, flags and locks. Other commands can take leases or
# direct signals to any process.
_ALLOWED_FCNTL_COMMANDS = (*range(8), 36, 37, 38, 1030)

_BPF_LOAD, _BPF_AND, _BPF_JEQ, _BPF_JGT, _BPF_JSET, _BPF_RET = 0x20, 0x54, 0x15, 0x25, 0x45, 0x06
_SYSCALL_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARG0_OFFSET, _ARG1_OFFSET, _ARG2_OFFSET = (
    0,
    4,
    16,
    24,
    32,
)
_CLONE_PARENT, _CLONE_NEWUSER, _SECCOMP_MODE_FILTER = 0x8000, 0x10000000, 2


def _pack_instruction(
    opcode: int, operand: int, jump_if_true: int = 0, jump_if_false: int = 0
) -> bytes:
    return struct.pack("HBBI", opcode, jump_if_true, jump_if_false, operand & 0xFFFFFFFF)


def _pack_errno_return(error_number: int) -> bytes:
    return _pack_instruction(_BPF_RET, 0x00050000 | error_number)


_RETURN_ALLOW, _RETURN_EPERM, _RETURN_ZERO = (
    _pack_instruction(_BPF_RET, 0x7FFF0000),
    _pack_errno_return(errno.EPERM),
    _pack_errno_return(0),
)


@functools.cache
def build_base_filter() -> list[bytes]:
    return [
        _pack_instruction(_BPF_LOAD, _ARCHITECTURE_OFFSET),
        _pack_instruction(
            _BPF_JEQ, select_architecture_value(0xC000003E, 0xC00000B7), jump_if_true=1
        ),
        _RETURN_EPERM,
        _pack_instruction(_BPF_LOAD, _SYSCALL_NUMBER_OFFSET),
        # This comparison also rejects the system calls of the x32 ABI.
        _pack_instruction(_BPF_JGT, _MAX_REVIEWED_SYSCALL_NUMBER, jump_if_false=1),
        _pack_errno_return(errno.ENOSYS),
        *_match_syscalls(_DENIED_SYSCALLS, _RETURN_EPERM),
        *_match_syscalls(_IGNORED_SYSCALLS, _RETURN_ZERO),
        # PID 0 means the calling process.
        *_match_syscalls(["prlimit64"], *_allow_argument_values(_ARG0_OFFSET, [0], _RETURN_EPERM)),
        # A filter cannot read the flags of `clone3`. On ENOSYS, libc falls back to `clone`.
        *_match_syscalls(["clone3"], _pack_errno_return(errno.ENOSYS)),
        *_match_syscalls(
            ["clone"],
            _pack_instruction(_BPF_LOAD, _ARG0_OFFSET),
            _pack_instruction(_BPF_JSET, _CLONE_NEWUSER | _CLONE_PARENT, jump_if_false=1),
            _RETURN_EPERM,
            _RETURN_ALLOW,
        ),
        # asyncio needs a stream socket pair. A datagram pair could send to any socket on the host.
        *_match_syscalls(
            ["socketpair"],
            _pack_instruction(_BPF_LOAD, _ARG0_OFFSET),
            _pack_instruction(_BPF_JEQ, socket.AF_UNIX, jump_if_true=1),
            _RETURN_EPERM,
            _pack_instruction(_BPF_LOAD, _ARG1_OFFSET),
            _pack_instruction(_BPF_AND, 0xF),
            _pack_instruction(_BPF_JEQ, socket.SOCK_STREAM, jump_if_true=1),
            _RETURN_EPERM,
            _RETURN_ALLOW,
        ),
        _RETURN_ALLOW,
    ]


def build_host_files_filter() -> list[bytes]:
    """Return a filter for the file operations that Landlock does not control."""
    return [
        _pack_instruction(_BPF_LOAD, _SYSCALL_NUMBER_OFFSET),
        *_match_syscalls(_METADATA_SYSCALLS, _RETURN_ZERO),
        *_match_syscalls(_XATTR_SYSCALLS, _pack_errno_return(errno.ENOTSUP)),
        # `fallocate` can consume disk space faster than the process monitor measures it.
        *_match_syscalls(["fallocate"], _pack_errno_return(errno.ENOTSUP)),
        # A descriptor queued in a socket keeps its file open but is invisible to the monitor.
        *_match_syscalls(["sendmsg", "sendmmsg"], _RETURN_EPERM),
        *_match_syscalls(["open"], *_deny_access_mode_3(_ARG1_OFFSET)),
        *_match_syscalls(["openat"], *_deny_access_mode_3(_ARG2_OFFSET)),
        # A filter cannot read the flags of `openat2`.
        *_match_syscalls(["openat2"], _pack_errno_return(errno.ENOSYS)),
        *_match_syscalls(
            ["ioctl"],
            _pack_instruction(_BPF_LOAD, _ARG1_OFFSET),
            _pack_instruction(_BPF_JEQ, _FICLONE, jump_if_false=1),
            _pack_errno_return(errno.EOPNOTSUPP),
            *_allow_argument_values(
                _ARG1_OFFSET, _ALLOWED_IOCTL_REQUESTS, _pack_errno_return(errno.ENOTTY)
            ),
        ),
        *_match_syscalls(
            ["fcntl"],
            *_allow_argument_values(
                _ARG1_OFFSET, _ALLOWED_FCNTL_COMMANDS, _pack_errno_return(errno.EINVAL)
            ),
        ),
        _RETURN_ALLOW,
    ]


def build_shared_user_filter(leader_pid: int) -> list[bytes]:
    """Return a filter that confines processes and signals to the process group of `leader_pid`.

    No process can leave the group, so the process monitor can find and kill all of them. A filter
    cannot distinguish a child's PID from an unrelated PID, so only the leader or the whole group
    can be signaled.
    """
    return [
        _pack_instruction(_BPF_LOAD, _SYSCALL_NUMBER_OFFSET),
        *_match_syscalls(
            ["kill"],
            *_allow_argument_values(_ARG0_OFFSET, [leader_pid, -leader_pid, 0], _RETURN_EPERM),
        ),
        *_match_syscalls(
            ["tgkill"], *_allow_argument_values(_ARG0_OFFSET, [leader_pid], _RETURN_EPERM)
        ),
        *_match_syscalls(_SIGNAL_SYSCALLS, _RETURN_EPERM),
        *_match_syscalls(["setsid", "setpgid"], _RETURN_ZERO),
        # A non-dumpable process could hide its resource usage from the process monitor.
        *_match_syscalls(
            ["prctl"],
            _pack_instruction(_BPF_LOAD, _ARG0_OFFSET),
            _pack_instruction(_BPF_JEQ, PR_SET_DUMPABLE, jump_if_false=1),
            _RETURN_ZERO,
            _RETURN_ALLOW,
        ),
        _RETURN_ALLOW,
    ]


def install_filter(instructions: list[bytes]) -> None:
    """Apply the BPF `instructions` irreversibly to the calling thread and its future children."""
    buffer = ctypes.create_string_buffer(b"".join(instructions))
    invoke_syscall("prctl", PR_SET_NO_NEW_PRIVS, 1)
    sock_fprog = struct.pack("HP", len(instructions), ctypes.addressof(buffer))
    invoke_syscall("prctl", PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, sock_fprog)


def _match_syscalls(syscall_names: Iterable[str], *body: bytes) -> list[bytes]:
    """Return instructions that run `body` for each of `syscall_names` on this architecture.

    Every path through `body` must end in a return instruction.
    """
    syscall_numbers = (
        number for name in syscall_names if (number := get_syscall_numbers()[name]) is not None
    )
    return [
        instruction
        for number in syscall_numbers
        for instruction in (_pack_instruction(_BPF_JEQ, number, jump_if_false=len(body)), *body)
    ]


def _deny_access_mode_3(flags_offset: int) -> list[bytes]:
    """Return instructions that deny an `open` whose flags, at `flags_offset`, have access mode 3.

    Mode 3 opens a file for neither reading nor writing, so Landlock allows it on any file.
    """
    return [
        _pack_instruction(_BPF_LOAD, flags_offset),
        _pack_instruction(_BPF_AND, os.O_ACCMODE),
        _pack_instruction(_BPF_JEQ, os.O_ACCMODE, jump_if_false=1),
        _pack_errno_return(errno.EACCES),
        _RETURN_ALLOW,
    ]


def _allow_argument_values(
    argument_offset: int, allowed_values: Iterable[int], default_return: bytes
) -> list[bytes]:
    """Return instructions that allow only `allowed_values` for the argument at `argument_offset`.

    Any other value executes `default_return`. Only the low 32 bits are compared, because the kernel
    ignores the high bits of the arguments that are filtered this way.
    """
    comparisons = (
        instruction
        for value in allowed_values
        for instruction in (_pack_instruction(_BPF_JEQ, value, jump_if_false=1), _RETURN_ALLOW)
    )
    return [_pack_instruction(_BPF_LOAD, argument_offset), *comparisons, default_return]
