"""Tests that attempts and marks keep the correct owner across downloads, renames and id changes."""

import unicodedata

import pytest

from tests.support.cli_driver import (
    WRITTEN_PART_ID,
    build_correct_source,
    build_incorrect_source,
    run_suggested_command,
)
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    EXAMPLES_DIRECTORY,
    SUMMED_MSE_SOURCE,
    build_markdown_cell,
    build_notebook,
    build_zip_archive,
    write_tree,
)
from tests.support.lms_sheets import build_moodle_sheet, parse_csv_column
from tests.support.results import read_gradebook

pytestmark = pytest.mark.extended

ROSTER_CSV = "ID,Name\nann,Ann\nbo,Bo\ncy,Cy\n"
PDF_CONTENT = (EXAMPLES_DIRECTORY / "hw1/only_a_pdf/hw1.pdf").read_bytes()
REJECT_LATE_POLICY = 'deadline = "2026-10-31 17:00"\naccept_late = false\n'


def build_timestamped_roster(**timestamp_by_student):
    rows = (f"{student},{timestamp}\n" for student, timestamp in timestamp_by_student.items())
    return "ID,Submitted\n" + "".join(rows)


def grade_and_mark_with_mistyped_id(driver):
    """Grade and mark two attempts, of which bo's has the unmatched id `b0`."""
    driver.run_batch(
        {"ann.py": build_incorrect_source("a"), "b0.py": build_correct_source("b")},
        roster=ROSTER_CSV,
    )
    driver.import_marks({"ann": 1, "b0": 3})


@pytest.fixture
def mistyped_id_driver(restore_driver):
    return restore_driver(grade_and_mark_with_mistyped_id)


def test_unmatched_attempt_persists_across_downloads_and_can_be_assigned(mistyped_id_driver):
    driver = mistyped_id_driver
    driver.run_batch({"cy.py": build_correct_source("c")}, download_directory="late")
    driver.import_marks({"cy": 2})
    assert read_gradebook(driver.output_directory)["b0"][WRITTEN_PART_ID] == "3"
    error_message = driver.get_export_error()
    assert "bo: They seem to have handed in nothing" in error_message
    assert driver.export_scores("--leave-blank") == {"ann": "1", "cy": "8"}
    run_suggested_command(error_message, STUDENT="BO")
    assert driver.export_scores() == {"ann": "1", "bo": "9", "cy": "8"}
    student_directories = (driver.output_directory / "students").iterdir()
    assert sorted(directory.name for directory in student_directories) == ["ann", "bo", "cy"]
    assert "Nothing had to run" in driver.run_batch()
    assert driver.export_scores()["bo"] == "9"


def test_marks_are_transferred_when_a_file_is_renamed_to_a_roster_id(mistyped_id_driver):
    assert "b0 was renamed to bo" in mistyped_id_driver.run_batch(
        {"ann.py": build_incorrect_source("a"), "bo.py": build_correct_source("b")}
    )
    assert mistyped_id_driver.export_scores() == {"ann": "1", "bo": "9", "cy": "0"}


@pytest.mark.slow
def test_marks_are_transferred_when_code_and_pdf_are_renamed_without_a_roster(driver):
    ann_files = {"ann.py": build_correct_source("a")}
    driver.run_batch(ann_files | {"b0.py": build_correct_source("b"), "b0.pdf": PDF_CONTENT})
    driver.import_marks({"ann": 1, "b0": 3})
    driver.run_batch(ann_files | {"bo.py": build_correct_source("b"), "bo.pdf": PDF_CONTENT})
    assert driver.report_totals() == {"ann": "7", "bo": "9"}


@pytest.mark.parametrize(
    "download_directory",
    [
        pytest.param("in", id="same_directory"),
        pytest.param("late", id="new_directory", marks=pytest.mark.slow),
    ],
)
def test_identical_files_from_a_new_submitter_are_not_treated_as_a_rename(
    mistyped_id_driver, download_directory
):
    mistyped_id_driver.run_batch(
        {"cy.py": build_correct_source("b")}, download_directory=download_directory
    )
    assert mistyped_id_driver.report_totals() == {
        "ann": "1",
        "b0": "waiting",
        "bo": "waiting",
        "cy": "waiting",
    }


