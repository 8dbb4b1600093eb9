"""Defines the commands that record decisions by staff: assign, attempts, move and rubric."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grader.common.errors import UserError
from grader.staff_cli.options import ResultsArgument
from grader.staff_cli.results_path import open_results_store

if TYPE_CHECKING:
    from grader.gradebook.store import ResultsStore

app = typer.Typer()


@app.command("assign")
def assign_submission_owner(
    results: ResultsArgument,
    work: Annotated[str, typer.Argument(help="The name that the work is listed under.")],
    students: Annotated[
        list[str] | None, typer.Argument(help="Whose it is. Several make a team.")
    ] = None,
    nobody: Annotated[bool, typer.Option("--nobody", help="Set it aside instead.")] = False,
    attempt: Annotated[int | None, typer.Option(help="Only this attempt of it.")] = None,
) -> None:
    """Say whose some work is. Its marks go with it."""
    from grader.gradebook import decisions

    if bool(students) == nobody:
        raise UserError("Name the students whose work it is, or else pass --nobody.")
    with open_results_store(results) as store:
        _report_decision(
            store, results, decisions.assign_submission(store, work, students or [], attempt)
        )


@app.command("attempts")
def list_or_select_attempts(
    results: ResultsArgument,
    student: Annotated[str | None, typer.Argument(help="A student or team. Default: all.")] = None,
    count: Annotated[
        list[int] | None,
        typer.Option(help="The attempt that counts. Repeat it to combine several."),
    ] = None,
    none: Annotated[
        bool, typer.Option("--none", help="Treat them as having handed in nothing.")
    ] = False,
    auto: Annotated[
        bool, typer.Option("--auto", help="Leave the choice to the policy again.")
    ] = False,
    withdraw: Annotated[
        Path | None, typer.Option(help="Take back a download that was batched by mistake.")
    ] = None,
) -> None:
    """List the stored attempts, or choose which of a student's count."""
    from grader.gradebook import decisions
    from grader.staff_cli.summary import print_attempts

    flag_count = bool(count) + none + auto
    if flag_count + bool(withdraw) > 1 or (flag_count and not student) or (withdraw and student):
        raise UserError(
            "Name a student with one of --count, --none and --auto, or pass --withdraw alone."
        )
    with open_results_store(results) as store:
        if withdraw:
            _report_decision(store, results, decisions.withdraw_batch(store, withdraw))
            return
        if student and flag_count:
            decisions.override_graded_attempts(store, student, None if auto else count or [])
        gradebook = store.load_gradebook()
        print_attempts(
            gradebook, decisions.resolve_owner(gradebook, student) if student else None, results
        )
        if flag_count:
            _report_decision(store, results, "That holds until other code of theirs comes in.")
        elif student:
            print("To choose, add --count NUMBER (twice or more, to combine attempts) or --none.")


@app.command("move")
def migrate_marks(
    results: ResultsArgument,
    part: Annotated[str, typer.Argument(help="The id that the marks were given under.")],
    new_part: Annotated[str | None, typer.Argument(help="Its id in the rubric now.")] = None,
    drop: Annotated[
        bool, typer.Option("--drop", help="The part is gone: let its marks go.")
    ] = False,
    reworded: Annotated[
        bool, typer.Option("--reworded", help="The part's changed items were only reworded.")
    ] = False,
) -> None:
    """Carry marks over a change to the rubric that the grader could not follow."""
    from grader.gradebook import decisions

    if bool(new_part) + drop + reworded != 1:
        raise UserError("Give one of these: the part's new id, --drop or --reworded.")
    with open_results_store(results) as store:
        _report_decision(
            store, results, decisions.move_part_marks(store, part, part if reworded else new_part)
        )


@app.command("rubric")
def override_rubric(
    results: ResultsArgument,
    undo: Annotated[
        bool, typer.Option("--undo", help="Go back to the assignment's rubric.")
    ] = False,
) -> None:
    """Put a copy of the rubric in the results directory, to edit for this class alone."""
    from grader.gradebook import decisions

    with open_results_store(results) as store:
        store.emit_notice(decisions.set_local_rubric(store, undo))
        if undo:
            _report_decision(store, results, "Its points count from now on.")


def _report_decision(store: ResultsStore, results_path: Path, notice: str) -> None:
    """Emit `notice`, regenerate the reports and print the grading status."""
    from grader.gradebook.reports.writer import write_reports
    from grader.staff_cli.summary import print_grading_status

    store.emit_notice(notice)
    print_grading_status(write_reports(store), results_path)
