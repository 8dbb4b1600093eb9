"""Tests grading a synthetic LMS download and exporting the grades in that LMS's upload format."""

import io
import zipfile

import pytest
import xlsxwriter

from tests.support.cli_driver import (
    build_correct_source,
    build_incorrect_source,
    run_suggested_command,
)
from tests.support.factories import CORRECT_MSE_SOURCE, SUMMED_MSE_SOURCE, build_zip_archive
from tests.support.lms_sheets import (
    build_blackboard_attempt,
    build_canvas_sheet,
    build_moodle_sheet,
    parse_csv_column,
)
from tests.support.markers import mark_case_slow, mark_other_cases_slow
from tests.support.results import list_feedback_files, read_feedback_page, read_gradebook

pytestmark = pytest.mark.extended

NESTED_ARCHIVE = build_zip_archive(
    {"作业.zip": build_zip_archive({"作业/hw.py": CORRECT_MSE_SOURCE})}
)
OCTOBER_1_POLICY = 'deadline = "2026-10-01 23:59"\npercent_per_day = 10\n'
OCTOBER_31_POLICY = OCTOBER_1_POLICY.replace("10-01", "10-31")
REJECT_LATE_POLICY = "deadline = 2026-10-01\naccept_late = false"


def grade_download(driver, files, roster, policy=OCTOBER_1_POLICY):
    """Grade a zip of `files`, mark each written answer 4, and return the output of the batch."""
    driver.write_policy(policy)
    driver.write_file("download.zip", build_zip_archive(files))
    output = driver.run_batch(roster=roster, download_directory="download.zip")
    rows = read_gradebook(driver.output_directory)
    driver.import_marks({student: 4 for student, row in rows.items() if row["status"] != "missing"})
    return output


ON_TIME_ATTEMPT = build_blackboard_attempt(
    "José Núñez", "j_nunez", "2026-09-29-08-00-00", {"hw.py": SUMMED_MSE_SOURCE}
)
LATE_ATTEMPT = build_blackboard_attempt(
    "José Núñez", "j_nunez", "2026-10-03-08-00-00", {"hw.py": CORRECT_MSE_SOURCE}
)
BLACKBOARD_DOWNLOAD = (
    build_blackboard_attempt("李明", "00123", "2026-09-30-10-00-00", {"hw.py": SUMMED_MSE_SOURCE})
    | build_blackboard_attempt("李明", "00123", "2026-10-01-23-59-30", {"作业.zip": NESTED_ARCHIVE})
    | ON_TIME_ATTEMPT
    | LATE_ATTEMPT
)
BLACKBOARD_SHEET = (
    '"Last Name"\t"First Name"\t"Username"\t'
    '"Total [Total Pts: up to 10 Score] |1"\t"HW_1 [Total Pts: 10 Score] |77"\r\n'
    '"李"\t"明"\t"00123"\t"3"\t"Needs Grading"\r\n'
    '"Núñez"\t"José"\t"j_nunez"\t""\t""\r\n"=Gone"\t"Al"\t"gone"\t""\t""\r\n'
)
BLACKBOARD_UPLOAD_FORMAT = (
    '"Last Name"\t"First Name"\t"Username"\t"HW_1 [Total Pts: 10 Score] |77"\r\n'
    '"李"\t"明"\t"00123"\t"{}"\r\n"Núñez"\t"José"\t"j_nunez"\t"{}"\r\n"=Gone"\t"Al"\t"gone"\t"{}"\r\n'
)


def test_blackboard_export_preserves_sheet_format_and_applies_late_policy(driver):
    def export_upload_bytes():
        driver.run_command("export")
        return (driver.output_directory / "export/upload.xls").read_bytes()

    output = grade_download(driver, BLACKBOARD_DOWNLOAD, BLACKBOARD_SHEET.encode("utf-16"))
    assert "from Blackboard: 2 graded, 1 missing" in output
    assert export_upload_bytes() == BLACKBOARD_UPLOAD_FORMAT.format(10, 8, 0).encode("utf-16")
    driver.write_policy(OCTOBER_1_POLICY + "[extensions]\nJ_Nunez = 2026-10-03")
    assert export_upload_bytes() == BLACKBOARD_UPLOAD_FORMAT.format(10, 10, 0).encode("utf-16")
    with zipfile.ZipFile(driver.output_directory / "export/gradebook.xlsx") as workbook:
        assert b"<t>00123</t>" in workbook.read("xl/sharedStrings.xml")
        assert b"<f>" not in workbook.read("xl/worksheets/sheet1.xml")