def test_reassigning_an_attempt_transfers_its_marks_to_the_new_owner(mistyped_id_driver):
    driver = mistyped_id_driver
    driver.run_command("assign", "b0", "cy")
    assert driver.export_scores() == {"ann": "1", "bo": "0", "cy": "9"}
    driver.run_command("assign", "b0", "--nobody")
    assert driver.export_scores() == {"ann": "1", "bo": "0", "cy": "0"}
    assert "Set aside (1):\n  - b0" in driver.run_command("attempts")
    driver.run_command("assign", "b0", "bo")
    assert driver.export_scores() == {"ann": "1", "bo": "9", "cy": "0"}
    error_message = driver.run_command("assign", "b0", "nobody-here", status=2)
    assert "No student on the roster" in error_message


@pytest.mark.slow
def test_two_attempts_with_the_same_unmatched_id_are_assigned_separately(driver):
    driver.run_batch({"hw1.py": build_correct_source("b")}, roster=ROSTER_CSV)
    driver.import_marks({"hw1": 3})
    driver.run_batch({"hw1.py": build_incorrect_source("c")}, download_directory="late")
    driver.run_command("assign", "hw1", "cy")
    assert "hw1: This id is not on the roster" in driver.get_export_error()
    driver.run_command("assign", "hw1", "bo")
    driver.import_marks({"cy": 1})
    assert driver.export_scores() == {"ann": "0", "bo": "9", "cy": "1"}


def test_rejected_late_attempt_replaces_the_on_time_attempt_only_with_an_extension(driver):
    driver.write_policy(REJECT_LATE_POLICY)
    driver.run_batch(
        {"ann.py": build_incorrect_source("first")},
        roster=build_timestamped_roster(ann="2026-10-31 09:00"),
    )
    driver.import_marks({"ann": 4})
    driver.run_batch(
        {"ann.py": build_correct_source("second")},
        roster=build_timestamped_roster(ann="2026-11-01 09:00"),
        download_directory="late",
    )
    assert driver.export_scores() == {"ann": "4"}
    driver.write_policy(REJECT_LATE_POLICY + '[extensions]\nann = "2026-11-02"')
    run_suggested_command(driver.get_export_error())
    assert "the work has changed since it was marked" in driver.get_export_error()
    driver.import_marks({"ann": 1})
    assert driver.export_scores() == {"ann": "7"}
    driver.write_policy(REJECT_LATE_POLICY)
    assert driver.export_scores() == {"ann": "4"}


@pytest.mark.slow
def test_timestamp_from_an_earlier_roster_is_not_applied_to_a_new_attempt(driver):
    driver.write_policy(REJECT_LATE_POLICY)
    driver.run_batch(
        {"ann.py": build_incorrect_source("same")},
        roster=build_timestamped_roster(ann="2026-10-31 09:00"),
    )
    driver.import_marks({"ann": 4})
    driver.run_batch({"ann.py": build_correct_source("same")}, download_directory="late")
    assert "It is not known when this came in" in driver.get_export_error()
    driver.write_policy(REJECT_LATE_POLICY + '[submitted]\nann = "2026-11-01 09:00"')
    assert "several attempts" in driver.get_export_error()
    driver.run_command("attempts", "ann", "--count", driver.list_attempt_numbers("ann")[0])
    assert driver.export_scores() == {"ann": "4"}


def test_corrected_roster_timestamp_updates_the_lateness_of_an_attempt(driver):
    driver.write_policy(REJECT_LATE_POLICY)
    driver.run_batch(
        {"ann.py": build_correct_source("a")},
        roster=build_timestamped_roster(ann="2026-11-30 09:00"),
    )
    driver.import_marks({"ann": 4})
    assert driver.export_scores() == {"ann": "0"}
    driver.run_batch(roster=build_timestamped_roster(ann="2026-10-30 09:00"))
    assert driver.export_scores() == {"ann": "10"}


def test_roster_timestamp_without_an_attempt_blocks_the_export(driver):
    driver.run_batch(
        {"ann.py": build_correct_source("a")},
        roster=build_timestamped_roster(ann="2026-10-30 09:00", bo="2026-10-30 10:00"),
    )
    driver.import_marks({"ann": 4})
    assert "bo: The sheet says that they handed in on 2026-10-30 10:00" in driver.get_export_error()
    driver.run_command("attempts", "bo", "--none")
    assert driver.export_scores() == {"ann": "10", "bo": "0"}
    driver.run_batch({"bo.py": build_correct_source("b")}, download_directory="late")
    assert "bo: unmarked" in driver.get_export_error()


