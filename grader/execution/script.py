"""Defines Script, the steps to run on the code under test, and its ExecutionResult.

Arguments are encoded when a step is created. So one script can run on any number of submissions,
and each receives its own copies of the original arguments.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol, Self

from grader.execution.protocol import CallbackRequest, CallbackResponse, ExecutionError
from grader.execution.restrictions.rules import CodeRestrictions
from grader.values.inputs import RemoteReference, Stream
from grader.values.serialization import decode, encode
from grader.values.type_handler import get_handler

StepAction = Literal["call", "get", "set", "item", "set_item", "next", "unpack", "keep"]
EARLIER_VALUE_SEPARATOR = "@"
CallableById = dict[int, Callable[..., Any]]


def format_earlier_value_name(name: str, index: int) -> str:
    """Return the name by which a script reads overwritten value `index` of the global `name`."""
    return f"{name}{EARLIER_VALUE_SEPARATOR}{index}"


def is_program(name: str) -> bool:
    return name.endswith(".py")


def normalize_identifier(name: str) -> str:
    """Return `name` case-folded and without underscores, so `null_space` equals `nullSpace`."""
    return name.casefold().replace("_", "")


def split_qualified_name(name: str) -> tuple[str, str]:
    """Split `name` into a global name and a method name, which may be empty.

    `KNN.predict` is a method of `KNN`, but a program such as `p3.py` is one name.
    """
    global_name, _, method_name = (name, "", "") if is_program(name) else name.partition(".")
    return global_name, method_name


class ScriptStep(NamedTuple):
    number: int  # Later steps refer to this step's result by this number.
    action: StepAction
    target: int | None  # The number of an earlier step, or None for the submission's globals.
    name: str  # An attribute of the target. For a call, "" means the target itself.
    arguments: bytes
    keywords: bytes = b""

    def decode_inputs(
        self, resolve_reference: Callable[[RemoteReference], Any] = lambda reference: reference
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return new copies of the step's positional and keyword arguments."""
        keywords = decode(self.keywords, True, resolve_reference) if self.keywords else {}
        return decode(self.arguments, True, resolve_reference), keywords


