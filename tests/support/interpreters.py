"""Finds the Python versions that students' code may run on, and creates environments with them."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.factories import REPOSITORY_ROOT
from tests.support.markers import mark_case_slow
from tests.support.processes import create_venv, require_prerequisite, run_subprocess
from tests.support.shared_directories import ensure_shared_directory

CURRENT_PYTHON_VERSION = sysconfig.get_python_version()
# The other versions are slow, since each needs an environment of its own.
RUNNER_PYTHON_VERSIONS = [
    version if version == CURRENT_PYTHON_VERSION else mark_case_slow(version)
    for version in ("3.12", "3.14", "3.15")
]


def find_python(version):
    """Return the path of Python `version`. A pyenv shim on the PATH may have no interpreter installed."""
    executable = shutil.which(f"python{version}")
    is_usable = (
        executable and subprocess.run([executable, "-V"], capture_output=True).returncode == 0
    )
    require_prerequisite(is_usable, f"python{version} on the PATH")
    return executable


def get_base_python():
    """Return the interpreter behind this virtual environment, with every link resolved."""
    return Path(sys.executable).resolve()


def get_runner_environment(tmp_path_factory, version):
    """Return a directory for `--python` that has Python `version` and the offered packages."""
    if version == CURRENT_PYTHON_VERSION:
        return Path(sys.prefix)
    python = find_python(version)
    packages = "numpy", "scipy", "matplotlib", "ipykernel", "nbclient", "joblib"
    return ensure_shared_directory(
        tmp_path_factory,
        f"python{version}",
        lambda directory: create_venv(
            directory, "-c", REPOSITORY_ROOT / "constraints.txt", *packages, python=python
        ),
    )


def create_linked_environment(directory, python=sys.executable):
    """Create an environment that uses this one's packages, and return its site-packages path."""
    run_subprocess(python, "-m", "venv", "--without-pip", directory)
    [packages] = directory.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages
