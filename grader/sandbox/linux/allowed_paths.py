"""Computes the host paths that student code may read: the interpreter and its libraries."""

import functools
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

DEVICE_PATHS = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_SYSTEM_PATHS = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/usr/share/fonts", "/usr/share/zoneinfo", "/etc/ld.so.cache"),
)


@dataclass(frozen=True)
class PathAllowList:
    """The host paths that a sandbox exposes. No path has a symlink or `..` among its parents."""

    readable_paths: list[Path]
    hidden_paths: list[Path]  # Secret paths that are inside a readable path.
    import_directories: list[Path]  # Directories that `import` must be able to list.
    # The symlinks and directories that are traversed to resolve `readable_paths` and the
    # interpreter. With pyenv, the interpreter's path is a chain of symlinks.
    target_by_link: dict[Path, Path]
    traversed_directories: list[Path]


@functools.cache
def build_allow_list(secret_paths: tuple[str, ...]) -> PathAllowList:
    """Return the allow list for this interpreter, hiding `secret_paths` and bundled oracles."""
    prefixes = sys.prefix, sys.base_prefix
    interpreter_paths = [
        *sys.path,
        *(f"{prefix}/{name}" for prefix in prefixes for name in ("bin", "lib")),
        f"{sys.prefix}/pyvenv.cfg",
        sys.executable,
    ]
    paths = [Path(path) for path in (*_SYSTEM_PATHS, *interpreter_paths) if os.path.exists(path)]
    resolved_paths = {path.resolve() for path in paths}
    readable_paths = _get_outermost_paths(resolved_paths)
    # Every installed copy of the grader contains oracles, not only the running copy.
    bundled_directories = [
        directory
        for path in resolved_paths
        for pattern in ("grader", "*-packages/grader", "python*/*-packages/grader")
        for directory in path.glob(f"{pattern}/bundled")
    ]
    hidden_paths = _get_outermost_paths(
        secret_path
        for secret_path in map(Path.resolve, [*map(Path, secret_paths), *bundled_directories])
        if secret_path.exists() and any(map(secret_path.is_relative_to, readable_paths))
    )
    components = sorted({component for path in paths for component in _trace_path_lookup(path)})
    return PathAllowList(
        readable_paths,
        hidden_paths,
        [Path(entry).resolve() for entry in sys.path],
        {path: path.readlink() for path in components if path.is_symlink()},
        [path for path in components if path.is_dir() and not path.is_symlink()],
    )


def _get_outermost_paths(paths: Iterable[Path]) -> list[Path]:
    """Return the sorted, distinct `paths` that have no ancestor in `paths`."""
    distinct_paths = set(paths)
    return sorted(path for path in distinct_paths if distinct_paths.isdisjoint(path.parents))


def _trace_path_lookup(path: Path) -> Iterator[Path]:
    """Yield each directory, symlink and file that the kernel visits to open the existing `path`."""
    directory = Path("/")
    for part in path.absolute().parts[1:]:
        component = directory.parent if part == ".." else directory / part
        yield component
        if component.is_symlink():
            yield from _trace_path_lookup(directory / component.readlink())
        directory = component.resolve()
