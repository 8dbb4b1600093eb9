"""Finds, from bytecode, the globals that a function or class may use directly or transitively."""

import dis
import functools
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from grader.execution.dependencies.graph import find_reachable_nodes


def find_used_names(root: Any, namespaces: Sequence[dict[str, Any]]) -> set[str]:
    return {name for name, _ in iter_used_globals(root, namespaces)}


def iter_used_globals(
    root: Any, namespaces: Sequence[dict[str, Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and namespace of each global that `root` may use.

    Only functions that are defined in `namespaces` are traversed, so library code is excluded.
    """
    namespace_ids = {id(namespace) for namespace in namespaces}
    visited_ids, pending = set[int](), [root]
    while pending:
        if id(value := pending.pop()) in visited_ids:
            continue
        visited_ids.add(id(value))
        if isinstance(value, types.FunctionType) and id(value.__globals__) in namespace_ids:
            if value is not root and value.__qualname__.isidentifier():
                yield value.__name__, value.__globals__
            for name, namespace in _iter_global_reads(value, namespace_ids):
                yield name, namespace
                pending.append(namespace.get(name))
            pending += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        elif isinstance(value, type):
            pending += [member for cls in value.__mro__[:-1] for member in vars(cls).values()]
            yield from ((cls.__name__, {}) for cls in value.__mro__[1:-1])
        elif isinstance(value, functools.partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, property | classmethod | staticmethod):
            pending.append(value.fget if isinstance(value, property) else value.__func__)
        if callable(value) and isinstance(attributes := getattr(value, "__dict__", None), dict):
            pending.append(attributes.get("__wrapped__"))


def collect_methods(classes: Iterable[type]) -> dict[str, types.FunctionType]:
    """Return the methods of `classes` by name. An earlier class takes precedence, as in an MRO."""
    return {
        name: member
        for cls in reversed(list(classes))
        for name, member in vars(cls).items()
        if isinstance(member, types.FunctionType)
    }


def find_method_dependencies(cls: Any) -> dict[str, list[str]]:
    """Map each method of `cls` to the other methods that it references directly or transitively."""
    if not isinstance(cls, type):
        return {}
    method_by_name = collect_methods(cls.__mro__)
    callees_by_method = {
        name: {
            referenced_name
            for code in walk_code_objects(method.__code__)
            for referenced_name in code.co_names
            if referenced_name in method_by_name
        }
        for name, method in method_by_name.items()
    }
    return {
        name: sorted(find_reachable_nodes([name], callees_by_method.__getitem__)[1:])
        for name in callees_by_method
    }


def _iter_global_reads(
    function: types.FunctionType, namespace_ids: set[int]
) -> Iterator[tuple[str, dict[str, Any]]]:
    namespace = function.__globals__
    for code in walk_code_objects(function.__code__):
        for name in list_loaded_names(code, "LOAD_GLOBAL", "IMPORT_FROM"):
            yield name, namespace
            module = namespace.get(name)
            # An attribute of another submitted module, such as `p3.huber_loss`, is a global too.
            if isinstance(module, types.ModuleType) and id(vars(module)) in namespace_ids:
                yield from (
                    (attribute, vars(module))
                    for attribute in code.co_names
                    if attribute in vars(module)
                )


@functools.lru_cache(maxsize=512)
def list_loaded_names(code: types.CodeType, *opnames: str) -> list[str]:
    """Return the name operand of each instruction in `code` whose operation is in `opnames`.

    The bytecode is decoded directly, because `dis.get_instructions` is ten times slower.
    """
    opcodes, names, high_bits = {dis.opmap[opname] for opname in opnames}, [], 0
    for opcode, low_byte in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        operand = high_bits | low_byte
        high_bits = operand << 8 if opcode == dis.EXTENDED_ARG else 0
        if opcode in opcodes:  # The lowest bit of LOAD_GLOBAL's operand is a flag.
            names.append(code.co_names[operand >> (opcode == dis.opmap["LOAD_GLOBAL"])])
    return names


def walk_code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from walk_code_objects(constant)
