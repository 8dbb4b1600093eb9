"""Formats a precheck result as GitHub Actions annotations and as a job summary."""

import contextlib
import html
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grader.assignment.rubric import Rubric
from grader.common.sources import SourceLocation
from grader.judge.result import Outcome, Result
from grader.reports.failure_groups import prioritize_failures
from grader.reports.plain import sanitize_log_text
from grader.reports.terminal import check_message, iter_summary_lines

# Group 1 matches the colon that follows an object key.
_JSON_STRING_PATTERN = re.compile(r'"(?:[^"\\]++|\\.)*+"(\s*:)?')
_MAX_ANNOTATION_COUNT = 10  # GitHub silently discards any further annotations of a step.
_MAX_SUMMARY_BYTES = 900_000  # GitHub discards a summary that exceeds 1 MiB.


def iter_annotations(result: Result, directory: Path) -> Iterator[str]:
    """Yield an `::error` workflow command for each failing function of the files in `directory`."""
    for group in prioritize_failures(result)[:_MAX_ANNOTATION_COUNT]:
        check = group.checks[0]
        properties = {"title": group.function}
        message = check_message(check)[:2000]
        if location := group.fault_location or check.location:
            file = _resolve_checkout_path(directory, location.file)
            if line_number := _find_line_number(file, location):
                properties = {"file": file.as_posix(), "line": str(line_number)} | properties
            message = f"{location}\n{message}" if location.cell or not line_number else message
        fields = ",".join(
            f"{key}={_escape_command_value(value, ':,')}" for key, value in properties.items()
        )
        yield f"::error {fields}::{_escape_command_value(message)}"


def _resolve_checkout_path(directory: Path, name: str) -> Path:
    """Return the path of the submitted file `name`, relative to the working directory.

    `name` omits any directories that wrap the whole submission, so `directory` is searched.
    """
    file = directory / name
    if not os.path.isfile(file):
        file = next(
            (path for path in directory.rglob("*") if path.as_posix().endswith(f"/{name}")), file
        )
    return Path(os.path.relpath(file))


def _find_line_number(file: Path, location: SourceLocation) -> int | None:
    """Return the line of `file` that contains `location`, or None if there is none.

    For a notebook, the number refers to the JSON text, which GitHub displays.
    """
    if not (location.line and os.path.isfile(file)):
        return None
    if not location.cell:
        return location.line
    with contextlib.suppress(ValueError, LookupError, TypeError):
        notebook = _parse_json_with_line_numbers(file.read_text("utf-8-sig"))
        source, cell_text = notebook["cells"][location.cell - 1]["source"], ""
        for fragment in source if isinstance(source, list) else [source]:
            cell_text += fragment["text"]
            if len(lines := cell_text.splitlines()) >= location.line:
                is_match = lines[location.line - 1].strip().startswith(location.source)
                return int(fragment["line"]) if is_match else None
    return None


def _parse_json_with_line_numbers(text: str) -> Any:
    """Parse the JSON `text`, replacing each string value by a dict of its `text` and `line`."""

    def annotate_strings(line_number: int, line: str) -> str:
        return _JSON_STRING_PATTERN.sub(
            lambda match: (
                match[0] if match[1] else f'{{"line": {line_number}, "text": {match[0]}}}'
            ),
            line,
        )

    return json.loads(
        "\n".join(itertools.starmap(annotate_strings, enumerate(text.split("\n"), 1)))
    )


def _escape_command_value(text: str, extra_characters: str = "") -> str:
    """Sanitize `text`, and percent-encode `%`, line breaks and `extra_characters`."""
    text = sanitize_log_text(text)
    for character in "%\r\n" + extra_characters:
        text = text.replace(character, f"%{ord(character):02X}")
    return text


def format_job_summary(rubric: Rubric, result: Result) -> str:
    lines = [
        f"## {rubric.title}",
        "",
        *(f"<p>{html.escape(line)}</p>" for line in iter_summary_lines(rubric, result)),
        "",
        "| Part | Public checks passed |",
        "|---|---|",
    ]
    for part in result.parts:
        if outcomes := [check.outcome for check in part.checks if check.outcome.is_decided]:
            lines.append(f"| {part.title} | {outcomes.count(Outcome.PASSED)} of {len(outcomes)} |")
    summary = "\n".join(lines) + "\n"
    for group in prioritize_failures(result):
        # GitHub does not parse Markdown inside <pre>, and the escaped text cannot close the tag.
        section = (
            f"\n### `{group.function}`\n\n"
            f"<pre>{html.escape(check_message(group.checks[0]))}</pre>\n"
        )
        if len((summary + section).encode()) < _MAX_SUMMARY_BYTES:
            summary += section
    return summary
