"""Builds an installable copy of the `grader` package, which is not on any package index."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import requires
from pathlib import Path

from jinja2 import StrictUndefined, Template

from grader import __version__
from grader.common.paths import PACKAGE_DIRECTORY
from grader.execution.launch.environment import MIN_PYTHON_VERSION
from grader.submissions.files import compute_files_digest

_RELEASE_FILES_DIRECTORY = Path(__file__).with_name("files")
# A kit includes every file of these subpackages, so staff-only code belongs in other subpackages.
_KIT_PACKAGES = "assignment cli common diagnosis execution judge kit reports submissions values"
KIT_SOURCE_PATTERNS = ("*.py", *(f"{name}/**/*" for name in _KIT_PACKAGES.split()))
GRADESCOPE_SOURCE_PATTERNS = (*KIT_SOURCE_PATTERNS, "gradescope/**/*", "sandbox/**/*")
KIT_LIBRARIES = (
    *("jinja2", "latex2mathml", "markdown-it-py", "markupsafe", "matplotlib", "mdit-py-plugins"),
    *("nh3", "numpy", "platformdirs", "pydantic", "pydantic-core", "pylatexenc", "pytest"),
    *("scipy", "tqdm", "typer"),
)
NOTEBOOK_LIBRARIES = (
    *("ipykernel", "ipython", "jupyter-client", "nbclient", "nbformat", "pyzmq", "traitlets"),
)


@dataclass(frozen=True)
class VendoredPackage:
    files: dict[str, bytes]
    version: str  # ends in a digest, so that pip can distinguish the packages of different kits


def build_vendored_package(
    source_patterns: Sequence[str],
    packages: Sequence[str],
    pinned_requirements: Mapping[str, list[str]],
) -> VendoredPackage:
    """Return a package of the files that match `source_patterns`, which also requires `packages`.

    The lines in `pinned_requirements` replace the grader's own requirement for each package.
    """
    paths = sorted(
        {
            file
            for pattern in source_patterns
            for file in PACKAGE_DIRECTORY.glob(pattern)
            if file.is_file()
        }
    )
    files = {
        f"grader/{file.relative_to(PACKAGE_DIRECTORY).as_posix()}": file.read_bytes()
        for file in paths
        if file.suffix != ".pyc"
    }
    declared_lines = (line.partition(";")[0].strip() for line in requires("grader") or [])
    lines_by_package = {re.split(r"[<>=]", line)[0]: [line] for line in declared_lines} | dict(
        pinned_requirements
    )
    dependencies, notebook_dependencies = (
        json.dumps(
            sorted({line for name in names for line in lines_by_package.get(name, [name])}),
            indent=4,
        )
        for names in ([*KIT_LIBRARIES, *packages, *pinned_requirements], NOTEBOOK_LIBRARIES)
    )
    version = f"{__version__}+kit{compute_files_digest(files | {'': dependencies.encode()})[:8]}"
    pyproject = render_release_file(
        "pyproject.toml",
        version=version,
        dependencies=dependencies,
        notebook_dependencies=notebook_dependencies,
    )
    return VendoredPackage(files | {"pyproject.toml": pyproject}, version)


def render_release_file(name: str, /, **context: object) -> bytes:
    """Render the Jinja template `files/<name>.in` with the variables in `context`."""
    source = (_RELEASE_FILES_DIRECTORY / f"{name}.in").read_text(encoding="utf-8")
    template: Template = Template(source, undefined=StrictUndefined, keep_trailing_newline=True)
    return template.render(context, oldest_python=MIN_PYTHON_VERSION).encode()
