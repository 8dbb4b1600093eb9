"""Builds synthetic sheets and downloads in the format that each LMS exports."""

import csv
import io

_MOODLE_STRINGS_BY_LANGUAGE = {
    "en": (
        "Identifier,Full name,Email address,Status,Group,Grade,Maximum Grade,Grade can be changed,"
        "Last modified (submission),Last modified (grade),Feedback comments",
        (
            "Participant ",
            "Submitted for grading",
            "10.00",
            "Yes",
            "Friday, 30 October 2026, 9:05 PM",
        ),
    ),
    "de": (
        "ID,Vollständiger Name,E-Mail-Adresse,Status,Gruppe,Bewertung,Bestwertung,Bewertung kann geändert werden,"
        "Zuletzt geändert (Abgabe),Zuletzt geändert (Bewertung),Feedback als Kommentar",
        (
            "Teilnehmer/in",
            "Zur Bewertung abgegeben",
            "10,00",
            "Ja",
            "Freitag, 30. Oktober 2026, 21:05",
        ),
    ),
    "zh": (
        "识别码,全名,电子邮件地址,状态,小组,成绩,最高成绩,允许更改成绩,最后修改（学生）,最后修改（教师）,评语",
        ("参与者", "已经提交等待评分", "10.00", "是", "2026年10月30日 星期五 21:05"),
    ),
}


def format_csv(rows):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(rows)
    return file.getvalue()


def build_moodle_sheet(people, language="en"):
    """Return a grading worksheet. `people` maps ids to a name and optional group, status, grade and time."""
    header, (prefix, submitted, maximum, is_editable, time) = _MOODLE_STRINGS_BY_LANGUAGE[language]
    rows = [header.split(",")]
    for id, person in people.items():
        identity_cells = [
            f"{prefix}{id}",
            person["name"],
            f"p{id}@example.edu",
            person.get("status", submitted),
        ]
        grade_cells = [person.get("group"), person.get("grade"), maximum, is_editable]
        rows.append([*identity_cells, *grade_cells, person.get("time", time), "-", "Old words"])
    has_groups = any(person.get("group") for person in people.values())
    return "\ufeff" + format_csv(row if has_groups else row[:4] + row[5:] for row in rows)


def build_canvas_sheet(names, grades=None):
    identity_cells = ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
    rows = [
        [*identity_cells, "Quiz (5)", "Homework 1 (901)", "Current Score"],
        ["", "", "", "", "", "", "Manual Posting", ""],
        ["    Points Possible", "", "", "", "", "5.00", "10.00", "(read only)"],
    ]
    for id, name in names.items():
        sis_id = "" if name == "Student, Test" else f"S{id}"
        rows.append([name, id, sis_id, f"u{id}", "A", "3.50", (grades or {}).get(id), "70"])
    return format_csv(row if grades is not None else row[:5] + row[6:] for row in rows)


def parse_csv_column(text, column=-1, key_column=0):
    return {row[key_column]: row[column] for row in list(csv.reader(io.StringIO(text)))[1:]}


def build_blackboard_attempt(name, username, time, files, word="attempt"):
    """Return the entries of one attempt in a Blackboard download: `files` and their receipt."""
    stem = f"HW_1_{username}_{word}_{time}"
    file_listing = "".join(
        f"\tOriginal filename: {file}\r\n\tFilename: {stem}_f{i}\r\n\r\n"
        for i, file in enumerate(files)
    )
    receipt = (
        f"Name: {name} ({username})\r\nAssignment: HW_1\r\nCurrent Grade: none\r\n\r\n"
        f"Comments:\r\nName: Not Me (other)\r\n\r\nFiles:\r\n{file_listing}"
    )
    return {f"{stem}.txt": receipt} | {
        f"{stem}_f{i}": content for i, content in enumerate(files.values())
    }
