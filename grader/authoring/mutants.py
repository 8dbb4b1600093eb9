"""Generates mutants: small automatic edits of the reference, which the checks should detect."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from grader.diagnosis.edits import generate_edits
from grader.diagnosis.edits.code import EditContext
from grader.diagnosis.edits.edit import (
    apply_splices,
    render_display_source,
    render_executable_source,
)


@dataclass(frozen=True)
class Mutant:
    name: str  # the name of the mutated top-level definition
    description: str
    module_source: str
    definition_text: str  # the source of the mutated statement
    line_number: int  # the mutated line of `definition_text`


def generate_mutants(source: str, statement_index: int) -> Iterator[Mutant]:
    """Yield each mutant of the top-level statement of `source` at `statement_index`."""
    match statement := ast.parse(source).body[statement_index]:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name), *_]):
            lines = source.split("\n")
        case _:
            return
    lines_before, lines_after = lines[: statement.lineno - 1], lines[statement.end_lineno :]
    context = EditContext("\n".join(lines[statement.lineno - 1 : statement.end_lineno]))
    for edit in (edit for edit in generate_edits(context) if edit.is_mutation):
        edited_text = apply_splices(context.source, edit.splices)
        definition_text = render_display_source(edited_text)
        old_line, new_line = (
            text.split("\n")[edit.line_number - 1].strip()
            for text in (context.source, definition_text)
        )
        description = (
            f"line {len(lines_before) + edit.line_number}, in {name}: {old_line}  ->  {new_line}"
        )
        module_source = "\n".join(
            [*lines_before, render_executable_source(edited_text), *lines_after]
        )
        yield Mutant(name, description, module_source, definition_text, edit.line_number)
