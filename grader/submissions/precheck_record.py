"""The file in which `grader pack` records the student's versions and precheck outcomes.

A student can edit the file, so it may cause a check to be held but must never determine a score.
"""

import contextlib
import posixpath
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ValidationError

PRECHECK_RECORD_FILE_NAME = "grader-precheck.json"
_MAX_RECORD_BYTES = 1_000_000


class PrecheckRecord(BaseModel):
    format: Literal[1] = 1
    versions: dict[str, str]  # Versions of Python and the packages available to students.
    outcomes: dict[str, str]  # Keyed by public check id.


def is_precheck_record(path: str) -> bool:
    return posixpath.basename(path) == PRECHECK_RECORD_FILE_NAME


def extract_precheck_records(
    files: Mapping[str, bytes],
) -> tuple[dict[str, bytes], list[PrecheckRecord]]:
    """Return `files` without the precheck record files, and the valid records parsed from those."""
    student_files, records = {}, []
    for path, content in files.items():
        if not is_precheck_record(path):
            student_files[path] = content
        elif len(content) <= _MAX_RECORD_BYTES:
            with contextlib.suppress(ValidationError):
                records.append(PrecheckRecord.model_validate_json(content))
    return student_files, records