@dataclass(frozen=True)
class Script:
    steps: Sequence[ScriptStep]
    # An encoded value that contains RemoteReferences. If empty, the last step's result is returned.
    result_template: bytes = b""
    helpers: bytes = b""  # Encoded replacements, by name, for the student's helpers.
    restrictions: CodeRestrictions | None = None
    # The remaining fields are never sent to a runner.
    callables: CallableById = field(default_factory=dict)
    is_private: bool = False  # Whether the script contains held-out data.

    @classmethod
    def from_call(
        cls, name: str, args: Sequence[Any], keywords: Mapping[str, Any] | None = None
    ) -> Self:
        callables: CallableById = {}
        step = ScriptStep(0, "call", None, name, **_encode_step_inputs(args, keywords, callables))
        return cls([step], callables=callables)

    @classmethod
    def from_bytes(cls, message: bytes) -> Self:
        steps, result_template, helpers, *restrictions = decode(message, True)
        return cls(
            [ScriptStep(*step) for step in steps],
            result_template,
            helpers,
            CodeRestrictions(*restrictions) if restrictions else None,
        )

    @functools.cached_property
    def encoded_bytes(self) -> bytes:
        return encode(
            [
                [list(step) for step in self.steps],
                self.result_template,
                self.helpers,
                *(self.restrictions or ()),
            ]
        )

    @functools.cached_property
    def last_call(self) -> ScriptStep | None:
        return next((step for step in reversed(self.steps) if step.action == "call"), None)

    @functools.cached_property
    def key(self) -> str:
        """Return the key under which a kit records this script's result.

        Released kits contain these keys, so the computation must not change.
        """
        first_step, is_one_call = self.steps[0], len(self.steps) == 1 and not self.result_template
        content = first_step.arguments + first_step.keywords if is_one_call else self.encoded_bytes
        content += b"".join(map(_encode_function_identity, self.callables.values()))
        return f"{first_step.name}:{hashlib.sha256(content).hexdigest()[:24]}"

    def replace_helpers(self, helpers: Mapping[str, Any]) -> Self:
        callables = dict(self.callables)
        return replace(self, helpers=encode_input(helpers, callables), callables=callables)

    def rename_function(self, old_name: str, new_name: str) -> Self:
        steps = [
            step._replace(name=new_name) if (step.target, step.name) == (None, old_name) else step
            for step in self.steps
        ]
        return replace(self, steps=steps)

    def replace_last_arguments(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Self:
        """Return a copy of the script whose last call has `args` and `keywords`."""
        callables, last_call = dict(self.callables), self.last_call
        if last_call is None:
            raise TypeError("this case makes no call that could be repeated")
        new_call = ScriptStep(
            last_call.number,
            last_call.action,
            last_call.target,
            last_call.name,
            **_encode_step_inputs(args, keywords, callables),
        )
        return replace(
            self,
            steps=[new_call if step is last_call else step for step in self.steps],
            callables=callables,
        )


def _encode_step_inputs(
    args: Sequence[Any], keywords: Mapping[str, Any] | None, callables: CallableById
) -> dict[str, bytes]:
    """Return the `keywords` and `arguments` fields of a ScriptStep, adding to `callables`.

    The encoding order determines the callback ids, on which `Script.key` depends.
    """
    return {
        "keywords": encode_input(keywords, callables) if keywords else b"",
        "arguments": encode_input(tuple(args), callables),
    }


def _encode_function_identity(function: Any) -> bytes:
    if isinstance(function, functools.partial):
        return _encode_function_identity(function.func) + encode((function.args, function.keywords))
    return str(getattr(function, "__name__", "")).encode()


def encode_input(
    value: Any, callables: CallableById, convert_item: Callable[[Any], Any] = lambda item: item
) -> bytes:
    """Encode `value`, applying `convert_item` to each nested item first.

    Each callable is added to `callables`, and only its id is encoded.
    """

    def substitute_item(item: Any) -> Any:
        item = convert_item(item)
        if isinstance(item, Iterator) and not isinstance(item, Stream):
            return Stream.from_iterator(item)
        if callable(item):
            callables[callback_id := max(callables, default=-1) + 1] = item
            return RemoteReference(True, callback_id)
        handler = get_handler(item)
        if handler.tag == "opaque" and handler.convert_to_plain_value(item) is None:
            raise TypeError(
                f"an object {handler.describe_value(item)} cannot be sent. "
                "Make it in the student's process, through `work`"
            )
        return item

    return encode(value, substitute_item)


@dataclass
class ExecutionResult:
    value: Any = None
    error: ExecutionError | None = None
    # Indices into the last call's arguments: positional arguments first, then keywords.
    mutated_argument_indices: Sequence[int] = ()
    aliased_argument_indices: Sequence[int] = ()  # Arguments that share memory with `value`.
    output: str = ""
    byte_count: int = 0  # The encoded size of `value`.
    caught_errors: Sequence[ExecutionError] = ()
    violation: ExecutionError | None = None  # A violation of the script's `restrictions`.
    callback_log: Sequence[tuple[CallbackRequest, CallbackResponse]] = ()  # Only the first calls.
    invoked_callback_ids: frozenset[int] = frozenset()  # Includes calls that the log omits.


class ScriptExecutor(Protocol):
    """Executes scripts on a submission, the reference, a known mistake or a mutant."""

    def execute_script(self, script: Script, timeout: float) -> ExecutionResult: ...

    def execute_scripts(
        self, scripts: Sequence[Script], timeout: float
    ) -> Iterator[ExecutionResult]:
        """Yield the result of each of `scripts` in order. `timeout` applies to each script.

        A later script may already be running while the caller handles an earlier result.
        """
        return (self.execute_script(script, timeout) for script in scripts)

    def begin_check(self, may_share: bool = False) -> bool:
        """Isolate subsequent scripts from the state that earlier scripts have left.

        With `may_share`, an earlier check's process is reused if its state seems unchanged.
        Return whether process reuse is in effect.
        """
        return False

    def list_dependencies(self, name: str) -> Sequence[str]:
        """Return the names that the definition of `name` may use.

        Both `name` and the returned names may be methods, such as `KNN.fit`.
        """
