"""Splits a cell into top-level statements, so that each can fail independently."""

import ast
import copy
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from grader.common.sources import CodeCell, SourceLocation
from grader.execution.syntax.exports import (
    WRAPPING_MAGICS,
    uncomment_colab_cells,
    unwrap_magic_call,
)

DEFINITION_NODE_TYPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
COMPREHENSION_NODE_TYPES = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_BLOCK_START_PATTERN = re.compile(r"(?!(else|elif|except|finally)\b)[^\s#)\]}]")
_WRAPPING_MAGIC_PATTERN = re.compile(rf"\A(\s*)%%({'|'.join(WRAPPING_MAGICS)})\b.*")
_DEFINITION_PATTERN = re.compile(r"def |class |\w+\s*(:.*)?=\s*(lambda\b|\{|dict\()")
_ASYNC_KEYWORD_PATTERN = re.compile(r"\b(await|async)\b")
_INCOMPLETE_INPUT_MESSAGES = ("unterminated triple-quoted", "was never closed", "unexpected EOF")
_MAX_JOINED_BLOCK_COUNT = 300


@dataclass(frozen=True, eq=False)
class Statement:
    """A top-level statement of `cell`, or a block that failed to parse."""

    cell: CodeCell
    index: int
    line: int
    node: ast.stmt | SyntaxError
    can_be_stub: bool = True

    @property
    def key(self) -> str:
        return f"{self.cell.file}:{self.cell.number}:{self.index}"

    @cached_property
    def location(self) -> SourceLocation:
        return self.cell.get_location(self.line)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.node)) if isinstance(self.node, ast.stmt) else []

    @property
    def first_line(self) -> int:
        decorators = getattr(self.node, "decorator_list", [])
        return min([self.line, *(node.lineno for node in decorators)])

    @property
    def _source_text(self) -> str:
        return "\n".join(self.cell.lines[self.line - 1 : getattr(self.node, "end_lineno", None)])

    @property
    def can_catch_exceptions(self) -> bool:
        return "except" in self._source_text

    @property
    def has_top_level_await(self) -> bool:
        return not isinstance(self.node, DEFINITION_NODE_TYPES) and bool(
            _ASYNC_KEYWORD_PATTERN.search(self._source_text)
        )

    @property
    def is_main_guard(self) -> bool:
        tokens = ast.unparse(self.node.test).split() if isinstance(self.node, ast.If) else []
        return {"__name__", "'__main__'"} <= set(tokens)

    @property
    def is_skipped_main_guard(self) -> bool:
        """Return whether the statement is a module's main guard. A notebook's main guard runs."""
        return not self.cell.number and self.is_main_guard

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def imported_modules(self) -> set[str]:
        """Return every component of each dotted name that the statement imports."""
        nodes = self.nodes if self.is_import else []
        names = (getattr(node, "module", None) or getattr(node, "name", "") for node in nodes)
        return {component for name in names for component in name.split(".")}

    @cached_property
    def bound_names(self) -> frozenset[str]:
        """Return the global names that the statement binds, or would bind if it ran."""
        if isinstance(self.node, SyntaxError):
            header = "\n".join(self.cell.lines[self.line - 1 : self.line + 2])
            match = re.match(r"(?:@.*\n)*(?:(?:def|class)\s+(\w+)|(\w+)\s*=)", header)
            return frozenset([match[1] or match[2]] if match else [])
        if self.location.source.startswith("%run "):
            return frozenset("*")
        return frozenset(_iter_bound_names(self.node))

    @cached_property
    def defined_names(self) -> frozenset[str]:
        """Return the global names that the statement binds other than by an import."""
        if isinstance(self.node, SyntaxError):
            return self.bound_names
        return frozenset(_iter_bound_names(self.node, include_imports=False))

    @property
    def is_definition(self) -> bool:
        """Return whether the statement defines a function, class, lambda or dict.

        `def margin` and `concepts = {...}` are definitions, but `margin = margin(w, X, y)` is not.
        """
        return isinstance(self.node, DEFINITION_NODE_TYPES) or bool(
            _DEFINITION_PATTERN.match(self.location.source)
        )

    @property
    def is_constant(self) -> bool:
        """Return whether the statement assigns a constant, such as `1e-5` or `np.log(2 * np.pi)`.

        A value that is read from a file or generated randomly is not a constant.
        """
        if not isinstance(self.node, ast.Assign):
            return False
        names = {node.id for node in ast.walk(self.node.value) if isinstance(node, ast.Name)}
        is_pure = not re.search(r"['\"]|random", ast.unparse(self.node.value))
        return not names or (is_pure and names <= {"np", "numpy", "math", "float"})

    @property
    def parameter_names(self) -> list[str]:
        if not isinstance(self.node, ast.FunctionDef):
            return []
        return [parameter.arg for parameter in (*self.node.args.posonlyargs, *self.node.args.args)]

    @cached_property
    def is_stub(self) -> bool:
        """Return whether the statement is a template's placeholder, not an implementation."""
        match self.node if self.can_be_stub else None:
            case ast.Assign(value=ast.Dict(values=values)) if values:
                return all(isinstance(node, ast.Constant) and node.value is None for node in values)
            case ast.Assign(value=ast.Constant(value=value)):
                return value is None or value is ...
            case ast.FunctionDef(body=body):
                return _is_stub_body(body)
            case ast.ClassDef(body=body):
                # A template often implements the constructor.
                methods = [
                    node
                    for node in body
                    if isinstance(node, ast.FunctionDef) and node.name != "__init__"
                ]
                return bool(methods) and all(_is_stub_body(method.body) for method in methods)
        return False

    def has_same_syntax_tree(self, other: "Statement") -> bool:
        if isinstance(self.node, SyntaxError) or isinstance(other.node, SyntaxError):
            return False
        return ast.dump(self.node) == ast.dump(other.node)


