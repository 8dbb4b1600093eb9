"""Formats a precheck result as text for the terminal."""

import textwrap
from collections.abc import Iterator
from dataclasses import replace

import typer

from grader.assignment.rubric import Rubric
from grader.judge.result import CheckResult, Outcome, Result
from grader.reports.failure_groups import group_failures
from grader.reports.plain import (
    convert_tex_to_unicode,
    format_points,
    format_single_line,
    sanitize_log_text,
)

_COLOR_BY_LABEL = {
    "PASS": "green",
    "FAIL": "red",
    "????": "yellow",
    "Hint": "yellow",
    "Look": "yellow",
}
_MAX_VALUE_LINE_COUNT = 12
_MAX_LOAD_PROBLEM_COUNT = 3


def check_message(check: CheckResult) -> str:
    """Return the explanation of `check` that the terminal, pytest, JUnit and Gradescope show.

    Students read it before the deadline, so it names the faulty line but never shows the repair.
    """
    return sanitize_log_text("\n".join(_iter_message_lines(check)))


def _iter_message_lines(check: CheckResult) -> Iterator[str]:
    if check.replaced_helpers:
        yield (
            f"Right in itself: it passes with a right {' and '.join(check.replaced_helpers)}, "
            "whose mistake costs marks only once."
        )
    if check.diagnosis and check.diagnosis.basis != "traceback":
        yield f"Look: {format_single_line(check.diagnosis.text)}"
        for excerpt in check.diagnosis.excerpts:
            for line_number in excerpt.highlighted_line_numbers:
                line = excerpt.lines[line_number - (excerpt.start.line or 1)]
                location = replace(excerpt.start, line=line_number)
                yield f"  {format_single_line(f'{location}: {line}')}"
    if check.hint:
        yield f"Hint: {convert_tex_to_unicode(check.hint.text)}"
    if failure := check.failure:
        yield format_single_line(failure.message)
        yield from (f"Note: {format_single_line(note)}" for note in check.notes)
        yield from (f"  >>> {line}" for line in failure.steps.splitlines())
        value_by_label = failure.inputs | {
            "you returned": failure.actual,
            "a right answer": failure.expected,
        }
        for label, value in value_by_label.items():
            if value:
                lines = value.split("\n")
                if len(lines) > _MAX_VALUE_LINE_COUNT:
                    lines[_MAX_VALUE_LINE_COUNT:] = ["… (the page shows all of it)"]
                yield f"  {label} = " + ("\n" + " " * (len(label) + 5)).join(lines)
        for frame in failure.traceback if failure.inputs else []:
            yield f"  at {format_single_line(f'{frame}: {frame.source}')}"
        if output_lines := failure.output.splitlines():
            yield (
                "  It printed, at the end:"
                if len(output_lines) > _MAX_VALUE_LINE_COUNT
                else "  It printed:"
            )
            yield from (f"  | {line}" for line in output_lines[-_MAX_VALUE_LINE_COUNT:])


def format_text_report(rubric: Rubric, result: Result) -> str:
    return sanitize_log_text("\n".join(_iter_report_lines(rubric, result)))


def _iter_report_lines(rubric: Rubric, result: Result) -> Iterator[str]:
    yield rubric.title
    # Top-level code that calls an unimplemented function is expected to fail, so it is not listed.
    problems = [
        problem for problem in result.load_problems if problem.message != "NotImplementedError"
    ]
    for problem in problems[:_MAX_LOAD_PROBLEM_COUNT]:
        yield format_single_line(f"Skipped while loading: {problem.location}: {problem.message}")[
            :300
        ]
    if (omitted_count := len(problems) - _MAX_LOAD_PROBLEM_COUNT) > 0:
        yield f"Skipped while loading: {omitted_count} more, which the page lists."
    for part in result.parts:
        if checks := [check for check in part.checks if check.outcome is not Outcome.NOT_RUN]:
            yield f"\n{part.title} (part {part.id})"
            explained_ids = {
                check.id
                for group in group_failures(checks)
                for check in group.distinct_checks
                if check is group.checks[0] or not (check.failure and check.failure.inputs)
            }
            for check in checks:
                yield (
                    f"  {_get_outcome_label(check.outcome)} {check.function}: "
                    f"{convert_tex_to_unicode(check.title)}"
                )
                if check.id in explained_ids or not check.outcome.is_failure:
                    yield from textwrap.indent(check_message(check), " " * 7).splitlines()
    yield ""
    yield from iter_summary_lines(rubric, result)


def _get_outcome_label(outcome: Outcome) -> str:
    if outcome.is_failure:
        return "FAIL"
    return "PASS" if outcome.is_decided else "????"


def iter_summary_lines(rubric: Rubric, result: Result) -> Iterator[str]:
    """Yield the last lines of a precheck report: the score, notices and the points not checked."""
    if result.reason:
        yield format_single_line(result.reason)
    if decided_checks := [check for check in result.checks() if check.outcome.is_decided]:
        passed_count = sum(check.outcome is Outcome.PASSED for check in decided_checks)
        max_score = sum(check.points for check in decided_checks)
        yield (
            f"{passed_count} of {len(decided_checks)} public checks passed: "
            f"{format_points(result.automatic_score)} of {format_points(max_score)} points."
        )
        if skipped_count := sum(
            check.public and check.outcome is Outcome.NOT_RUN for check in result.checks()
        ):
            yield f"The other {skipped_count} were not run."
    if undecided_count := sum(check.outcome is Outcome.UNDECIDED for check in result.checks()):
        yield f"{undecided_count} more cannot be judged yet."
    if result.missing_deliverables:
        yield f"Still to hand in: {', '.join(result.missing_deliverables)}."
    yield from (f"Note: {format_single_line(notice)}" for notice in result.notices)
    hidden_points = sum(
        entry.points for entry in rubric.entry_by_check_id.values() if not entry.public
    )
    written_points = sum(part.points for part in rubric.parts if part.is_written)
    yield (
        f"This is not your grade. It cannot see {format_points(hidden_points)} points for hidden "
        f"checks or {format_points(written_points)} for written answers, and in grading the public "
        "checks get fresh inputs."
    )


def describe_failing_functions(result: Result) -> Iterator[str]:
    """Yield one line that lists the unimplemented functions, and one for each other failing one."""
    groups = group_failures(result.checks())
    if unimplemented_names := [group.function for group in groups if group.is_unimplemented]:
        yield f"Not written yet: {', '.join(unimplemented_names)}."
    for group in (group for group in groups if not group.is_unimplemented):
        yield f"`{group.function}` fails. {group.failure.message[:200]}"


def print_report(rubric: Rubric, result: Result) -> None:
    for line in format_text_report(rubric, result).split("\n"):
        if (label := line.lstrip()[:4]) in _COLOR_BY_LABEL:
            line = line.replace(label, typer.style(label, _COLOR_BY_LABEL[label]), 1)
        typer.echo(line)
