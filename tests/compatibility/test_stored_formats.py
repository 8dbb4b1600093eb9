"""Tests that the files of earlier releases still load. Never regenerate the files in `stored/`."""

import contextlib
import shutil
import sqlite3
import sys
import zlib

import pytest

from grader.assignment.rubric import Rubric
from grader.common.text_files import read_toml
from grader.gradebook.storage import migration_v1
from grader.gradebook.storage.event_log import open_database
from grader.gradebook.store import ResultsStore
from grader.kit.folder import find_kit
from grader.kit.precheck import precheck
from tests.support.cli_driver import WRITTEN_PART_ID, build_correct_source, build_incorrect_source
from tests.support.factories import (
    EXAMPLES_DIRECTORY,
    REPOSITORY_ROOT,
    SUMMED_MSE_SOURCE,
    replace_in_file,
    write_tree,
)
from tests.support.processes import run_grader, run_grader_in_process, run_subprocess
from tests.support.results import read_feedback_page, read_gradebook, read_result

STORED_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored"
RECIPES_SOLUTION_PATH = EXAMPLES_DIRECTORY / "recipes/reference/recipes/solution.py"
# Version 1 results whose marks have selected items, with their totals and their submissions.
ITEM_MARKS_DIRECTORY = STORED_DIRECTORY / "1" / "ticked"
EXPECTED_TOTALS = {"s1": "8.1", "s2": "4", "s3": "6", "s4": "2"}
DOWNLOAD_FILES = {
    "HW_s1_attempt_2026-09-30-10-00-00_hw.py": build_incorrect_source("a"),
    "HW_s1_attempt_2026-10-02-10-00-00_hw.py": build_correct_source("b"),
    "HW_s2_attempt_2026-10-01-10-00-00_hw.py": build_incorrect_source("c"),
    "HW_s3_attempt_2026-10-01-11-00-00_hw.py": build_correct_source("d"),
}


def copy_stored_results(driver, sample_directory):
    """Copy the results in `sample_directory` to the output directory of `driver`."""
    shutil.copytree(sample_directory / "results", driver.output_directory)


def count_events(driver):
    return len(ResultsStore(driver.output_directory).event_log.read_events().all_events)


@pytest.mark.parametrize(
    "sample_path",
    ["1", "1/ticked", "2"],
    ids=["version 1", "version 1 with selected items", "version 2"],
)
def test_stored_results_directory_reproduces_its_gradebook(driver, sample_path):
    sample_directory = STORED_DIRECTORY / sample_path
    copy_stored_results(driver, sample_directory)
    for _ in range(2):  # The first run migrates the directory.
        driver.run_command("report")
        assert read_gradebook(driver.output_directory) == read_gradebook(sample_directory)
    assert "Exported" in driver.run_command("export")


def test_version_1_migration_preserves_comments_and_hints(driver):
    copy_stored_results(driver, STORED_DIRECTORY / "1")
    driver.run_command("report")
    feedback_html = read_feedback_page(driver.output_directory, "00124")
    assert "Lost a factor" in feedback_html
    assert "You add the squared errors up" in feedback_html


def test_version_1_item_selections_are_migrated_and_rescored_after_a_rubric_edit(driver):
    copy_stored_results(driver, ITEM_MARKS_DIRECTORY)
    driver.run_command("export")
    feedback_html = read_feedback_page(driver.output_directory, "s1")
    assert "✓</b><span>Applies the chain rule" in feedback_html
    assert "✗</b><span>Keeps the factor" in feedback_html
    exported_bytes = (driver.output_directory / "export/upload.csv").read_bytes()
    assert "编造甲,8.1".encode("gbk") in exported_bytes
    assert "Need a person" not in driver.run_batch(DOWNLOAD_FILES)
    assert driver.report_totals() == EXPECTED_TOTALS
    driver.edit_rubric(
        ('chain rule", points = 3', 'chain rule rightly", points = 1'),
        ('$", points = 1', '$", points = 3'),
    )
    driver.run_command("move", WRITTEN_PART_ID, "--reworded")
    assert driver.report_totals() == EXPECTED_TOTALS | {"s1": "6.3", "s2": "6"}


def test_only_legacy_rubric_changes_match_selected_items_by_text_similarity(driver):
    driver.run_batch({"ann.py": build_correct_source("a")})
    driver.select_items("ann", 0)
    driver.edit_rubric(("Applies the chain rule", "Uses the chain rule"))
    assert driver.report_totals() == {"ann": "waiting"}
    # Rewrite the events in the format of release b34ff4c.
    shutil.rmtree(driver.output_directory / "spare")
    with open_database(driver.output_directory / "marks.sqlite") as database:
        for number, text in database.execute("SELECT number, record FROM records").fetchall():
            text = text.replace('"is_legacy":false,', "").replace(',"checks":[],"credits":{}', "")
            statement = "UPDATE records SET record = ?, checksum = ? WHERE number = ?"
            database.execute(statement, (text, zlib.crc32(text.encode()), number))
    event_count = count_events(driver)
    assert driver.report_totals() == {"ann": "9"}
    assert count_events(driver) == event_count
    driver.edit_rubric(("Uses the chain rule", "Uses the product rule"))
    assert driver.report_totals() == {"ann": "waiting"}


def test_import_of_a_version_1_mark_sheet_saves_only_changed_rows(driver):
    sheet_path = driver.write_file("old.csv", (ITEM_MARKS_DIRECTORY / "marks.csv").read_bytes())
    copy_stored_results(driver, ITEM_MARKS_DIRECTORY)
    assert "Saved 0" in driver.run_command("mark", "--from-csv", sheet_path)
    replace_in_file(sheet_path, f"{WRITTEN_PART_ID},0,", f"{WRITTEN_PART_ID},3,")
    assert "Saved 1" in driver.run_command("mark", "--from-csv", sheet_path)
    assert driver.report_totals() == EXPECTED_TOTALS | {"s3": "9"}


