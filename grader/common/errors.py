"""UserError, the only exception intended for users, and the message for file system errors."""

DISK_ERROR_HINT = (
    "If the disk is full, free some space. If it is read-only, copy the whole directory to one that "
    "is not. If another program has the file open, close it. Then repeat the command: nothing that "
    "was saved earlier is lost."
)


class UserError(Exception):
    """An error that the user can fix. The CLI prints its message without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython displays instead of a traceback."""
        return [str(self)]


def format_os_error(error: OSError) -> str:
    return f"Cannot use {error.filename or 'a file'}: {error.strerror or error}. {DISK_ERROR_HINT}"