def split_statements(cell: CodeCell) -> list[Statement]:
    text = (
        _WRAPPING_MAGIC_PATTERN.sub(r"\1", cell.text)
        if cell.number
        else uncomment_colab_cells(cell.text)
    )
    try:
        nodes: list[tuple[int, ast.stmt | SyntaxError]] = list(_parse_statements(text, 0, cell))
    except SyntaxError:
        nodes = list(_parse_blocks_with_recovery(text.split("\n"), cell))
    return [Statement(cell, index, line, node) for index, (line, node) in enumerate(nodes)]


def hoist_main_guard_definitions(statements: list[Statement]) -> list[Statement]:
    """Return `statements`, followed by the imports, definitions and constants in main guards.

    A module's main guard does not run. A statement is not hoisted if code outside the guards
    already binds all of its names.
    """
    guards = [statement for statement in statements if statement.is_main_guard]
    bound_names = {
        name
        for statement in statements
        if statement not in guards and not statement.is_stub
        for name in statement.bound_names
    }
    all_statements = list(statements)
    for guard in guards:
        assert isinstance(guard.node, ast.If)
        for node in _flatten_statements(guard.node.body):
            candidate = Statement(guard.cell, len(all_statements), node.lineno, node)
            is_cheap = candidate.is_import or candidate.is_definition or candidate.is_constant
            is_cheap &= not isinstance(getattr(node, "value", None), ast.DictComp)
            if is_cheap and not candidate.bound_names <= bound_names - {"*"}:
                all_statements.append(candidate)
    return all_statements


def _flatten_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements of `body`, replacing each `try` or `with` statement by its body."""
    for node in body:
        yield from (
            _flatten_statements(node.body)
            if isinstance(node, ast.Try | ast.With)
            else _split_import(node)
        )


def _parse_statements(text: str, line_offset: int, cell: CodeCell) -> list[tuple[int, ast.stmt]]:
    """Return the line and node of each statement in `text`, at `line_offset` lines into `cell`."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = _parse_python_source("\n" * line_offset + text)
        except SyntaxError:
            if cell.number is None:
                raise
            blank_line_count = len(text) - len(text.lstrip("\n"))
            tree = _parse_python_source(
                "\n" * (line_offset + blank_line_count) + _transform_magics(text[blank_line_count:])
            )
    nodes = (unwrapped for node in tree.body for unwrapped in unwrap_magic_call(node))
    return [(node.lineno, split_node) for node in nodes for split_node in _split_import(node)]


def _parse_python_source(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def _transform_magics(text: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        return str(TransformerManager().transform_cell(textwrap.dedent(text)))
    except Exception:  # IPython raises many types on invalid code. The parser reports the error.
        return text


def _parse_blocks_with_recovery(
    lines: list[str], cell: CodeCell
) -> Iterator[tuple[int, ast.stmt | SyntaxError]]:
    """Yield the line and node of each statement in `lines`, or a SyntaxError for an invalid block.

    A block starts in column 0, unless a string or bracket is open.
    """
    block_starts = [
        i
        for i, line in enumerate(lines)
        if i == 0 or (_BLOCK_START_PATTERN.match(line) and not lines[i - 1].startswith("@"))
    ]
    boundaries = [*block_starts, len(lines)]
    block_index = 0
    while block_index < len(block_starts):
        start, errors = block_starts[block_index], []
        for end_index in range(
            block_index + 1, min(len(boundaries), block_index + _MAX_JOINED_BLOCK_COUNT)
        ):
            try:
                yield from _parse_statements(
                    "\n".join(lines[start : boundaries[end_index]]), start, cell
                )
            except SyntaxError as error:
                errors.append(error)
                if any(message in error.msg for message in _INCOMPLETE_INPUT_MESSAGES):
                    continue
            else:
                block_index, errors = end_index, []
            break
        if errors:
            yield start + 1, errors[0]
            block_index += 1


def _split_import(node: ast.stmt) -> list[ast.stmt]:
    """Return one import statement for each name that `node` imports, or else `[node]`.

    `import seaborn, numpy` must bind `numpy` even if seaborn is not installed.
    """
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return [node]
    imports: list[ast.stmt] = []
    for alias in node.names:
        single_import = copy.copy(node)  # A copy keeps every other field, such as `is_lazy`.
        single_import.names = [alias]
        imports.append(single_import)
    return imports


def _iter_bound_names(root: ast.AST, include_imports: bool = True) -> Iterator[str]:
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, DEFINITION_NODE_TYPES):
            yield node.name
        elif isinstance(node, ast.alias) and include_imports:
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif not isinstance(node, (ast.Lambda, *COMPREHENSION_NODE_TYPES)):
            pending.extend(ast.iter_child_nodes(node))


def _is_stub_body(body: list[ast.stmt]) -> bool:
    for node in body:
        if isinstance(node, ast.Raise) and "NotImplemented" in ast.dump(node):
            return True
        if any(isinstance(descendant, ast.Return) for descendant in ast.walk(node)):
            break
    return all(_is_no_op(node) for node in body)


def _is_no_op(node: ast.stmt) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Return(None | ast.Constant(None)):
            return True
    return False
