"""Tests that distinct ids and teams stay separate, and that ambiguous names block export."""

import re
import zipfile

import pytest

from tests.support.cli_driver import (
    WRITTEN_PART_ID,
    build_correct_source,
    build_incorrect_source,
    run_suggested_command,
)
from tests.support.lms_sheets import build_canvas_sheet, build_moodle_sheet, parse_csv_column
from tests.support.results import read_csv, read_gradebook

pytestmark = pytest.mark.extended

CANVAS_ROSTER = build_canvas_sheet({number: f"Name{number}, A" for number in range(11, 15)})
SIMILAR_TEAM_NAMES = {
    "hyphen_position": ("1-11", "11-1"),
    "space_position": ("1 11", "11 1"),
    "symbol_suffix": ("C++", "C"),
    "emoji": ("🚀", "🐍"),
    "combining_vowel": ("कि", "का"),
}


def read_attempt_scores(driver):
    """Return the automatic score of each gradebook row, or None if the row has no attempt."""
    return {
        student: None if row["status"] == "missing" else row["automatic"]
        for student, row in read_gradebook(driver.output_directory).items()
    }


def build_roster(first_team, second_team):
    return f"ID,Group\nann,{first_team}\nbo,{first_team}\ncy,{second_team}\ndi,{second_team}\n"


@pytest.mark.parametrize("team_names", SIMILAR_TEAM_NAMES.values(), ids=SIMILAR_TEAM_NAMES)
def test_teams_with_similar_names_are_not_merged(driver, team_names):
    driver.run_batch({"ann.py": build_correct_source("a")}, roster=build_roster(*team_names))
    driver.import_marks({team_names[0]: 4})
    assert driver.export_scores() == {"ann": "10", "bo": "10", "cy": "0", "di": "0"}


def test_file_name_matches_team_only_if_number_sequences_are_equal(driver):
    driver.run_batch(
        {"team_1_11.py": build_correct_source("a"), "111.py": build_incorrect_source("b")},
        roster=build_roster("1-11", "11-1"),
    )
    expected = {"ann": "6", "bo": "6", "cy": None, "di": None, "111": "0"}
    assert read_attempt_scores(driver) == expected
    assert "111: This id is not on the roster" in driver.get_export_error()


@pytest.mark.parametrize(
    "spelling",
    ["TEAM RED", "Team Red.", "Ｔeam  Red"],
    ids=["uppercase", "trailing_period", "fullwidth_letter_and_double_space"],
)
def test_variant_spelling_of_team_name_blocks_export(driver, spelling):
    driver.run_batch(
        {"ann.py": build_correct_source("a")}, roster=build_roster("Team Red", spelling)
    )
    driver.import_marks({"Team Red": 4})
    assert "cy: Their group's name resembles 'Team Red'" in driver.get_export_error()
    assert driver.export_scores("--leave-blank") == {"ann": "10", "bo": "10"}
    driver.run_command("attempts", "cy", "--none")
    assert driver.export_scores("--leave-blank") == {"ann": "10", "bo": "10", "cy": "0"}
    driver.run_batch(roster=build_roster("Team Red", "Team Red"))
    assert driver.export_scores() == {"ann": "10", "bo": "10", "cy": "10", "di": "10"}


def test_file_name_matching_both_student_id_and_another_team_blocks_export(driver):
    driver.run_batch({"2.py": build_correct_source("a")}, roster="ID,Group\n1,2\n2,7\n3,2\n")
    message = driver.get_export_error()
    assert "matches both the student 2 and the team 2" in message
    run_suggested_command(message, STUDENT="1")
    assert read_attempt_scores(driver) == {"1": "6", "2": None, "3": "6"}


def test_attempt_of_removed_team_is_not_assigned_to_another_team(driver):
    roster = "ID,Group\nann,Red\nbo,Blue\ncy,Blue\n"
    driver.run_batch({"Red.py": build_correct_source("a")}, roster=roster)
    driver.run_batch(roster=roster.replace("Red", "Blue"))
    assert read_attempt_scores(driver) == {"ann": None, "bo": None, "cy": None, "Red": "6"}


@pytest.mark.parametrize(("old_id", "new_id"), [("ann", "Ann"), ("012", "12")])
def test_new_student_is_not_assigned_attempt_of_similar_id(driver, old_id, new_id):
    driver.run_batch(
        {f"{old_id}.py": build_correct_source("a")}, roster=f"ID,Name\n{old_id},Li Wei\n"
    )
    driver.run_batch(roster=f"ID,Name\n{new_id},Li Na\n")
    assert read_attempt_scores(driver) == {old_id: "6", new_id: None}


def test_moodle_row_with_same_number_and_surname_only_does_not_match_student(driver):
    driver.run_batch({"2.py": build_correct_source("a")}, roster="ID,Name\n2,Li Wei\n3,Bo Two\n")
    driver.import_marks({"2": 4})
    participants = {2: {"name": "Li Na", "time": "-"}, 3: {"name": "Bo Two", "time": "-"}}
    sheet_path = driver.write_file("moodle.csv", build_moodle_sheet(participants))
    assert "2: has no row of their own" in driver.get_export_error("--sheet", sheet_path)


