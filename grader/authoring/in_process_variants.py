"""Runs edited versions of a known mistake or a mutant, for the audit's repair search.

The variants derive from the author's trusted code, so they run in this process. They are limited
by executed lines instead of elapsed time, so the search is deterministic.
"""

import ast
import contextlib
import inspect
import io
import sys
import textwrap
import types
from dataclasses import dataclass, replace
from typing import Any

from grader.assignment.mistakes import KnownMistake
from grader.assignment.oracle import ReferenceSolution
from grader.common.sources import SourceLocation
from grader.execution.line_limit import LineCountLimiter, LineLimitExceededError
from grader.execution.patching import patch_definition
from grader.execution.protocol import (
    DefinitionSource,
    ExecuteResponse,
    ExecutionError,
    RunVariantsRequest,
    VariantResponse,
)
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.execution.runner.value_tracing import ValueTracer
from grader.execution.script import ExecutionResult, Script

_VARIANT_FILENAME = "<edited definition>"


@dataclass(frozen=True)
class EditableDefinition:
    """One top-level definition, whose variants replace their counterpart in `reference`."""

    reference: ReferenceSolution
    definition_source: DefinitionSource
    namespace: dict[str, Any]  # the globals of the definition
    mistake: KnownMistake | None = None  # None for a mutant

    def run_variants(
        self, script: Script, request: RunVariantsRequest
    ) -> list[tuple[ExecutionResult, VariantResponse]]:
        with contextlib.redirect_stdout(io.StringIO()):
            return [
                self._run_variant(script, variant[self.definition_source.key], request)
                for variant in request.variants
            ]

    def _run_variant(
        self, script: Script, source: str, request: RunVariantsRequest
    ) -> tuple[ExecutionResult, VariantResponse]:
        """Execute `script` on the reference, with the definition replaced by `source`."""
        filenames = {
            _VARIANT_FILENAME,
            self.reference.code.co_filename,
            self.namespace.get("__file__", ""),
        }
        limiter = LineCountLimiter(filenames, request.max_line_count)
        namespace = self.reference.namespace
        tracer = ValueTracer() if request.should_trace_values else None
        try:
            tree = (
                tracer.instrument_source(self.definition_source.key, source, 0)
                if tracer
                else ast.parse(source)
            )
            name, value = self._execute_definition(tree)
            with patch_definition([namespace], name, namespace[name], value), limiter:
                execution = InProcessExecutor(namespace).execute_script(script)
        except LineLimitExceededError:
            execution = ExecutionResult(
                error=ExecutionError(limit="work", frames=[self.definition_source.location])
            )
        except (Exception, SystemExit) as error:
            execution = ExecutionResult(error=ExecutionError(type(error).__name__, str(error)))
        # The call count is reported as 0, since it depends on what earlier tasks imported.
        return execution, VariantResponse(
            ExecuteResponse(0), limiter.line_count, 0, tracer.list_traces() if tracer else []
        )

    def _execute_definition(self, tree: ast.Module) -> tuple[str, Any]:
        """Execute `tree`, and return the reference's top-level name with its replacement."""
        local_namespace: dict[str, Any] = {}
        exec(compile(tree, _VARIANT_FILENAME, "exec"), self.namespace, local_namespace)
        value = local_namespace[self.definition_source.name]
        if self.mistake is None:
            return self.definition_source.name, value
        edited_mistake = replace(self.mistake, implementation=value)
        return edited_mistake.build_namespace_patch(self.reference.namespace).popitem()


def load_mutant(reference: ReferenceSolution, name: str, source: str) -> EditableDefinition:
    """Return an EditableDefinition of `source`, the mutated definition of the top-level `name`."""
    return EditableDefinition(
        reference, _create_definition_source(name, source, reference.namespace), reference.namespace
    )


def load_mistake(reference: ReferenceSolution, mistake: KnownMistake) -> EditableDefinition | None:
    """Return an EditableDefinition of `mistake`, or None if it has no readable `def` or `class`."""
    implementation = inspect.unwrap(mistake.implementation)
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(implementation))).body[0]
        namespace = dict(vars(sys.modules[implementation.__module__]))
    except OSError, TypeError, SyntaxError, KeyError:
        return None
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        return None
    if inspect.isfunction(implementation):
        namespace |= inspect.getclosurevars(implementation).nonlocals
    del node.decorator_list[:1]  # The outermost decorator is `@mistake`.
    if ast.get_docstring(node) and len(node.body) > 1:
        del node.body[0]
    definition_source = _create_definition_source(node.name, ast.unparse(node), namespace)
    return EditableDefinition(reference, definition_source, namespace, mistake)


def _create_definition_source(
    name: str, source: str, namespace: dict[str, Any]
) -> DefinitionSource:
    alias_by_module = {
        value.__name__: alias
        for alias, value in namespace.items()
        if isinstance(value, types.ModuleType) and value.__name__ in ("numpy", "math")
    }
    function_names = [alias for alias, value in namespace.items() if inspect.isfunction(value)]
    location = SourceLocation(_VARIANT_FILENAME, line=1)
    return DefinitionSource(name, name, location, source, alias_by_module, function_names)