def test_pdf_only_and_code_only_attempts_are_combined(driver):
    driver.run_batch({"ann/hw.py": build_incorrect_source("a")})
    driver.run_batch({"ann/answers.pdf": PDF_CONTENT}, download_directory="second")
    assert read_gradebook(driver.output_directory)["ann"]["error"] == "0"
    driver.import_marks({"ann": 4})
    driver.run_batch({"ann/hw.py": build_correct_source("a")}, download_directory="third")
    assert driver.report_totals() == {"ann": "10"}
    assert driver.run_command("attempts", "ann").count("(counts)") == 2


@pytest.mark.slow
def test_partial_resubmission_blocks_the_export_until_both_attempts_are_selected(driver):
    driver.run_batch({"ann/a.py": build_correct_source("a"), "ann/b.py": "x = 1"})
    driver.run_batch({"ann/b.py": "x = 2"}, download_directory="late")
    assert "unreadable" in driver.get_export_error()
    first_number, second_number = driver.list_attempt_numbers("ann")
    driver.run_command("attempts", "ann", "--count", first_number, "--count", second_number)
    driver.rerun_batch()
    driver.import_marks({"ann": 4})
    assert driver.report_totals() == {"ann": "10"}


@pytest.mark.slow
def test_rerunning_the_first_download_does_not_restore_a_superseded_attempt(driver):
    driver.run_batch({"ann.py": build_incorrect_source("a"), "bo.py": build_correct_source("b")})
    driver.run_batch({"ann.py": build_correct_source("a")}, download_directory="late")
    driver.import_marks({"ann": 4, "bo": 4})
    assert "kept from earlier (1):\n  - ann" in driver.run_batch()
    assert driver.report_totals() == {"ann": "10", "bo": "10"}
    (driver.root / "in").rename(driver.root / "moved")
    assert "an earlier one had replaced" in driver.run_batch(download_directory="moved")
    driver.run_command("attempts", "ann", "--count", driver.list_attempt_numbers("ann")[-1])
    assert driver.report_totals() == {"ann": "10", "bo": "10"}


@pytest.mark.slow
def test_reverted_file_is_graded_and_blocks_the_export_until_an_attempt_is_selected(driver):
    for source in build_correct_source("a"), build_incorrect_source("a"), build_correct_source("a"):
        driver.run_batch({"ann.py": source})
    assert read_gradebook(driver.output_directory)["ann"]["error"] == "6"
    driver.import_marks({"ann": 4})
    assert "an earlier one had replaced" in driver.get_export_error()
    driver.run_command("attempts", "ann", "--count", driver.list_attempt_numbers("ann")[-1])
    assert driver.report_totals() == {"ann": "10"}


@pytest.mark.slow
def test_later_pdf_does_not_reset_the_manually_selected_attempt(driver):
    driver.run_batch({"ann.py": build_correct_source("a")})
    driver.run_batch({"ann.py": build_incorrect_source("b")}, download_directory="second")
    driver.run_command("attempts", "ann", "--count", driver.list_attempt_numbers("ann")[0])
    driver.run_batch({"ann.pdf": PDF_CONTENT}, download_directory="third")
    assert read_gradebook(driver.output_directory)["ann"]["error"] == "6"


def test_file_renamed_between_roster_ids_is_credited_to_only_one_student(driver):
    cy_files = {"cy.py": build_incorrect_source("c")}
    driver.run_batch({"ann.py": build_correct_source("a")} | cy_files, roster=ROSTER_CSV)
    driver.import_marks({"ann": 3, "cy": 1})
    driver.run_batch({"bo.py": build_correct_source("a")} | cy_files)
    error_message = driver.get_export_error()
    assert "the same files are now under bo" in error_message
    run_suggested_command(error_message, STUDENT="bo")
    assert driver.export_scores() == {"ann": "0", "bo": "9", "cy": "1"}


@pytest.mark.parametrize("emails_match", [True, False], ids=["same_emails", "different_emails"])
def test_numeric_roster_ids_are_not_matched_to_moodle_participant_ids(driver, emails_match):
    roster = "ID,Name,Email\n1,Ann,p2@example.edu\n2,Bo,p1@example.edu\n"
    driver.run_batch(
        {"1.py": build_correct_source("a"), "2.py": build_incorrect_source("b")},
        roster=roster if emails_match else roster.replace("p", "q"),
    )
    driver.import_marks({"1": 4, "2": 1})
    sheet = build_moodle_sheet({2: {"name": "Ann", "time": "-"}, 1: {"name": "Bo", "time": "-"}})
    export_output = driver.run_command(
        "export", "--sheet", driver.write_file("moodle.csv", sheet), status=None
    )
    if emails_match:
        expected_scores = {"Ann": "10", "Bo": "1"}
        assert parse_csv_column(driver.export_csv_text(), -2, key_column=1) == expected_scores
        driver.run_batch(roster=sheet + "\n")
        assert parse_csv_column(driver.export_csv_text(), -2, key_column=1) == expected_scores
    else:
        assert export_output.count("has no row of their own") == 2


