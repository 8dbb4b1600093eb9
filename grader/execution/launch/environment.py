"""Describes the Python interpreter that runs student code, and the versions of its packages."""

import importlib.metadata
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from grader.common.errors import UserError
from grader.execution.runner.versions import DEFAULT_PACKAGES, format_release

MIN_PYTHON_VERSION = (3, 12)  # The kit and the runner must support Colab's version.
# If the environment lacks these packages, pip chooses releases that are compatible with its NumPy.
_PACKAGES_REQUIRING_RECENT_NUMPY = ("contourpy", "matplotlib", "scipy")
_INTROSPECTION_SCRIPT = (
    "import json, sys; "
    "print(json.dumps([sys.version_info[:3], sys.prefix, sys.base_prefix, sys.path]))"
)


@dataclass(frozen=True)
class PythonEnvironment:
    executable: str
    version_info: tuple[int, ...]
    prefix: str
    base_prefix: str
    sys_path: Sequence[str]

    @classmethod
    def from_current_process(cls) -> Self:
        return cls(
            sys.executable, sys.version_info[:3], sys.prefix, sys.base_prefix, tuple(sys.path)
        )

    @classmethod
    def from_path(cls, path: Path | None) -> Self:
        """Inspect the interpreter or environment directory at `path`, or this process if None.

        Raise UserError if the interpreter at `path` fails to run, is too old or lacks NumPy.
        """
        if path is None:
            return cls.from_current_process()
        candidates = (path / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
        executable = os.path.abspath(next((file for file in candidates if file.exists()), path))
        try:
            process = subprocess.run(
                [executable, "-I", "-c", _INTROSPECTION_SCRIPT], capture_output=True, check=True
            )
            version_info, prefix, base_prefix, sys_path = json.loads(process.stdout)
        except (OSError, ValueError, subprocess.SubprocessError):
            raise UserError(
                f"{path} is not a Python that runs. Give --python the path of one, or `own`."
            ) from None
        if tuple(version_info) < MIN_PYTHON_VERSION:
            raise UserError(
                f"{path} is Python {format_release(version_info)}. Give --python one that is "
                f"{format_release(MIN_PYTHON_VERSION)} or newer, or `own`."
            )
        environment = cls(executable, tuple(version_info), prefix, base_prefix, tuple(sys_path))
        environment.require_packages(["numpy"])
        return environment

    @property
    def python_version(self) -> str:
        return format_release(self.version_info)

    @cached_property
    def library_directories(self) -> list[str]:
        """Return the `sys_path` entries that hold installed libraries, not the user's files."""
        prefixes = [Path(self.prefix, "lib"), Path(self.base_prefix)]
        return [
            entry
            for entry in self.sys_path
            if os.path.isabs(entry)
            and os.path.isdir(entry)
            and (
                Path(entry).name in ("site-packages", "dist-packages")
                or Path(entry, "numpy").is_dir()
                or (
                    any(map(Path(entry).is_relative_to, prefixes))
                    and _is_stdlib_directory(Path(entry))
                )
            )
        ]

    @cached_property
    def version_by_package(self) -> dict[str, str]:
        versions: dict[str, str] = {}
        for library_directory in self.library_directories:
            for metadata_path in sorted(Path(library_directory).glob("*-*.*-info")):
                name, version, *_ = metadata_path.stem.split("-")
                versions.setdefault(_normalize_package_name(name), version)
        return versions

    def require_packages(self, packages: Sequence[str]) -> None:
        """Raise UserError if any of `packages` is not installed."""
        if missing_names := " ".join(
            name
            for name in packages
            if _normalize_package_name(name) not in self.version_by_package
        ):
            raise UserError(
                f"{self.executable} lacks packages that grading needs. Install them with: "
                f"{self.executable} -m pip install {missing_names}"
            )

    def get_pinned_versions(self, packages: Sequence[str]) -> dict[str, str]:
        """Return the installed versions of DEFAULT_PACKAGES and `packages`, by name.

        A local version suffix such as `+cpu` is removed.
        """
        return {
            name: self.version_by_package[name].partition("+")[0]
            for name in map(_normalize_package_name, [*DEFAULT_PACKAGES, *packages])
            if name in self.version_by_package
        }

    def list_top_level_modules(self, packages: Sequence[str]) -> list[str]:
        """Return the top-level module names of `packages` and their transitive dependencies."""
        distributions = self._find_required_distributions(packages).values()
        files = (file for distribution in distributions for file in distribution.files or ())
        names = {file.parts[0].partition(".")[0] for file in files}
        return sorted(name for name in names - {"__pycache__"} if name.isidentifier())

    def build_constraints(self, tested_constraints: str, packages: Sequence[str]) -> bytes:
        """Return `tested_constraints` with this environment's versions of the students' packages.

        The students' packages are DEFAULT_PACKAGES and `packages`. Their dependencies are pinned
        too, since the tested versions may need a newer NumPy.
        """
        pinned_versions = self.get_pinned_versions(
            list(self._find_required_distributions([*DEFAULT_PACKAGES, *packages]))
        )
        replaced_names = {*pinned_versions, *_PACKAGES_REQUIRING_RECENT_NUMPY}
        unchanged_lines = [
            line
            for line in tested_constraints.splitlines()
            if _normalize_package_name(line.partition("==")[0]) not in replaced_names
        ]
        return "\n".join([*unchanged_lines, *map("==".join, pinned_versions.items()), ""]).encode()

    def _find_required_distributions(
        self, packages: Sequence[str]
    ) -> dict[str, importlib.metadata.Distribution]:
        """Return the installed distributions of `packages` and all their dependencies, by name."""
        distribution_by_name: dict[str, importlib.metadata.Distribution] = {}
        queue = list(map(_normalize_package_name, packages))
        for name in queue:  # The queue grows during iteration.
            for distribution in importlib.metadata.distributions(
                name=name, path=self.library_directories
            ):
                distribution_by_name.setdefault(name, distribution)
                required_names = {
                    _normalize_package_name(re.split(r"[^\w.-]", requirement)[0])
                    for requirement in distribution.requires or ()
                    if "extra" not in requirement.partition(";")[2]
                }
                queue += sorted(required_names.difference(queue))
        return distribution_by_name


def _normalize_package_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_stdlib_directory(directory: Path) -> bool:
    return directory.name in ("lib-dynload", "DLLs") or (directory / "os.py").is_file()
