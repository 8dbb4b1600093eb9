"""Invokes, through libc, the Linux system calls that Python does not wrap."""

import ctypes
import functools
import os
import platform
import re

LIBC = ctypes.CDLL(None, use_errno=True)

# Each entry is `name=x86_64/aarch64`. The second number is empty if AArch64 lacks the system call.
_SYSCALL_NUMBER_TABLE = """
    add_key=248/217 bind=49/200 bpf=321/280 capset=126/91 chmod=90/ chown=92/ clone=56/220
    clone3=435/435 connect=42/203 fallocate=285/47 fanotify_init=300/262 fchmod=91/52
    fchmodat=268/53 fchown=93/55 fchownat=260/54 fcntl=72/25 fgetxattr=193/10 flistxattr=196/13
    fremovexattr=199/16 fsetxattr=190/7 futimesat=261/ getxattr=191/8 inotify_init=253/
    inotify_init1=294/26 io_uring_setup=425/425 ioctl=16/29 ioprio_set=251/30 keyctl=250/219
    kill=62/129 landlock_add_rule=445/445 landlock_create_ruleset=444/444
    landlock_restrict_self=446/446 lchown=94/ lgetxattr=192/9 listen=50/201 listxattr=194/11
    llistxattr=195/12 lremovexattr=198/15 lsetxattr=189/6 memfd_create=319/279 memfd_secret=447/447
    migrate_pages=256/238 mount=165/40 move_pages=279/239 mq_open=240/180 mq_unlink=241/181
    msgctl=71/187 msgget=68/186 msgrcv=70/188 msgsnd=69/189 open=2/ open_by_handle_at=304/265
    openat=257/56 openat2=437/437 perf_event_open=298/241 pidfd_getfd=438/438 pidfd_open=434/434
    pidfd_send_signal=424/424 pivot_root=155/41 prctl=157/167 prlimit64=302/261
    process_vm_readv=310/270 process_vm_writev=311/271 ptrace=101/117 removexattr=197/14
    request_key=249/218 rt_sigqueueinfo=129/138 rt_tgsigqueueinfo=297/240 sched_setaffinity=203/122
    sched_setattr=314/274 sched_setparam=142/118 sched_setscheduler=144/119 semctl=66/191
    semget=64/190 semop=65/193 semtimedop=220/192 sendmmsg=307/269 sendmsg=46/211 setns=308/268
    setpgid=109/154 setpriority=141/140 setsid=112/157 setxattr=188/5 shmat=30/196 shmctl=31/195
    shmget=29/194 socket=41/198 socketpair=53/199 syslog=103/116 tgkill=234/131 tkill=200/130
    umount2=166/39 unshare=272/97 userfaultfd=323/282 utime=132/ utimensat=280/88 utimes=235/
"""

PR_SET_DUMPABLE, PR_SET_KEEPCAPS, PR_SET_SECCOMP = 4, 8, 22
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, PR_CAP_AMBIENT = 36, 38, 47


def select_architecture_value(x86_64: int, aarch64: int) -> int:
    """Return `x86_64` or `aarch64` to match this machine. Raise OSError on other architectures."""
    try:
        return {"x86_64": x86_64, "aarch64": aarch64}[platform.machine()]
    except KeyError:
        raise OSError(f"{platform.machine()} processors are not supported") from None


@functools.cache
def get_syscall_numbers() -> dict[str, int | None]:
    """Map each system call's name to its number, or to None if this architecture lacks it."""
    rows = re.findall(r"(\w+)=(\d+)/(\d*)", _SYSCALL_NUMBER_TABLE)
    column = select_architecture_value(1, 2)
    return {row[0]: int(row[column]) if row[column] else None for row in rows}


def invoke_syscall(name: str, *args: int | bytes | str | os.PathLike[str] | None) -> int:
    """Invoke the system call `name` with `args` and return its result. Raise OSError on failure."""
    c_arguments = [
        ctypes.c_long(arg or 0) if arg is None or isinstance(arg, int) else os.fsencode(arg)
        for arg in (get_syscall_numbers()[name], *args, *[0] * (6 - len(args)))
    ]
    result: int = LIBC.syscall(*c_arguments)
    if result < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, f"{name}: {os.strerror(error_number)}")
    return result
