"""Tests that a team's submission is graded and marked once, and that each member gets the grade."""

import pytest

from tests.support.cli_driver import (
    WRITTEN_PART_ID,
    build_correct_source,
    build_incorrect_source,
    run_suggested_command,
)
from tests.support.factories import replace_in_file
from tests.support.lms_sheets import build_canvas_sheet, build_moodle_sheet, parse_csv_column
from tests.support.markers import mark_case_slow
from tests.support.results import list_feedback_files, read_feedback_page, read_gradebook

pytestmark = pytest.mark.extended

TEAM_BY_STUDENT = {"ann": "Team Red", "bo": "Team Blue", "cy": "Team Red", "di": "Team Blue"}
TEAM_ROSTER = "ID,Group\n" + "".join(
    f"{student},{team}\n" for student, team in TEAM_BY_STUDENT.items()
)
RED_SOURCE, BLUE_SOURCE = build_correct_source("red"), build_incorrect_source("blue")
MARK_BY_TEAM = {"Team Red": 4, "Team Blue": 1}
GRADE_BY_STUDENT = {"ann": "10", "bo": "1", "cy": "10", "di": "1"}
GRADE_BY_CANVAS_ID = dict(zip(["11", "12", "13", "14"], GRADE_BY_STUDENT.values(), strict=True))
FULL_NAMES = ["Ann One", "Bo Two", "Cy Three", "Di Four"]
CANVAS_ROSTER = build_canvas_sheet({11: "One, Ann", 12: "Two, Bo", 13: "Three, Cy", 14: "Four, Di"})
TEAM_DOWNLOADS = {
    "named_by_one_member": {"ann.py": RED_SOURCE, "di.py": BLUE_SOURCE},
    "named_by_team": {"team_red.py": RED_SOURCE, "Team Blue/hw.py": BLUE_SOURCE},
    "identical_copy_per_member": {"ann.py": RED_SOURCE, "cy.py": RED_SOURCE, "bo.py": BLUE_SOURCE},
}


def grade_and_mark_two_teams(driver):
    driver.run_batch({"ann.py": RED_SOURCE, "di.py": BLUE_SOURCE}, roster=TEAM_ROSTER)
    driver.import_marks(MARK_BY_TEAM)


def build_moodle_roster(teams, language="en"):
    """Return a Moodle worksheet that assigns each of FULL_NAMES to the corresponding team."""
    participants = [
        {"name": name, "group": team} for name, team in zip(FULL_NAMES, teams, strict=True)
    ]
    return build_moodle_sheet(dict(enumerate(participants, 1)), language)


def export_moodle_grades(driver):
    """Run `grader export`, and return the grade column of upload.csv in row order."""
    return list(parse_csv_column(driver.export_csv_text(), -2).values())


def export_canvas_scores(driver, *arguments):
    """Run `grader export`, and return the grades in upload.csv keyed by Canvas id."""
    return parse_csv_column(driver.export_csv_text(*arguments), key_column=1)


@pytest.fixture
def two_team_driver(restore_driver):
    return restore_driver(grade_and_mark_two_teams)


@pytest.fixture
def canvas_team_driver(driver):
    """Return a driver with two marked Canvas team attempts and no team membership data."""
    files = {"teamred_11_501_a.py": RED_SOURCE, "teamblue_14_502_a.py": BLUE_SOURCE}
    driver.run_batch(files, roster=CANVAS_ROSTER)
    driver.import_marks({"teamred": 4, "teamblue": 1})
    return driver


@pytest.mark.parametrize("files", TEAM_DOWNLOADS.values(), ids=TEAM_DOWNLOADS)
def test_team_in_roster_group_column_is_graded_once_for_all_members(driver, files):
    assert "Ran 2" in driver.run_batch(files, roster=TEAM_ROSTER)
    driver.run_command("mark", "--to-csv", driver.root / "todo.csv")
    assert (driver.root / "todo.csv").read_text().count(WRITTEN_PART_ID) == 2
    driver.import_marks(MARK_BY_TEAM)
    assert driver.export_scores() == GRADE_BY_STUDENT
    assert read_gradebook(driver.output_directory)["cy"]["group"] == "Team Red"


def test_member_mark_override_requires_reason_and_affects_only_that_member(driver):
    grade_and_mark_two_teams(driver)
    assert "ann is in the team Team Red" in driver.import_marks({"ann": 0}, status=2)
    driver.import_marks({"ann": 0}, reason="Did not take part")
    driver.import_marks({"Team Red": 3})
    assert driver.export_scores() == GRADE_BY_STUDENT | {"ann": "6", "cy": "9"}
    assert "Did not take part" in read_feedback_page(driver.output_directory, "ann")
    assert "Did not take part" not in read_feedback_page(driver.output_directory, "cy")


