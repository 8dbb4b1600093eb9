"""Explains problems in loading a submission: missing definitions and skipped statements."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from grader.assignment.model import get_top_level_name
from grader.common.sources import SourceLocation
from grader.diagnosis.messages import (
    PYTHON_2_MESSAGE,
    describe_execution_error,
    explain_duplicate_definitions,
    explain_global_dependencies,
    explain_helper_substitution,
    is_python_2_error,
)
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.script import is_program
from grader.judge.case_suite import CaseSuite
from grader.judge.result import CheckResult, FailureDetails, LoadProblem


def explain_missing_answer(
    suite: CaseSuite, executor: SandboxExecutor, function: str
) -> FailureDetails:
    """Return failure details that state why `function` is undefined in the loaded submission."""
    name = get_top_level_name(function)
    failure = FailureDetails(
        message=f"No file defines `{name}`. Keep the names that the template gives."
    )
    if is_program(name):
        failure = FailureDetails(message=f"There is no `{name}`.")
    elif definition := executor.definitions.get(name):
        failure = FailureDetails(
            message=f"The definition of `{name}` did not run.", traceback=[definition.location]
        )
        if statement := executor.skipped_statements.get(definition.statement_key or ""):
            cause = describe_execution_error(statement.error, suite.rubric.limits)
            failure.message = f"The definition of `{name}` did not load. {cause}"
            failure.traceback = statement.error.frames or failure.traceback
    return failure


def annotate_results(results: Iterable[CheckResult], executor: SandboxExecutor) -> None:
    """Set the location, flags and notes of each of `results` from its function's load report.

    A source location that names no submitted file is assigned the file of the definition.
    """
    for result in results:
        name = get_top_level_name(result.function)
        definition = executor.definitions[name]
        duplicate_notes = explain_duplicate_definitions(name, definition)
        result.location = definition.location
        locations = [*(result.failure.traceback if result.failure else ()), result.fault_location]
        if result.diagnosis:
            locations += [excerpt.start for excerpt in result.diagnosis.excerpts]
        for location in filter(None, locations):
            location.file = (
                location.file if location.file in executor.files else definition.location.file
            )
        if result.outcome.is_failure:
            result.flags = duplicate_notes + explain_global_dependencies(name, definition)
            result.notes = result.flags + explain_helper_substitution(result.failed_callees)
        elif definition.conflicting_definitions:
            result.notes = result.flags = duplicate_notes


def list_load_flags(suite: CaseSuite, executor: SandboxExecutor) -> list[str]:
    """Return a flag for each load error or timeout that may have failed a correct answer."""
    flags = _describe_unreadable_files(executor)
    if _has_python_2_errors(executor):
        flags.append("It looks like Python 2.")
    if executor.load_error:
        flags.append(
            "It could not be loaded again. "
            f"{describe_execution_error(executor.load_error, suite.rubric.limits)}"
        )
    if executor.is_timed_out:
        flags.append(f"It went over {suite.rubric.limits.describe_limit('submission')}.")
    return flags


def explain_missing_code(files: Mapping[str, bytes]) -> str:
    """Return the message for a submission whose `files` include no notebook or module."""
    if not files:
        return "The submission is empty."
    file_names = ", ".join(PurePosixPath(path).name for path in list(files)[:5])
    return f"There is no notebook (.ipynb) or module (.py), only: {file_names}."


def explain_load_failure(suite: CaseSuite, executor: SandboxExecutor) -> str:
    """Return the message for a submission in which no required function could be loaded."""
    if executor.load_error:
        return (
            "The code could not be loaded. "
            f"{describe_execution_error(executor.load_error, suite.rubric.limits)}"
        )
    if executor.unreadable_files:
        return " ".join(_describe_unreadable_files(executor))
    if _has_python_2_errors(executor):
        return f"None of the functions loaded. {PYTHON_2_MESSAGE}"
    return (
        "None of the functions that the assignment asks for could be loaded. "
        f"{describe_required_names(suite)}"
    )


def _describe_unreadable_files(executor: SandboxExecutor) -> list[str]:
    return [
        f"{file} could not be read: {reason}." for file, reason in executor.unreadable_files.items()
    ]


def _has_python_2_errors(executor: SandboxExecutor) -> bool:
    return any(
        is_python_2_error(statement.error) for statement in executor.skipped_statements.values()
    )


def describe_required_names(suite: CaseSuite) -> str:
    return "The names are " + ", ".join(f"`{name}`" for name in suite.required_names) + "."


def list_ungraded_file_notices(executor: SandboxExecutor) -> list[str]:
    graded_files = ", ".join(
        dict.fromkeys(definition.location.file for definition in executor.definitions.values())
    )
    return [
        f"The code in {file} was not graded, because the answers were taken from {graded_files}."
        for file in executor.load_report.ignored_files
        if file in executor.files
    ]


def list_load_problems(suite: CaseSuite, executor: SandboxExecutor) -> list[LoadProblem]:
    """Return a `LoadProblem` for each unreadable file and each skipped statement."""
    return [
        *(
            LoadProblem(
                location=SourceLocation(file=file), message=f"The file could not be read: {reason}."
            )
            for file, reason in executor.unreadable_files.items()
        ),
        *(
            LoadProblem(
                location=(statement.error.frames or [statement.location])[0],
                message=describe_execution_error(statement.error, suite.rubric.limits),
            )
            for statement in executor.skipped_statements.values()
        ),
    ]
