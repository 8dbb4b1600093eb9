"""Verifies that the reference earns full marks, before a class is graded or a kit is written."""

from pathlib import Path

from grader.assignment.checks import Check
from grader.assignment.data import load_data, require_data_directory
from grader.assignment.loading import load_assignment, translate_assignment_errors
from grader.assignment.oracle import ReferenceSolution
from grader.assignment.paths import HANDOUT_FILE_NAME, AssignmentPaths
from grader.common.errors import UserError
from grader.execution.launch.local import LocalSandbox
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.signatures import get_signature
from grader.grading import grade_submission
from grader.judge.case_runner import run_check
from grader.judge.case_suite import CaseSuite
from grader.judge.result import CheckResult, Outcome
from grader.judge.signatures import find_signature_mismatches


def load_validated_suite(paths: AssignmentPaths, data_directory: Path | None) -> CaseSuite:
    """Load and validate the assignment at `paths`, and return its suite for the seed 0."""
    assignment = load_assignment(paths)
    require_data_directory(assignment.rubric.data, data_directory)
    with translate_assignment_errors(paths):
        data = load_data(assignment.rubric.data, data_directory, assignment.generate_data)
        suite = CaseSuite(assignment, data, 0)
        validate_assignment(suite, paths)
    return suite


def validate_assignment(suite: CaseSuite, paths: AssignmentPaths) -> None:
    """Raise UserError if a case or a handout signature is invalid, or the reference fails a check.

    The reference is trusted code, so it runs without isolation.
    """
    reference = suite.assignment.reference
    assert isinstance(reference, ReferenceSolution)
    with translate_assignment_errors(paths):
        suite.generate_all_cases()
        for check in suite.assignment.checks.values():
            _validate_cases(suite, check, reference)
    if mismatches := sorted(set(find_signature_mismatches(suite, paths))):
        details = "".join(f"\n  {mismatch}" for mismatch in mismatches)
        raise UserError(
            f"{paths.template_directory / HANDOUT_FILE_NAME}: "
            f"a student who follows it would lose marks:{details}"
        )
    result = grade_submission(
        suite, LocalSandbox(), "the reference", suite.assignment.reference_files
    )
    failures = [check for check in result.checks() if check.outcome is not Outcome.PASSED]
    for failure in failures:
        if failure.outcome is Outcome.GRADER_FAILED:
            with translate_assignment_errors(paths):
                _reproduce_rule_error(suite, suite.assignment.checks[failure.id])
    if failures:
        skipped_lines = [
            f"Skipped {problem.location}: {problem.message}" for problem in result.load_problems
        ]
        lines = [*map(_format_check_failure, failures)] if failures[0].failure else [result.reason]
        raise UserError(
            f"{paths.solution_file} does not earn full marks when it is graded as a submission, "
            "so a correct submission would not either:"
            + "".join(f"\n  {line}" for line in lines + skipped_lines)
        )


def _reproduce_rule_error(suite: CaseSuite, check: Check) -> None:
    """Rerun `check` on the reference to raise its rule's exception, which grading only logs."""
    workload = suite.build_workload(suite.assignment.reference_files)
    try:
        with SandboxExecutor(LocalSandbox(), workload, suite.rubric.limits) as executor:
            run_check(suite, executor, check)
    except Exception as error:
        error.add_note(f"The exception was raised in the rule of the check {check.id}.")
        raise


def _format_check_failure(check: CheckResult) -> str:
    return f"{check.id}: {check.failure.message if check.failure else check.outcome}"


def _validate_cases(suite: CaseSuite, check: Check, reference: ReferenceSolution) -> None:
    """Raise an exception if `reference` cannot accept a case of `check`, or raises unexpectedly."""
    for case_number, case in enumerate(suite.get_cases(check), 1):
        error, [step, *later_steps] = case.expectation.error, case.script.steps
        case_label = f"case {case_number} of the check {check.id}"
        if error and not later_steps and callable(function := reference.namespace.get(step.name)):
            args, kwargs = step.decode_inputs()
            try:
                get_signature(function).bind(*args, **kwargs)
            except TypeError:
                raise UserError(
                    f"{step.name}{get_signature(function)} cannot take the {len(args)} arguments "
                    f"of {case_label}. Each case is one tuple, given with `yield` and not with "
                    "`return`."
                ) from None
        if error and not check.may_raise:
            error.add_note(
                f"The reference raised this exception on {case_label}. "
                "If it should, pass may_raise=True."
            )
            raise error
