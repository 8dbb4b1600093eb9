"""Defines the commands that author an assignment: new, template, audit, release and schema."""

from pathlib import Path
from typing import Annotated

import typer

from grader.staff_cli.options import AssignmentOption, DataOption

app = typer.Typer()


@app.command("new")
def create_assignment(
    name: Annotated[Path, typer.Argument(help="The directory to make.")],
    original: Annotated[
        str | None, typer.Option("--from", help="An assignment to copy, such as hw1.")
    ] = None,
) -> None:
    """Start an assignment of your own, from a small one that works or as a copy."""
    from grader.authoring.starter import write_starter_assignment

    write_starter_assignment(name, original)
    print(f"Wrote {name}. Next: grader audit --assignment {name}")


@app.command("template")
def regenerate_template(assignment: AssignmentOption) -> None:
    """Remake the template's notebook and modules from handout.md."""
    from grader.assignment.handout import write_template
    from grader.assignment.paths import locate_assignment

    for file in write_template(locate_assignment(assignment)):
        print(f"Wrote {file}")


@app.command("audit")
def audit_assignment(
    assignment: AssignmentOption,
    data: DataOption = None,
    seeds: Annotated[int, typer.Option(min=1, help="How many secret seeds to try.")] = 5,
    mutants: Annotated[bool, typer.Option(help="Also try automatic mutations.")] = True,
) -> None:
    """Test a rubric against right and wrong solutions. Exits with 1 on a fault."""
    from grader.assignment.paths import locate_assignment
    from grader.authoring.audit import run_audit

    raise typer.Exit(bool(run_audit(locate_assignment(assignment), data, seeds, mutants, print)))


@app.command("release")
def release_assignment(
    assignment: AssignmentOption,
    out: Annotated[Path, typer.Option(help="A new directory; with --gradescope, a zip file.")],
    data: DataOption = None,
    gradescope: Annotated[
        bool, typer.Option("--gradescope", help="Write an autograder zip. It is secret.")
    ] = False,
    python: Annotated[
        Path | None,
        typer.Option(help="The Python that you will grade with, whose versions are pinned."),
    ] = None,
) -> None:
    """Write the students' kit, after checking that it gives nothing away."""
    from grader.assignment.paths import locate_assignment
    from grader.authoring.release.gradescope_zip import write_autograder
    from grader.authoring.release.kit import write_kit
    from grader.execution.launch.environment import PythonEnvironment

    print(
        (write_autograder if gradescope else write_kit)(
            locate_assignment(assignment), data, out, PythonEnvironment.from_path(python)
        )
    )


@app.command("schema")
def print_rubric_schema() -> None:
    """Print the JSON Schema of rubric.toml, for editors."""
    from grader.assignment.rubric import generate_json_schema

    print(generate_json_schema(), end="")
