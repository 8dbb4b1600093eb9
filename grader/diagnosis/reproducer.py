"""Generates a script that a student can run to reproduce a failing case with bit-exact inputs."""

import keyword
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Self

from grader.common.sources import is_notebook, is_source_file
from grader.diagnosis.case_formatting import CaseFormatter
from grader.execution.protocol import ExecutionError
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.judge.case_runner import CaseResult
from grader.values.serialization import decode
from grader.values.type_handler import generate_source, get_handler, iter_nested_values

_MAX_REPRODUCER_LENGTH = 300_000
_GLOBAL_RNG_PATTERN = re.compile(
    rb"\brandom\.(?!default_rng|Generator|Random)|from \S*random import"
)
_REPLAY_FUNCTION_SOURCE = '''\
def replay(*answers):
    """Stands for the grader's function: it gives what that gave your code, call by call."""
    answers = iter(answers)
    return lambda *args, **keywords: next(answers)
'''
_TIMED_CALL_TEMPLATE = """\
# This call was stopped in grading. A timer interrupts it here, and the traceback shows where it was.
timer = threading.Timer({seconds:g}, _thread.interrupt_main)
timer.start()
try:
    print(repeat_the_case())
finally:
    timer.cancel()"""


@dataclass(frozen=True)
class AnswerFiles:
    """The submitted file that defines each name, for the imports of a reproducer."""

    file_by_name: Mapping[str, str] = field(default_factory=dict)
    uses_global_rng: bool = False  # whether the submission uses a process-wide random generator

    @classmethod
    def from_executor(cls, executor: SandboxExecutor) -> Self:
        file_by_name = {
            name: definition.location.file for name, definition in executor.definitions.items()
        }
        sources = (content for file, content in executor.files.items() if is_source_file(file))
        return cls(file_by_name, any(map(_GLOBAL_RNG_PATTERN.search, sources)))


def build_reproducer(
    case_result: CaseResult,
    formatter: CaseFormatter,
    answer_files: AnswerFiles,
    comments: Sequence[str],
    call_timeout: float,
) -> str:
    """Return a script that reruns the case of `case_result`, with `comments` as its header.

    The inputs are local to a function, so they do not overwrite the student's variables. Return ""
    if the case has no inputs or the script is longer than `_MAX_REPRODUCER_LENGTH`.
    """
    if not formatter.input_by_name:
        return ""
    input_by_name, execution = dict(formatter.input_by_name), case_result.execution
    for name, callback_number in formatter.callback_number_by_name.items():
        input_by_name[name] = tuple(
            decode(response.value, True)
            for request, response in execution.callback_log
            if request.callback_id == callback_number and response.value
        )
    imports = {
        get_handler(nested_value).import_statement
        for value in input_by_name.values()
        for nested_value in iter_nested_values(value)
    }
    imports |= {"import datetime"} if "import pandas as pd" in imports else set()
    body_lines = [
        f"{name} = {'replay' * (name in formatter.callback_number_by_name)}{generate_source(value)}"
        for name, value in input_by_name.items()
    ]
    body_lines += [
        "random.seed(0), np.random.seed(0)  # as in grading"
    ] * answer_files.uses_global_rng
    body_lines += _generate_call_lines(case_result, formatter)
    entry_point = _build_entry_point(execution.error, call_timeout)
    source = "\n".join([*body_lines, entry_point])
    imports |= {
        f"import {module}"
        for module in ("copy", "random", "threading", "_thread")
        if re.search(rf"(?<![\w.]){module}\.", source)
    }
    instruction, submission_imports = _build_setup_instructions(case_result, answer_files)
    lines = [
        *(line for comment in (instruction, *comments) for line in _format_comment(comment)),
        *sorted({"import numpy as np", *imports} - {""}),
        *submission_imports,
        "",
        *[_REPLAY_FUNCTION_SOURCE] * bool(formatter.callback_number_by_name),
        "def repeat_the_case():",
        *(f"    {line}" for line in body_lines),
        "",
        entry_point,
    ]
    return script if len(script := "\n".join(lines)) <= _MAX_REPRODUCER_LENGTH else ""


def _format_comment(text: str) -> list[str]:
    printable_text = "".join(char if char.isprintable() else " " for char in text[:400])
    return [f"# {line}" for line in textwrap.wrap(printable_text, 90)]


def _build_setup_instructions(
    case_result: CaseResult, answer_files: AnswerFiles
) -> tuple[str, list[str]]:
    """Return a sentence on where to run the reproducer, and the imports of the student's names."""
    names = [step.name for step in case_result.case.script.steps if step.target is None]
    instruction, import_lines = "", []
    for name in (
        name for name in dict.fromkeys(names) if name and name in answer_files.file_by_name
    ):
        path = PurePosixPath(answer_files.file_by_name[name])
        if is_notebook(path.name):
            instruction = f"Run {path.name}, and then this in a new cell."
            continue
        instruction = instruction or f"Run this in the folder that holds {path.name}."
        if path.suffix == ".py" and path.stem.isidentifier() and not keyword.iskeyword(path.stem):
            import_lines.append(f"from {path.stem} import {name}")
        else:
            import_lines += ["import runpy", f"{name} = runpy.run_path({path.name!r})[{name!r}]"]
    return instruction, list(dict.fromkeys(import_lines))


def _generate_call_lines(case_result: CaseResult, formatter: CaseFormatter) -> Iterator[str]:
    """Yield the source lines that run the steps of the case and return the result.

    The lines also report mutated and aliased arguments, which the return value does not reveal.
    """
    execution = case_result.execution
    is_direct_result = not case_result.case.script.result_template
    mutated_names, aliased_names = (
        [
            name
            for index, name in enumerate(formatter.last_call_arguments)
            if index in indices and name in formatter.input_by_name and is_direct_result
        ]
        for indices in (execution.mutated_argument_indices, execution.aliased_argument_indices)
    )
    yield from (f"{name}_before = copy.deepcopy({name})" for name in mutated_names)
    yield from formatter.source_lines
    if not mutated_names and not aliased_names:
        may_be_lazy = isinstance(
            case_result.case.expectation.value if execution.error else execution.value, list
        )
        yield (
            f"return list({formatter.result_expression})"
            if may_be_lazy and is_direct_result
            else f"return {formatter.result_expression}"
        )
        return
    yield f"answer = {formatter.result_expression}"
    for name in mutated_names:
        yield f'print("{name} before the call:", {name}_before)'
        yield f'print("{name} after the call:", {name})'
    elements_source = {"dict": "answer.values()", "tuple": "answer", "list": "answer"}.get(
        get_handler(execution.value).tag, "[answer]"
    )
    for name in aliased_names:
        condition = f"any(np.shares_memory(piece, {name}) for piece in {elements_source})"
        yield f'print("The answer shares memory with {name}:", {condition})'
    yield "return answer"


def _build_entry_point(error: ExecutionError | None, call_timeout: float) -> str:
    """Return the reproducer's top-level call, with an interrupt timer if `error` is a limit."""
    if error and error.limit:
        # A call that exceeded the memory or output limit gets a shorter timeout.
        return _TIMED_CALL_TEMPLATE.format(seconds=call_timeout if error.limit == "call" else 0.5)
    is_fatal = error and (not error.is_exception or error.exception_type == "SystemExit")
    return (
        "# Save your work first: this call ends Python.\n" * bool(is_fatal)
        + "print(repeat_the_case())"
    )