def test_attempt_missing_from_version_1_results_blocks_export_until_graded(driver):
    copy_stored_results(driver, ITEM_MARKS_DIRECTORY)
    driver.write_policy("deadline = 2026-10-01\naccept_late = false")
    assert "s1: refused" in driver.get_export_error()
    driver.run_batch(DOWNLOAD_FILES)
    assert read_gradebook(driver.output_directory)["s1"]["error"] == "0"


def test_batch_restores_the_marks_of_a_student_missing_from_version_1_class_json(driver):
    copy_stored_results(driver, ITEM_MARKS_DIRECTORY)
    class_json = (driver.output_directory / "class.json").read_text(encoding="utf-8")
    start, end = (class_json.index(f'  {{\n   "id": "{student}"') for student in ("s2", "s3"))
    write_tree(driver.output_directory, {"class.json": class_json[:start] + class_json[end:]})
    assert driver.report_totals()["s2"] == "waiting"
    driver.run_batch(DOWNLOAD_FILES)
    assert driver.report_totals() == EXPECTED_TOTALS


@pytest.mark.parametrize(
    "deleted_directories",
    [(), ("students", "work")],
    ids=["results and submissions present", "results and submissions deleted"],
)
def test_batch_recovers_version_1_results_with_a_corrupt_class_json(driver, deleted_directories):
    roster = (ITEM_MARKS_DIRECTORY / "results/roster.csv").read_bytes()
    copy_stored_results(driver, ITEM_MARKS_DIRECTORY)
    driver.write_file("out/class.json", "{")
    for name in deleted_directories:
        shutil.rmtree(driver.output_directory / name)
    assert "Repeat your `grader batch` command" in driver.run_command("report", status=2)
    driver.run_batch(DOWNLOAD_FILES, "--encoding=gbk", roster=roster)
    assert driver.report_totals() == EXPECTED_TOTALS


def test_migration_that_fails_on_a_full_disk_succeeds_on_retry(driver, monkeypatch):
    def raise_disk_full_error(*_):
        raise OSError(28, "No space left on device")

    copy_stored_results(driver, ITEM_MARKS_DIRECTORY)
    with monkeypatch.context() as patcher:
        patcher.setattr(migration_v1, "create_database", raise_disk_full_error)
        assert "free some space" in driver.run_command("report", status=2)
    assert driver.report_totals() == EXPECTED_TOTALS


def test_version_1_rubric_loads_with_its_public_check():
    rubric = read_toml(STORED_DIRECTORY / "1/rubric.toml", Rubric)
    assert rubric.entry_by_check_id["error_small"].public


def test_precheck_with_a_version_1_kit_identifies_a_known_mistake():
    result = precheck(find_kit(STORED_DIRECTORY / "1/kit"), {"mine.py": SUMMED_MSE_SOURCE.encode()})
    assert next(result.checks()).hint.mistake_id == "summed"


def test_precheck_with_a_version_2_kit_identifies_a_known_mistake():
    source = RECIPES_SOLUTION_PATH.read_text().replace(".mean()", ".sum()", 1)
    result = precheck(find_kit(STORED_DIRECTORY / "2/kit"), {"mine.py": source.encode()})
    failed_checks = [
        check for check in result.checks() if check.public and check.outcome != "passed"
    ]
    assert [check.hint.mistake_id for check in failed_checks] == ["class_sums"]


def test_pytest_module_of_a_version_2_kit_passes_on_the_reference_solution(tmp_path):
    kit_root = shutil.copytree(STORED_DIRECTORY / "2/kit", tmp_path / "kit")
    # The stored file is the test_public.py of release b34ff4c. Its suffix prevents collection here.
    (kit_root / "test_public.py.txt").rename(kit_root / "test_public.py")
    shutil.copy(RECIPES_SOLUTION_PATH, kit_root / "mine.py")
    output = run_subprocess(sys.executable, "-m", "pytest", "-q", cwd=kit_root, timeout=120)
    check_count = len(find_kit(kit_root).manifest.checks)
    assert output.splitlines()[-1].startswith(f"{check_count} passed"), output


def test_version_1_assignment_can_be_graded_released_and_prechecked(driver):
    assignment_directory = driver.assignment_directory = STORED_DIRECTORY / "1/assignment"
    driver.run_batch(download_directory=assignment_directory / "class")
    assert read_gradebook(driver.output_directory) == read_gradebook(assignment_directory)
    checks = read_result(driver.output_directory, "slips").checks()
    mistake_ids = {check.hint.mistake_id for check in checks if check.hint}
    assert mistake_ids == {"halved", "picks_a_negative"}
    assert "<svg" in read_feedback_page(driver.output_directory, "slips")
    kit_root = driver.root / "kit"
    run_grader_in_process("release", "--assignment", assignment_directory, "--out", kit_root)
    output = run_grader("check", assignment_directory / "class/other_ways.py", cwd=kit_root)
    assert "3 of 3 public" in output


@pytest.mark.parametrize("file_name", ["class.json", "marks.sqlite", "students/00123/result.json"])
def test_file_with_a_newer_format_version_is_rejected_and_not_modified(driver, file_name):
    copy_stored_results(driver, STORED_DIRECTORY / "1")
    path = driver.output_directory / file_name
    if file_name.endswith(".json"):
        path.write_text(path.read_text().replace("1,", "99,", 1))
    else:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    original_content = path.read_bytes()
    assert "newer version" in driver.run_command("report", status=2)
    assert path.read_bytes() == original_content
