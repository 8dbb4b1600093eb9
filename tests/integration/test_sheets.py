"""Tests mark sheet import and export, policy validation, and detection of sheet encodings."""

import shutil

import pytest

from grader.common.errors import UserError
from grader.gradebook.mark_sheet import read_marks, write_marks
from grader.gradebook.model.events import Mark
from grader.gradebook.store import ResultsStore
from tests.gradebook.csv_variants import CSV_ENCODERS
from tests.support.factories import CORRECT_MSE_SOURCE, replace_in_file, write_tree
from tests.support.results import read_gradebook

pytestmark = pytest.mark.extended

# Each value is (row, pattern of the error message).
INVALID_MARK_ROWS = {
    "unknown_student": ("nobody,written_proof,1", "no student"),
    "unknown_part": ("half_done,written_prof,1", "no part"),
    "score_above_maximum": ("half_done,written_proof,16", "between 0 and 15"),
    "nan_score": ("half_done,written_proof,nan", "not a number"),
    "override_without_reason": ("half_done,ridge,1", "needs a reason"),
    "duplicate_row": ("half_done,written_pocket,2", "on line 2 too"),
}


@pytest.fixture
def results_store(example_results, tmp_path):
    return ResultsStore(shutil.copytree(example_results, tmp_path / "out"))


@pytest.mark.parametrize("encode_csv", CSV_ENCODERS.values(), ids=CSV_ENCODERS)
def test_mark_sheet_is_imported_from_each_csv_variant(results_store, tmp_path, encode_csv):
    content = encode_csv("student,part,score,comment\nHalf_Done,written_proof,2.5,很好\n")
    write_tree(tmp_path, {"m.csv": content})
    assert read_marks(results_store, tmp_path / "m.csv") == 1
    assert read_gradebook(results_store.directory.path)["half_done"]["written_proof"] == "2.5"
    assert results_store.event_log.read_events().find_last_event(Mark).comment == "很好"


@pytest.mark.parametrize(
    ("row", "error_pattern"), INVALID_MARK_ROWS.values(), ids=INVALID_MARK_ROWS
)
def test_invalid_row_aborts_entire_mark_import(results_store, tmp_path, row, error_pattern):
    write_tree(tmp_path, {"m.csv": f"student,part,score\nhalf_done,written_pocket,1\n{row}\n"})
    with pytest.raises(UserError, match=f"line 3: .*{error_pattern}"):
        read_marks(results_store, tmp_path / "m.csv")
    assert results_store.event_log.read_events().list_events(Mark) == []


def test_stale_mark_sheet_does_not_overwrite_newer_marks(results_store, tmp_path):
    def import_rows(*rows):
        write_tree(tmp_path, {"own.csv": "\n".join(["student,part,score,comment", *rows])})
        read_marks(results_store, tmp_path / "own.csv")

    sheet_path = tmp_path / "m.csv"
    import_rows("half_done,written_pocket,1,=SUM(A1)")
    write_marks(results_store, sheet_path)
    assert ",'=SUM(A1)," in sheet_path.read_text()
    assert read_marks(results_store, sheet_path) == 0
    import_rows("half_done,written_pocket,3", "half_done,written_proof,3")
    assert read_marks(results_store, sheet_path) == 0
    replace_in_file(sheet_path, "half_done,,written_proof,,", "half_done,,written_proof,9,")
    with pytest.raises(UserError, match="someone has marked this"):
        read_marks(results_store, sheet_path)
    marks = results_store.event_log.read_events().list_events(Mark)
    assert [mark.score for mark in marks] == [1, 3, 3]


def test_report_applies_policy_timezone_and_rejects_invalid_policy(driver):
    def run_report(policy_lines, **options):
        driver.write_policy("deadline = 2026-10-01\n" + policy_lines)
        return driver.run_command("report", **options)

    driver.run_batch({"ann.py": CORRECT_MSE_SOURCE}, roster="ID,Submitted\nann,2026-10-01T16:30Z\n")
    for timezone, expected_days in ("Asia/Shanghai", "1"), ("UTC", "0"):
        run_report(f'timezone = "{timezone}"')
        assert read_gradebook(driver.output_directory)["ann"]["days_late"] == expected_days
    for policy_lines, expected_fragment in (
        ("", "timezone"),
        ("[extensions]\nanne = 2026-10-05", "'anne'"),
        ("per_day = 1", "unknown key"),
    ):
        assert expected_fragment in run_report(policy_lines, status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_takes_precedence_over_encoding_option(driver, encoding):
    groups_path = driver.write_file("groups.csv", "ID,Group\nann,红队\n".encode(encoding))
    roster = "ID,Name\nann,李明\n".encode("gbk")
    driver.run_batch(
        {"ann.py": CORRECT_MSE_SOURCE}, "--encoding=gbk", "--groups", groups_path, roster=roster
    )
    row = read_gradebook(driver.output_directory)["ann"]
    assert (row["name"], row["group"]) == ("李明", "红队")
