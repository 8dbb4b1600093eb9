"""Tests the sets of packages that the kit, the Gradescope zip and the runner image ship."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest

from grader.authoring.release.vendoring import (
    GRADESCOPE_SOURCE_PATTERNS,
    KIT_SOURCE_PATTERNS,
    build_vendored_package,
)
from grader.sandbox.image import read_build_context
from tests.support.factories import REPOSITORY_ROOT
from tests.support.processes import run_subprocess

STAFF_PACKAGES = tuple(
    f"grader.{name}" for name in ("authoring", "batch", "gradebook", "marking", "staff_cli")
)
# py7zr is needed only on Gradescope, and the others only where an assignment offers them.
OPTIONAL_IMPORTS = {"pandas", "py7zr", "torch"}
FILES_BY_TARGET = {
    "kit": build_vendored_package(KIT_SOURCE_PATTERNS, [], {}).files,
    "Gradescope": build_vendored_package(GRADESCOPE_SOURCE_PATTERNS, [], {}).files,
    "runner": read_build_context(),
}


def list_imported_names(files):
    """Return the dotted names that `files` import, other than the CLI's optional staff commands."""
    names = set()
    for file, source in files.items():
        for node in ast.walk(ast.parse(source)) if file.endswith(".py") else ():
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module != "grader.staff_cli":
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names


@pytest.mark.parametrize("target", FILES_BY_TARGET)
def test_shipped_packages_contain_their_imports_and_no_staff_code(target):
    files = FILES_BY_TARGET[target]
    modules = {
        name.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for name in files
    }
    imports = {name for name in list_imported_names(files) if name.startswith("grader.")}
    assert {name for name in imports if not {name, name.rpartition(".")[0]} & modules} == set()
    assert not [name for name in modules if name.startswith(STAFF_PACKAGES)]


@pytest.mark.parametrize("target", ["kit", "Gradescope"])
def test_vendored_package_declares_every_imported_library(target):
    files = FILES_BY_TARGET[target]
    project = tomllib.loads(files["pyproject.toml"].decode())["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["notebook"]
    libraries = {name.partition(".")[0] for name in list_imported_names(files)}
    libraries -= {*sys.stdlib_module_names, *OPTIONAL_IMPORTS, "grader"}
    distributions = packages_distributions()
    required = {distributions[library][0].lower().replace("_", "-") for library in libraries}
    assert required <= {re.split("[<>=]", line)[0] for line in requirements}


def test_ruff_checks_every_shipped_module_against_python_3_12():
    settings = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text("utf-8"))
    patterns = settings["tool"]["ruff"]["per-file-target-version"]
    checked_names = {
        name
        for pattern, version in patterns.items()
        if pattern.startswith("grader/") and version == "py312"
        for name in re.findall(r"\w+", pattern)
    }
    shipped_names = {
        file.split("/")[1].removesuffix(".py")
        for files in FILES_BY_TARGET.values()
        for file in files
        if file.startswith("grader/")
    }
    assert shipped_names <= checked_names


def test_judge_process_imports_no_linux_only_or_optional_module():
    source = """
import importlib, pkgutil, sys, grader
for module in pkgutil.walk_packages(grader.__path__, "grader."):
    if ".linux." not in module.name and module.name != "grader.__main__" and ".runner.__main__" not in module.name:
        importlib.import_module(module.name)
assert not [name for name in sys.modules if name.startswith("grader.sandbox.linux.")]
assert not {"pandas", "torch"} & set(sys.modules)
"""
    run_subprocess(sys.executable, "-c", source)
