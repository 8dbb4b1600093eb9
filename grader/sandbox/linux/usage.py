"""Measures the memory, task and disk usage of a runner's processes through /proc."""

import contextlib
import os
import re
import stat
import sys
from collections.abc import Sequence

_MAX_FILE_COUNT = 20_000


def list_user_processes(uid: int) -> list[str]:
    """Return the /proc path of each process of `uid`, excluding the current process."""
    return _find_processes_by_field("Uid", uid)


def list_group_processes(leader_pid: int) -> list[str]:
    """Return the /proc path of each process in the process group of `leader_pid`."""
    return _find_processes_by_field("NSpgid", leader_pid)


def _find_processes_by_field(field_name: str, value: int) -> list[str]:
    other_pids = (
        entry for entry in os.listdir("/proc") if entry.isdigit() and int(entry) != os.getpid()
    )
    return [
        f"/proc/{pid}"
        for pid in other_pids
        if _read_proc_field(f"/proc/{pid}/status", field_name) == value
    ]


def count_tasks(process_paths: Sequence[str]) -> int:
    return sum(_read_proc_field(f"{path}/status", "Threads") or 0 for path in process_paths)


def count_host_tasks() -> int:
    with open("/proc/loadavg") as file:
        return int(file.read().split()[3].partition("/")[2])


def exceeds_memory_limit(process_paths: Sequence[str], max_bytes: int) -> bool:
    """Return whether the resident and swapped memory of `process_paths` exceeds `max_bytes`."""
    tasks = [task for path in process_paths if (task := _find_live_task(path))]
    resident_kb_by_task = {task: _read_proc_field(f"{task}/status", "VmRSS") or 0 for task in tasks}
    swapped_kb = sum(_read_proc_field(f"{task}/status", "VmSwap") or 0 for task in tasks)
    if (sum(resident_kb_by_task.values()) + swapped_kb) * 1024 <= max_bytes:
        return False
    # RSS counts a page once for each fork that shares it. Confirm with PSS, which is slower.
    proportional_sizes_kb = (
        _read_proc_field(f"{task}/smaps_rollup", "Pss") or resident_kb
        for task, resident_kb in resident_kb_by_task.items()
    )
    return (sum(proportional_sizes_kb) + swapped_kb) * 1024 > max_bytes


def measure_disk_usage(process_paths: Sequence[str], directory: str) -> int:
    """Return the bytes used in `directory` and by deleted files that `process_paths` have open.

    Return `sys.maxsize` if the usage cannot be measured: a directory is unreadable, is nested too
    deeply or has too many files, or a deleted file is referenced only by a memory mapping.
    """
    size_by_inode, pending_paths = {}, [directory]
    for path in pending_paths:  # The loop appends to this list.
        try:
            status = os.lstat(path)
            size_by_inode[status.st_ino] = max(status.st_blocks * 512, 512)
            if stat.S_ISDIR(status.st_mode):
                pending_paths += [f"{path}/{name}" for name in os.listdir(path)]
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return sys.maxsize
        if len(pending_paths) > _MAX_FILE_COUNT:
            return sys.maxsize
    mapped_inodes = _find_deleted_mapped_inodes(process_paths, directory)
    # Every thread is checked, because a thread can have a separate descriptor table.
    for task in (task for path in process_paths for task in _list_directory(f"{path}/task")):
        for descriptor_path in _list_directory(f"{task}/fd"):
            with contextlib.suppress(OSError):
                if (status := os.stat(descriptor_path)).st_nlink == 0:
                    size_by_inode[status.st_ino] = status.st_blocks * 512
    # Read the mappings again, because legitimate code may have closed the file in the meantime.
    unmeasured_inodes = mapped_inodes - size_by_inode.keys()
    if unmeasured_inodes and unmeasured_inodes & _find_deleted_mapped_inodes(
        process_paths, directory
    ):
        return sys.maxsize
    return sum(size_by_inode.values())


def _find_deleted_mapped_inodes(process_paths: Sequence[str], directory: str) -> set[int]:
    """Return the inodes of deleted files under `directory` that `process_paths` have mapped."""
    inodes, path_prefix = set(), os.fsencode(os.path.realpath(directory))
    for task in filter(None, map(_find_live_task, process_paths)):
        with contextlib.suppress(OSError), open(f"{task}/maps", "rb") as file:
            mappings = (line.split(None, 5) for line in file if line.endswith(b" (deleted)\n"))
            inodes |= {int(fields[4]) for fields in mappings if fields[5].startswith(path_prefix)}
    return inodes


def _list_directory(directory: str) -> list[str]:
    with contextlib.suppress(OSError):
        return [f"{directory}/{name}" for name in os.listdir(directory)]
    return []


def get_address_space_size() -> int:
    return (_read_proc_field("/proc/self/status", "VmSize") or 0) * 1024


def _find_live_task(process_path: str) -> str | None:
    """Return the /proc path of a live thread of `process_path`, or None if there is none.

    After the main thread exits, /proc reports the process's memory only for its other threads.
    """
    return next(
        (
            task
            for task in _list_directory(f"{process_path}/task")
            if _read_proc_field(f"{task}/status", "VmRSS")
        ),
        None,
    )


def _read_proc_field(path: str, field_name: str) -> int | None:
    """Return the first integer of `field_name` in the /proc file `path`, or None if unavailable."""
    try:
        with open(path, "rb", buffering=0) as file:
            match = re.search(rb"\n%b:\s+(\d+)" % field_name.encode(), file.read(8192))
    except OSError:
        return None
    return int(match[1]) if match else None
