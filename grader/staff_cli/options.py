"""Defines the Typer options and arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

AssignmentOption = Annotated[
    str, typer.Option("--assignment", help="A bundled name such as hw1, or the path of your own.")
]
DataOption = Annotated[
    Path | None,
    typer.Option(
        "--data",
        help="A directory with the data files. Default: generate them, if the rubric allows.",
    ),
]
PythonOption = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", help="The Python that runs students' code, or `own` for the grader's."
    ),
]
ResultsArgument = Annotated[Path, typer.Argument(help="The --out directory of `grader batch`.")]
EncodingOption = Annotated[
    str | None, typer.Option(help="Of a CSV that is not UTF-8 or UTF-16, such as cp1252 or gbk.")
]
