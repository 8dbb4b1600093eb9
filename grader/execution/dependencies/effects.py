"""Static analysis of the globals that one statement reads and modifies."""

import __future__

import ast
import functools
from collections.abc import Iterator

from grader.execution.dependencies.bytecode import list_loaded_names, walk_code_objects
from grader.execution.syntax.statements import Statement

# LOAD_FROM_DICT_OR_GLOBALS loads a name for an annotation in a class.
_GLOBAL_LOAD_OPNAMES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")


@functools.lru_cache(maxsize=4096)
def find_global_reads(statement: Statement) -> frozenset[str]:
    """Return the globals that `statement` reads, including in the bodies of its functions.

    The statement is compiled, so that a parameter `X` is not mistaken for a global `X`.
    """
    if isinstance(statement.node, SyntaxError):
        return frozenset()
    # Annotations count only in a class, where `dataclasses` and pydantic evaluate them.
    has_class = any(isinstance(node, ast.ClassDef) for node in statement.nodes)
    flags = 0 if has_class else __future__.annotations.compiler_flag
    try:
        module_code = compile(
            ast.Module([statement.node], []),
            "",
            "exec",
            flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT,
            dont_inherit=True,
        )
    except SyntaxError:
        return frozenset()
    return frozenset(
        name
        for code in walk_code_objects(module_code)
        for name in list_loaded_names(code, *_GLOBAL_LOAD_OPNAMES)
    )


def find_immediate_reads(statement: Statement) -> set[str]:
    """Return the names that `statement` reads outside function bodies, which run only later."""
    read_names: set[str] = set()
    pending: list[ast.AST] = statement.nodes[:1]
    while pending:
        match node := pending.pop():
            case ast.Name(id=name, ctx=ast.Load()) | ast.AugAssign(target=ast.Name(id=name)):
                read_names.add(name)
        pending += [node.args] if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node)
    return read_names


def find_assigned_names(statement: Statement) -> frozenset[str]:
    """Return the names that `statement` binds, or assigns an item of as in `answers["a"] = 1`."""
    match statement.node:
        case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))]):
            return frozenset([name])
    return statement.bound_names


def iter_possible_mutations(statement: Statement) -> Iterator[tuple[str, str]]:
    """Yield each global that `statement` may mutate, with the source of the mutating expression.

    Examples of the source are `answers['a']` and `answers.update(b=2)`. For a function definition,
    yield what a call would mutate. A name that is declared `global` has an empty source.
    """
    for node in statement.nodes:
        match node:
            case ast.Global(names=names):
                yield from ((name, "") for name in names)
            case (
                ast.Subscript(value=target, ctx=ast.Store() | ast.Del())
                | ast.Attribute(value=target, ctx=ast.Store() | ast.Del())
                | ast.Expr(ast.Call(ast.Attribute(value=target)))
            ):
                while isinstance(target, ast.Subscript | ast.Attribute):
                    target = target.value
                if isinstance(target, ast.Name) and target.id in find_global_reads(statement):
                    yield target.id, ast.unparse(node)


@functools.cache
def find_assigned_attributes(statement: Statement) -> frozenset[str]:
    """Return the attributes that `statement` sets on globals: `power` for `module.power = 2`."""
    return frozenset(
        node.attr
        for node in statement.nodes
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and isinstance(node.value, ast.Name)
        and node.value.id in find_global_reads(statement)
    )


@functools.cache
def find_escaping_names(statement: Statement) -> frozenset[tuple[str, bool]]:
    """Return `(name, uses_container)` for each global that `statement` uses other than to print.

    `uses_container` is False if only items are read, as in `scores["a"]` or `scores.items()`.
    Attribute names are included, since an attribute may be another module's global.
    """
    printed_nodes: set[ast.AST] = set()
    indexed_nodes: set[ast.AST] = set()
    escaping_names = set()
    for node in statement.nodes:  # A parent precedes its children.
        match node:
            case ast.Call(ast.Name("print" | "len" | "repr" | "str"), arguments):
                printed_nodes.update(arguments)
            case ast.FormattedValue(value):
                printed_nodes.add(value)
            case (
                ast.Subscript(value=value, ctx=ast.Load())
                | ast.Attribute(value=value, attr="items" | "keys" | "values" | "get")
                | ast.For(iter=value)
                | ast.comprehension(iter=value)
            ):
                indexed_nodes.add(value)
        match node:
            case ast.Name(name) if (
                name in find_global_reads(statement) and node not in printed_nodes
            ):
                escaping_names.add((name, node not in indexed_nodes))
            case ast.Attribute(attr=name) if node not in printed_nodes:
                escaping_names.add((name, node not in indexed_nodes))
    return frozenset(escaping_names)
