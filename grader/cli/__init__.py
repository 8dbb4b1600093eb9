"""The entry point of `grader`. Commands import their modules lazily, to reduce startup time."""

import atexit
import gc
import os
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from grader.cli import student
from grader.common.errors import UserError, format_os_error


def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=student.print_version, help="Name the version, and any kit here."
        ),
    ] = False,
) -> None:
    """An autograder for mathematical machine-learning homework."""


def main() -> None:
    # The matrices are small, so parallel jobs use the cores better than BLAS threads do.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    # Garbage collection of the imported objects would take a tenth of a short command's run time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_declare_global_options)

    if find_spec("grader.staff_cli"):  # A kit does not include the staff packages.
        from grader.staff_cli import authoring, decisions, grading

        app.add_typer(grading.app)
        app.add_typer(decisions.app)
        app.add_typer(authoring.app)
    app.add_typer(student.app)
    try:
        app(prog_name="grader")
    except (UserError, OSError) as error:
        from grader.reports.plain import sanitize_log_text

        message = format_os_error(error) if isinstance(error, OSError) else str(error)
        print(sanitize_log_text(message), file=sys.stderr)
        sys.exit(2)
