"""Builds the feedback messages that describe failed cases and execution errors to students."""

import builtins
import contextlib
import re
import shlex
from collections.abc import Sequence

from grader.common.limits import Limits
from grader.common.sources import SourceLocation
from grader.diagnosis.case_formatting import CaseFormatter
from grader.diagnosis.reproducer import AnswerFiles, build_reproducer
from grader.execution.protocol import DefinitionReport, ExecutionError
from grader.execution.script import is_program
from grader.judge.case_runner import CaseResult
from grader.judge.case_suite import CaseSuite
from grader.judge.result import FailureDetails, ReviewReason
from grader.values.type_handler import DEFAULT_LABEL, MISSING, format_value

NOT_ATTEMPTED_MESSAGE = "Not written yet: it raises NotImplementedError."
PYTHON_2_MESSAGE = "This looks like Python 2; the course uses Python 3."
_CHECK_FAILED_MESSAGE = "The answer does not meet this check."
_HELD_OUT_DATA_MESSAGE = "It uses held-out data, so no more can be shown."
_BUILTIN_EXCEPTION_NAMES = {
    name for name in vars(builtins) if name.endswith(("Error", "Exit", "Iteration"))
}
_PYTHON_2_ERROR_PATTERN = re.compile(
    r"Missing parentheses in call|'(xrange|raw_input)' is not defined|multiple exception types"
)


def explain_case_result(
    suite: CaseSuite,
    case_result: CaseResult,
    answer_files: AnswerFiles,
    failed_helpers: Sequence[str] = (),
) -> FailureDetails:
    """Return the message, inputs, values and reproducer for the failed `case_result`.

    `failed_helpers` names the student's helpers that were replaced with the reference's.
    """
    execution, case, mismatch = case_result.execution, case_result.case, case_result.mismatch
    traceback = execution.error.frames if execution.error else []
    if case.script.is_private:
        return _explain_held_out_failure(suite, case_result)
    if execution.error and execution.error.exception_type == "NotImplementedError":
        callee = traceback[-1].function if len(traceback) > 1 else ""
        message = (
            f"It calls `{callee}`, which is not written yet." if callee else NOT_ATTEMPTED_MESSAGE
        )
        return FailureDetails(message=message, traceback=traceback, output=execution.output)
    if case_result.is_violation_only and execution.violation:
        return FailureDetails(
            message=f"The answer is right, but the method is not. {mismatch}",
            traceback=execution.violation.frames,
        )
    if is_program(case_result.check.function):
        return _explain_program_failure(suite, case_result)
    formatter = CaseFormatter(case)
    failure = FailureDetails(
        message=str(mismatch)
        if mismatch
        else describe_case_error(execution.error or ExecutionError(), suite, case_result),
        steps=formatter.format_steps(),
        inputs=formatter.format_inputs(),
        traceback=traceback,
        output=execution.output,
    )
    if mismatch and mismatch.want is not MISSING:
        failure.label = "" if mismatch.what == DEFAULT_LABEL else mismatch.what
        failure.actual, failure.expected = format_value(mismatch.got), format_value(mismatch.want)
    elif case.has_inputs:
        if not execution.error:
            failure.actual = format_value(execution.value)
        elif mismatch:  # The rule checked the exception as the actual value.
            failure.actual = f"{execution.error.exception_type}: {execution.error.message}"
        with contextlib.suppress(Exception):  # `case.expected` raises if the reference raised.
            failure.expected = format_value(case.expected)
    if case.explicit_expected is not MISSING:
        failure.expected = ""
        if mismatch and mismatch.want is not MISSING:  # The message reveals the expected value.
            failure.message = _CHECK_FAILED_MESSAGE
    comments = [f"In grading: {failure.message}", *explain_helper_substitution(failed_helpers)]
    failure.reproducer = build_reproducer(
        case_result, formatter, answer_files, comments, suite.get_call_timeout(case_result.check)
    )
    return failure


