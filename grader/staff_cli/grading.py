"""Defines the commands that grade a class: batch, mark, report, export and doctor."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from grader.staff_cli.options import (
    DataOption,
    EncodingOption,
    PythonOption,
    ResultsArgument,
)
from grader.staff_cli.results_path import (
    create_notice_printer,
    open_results_store,
    substitute_path_in_errors,
)

app = typer.Typer()


@app.command("batch")
def grade_batch(
    out: Annotated[Path, typer.Option(help="Where results go. Reuse it to add work or regrade.")],
    submissions: Annotated[
        Path | None,
        typer.Argument(
            help="A directory or zip, or an LMS's bulk download. Default: only regrade."
        ),
    ] = None,
    assignment: Annotated[
        str | None, typer.Option(help="A bundled name such as hw1, or a path. Default: as before.")
    ] = None,
    data: DataOption = None,
    roster: Annotated[Path | None, typer.Option(help="The LMS's sheet, or any with ids.")] = None,
    groups: Annotated[
        Path | None,
        typer.Option(help="A sheet with ids and a Group column, if the roster has none."),
    ] = None,
    encoding: EncodingOption = None,
    jobs: Annotated[int, typer.Option(min=1, help="Submissions graded at once.")] = min(
        os.cpu_count() or 1, 8
    ),
    seed: Annotated[
        int | None, typer.Option(help="For the checks' secret inputs. Default: a stored one.")
    ] = None,
    sandbox: Annotated[
        Literal["auto", "namespace", "container", "restricted"],
        typer.Option(help="Where students' code runs. `auto` takes the first that holds."),
    ] = "auto",
    layout: Annotated[
        Literal["auto", "plain", "blackboard", "canvas", "moodle", "d2l"],
        typer.Option(help="The LMS that named the files. `auto` tells from their names."),
    ] = "auto",
    cluster: Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")] = None,
    python: PythonOption = None,
    replace_assignment: Annotated[
        bool,
        typer.Option(
            "--replace-assignment",
            help="Accept an --assignment whose name and checks differ from the last batch's.",
        ),
    ] = False,
) -> None:
    """Grade a class. Exits with 1 if the grader itself failed on anyone."""
    from grader.batch.run import BatchSettings, run_batch
    from grader.staff_cli.summary import print_batch_summary, show_progress_bar

    settings = BatchSettings(
        submissions_path=submissions,
        assignment=assignment,
        output_directory=out,
        data_directory=data,
        roster_file=roster,
        groups_file=groups,
        encoding=encoding,
        worker_count=jobs,
        seed=seed,
        sandbox_name=sandbox,
        layout=layout,
        scheduler_address=cluster,
        python_executable=python,
        replace_assignment=replace_assignment,
    )
    with substitute_path_in_errors(out), show_progress_bar() as on_progress:
        summary = run_batch(settings, create_notice_printer(out), on_progress)
    print_batch_summary(summary, out)
    raise typer.Exit(any(grade.status == "grader_failed" for grade in summary.report_writer.grades))


@app.command("mark")
def mark_submissions(
    results: ResultsArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    to_csv: Annotated[
        Path | None, typer.Option(help="Instead, write the marks to a sheet.")
    ] = None,
    from_csv: Annotated[
        Path | None, typer.Option(help="Instead, read marks from a CSV or .xlsx.")
    ] = None,
    encoding: EncodingOption = None,
) -> None:
    """Mark written answers and override scores, on a local page."""
    from grader.gradebook.mark_sheet import read_marks, write_marks

    with open_results_store(results) as store:
        if from_csv:
            print(f"Saved {read_marks(store, from_csv, encoding)} new or changed marks.")
        if to_csv:
            write_marks(store, to_csv)
            print(f"Wrote {to_csv}")
        if not from_csv and not to_csv:
            from grader.marking.server import serve_marking_page

            serve_marking_page(store, port, browser)


@app.command("report")
def regenerate_reports(results: ResultsArgument) -> None:
    """Apply a changed rubric or policy.toml to stored results. No student code runs."""
    from grader.gradebook.reports.writer import write_reports
    from grader.staff_cli.summary import print_grading_status

    with open_results_store(results) as store:
        print_grading_status(write_reports(store), results)


@app.command("export")
def export_grade_sheet(
    results: ResultsArgument,
    sheet: Annotated[
        Path | None,
        typer.Option(help="The LMS's sheet, freshly downloaded. Default: the last given."),
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The column to fill, or part of its name.")
    ] = None,
    leave_blank: Annotated[
        bool, typer.Option("--leave-blank", help="Go on without unfinished students.")
    ] = False,
    scale: Annotated[
        bool, typer.Option("--scale", help="Scale to the column's maximum, if that differs.")
    ] = False,
    existing: Annotated[
        Literal["keep", "replace"] | None,
        typer.Option(help="What to do with grades that someone else put in the column."),
    ] = None,
    encoding: EncodingOption = None,
) -> None:
    """Write the sheet of grades to upload, and zip the feedback pages."""
    from grader.gradebook.export import ExportSettings, export_grades

    settings = ExportSettings(sheet, column, leave_blank, scale, existing, encoding)
    with open_results_store(results) as store:
        for line in export_grades(store, settings):
            create_notice_printer(results)(line)


@app.command("doctor")
def run_sandbox_diagnostics(
    build: Annotated[
        bool | None, typer.Option(help="Whether to build the container's image. Default: ask.")
    ] = None,
) -> None:
    """Try each sandbox, and say how to get those that do not hold."""
    from grader.sandbox.doctor import diagnose_backends

    def confirm_image_build(base_image: str) -> bool:
        prompt = (
            f"To try `container`, {base_image} and about 500 MB of packages may be downloaded. "
            "Go on?"
        )
        return sys.stdin.isatty() and typer.confirm(prompt) if build is None else build

    raise typer.Exit(not diagnose_backends(print, confirm_image_build))
