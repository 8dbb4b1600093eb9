"""Monitors one script's execution, and reports the first violation of its CodeRestrictions."""

import ast
import contextlib
import dis
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType
from typing import Any, Protocol

import numpy as np

from grader.common.sources import CodeCell
from grader.execution.file_audit import audit_opened_files
from grader.execution.restrictions import events
from grader.execution.restrictions.call_targets import CallMatcher
from grader.execution.restrictions.rules import POSSIBLE_VIOLATION, CodeRestrictions, Violation
from grader.execution.restrictions.syntax_index import (
    SyntaxIndex,
    evaluate_name,
    get_syntax_index,
    has_fixed_length,
)

# Each of these functions calls its first argument once for every item.
_LOOP_FUNCTIONS = ("map", "filter", "itertools.starmap")
# These functions also make one call per item, but handouts differ on whether they are loops.
_POSSIBLE_LOOP_FUNCTIONS = (
    *("functools.reduce", "itertools.accumulate"),
    *("numpy.apply_along_axis", "numpy.vectorize.__call__"),
    *("pandas.DataFrame.apply", "pandas.DataFrame.map", "pandas.Series.apply"),
    *("pandas.Series.map", "concurrent.futures._base.Executor.map"),
)
# These modules run unmonitored code: in another process, or from the source text of a magic.
_UNMONITORED_MODULES = (
    *("multiprocessing.pool", "multiprocessing.process"),
    *("concurrent.futures.process", "IPython.core.interactiveshell"),
)
# These functions call the method that a string names, as in `table.agg("mean")`.
_STRING_DISPATCH_FUNCTIONS = ("agg", "aggregate", "apply", "transform", "methodcaller")
_NOT_ALLOWED_SUFFIX = "which is not allowed here"


class MonitoredCode(Protocol):
    def is_monitored_frame(self, frame: FrameType) -> bool: ...

    def get_source(self, filename: str) -> CodeCell:
        """Return the source that was compiled as `filename`, the file of a monitored frame."""

    def get_file_provenance(self, namespace: dict[str, Any], name: str) -> Mapping[str, bool]:
        """Return the files from which the global `name` may have been derived during loading.

        Each file maps to whether the derivation is certain.
        """


