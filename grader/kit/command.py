"""Implements `grader check`: runs the precheck and reports to the terminal, files and CI."""

import os
import threading
from pathlib import Path

from grader.kit.hand_in import gather
from grader.kit.precheck import has_passed_all_checks, precheck
from grader.kit.report_files import write_precheck_reports
from grader.kit.selection import PrecheckRequest
from grader.reports import github
from grader.reports.html import preload_templates
from grader.reports.terminal import print_report


def run_precheck_command(request: PrecheckRequest, output_directory: Path | None) -> bool:
    """Run and report the checks in `request`, and return whether all of them passed."""
    kit, path = request.kit, request.path or request.kit.root
    rubric = kit.manifest.rubric
    threading.Thread(target=preload_templates, daemon=True).start()
    submission = gather(kit, path)
    result = precheck(kit, submission.files, request.check_ids)
    if not has_passed_all_checks(result):
        result.notices += submission.list_omission_notices()
    page_path = write_precheck_reports(kit, result, output_directory)
    print_report(rubric, result)
    print(f"Inputs, answers and code to repeat each call: {page_path}")
    if os.environ.get("GITHUB_ACTIONS") == "true":
        print(*github.iter_annotations(result, path if path.is_dir() else path.parent), sep="\n")
        if summary_path := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(summary_path, "a", encoding="utf-8") as file:
                file.write(github.format_job_summary(rubric, result))
    elif not has_passed_all_checks(result):
        print("To step through a function on the input that fails, run: grader debug NAME")
    elif not request.check_ids:
        print("To make the zip that you hand in, run: grader pack")
    return has_passed_all_checks(result)
