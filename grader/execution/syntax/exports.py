"""Recovers Python code from the IPython magics in a notebook that was exported as a module."""

import ast
import re

# These magics only time their code or capture its output.
WRAPPING_MAGICS = ("time", "capture", "prun")
_COLAB_BLOCK_PATTERN = re.compile(
    r"^(# Commented out IPython magic to ensure Python compatibility\.\n)"
    rf"# %%(?:{'|'.join(WRAPPING_MAGICS)})\b.*((?:\n#(?: .*)?$)*)",
    re.M,
)


def uncomment_colab_cells(source: str) -> str:
    """Return `source` with the body of each `%%time` cell uncommented, preserving line numbers."""
    return _COLAB_BLOCK_PATTERN.sub(
        lambda match: match[1] + re.sub(r"\n# ?", "\n", match[2]), source
    )


def unwrap_magic_call(node: ast.stmt) -> list[ast.stmt]:
    """Return the statements in `get_ipython().run_cell_magic("time", ...)`, or else `[node]`.

    Each returned statement has the source position of `node`.
    """
    match node:
        case ast.Expr(
            ast.Call(
                ast.Attribute(
                    ast.Call(ast.Name("get_ipython")), "run_cell_magic" | "run_line_magic"
                ),
                [ast.Constant(magic), *_, ast.Constant(str(source))],
            )
        ) if magic in WRAPPING_MAGICS:
            try:
                tree = ast.parse(source)
            except SyntaxError:
                return [node]
            for descendant in ast.walk(tree):
                ast.copy_location(descendant, node)
            return tree.body
    return [node]