def _explain_program_failure(suite: CaseSuite, case_result: CaseResult) -> FailureDetails:
    error, mismatch = case_result.execution.error, case_result.mismatch
    failure = FailureDetails(
        message=str(mismatch)
        if mismatch
        else describe_case_error(error or ExecutionError(), suite, case_result),
        steps=shlex.join(
            ["python", case_result.check.function, *map(str, case_result.case.last_call_inputs[0])]
        ),
        traceback=error.frames if error else [],
        output=case_result.execution.output,
    )
    if mismatch and mismatch.want is not MISSING:
        failure.label, failure.actual, failure.expected = (
            mismatch.what,
            format_value(mismatch.got),
            format_value(mismatch.want),
        )
    return failure


def _explain_held_out_failure(suite: CaseSuite, case_result: CaseResult) -> FailureDetails:
    """Return failure details for `case_result` that omit the student's output and messages.

    The student's code has read held-out data, and could leak the data in any text that it produces.
    """
    error = case_result.execution.error
    if case_result.mismatch or error is None:
        return FailureDetails(message=f"{_CHECK_FAILED_MESSAGE} {_HELD_OUT_DATA_MESSAGE}")
    exception_name = next(
        (
            name
            for name in (error.exception_type, *error.base_class_names)
            if name in _BUILTIN_EXCEPTION_NAMES
        ),
        "an exception",
    )
    cause = (
        f"It raised {exception_name}."
        if error.is_exception
        else describe_case_error(ExecutionError(limit=error.limit or "?"), suite, case_result)
    )
    traceback = [SourceLocation(frame.file, frame.cell, frame.line) for frame in error.frames[-1:]]
    return FailureDetails(message=f"{cause} {_HELD_OUT_DATA_MESSAGE}", traceback=traceback)


def format_review_reason(review_reason: ReviewReason) -> str:
    return (
        "The grader cannot tell whether this is right, so staff will look. "
        f"{review_reason.description}"
    )


def explain_failed_dependencies(failed_helpers: Sequence[str]) -> str:
    return (
        f"Not judged yet: it relies on your {_format_names(failed_helpers)}, so put that right "
        "first. In grading, a helper's mistake costs marks only in the helper."
    )


def _format_names(names: Sequence[str]) -> str:
    return " and ".join(f"`{name}`" for name in names)


def describe_case_error(error: ExecutionError, suite: CaseSuite, case_result: CaseResult) -> str:
    """Return the message for `error`, using the call timeout of the check of `case_result`."""
    overrides = {"call_seconds": suite.get_call_timeout(case_result.check)}
    return describe_execution_error(error, suite.rubric.limits.model_copy(update=overrides))


def describe_execution_error(error: ExecutionError, limits: Limits) -> str:
    if error.limit:
        loop_hint = (
            " Look for a loop that never ends."
            if error.limit in ("call", "output", "memory")
            else ""
        )
        return f"It went over {limits.describe_limit(error.limit)}.{loop_hint}"
    if error.exception_type == "SystemExit":
        return "It called `sys.exit()`."
    message = ": ".join(filter(None, [error.exception_type, error.message]))
    return f"{message} {PYTHON_2_MESSAGE}" if is_python_2_error(error) else message


def is_python_2_error(error: ExecutionError) -> bool:
    return bool(_PYTHON_2_ERROR_PATTERN.search(error.message))


def explain_duplicate_definitions(name: str, definition: DefinitionReport) -> list[str]:
    """Return a note stating which definition of `name` was graded, if there are several."""
    ungraded_locations = "; ".join(
        map(str, definition.conflicting_definitions + definition.shadowed_definitions)
    )
    if not ungraded_locations:
        return []
    return [
        f"`{name}` is defined more than once. Graded: {definition.location}. "
        f"Not graded: {ungraded_locations}."
    ]


def explain_global_dependencies(name: str, definition: DefinitionReport) -> list[str]:
    """Return a note for each unset or reassigned global variable that `definition` reads."""
    return [
        f"`{name}` uses the global `{variable.name}`, which {variable.location} "
        + (
            "should have set, but that statement failed or did not run."
            if variable.state == "unset"
            else "sets again afterwards. Functions are called after the whole file has run."
        )
        for variable in definition.unstable_globals
    ]


def explain_helper_substitution(failed_helpers: Sequence[str]) -> list[str]:
    """Return a note that `failed_helpers` were replaced with the reference's, if there are any."""
    if not failed_helpers:
        return []
    return [
        f"This was tried with a right {_format_names(failed_helpers)} in place of yours, "
        "so the slip shown is its own."
    ]
