"""Import hooks that load a submitted module statement by statement, like any other submitted file.

Students may submit a package without its parent directories, or with all its files in one
directory. Every directory is therefore registered as a package with synthetic parent packages,
and its search path includes the submission's other source directories.
"""

import ast
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import FileFinder, ModuleSpec
from pathlib import Path
from typing import Any

_PARENT_PACKAGE_COUNT = 3  # Supports `from ...layers import *` in the submission's root directory.


def install_import_hook(
    root_directory: Path, load_module: Callable[[Path, str], types.ModuleType]
) -> None:
    """Make `import` call `load_module(path, name)` for each `.py` file under `root_directory`."""

    class StudentLoader(Loader):
        def __init__(self, name: str, path: str) -> None:
            self.path = Path(path).resolve()

        def create_module(self, spec: ModuleSpec) -> types.ModuleType:
            return load_module(self.path, spec.name)

        def exec_module(self, module: types.ModuleType) -> None:
            """Do nothing: `load_module` executes each file once, under any number of names."""

    def create_finder(directory: str) -> FileFinder:
        if not Path(directory).resolve().is_relative_to(root_directory):
            raise ImportError(directory)
        loader_class: Any = StudentLoader
        return FileFinder(directory, (loader_class, [".py"]))

    sys.path_hooks.insert(0, create_finder)


def install_notebook_stub() -> None:
    """Replace `grader.notebook` with no-op functions, since the template's cells call it."""
    stub = sys.modules["grader.notebook"] = types.ModuleType("grader.notebook")
    vars(stub).update(dict.fromkeys(["check", "pack", "debug"], lambda *args, **kwargs: None))
    vars(sys.modules["grader"])["notebook"] = stub


def prioritize_import_directory(
    directory: Path, root_directory: Path, source_directories: list[Path]
) -> None:
    """Order `sys.path` as libraries, `directory`, `root_directory`, then `source_directories`."""
    search_path = build_search_path(directory, root_directory, source_directories)
    sys.path[:] = [entry for entry in sys.path if entry not in search_path] + search_path
    for path in directory.glob("*.py"):
        loaded_file = getattr(sys.modules.get(path.stem), "__file__", None)
        if (
            loaded_file
            and Path(loaded_file).is_relative_to(root_directory)
            and Path(loaded_file) != path
        ):
            del sys.modules[path.stem]  # A module with the same name from another directory.


def register_package(
    directory: Path, root_directory: Path, source_directories: Sequence[Path]
) -> str:
    """Register `directory` and its parents as synthetic packages, and return its package name.

    With that name as `__package__`, `from . import p3` and `from ..layers import *` both resolve.
    """
    parts = directory.relative_to(root_directory).parts
    package_directories = [
        *[root_directory] * (_PARENT_PACKAGE_COUNT + 1),
        *(root_directory.joinpath(*parts[: i + 1]) for i in range(len(parts))),
    ]
    package_name = ""
    for package_directory in package_directories:
        package_name = f"{package_name}._folder_{abs(hash(package_directory))}".lstrip(".")
        if package_name not in sys.modules:
            sys.modules[package_name] = types.ModuleType(package_name)
            sys.modules[package_name].__path__ = build_search_path(
                package_directory, root_directory, source_directories
            )
    return package_name


def build_search_path(
    directory: Path, root_directory: Path, source_directories: Sequence[Path]
) -> list[str]:
    """Return `directory`, `root_directory` and `source_directories` in order, deduplicated."""
    return [str(path) for path in dict.fromkeys([directory, root_directory, *source_directories])]


class MissingParentPackageFinder(MetaPathFinder):
    """A fallback finder that creates the missing parent packages of submitted modules.

    For example, it resolves `from course.layers import *` if layers.py exists but course/ does not.
    """

    def __init__(
        self, statements: Iterable[ast.stmt], root_directory: Path, files: Sequence[Path]
    ) -> None:
        self._search_path = build_search_path(
            root_directory, root_directory, [file.parent for file in files]
        )
        submitted_names = {
            part
            for file in files
            for part in file.relative_to(root_directory).with_suffix("").parts
        }
        self._parent_package_names = {
            ".".join(parts[:depth])
            for statement in statements
            for parts in _split_imported_names(statement)
            if submitted_names.intersection(parts[1:])
            for depth in range(
                1, max(i for i, part in enumerate(parts) if part in submitted_names) + 1
            )
        }

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        # Any other `path` belongs to a library's package.
        is_submission_path = path is None or set(path) <= set(self._search_path)
        source_name = ".".join(part for part in name.split(".") if not part.startswith("_folder_"))
        if not is_submission_path or source_name not in self._parent_package_names:
            return None
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(self._search_path)
        return spec


def _split_imported_names(statement: ast.stmt) -> Iterable[list[str]]:
    """Return the components of each dotted name that `statement` imports."""
    match statement:
        case ast.Import(names=aliases):
            return [alias.name.split(".") for alias in aliases]
        case ast.ImportFrom(module=str(module_name), names=aliases):
            return [[*module_name.split("."), alias.name] for alias in aliases]
    return []