def test_conflicting_member_attempts_block_export_until_one_is_selected(driver):
    files = {"ann.py": build_correct_source("a"), "cy.py": build_incorrect_source("c")}
    driver.run_batch(files, roster=TEAM_ROSTER)
    assert "different work under ann and cy" in driver.get_export_error()
    first_attempt_number = driver.list_attempt_numbers("Team Red")[0]
    driver.run_command("attempts", "Team Red", "--count", first_attempt_number)
    driver.rerun_batch()
    driver.import_marks({"Team Red": 4})
    assert driver.export_scores() == {"ann": "10", "bo": "0", "cy": "10", "di": "0"}
    driver.write_policy("group_work = false")
    driver.import_marks({"cy": 2})
    assert driver.export_scores() == {"ann": "10", "bo": "0", "cy": "2", "di": "0"}


def test_extension_of_one_member_applies_to_entire_team(driver):
    driver.write_policy(
        "deadline = 2026-10-01\npercent_per_day = 50\n[extensions]\ncy = 2026-10-05"
    )
    driver.run_batch(
        {"ann.py": build_correct_source("a")},
        roster="ID,Group,Submitted\nann,3,2026-10-04 09:00\ncy,3,\n",
    )
    driver.import_marks({"Group 3": 4})
    assert driver.export_scores() == {"ann": "10", "cy": "10"}


@pytest.mark.parametrize("language", ["en", mark_case_slow("de")])
@pytest.mark.parametrize(
    ("red_team_id", "blue_team_id"),
    [(2, 1), (71, 72)],
    ids=["colliding_with_participant_ids", "distinct_from_participant_ids"],
)
def test_moodle_team_directories_are_matched_by_team_name(
    driver, red_team_id, blue_team_id, language
):
    blue_directory = f"Team Blue_{blue_team_id}_assignsubmission_file"
    red_directory = f"Team Red_{red_team_id}_assignsubmission_file"
    files = {f"{blue_directory}/hw.py": BLUE_SOURCE, f"{red_directory}/hw.py": RED_SOURCE}
    roster = build_moodle_roster(TEAM_BY_STUDENT.values(), language)
    assert "with 2 teams" in driver.run_batch(files, roster=roster)
    driver.import_marks(MARK_BY_TEAM)
    assert export_moodle_grades(driver) == list(GRADE_BY_STUDENT.values())
    assert list_feedback_files(driver.output_directory) == [
        f"{blue_directory}/feedback.html",
        f"{red_directory}/feedback.html",
    ]


def test_legacy_moodle_per_member_copies_are_graded_once_with_feedback_per_member(driver):
    teams = TEAM_BY_STUDENT.values()
    directories = [
        f"{team}-{name}_{number}_assignsubmission_file_"
        for number, (name, team) in enumerate(zip(FULL_NAMES, teams, strict=True), 1)
    ]
    files = {
        f"{directory}/hw.py": RED_SOURCE if "Red" in directory else BLUE_SOURCE
        for directory in directories
    }
    assert "Ran 2" in driver.run_batch(files, roster=build_moodle_roster(teams))
    driver.import_marks(MARK_BY_TEAM)
    assert export_moodle_grades(driver) == list(GRADE_BY_STUDENT.values())
    expected_files = [f"{directory}/feedback.html" for directory in directories]
    assert sorted(list_feedback_files(driver.output_directory)) == sorted(expected_files)


def test_moodle_team_attempt_is_not_assigned_to_participant_with_same_id(driver):
    files = {
        "Team Blue_1_assignsubmission_file/a.py": build_incorrect_source("b"),
        "Team Red_2_assignsubmission_file/a.py": build_correct_source("r"),
    }
    driver.run_batch(files, roster=build_moodle_roster([None] * 4))
    driver.import_marks(MARK_BY_TEAM)
    assert "looks like a team's work" in driver.get_export_error()
    assert "Participant" not in driver.export_csv_text("--leave-blank")
    sheet_path = driver.write_file("new.csv", build_moodle_roster(TEAM_BY_STUDENT.values()))
    driver.run_command("export", "--sheet", sheet_path)
    assert export_moodle_grades(driver) == list(GRADE_BY_STUDENT.values())