def test_changed_grade_in_blackboard_receipt_does_not_trigger_regrading(driver):
    grade_download(driver, BLACKBOARD_DOWNLOAD, BLACKBOARD_SHEET)
    output = driver.run_batch(
        {
            name: content.replace("none", "8") if name.endswith(".txt") else content
            for name, content in BLACKBOARD_DOWNLOAD.items()
        }
    )
    assert "Nothing had to run" in output
    assert "Need a person" not in output


@pytest.mark.parametrize(
    ("first_download", "second_download"),
    [(ON_TIME_ATTEMPT, LATE_ATTEMPT), mark_case_slow(LATE_ATTEMPT, ON_TIME_ATTEMPT)],
    ids=["on_time_imported_first", "late_imported_first"],
)
def test_on_time_attempt_is_selected_when_policy_rejects_late_attempts(
    driver, first_download, second_download
):
    grade_download(driver, first_download, "Username\nj_nunez\n", REJECT_LATE_POLICY)
    driver.run_batch(second_download)
    assert driver.export_scores() == {"j_nunez": "4"}
    driver.write_policy(OCTOBER_1_POLICY)
    driver.rerun_batch()
    assert driver.export_scores() == {"j_nunez": "8"}


def build_blackboard_sheet(
    *grade_columns,
    identity_header="Last Name,First Name,Username,Student ID,Last Access,Availability",
    grade_cell="",
):
    """Return a sheet with one row, for j_nunez, that has `grade_cell` in each grade column."""
    header = ",".join([identity_header, *(f'"{column}"' for column in grade_columns)])
    grade_cells = f",{grade_cell}" * len(grade_columns)
    return f"{header}\nNúñez,José,j_nunez,,2026-10-03 08:00:00,Yes{grade_cells}\n"


def test_chinese_blackboard_download_is_detected_and_exported_with_chinese_header(driver):
    calculated_column, grade_column = (
        "加权总计 [总分: 最多 1,499 百分比] |5",
        "作业 [总分: 10 分数] |6",
    )
    sheet = build_blackboard_sheet(
        calculated_column,
        grade_column,
        identity_header="姓氏,名字,用户名称,学生 ID,上次访问,可用性",
        grade_cell="需要评分",
    )
    files = build_blackboard_attempt(
        "José", "j_nunez", "2026-09-29-08-00-00", {"hw.py": CORRECT_MSE_SOURCE}, "尝试"
    )
    assert "from Blackboard" in grade_download(driver, files, sheet)
    expected = f"姓氏,名字,用户名称,学生 ID,{grade_column}\nNúñez,José,j_nunez,,10\n"
    assert driver.export_csv_text() == expected


def test_export_rejects_calculated_blackboard_column(driver):
    sheet = build_blackboard_sheet("Course mark [Total Pts: up to 10 Letter] |5")
    grade_download(driver, ON_TIME_ATTEMPT, sheet)
    for arguments in (), ("--column=course",):
        assert "'Course mark' is calculated" in driver.get_export_error(*arguments)


@pytest.mark.parametrize(
    ("maximum", "expected_grade"),
    [
        ("1,000", "400"),
        mark_case_slow("1.000", "400"),
        mark_case_slow("12,5", "5"),
        mark_case_slow("1,000.5", "400.2"),
    ],
)
def test_blackboard_maximum_is_parsed_with_thousands_and_decimal_separators(
    driver, maximum, expected_grade
):
    sheet = build_blackboard_sheet(f"HW [Total Pts: {maximum} Score] |5")
    grade_download(driver, ON_TIME_ATTEMPT, sheet)
    assert "--scale" in driver.get_export_error()
    assert parse_csv_column(driver.export_csv_text("--scale")) == {"Núñez": expected_grade}


def test_blackboard_needs_grading_row_without_imported_attempt_blocks_export(driver):
    sheet = build_blackboard_sheet("HW [Total Pts: 10 Score] |5")
    grade_download(driver, ON_TIME_ATTEMPT, sheet + "Li,Ming,lm,,,Yes,Needs Grading\n")
    assert "lm: the LMS has work of theirs" in driver.get_export_error()


