"""The commands for students: `check`, `pack`, `debug` and `update`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from grader import __version__
from grader.common.errors import UserError

app = typer.Typer()

TargetsArgument = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[WHAT]...",
        help="A function, a part, a file or a directory. Default: all your work.",
    ),
]


def print_version(is_requested: bool) -> None:
    if is_requested:
        from grader.kit.folder import find_kit

        print(f"grader {__version__}")
        with contextlib.suppress(UserError):
            print(f"Kit: {find_kit().display_name}")
        raise typer.Exit


@app.command("check")
def run_check_command(
    what: TargetsArgument = None,
    part: Annotated[str | None, typer.Option(help="Check only this part.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="For the page and junit.xml. Default: grader-report.")
    ] = None,
    kit: Annotated[
        Path | None, typer.Option(help="The directory that holds grader_kit. Default: the nearest.")
    ] = None,
) -> None:
    """Run a kit's public checks on your own work. Exits with 0 if all pass, and 1 if not."""
    from grader.kit.command import run_precheck_command
    from grader.kit.selection import parse_precheck_request

    raise typer.Exit(not run_precheck_command(parse_precheck_request(what or [], part, kit), out))


@app.command("pack")
def run_pack_command(
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.zip", help="Default: the assignment's name.")
    ] = None,
    add: Annotated[
        list[Path] | None, typer.Option(help="A further file or directory of yours to hand in.")
    ] = None,
) -> None:
    """Write the zip to hand in, and check it. Exits with 1 if anything is still to do."""
    from grader.kit.folder import find_kit
    from grader.kit.packing import pack_submission

    pack_result = pack_submission(find_kit(), out, add or [])
    print(pack_result.text)
    raise typer.Exit(not pack_result.is_complete)


@app.command("debug")
def run_debug_command(what: TargetsArgument = None) -> None:
    """Stop inside your function, on an input that it gets wrong."""
    from grader.kit.debugging import DebugSession
    from grader.kit.hand_in import gather
    from grader.kit.selection import parse_precheck_request

    request = parse_precheck_request(what or [])
    debug_session = DebugSession(
        request.kit, gather(request.kit, request.path).files, request.check_ids
    )
    with debug_session.load_submission() as submission:
        debug_session.run_debugger(submission)


@app.command("update")
def run_update_command(
    new: Annotated[Path, typer.Argument(help="The newer kit's directory, or a zip of it.")],
) -> None:
    """Take a newer kit into this directory. Your own work stays as it is."""
    from grader.kit.folder import find_kit
    from grader.kit.updating import update_kit

    for line in update_kit(find_kit(), new):
        print(line, flush=True)
