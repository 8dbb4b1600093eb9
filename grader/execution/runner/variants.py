"""Handles diagnosis requests: returns definition sources, and runs scripts on edited variants."""

import ast
import contextlib
import os
import sys
import textwrap
import types
from collections.abc import Iterator, Mapping
from typing import Any

from grader.execution.dependencies.bytecode import iter_used_globals
from grader.execution.line_limit import LineCountLimiter
from grader.execution.patching import patch_definition
from grader.execution.protocol import (
    MAX_SOURCE_COUNT,
    MAX_SOURCE_LENGTH,
    DefinitionSource,
    ExecuteResponse,
    ExecutionError,
    GetSourceResponse,
    RunVariantsRequest,
    VariantResponse,
)
from grader.execution.runner.loaded_module import LoadedModule
from grader.execution.runner.script_execution import ExecuteRequestHandler
from grader.execution.runner.submission import LoadedSubmission
from grader.execution.runner.value_tracing import ValueTracer
from grader.execution.script import Script
from grader.execution.syntax.statements import Statement

_SIDE_EFFECT_EVENT_PREFIXES = ("os.", "shutil.", "socket.", "subprocess.", "ctypes.", "webbrowser.")
_ALLOWED_AUDIT_EVENTS = (
    "os.chdir",
    "os.listdir",
    "os.scandir",
    "os.walk",
    "os.putenv",
    "os.unsetenv",
)


class VariantRequestHandler:
    def __init__(self, submission: LoadedSubmission) -> None:
        self._submission, self._workspace = submission, submission.workspace
        self._execution_context = submission.execution_context
        self._module_and_statement_by_key: dict[str, tuple[LoadedModule, Statement]] = {}
        self._is_variant_active = False

    def get_definition_sources(self, names: list[str]) -> GetSourceResponse:
        return GetSourceResponse(
            {name: list(self._iter_definition_sources(name))[:MAX_SOURCE_COUNT] for name in names}
        )

    def run_variants(
        self, request: RunVariantsRequest, execute_handler: ExecuteRequestHandler
    ) -> Iterator[VariantResponse]:
        """Yield the result of `request.script` on each variant. All share `request.timeout`."""
        if not self._module_and_statement_by_key:
            sys.addaudithook(self._deny_side_effects)
            self._module_and_statement_by_key = {
                statement.key: (module, statement)
                for module in self._workspace.list_started_modules()
                for statement in module.executed_statements
            }
        script, timer = Script.from_bytes(request.script), self._execution_context.timer
        deadline = timer.elapsed_seconds + request.timeout
        for source_by_key in request.variants:
            if (start_time := timer.elapsed_seconds) >= deadline:
                yield VariantResponse(ExecuteResponse(0, error=ExecutionError(limit="call")), 0, 0)
                continue
            limiter = LineCountLimiter(
                self._execution_context.cell_by_filename, request.max_line_count
            )
            tracer = ValueTracer() if request.should_trace_values else None
            response = execute_handler.run_script(
                script,
                deadline - start_time,
                0,
                self._apply_variant(source_by_key, limiter, tracer),
            )
            # Only reports use the printed output, and only that of the unedited code.
            response.output = "" if source_by_key else response.output
            yield VariantResponse(
                response,
                limiter.line_count,
                limiter.call_count,
                tracer.list_traces() if tracer else [],
            )

    def _iter_definition_sources(self, name: str) -> Iterator[DefinitionSource]:
        """Yield the source of the answer `name` and of each student definition that it uses."""
        try:
            answer = self._submission.resolve_name(name)
        except NameError:
            return
        modules = self._workspace.list_started_modules()
        module_by_statement = {}
        for used_name, namespace in [
            (name, {name: answer}),
            *iter_used_globals(answer, self._workspace.list_namespaces()),
        ]:
            for module in modules:
                is_bound = used_name in module.namespace and (
                    not namespace or module.namespace[used_name] is namespace.get(used_name)
                )
                if is_bound and (statement := _find_defining_statement(module, used_name)):
                    module_by_statement[statement] = module
        for statement, module in module_by_statement.items():
            first_line, last_line = statement.first_line, getattr(statement.node, "end_lineno", 0)
            source = textwrap.dedent("\n".join(statement.cell.lines[first_line - 1 : last_line]))
            module_aliases = {
                value.__name__: alias
                for alias, value in module.namespace.items()
                if isinstance(value, types.ModuleType) and value.__name__ in ("numpy", "math")
            }
            function_names = [
                function_name
                for executed_statement in module.executed_statements
                if executed_statement.parameter_names
                for function_name in executed_statement.defined_names
            ]
            location, [defined_name] = (
                statement.cell.get_location(first_line),
                statement.defined_names,
            )
            if len(source) <= MAX_SOURCE_LENGTH:
                yield DefinitionSource(
                    statement.key, defined_name, location, source, module_aliases, function_names
                )

    @contextlib.contextmanager
    def _apply_variant(
        self,
        source_by_key: Mapping[str, str],
        limiter: LineCountLimiter,
        tracer: ValueTracer | None,
    ) -> Iterator[LineCountLimiter]:
        """Patch in the definitions in `source_by_key` while the block runs, and yield `limiter`."""
        with contextlib.ExitStack() as stack:
            self._is_variant_active = True
            stack.callback(setattr, self, "_is_variant_active", False)
            for key, source in source_by_key.items():
                module, statement = self._module_and_statement_by_key[key]
                namespace, [name] = module.namespace, statement.defined_names
                line_offset = statement.first_line - 1
                tree = (
                    tracer.instrument_source(key, source, line_offset)
                    if tracer
                    else ast.parse("\n" * line_offset + source)
                )
                filename, bindings = self._workspace.get_code_filename(statement), dict[str, Any]()
                exec(module.compiler.compile_statements(tree.body, filename), namespace, bindings)
                stack.enter_context(
                    patch_definition(
                        self._workspace.list_namespaces(), name, namespace[name], bindings[name]
                    )
                )
            yield limiter

    def _deny_side_effects(self, event: str, arguments: tuple[Any, ...]) -> None:
        """Raise PermissionError if a variant triggers an audit `event` that has side effects.

        Variants are generated code, and the precheck runs them without a sandbox.
        """
        if self._is_variant_active and (
            (event.startswith(_SIDE_EFFECT_EVENT_PREFIXES) and event not in _ALLOWED_AUDIT_EVENTS)
            or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
        ):
            raise PermissionError("altered code may only read and compute")


def _find_defining_statement(module: LoadedModule, name: str) -> Statement | None:
    """Return the definition, constant assignment or lambda assignment that last set `name`.

    Return None if `name` got its value in `module` in another way.
    """
    statements = [
        statement for statement in module.executed_statements if statement.defined_names == {name}
    ]
    if callable(module.namespace[name]):
        return next(
            (statement for statement in reversed(statements) if statement.is_definition), None
        )
    last_statement = next(reversed(statements), None)
    nodes = (
        ast.walk(last_statement.node)
        if last_statement and isinstance(last_statement.node, ast.Assign)
        else ()
    )
    has_lambda = any(isinstance(node, ast.Lambda) for node in nodes)
    return last_statement if last_statement and (last_statement.is_constant or has_lambda) else None
