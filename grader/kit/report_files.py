"""Writes a precheck's report files: an HTML page for the student, and JUnit XML and JSON for CI."""

import os
from pathlib import Path

from grader.common.atomic_write import write_tree
from grader.judge.result import Result
from grader.kit.folder import Kit
from grader.reports.classroom import format_classroom_result
from grader.reports.feedback import render_feedback_page
from grader.reports.junit import build_junit_xml
from grader.submissions.entries import REPORT_DIRECTORY_NAME

_FEEDBACK_PAGE_FILE = "feedback.html"


def write_precheck_reports(kit: Kit, result: Result, output_directory: Path | None = None) -> Path:
    """Write the reports of `result` to `output_directory`, and return the HTML page's path."""
    output_directory = output_directory or Path(os.path.relpath(kit.root / REPORT_DIRECTORY_NAME))
    reports = {
        _FEEDBACK_PAGE_FILE: render_feedback_page(kit.manifest.rubric, result).encode(),
        "junit.xml": build_junit_xml(result),
        "result.json": format_classroom_result(kit.manifest.name, result, os.environ).encode(),
    }
    write_tree(output_directory, reports)
    return output_directory / _FEEDBACK_PAGE_FILE
