"""Handles the proxy objects that `lazy import` binds in a namespace, in Python 3.15 and later."""

import contextlib
import types
from typing import Any


def is_lazy_import(value: Any) -> bool:
    return type(value) is getattr(types, "LazyImportType", None)


def resolve_lazy_import(value: Any) -> Any:
    """Return the imported object if `value` is a lazy import that resolves, otherwise `value`."""
    with contextlib.suppress(Exception):
        return value.resolve() if is_lazy_import(value) else value
    return value
