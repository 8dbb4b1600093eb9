"""Restricts file access with Landlock, the kernel's path allow list, which needs no namespaces."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from grader.sandbox.linux.allowed_paths import DEVICE_PATHS, PathAllowList
from grader.sandbox.linux.syscalls import PR_SET_NO_NEW_PRIVS, invoke_syscall

_ACCESS_EXECUTE, _ACCESS_WRITE_FILE, _ACCESS_READ_FILE, _ACCESS_READ_DIR = 1, 2, 4, 8
_RIGHT_COUNT_BY_ABI_VERSION = {1: 13, 2: 14}  # Later versions define at least 15 access rights.
_CREATE_RULESET_VERSION = _RULE_PATH_BENEATH = 1


def get_abi_version() -> int:
    """Return the kernel's Landlock ABI version, or 0 if Landlock is unavailable."""
    try:
        return invoke_syscall("landlock_create_ruleset", None, 0, _CREATE_RULESET_VERSION)
    except OSError:
        return 0


def restrict_file_access(
    allow_list: PathAllowList, scratch_directory: str, allow_scratch_execution: bool = True
) -> None:
    """Deny this process all files except `allow_list`, DEVICE_PATHS and `scratch_directory`.

    Only features up to ABI version 3 are used, so newer kernels behave exactly like Linux 6.8.
    """
    all_rights = (1 << _RIGHT_COUNT_BY_ABI_VERSION.get(get_abi_version(), 15)) - 1
    ruleset = invoke_syscall("landlock_create_ruleset", struct.pack("Q", all_rights), 8, 0)

    def grant_access(path: Path | str, rights: int) -> None:
        descriptor = os.open(path, os.O_PATH)
        invoke_syscall(
            "landlock_add_rule", ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor)
        )
        os.close(descriptor)

    for readable_path in allow_list.readable_paths:
        for path in _iter_allowed_paths(readable_path, allow_list.hidden_paths):
            grant_access(
                path,
                _ACCESS_READ_FILE | _ACCESS_EXECUTE | (_ACCESS_READ_DIR if path.is_dir() else 0),
            )
    # Rights apply recursively, so a secret directory under an import directory can be listed.
    for directory in filter(Path.is_dir, allow_list.import_directories):
        grant_access(directory, _ACCESS_READ_DIR)
    for device_path in DEVICE_PATHS:
        grant_access(device_path, _ACCESS_READ_FILE | _ACCESS_WRITE_FILE)
    grant_access(
        scratch_directory, all_rights if allow_scratch_execution else all_rights & ~_ACCESS_EXECUTE
    )
    invoke_syscall("prctl", PR_SET_NO_NEW_PRIVS, 1)
    invoke_syscall("landlock_restrict_self", ruleset)
    os.close(ruleset)


def _iter_allowed_paths(path: Path, hidden_paths: list[Path]) -> Iterator[Path]:
    """Yield the largest subtrees of `path` that contain none of `hidden_paths`.

    Landlock has no deny rules, so a directory that contains a secret is allowed entry by entry.
    """
    if not any(hidden_path.is_relative_to(path) for hidden_path in hidden_paths):
        yield path
    elif path not in hidden_paths:
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _iter_allowed_paths(child, hidden_paths)
