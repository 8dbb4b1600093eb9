"""Records the exceptions that student code catches.

A caught exception may be the only evidence of a missing package.
"""

import ast
import builtins
import copy
import sys

from grader.execution.protocol import ExecutionError

_HOOK_NAME = "__note_caught__"
_MAX_ERROR_COUNT = 5


class CaughtExceptionRecorder:
    """Collects import, attribute, name and OS errors from instrumented `except` blocks."""

    def __init__(self) -> None:
        self._error_by_message: dict[str, ExecutionError] = {}
        setattr(builtins, _HOOK_NAME, self._record_exception)

    def drain_errors(self) -> list[ExecutionError]:
        """Return the errors recorded since the previous call, and clear them."""
        error_by_message, self._error_by_message = self._error_by_message, {}
        return list(error_by_message.values())

    def _record_exception(self) -> None:
        error = sys.exception()
        is_lookup = type(error) in (ImportError, ModuleNotFoundError, AttributeError, NameError)
        is_os_error = isinstance(error, OSError) and not isinstance(error, FileExistsError)
        if (is_lookup or is_os_error) and len(self._error_by_message) < _MAX_ERROR_COUNT:
            class_names = [cls.__name__ for cls in type(error).__mro__]
            self._error_by_message[str(error)] = ExecutionError(
                class_names[0], str(error)[:300], base_class_names=class_names
            )


def instrument_except_handlers(statement: ast.stmt) -> ast.stmt:
    """Return a copy of `statement` in which each `except` block first records its exception."""
    statement = copy.deepcopy(statement)
    for handler in [node for node in ast.walk(statement) if isinstance(node, ast.ExceptHandler)]:
        hook_call = ast.Expr(ast.Call(ast.Name(_HOOK_NAME, ast.Load()), [], []))
        handler.body.insert(0, ast.fix_missing_locations(ast.copy_location(hook_call, handler)))
    return statement
