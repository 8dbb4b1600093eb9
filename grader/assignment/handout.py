"""Parses `handout.md`, and generates the template notebook and modules from it.

A line `<!-- module: p3.py -->` starts a module. A fenced block marked `python` is code for both the
notebook and the module; one marked `python experiment` goes under the module's main guard. Content
before the first module is repeated at the top of every module. The notebook also gets a check cell
after each block that contains a stub, and a final cell that packs the submission.
"""

import ast
import contextlib
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grader.assignment.paths import HANDOUT_FILE_NAME, AssignmentPaths
from grader.common.errors import UserError
from grader.common.paths import BUNDLED_DIRECTORY, PACKAGE_DIRECTORY
from grader.common.sources import CodeCell
from grader.common.text_files import read_text
from grader.execution.syntax.statements import split_statements

_BLOCK_PATTERN = re.compile(
    r"^<!-- module: (?P<module>\S+) -->$"
    r"|^```python(?P<experiment> experiment)?\n(?P<code>.*?)\n```$",
    re.M | re.S,
)


@dataclass(frozen=True)
class _HandoutBlock:
    module_name: str | None
    kind: str  # One of "text", "code" and "experiment".
    text: str


_SUBMISSION_BLOCKS = (
    _HandoutBlock(
        None,
        "text",
        "## Handing in\n\nSave the notebook, run this cell, and hand in the zip that it names.",
    ),
    _HandoutBlock(None, "code", "import grader.notebook\n\ngrader.notebook.pack()"),
)


def build_template(paths: AssignmentPaths) -> dict[str, bytes]:
    """Return the notebook and modules generated from the handout, keyed by file name."""
    blocks = list(_parse_handout_blocks(paths))
    module_names = list(dict.fromkeys(block.module_name for block in blocks if block.module_name))
    files = {f"{paths.source_name}.ipynb": _render_notebook(blocks)}
    for name in module_names or [f"{paths.source_name}.py"]:
        files[name] = _render_module(
            [block for block in blocks if block.module_name in (None, name)]
        )
    return {name: text.encode() for name, text in files.items()}


def find_stub_names_by_module(paths: AssignmentPaths) -> dict[str, list[str]]:
    """Return the names that students must implement in each module of the handout."""
    names_by_module: dict[str, list[str]] = {}
    for block in _parse_optional_handout(paths):
        names_by_module.setdefault(block.module_name or f"{paths.source_name}.py", []).extend(
            _find_stub_names(block)
        )
    return {module_name: names for module_name, names in names_by_module.items() if names}


def write_template(paths: AssignmentPaths) -> list[Path]:
    """Write the generated files to `paths.template_directory`, and return their paths."""
    is_based_on_bundled = (
        paths.root_directory == BUNDLED_DIRECTORY
        and not paths.rubric_file.is_relative_to(BUNDLED_DIRECTORY / "rubrics")
    )
    if is_based_on_bundled or paths.template_directory.is_relative_to(PACKAGE_DIRECTORY):
        raise UserError(
            f"The template of {paths.source_name} is part of the installed grader. "
            f"For a copy that you can edit, run: grader new NAME --from {paths.source_name}"
        )
    files = {
        paths.template_directory / name: content for name, content in build_template(paths).items()
    }
    for file, content in files.items():
        file.write_bytes(content)
    return list(files)


def find_handout_definitions(paths: AssignmentPaths) -> dict[str, ast.FunctionDef]:
    """Return the handout's functions and methods by name, or {} if there is no handout."""
    definitions: dict[str, ast.FunctionDef] = {}
    for block in _parse_optional_handout(paths):
        # A block may contain an IPython magic or a blank for students to complete.
        with contextlib.suppress(SyntaxError):
            definitions |= parse_function_definitions(block.text) if block.kind == "code" else {}
    return definitions


def parse_function_definitions(source: str | bytes) -> dict[str, ast.FunctionDef]:
    return find_function_definitions(ast.parse(source))


