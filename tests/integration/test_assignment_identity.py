"""Tests which assignment and data a later batch uses after files move or the rubric changes."""

import shutil

import pytest

from grader.assignment import paths
from tests.support.factories import CORRECT_MSE_SOURCE, replace_in_file, write_tree
from tests.support.processes import run_grader_in_process
from tests.support.results import read_automatic_scores
from tests.support.starter_paths import CHECKS_PATH, REFERENCE_PATH, RUBRIC_PATH

pytestmark = pytest.mark.extended


@pytest.fixture
def install_bundle(driver, monkeypatch):
    """Return a function that installs `small` as the only bundled assignment at `relative_path`."""

    def install_bundle_at(relative_path):
        if paths.BUNDLED_DIRECTORY.is_relative_to(driver.root):
            shutil.rmtree(paths.BUNDLED_DIRECTORY)
        directory = shutil.copytree(driver.assignment_directory, driver.root / relative_path)
        monkeypatch.setattr(paths, "BUNDLED_DIRECTORY", directory)
        return directory

    return install_bundle_at


def run_batch_with_assignment(driver, assignment, *options, status=0):
    """Grade one correct submission with `--assignment assignment`, and return the CLI output."""
    input_directory = write_tree(driver.root / "in", {"ann.py": CORRECT_MSE_SOURCE})
    common_options = "--assignment", assignment, "--out", driver.output_directory, "--jobs=1"
    return run_grader_in_process("batch", input_directory, *common_options, *options, status=status)


@pytest.mark.parametrize("has_class_rubric", [False, True])
def test_batch_does_not_fall_back_to_the_bundled_rubric_after_a_custom_rubric_moves(
    driver, install_bundle, has_class_rubric
):
    install_bundle("clone")
    rubric_file = driver.write_file(
        "own/small.toml", f'based_on = "small"\n{driver.rubric_file.read_text()}'
    )
    edits = ("points = 6", "points = 8"), ("points = 2,", "points = 4,"), ("= 10", "= 12")
    driver.edit_rubric(*edits, file=rubric_file)
    run_batch_with_assignment(driver, rubric_file)
    if has_class_rubric:
        driver.run_command("rubric")
    moved_rubric_file = rubric_file.parent.rename(driver.root / "moved") / rubric_file.name
    assert f"graded with {rubric_file}, which no longer exists" in driver.rerun_batch(status=2)
    driver.import_marks({"ann": 4})
    assert driver.report_totals() == {"ann": "12"}
    assert "Exported" in driver.run_command("export")
    output = run_grader_in_process(
        "batch", "--out", driver.output_directory, "--assignment", moved_rubric_file
    )
    assert "Nothing had to run" in output
    assert driver.report_totals() == {"ann": "12"}


def test_batch_does_not_fall_back_to_bundled_checks_with_an_equal_rubric(driver, install_bundle):
    install_bundle("clone")
    replace_in_file(driver.assignment_directory / CHECKS_PATH, "(50, 8)", "(51, 8)")
    run_batch_with_assignment(driver, driver.assignment_directory)
    driver.assignment_directory.rename(driver.root / "moved")
    output = driver.rerun_batch(status=2)
    assert f"graded with {driver.rubric_file}, which no longer exists" in output


def test_based_on_does_not_fall_back_to_the_bundled_reference(driver, install_bundle):
    install_bundle("clone")
    rubric_file = driver.rubric_file.with_name("autumn.toml")
    rubric_file.write_text(f'based_on = "small"\n{driver.rubric_file.read_text()}')
    (driver.assignment_directory / "reference").rename(driver.root / "moved")
    output = run_batch_with_assignment(driver, rubric_file, status=2)
    assert f"there is no {driver.assignment_directory / REFERENCE_PATH}" in output


def test_batch_locates_a_bundled_assignment_after_the_clone_moves(driver, install_bundle):
    install_bundle("clone")
    run_batch_with_assignment(driver, "small")
    install_bundle("moved_clone")
    assert "Nothing had to run" in driver.rerun_batch()
    assert read_automatic_scores(driver.output_directory) == {"ann": "6"}


def test_batch_regrades_with_the_bundled_checks_of_a_newer_installation(driver, install_bundle):
    install_bundle("old/site-packages/grader/bundled")
    run_batch_with_assignment(driver, "small")
    new_bundled_directory = install_bundle("new/site-packages/grader/bundled")
    replace_in_file(new_bundled_directory / CHECKS_PATH, "(50, 8)", "(51, 8)")
    assert "Ran 1" in driver.rerun_batch()
    assert read_automatic_scores(driver.output_directory) == {"ann": "6"}


def test_rubric_with_a_different_name_and_checks_requires_replace_assignment(driver):
    """Switch to a rubric that has nine of the original rubric's ten checks."""
    extra_checks_source = "".join(
        f'@check("mean_squared_error")\ndef extra_{index}(rng):\n'
        "    yield rng.normal(size=2), rng.normal(size=(3, 2)), rng.normal(size=3)\n"
        for index in range(8)
    )
    checks_file = driver.assignment_directory / CHECKS_PATH
    checks_file.write_text(checks_file.read_text() + extra_checks_source)
    check_entries = "".join(f'{{ id = "extra_{index}", points = 0 }}, ' for index in range(8))
    replace_in_file(
        driver.assignment_directory / RUBRIC_PATH, "checks = [", f"checks = [{check_entries}"
    )
    run_batch_with_assignment(driver, driver.assignment_directory)
    new_rubric_file = driver.rubric_file.copy(driver.rubric_file.with_name("autumn.toml"))
    replace_in_file(new_rubric_file, '{ id = "extra_0", points = 0 }, ', "")
    assert "--replace-assignment" in run_batch_with_assignment(driver, new_rubric_file, status=2)
    run_batch_with_assignment(driver, new_rubric_file, "--replace-assignment")
    driver.rubric_file.unlink()
    assert "Nothing had to run" in driver.rerun_batch()
    assert read_automatic_scores(driver.output_directory) == {"ann": "6"}


def test_disabling_allow_generated_keeps_stored_grades_and_requires_a_data_directory(driver):
    generator_source = 'def generate(rng):\n    return {"a.txt": b"1"}\n'
    write_tree(driver.rubric_file.parent, {"data.py": generator_source})
    driver.edit_rubric(("total = 10", 'total = 10\n[data]\nfiles = ["a.txt"]'))
    driver.run_batch({"ann.py": CORRECT_MSE_SOURCE})
    driver.import_marks({"ann": 4})
    driver.edit_rubric(("[data]", "[data]\nallow_generated = false"))
    assert driver.report_totals() == {"ann": "10"}
    assert "Pass --data DIR, a directory with a.txt" in driver.rerun_batch(status=2)
    data_directory = driver.write_file("data/a.txt", "2").parent
    assert "Ran 1" in driver.run_batch(None, "--data", data_directory)
    assert "Nothing had to run" in driver.rerun_batch()
    assert driver.report_totals() == {"ann": "10"}
    kit_directory = driver.root / "kit"
    run_grader_in_process(
        "release",
        "--assignment",
        driver.rubric_file,
        "--data",
        data_directory,
        "--out",
        kit_directory,
    )
    assert "allow_generated" not in (kit_directory / "grader_kit/kit.json").read_text()