class RestrictionMonitor:
    def __init__(self, restrictions: CodeRestrictions, monitored_code: MonitoredCode) -> None:
        self._restrictions, self._monitored_code = restrictions, monitored_code
        self._restricted_call_matcher = CallMatcher(
            [*restrictions.forbid_calls, *restrictions.require_calls]
        )
        self._loop_function_matcher = CallMatcher([*_LOOP_FUNCTIONS, *_POSSIBLE_LOOP_FUNCTIONS])
        self._violations_by_kind: dict[str, Violation] = {}
        # The key is the id, since distinct code objects can compare equal.
        self._entered_code_by_id: dict[int, CodeType] = {}
        self._inspected_call_sites: set[tuple[int, int]] = set()
        self._called_names: set[str] = set()
        self._passed_names: set[str] = set()  # Functions passed to a library, which may call them.
        self._has_unmonitored_code = False

    @contextlib.contextmanager
    def monitor_execution(self) -> Iterator[None]:
        with audit_opened_files(self._check_opened_file), events.subscribe_listener(self):
            yield
            if not events.is_monitoring_active():
                self._record_violation_at_entry("It switches off the monitoring of its calls.")

    def get_violation(self, has_reference_helpers: bool) -> Violation | None:
        """Return the first certain violation, or else the first possible violation.

        With `has_reference_helpers`, required calls are not checked, since a required call may be
        in a student's helper that was replaced.
        """
        for name in () if has_reference_helpers else self._restrictions.require_calls:
            if name in self._called_names:
                continue
            if name in self._passed_names or self._has_unmonitored_code:
                self._record_violation_at_entry(
                    f"It may never call `{name}`, which it has to use.", POSSIBLE_VIOLATION
                )
            else:
                self._record_violation_at_entry(f"It never calls `{name}`, which it has to use.")
        if self._has_unmonitored_code:
            self._record_violation_at_entry(
                "It runs code in another process or from text, which cannot be monitored.",
                POSSIBLE_VIOLATION,
            )
        return self._violations_by_kind.get("") or self._violations_by_kind.get(POSSIBLE_VIOLATION)

    def handle_frame_entry(self, frame: FrameType) -> None:
        if self._monitored_code.is_monitored_frame(frame):
            if id(frame.f_code) not in self._entered_code_by_id:
                self._entered_code_by_id[id(frame.f_code)] = frame.f_code
                events.enable_call_events(frame.f_code)
                self._check_entered_code(frame)
        elif (caller := frame.f_back) and self._monitored_code.is_monitored_frame(caller):
            module_name = frame.f_globals.get("__name__")
            self._has_unmonitored_code |= module_name in _UNMONITORED_MODULES
            self._check_module(module_name, caller.f_code, caller.f_lineno)
            self._record_calls(self._restricted_call_matcher.match_frame(frame), caller)
            for name in self._loop_function_matcher.match_frame(frame):
                self._check_loop_function(name, None, caller)

    def handle_call(self, frame: FrameType, offset: int, callee: Any, first_argument: Any) -> None:
        if not self._monitored_code.is_monitored_frame(frame):
            return
        self._record_calls(self._restricted_call_matcher.match_call(callee, first_argument), frame)
        self._has_unmonitored_code |= callee is exec or callee is eval
        if isinstance(callee, np.ufunc) and callee.__name__.endswith("(vectorized)"):
            self._check_loop_function("numpy.frompyfunc", None, frame)
        if self._restrictions.forbid_imports:
            self._check_module(getattr(callee, "__module__", None), frame.f_code, frame.f_lineno)
        if loop_functions := self._loop_function_matcher.match_call(callee, first_argument):
            self._record_calls(self._restricted_call_matcher.match_call(first_argument), frame)
        if (call_site := (id(frame.f_code), offset)) not in self._inspected_call_sites:
            self._inspected_call_sites.add(call_site)
            call = self._get_syntax_index(frame).find_call(frame.f_code, offset)
            for name in loop_functions:
                self._check_loop_function(name, call, frame)
            if call and getattr(callee, "__globals__", None) is not frame.f_globals:
                self._check_passed_functions(call, frame)

    def _check_entered_code(self, frame: FrameType) -> None:
        code, caller = frame.f_code, frame.f_back
        self._check_globals_and_imports(frame)
        if self._restrictions.forbid_loops:
            for line, is_fixed_length in self._get_syntax_index(frame).find_loops(code):
                if is_fixed_length:
                    self._record_violation(
                        "It has a loop, though not over the samples.",
                        code,
                        line,
                        POSSIBLE_VIOLATION,
                    )
                else:
                    self._record_violation(f"It has a loop, {_NOT_ALLOWED_SUFFIX}.", code, line)
        # From Python 3.14, a call such as `any(x for x in xs)` is inlined and emits no event.
        if (
            code.co_name == "<genexpr>"
            and caller
            and self._monitored_code.is_monitored_frame(caller)
        ):
            call = self._get_syntax_index(frame).find_consuming_call(code)
            callee = evaluate_name(call.func, caller) if call else None
            self._record_calls(self._restricted_call_matcher.match_call(callee), caller)

    def _record_calls(self, names: list[str], frame: FrameType) -> None:
        self._called_names.update(names)
        for name in names:
            if name in self._restrictions.forbid_calls:
                self._record_violation(
                    f"It calls `{name}`, {_NOT_ALLOWED_SUFFIX}.", frame.f_code, frame.f_lineno
                )

    def _check_passed_functions(self, call: ast.Call, frame: FrameType) -> None:
        """Record each restricted function that `call` passes, as in `max(rows, key=sum)`."""
        for argument in *call.args, *(keyword.value for keyword in call.keywords):
            for name in self._find_passed_names(call, argument, frame):
                self._passed_names.add(name)
                if name in self._restrictions.forbid_calls:
                    self._record_violation(
                        f"It may call `{name}` through another function, {_NOT_ALLOWED_SUFFIX}.",
                        frame.f_code,
                        frame.f_lineno,
                        POSSIBLE_VIOLATION,
                    )

    def _find_passed_names(self, call: ast.Call, argument: ast.expr, frame: FrameType) -> list[str]:
        match call.func, argument:
            case ast.Attribute(attr=callee) | ast.Name(id=callee), ast.Constant(value=str(method)):
                names = *self._restrictions.forbid_calls, *self._restrictions.require_calls
                is_dispatch = callee in _STRING_DISPATCH_FUNCTIONS
                return [name for name in names if is_dispatch and name.endswith(f".{method}")]
        value = evaluate_name(argument, frame)
        return [] if inspect.isclass(value) else self._restricted_call_matcher.match_call(value)

    def _check_loop_function(self, name: str, call: ast.Call | None, frame: FrameType) -> None:
        iterables = call.args[1:] if call else []
        if not self._restrictions.forbid_loops or any(map(has_fixed_length, iterables)):
            return
        # A tuple more often holds a function's arguments than data samples.
        has_tuple = any(isinstance(evaluate_name(node, frame), tuple) for node in iterables)
        if name in _LOOP_FUNCTIONS and not has_tuple:
            message, kind = f"It loops with `{name}`, {_NOT_ALLOWED_SUFFIX}.", ""
        else:
            function = name.removesuffix(".__call__")
            message, kind = f"It uses `{function}`, which may count as a loop.", POSSIBLE_VIOLATION
        self._record_violation(message, frame.f_code, frame.f_lineno, kind)

    def _check_module(self, module_name: object, code: CodeType, line: int) -> None:
        for name in self._restrictions.forbid_imports:
            if f"{module_name}.".startswith(f"{name}."):
                self._record_violation(f"It uses `{name}`, {_NOT_ALLOWED_SUFFIX}.", code, line)

    def _check_opened_file(self, file: str) -> None:
        frame = sys._getframe() if file in self._restrictions.forbid_files else None
        while frame and not self._monitored_code.is_monitored_frame(frame):
            frame = frame.f_back
        if frame:
            self._record_violation(
                f"It reads `{file}`, {_NOT_ALLOWED_SUFFIX}.", frame.f_code, frame.f_lineno
            )

    def _check_global(
        self, namespace: dict[str, Any], name: str, code: CodeType, line: int
    ) -> None:
        """Record a violation if the global `name` may derive from a forbidden file."""
        for file, is_certain in self._monitored_code.get_file_provenance(namespace, name).items():
            if file in self._restrictions.forbid_files:
                verb = "comes" if is_certain else "may hold something"
                message = f"It uses `{name}`, which {verb} from `{file}`. That is not allowed here."
                self._record_violation(
                    message, code, line, "" if is_certain else POSSIBLE_VIOLATION
                )

    def _check_globals_and_imports(self, frame: FrameType) -> None:
        """Check the imports and global reads in the bytecode of `frame`, which emit no events."""
        code, value = frame.f_code, None
        top_level_name = code.co_qualname.partition(".")[0]
        self._check_global(frame.f_globals, top_level_name, code, code.co_firstlineno)
        for instruction in dis.get_instructions(code):
            name, positions = instruction.argval, instruction.positions
            line = (positions and positions.lineno) or code.co_firstlineno
            if instruction.opname == "IMPORT_NAME":
                self._check_module(name, code, line)
            if instruction.opname == "LOAD_GLOBAL":
                self._check_global(frame.f_globals, name, code, line)
                value = frame.f_globals.get(name, frame.f_builtins.get(name))
            elif instruction.opname == "LOAD_ATTR" and inspect.ismodule(value):
                self._check_global(vars(value), name, code, line)
                value = vars(value).get(name)
            else:
                value = None
            if inspect.ismodule(value):
                self._check_module(value.__name__, code, line)
            elif callable(value):
                self._check_module(getattr(value, "__module__", None), code, line)

    def _get_syntax_index(self, frame: FrameType) -> SyntaxIndex:
        return get_syntax_index(self._monitored_code.get_source(frame.f_code.co_filename))

    def _record_violation_at_entry(self, message: str, kind: str = "") -> None:
        """Record a violation at the first line of the first monitored code object that ran."""
        code = next(iter(self._entered_code_by_id.values()), None)
        location = (code.co_filename, code.co_firstlineno) if code else ("", 0)
        self._violations_by_kind.setdefault(kind, Violation(message, *location, kind))

    def _record_violation(self, message: str, code: CodeType, line: int, kind: str = "") -> None:
        self._violations_by_kind.setdefault(kind, Violation(message, code.co_filename, line, kind))