def find_function_definitions(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    """Return the functions and methods of `tree` by qualified name, such as "KNN.fit"."""
    definitions: dict[str, ast.FunctionDef] = {}
    for node in tree.body:
        prefix, body = (
            (f"{node.name}.", node.body) if isinstance(node, ast.ClassDef) else ("", [node])
        )
        definitions |= {
            prefix + statement.name: statement
            for statement in body
            if isinstance(statement, ast.FunctionDef)
        }
    return definitions


def extract_signatures(definitions: Mapping[str, ast.FunctionDef]) -> dict[str, list[str]]:
    """Return the positional parameter names of each function in `definitions`."""
    return {
        name: [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
        for name, function in definitions.items()
    }


def find_supplied_names(
    handout_definitions: Mapping[str, ast.FunctionDef],
    reference_definitions: Mapping[str, ast.FunctionDef],
) -> frozenset[str]:
    """Return the functions, methods and classes that the handout implements like the reference.

    Students do not write these definitions, so a check of one tests only its helpers.
    """

    def dump_body(function: ast.FunctionDef) -> list[str]:
        return [ast.dump(node) for node in function.body[bool(ast.get_docstring(function)) :]]

    identical_names = {
        name
        for name in handout_definitions.keys() & reference_definitions.keys()
        if dump_body(handout_definitions[name]) == dump_body(reference_definitions[name])
    }
    incomplete_names = {
        name.partition(".")[0] for name in reference_definitions.keys() - identical_names
    }
    return frozenset(
        identical_names | ({name.partition(".")[0] for name in identical_names} - incomplete_names)
    )


def _parse_optional_handout(paths: AssignmentPaths) -> Iterable[_HandoutBlock]:
    """Return the blocks of the handout, or no blocks if the handout does not exist."""
    return (
        _parse_handout_blocks(paths)
        if (paths.template_directory / HANDOUT_FILE_NAME).exists()
        else ()
    )


def _parse_handout_blocks(paths: AssignmentPaths) -> Iterator[_HandoutBlock]:
    source = read_text(paths.template_directory / HANDOUT_FILE_NAME).replace("\r\n", "\n")
    module_name, offset = None, 0
    for match in [*_BLOCK_PATTERN.finditer(source), None]:
        markdown = source[offset : match.start() if match else None]
        for section in re.split(r"^(?=#+ )", markdown, flags=re.M):
            if section.strip():
                yield _HandoutBlock(module_name, "text", section.strip())
        if match:
            module_name, offset = match["module"] or module_name, match.end()
            if match["code"]:
                yield _HandoutBlock(
                    module_name, "experiment" if match["experiment"] else "code", match["code"]
                )


def _find_stub_names(block: _HandoutBlock) -> list[str]:
    statements = split_statements(CodeCell("", 1, block.text)) if block.kind == "code" else ()
    return [
        name
        for statement in statements
        if statement.is_stub
        for name in sorted(statement.bound_names)
    ]


def _append_check_block(block: _HandoutBlock) -> Iterator[_HandoutBlock]:
    """Yield `block`, followed by a block that checks its stubs if it has any.

    The call to `check` is fully qualified, so that a student's function cannot shadow it.
    """
    yield block
    if arguments := ", ".join(f'"{name}"' for name in _find_stub_names(block)):
        yield _HandoutBlock(
            None, "code", f"import grader.notebook\n\ngrader.notebook.check({arguments})"
        )


def _render_notebook(blocks: list[_HandoutBlock]) -> str:
    import nbformat  # Imported lazily: it is slow to import, and a batch does not need it.

    nbformat_v4: Any = nbformat.v4
    blocks = [
        *(cell_block for block in blocks for cell_block in _append_check_block(block)),
        *_SUBMISSION_BLOCKS,
    ]
    cells = [
        (nbformat_v4.new_markdown_cell if block.kind == "text" else nbformat_v4.new_code_cell)(
            block.text, id=f"cell-{number}"
        )
        for number, block in enumerate(blocks, 1)
    ]
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return (
        str(
            nbformat.writes(
                nbformat_v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec})
            )
        )
        + "\n"
    )


def _render_module(blocks: list[_HandoutBlock]) -> str:
    sections = [
        block.text
        if block.kind == "code"
        else "\n".join(f"# {line}".rstrip() for line in block.text.split("\n"))
        for block in blocks
        if block.kind != "experiment"
    ]
    if experiments := [block.text for block in blocks if block.kind == "experiment"]:
        sections.append(
            'if __name__ == "__main__":\n' + textwrap.indent("\n\n".join(experiments), "    ")
        )
    return "\n\n\n".join(sections) + "\n"
