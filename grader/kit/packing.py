"""Implements `grader pack`: writes the submission's zip, and runs the precheck on its contents."""

import io
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.common.formatting import format_name_list
from grader.judge.result import Result
from grader.kit.folder import Kit
from grader.kit.hand_in import gather, record_added_paths
from grader.kit.missing_answers import MissingAnswerFinder
from grader.kit.precheck import has_passed_all_checks, precheck
from grader.kit.report_files import write_precheck_reports
from grader.reports.plain import format_single_line, sanitize_log_text
from grader.reports.terminal import describe_failing_functions, iter_summary_lines
from grader.submissions.precheck_record import PRECHECK_RECORD_FILE_NAME, PrecheckRecord

_MAX_LISTED_FILE_COUNT = 30


@dataclass(frozen=True)
class PackResult:
    text: str
    is_complete: bool


def pack_submission(
    kit: Kit,
    zip_path: Path | None,
    added_paths: Sequence[Path] = (),
    unsaved_notices: Sequence[str] = (),
) -> PackResult:
    zip_path = zip_path or Path(os.path.relpath(kit.root / f"{kit.manifest.name}.zip"))
    if zip_path.suffix.lower() != ".zip":
        raise UserError(f"{zip_path} does not end in .zip, so it was not written.")
    record_added_paths(kit, added_paths)
    submission = gather(kit)
    write_file_atomically(zip_path, _build_zip(submission.files))
    files = gather(kit, zip_path).files
    try:
        result, answer_finder = precheck(kit, files), MissingAnswerFinder(kit, files)
    except UserError as error:
        raise UserError(f"Wrote {zip_path}, but could not check it. {error}") from None
    write_file_atomically(
        zip_path, _build_zip(submission.files | {PRECHECK_RECORD_FILE_NAME: _build_record(result)})
    )
    write_precheck_reports(kit, result)
    problems = [
        *unsaved_notices,
        *describe_failing_functions(result),
        *answer_finder.iter_missing_answer_notices(),
        *(
            f"{'A PDF' if deliverable == '*.pdf' else deliverable} is missing."
            for deliverable in result.missing_deliverables
        ),
    ]
    file_list = format_single_line(format_name_list(list(files), _MAX_LISTED_FILE_COUNT))
    lines = [
        f"Wrote {zip_path}, which holds {file_list or 'nothing'}.",
        *map(format_single_line, submission.list_omission_notices()),
        "",
        "The zip was checked in an empty folder, as it will be in grading.",
        # The summary omits missing deliverables, because `problems` lists them.
        *iter_summary_lines(
            kit.manifest.rubric, result.model_copy(update={"missing_deliverables": []})
        ),
        *answer_finder.iter_unverified_answer_notices(),
    ]
    if problems:
        lines += ["", "Still to do:", *(f"  - {format_single_line(text)}" for text in problems)]
    is_complete = has_passed_all_checks(result) and not problems
    if is_complete:
        lines += ["", f"Hand in {zip_path}."]
    else:
        lines += ["", f"You can hand in {zip_path} as it is, or go on and pack again."]
    return PackResult(sanitize_log_text("\n".join(lines)), is_complete)


def _build_record(result: Result) -> bytes:
    outcomes = {check.id: check.outcome.value for check in result.checks() if check.public}
    record = PrecheckRecord(versions=result.versions, outcomes=outcomes)
    return record.model_dump_json(indent=1).encode()


def _build_zip(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
