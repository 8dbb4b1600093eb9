"""Replaces the placeholder RESULTS in suggested commands, so that staff can paste them."""

import contextlib
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from grader.common.errors import UserError

if TYPE_CHECKING:
    from grader.gradebook.store import ResultsStore


def substitute_results_path(text: str, results_path: Path) -> str:
    """Return `text` with each RESULTS placeholder replaced by the shell-quoted `results_path`."""
    return re.sub(r"(?<= )RESULTS(?=[ `])", lambda _: shlex.quote(str(results_path)), text)


def create_notice_printer(results_path: Path, indent: str = "") -> Callable[[str], None]:
    """Return a function that prints a notice as one line, with `results_path` substituted.

    The line is sanitized, because a notice may contain a student's text.
    """
    from grader.reports.plain import format_single_line, sanitize_log_text

    return lambda notice: print(
        indent
        + sanitize_log_text(substitute_results_path(format_single_line(notice), results_path)),
        flush=True,
    )


@contextlib.contextmanager
def substitute_path_in_errors(results_path: Path) -> Iterator[None]:
    """Replace RESULTS by `results_path` in the message of a UserError raised in the context."""
    try:
        yield
    except UserError as error:
        raise UserError(substitute_results_path(str(error), results_path)) from None


@contextlib.contextmanager
def open_results_store(results_path: Path) -> Iterator[ResultsStore]:
    """Open the store at `results_path`, and substitute that path in its notices and errors."""
    from grader.gradebook.store import ResultsStore

    with substitute_path_in_errors(results_path):
        yield ResultsStore(results_path, create_notice_printer(results_path))