NAME_BY_CANVAS_ID = {4821: "李, 明", 4822: "Núñez, José", 4823: "Gone, Al", 4824: "Excused, Eve"}
CANVAS_HEADER = "Student,ID,SIS User ID,SIS Login ID,Section,Homework 1 (901)\n"


def export_canvas_scores(driver, *arguments):
    """Run `grader export`, and return the grades in upload.csv keyed by Canvas id."""
    return parse_csv_column(driver.export_csv_text(*arguments), key_column=1)


def test_canvas_export_requires_grade_column_and_submission_time_of_late_attempt(driver):
    files = {
        "李明_4821_10_hw.zip": NESTED_ARCHIVE,
        "núñezjosé_LATE_4822_11_small.py": SUMMED_MSE_SOURCE,
        "núñezjosé_LATE_4822_12_small-1.py": CORRECT_MSE_SOURCE,
    }
    sheet = build_canvas_sheet(NAME_BY_CANVAS_ID, {4824: "EX"})
    assert "from Canvas" in grade_download(driver, files, sheet)
    assert "Quiz (5); Homework 1 (901)" in driver.get_export_error()
    assert "4822: It is not known when" in driver.get_export_error("--column=homework")
    assert driver.export_csv_text("--column=homework", "--leave-blank") == (
        f'{CANVAS_HEADER}"李, 明",4821,S4821,u4821,A,10\n"Gone, Al",4823,S4823,u4823,A,0\n'
    )
    driver.write_policy(OCTOBER_1_POLICY + '[submitted]\n"S4822" = "2 Oct 2026 9:00"')
    assert "is out of 5" in driver.get_export_error("--column=quiz")
    assert export_canvas_scores(driver) == {"4821": "10", "4822": "9", "4823": "0"}


@pytest.mark.slow
def test_on_time_canvas_attempt_is_selected_when_imported_after_late_attempt(driver):
    grade_download(
        driver,
        {"núñezjosé_LATE_4822_12_a-1.py": CORRECT_MSE_SOURCE},
        build_canvas_sheet(NAME_BY_CANVAS_ID),
        OCTOBER_1_POLICY.replace("percent_per_day = 10", "accept_late = false"),
    )
    driver.run_batch({"núñezjosé_4822_11_a.py": SUMMED_MSE_SOURCE})
    assert export_canvas_scores(driver)["4822"] == "4"


def test_reimporting_canvas_attempt_without_late_flag_makes_it_on_time(driver):
    files = {"onea_LATE_1_11_a.py": CORRECT_MSE_SOURCE}
    grade_download(driver, files, build_canvas_sheet({1: "One, A"}), REJECT_LATE_POLICY)
    assert driver.report_totals() == {"1": "0"}
    driver.run_batch({"onea_1_11_a.py": CORRECT_MSE_SOURCE})
    assert driver.report_totals() == {"1": "10"}


def test_canvas_file_names_with_combining_characters_match_roster_names(driver):
    names = {1: "Çelik, İpek", 2: "शर्मा, नेहा", 3: "Two, İ"}
    files = {
        "çeliki̇pek_1_10_a.py": build_correct_source("1"),
        "शर्मानेहा_2_11_a.py": build_correct_source("2"),
        "twoi̇_3_12_a.py": build_incorrect_source("3"),
    }
    grade_download(driver, files, build_canvas_sheet(names))
    assert export_canvas_scores(driver) == {"1": "10", "2": "10", "3": "4"}


def test_export_overwrites_grade_entered_in_lms_only_with_existing_replace_option(driver):
    names = {number: f"Number{number}, A" for number in range(1, 6)} | {6: "Student, Test"}
    existing_grades = {2: "9.00", 3: "7.50", 4: "EX", 5: "N/A"}
    files = {
        f"number{number}a_{number}_1{number}_a.py": build_correct_source(number)
        for number in (1, 2)
    }
    grade_download(driver, files, build_canvas_sheet(names, existing_grades))
    driver.run_batch(
        {
            "number4a_4_14_a.py": build_correct_source(4),
            "studenttest_6_16_a.py": build_correct_source(6),
        }
    )
    message = driver.get_export_error("--column=home")
    assert "2: the sheet has 9.00; ours is 10\n  - 3: the sheet has 7.50; ours is 0" in message
    assert not (driver.output_directory / "export").exists()
    output = driver.run_command("export", "--column=home", "--existing=keep")
    for line in "4: excused (EX)", "5: not assigned this work (N/A)", "6: Canvas's test student":
        assert f"Left alone: {line}" in output
    assert "as 0" not in output
    assert export_canvas_scores(driver, "--column=home", "--existing=keep") == {"1": "10"}
    scores = export_canvas_scores(driver, "--column=home", "--existing=replace")
    assert scores == {"1": "10", "2": "10", "3": "0"}


