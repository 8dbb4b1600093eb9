"""Shared fixtures, and the `unit` marker."""

import os
import shutil
from types import SimpleNamespace

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest

from grader.authoring.starter import write_starter_assignment
from grader.common.errors import UserError
from grader.execution.launch.environment import PythonEnvironment
from grader.grading import grade_submission
from grader.sandbox.backends import open_sandbox
from grader.submissions.entries import iter_path_entries
from grader.submissions.files import read_files
from tests.support.case_suites import load_case_suite, override_limits
from tests.support.cli_driver import CliDriver
from tests.support.factories import EXAMPLES_DIRECTORY, REPOSITORY_ROOT, write_tree
from tests.support.interpreters import RUNNER_PYTHON_VERSIONS, get_runner_environment
from tests.support.processes import require_prerequisite, run_batch, run_grader
from tests.support.shared_directories import ensure_shared_directory

END_TO_END_PACKAGES = ("browser", "compatibility", "integration")


def pytest_ignore_collect(collection_path, config):
    """Skip the slow imports of END_TO_END_PACKAGES if only unit tests are selected."""
    is_unit_run = config.getoption("markexpr") == "unit"
    return True if is_unit_run and collection_path.name in END_TO_END_PACKAGES else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Apply `unit` to each quick test outside END_TO_END_PACKAGES, where no test may use a sandbox."""
    for item in items:
        if item.path.parent.name not in END_TO_END_PACKAGES:
            assert "sandbox" not in item.fixturenames, f"{item.nodeid} belongs in integration/"
            if not any(map(item.get_closest_marker, ("slow", "extended"))):
                item.add_marker("unit")


@pytest.fixture(scope="session")
def sandbox():
    try:
        opened_sandbox = open_sandbox("auto", [REPOSITORY_ROOT / "reference"])
    except UserError:
        require_prerequisite(False, "a sandbox: see `grader doctor`")
    yield opened_sandbox
    opened_sandbox.close()


@pytest.fixture(scope="session", params=RUNNER_PYTHON_VERSIONS)
def versioned_runner(request, sandbox, tmp_path_factory):
    """Yield a `sandbox` for each supported Python in turn, with its (major, minor) `release`."""
    python = PythonEnvironment.from_path(get_runner_environment(tmp_path_factory, request.param))
    opened_sandbox = open_sandbox(sandbox.name, [REPOSITORY_ROOT / "reference"], (), python)
    yield SimpleNamespace(sandbox=opened_sandbox, release=python.version_info[:2])
    opened_sandbox.close()


@pytest.fixture(scope="session")
def suite():
    """Return the case suite of hw1, with short timeouts so that infinite loops fail quickly."""
    limits = {"call_seconds": 2, "statement_seconds": 4, "memory_mb": 400, "output_mb": 1}
    return override_limits(load_case_suite("hw1", seed=1), **limits)


@pytest.fixture
def grade_files(suite, sandbox, tmp_path_factory):
    """Return a function that grades hw1 files through the real intake and sandbox."""

    def grade_hw1_files(files):
        files = files if isinstance(files, dict) else {"hw1.py": files}
        directory = write_tree(tmp_path_factory.mktemp("work"), files)
        return grade_submission(suite, sandbox, "student", read_files(iter_path_entries(directory)))

    return grade_hw1_files


@pytest.fixture
def starter_assignment(tmp_path, sandbox):
    """Return the directory of the one-function assignment that `grader new` writes."""
    write_starter_assignment(tmp_path / "small")
    return tmp_path / "small"


@pytest.fixture
def driver(starter_assignment, tmp_path):
    return CliDriver(tmp_path, starter_assignment)


@pytest.fixture(scope="session")
def restore_driver(tmp_path_factory, sandbox):
    """Return a function that restores a CliDriver to the state after `set_up(driver)`.

    Each `set_up` runs once. A results directory stores absolute paths, so its backup is restore_state
    to the original path.
    """
    paths_by_set_up = {}

    def restore_state(set_up):
        if set_up not in paths_by_set_up:
            root = tmp_path_factory.mktemp("driver")
            write_starter_assignment(root / "small")
            set_up(CliDriver(root, root / "small"))
            paths_by_set_up[set_up] = root, shutil.copytree(root, f"{root}-copy")
        root, backup = paths_by_set_up[set_up]
        shutil.rmtree(root)
        shutil.copytree(backup, root)
        return CliDriver(root, root / "small")

    return restore_state


@pytest.fixture(scope="session")
def example_results(tmp_path_factory, sandbox):
    """Return the shared results directory of examples/hw1. Copy it before modifying it."""
    return ensure_shared_directory(
        tmp_path_factory,
        "examples",
        lambda directory: run_batch(
            EXAMPLES_DIRECTORY / "hw1", "hw1", directory, "--jobs=2", "--seed=7"
        ),
    )


@pytest.fixture(scope="session")
def released_kit(tmp_path_factory):
    """Return the shared kit of hw1. A test that modifies the kit uses `kit_directory`, a copy."""
    return ensure_shared_directory(
        tmp_path_factory,
        "kit",
        lambda directory: run_grader("release", "--assignment=hw1", "--out", directory),
    )


@pytest.fixture
def kit_directory(released_kit, tmp_path):
    return shutil.copytree(released_kit, tmp_path / "kit")


@pytest.fixture(scope="module")
def chromium():
    """Launch Chromium for one module. In session scope, its event loop would break Jupyter's client."""
    from playwright.sync_api import sync_playwright

    names = "chromium", "chromium-browser", "google-chrome"
    path = next(filter(None, map(shutil.which, names)), None)
    require_prerequisite(path, "Chromium on the PATH")
    with sync_playwright() as playwright:
        launched_browser = playwright.chromium.launch(executable_path=path)
        yield launched_browser
        launched_browser.close()


@pytest.fixture
def browser(chromium):
    yield chromium
    for context in chromium.contexts:
        context.close()
