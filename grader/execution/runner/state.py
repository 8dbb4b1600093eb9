"""Captures the state of student objects and of files, to detect whether a check has changed it.

Two captures are equal only if that state is the same. State inside libraries is not captured,
so the judge reproduces every failure in a new process.
"""

import abc
import contextlib
import functools
import gc
import io
import os
import pickle
import types
from collections.abc import Iterator, Sequence
from typing import Any

from grader.execution.dependencies.bytecode import walk_code_objects

_MAX_STATE_BYTES = 1_000_000  # Above this size, forking is faster than comparing.
_MAX_DESCRIPTOR_COUNT = 256
_WRAPPER_TYPES = (property, staticmethod, classmethod, types.CellType, types.MappingProxyType)
_OPAQUE_TYPES = (types.ModuleType, types.GetSetDescriptorType, type(vars(abc.ABC)["_abc_impl"]))
_CACHE_TYPE = type(functools.cache(print))


def serialize_objects(roots: object, namespaces: Sequence[dict[str, Any]]) -> bytes | None:
    """Serialize `roots` and every global in `namespaces` that is reachable from their code.

    Return None if the result exceeds _MAX_STATE_BYTES or an object cannot be pickled. The result
    is only compared: it is never unpickled or sent outside the runner.
    """
    buffer = _SizeLimitedBuffer()
    try:
        _StatePickler(buffer, namespaces).dump((roots, len(namespaces)))
    except Exception:
        return None
    return buffer.getvalue()


class _SizeLimitedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MAX_STATE_BYTES:
            raise OverflowError
        return super().write(pickle.PickleBuffer(data).raw())


class _StatePickler(pickle.Pickler):
    """Pickles the student's functions and classes by their contents instead of by name."""

    def __init__(self, file: io.BytesIO, namespaces: Sequence[dict[str, Any]]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._namespaces = namespaces
        self._module_names = [namespace.get("__name__") for namespace in namespaces]

    def reducer_override(self, value: Any) -> Any:
        contents: object
        if isinstance(value, types.FunctionType) and self._has_state(value):
            defaults = value.__defaults__, value.__kwdefaults__
            contents = defaults, value.__closure__, vars(value), self._get_globals(value)
        elif isinstance(value, type) and value.__module__ in self._module_names:
            # Pickling an instance sets `__slotnames__` on its class, which is not a state change.
            contents = value.__bases__, vars(value) | {"__slotnames__": None}
        elif isinstance(value, _CACHE_TYPE):
            contents = value.cache_info().currsize, value.__wrapped__
        elif isinstance(value, _WRAPPER_TYPES):
            contents = gc.get_referents(value)
        elif isinstance(value, _OPAQUE_TYPES):
            contents = None
        else:
            return NotImplemented
        return int, (id(value),), contents  # As the state item, `contents` may refer to `value`.

    def _has_state(self, function: types.FunctionType) -> bool:
        """Return whether `function` is student code, a nested function or a lambda."""
        return self._is_student_function(function) or "<" in function.__code__.co_qualname

    def _is_student_function(self, function: types.FunctionType) -> bool:
        return any(function.__globals__ is namespace for namespace in self._namespaces)

    def _get_globals(self, function: types.FunctionType) -> list[tuple[str, Any]]:
        """Return (name, value) for each global that the student's `function` may refer to.

        Every namespace is searched, because a name may be a module attribute, as in `p3.cache`.
        """
        names = _list_names(function.__code__) if self._is_student_function(function) else ()
        return [
            (name, namespace[name])
            for namespace in self._namespaces
            for name in names
            if name in namespace
        ]


@functools.cache
def _list_names(code: types.CodeType) -> list[str]:
    """Return the global and attribute names used by `code` and its nested code objects."""
    return sorted(
        {name for code_object in walk_code_objects(code) for name in code_object.co_names}
    )


class FileState:
    """A snapshot of the file metadata under `directory` and of the offsets of open files."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._offset_by_descriptor = dict(_read_offsets(range(3, _MAX_DESCRIPTOR_COUNT)))
        self._metadata_by_path = dict(_scan_tree(directory))

    def has_changed(self) -> bool:
        return (
            dict(_read_offsets(list(self._offset_by_descriptor))) != self._offset_by_descriptor
            or dict(_scan_tree(self._directory)) != self._metadata_by_path
        )


def _read_offsets(descriptors: Sequence[int]) -> Iterator[tuple[int, int]]:
    for descriptor in descriptors:
        try:
            yield descriptor, os.lseek(descriptor, 0, os.SEEK_CUR)
        except OSError:  # The descriptor is closed or is a pipe.
            continue


def _scan_tree(root_directory: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield each path under `root_directory`, with the size, mtime and ctime of a non-directory."""
    pending_directories, device = [root_directory], os.stat(root_directory).st_dev
    while pending_directories:
        with contextlib.suppress(OSError), os.scandir(pending_directories.pop()) as entries:
            for entry in entries:
                status = entry.stat(follow_symlinks=False)
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                elif status.st_dev == device:  # Skip mounts, such as a read-only Python install.
                    pending_directories.append(entry.path)
                    yield entry.path, ()
