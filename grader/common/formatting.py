"""Formatting functions that several user-facing messages share."""

from collections.abc import Sequence


def format_name_list(names: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` of `names` with commas, and append the number omitted."""
    suffix = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_internal_error(error: BaseException) -> str:
    """Return a message that names only the class of `error`, whose text may quote the reference."""
    return f"The grader failed ({type(error).__name__}). This is not your fault."
