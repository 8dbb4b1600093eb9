"""Tests timestamp parsing in policies, rosters and downloads, and lateness across time zones."""

import pytest

from tests.support.cli_driver import build_correct_source
from tests.support.lms_sheets import build_moodle_sheet
from tests.support.results import read_gradebook

pytestmark = pytest.mark.extended

# Each value is (deadline, notations of one instant, expected days late) in America/New_York.
EQUIVALENT_TIMESTAMP_CASES = {
    "local_deadline_before_dst_end": (
        "2026-10-31 23:59",
        ["2026-11-01 23:30", "2026-11-01 23:30-05:00", "2026-11-02T04:30Z"],
        1,
    ),
    "utc_deadline_before_dst_end": (
        "2026-11-01T03:59Z",
        ["2026-11-01 23:30", "2026-11-02T04:30Z"],
        1,
    ),
    "local_deadline_before_dst_start": (
        "2027-03-13 23:59",
        ["2027-03-15 00:30", "2027-03-15 00:30-04:00", "2027-03-15T04:30Z"],
        2,
    ),
    "deadline_in_repeated_hour": (
        "2026-11-01 01:45-04:00",
        ["2026-11-01 01:15-05:00", "2026-11-01T06:15Z"],
        1,
    ),
}


def report_days_late(driver):
    """Run `grader report`, and return the number of late days keyed by student id."""
    driver.run_command("report")
    rows = read_gradebook(driver.output_directory)
    return {student: int(row["days_late"]) for student, row in rows.items()}


def run_batch_with_timestamps(driver, timestamp_by_student):
    """Grade one correct attempt per student, with its submission time in the roster."""
    roster = "ID,Submitted\n" + "".join(
        f"{student},{timestamp}\n" for student, timestamp in timestamp_by_student.items()
    )
    files = {f"{student}.py": build_correct_source("a") for student in timestamp_by_student}
    driver.run_batch(files, roster=roster)


def run_moodle_batch(driver, participant_ids, roster):
    """Grade one correct Moodle attempt per participant, and return the output of the batch."""
    files = {
        f"Name{number}_{number}_assignsubmission_file/a.py": build_correct_source("a")
        for number in participant_ids
    }
    return driver.run_batch(files, roster=roster)


def test_equivalent_time_formats_in_deadline_and_extension_give_same_lateness(driver):
    run_batch_with_timestamps(driver, {"ann": "2026-10-31 17h00", "bo": "2026-10-31 5:01 p.m."})
    for time_of_day in "5 p.m.", "5PM", "17h00", "17h", "1700", "17.00", "17:00 UTC+8", "0900Z":
        timestamp = f'"2026-10-31 {time_of_day}"'
        for policy in (
            f"deadline = {timestamp}",
            f"deadline = 2026-10-01\n[extensions]\nann = {timestamp}\nbo = {timestamp}",
        ):
            driver.write_policy(f'timezone = "Asia/Shanghai"\n{policy}')
            assert report_days_late(driver) == {"ann": 0, "bo": 1}, policy


def test_partially_parsable_timestamp_is_rejected_with_its_value_in_error(driver):
    run_batch_with_timestamps(driver, {"ann": "2026-10-31 17:00"})
    for suffix in "17", "30m", "17:00 18:00", "17:00-18:00", "17:00 pm", "UTC", "25:00", "Monday":
        timestamp = f"2026-10-31 {suffix}"
        driver.write_policy(f'deadline = "{timestamp}"')
        assert f"deadline: {timestamp!r}" in driver.run_command("report", status=2)
        driver.write_policy(f'deadline = 2026-10-01\n[extensions]\nann = "{timestamp}"')
        assert f"extensions.ann: {timestamp!r}" in driver.run_command("report", status=2)
        driver.write_policy("")
        sheet_path = driver.write_file("new.csv", f"ID,Submitted\nann,{timestamp}\n")
        assert f"line 2: {timestamp!r}" in driver.get_export_error("--sheet", sheet_path)


def test_out_of_range_timestamp_in_download_file_name_is_rejected(driver):
    file_name = "HW_ann_attempt_2026-19-01-08-00-00_hw.py"
    message = driver.run_batch({file_name: build_correct_source("a")}, status=2)
    assert f"{file_name}: '2026-19-01 08:00:00'" in message