def test_export_overwrites_previously_exported_grade_and_persists_newer_sheet(driver):
    names = {1: "One, A", 2: "Two, B"}
    files = {"onea_1_11_a.py": build_correct_source(1), "twob_2_12_a.py": build_correct_source(2)}
    grade_download(driver, files, build_canvas_sheet(names, {}))
    driver.run_command("export", "--column=home")
    driver.import_marks({"1": 3, "2": 3})
    newer_sheet = driver.write_file("fresh.csv", build_canvas_sheet(names, {1: "10.00", 2: "9.50"}))
    message = driver.get_export_error("--column=home", "--sheet", newer_sheet)
    assert "2: the sheet has 9.50" in message
    assert "1: the sheet" not in message
    driver.run_batch(None, "--roster", driver.root / "sheet.csv", download_directory="download.zip")
    assert export_canvas_scores(driver, "--column=home", "--existing=keep") == {"1": "9"}
    unrelated_sheet = driver.write_file("other.csv", build_canvas_sheet({7: "Else, Where"}))
    assert "none of its students" in driver.get_export_error("--sheet", unrelated_sheet)


def test_moodle_export_writes_scaled_worksheet_and_feedback_archive(driver):
    directories = ["李 明_31_assignsubmission_file", "José Núñez_32_assignsubmission_file_"]
    files = {
        f"{directories[0]}/hw.zip": NESTED_ARCHIVE,
        f"{directories[1]}/hw.py": CORRECT_MSE_SOURCE,
        f"{directories[1]}/hw old.py": SUMMED_MSE_SOURCE,
    }
    participants = {
        31: {"name": "李 明", "time": "Thursday, 1 October 2026, 11:59 PM"},
        32: {"name": "José Núñez", "time": "Sunday, 4 October 2026, 1:00 AM"},
        33: {"name": "Al Gone", "status": "No submission", "time": "-"},
    }
    sheet = build_moodle_sheet(participants).replace("10.00", "20.00")
    assert "from Moodle" in grade_download(driver, files, sheet)
    assert driver.export_csv_text("--scale") == (
        "Identifier,Full name,Email address,Grade,Last modified (grade)\n"
        "Participant 31,李 明,p31@example.edu,20,-\nParticipant 32,José Núñez,p32@example.edu,14,-\n"
        "Participant 33,Al Gone,p33@example.edu,0,-\n"
    )
    assert list_feedback_files(driver.output_directory) == [
        f"{directory}/feedback.html" for directory in directories
    ]
    assert "late (3 days)" in read_feedback_page(driver.output_directory, "32")


# Each value is (extension status, draft status, late submission time).
MOODLE_CELLS_BY_LANGUAGE = {
    "en": (
        "Extension granted until: Friday, 6 November 2026, 11:59 PM",
        "Draft (not submitted)",
        "Thursday, 5 November 2026, 9:05 PM",
    ),
    "de": (
        "Verlängertes Abgabeende bis: Freitag, 6. November 2026, 23:59",
        "Entwurf (nicht abgegeben)",
        "Donnerstag, 5. November 2026, 21:05",
    ),
    "zh": ("宽限至：2026年11月6日 星期五 23:59", "草稿（未提交）", "2026年11月5日 星期四 21:05"),
}


