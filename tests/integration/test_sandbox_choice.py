"""Tests when `--sandbox` builds the container image, and which backend `grader doctor` predicts."""

import pytest

from grader.execution.launch.base import SandboxUnavailableError
from grader.sandbox import backends
from grader.sandbox.forked import ForkedSandbox
from tests.support.factories import CORRECT_MSE_SOURCE
from tests.support.processes import require_prerequisite, run_grader_in_process
from tests.support.results import read_automatic_scores

# Logs each subcommand. Only `ps` succeeds, and also `image inspect` if the file `built` exists.
FAKE_ENGINE_SCRIPT = """#!/bin/sh
directory=$(dirname "$0")
echo "$1" >>"$directory/subcommands"
[ "$1" = ps ] || { [ "$1" = image ] && [ -e "$directory/built" ]; }
"""


@pytest.fixture
def disabled_backends(driver, monkeypatch):
    """Install the fake engine, and return the mutable set of unavailable forked backends."""
    backend_names = {"namespace"}

    def open_forked_sandbox(backend_name, *arguments):
        if backend_name in backend_names:
            raise SandboxUnavailableError("disabled by the test")
        return ForkedSandbox(backend_name, *arguments)

    monkeypatch.setattr(backends, "ForkedSandbox", open_forked_sandbox)
    engine_path = driver.write_file("engine", FAKE_ENGINE_SCRIPT)
    engine_path.chmod(0o755)
    monkeypatch.setenv("GRADER_ENGINE", str(engine_path))
    return backend_names


def run_doctor(status=None):
    return run_grader_in_process("doctor", "--no-build", status=status)


def read_engine_subcommands(driver):
    return (driver.root / "subcommands").read_text().split()


def test_auto_builds_no_image_when_the_restricted_backend_is_available(driver, disabled_backends):
    doctor_output = run_doctor()
    require_prerequisite("restricted: holds" in doctor_output, "the restricted backend")
    assert doctor_output.endswith("`grader batch` will use restricted.\n")
    assert "in the restricted sandbox" in driver.run_batch({"ann.py": CORRECT_MSE_SOURCE})
    assert read_automatic_scores(driver.output_directory) == {"ann": "6"}
    assert set(read_engine_subcommands(driver)) == {"ps", "image"}


def test_auto_tries_an_existing_image_before_the_restricted_backend(driver, disabled_backends):
    driver.write_file("built", "")
    driver.run_batch({"ann.py": CORRECT_MSE_SOURCE}, status=None)
    assert "run" in read_engine_subcommands(driver)
    assert "build" not in read_engine_subcommands(driver)


def test_auto_builds_the_image_when_no_other_backend_is_available(driver, disabled_backends):
    disabled_backends.add("restricted")
    assert run_doctor(status=1).endswith("will build the image and try container.\n")
    assert "building its image failed" in driver.run_batch({"ann.py": CORRECT_MSE_SOURCE}, status=2)
    assert read_engine_subcommands(driver).count("build") == 1


def test_explicit_container_backend_builds_the_image(driver, disabled_backends):
    driver.run_batch({"ann.py": CORRECT_MSE_SOURCE}, "--sandbox=container", status=2)
    assert read_engine_subcommands(driver).count("build") == 1