def test_withdrawing_a_batch_removes_its_attempts_and_roster_from_the_gradebook(driver):
    driver.write_policy(REJECT_LATE_POLICY)
    driver.run_batch(
        {"ann.py": build_correct_source("a")}, roster=build_timestamped_roster(ann="2026-10-30")
    )
    driver.import_marks({"ann": 4})
    driver.run_batch(
        {"ann.py": "week = 2", "zed.py": "week = 2"},
        roster=build_timestamped_roster(ann="2026-11-05", zed="2026-11-05"),
        download_directory="other week",
    )
    driver.run_command("attempts", "--withdraw", driver.root / "other week")
    assert driver.report_totals() == driver.export_scores() == {"ann": "10"}


@pytest.mark.slow
def test_changed_written_answer_in_a_code_comment_invalidates_the_mark(driver):
    driver.run_batch({"ann.ipynb": build_notebook(f"{CORRECT_MSE_SOURCE}# the gradient is zero")})
    driver.import_marks({"ann": 4})
    assert driver.report_totals() == {"ann": "10"}
    driver.run_batch({"ann.ipynb": build_notebook(f"{CORRECT_MSE_SOURCE}# the gradient is one")})
    assert driver.report_totals() == {"ann": "waiting"}


@pytest.mark.parametrize("file_name", ["hw", "hw.json", "hw.py"])
@pytest.mark.slow
def test_changed_answer_in_a_notebook_with_a_wrong_extension_invalidates_the_mark(
    driver, file_name
):
    def submit_notebook(source, answer):
        notebook = build_notebook(source, build_markdown_cell(f"### Written 1\n{answer}"))
        driver.run_batch({f"ann/{file_name}": notebook})

    submit_notebook(CORRECT_MSE_SOURCE, "It is zero.")
    driver.import_marks({"ann": 4})
    submit_notebook(f"{CORRECT_MSE_SOURCE}unused = 1", "It is zero.")
    assert driver.report_totals() == {"ann": "10"}
    submit_notebook(CORRECT_MSE_SOURCE, "It is one.")
    assert driver.report_totals() == {"ann": "waiting"}


@pytest.mark.slow
def test_notebook_without_a_file_extension_replaces_earlier_code(driver):
    driver.run_batch({"ann/hw.ipynb": build_notebook(SUMMED_MSE_SOURCE)})
    driver.run_batch({"ann/hw": build_notebook(CORRECT_MSE_SOURCE)})
    driver.import_marks({"ann": 4})
    assert driver.report_totals() == {"ann": "10"}


def test_reimporting_a_stale_mark_sheet_does_not_confirm_an_invalidated_mark(driver):
    driver.run_batch({"ann.py": build_correct_source("first")})
    driver.import_marks({"ann": 4})
    driver.run_batch({"ann.py": build_correct_source("second")})
    assert "only repeat a mark that is back for review" in driver.import_marks({"ann": 4})
    assert driver.report_totals() == {"ann": "waiting"}
    sheet_path = driver.root / "again.csv"
    driver.run_command("mark", "--to-csv", sheet_path)
    assert "Was 4, but the work has changed" in sheet_path.read_text()
    driver.edit_rubric((f"{WRITTEN_PART_ID},,4", f"{WRITTEN_PART_ID},4,4"), file=sheet_path)
    driver.run_command("mark", "--from-csv", sheet_path)
    assert driver.report_totals() == {"ann": "10"}


def test_roster_ids_that_differ_only_in_case_are_distinct_students(driver):
    files = {
        "ann.py": build_correct_source("a"),
        "Ann.py": build_incorrect_source("b"),
        "bo.py": build_correct_source("c"),
        "Bo.pdf": PDF_CONTENT,
    }
    driver.run_batch(files, roster="ID\nann\nAnn\nbo\nBo\n")
    driver.import_marks({"ann": 1, "Ann": 2, "bo": 3})
    assert driver.export_scores("--leave-blank") == {"ann": "7", "Ann": "2", "bo": "9"}
    assert read_gradebook(driver.output_directory)["Bo"]["status"] == "unreadable"
    student_directories = (driver.output_directory / "students").iterdir()
    assert len({directory.name.casefold() for directory in student_directories}) == 4
    assert "more than one" in driver.import_marks({"ANN": 1}, status=2)