def test_canvas_teams_differing_only_in_punctuation_are_resolved_by_uploader_id(driver):
    groups_path = driver.write_file("groups.csv", "ID,Group\n11,1-11\n12,1-11\n13,11-1\n14,11-1\n")
    files = {"111_13_501_a.py": build_correct_source("a")}
    driver.run_batch(files, "--groups", groups_path, roster=CANVAS_ROSTER)
    assert read_attempt_scores(driver) == {"11": None, "12": None, "13": "6", "14": "6"}


@pytest.mark.parametrize("team_prefix", ["team1", "1"])
def test_canvas_attempt_is_not_assigned_to_team_that_excludes_uploader(driver, team_prefix):
    groups_path = driver.write_file("groups.csv", "ID,Group\n11,1\n12,1\n13,Blue\n14,Blue\n")
    files = {f"{team_prefix}_13_501_a.py": build_correct_source("a")}
    driver.run_batch(files, "--groups", groups_path, roster=CANVAS_ROSTER)
    message = driver.get_export_error()
    assert "matches both the student 13 and the team 1" in message
    run_suggested_command(message, STUDENT="13")
    assert read_attempt_scores(driver) == {"11": None, "12": None, "13": "6", "14": "6"}


def test_canvas_id_is_extracted_from_file_name_with_extra_numeric_fields(driver):
    groups_path = driver.write_file(
        "groups.csv", "ID,Group\n5001,Team_1\n5002,Team_1\n5003,Team_2\n"
    )
    names = {5001: "One, A", 5002: "Two, B", 5003: "Three, C", 5004: "Doe, J", 5005: "Anon_X"}
    files = {
        "team_1_5001_9000_hw1.py": build_correct_source("a"),
        "team_2_LATE_5003_9001_hw1.py": build_incorrect_source("b"),
        "doej_5004_9002_2026_hw_1_2_x.py": build_correct_source("c"),
        "anon_x_5005_9003_hw1.py": build_correct_source("d"),
    }
    driver.run_batch(files, "--groups", groups_path, roster=build_canvas_sheet(names))
    expected = {"5001": "6", "5002": "6", "5003": "0", "5004": "6", "5005": "6"}
    assert read_attempt_scores(driver) == expected


def test_ambiguous_canvas_id_is_unresolved_until_roster_is_imported(driver):
    output = driver.run_batch({"team_1_5001_9000_hw1.py": build_correct_source("a")})
    assert "The Canvas id in its file name can be 1 or 5001" in output
    driver.import_marks({"1_or_5001": 4})
    assert driver.report_totals() == {"1_or_5001": "waiting"}
    driver.run_batch(roster=build_canvas_sheet({5001: "Team_1"}))
    assert parse_csv_column(driver.export_csv_text(), key_column=1) == {"5001": "10"}


def test_file_name_with_two_rostered_canvas_ids_requires_manual_assignment(driver):
    roster = build_canvas_sheet({1: "One, A", 5001: "Two, B"})
    driver.run_batch({"team_1_5001_9000_hw1.py": build_correct_source("a")}, roster=roster)
    run_suggested_command(driver.get_export_error(), STUDENT="5001")
    assert read_attempt_scores(driver) == {"1": None, "5001": "6"}


def test_lowercase_late_suffix_of_canvas_name_is_not_treated_as_late_flag(driver):
    driver.write_policy("deadline = 2026-10-01\naccept_late = false")
    driver.run_batch({"never_late_5001_9000_a.py": build_correct_source("a")})
    driver.import_marks({"5001": 4})
    assert "5001: It is not known when" in driver.get_export_error()


def test_blackboard_usernames_with_underscores_are_parsed_without_receipts(driver):
    suffix = "attempt_2026-09-29-08-00-00_hw.py"
    driver.run_batch(
        {
            f"HW_1_j_nunez_{suffix}": build_correct_source("a"),
            f"HW_1_a_nunez_{suffix}": build_incorrect_source("b"),
        }
    )
    assert read_attempt_scores(driver) == {"j_nunez": "6", "a_nunez": "0"}


def test_control_characters_are_escaped_in_csv_and_xlsx_output(driver):
    files = {
        "a\x1b[2Jb.py": build_correct_source("a"),
        "a\x07[2Jb.py": build_incorrect_source("b"),
        "c\nd.py": build_correct_source("c"),
    }
    driver.run_batch(files, roster='ID,Name\na\x1b[2Jb,A\x08\na\x07[2Jb,B\n"c\nd",C\u202e\n')
    sheet_path = driver.root / "todo.csv"
    driver.run_command("mark", "--to-csv", sheet_path)
    sheet_path.write_bytes(
        sheet_path.read_bytes().replace(
            f"{WRITTEN_PART_ID},,".encode(), f"{WRITTEN_PART_ID},3,".encode()
        )
    )
    driver.run_command("mark", "--from-csv", sheet_path)
    expected = {r"a\x1b[2Jb": "9", r"a\x07[2Jb": "3", r"c\nd": "9"}
    assert driver.report_totals() == driver.export_scores() == expected
    for path in (
        sheet_path,
        driver.output_directory / "gradebook.csv",
        driver.output_directory / "export/upload.csv",
    ):
        assert all(cell.isprintable() for row in read_csv(path) for cell in row.values())
    with zipfile.ZipFile(driver.output_directory / "export/gradebook.xlsx") as workbook:
        shared_strings = workbook.read("xl/sharedStrings.xml").decode()
    assert r"a\x1b[2Jb" in shared_strings
    assert not re.search("_x00..|\u202e", shared_strings)