@pytest.mark.parametrize("language", mark_other_cases_slow(MOODLE_CELLS_BY_LANGUAGE, "en"))
def test_localized_moodle_extension_is_applied_and_draft_blocks_export(driver, language):
    def export_grades():
        return list(parse_csv_column(driver.export_csv_text(), -2).values())

    extension_status, draft_status, late_time = MOODLE_CELLS_BY_LANGUAGE[language]
    participants = {
        1: {"name": "A One", "status": f"In -  - {extension_status}", "time": late_time},
        2: {"name": "B Two", "status": draft_status},
        3: {"name": "C Three", "status": "In - 4 days late - ", "time": late_time},
    }
    files = {
        f"{participant['name']}_{number}_assignsubmission_file/a.py": build_correct_source(number)
        for number, participant in participants.items()
    }
    grade_download(driver, files, build_moodle_sheet(participants, language), OCTOBER_31_POLICY)
    driver.import_marks({"3": 3})
    assert f'2: Moodle has this as "{draft_status}"' in driver.get_export_error()
    driver.run_command("attempts", "2", "--none")
    driver.import_marks({"2": 0})
    late_grade = "4,5" if language == "de" else "4.5"
    assert export_grades() == ["10", "0", late_grade]
    driver.run_command("attempts", "2", "--auto")
    driver.write_policy(OCTOBER_31_POLICY + "accept_drafts = true")
    assert export_grades() == ["10", "10", late_grade]


@pytest.mark.slow
def test_unparsable_moodle_extension_date_blocks_export(driver):
    participant = {
        "name": "A One",
        "status": "In - Zzz: 6 Smarch 2026, 23:59",
        "time": "5 November 2026, 9:05 PM",
    }
    files = {"A One_1_assignsubmission_file/a.py": CORRECT_MSE_SOURCE}
    grade_download(driver, files, build_moodle_sheet({1: participant}), OCTOBER_31_POLICY)
    assert "an extension until '6 Smarch 2026, 23:59'" in driver.get_export_error()


@pytest.mark.slow
def test_moodle_due_date_override_is_applied_as_extension(driver):
    participants = {
        number: {"name": f"Name{number}", "time": "Thursday, 5 November 2026, 9:05 PM"}
        for number in (1, 2, 3)
    }
    rows = build_moodle_sheet(participants, "de").splitlines()
    date_cells = [
        "Ab,Fällig,Letzte",
        *(f'-,"{day} 2026, 23:59",' for day in ("6. November", "31. Oktober", "31. Oktober")),
    ]
    status_suffixes = ["Status,", *["abgegeben,"] * 3]
    sheet = "".join(
        row.replace(status_suffix, f"{status_suffix}{cells},") + "\n"
        for row, cells, status_suffix in zip(rows, date_cells, status_suffixes, strict=True)
    )
    files = {
        f"Name{number}_{number}_assignsubmission_file/a.py": build_correct_source(number)
        for number in participants
    }
    grade_download(driver, files, sheet, OCTOBER_31_POLICY)
    assert driver.report_totals() == {"1": "10", "2": "5", "3": "5"}


@pytest.mark.slow
def test_moodle_submission_time_newer_than_imported_attempt_blocks_export(driver):
    grade_download(
        driver,
        {"A One_1_assignsubmission_file/a.py": build_incorrect_source("a")},
        build_moodle_sheet({1: {"name": "A One"}}),
        OCTOBER_31_POLICY,
    )
    newer_sheet = driver.write_file(
        "fresh.csv",
        build_moodle_sheet({1: {"name": "A One", "time": "Sunday, 1 November 2026, 9:00 AM"}}),
    )
    assert "handed in on 2026-11-01 09:00" in driver.get_export_error("--sheet", newer_sheet)
    driver.run_batch({"A One_1_assignsubmission_file/a.py": build_correct_source("a")})
    assert driver.report_totals() == {"1": "9"}


BRIGHTSPACE_SHEET = """\
OrgDefinedId,Username,Last Name,First Name,Quiz Points Grade <Numeric MaxPoints:5>,\
HW1 Points Grade <Numeric MaxPoints:10 Weight:5>,Calculated Final Grade Numerator,End-of-Line Indicator
#S11,#s1,One,Ann,3,,3,#
#S12,#s2,Two-Tone,Bo,,,,#
#S13,#s3,Li,Wei,,,,#
#S14,#s4,Li,Wei,,,,#
"""