def test_canvas_team_attempts_block_export_until_groups_file_is_imported(canvas_team_driver):
    driver = canvas_team_driver
    assert "--groups" in driver.get_export_error()
    assert export_canvas_scores(driver, "--leave-blank") == {}
    rows = zip(FULL_NAMES, range(11, 15), TEAM_BY_STUDENT.values(), strict=True)
    groups_csv = "name,canvas_user_id,login_id,sections,group_name\n" + "".join(
        f"{name},{canvas_id},u{canvas_id},A,{team}\n" for name, canvas_id, team in rows
    )
    groups_path = driver.write_file("groups.csv", groups_csv)
    assert "Nothing had to run" in driver.run_batch(None, "--groups", groups_path)
    assert export_canvas_scores(driver) == GRADE_BY_CANVAS_ID


@pytest.mark.parametrize("team_name", ["oneteam", "annealers", "annandcy"])
def test_canvas_team_name_containing_uploader_name_does_not_match_uploader(driver, team_name):
    driver.run_batch({f"{team_name}_11_501_a.py": RED_SOURCE}, roster=CANVAS_ROSTER)
    message = driver.get_export_error()
    assert "looks like a team's work" in message
    assert "Its id is that of 11" in message
    assert export_canvas_scores(driver, "--leave-blank") == {}


def test_assign_command_maps_team_attempt_to_listed_members(canvas_team_driver):
    canvas_team_driver.run_command("assign", "teamred", "11", "13")
    canvas_team_driver.run_command("assign", "teamblue", "u12", "S14")
    assert export_canvas_scores(canvas_team_driver) == GRADE_BY_CANVAS_ID


def test_canvas_students_with_same_upload_id_are_grouped_into_team(driver):
    files = {
        "oneann_11_501_a.py": RED_SOURCE,
        "threecy_13_501_a.py": RED_SOURCE,
        "twobo_12_502_a.py": BLUE_SOURCE,
        "fourdi_14_502_a.py": BLUE_SOURCE,
    }
    assert "with 2 teams" in driver.run_batch(files, roster=CANVAS_ROSTER)
    driver.import_marks({"11+13": 4, "12+14": 1})
    assert export_canvas_scores(driver) == GRADE_BY_CANVAS_ID


@pytest.mark.parametrize("removed_student", ["ann", "cy"], ids=["uploader", "other_member"])
@pytest.mark.parametrize("command", ["export", "batch"])
def test_team_retains_attempt_when_member_is_removed_from_roster(
    two_team_driver, removed_student, command
):
    driver = two_team_driver
    roster = TEAM_ROSTER.replace(f"{removed_student},Team Red\n", "")
    if command == "batch":
        driver.run_batch(roster=roster)
    else:
        sheet_path = driver.write_file("new.csv", roster)
        run_suggested_command(driver.get_export_error("--sheet", sheet_path))
    assert driver.export_scores() == {
        student: grade for student, grade in GRADE_BY_STUDENT.items() if student != removed_student
    }


def test_attempt_is_not_reassigned_when_uploader_changes_team(two_team_driver):
    driver = two_team_driver
    sheet_path = driver.write_file("new.csv", TEAM_ROSTER.replace("ann,Team Red", "ann,Team Blue"))
    message = driver.get_export_error("--sheet", sheet_path)
    assert "ann handed this in for Team Red, and is now in Team Blue" in message
    run_suggested_command(message, STUDENT="Team Red")
    assert driver.export_scores() == GRADE_BY_STUDENT | {"ann": "1"}


def test_renamed_team_retains_attempt_and_marks(driver):
    driver.run_batch({"Team Red.py": RED_SOURCE, "di.py": BLUE_SOURCE}, roster=TEAM_ROSTER)
    driver.import_marks(MARK_BY_TEAM)
    driver.run_batch(roster=TEAM_ROSTER.replace("Team ", "Crew "))
    assert driver.export_scores() == GRADE_BY_STUDENT


def test_mark_sheet_exported_before_groups_import_applies_to_entire_team(driver):
    driver.run_batch({"ann.py": RED_SOURCE}, roster="ID\nann\ncy\n")
    sheet_path = driver.root / "out.csv"
    driver.run_command("mark", "--to-csv", sheet_path)
    groups_path = driver.write_file("groups.csv", "ID,Group\nann,Red\ncyy,Red\n")
    message = driver.run_batch(None, "--groups", groups_path, status=2)
    assert "line 3: cyy is not on the roster" in message
    replace_in_file(groups_path, "cyy", "cy")
    driver.run_batch(None, "--groups", groups_path)
    replace_in_file(sheet_path, f"{WRITTEN_PART_ID},,", f"{WRITTEN_PART_ID},3,")
    driver.run_command("mark", "--from-csv", sheet_path)
    assert driver.export_scores() == {"ann": "9", "cy": "9"}
