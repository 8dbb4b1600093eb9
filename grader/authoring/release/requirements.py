"""Builds the requirement lines that give students the package versions used for grading."""

import importlib.metadata
import re
from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from grader.execution.launch.environment import MIN_PYTHON_VERSION, PythonEnvironment
from grader.execution.runner.versions import DEFAULT_PACKAGES


def build_requirements(
    environment: PythonEnvironment, packages: Sequence[str]
) -> dict[str, list[str]]:
    """Return the requirement lines for each of DEFAULT_PACKAGES and `packages`, by name.

    A release may not support every Python version that the kit does. It is pinned only for the
    versions that it supports, and other versions get the newest compatible release.
    """
    # A default package that `environment` lacks remains unpinned.
    requirements = {name: [name] for name in DEFAULT_PACKAGES}
    for name, version in environment.get_pinned_versions(packages).items():
        minor_versions = _find_supported_minor_versions(environment, name)
        oldest, newest = f"'3.{min(minor_versions)}'", f"'3.{max(minor_versions)}'"
        supported, unsupported = f"python_version <= {newest}", f"python_version > {newest}"
        if min(minor_versions) > MIN_PYTHON_VERSION[1]:
            supported = f"python_version >= {oldest} and {supported}"
            unsupported = f"python_version < {oldest} or {unsupported}"
        requirements[name] = [f"{name}=={version}; {supported}", f"{name}; {unsupported}"]
    return requirements


def _find_supported_minor_versions(environment: PythonEnvironment, package: str) -> list[int]:
    """Return the minor versions of Python 3 on which the installed release of `package` runs."""
    grading_minor = environment.version_info[1]
    metadata = next(
        iter(importlib.metadata.distributions(name=package, path=environment.library_directories))
    ).metadata
    classifiers = " ".join(metadata.get_all("Classifier") or [])
    newest_minor = max([grading_minor, *map(int, re.findall(r"Python :: 3\.(\d+)", classifiers))])
    specifiers = SpecifierSet(metadata.get("Requires-Python") or "")
    return [
        minor
        for minor in range(MIN_PYTHON_VERSION[1], newest_minor + 1)
        if minor == grading_minor or f"3.{minor}.99" in specifiers
    ]
