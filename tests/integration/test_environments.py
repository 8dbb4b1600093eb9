"""Tests regrading in another Python environment, and the pinning of package versions."""

import sys
import textwrap
import zipfile
from unittest import mock

import numpy as np
import pytest
from packaging.requirements import Requirement
from playwright.sync_api import expect

from grader.authoring.release.requirements import build_requirements
from grader.execution.launch.environment import PythonEnvironment
from grader.grading import grade_submission
from grader.judge.review.kinds import ReviewKind
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    SUMMED_MSE_SOURCE,
    replace_in_file,
    write_tree,
)
from tests.support.interpreters import create_linked_environment, find_python
from tests.support.marking_page import MarkingPageDriver, run_marking_server
from tests.support.processes import create_venv, run_batch, run_grader, run_subprocess
from tests.support.results import (
    get_review_kinds,
    read_automatic_scores,
    read_gradebook,
    read_result,
)

pytestmark = pytest.mark.extended

MISSING_PACKAGE_SOURCE = "from only_mine import ONE\n" + CORRECT_MSE_SOURCE.replace(
    "return", "return ONE *"
)


def write_submissions(directory, submission_count=30, held_count=10):
    """Write `submission_count` submissions, of which the first `held_count` import `only_mine`.

    Only the first submission is incorrect.
    """
    sources = [
        MISSING_PACKAGE_SOURCE.replace("np.mean", "np.sum"),
        *[MISSING_PACKAGE_SOURCE] * (held_count - 1),
        *[CORRECT_MSE_SOURCE] * (submission_count - held_count),
    ]
    files = {f"s{index:02}.py": f"{source}# {index}" for index, source in enumerate(sources)}
    return write_tree(directory, files)


def list_automatic_scores(output_directory):
    return list(read_automatic_scores(output_directory).values())


@pytest.mark.slow
def test_regrade_with_the_missing_package_resolves_all_held_submissions(
    starter_assignment, tmp_path
):
    output_directory = tmp_path / "out"
    site_packages = create_linked_environment(tmp_path / "other")
    output = run_batch(write_submissions(tmp_path / "in"), starter_assignment, output_directory)
    assert output.count("only_mine") == 1
    assert "Held" in output
    assert "10 students need the package `only_mine`" in output
    assert "10 students need" in (output_directory / "index.html").read_text()
    assert list_automatic_scores(output_directory) == [""] * 10 + ["6"] * 20
    held_result = read_result(output_directory, "s01")
    assert get_review_kinds(held_result) == {ReviewKind.MISSING_PACKAGE}
    assert held_result.versions["numpy"] == np.__version__

    write_tree(site_packages, {"only_mine.py": "ONE = 1"})
    regrade_arguments = "batch", "--out", output_directory
    output = run_grader(*regrade_arguments, "--jobs=1", "--python", tmp_path / "other")
    assert "Ran 10 " in output
    assert "Held" not in output
    assert get_review_kinds(read_result(output_directory, "s01")) == set()
    assert list_automatic_scores(output_directory) == ["0"] + ["6"] * 29

    assert "Nothing had to run" in run_grader(*regrade_arguments)
    write_tree(site_packages, {"only_mine-2.0.dist-info/METADATA": "Name: only_mine\nVersion: 2.0"})
    assert "Nothing had to run" in run_grader(*regrade_arguments)
    assert "Nothing had to run" in run_grader(*regrade_arguments, "--python=own")
    assert list_automatic_scores(output_directory) == ["0"] + ["6"] * 29