def test_brightspace_attempts_match_by_name_and_duplicate_name_blocks_export(driver):
    latest_directory = "70011-4400 - Ann One - Oct 1, 2026 1005 PM"
    files = {
        "index.html": "<html></html>",
        "70011-4400 - Ann One - Oct 1, 2026 905 AM/a.py": build_incorrect_source("a"),
        f"{latest_directory}/a.py": build_correct_source("a"),
        "70012-4400 - Two-Tone, Bo - Oct 2, 2026 1205 AM - my - work.py": build_correct_source("b"),
        "70013-4400 - Wei Li - Oct 1, 2026 905 PM/a.py": build_correct_source("c"),
    }
    assert "from Brightspace" in grade_download(driver, files, BRIGHTSPACE_SHEET)
    message = driver.get_export_error("--column=hw1")
    assert "70013: No student on the roster, or more than one, has this name" in message
    run_suggested_command(message, STUDENT="s4")
    assert driver.export_csv_text("--column=hw1") == (
        "OrgDefinedId,Username,HW1 Points Grade,End-of-Line Indicator\n"
        "#S11,#s1,10,#\n#S12,#s2,9,#\n#S13,#s3,0,#\n#S14,#s4,10,#\n"
    )
    assert list_feedback_files(driver.output_directory)[0] == f"{latest_directory}/feedback.html"


def build_xlsx_workbook(rows):
    """Return the bytes of a workbook whose second worksheet contains `rows`, starting at B3."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.add_worksheet("Read me").write(0, 0, "Autumn term")
        worksheet = workbook.add_worksheet()
        for row_index, row in enumerate(rows, 2):
            worksheet.write_row(row_index, 1, row)
    return buffer.getvalue()


def test_xlsx_roster_and_mark_sheet_are_imported_and_truncated_xlsx_is_rejected(driver):
    roster = build_xlsx_workbook(
        [["Class list"], ["ID", "Name", "Notes"], [123, "李明", "private"], [202600124, "Zoë"]]
    )
    roster_path = driver.write_file("roster.xlsx", roster)
    driver.run_batch({"00123.py": build_correct_source("a")}, "--roster", roster_path)
    mark_sheet = build_xlsx_workbook([["Student", "Part", "Score"], [123, "written_gradient", 2.5]])
    driver.run_command("mark", "--from-csv", driver.write_file("marks.xlsx", mark_sheet))
    assert driver.export_csv_text() == "ID,Name,Grade\n123,李明,8.5\n202600124,Zoë,0\n"
    truncated_path = driver.write_file("bad.xlsx", roster[:200])
    assert "cannot be read" in driver.get_export_error("--sheet", truncated_path)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("李明", "gbk"),
        mark_case_slow("Dvořák", "cp1250"),
        mark_case_slow("佐藤", "cp932"),
        mark_case_slow("José", "cp1252"),
    ],
)
def test_legacy_encoded_roster_requires_encoding_option_and_round_trips(driver, name, encoding):
    roster = f"ID,Name\nann,{name}\n".encode(encoding)
    message = driver.run_batch({"ann.py": CORRECT_MSE_SOURCE}, roster=roster, status=2)
    assert "line 2: this is not UTF-8" in message
    driver.run_batch(None, "--encoding", encoding, roster=roster)
    driver.import_marks({"ann": 4})
    driver.run_command("export")
    assert read_gradebook(driver.output_directory)["ann"]["name"] == name
    upload_bytes = (driver.output_directory / "export/upload.csv").read_bytes()
    assert upload_bytes == f"ID,Name,Grade\nann,{name},10\n".encode(encoding)


def test_unmatched_attempt_is_reported_and_blocks_zero_grade_for_missing_student(driver):
    files = {"00123.py": CORRECT_MSE_SOURCE, "typo.py": CORRECT_MSE_SOURCE, "notes.csv": ""}
    output = grade_download(driver, files, "Name;ID\n=1+1;00123\nBo;00124\n", policy="")
    assert "typo: This id is not on the roster" in output
    assert "staff's files (1):\n  - notes.csv" in output
    assert read_gradebook(driver.output_directory)["00123"]["name"] == "'=1+1"
    assert "00124: They seem to have handed in nothing" in driver.get_export_error()
    assert driver.export_csv_text("--leave-blank") == "Name;ID;Grade\n=1+1;00123;10\n"
    assert len(read_gradebook(driver.output_directory)) == 3


def test_file_named_by_login_id_in_canvas_download_is_graded(driver):
    files = {
        "onea_1_11_a.py": build_correct_source(1),
        "threec_3_13_a.py": build_correct_source(3),
        "u2.py": build_correct_source(2),
    }
    sheet = build_canvas_sheet({1: "One, A", 2: "Two, B", 3: "Three, C"})
    grade_download(driver, files, sheet, policy="")
    assert export_canvas_scores(driver) == {"1": "10", "2": "10", "3": "10"}
