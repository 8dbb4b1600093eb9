"""Defines `CaseFormatter`, which renders a case as Python source."""

import re
from collections import Counter
from typing import Any

from grader.execution.script import ScriptStep
from grader.judge.cases import Case
from grader.values.inputs import RemoteReference
from grader.values.serialization import decode
from grader.values.type_handler import (
    LONG_FORMAT,
    VerbatimText,
    format_value,
    generate_source,
    iter_nested_values,
)


class CaseFormatter:
    """Renders the script of a case as source lines in which each input is a named variable."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._expression_by_step: dict[int, str] = {}
        self._name_counts = Counter(step.name for step in case.script.steps if step.target is None)
        self._name_counts.update(["np", "pd", "print", "replay", "answer", "copy", "random"])
        self.callback_number_by_name: dict[str, int] = {}  # the inputs that are callbacks
        self.last_call_arguments: list[str] = []  # the source of each argument
        self.input_by_name: dict[str, Any] = {}
        self.source_lines: list[str] = []
        self._reference_counts = self._count_result_references()
        for step in case.script.steps:
            if step.number not in self._expression_by_step:
                self._add_step(step)
        self.result_expression = (
            generate_source(decode(case.script.result_template, True, self._resolve_reference))
            if case.script.result_template
            else self._expression_by_step[case.script.steps[-1].number]
        )

    def format_inputs(self) -> dict[str, str]:
        return {
            name: "<a function of the grader's>"
            if name in self.callback_number_by_name
            else format_value(value, LONG_FORMAT)
            for name, value in self.input_by_name.items()
        }

    def format_steps(self) -> str:
        """Return the source of all steps, or "" for a single call without keyword arguments."""
        is_single_call = not self.source_lines and not self._case.script.steps[0].keywords
        return "" if is_single_call else "\n".join([*self.source_lines, self.result_expression])

    def _count_result_references(self) -> Counter[int]:
        """Return the number of references to each step's result, keyed by step number."""
        script, counts = self._case.script, Counter[int]()

        def count_reference(reference: RemoteReference) -> None:
            counts.update([] if reference.is_callback else [reference.number])

        for step in script.steps:
            step.decode_inputs(count_reference)
            counts.update([] if step.target is None else [step.target])
        if script.result_template:
            decode(script.result_template, True, count_reference)
        else:
            counts.update([script.steps[-1].number])
        return counts

    def _add_step(self, step: ScriptStep) -> None:
        """Render `step` as a source line, or as an expression to inline where it is referenced."""
        steps = self._case.script.steps
        target = "" if step.target is None else self._expression_by_step[step.target]
        qualified_name = ".".join(filter(None, [target, step.name]))
        args, keywords = step.decode_inputs(self._resolve_reference)
        dependent_steps = [other_step for other_step in steps if other_step.target == step.number]
        if step.action == "unpack":
            step_by_index = {
                item_step.decode_inputs()[0][0]: item_step for item_step in dependent_steps
            }
            for item_step in step_by_index.values():
                self._expression_by_step[item_step.number] = self._allocate_unique_name(
                    self._find_parameter_name(item_step) or "result"
                )
            names = [
                self._expression_by_step[step_by_index[i].number] if i in step_by_index else "_"
                for i in range(args[0])
            ]
            self.source_lines.append(f"{', '.join(names)}{',' * (len(names) == 1)} = {target}")
            return
        match step.action:
            case "call":
                self.last_call_arguments = arguments = list(
                    map(
                        self._bind_argument,
                        self._case.get_argument_names(step),
                        [*args, *keywords.values()],
                    )
                )
                keyword_arguments = [
                    f"{key}={argument}"
                    for key, argument in zip(keywords, arguments[len(args) :], strict=True)
                ]
                source = (
                    f"{qualified_name}({', '.join([*arguments[: len(args)], *keyword_arguments])})"
                )
            case "get":
                source = qualified_name
            case "set":
                source = f"{qualified_name} = {self._bind_argument(step.name, args[0])}"
            case "item":
                source = f"{target}[{generate_source(args[0])}]"
            case "set_item":
                source = (
                    f"{target}[{generate_source(args[0])}] = "
                    f"{self._bind_argument('value', args[1])}"
                )
            case "next":
                source = f"next({target})"
            case "keep":
                source = self._bind_argument(self._find_parameter_name(step) or "value", args[0])
        is_unpacked_next = (
            dependent_steps
            and dependent_steps[0].action == "unpack"
            and dependent_steps[0] is steps[steps.index(step) + 1]
        )
        is_used_immediately = self._reference_counts[step.number] == 1 and (
            step is steps[-1] or is_unpacked_next
        )
        is_lookup = step.action in ("keep", "item") or (step.action == "get" and not target)
        if not self._reference_counts[step.number]:
            self.source_lines.append(source)
        elif is_lookup or is_used_immediately:
            self._expression_by_step[step.number] = source
        else:
            stem = re.sub(r"\W+", "", step.name).lower()
            name = self._find_parameter_name(step) or (
                stem if stem != step.name and stem else f"{stem or 'the'}_result"
            )
            self._expression_by_step[step.number] = self._allocate_unique_name(name)
            self.source_lines.append(f"{self._expression_by_step[step.number]} = {source}")

    def _find_parameter_name(self, step: ScriptStep) -> str:
        """Return the name of the first parameter that receives the result of `step`, or ""."""
        for call_step in (
            other_step for other_step in self._case.script.steps if other_step.action == "call"
        ):
            args, keywords = call_step.decode_inputs()
            for name, value in zip(
                self._case.get_argument_names(call_step), [*args, *keywords.values()], strict=True
            ):
                if isinstance(value, RemoteReference) and value == RemoteReference(
                    False, step.number
                ):
                    return name
        return ""

    def _resolve_reference(self, reference: RemoteReference) -> VerbatimText:
        if not reference.is_callback:
            return VerbatimText(self._expression_by_step[reference.number])
        return _CallbackName(f"function{reference.number}")

    def _bind_argument(self, name: str, value: Any) -> str:
        """Register `value` as an input under a unique form of `name`, and return that name.

        If `value` is the result of an earlier step, return its expression instead.
        """
        if type(value) is VerbatimText:
            return str(value)
        name = self._allocate_unique_name(name)
        for callback in (
            nested_value
            for nested_value in iter_nested_values(value)
            if isinstance(nested_value, _CallbackName)
        ):
            callback_name = name if callback is value else str(callback)
            self.callback_number_by_name[callback_name] = int(callback.removeprefix("function"))
            self.input_by_name[callback_name] = None
        if not isinstance(value, _CallbackName):
            self.input_by_name[name] = value
        return name

    def _allocate_unique_name(self, name: str) -> str:
        self._name_counts[name] += 1
        return (
            name
            if self._name_counts[name] == 1
            else self._allocate_unique_name(f"{name}_{self._name_counts[name]}")
        )


class _CallbackName(VerbatimText):
    """The variable name of a callback, which is "function" followed by the callback's number."""