def test_localized_moodle_timestamp_is_fully_parsed_or_blocks_export(driver):
    timestamps = {
        1: "perjantai, 30. lokakuuta 2026, 21.05",
        2: "2026년 10월 30일 금요일, 오후 9:05",
        3: "30. Oktober 2026",
        4: "01.11.2026 10:00 Uhr",
    }
    driver.write_policy('deadline = "2026-10-30 21:00"\npercent_per_day = 10')
    participants = {
        number: {"name": f"Name{number}", "time": timestamp}
        for number, timestamp in timestamps.items()
    }
    run_moodle_batch(driver, participants, build_moodle_sheet(participants))
    driver.import_marks(dict.fromkeys(participants, 4))
    assert driver.report_totals() == {"1": "9", "2": "9", "3": "waiting", "4": "waiting"}
    assert "'01.11.2026 10:00 Uhr' cannot be read" in driver.get_export_error()


def test_change_of_unparsable_submission_time_blocks_export(driver):
    def build_sheet(timestamp):
        return build_moodle_sheet({1: {"name": "A One", "time": timestamp}})

    files = {"A One_1_assignsubmission_file/a.py": build_correct_source("a")}
    driver.run_batch(files, roster=build_sheet("01/02/2026 10:00"))
    driver.import_marks({"1": 4})
    driver.run_command("export")
    sheet_path = driver.write_file("new.csv", build_sheet("01/03/2026 10:00"))
    assert "changed to '01/03/2026 10:00'" in driver.get_export_error("--sheet", sheet_path)


def test_unparsable_brightspace_timestamp_is_reported(driver):
    driver.write_policy("deadline = 2026-10-01\npercent_per_day = 10")
    directory_name = "70011-4400 - Ann One - 01-02-2026 905 AM"
    output = driver.run_batch({f"{directory_name}/a.py": build_correct_source("a")})
    assert f"{directory_name!r} cannot be read" in output


def test_unparsable_moodle_due_date_override_is_reported(driver):
    participants = {
        number: {"name": f"Name{number}", "time": "5 November 2026, 9:05 PM"}
        for number in (1, 2, 3)
    }
    rows = build_moodle_sheet(participants).splitlines()
    due_date_cells = ["Due date", "06/11/2026 23:59", "31/10/2026 23:59", "31/10/2026 23:59"]
    sheet = "".join(f"{row},{cell}\n" for row, cell in zip(rows, due_date_cells, strict=True))
    driver.write_policy("deadline = 2026-10-31\npercent_per_day = 10")
    assert "an extension until '06/11/2026 23:59'" in run_moodle_batch(driver, participants, sheet)
    driver.import_marks({1: 4, 2: 4, 3: 4})
    assert driver.report_totals() == {"1": "waiting", "2": "5", "3": "5"}


@pytest.mark.parametrize(
    ("deadline", "timestamps", "expected_days"),
    EQUIVALENT_TIMESTAMP_CASES.values(),
    ids=EQUIVALENT_TIMESTAMP_CASES,
)
def test_days_late_is_independent_of_utc_offset_notation(
    driver, deadline, timestamps, expected_days
):
    driver.write_policy(f'deadline = "{deadline}"\ntimezone = "America/New_York"')
    run_batch_with_timestamps(
        driver, {f"s{index}": timestamp for index, timestamp in enumerate(timestamps)}
    )
    assert list(report_days_late(driver).values()) == [expected_days] * len(timestamps)


def test_ambiguous_dst_timestamp_blocks_export_when_it_affects_lateness(driver):
    driver.write_policy(
        'deadline = "2026-11-01 01:45-04:00"\ntimezone = "America/New_York"\npercent_per_day = 10'
    )
    run_batch_with_timestamps(driver, {"ann": "2026-11-01 01:15"})
    driver.import_marks({"ann": 4})
    assert "2026-11-01 01:15 is ambiguous" in driver.get_export_error()


def test_latest_team_extension_is_selected_in_policy_timezone(driver):
    driver.write_policy(
        'deadline = 2026-10-01\ntimezone = "Pacific/Honolulu"\n'
        '[extensions]\nann = "2026-10-05 12:00"\nbo = "2026-10-05T20:00Z"'
    )
    roster = "ID,Group,Submitted\nann,Red,2026-10-05 11:00\nbo,Red,\n"
    driver.run_batch({"ann.py": build_correct_source("a")}, roster=roster)
    assert report_days_late(driver) == {"ann": 0, "bo": 0}
