"""Tests the error messages and recovery steps for corrupt files and unwritable file systems."""

import contextlib
import os
import re
import shlex
import shutil
import sqlite3
import subprocess

import pytest

from grader.judge.review.kinds import ReviewKind
from tests.support.cli_driver import build_correct_source, build_incorrect_source
from tests.support.factories import write_tree
from tests.support.interpreters import create_linked_environment
from tests.support.processes import GRADER_COMMAND, require_prerequisite, run_subprocess
from tests.support.results import get_review_kinds, read_gradebook, read_result

pytestmark = pytest.mark.extended

ROSTER_CSV = "ID\nann\nbo\n"
EXPECTED_TOTALS = {"ann": "9", "bo": "2"}
MINIMAL_BACKUP_FILES = "marks.sqlite", "policy.toml", "seed.txt"


def grade_and_mark_submissions(driver):
    driver.run_batch(
        {"ann.py": build_correct_source("a"), "bo.py": build_incorrect_source("b")},
        roster=ROSTER_CSV,
    )
    driver.import_marks({"ann": 3, "bo": 2})


@pytest.fixture
def marked_driver(restore_driver):
    return restore_driver(grade_and_mark_submissions)


def execute_sql(database_path, statement):
    with contextlib.closing(sqlite3.connect(database_path)) as connection, connection:
        connection.execute(statement)


def delete_last_event(path):
    execute_sql(path, "DELETE FROM records WHERE number = (SELECT max(number) FROM records)")


def delete_entries_except(directory, retained_names):
    for path in directory.iterdir():
        if path.name not in retained_names:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


