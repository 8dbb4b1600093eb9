"""Resolves names such as `numpy.linalg.inv` or `*.inv`, and recognises calls to them."""

import builtins
import contextlib
import functools
import inspect
import pkgutil
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import BuiltinMethodType, CodeType, FrameType, MethodType, ModuleType
from typing import Any

# `*.NAME` matches NAME in each of these namespaces.
WILDCARD_NAMESPACES = (
    *("builtins", "math", "statistics"),
    *("numpy", "numpy.ndarray", "numpy.linalg", "numpy.fft"),
    *("scipy.linalg", "scipy.sparse.linalg", "scipy.special", "scipy.stats", "scipy.fft"),
    *("pandas.DataFrame", "pandas.Series"),
    *("torch", "torch.Tensor", "torch.linalg", "torch.nn.functional"),
)
# `*.NAME` also matches the method NAME of any class in these packages, such as `GroupBy`.
_WILDCARD_PACKAGES = ("numpy", "scipy", "pandas", "torch")
_MISSING = sys.monitoring.MISSING  # The first argument in the CALL event of a call without any.


def validate_call_name(name: str) -> None:
    """Import the module of `name`. Raise ValueError unless `name` exists and can be monitored."""
    exists = False
    for full_name in _expand_name(name):
        with contextlib.suppress(ImportError, AttributeError):
            value, exists = pkgutil.resolve_name(full_name), True
            # An operator invokes a special method directly, and a method in C emits no event.
            is_operator = full_name.endswith("__") and not inspect.isfunction(value)
            if isinstance(value, property) or (callable(value) and not is_operator):
                return
    if exists:
        raise ValueError(
            f"{name} cannot be monitored, because using it is not a call. "
            "Name a function, a method or a class"
        )
    raise ValueError(f"there is no {name}. Write it in full, like numpy.linalg.inv")


@dataclass(frozen=True)
class _CallTarget:
    name: str  # The name as written in the rubric.
    function: Any
    receiver: Any = _MISSING  # For a bound method, such as `numpy.add.reduce`.
    receiver_class: type | None = None  # For a method, which other classes may inherit too.

    def accepts_receiver(self, receiver: Any) -> bool:
        if self.receiver is not _MISSING:
            return receiver is self.receiver
        if self.receiver_class is None or receiver is _MISSING:
            return True
        return issubclass(type(receiver), self.receiver_class)


class CallMatcher:
    """Matches calls against the dotted `names` of functions, methods and classes.

    The matcher imports nothing: each name is resolved once student code has imported its module.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._wildcard_by_method = {name[2:]: name for name in names if name.startswith("*.")}
        self._unresolved_names = {
            (name, full_name) for name in names for full_name in _expand_name(name)
        }
        self._module_count = 0
        self._targets_by_id: defaultdict[int, list[_CallTarget]] = defaultdict(list)

    def match_call(self, callee: Any, first_argument: Any = _MISSING) -> list[str]:
        """Return the names that match a call to `callee` with `first_argument`."""
        function, receiver = _unbind_callable(callee, first_argument)
        names = self._find_names(function, receiver)
        if str(type(receiver).__module__).partition(".")[0] in _WILDCARD_PACKAGES:
            names += [
                name
                for method_name, name in self._wildcard_by_method.items()
                if getattr(type(receiver), method_name, _MISSING) is function
            ]
        return names

    def match_frame(self, frame: FrameType) -> list[str]:
        """Return the names that match the function that is starting in `frame`.

        Properties, operators and calls from C code emit no CALL event, so only a frame shows them.
        """
        code = frame.f_code
        receiver = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else _MISSING
        return self._find_names(code, receiver)

    def _find_names(self, function_or_code: Any, receiver: Any) -> list[str]:
        if self._unresolved_names and self._module_count != len(sys.modules):
            self._resolve_imported_names()
        targets = self._targets_by_id.get(id(function_or_code), ())
        return [target.name for target in targets if target.accepts_receiver(receiver)]

    def _resolve_imported_names(self) -> None:
        self._module_count = len(sys.modules)
        for name, full_name in sorted(self._unresolved_names):
            if target := _find_imported_target(name, full_name):
                self._unresolved_names.discard((name, full_name))
                for function_or_code in target.function, *_iter_unique_code(target.function):
                    self._targets_by_id[id(function_or_code)].append(target)


def _expand_name(name: str) -> list[str]:
    """Return the fully qualified names that `name` matches."""
    if name.startswith("*."):
        return [namespace + name[1:] for namespace in WILDCARD_NAMESPACES]
    is_builtin = "." not in name or hasattr(builtins, name.partition(".")[0])
    return [f"builtins.{name}" if is_builtin else name]


def _find_imported_target(name: str, full_name: str) -> _CallTarget | None:
    package, *path, attribute = full_name.split(".")
    parent: Any = sys.modules.get(package)
    for component in path:  # `getattr` would import a submodule of NumPy or SciPy.
        parent = inspect.getattr_static(parent, component, None)
    if parent is None or (value := getattr(parent, attribute, None)) is None:
        return None
    function, receiver = _unbind_callable(
        value.fget if isinstance(value, property) else value, _MISSING
    )
    is_static = isinstance(inspect.getattr_static(parent, attribute, None), staticmethod)
    is_method = inspect.isclass(parent) and not is_static
    return _CallTarget(name, function, receiver, parent if is_method else None)


def _unbind_callable(callee: Any, first_argument: Any) -> tuple[Any, Any]:
    """Return the function that `callee` wraps, and the first argument that it receives."""
    if isinstance(callee, functools.partial):
        return _unbind_callable(callee.func, callee.args[0] if callee.args else first_argument)
    if isinstance(callee, MethodType):
        return callee.__func__, callee.__self__
    if isinstance(callee, BuiltinMethodType) and not isinstance(callee.__self__, ModuleType | None):
        return inspect.getattr_static(callee.__self__, callee.__name__, callee), callee.__self__
    return callee, first_argument


def _iter_unique_code(function: Any) -> Iterator[CodeType]:
    """Yield the code object of `function`, unless it is a closure, whose code may be shared."""
    function = inspect.unwrap(function)
    if inspect.isfunction(function) and set(function.__code__.co_freevars) <= {"__class__"}:
        yield function.__code__