def test_conflicting_attempts_under_case_variants_of_one_id_block_the_export(driver):
    driver.run_batch(
        {"ann.py": build_correct_source("a"), "Ann.py": build_incorrect_source("b")},
        roster="ID\nann\n",
    )
    assert "two different attempts, under Ann and ann" in driver.get_export_error()


def test_ids_that_differ_only_in_unicode_normalization_are_treated_as_equal(driver):
    nfc_id, nfd_id = (unicodedata.normalize(form, "josé") for form in ("NFC", "NFD"))
    assert "the id josé is on line 2 too" in driver.run_batch(
        {"a.py": CORRECT_MSE_SOURCE}, roster=f"ID\n{nfc_id}\n{nfd_id}\n", status=2
    )
    assert "2 files named josé.py" in driver.run_batch(
        {f"{nfc_id}.py": CORRECT_MSE_SOURCE, f"{nfd_id}.py": ""}, status=2
    )
    driver.run_batch({f"{nfc_id}.py": build_correct_source("a")}, roster=f"ID\n{nfd_id}\n")
    assert list(read_gradebook(driver.output_directory)) == [nfc_id]


def test_zip_entry_names_without_the_utf8_flag_are_decoded_as_utf8(driver):
    # macOS writes UTF-8 names without setting the flag.
    ascii_archive = build_zip_archive({"aaaaaa.py": CORRECT_MSE_SOURCE})
    driver.write_file("class.zip", ascii_archive.replace(b"aaaaaa", "李明".encode()))
    driver.run_batch(download_directory="class.zip")
    assert list(read_gradebook(driver.output_directory)) == ["李明"]


@pytest.mark.parametrize(
    "user_file", ["work/ann.zip", "roster.csv", "Students/a.txt", "class.json", "export/a"]
)
def test_output_directory_with_user_files_is_rejected_and_not_modified(driver, user_file):
    write_tree(driver.output_directory, {user_file: "mine"})
    assert "is not ours" in driver.run_batch({"ann.py": CORRECT_MSE_SOURCE}, status=2)
    file_paths = [path for path in driver.output_directory.rglob("*") if path.is_file()]
    assert [path.read_text() for path in file_paths] == ["mine"]


def test_submissions_directory_that_the_batch_writes_to_is_rejected(driver):
    driver.run_batch({"ann.py": CORRECT_MSE_SOURCE})
    error_message = driver.run_batch(download_directory="out/work", status=2)
    assert "writes where the submissions are" in error_message


@pytest.mark.parametrize(
    "deadline_date",
    [
        pytest.param("2026-10-31", id="iso_date"),
        pytest.param("31 Oct 2026", id="month_name_date", marks=pytest.mark.slow),
    ],
)
def test_date_only_timestamp_blocks_the_export_only_on_the_deadline_date(driver, deadline_date):
    driver.write_policy(REJECT_LATE_POLICY)
    files = {f"{student}.py": build_correct_source(student) for student in ("ann", "bo", "cy")}
    roster = build_timestamped_roster(ann=deadline_date, bo="2026-10-30", cy="2026-11-01")
    driver.run_batch(files, roster=roster)
    driver.import_marks({"ann": 4, "bo": 4, "cy": 4})
    assert driver.report_totals() == {"ann": "waiting", "bo": "10", "cy": "0"}
    assert "It came in on 2026-10-31, and the hour matters" in driver.get_export_error()
    driver.write_policy(REJECT_LATE_POLICY + "[submitted]\nann = 2026-10-31")
    assert "the hour matters" in driver.get_export_error()
    driver.write_policy(REJECT_LATE_POLICY + '[submitted]\nann = "2026-10-31 16:00"')
    assert driver.export_scores() == {"ann": "10", "bo": "10", "cy": "0"}


def test_attempt_of_a_student_removed_from_the_roster_blocks_the_export_until_unassigned(driver):
    driver.run_batch(
        {"ann.py": build_correct_source("a"), "bo.py": build_correct_source("b")}, roster=ROSTER_CSV
    )
    driver.import_marks({"ann": 4, "bo": 4})
    driver.run_batch(roster="ID,Name\nann,Ann\n")
    assert "bo: has no row" in driver.get_export_error()
    driver.run_command("assign", "bo", "--nobody")
    assert driver.report_totals() == driver.export_scores() == {"ann": "10"}
