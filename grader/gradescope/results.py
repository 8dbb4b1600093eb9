"""Formats a Result as Gradescope's results.json, with all output as plain text.

Gradescope has no pending state, and it sums the tests' scores if there is no top-level score. A
result with any undecided check therefore has no score at either level. Its tests have only a
status, which the specification calls informational.
"""

import json
from collections.abc import Iterator

from grader.judge.result import CheckResult, Outcome, PartResult, Result
from grader.reports.plain import convert_tex_to_unicode, format_single_line
from grader.reports.terminal import check_message

_NOT_GRADED_TITLE = "NOT GRADED: this submission has no score yet"
_HIDDEN_REVIEW_MESSAGE = "A hidden check waits for staff, who can see why."
_RESUBMIT_MESSAGE = (
    "Submit again, or ask staff to grade it. Any number that Gradescope shows is not a grade."
)


def format_gradescope_results(result: Result) -> str:
    """Serialize `result`, with scores only if every check is decided."""
    score = result.final_automatic_score
    tests = [
        _build_test(part, check, has_score=score is not None)
        for part in result.parts
        for check in part.checks
        if check.outcome.is_decided or check.review_reason
    ]
    notes = list(map(format_single_line, _list_notes(result)))
    if score is None:
        output = "\n".join([*notes, _RESUBMIT_MESSAGE])
        notes = [f"{_NOT_GRADED_TITLE}.", output]
        tests.insert(
            0,
            {
                "name": _NOT_GRADED_TITLE,
                "status": "failed",
                "output": output,
                "visibility": "visible",
            },
        )
    report = {
        **({} if score is None else {"score": score}),
        "output": "\n".join(notes),
        "output_format": "text",
        "test_output_format": "text",
        "stdout_visibility": "hidden",
        "extra_data": {
            "status": result.status,
            "held": [check.id for check in result.checks() if check.review_reason],
            "versions": result.versions,
        },
        "tests": tests,
    }
    return json.dumps(report, indent=1)


def _build_test(part: PartResult, check: CheckResult, has_score: bool) -> dict[str, object]:
    has_passed = check.outcome is Outcome.PASSED
    prefix = "" if check.outcome.is_decided else "HELD: "
    test: dict[str, object] = {
        "name": f"{prefix}{part.title}: {convert_tex_to_unicode(check.title)}",
        "status": "passed" if has_passed else "failed",
        "output": check_message(check),
        "visibility": "visible" if check.public else "after_published",
    }
    if has_score:
        test |= {"score": check.points if has_passed else 0, "max_score": check.points}
    return test


def _list_notes(result: Result) -> Iterator[str]:
    if result.reason:
        yield result.reason
    if result.missing_deliverables:
        yield f"Not handed in: {', '.join(result.missing_deliverables)}."
    # A description may quote an exception message, which could leak a hidden check's input.
    yield from dict.fromkeys(
        check.review_reason.description if check.public else _HIDDEN_REVIEW_MESSAGE
        for check in result.checks()
        if check.review_reason
    )
    for problem in result.load_problems[:20]:
        yield f"Skipped {problem.location}: {problem.message}"[:300]
