"""Known mistakes: executable incorrect implementations, each with a hint for the student."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from grader.execution.signatures import get_signature


@dataclass(frozen=True)
class KnownMistake:
    id: str
    function: str
    hint: str
    implementation: Callable[..., Any]
    is_public: bool = True

    @functools.cached_property
    def needs_student_answer(self) -> bool:
        return "theirs" in get_signature(self.implementation).parameters

    def build_namespace_patch(
        self, namespace: Mapping[str, Any], student_answer: Any = None
    ) -> dict[str, Any]:
        """Return a one-item dict that overrides a definition in `namespace` with this mistake."""
        name, _, method_name = self.function.partition(".")
        keywords = {"theirs": student_answer} if self.needs_student_answer else {}
        if method_name:
            return {
                name: type(
                    name,
                    (namespace[name],),
                    {method_name: functools.partialmethod(self.implementation, **keywords)},
                )
            }
        implementation = (
            functools.partial(self.implementation, **keywords) if keywords else self.implementation
        )
        return {name: implementation if callable(namespace[name]) else implementation()}


def mistake(function: str, public: bool = True) -> Callable[[Callable[..., Any]], KnownMistake]:
    """Return a decorator that creates a KnownMistake from an incorrect version of `function`.

    The implementation's docstring is the hint. The implementation is a function, a class, or for a
    method such as "KNN.predict" a function that takes `self`. For a variable, it is a function that
    returns the incorrect value.

    If several answers are valid, give the implementation a last parameter `theirs=None`. That
    parameter receives the student's answer, so that the implementation can make the same choices.

    With `public=False`, the hint is excluded from the kit and appears only in final feedback.
    """

    def create_mistake(implementation: Callable[..., Any]) -> KnownMistake:
        hint = " ".join((implementation.__doc__ or "").split())
        return KnownMistake(implementation.__name__, function, hint, implementation, public)

    return create_mistake
