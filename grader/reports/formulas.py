"""Converts a LaTeX formula to MathML, split into segments between which a line can wrap."""

import re
from collections.abc import Iterator

from latex2mathml.converter import convert
from markupsafe import escape

# latex2mathml does not support these environments, and would display each `&` literally.
_ALIGN_ENVIRONMENT_PATTERN = re.compile(
    r"\\(begin|end)\{(?:aligned(?:at)?|alignat|flalign|eqnarray)\*?\}(?:\{\d\})?"
)
_GATHER_ENVIRONMENT_PATTERN = re.compile(r"\\(begin|end)\{(?:gather(?:ed)?|multline)\*?\}")
_MACRO_DEFINITION_PATTERN = re.compile(r"\\(?:(?:re)?new(?:command|environment)|def)(?![a-zA-Z])")
_NUMBERING_PATTERN = re.compile(r"\\label\{[^}]*\}|\\no(?:number|tag)\b")
_TOKEN_PATTERN = re.compile(r"\\[a-zA-Z]+|\\.|\S")
_LINE_BREAK_OPERATORS = {
    "=",
    "+",
    "-",
    r"\le",
    r"\leq",
    r"\ge",
    r"\geq",
    r"\approx",
    r"\implies",
    r"\quad",
}
_UNBREAKABLE_PATTERN = re.compile(r"\\(over|choose|atop|big+l?|Big+l?|\w+style)\b|[-+=]\s*[\^_]")
_MIN_SEGMENT_LENGTH = 12
_NORM_BAR_PATTERN = re.compile(r"<mo( fence=\"false\"[^<>]*>&#x02016;)")


def render_mathml(latex: str, is_block: bool) -> str:
    """Return `latex` as MathML, or as escaped source code if it cannot be converted.

    The caller must sanitize the result, because latex2mathml does not escape markup in `\\text{}`.
    """
    if _MACRO_DEFINITION_PATTERN.search(latex):  # A recursive macro would expand infinitely.
        return f"<code>{escape(latex)}</code>"
    normalized = _GATHER_ENVIRONMENT_PATTERN.sub(
        r"\\\1{matrix}",
        _ALIGN_ENVIRONMENT_PATTERN.sub(r"\\\1{align*}", _NUMBERING_PATTERN.sub("", latex)),
    )
    if is_block and "\\\\" in normalized and "\\begin" not in normalized:
        normalized = rf"\begin{{align*}}{normalized}\end{{align*}}"
    try:
        elements = [
            convert(segment, display="block" if is_block else "inline")
            for segment in _split_formula(normalized)
        ]
    except Exception:  # latex2mathml raises many unrelated exception types.
        return f"<code>{escape(latex)}</code>"
    html = "".join(f'<span class="formula">{element}</span>' for element in elements)
    # By default, Firefox spaces the bars of a norm like a relational operator.
    html = _NORM_BAR_PATTERN.sub(r'<mo lspace="0" rspace="0"\1', html)
    return f'<span class="block">{html}</span>' if is_block else html


def _split_formula(latex: str) -> Iterator[str]:
    """Split a long `latex` after its top-level operators, because browsers cannot wrap MathML."""
    if _UNBREAKABLE_PATTERN.search(latex):
        yield latex
        return
    start = depth = 0
    for token in _TOKEN_PATTERN.finditer(latex):
        if token[0] in ("{", r"\left", r"\begin"):
            depth += 1
        elif token[0] in ("}", r"\right", r"\end"):
            depth -= 1
        is_long = min(token.start() - start, len(latex) - token.end()) > _MIN_SEGMENT_LENGTH
        if (
            not depth
            and is_long
            and token[0] in _LINE_BREAK_OPERATORS
            and latex[token.start() - 1] not in "^_"
        ):
            yield latex[start : token.end()] + "{}"
            start = token.end()
    yield latex[start:]
