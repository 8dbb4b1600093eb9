"""Runs the grader's commands, and skips tests whose prerequisites are missing."""

import contextlib
import importlib.util
import io
import os
import signal
import subprocess
import sys
from unittest import mock

import pytest

from grader.cli import main
from grader.common.errors import UserError
from grader.sandbox.backends import open_sandbox
from tests.support.factories import COURSE_DATA_DIRECTORY, write_tree

GRADER_COMMAND = [sys.executable, "-m", "grader"]
needs_course_data = pytest.mark.skipif(
    not COURSE_DATA_DIRECTORY.exists(), reason="needs the course's data"
)


def require_prerequisite(condition, description):
    """Skip the test unless `condition` is true. With GRADER_SKIP_NOTHING set, fail it instead."""
    if not condition:
        (pytest.fail if os.environ.get("GRADER_SKIP_NOTHING") else pytest.skip)(
            f"needs {description}"
        )


def open_backend(name, secrets, python=None):
    """Skip the test only if this machine lacks the back end, and not if the back end is faulty."""
    try:
        return open_sandbox(name, secrets, (), python)
    except UserError as error:
        assert "it is not true that" not in str(error)
        assert "ordinary code does not run" not in str(error)
        require_prerequisite(False, f"the {name} back end: {str(error).splitlines()[2]}")


def require_module(name):
    require_prerequisite(importlib.util.find_spec(name), f"the package {name}")
    return importlib.import_module(name)


def run_subprocess(*command, status=0, **options):
    process = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", check=False, **options
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def run_reproducer(reproducer, files, directory):
    """Run the source `reproducer` in a new process beside `files`, and return its output."""
    write_tree(directory, {**files, "snippet.py": reproducer})
    process = subprocess.run(
        [sys.executable, "-B", "snippet.py"],
        cwd=directory,
        capture_output=True,
        encoding="utf-8",
        timeout=60,
        # A job in the background starts with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    return process.stdout + process.stderr


def run_grader(*arguments, **options):
    return run_subprocess(*GRADER_COMMAND, *arguments, **options)


def run_grader_in_process(*arguments, status=0):
    """Run the CLI in this process, and return its output. `status=None` accepts any exit status."""
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with (
        mock.patch.object(sys, "argv", ["grader", *map(str, arguments)]),
        contextlib.redirect_stdout(stream),
        contextlib.redirect_stderr(stream),
        pytest.raises(SystemExit) as exit_info,
    ):
        main()
    stream.seek(0)
    text = stream.read()
    assert exit_info.value.code == status or status is None, text
    return text


def build_batch_command(submissions, assignment, output_directory, *arguments):
    return [
        *GRADER_COMMAND,
        "batch",
        submissions,
        "--assignment",
        assignment,
        "--out",
        output_directory,
        *arguments,
    ]


def run_batch(submissions, assignment, output_directory, *arguments, **options):
    return run_subprocess(
        *build_batch_command(submissions, assignment, output_directory, "--jobs=1", *arguments),
        **options,
    )


def create_venv(directory, *requirements, python=sys.executable, **options):
    run_subprocess(python, "-m", "venv", directory)
    run_subprocess(directory / "bin" / "pip", "install", "-q", *requirements, **options)
    return directory / "bin"
