"""Executes scripts in this process, without a sandbox.

Use it only on the user's own code: an author's, or a student's during debugging.
"""

import linecache
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np

from grader.common.sources import CodeCell
from grader.execution.dependencies.bytecode import find_method_dependencies, find_used_names
from grader.execution.interpreter import ScriptInterpreter
from grader.execution.protocol import ExecutionError
from grader.execution.proxy.callbacks import CallbackHandler
from grader.execution.script import ExecutionResult, Script, ScriptExecutor, split_qualified_name
from grader.values.serialization import decode, encode


class InProcessExecutor(ScriptExecutor):
    """Executes scripts on the definitions in `namespace`.

    `overlay` takes precedence for a script's steps, but not for the functions in `namespace`.
    """

    def __init__(self, namespace: dict[str, Any], overlay: Mapping[str, Any] | None = None) -> None:
        self.namespace, self._overlay = namespace, overlay or {}

    def resolve_name(self, name: str) -> Any:
        if name not in self._overlay and name not in self.namespace:
            raise NameError(f"name {name!r} is not defined")
        return self._overlay[name] if name in self._overlay else self.namespace[name]

    def list_namespaces(self) -> Sequence[dict[str, Any]]:
        return [self.namespace]

    def is_monitored_frame(self, frame: FrameType) -> bool:
        return frame.f_globals is self.namespace or any(
            frame.f_globals is getattr(value, "__globals__", None)
            for value in self._overlay.values()
        )

    def get_source(self, filename: str) -> CodeCell:
        linecache.checkcache(filename)
        return CodeCell(filename, None, "".join(linecache.getlines(filename)))

    def get_file_provenance(self, namespace: dict[str, Any], name: str) -> Mapping[str, bool]:
        return {}

    def list_dependencies(self, name: str) -> Sequence[str]:
        global_name, method_name = split_qualified_name(name)
        definition = self.namespace.get(global_name)
        methods = [
            f"{global_name}.{callee}"
            for callee in find_method_dependencies(definition).get(method_name, [])
        ]
        return sorted(find_used_names(definition, self.list_namespaces()) - {global_name}) + methods

    def execute_script(self, script: Script, timeout: float = 0) -> ExecutionResult:
        """Execute `script`, ignoring `timeout`.

        The value is encoded and decoded, so that it has the same form as a value from a runner.
        """
        callback_handler = CallbackHandler(script)
        interpreter = ScriptInterpreter(script, self, callback_handler.handle_request)
        try:
            with np.errstate(all="ignore"):
                result = interpreter.run_script()
            execution = ExecutionResult(
                decode(encode(result.value)),
                None,
                result.mutated_argument_indices,
                result.aliased_argument_indices,
                violation=result.violation and ExecutionError(message=result.violation.message),
            )
        except Exception as error:
            class_names = [cls.__name__ for cls in type(error).__mro__]
            execution = ExecutionResult(
                error=ExecutionError(
                    class_names[0],
                    str(error),
                    base_class_names=class_names,
                    step_number=interpreter.step_number,
                )
            )
        return callback_handler.attach_call_log(execution)
