"""Defines CodeRestrictions, which is sent with a script, and Violation."""

from collections.abc import Sequence
from typing import NamedTuple

POSSIBLE_VIOLATION = "possible"  # The `kind` of a violation that only staff can confirm.


class CodeRestrictions(NamedTuple):
    forbid_calls: Sequence[str] = ()
    forbid_imports: Sequence[str] = ()
    forbid_loops: bool = False
    forbid_files: Sequence[str] = ()
    require_calls: Sequence[str] = ()


class Violation(NamedTuple):
    message: str
    filename: str
    line: int
    kind: str = ""
