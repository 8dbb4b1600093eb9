"""Applies the grading sandbox's import, file and network restrictions on a student's machine.

In the precheck, code must fail if it needs a package, a file or a network that grading lacks.
AccessFilter is not a security boundary: it intercepts Python operations only, not those of C code
or of subprocesses.
"""

import errno
import os
import sys
from collections.abc import Collection, Sequence
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType
from typing import Any

ALLOWED_MODULES_VARIABLE = "GRADER_MODULES"
FILE_NOT_SUBMITTED_MESSAGE = (
    "No such file in grading, which has only the hand-in and the course's data"
)
_SYSTEM_DIRECTORIES = (
    "/usr",
    "/lib",
    "/lib64",
    "/bin",
    "/etc",
    "/proc",
    "/sys",
    "/dev",
    "/System",
    "/Library",
)
_FONT_SUFFIXES = (".ttf", ".otf", ".ttc", ".afm")
_PATH_AUDIT_EVENTS = (
    "open",
    "os.listdir",
    "os.scandir",
    "os.chdir",
    "os.mkdir",
    "os.remove",
    "os.rename",
)
_NETWORK_AUDIT_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect")


class AccessFilter:
    """Denies student code the imports, paths and network access that grading does not provide."""

    def __init__(self, scratch_directory: Path, allowed_modules: Collection[str]) -> None:
        """Allow access to `scratch_directory`, the Python installation and system directories.

        `allowed_modules` has the top-level names of the libraries available in grading. If it is
        empty, every import is allowed.
        """
        self._scratch_directory = os.path.realpath(scratch_directory)
        self._allowed_modules = allowed_modules
        python_paths = [
            str(Path(__file__).parents[2]),
            sys.prefix,
            sys.base_prefix,
            *filter(None, sys.path),
            *(os.environ[name] for name in ("MPLCONFIGDIR", "SYSTEMROOT") if name in os.environ),
        ]
        directories = [
            str(scratch_directory),
            # The root of a virtual environment may also contain the student's files, so only its
            # standard subdirectories are allowed.
            *(path for path in python_paths if path != sys.prefix or path == sys.base_prefix),
            *(os.path.join(sys.prefix, name) for name in ("lib", "Lib", "share", "bin")),
            *_SYSTEM_DIRECTORIES,
        ]
        self._allowed_directories = [
            *map(os.path.abspath, directories),
            *map(os.path.realpath, directories),
        ]

    def install_hooks(self) -> None:
        """Install an import finder, an `os.stat` wrapper and an audit hook, all permanently."""
        access_filter, original_stat = self, os.stat

        class FilteredPathFinder(PathFinder):
            @classmethod
            def find_spec(
                cls, name: str, path: Sequence[str] | None = None, target: Any = None
            ) -> ModuleSpec | None:
                if path is None and access_filter._is_import_blocked(name):
                    path = [
                        entry
                        for entry in sys.path
                        if _is_in_directory(entry, access_filter._scratch_directory)
                    ]
                return super().find_spec(name, path, target)

        def stat_allowed_path(path: Any, *args: Any, **kwargs: Any) -> os.stat_result:
            self._check_path_access(path, allow_ancestors=True)
            return original_stat(path, *args, **kwargs)

        sys.meta_path[:] = [BuiltinImporter, FrozenImporter, FilteredPathFinder]
        # `os.stat` raises no audit event, and `os.path.exists` must be false for a denied path.
        os.stat = stat_allowed_path
        sys.addaudithook(self._handle_audit_event)

    def _is_import_blocked(self, module_name: str) -> bool:
        """Return whether `module_name` is disallowed and student code is importing it directly.

        Imports made by a library are never blocked.
        """
        frame: FrameType | None = sys._getframe(2)
        while frame and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        is_allowed = (
            not self._allowed_modules
            or module_name in self._allowed_modules
            or module_name in sys.stdlib_module_names
        )
        return not is_allowed and frame is not None and self._is_student_frame(frame)

    def _handle_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _PATH_AUDIT_EVENTS:
            self._check_path_access(arguments[0], allow_ancestors=event == "os.mkdir")
        elif event in _NETWORK_AUDIT_EVENTS and self._has_student_caller():
            raise OSError(errno.ENETUNREACH, "There is no network in grading")

    def _check_path_access(self, path: Any, allow_ancestors: bool) -> None:
        """Raise FileNotFoundError if student code accesses a `path` in no allowed directory.

        With `allow_ancestors`, the ancestors of the allowed directories are also accessible.
        """
        if not isinstance(path, str | bytes | os.PathLike):
            return
        filename = os.fsdecode(path)
        if filename == os.devnull or filename.endswith(_FONT_SUFFIXES):
            return
        absolute_path = os.path.abspath(filename)
        is_allowed = any(
            _is_in_directory(absolute_path, directory)
            or (allow_ancestors and _is_in_directory(directory, absolute_path))
            for directory in self._allowed_directories
        )
        if not is_allowed and self._has_student_caller():
            raise FileNotFoundError(errno.ENOENT, FILE_NOT_SUBMITTED_MESSAGE, filename)

    def _has_student_caller(self) -> bool:
        frame: FrameType | None = sys._getframe()
        while frame and not self._is_student_frame(frame):
            frame = frame.f_back
        return frame is not None

    def _is_student_frame(self, frame: FrameType) -> bool:
        filename = frame.f_code.co_filename
        return filename.startswith(self._scratch_directory) or (
            filename.startswith("<") and " cell " in filename
        )


def _is_in_directory(path: str, directory: str) -> bool:
    path, directory = (
        os.path.join(os.path.normcase(os.path.abspath(raw_path)), "")
        for raw_path in (path, directory)
    )
    return path.startswith(directory)
