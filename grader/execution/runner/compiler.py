"""Compiles a file's statements one at a time, with the semantics of compiling the whole file."""

import __future__

import ast
import builtins
import copy
import sys
from collections import ChainMap
from types import CodeType
from typing import Any

_FUTURE_ANNOTATIONS_FLAG = __future__.annotations.compiler_flag
_HOOK_NAME = "__evaluate_annotation__"


class StatementCompiler:
    """A compiler that applies `from __future__ import annotations` to all later statements.

    Without that import, an annotation evaluates to an object, which `dataclasses` and pydantic
    read. Python 3.14 and later evaluate annotations lazily. Earlier versions evaluate them eagerly,
    so on those an annotation that raises is replaced by its source text. A missing library or a
    forward reference in an annotation therefore does not make the statement fail.
    """

    def __init__(self) -> None:
        self._compiler_flags = 0

    def compile_statements(self, statements: list[ast.stmt], filename: str) -> CodeType:
        tree = self.prepare_tree(statements)
        code: CodeType = compile(tree, filename, "exec", self._compiler_flags, dont_inherit=True)
        return code

    def prepare_tree(self, statements: list[ast.stmt]) -> ast.Module:
        """Return the module to compile for `statements`, and record their `__future__` import."""
        match statements:
            case [ast.ImportFrom(module="__future__", names=aliases)]:
                if any(alias.name == "annotations" for alias in aliases):
                    self._compiler_flags |= _FUTURE_ANNOTATIONS_FLAG
        tree = ast.Module(statements, [])
        return (
            _wrap_annotations(tree)
            if sys.version_info < (3, 14) and not self._compiler_flags
            else tree
        )


def _wrap_annotations(tree: ast.Module) -> ast.Module:
    """Return `tree`, or a copy in which each annotation is a call to `_evaluate_annotation`."""
    if not _find_annotations(tree):
        return tree
    setattr(builtins, _HOOK_NAME, _evaluate_annotation)
    tree = copy.deepcopy(tree)
    for node, field in _find_annotations(tree):
        annotation = getattr(node, field)
        call = ast.Call(
            ast.Name(_HOOK_NAME, ast.Load()), [ast.Constant(ast.unparse(annotation))], []
        )
        setattr(node, field, ast.fix_missing_locations(ast.copy_location(call, annotation)))
    return tree


def _find_annotations(tree: ast.Module) -> list[tuple[ast.AST, str]]:
    """Return each node in `tree` that has an annotation, with the name of the annotation field."""
    return [
        (node, field)
        for node in ast.walk(tree)
        for field in ("annotation", "returns")
        if getattr(node, field, None)
    ]


def _evaluate_annotation(source: str) -> Any:
    """Evaluate `source` in the caller's scope. Return `source` itself if the evaluation raises."""
    frame = sys._getframe(1)
    scopes = [frame.f_locals]
    # A class body can also read the locals of the enclosing function.
    while "__qualname__" in frame.f_locals and frame.f_back:
        frame = frame.f_back
        scopes.append(frame.f_locals)
    try:
        return eval(source, frame.f_globals, ChainMap(*scopes))
    except Exception:
        return source