def test_batch_rejects_an_interpreter_that_is_missing_or_lacks_numpy(starter_assignment, tmp_path):
    submissions_directory = write_tree(tmp_path / "in", {"ann.py": CORRECT_MSE_SOURCE})
    batch_arguments = submissions_directory, starter_assignment, tmp_path / "out"
    error_message = run_batch(*batch_arguments, "--python=/no/python", status=2)
    assert "/no/python is not a Python that runs" in error_message
    run_subprocess(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    error_message = run_batch(*batch_arguments, "--python", tmp_path / "bare", status=2)
    assert "pip install numpy" in error_message


@pytest.mark.slow
def test_regrade_with_numpy_1_resolves_held_checks_and_preserves_numpy_2_scores(
    starter_assignment, tmp_path
):
    bin_directory = create_venv(tmp_path / "old", "numpy==1.26.4", python=find_python("3.12"))
    numpy_1_python = bin_directory / "python"
    sources = {
        "new.py": CORRECT_MSE_SOURCE.replace("(X @ theta - y) ** 2", "np.pow(X @ theta - y, 2)"),
        "old.py": CORRECT_MSE_SOURCE.replace("X @ theta", "np.ravel(np.mat(X) @ theta)"),
        "wrong.py": SUMMED_MSE_SOURCE.replace("X @ theta", "np.asfarray(X) @ theta"),
    }
    output_directory, kit_directory = tmp_path / "out", tmp_path / "kit"
    run_batch(write_tree(tmp_path / "in", sources), starter_assignment, output_directory)
    assert list_automatic_scores(output_directory) == ["6", "", ""]
    run_grader("batch", "--out", output_directory, "--python", numpy_1_python)
    assert list_automatic_scores(output_directory) == ["6", "6", "0"]
    assert read_result(output_directory, "old").versions["numpy"] == "1.26.4"
    assert read_result(output_directory, "new").versions["numpy"] == np.__version__

    release_options = "--out", kit_directory, "--python", numpy_1_python
    run_grader("release", "--assignment", starter_assignment, *release_options)
    assert "numpy==1.26.4" in (kit_directory / "requirements.txt").read_text()
    # The requirements must also resolve on `sys.executable`, for which NumPy 1 has no wheel.
    pip_options = "--ignore-installed", "--dry-run", "--only-binary=:all:", "-r", "requirements.txt"
    for python in numpy_1_python, sys.executable:
        run_subprocess(python, "-m", "pip", "install", *pip_options, cwd=kit_directory)


@pytest.mark.slow
def test_group_mark_resolves_only_submissions_held_for_the_same_package(
    browser, starter_assignment, tmp_path
):
    submissions_directory, output_directory = write_submissions(tmp_path / "in"), tmp_path / "out"
    write_tree(
        submissions_directory, {"s30.py": MISSING_PACKAGE_SOURCE.replace("only_mine", "another")}
    )
    run_batch(submissions_directory, starter_assignment, output_directory)
    part_id = read_result(output_directory, "s00").parts[0].id
    with run_marking_server(output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, f"{url}#{part_id}")
        expect(page_driver["#answer"]).to_contain_text("It needs the package only_mine")
        expect(page_driver["#alike button"]).to_have_text(
            ["10 ×Held for the package only_mine", "11 ×Held for any cause"]
        )
        page_driver.click_element("#alike button:has-text('only_mine')")
        page_driver["#group-mode"].select_option("passed")
        page_driver["#group-comment"].fill("The package was allowed.")
        assert page_driver.click_action("markGroup")["#count"].inner_text() == "30 of 31 done"
    assert "1 student needs the package `another`" in run_grader("report", output_directory)
    rows = read_gradebook(output_directory).values()
    assert [row[part_id] for row in rows] == ["6"] * 30 + ["waiting"]


def test_kit_and_gradescope_archive_pin_the_versions_of_the_grading_environment(
    starter_assignment, tmp_path
):
    kit_directory, archive_path = tmp_path / "kit", tmp_path / "a.zip"
    numpy_requirement = f"numpy=={np.__version__}"
    python_version = PythonEnvironment.from_current_process().python_version
    run_grader("release", "--assignment", starter_assignment, "--out", kit_directory)
    assert numpy_requirement in (kit_directory / "requirements.txt").read_text()
    assert numpy_requirement in (kit_directory / "grader_kit/pyproject.toml").read_text()
    workflow_yaml = (kit_directory / ".github/workflows/check.yml").read_text()
    assert f'python-version: "{python_version}"' in workflow_yaml
    replace_in_file(kit_directory / "grader_kit/kit.json", f'"{np.__version__}"', '"1.99.0"')
    precheck_output = run_grader("check", cwd=kit_directory, status=1)
    assert "Grading uses numpy 1.99, and you have numpy 2." in precheck_output
    run_grader("release", "--assignment", starter_assignment, "--gradescope", "--out", archive_path)
    with zipfile.ZipFile(archive_path) as archive:
        assert numpy_requirement in archive.read("constraints.txt").decode().split()
        setup_script = archive.read("setup.sh").decode()
    assert f"create_environment {python_version} /opt/grader" in setup_script


def test_requirement_is_pinned_only_for_python_versions_that_the_release_supports(tmp_path):
    metadata = (
        "Name: solver\nVersion: 2.0\nRequires-Python: >=3.13\n"
        "Classifier: Programming Language :: Python :: 3.16"
    )
    site_packages = create_linked_environment(tmp_path / "other")
    write_tree(site_packages, {"solver-2.0.dist-info/METADATA": metadata})
    environment = PythonEnvironment.from_path(tmp_path / "other")
    requirement_lines = build_requirements(environment, ["solver"])["solver"]
    specifiers = {
        version: [
            str(requirement.specifier)
            for requirement in map(Requirement, requirement_lines)
            if requirement.marker.evaluate({"python_version": version})
        ]
        for version in ("3.12", "3.13", "3.16", "3.17")
    }
    assert specifiers == {"3.12": [""], "3.13": ["==2.0"], "3.16": ["==2.0"], "3.17": [""]}


def test_build_constraints_replaces_tested_versions_with_installed_versions(tmp_path):
    write_tree(
        create_linked_environment(tmp_path / "other"),
        {"scikit_learn-0.1+local.dist-info/METADATA": "Name: scikit-learn"},
    )
    environment = PythonEnvironment.from_path(tmp_path / "other")
    constraints = environment.build_constraints("a==1\nscikit-learn==9", ["Scikit_Learn"])
    assert {b"a==1", b"scikit-learn==0.1"} <= set(constraints.split())
    assert b"==9" not in constraints


def build_partly_held_source(passes_without_package):
    """Return source whose `error_small` outcome is inverted when `only_mine` is installed.

    `passes_without_package` selects that outcome. The `error_large` cases import `only_mine`, so
    that check is held without the package and passes with it.
    """
    return f"""
import importlib.util
import numpy as np
def mean_squared_error(theta, X, y):
    error = np.mean((X @ theta - y) ** 2)
    if len(X) > 3:
        import only_mine
    elif bool(importlib.util.find_spec("only_mine")) == {passes_without_package}:
        return error + 1
    return error
"""


def read_outcomes(driver, student):
    return [check.outcome for check in read_result(driver.output_directory, student).checks()]


@pytest.fixture
def site_packages(driver):
    """Create the environment `other` with the package `only_mine`, and return its site-packages."""
    return write_tree(create_linked_environment(driver.root / "other"), {"only_mine.py": "ONE = 1"})


def test_regrade_in_another_environment_changes_only_held_outcomes(driver, site_packages):
    sources = {
        "ann.py": build_partly_held_source(passes_without_package=True),
        "bo.py": build_partly_held_source(passes_without_package=False),
        "cy.py": SUMMED_MSE_SOURCE,
        "di.py": CORRECT_MSE_SOURCE,
    }
    driver.run_batch(sources)
    assert read_outcomes(driver, "ann") == ["passed", "undecided"]
    assert read_outcomes(driver, "bo") == ["wrong", "undecided"]
    assert "Ran 2 " in driver.run_batch(None, "--python", driver.root / "other")
    assert read_outcomes(driver, "ann") == ["passed", "passed"]
    assert read_outcomes(driver, "bo") == ["wrong", "passed"]
    assert list_automatic_scores(driver.output_directory) == ["6", "4", "0", "6"]


def test_installing_an_unrelated_package_does_not_rerun_nondeterministic_code(
    driver, site_packages
):
    source = CORRECT_MSE_SOURCE.rstrip() + " * (1 + (np.random.default_rng().random() > 0.7))\n"
    sources = {f"s{index}.py": f"{source}# {index}" for index in range(4)}
    driver.run_batch(sources, "--python", driver.root / "other")
    original_gradebook = read_gradebook(driver.output_directory)
    for index in range(2):
        write_tree(site_packages, {f"unrelated_{index}.py": ""})
        assert "Nothing had to run" in driver.rerun_batch()
        assert read_gradebook(driver.output_directory) == original_gradebook


def test_outcomes_are_preserved_when_the_regrade_loads_no_definitions(driver, site_packages):
    condition_source = "import importlib.util\nif not importlib.util.find_spec('only_mine'):\n"
    body_source = textwrap.indent(build_partly_held_source(passes_without_package=True), " ")
    driver.run_batch({"ann.py": condition_source + body_source})
    assert "Ran 1" in driver.run_batch(None, "--python", driver.root / "other")
    assert read_outcomes(driver, "ann") == ["passed", "undecided"]
    assert read_gradebook(driver.output_directory)["ann"]["status"] == "graded"
    assert "Nothing had to run" in driver.rerun_batch()


def test_internal_error_during_a_regrade_preserves_decided_outcomes(driver, site_packages):
    driver.run_batch({"ann.py": build_partly_held_source(passes_without_package=True)})

    def grade_without_sandbox(suite, _sandbox, *arguments):
        return grade_submission(suite, None, *arguments)

    with mock.patch("grader.batch.worker.grade_submission", grade_without_sandbox):
        driver.run_batch(None, "--python", driver.root / "other", status=1)
    assert read_outcomes(driver, "ann") == ["passed", "not_run"]
    assert "Ran 1" in driver.rerun_batch()
    assert list_automatic_scores(driver.output_directory) == ["6"]
