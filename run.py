"""Creates .venv if necessary, then runs `demo`, `test`, `lint` or `benchmark`."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent
VENV_DIRECTORY = REPOSITORY_ROOT / ".venv"
SCRIPTS_DIRECTORY = VENV_DIRECTORY / ("Scripts" if os.name == "nt" else "bin")
VENV_PYTHON = SCRIPTS_DIRECTORY / "python"
# For each task: the extras that it needs, and the commands that it runs.
TASKS = {
    "demo": ("", ["python -m grader batch examples/hw1 --assignment hw1 --out demo-results"]),
    "test": ("[dev]", ["python -m pytest --numprocesses=auto --maxprocesses=4"]),
    "lint": (
        "[dev]",
        ["ruff check", "ruff format --check", "mypy", "lint-imports --no-logo", "deptry grader"],
    ),
    "benchmark": ("[dev]", ["python -m benchmarks"]),
}


def run_command(*command: "str | Path") -> None:
    """Run `command` in the repository root, and exit with its status if it fails."""
    if exit_status := subprocess.call(command, cwd=REPOSITORY_ROOT):
        sys.exit(exit_status)


def create_environment() -> None:
    """Create .venv, replacing one that has another Python version or no interpreter."""
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    marker = VENV_DIRECTORY / f"python-{version}"
    if not (marker.exists() and VENV_PYTHON.exists()):
        print(f"Creating {VENV_DIRECTORY} with Python {version}.", flush=True)
        run_command(sys.executable, "-m", "venv", "--clear", VENV_DIRECTORY)
        marker.touch()


def install_packages(extras: str) -> None:
    """Install the grader with `extras`, unless the same requirements are already installed."""
    requirements = b"".join(
        (REPOSITORY_ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")
    )
    marker = VENV_DIRECTORY / f"installed{extras}-{hashlib.sha256(requirements).hexdigest()[:12]}"
    if not marker.exists():
        print("Installing packages. This takes a minute or two, once.", flush=True)
        run_command(
            VENV_PYTHON, "-m", "pip", "install", "-q", "-c", "constraints.txt", "-e", f".{extras}"
        )
        run_command(VENV_PYTHON, "-m", "compileall", "-q", "grader")
        marker.touch()


if __name__ == "__main__":
    if sys.version_info < (3, 14):
        sys.exit(
            f"This needs Python 3.14 or newer, and {sys.executable} is {sys.version.split()[0]}."
        )
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(f"Usage: python3 run.py {'|'.join(TASKS)} [more arguments]")
    extras, commands = TASKS[sys.argv[1]]
    create_environment()
    install_packages(extras)
    for command in commands:
        executable, *arguments = command.split()
        run_command(SCRIPTS_DIRECTORY / executable, *arguments, *sys.argv[2:])
