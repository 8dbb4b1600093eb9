"""Monkey-patches a submission's helpers or definitions for the duration of one script."""

import contextlib
import inspect
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from grader.execution.signatures import get_signature

_MISSING = object()


@contextlib.contextmanager
def patch_helpers(
    namespaces: Sequence[dict[str, Any]], helpers: Mapping[str, Any]
) -> Iterator[None]:
    """Bind each name in `helpers` to its replacement in all `namespaces`, within the block.

    A name like `KNN.fit` is a method. Its replacement receives `vars(self)` instead of `self`, and
    returns `(is_self, result)`, where `is_self` means that the method returns the instance.
    """
    with contextlib.ExitStack() as undo_stack:
        for name, replacement in helpers.items():
            global_name, _, method_name = name.partition(".")
            original_by_id = {
                id(namespace[global_name]): namespace[global_name]
                for namespace in namespaces
                if global_name in namespace
            }
            if method_name:
                for cls in filter(inspect.isclass, original_by_id.values()):
                    _patch_class_attribute(
                        undo_stack,
                        cls,
                        method_name,
                        _create_method_stub(replacement, getattr(cls, method_name, None)),
                    )
                continue
            for namespace in namespaces:
                new_value = (
                    _adapt_signature(namespace.get(name), replacement)
                    if callable(replacement)
                    else replacement
                )
                undo_stack.callback(
                    _restore_binding, namespace, name, namespace.get(name, _MISSING)
                )
                namespace[name] = new_value
            for original in original_by_id.values() if callable(replacement) else ():
                if _is_plain_function(original, namespaces):
                    keyword_defaults = {"_replacement": _adapt_signature(original, replacement)}
                    _patch_function_code(
                        undo_stack, original, _forward_call.__code__, None, keyword_defaults
                    )
        yield


@contextlib.contextmanager
def patch_definition(
    namespaces: Sequence[dict[str, Any]], name: str, original: Any, replacement: Any
) -> Iterator[None]:
    """Replace `original`, the top-level definition `name`, with `replacement` within the block.

    `replacement` must have been defined in the same namespace as `original`.
    """
    with contextlib.ExitStack() as undo_stack:
        if _is_plain_function(original, namespaces) and _is_plain_function(replacement, namespaces):
            _patch_function_code(
                undo_stack,
                original,
                replacement.__code__,
                replacement.__defaults__,
                replacement.__kwdefaults__,
            )
        else:
            for namespace in namespaces:
                if namespace.get(name, _MISSING) is original:
                    undo_stack.callback(_restore_binding, namespace, name, original)
                    namespace[name] = replacement
        yield


def _adapt_signature(original: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `replacement` so that it accepts keywords by the parameter names of `original`."""
    try:
        signature = get_signature(original)
    except (TypeError, ValueError):
        return replacement

    def call_replacement(*args: Any, **keywords: Any) -> Any:
        with contextlib.suppress(TypeError):
            bound_arguments = signature.bind(*args, **keywords)
            args, keywords = bound_arguments.args, bound_arguments.kwargs
        return replacement(*args, **keywords)

    return call_replacement


def _create_method_stub(replacement: Callable[..., Any], original: Any) -> Callable[..., Any]:
    call_replacement = _adapt_signature(original, replacement)

    def call_method(self: Any, *args: Any, **keywords: Any) -> Any:
        is_self, result = call_replacement(vars(self), *args, **keywords)
        return self if is_self else result

    return call_method


def _is_plain_function(value: Any, namespaces: Sequence[dict[str, Any]]) -> bool:
    """Return whether `value` is a function without a closure, defined in one of `namespaces`."""
    return (
        isinstance(value, types.FunctionType)
        and not value.__closure__
        and any(value.__globals__ is namespace for namespace in namespaces)
    )


def _forward_call(*args: Any, _replacement: Any = None, **keywords: Any) -> Any:
    return _replacement(*args, **keywords)


def _patch_function_code(undo_stack: contextlib.ExitStack, function: Any, *values: Any) -> None:
    """Set the code, defaults and keyword defaults of `function` to the three `values`.

    Mutating the function object also affects its aliases, such as a default `grad=gradient`.
    """
    for name, value in zip(("__code__", "__defaults__", "__kwdefaults__"), values, strict=True):
        undo_stack.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, value)


def _patch_class_attribute(
    undo_stack: contextlib.ExitStack, cls: type, name: str, value: Any
) -> None:
    if name in vars(cls):
        undo_stack.callback(setattr, cls, name, vars(cls)[name])
    else:
        undo_stack.callback(delattr, cls, name)
    setattr(cls, name, value)


def _restore_binding(namespace: dict[str, Any], name: str, original: Any) -> None:
    namespace[name] = original
    if original is _MISSING:
        del namespace[name]