FILE_CORRUPTIONS = {
    "overwritten": lambda path: path.write_text("not what it was" * 100),
    "emptied": lambda path: path.write_text(""),
    "truncated": lambda path: os.truncate(path, path.stat().st_size // 2),
    "deleted": lambda path: path.unlink(),
}
EVENT_LOG_CORRUPTIONS = FILE_CORRUPTIONS | {
    "score_modified": lambda path: path.write_bytes(
        path.read_bytes().replace(b'"score":3', b'"score":1')
    ),
    "last_event_deleted": delete_last_event,
}


@pytest.mark.parametrize("corruption", EVENT_LOG_CORRUPTIONS)
def test_suggested_command_restores_a_corrupt_event_log_from_its_replica(marked_driver, corruption):
    EVENT_LOG_CORRUPTIONS[corruption](marked_driver.output_directory / "marks.sqlite")
    assert "spare copy" in marked_driver.run_batch(status=2)
    copy_command = re.search(r"^  (cp .*)", marked_driver.get_export_error(), re.M)[1]
    run_subprocess(*shlex.split(copy_command))
    assert marked_driver.export_scores() == EXPECTED_TOTALS


def test_corrupt_derived_files_and_replica_are_regenerated(marked_driver):
    file_names = "class.json", "spare/marks.sqlite", "students/ann/result.json", "gradebook.csv"
    for corrupt_file in FILE_CORRUPTIONS.values():
        for file_name in file_names:
            corrupt_file(marked_driver.output_directory / file_name)
        assert marked_driver.export_scores() == EXPECTED_TOTALS
    assert (marked_driver.output_directory / "spare/marks.sqlite").stat().st_size > 0


def test_new_batch_recovers_from_corruption_of_both_event_log_and_replica(marked_driver):
    for file_name in "marks.sqlite", "spare/marks.sqlite":
        FILE_CORRUPTIONS["overwritten"](marked_driver.output_directory / file_name)
    assert "move it out of the directory and batch" in marked_driver.get_export_error()
    (marked_driver.output_directory / "marks.sqlite").unlink()
    marked_driver.run_batch(roster=ROSTER_CSV)
    marked_driver.import_marks({"ann": 3, "bo": 2})
    assert marked_driver.export_scores() == EXPECTED_TOTALS


def test_truncated_results_and_submission_archives_are_regenerated(marked_driver):
    output_directory = marked_driver.output_directory
    for path in [*output_directory.glob("graded/*"), *output_directory.glob("work/*")]:
        FILE_CORRUPTIONS["truncated"](path)
    assert marked_driver.export_scores() == EXPECTED_TOTALS
    # Each failed batch reports one student's corrupt archive.
    for _ in EXPECTED_TOTALS:
        error_message = marked_driver.run_batch(None, "--seed=1", status=2).splitlines()[-1]
        os.unlink(re.match(r"\S+\.zip", error_message)[0])
    marked_driver.run_batch()
    assert marked_driver.export_scores() == EXPECTED_TOTALS


def test_minimal_backup_restores_all_scores_without_regrading(marked_driver):
    delete_entries_except(marked_driver.output_directory, MINIMAL_BACKUP_FILES)
    assert "Nothing had to run" in marked_driver.run_batch(roster=ROSTER_CSV)
    assert marked_driver.export_scores() == EXPECTED_TOTALS


def test_restored_backup_preserves_outcomes_from_a_deleted_python_environment(driver):
    output_directory, environment_directory = driver.output_directory, driver.root / "other"
    write_tree(create_linked_environment(environment_directory), {"only_mine.py": ""})
    dependent_source = f"import only_mine\n{build_correct_source('a')}".replace(
        "return", "return only_mine and"
    )
    driver.run_batch(
        {"ann.py": dependent_source, "bo.py": build_incorrect_source("b")}, roster=ROSTER_CSV
    )
    assert read_gradebook(output_directory)["ann"]["error"] == "waiting"
    assert get_review_kinds(read_result(output_directory, "ann")) == {ReviewKind.MISSING_PACKAGE}
    driver.run_batch(None, "--python", environment_directory)
    driver.import_marks({"ann": 3, "bo": 2})
    assert driver.report_totals() == EXPECTED_TOTALS
    expected_gradebook = read_gradebook(output_directory)
    shutil.rmtree(environment_directory)
    delete_entries_except(output_directory, [*MINIMAL_BACKUP_FILES, "sheets", "work"])
    driver.run_command("report")
    assert read_gradebook(output_directory) == expected_gradebook
    assert "Nothing had to run" in driver.run_batch(None, "--python=own")
    assert read_gradebook(output_directory) == expected_gradebook


def test_backup_restored_over_newer_results_exports_the_backed_up_scores(marked_driver):
    output_directory = marked_driver.output_directory
    backup_files = {name: (output_directory / name).read_bytes() for name in MINIMAL_BACKUP_FILES}
    assert "Ran 2" in marked_driver.run_batch(None, "--seed=1")
    shutil.rmtree(output_directory / "spare")
    write_tree(output_directory, backup_files)
    assert marked_driver.export_scores() == EXPECTED_TOTALS


@pytest.mark.parametrize(
    "statement",
    [
        pytest.param("DROP TABLE results", id="missing_table"),
        pytest.param("UPDATE results SET result = substr(result, 1, 50)", id="truncated_rows"),
    ],
)
def test_result_table_is_rebuilt_from_the_result_files(marked_driver, statement):
    execute_sql(marked_driver.output_directory / "marks.sqlite", statement)
    marked_driver.run_command("report")
    delete_entries_except(marked_driver.output_directory, [*MINIMAL_BACKUP_FILES, "sheets", "work"])
    assert marked_driver.export_scores() == EXPECTED_TOTALS


def run_script_on_tmpfs(driver, script):
    """Run the Bash `script` with the results copied to `disk/out` on a 2 MB tmpfs.

    Return its output. The mount is in a private namespace.
    """
    unshare_command = ["unshare", "--map-root-user", "--mount"]
    require_prerequisite(
        shutil.which("unshare") and not subprocess.call([*unshare_command, "true"]),
        "user namespaces",
    )
    (driver.root / "disk").mkdir()
    driver.write_file("more.csv", "student,part,score\nbo,written_gradient,4\n")
    setup_script = (
        f'grader() {{ {shlex.join(GRADER_COMMAND)} "$@"; }}; '
        "mount -t tmpfs -o size=2m none disk; cp -r out disk\n"
    )
    output = run_subprocess(*unshare_command, "bash", "-ec", setup_script + script, cwd=driver.root)
    assert "Traceback" not in output
    return output


@pytest.mark.slow
def test_commands_report_a_full_disk_and_succeed_after_space_is_freed(marked_driver):
    output = run_script_on_tmpfs(
        marked_driver,
        """cat /dev/zero > disk/filler 2>/dev/null || true
        if grader mark disk/out --from-csv more.csv; then exit 1; fi
        if grader export disk/out; then exit 1; fi
        rm disk/filler
        grader mark disk/out --from-csv more.csv && grader export disk/out
        cat disk/out/export/upload.csv""",
    )
    assert output.count("free some space") == 2
    assert "ann,9\nbo,4\n" in output


@pytest.mark.slow
def test_commands_report_a_read_only_file_system_and_a_writable_copy_exports(marked_driver):
    output = run_script_on_tmpfs(
        marked_driver,
        """mount -o remount,bind,ro disk
        for command in report export mark; do if grader $command disk/out; then exit 1; fi; done
        if grader batch --out disk/out; then exit 1; fi
        cp -r disk/out copy && grader export copy && cat copy/export/upload.csv""",
    )
    assert output.count("copy the whole directory") == 4
    assert "ann,9\nbo,2\n" in output


@pytest.mark.parametrize("corruption", ["emptied", "deleted"])
def test_late_penalty_still_applies_when_the_policy_file_is_empty_or_missing(
    marked_driver, corruption
):
    marked_driver.write_policy(
        "deadline = 2026-10-01\npercent_per_day = 50\n[submitted]\nann = 2026-10-02\nbo = 2026-10-01"
    )
    marked_driver.run_command("report")
    FILE_CORRUPTIONS[corruption](marked_driver.output_directory / "policy.toml")
    assert marked_driver.export_scores() == EXPECTED_TOTALS | {"ann": "4.5"}


def test_export_requires_the_sheet_option_when_the_stored_roster_is_missing(marked_driver):
    shutil.rmtree(marked_driver.output_directory / "sheets")
    assert "Give the sheet again" in marked_driver.get_export_error()
    sheet_path = marked_driver.root / "sheet.csv"
    assert marked_driver.export_scores("--sheet", sheet_path) == EXPECTED_TOTALS
