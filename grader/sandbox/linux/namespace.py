"""The `namespace` backend, which isolates a runner with Linux namespaces.

A child of the fork server unshares the mount, UTS, IPC, PID and network namespaces. Its own child,
PID 1 in the new namespace, creates an empty root, bind-mounts the allow list into it read-only,
calls `pivot_root`, drops all privileges and becomes the process monitor of a runner.

An unprivileged user gets the required capabilities from a new user namespace. Root needs no user
namespace, and switches to an unused uid instead: root mapped into a user namespace would still own
root's files and be exempt from the process limit.
"""

import os
from pathlib import Path

from grader.sandbox.linux import identity, process_monitor
from grader.sandbox.linux.allowed_paths import DEVICE_PATHS, PathAllowList
from grader.sandbox.linux.syscalls import invoke_syscall

_CLONE_NEWNS, _CLONE_NEWUTS, _CLONE_NEWIPC = 0x20000, 0x4000000, 0x8000000
_CLONE_NEWUSER, _CLONE_NEWPID, _CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC = 1, 2, 4, 8
_MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 0x20, 0x1000, 0x4000, 0x40000
_MNT_DETACH = 2
_STAGING_ROOT = Path("/tmp")  # The new root is mounted here, in the new mount namespace only.
_MAX_INODE_COUNT = 20_000


def run_sandbox(quotas: dict[str, int], allow_list: PathAllowList) -> None:
    """Run one runner in new namespaces under `quotas`, and return when its processes exit."""
    uid, gid = os.geteuid(), os.getegid()
    clone_flags = _CLONE_NEWNS | _CLONE_NEWUTS | _CLONE_NEWIPC | _CLONE_NEWPID | _CLONE_NEWNET
    if uid == 0:
        sandbox_uid, lock_socket = identity.reserve_uid()
        invoke_syscall("unshare", clone_flags)
    else:
        invoke_syscall("unshare", clone_flags | _CLONE_NEWUSER)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    if init_pid := os.fork():
        os.close(0)
        os.close(1)
        # The report socket stays open until every process in the namespace has exited.
        os.waitpid(init_pid, 0)
        return
    _enter_new_root(allow_list, quotas["scratch"])
    if uid == 0:
        lock_socket.close()
        identity.switch_user(sandbox_uid)
    identity.restrict_capabilities()
    runner_pid = process_monitor.start_runner(
        quotas, "/tmp", lambda: process_monitor.limit_processes(quotas["processes"])
    )
    process_monitor.monitor_runner_and_report(
        runner_pid, lambda: process_monitor.check_memory_limit(quotas)
    )
    os._exit(0)  # When PID 1 exits, the kernel kills every other process in the namespace.


def _enter_new_root(allow_list: PathAllowList, scratch_bytes: int) -> None:
    """Pivot to a read-only root that has `allow_list` and a writable /tmp of `scratch_bytes`."""
    os.umask(0o022)
    invoke_syscall("mount", None, "/", None, _MS_REC | _MS_PRIVATE)
    # Open the bind sources first, because the mount on _STAGING_ROOT may hide them.
    descriptor_by_path = {
        path: os.open(path, os.O_PATH)
        for path in (*allow_list.readable_paths, *map(Path, DEVICE_PATHS))
    }
    _mount_tmpfs(_STAGING_ROOT, "mode=755")
    _mount_tmpfs(
        _get_staging_path("/tmp"), f"mode=1777,size={scratch_bytes},nr_inodes={_MAX_INODE_COUNT}"
    )
    _mount_tmpfs(_get_staging_path("/dev/shm"), "mode=1777,size=1m,nr_inodes=256")
    for directory in allow_list.traversed_directories:
        _get_staging_path(directory).mkdir(exist_ok=True)
    for link, target in allow_list.target_by_link.items():
        _get_staging_path(link).symlink_to(target)
    for path, descriptor in descriptor_by_path.items():
        _create_read_only_bind_mount(Path(f"/proc/self/fd/{descriptor}"), _get_staging_path(path))
        os.close(descriptor)
    for hidden_path in map(_get_staging_path, allow_list.hidden_paths):
        if hidden_path.is_dir():
            _mount_tmpfs(hidden_path, "mode=0,size=1")
        else:
            _create_read_only_bind_mount(_get_staging_path("/dev/null"), hidden_path)
    _get_staging_path("/proc").mkdir()
    invoke_syscall(
        "mount",
        "proc",
        _get_staging_path("/proc"),
        "proc",
        _MS_NOSUID | _MS_NODEV | _MS_NOEXEC | _MS_RDONLY,
    )
    os.chdir(_STAGING_ROOT)
    invoke_syscall("pivot_root", ".", ".")
    invoke_syscall("umount2", ".", _MNT_DETACH)
    invoke_syscall(
        "mount", None, "/", None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | _MS_NOSUID | _MS_NODEV
    )


def _get_staging_path(path: Path | str) -> Path:
    return _STAGING_ROOT / Path(path).relative_to("/")


def _mount_tmpfs(target: Path, options: str) -> None:
    target.mkdir(parents=True, exist_ok=True)
    invoke_syscall("mount", "tmpfs", target, "tmpfs", _MS_NOSUID | _MS_NODEV, options)


def _create_read_only_bind_mount(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.exists():
        target.mkdir() if source.is_dir() else target.touch()
    invoke_syscall("mount", source, target, None, _MS_BIND | _MS_REC)
    # In a user namespace, a remount may add restrictive flags but must repeat the existing ones.
    locked_flags = os.statvfs(target).f_flag & (_MS_NODEV | _MS_NOEXEC)
    invoke_syscall(
        "mount", None, target, None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | _MS_NOSUID | locked_flags
    )
