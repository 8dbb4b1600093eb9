"""Formats and sanitizes plain text for terminals and logs."""

import functools
import re
from typing import Any

from grader.judge.rounding import convert_to_fraction, round_half_up

_CONTROL_CHARACTER_PATTERN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]"
)
_SUPERSCRIPT_BY_CHARACTER = {"⊤": "ᵀ", "T": "ᵀ", "2": "²", "3": "³", "*": "*"}
# Literal braces are encoded as \0 and \1 while grouping braces are converted to parentheses.
_BRACE_BY_PLACEHOLDER = {0: "{", 1: "}"}


def format_points(value: float) -> str:
    return f"{float(round_half_up(convert_to_fraction(value))):g}"


def replace_control_characters(text: str) -> str:
    """Replace the terminal control and bidirectional formatting characters in `text` by U+FFFD."""
    return _CONTROL_CHARACTER_PATTERN.sub("\ufffd", text)


def escape_control_characters(text: str, allowed_characters: str = "") -> str:
    """Replace each control character not in `allowed_characters` by an escape such as `\\x1b`.

    Unlike `replace_control_characters`, this keeps distinct ids distinct.
    """
    return re.sub(
        rf"[\t\n]|{_CONTROL_CHARACTER_PATTERN.pattern}",
        lambda match: (
            match[0]
            if match[0] in allowed_characters
            else match[0].encode("unicode_escape").decode()
        ),
        text,
    )


def format_single_line(text: str) -> str:
    return " ".join(replace_control_characters(text).split())


def convert_tex_to_unicode(markdown: str) -> str:
    """Return `markdown` with each `$…$` formula converted to Unicode text."""
    return re.sub(r"\$([^$]+)\$", lambda formula: _convert_formula(formula[1]), markdown)


@functools.lru_cache(maxsize=512)
def _convert_formula(tex: str) -> str:
    converter, parser_context = _get_tex_converter()
    text = converter.latex_to_text(re.sub(r"(?<!\\)%", r"\\%", tex), latex_context=parser_context)
    text = re.sub(r"\^([⊤T23*])", lambda match: _SUPERSCRIPT_BY_CHARACTER[match[1]], text)
    return text.replace("{", "(").replace("}", ")").translate(_BRACE_BY_PLACEHOLDER)


@functools.cache
def _get_tex_converter() -> tuple[Any, Any]:
    """Return a pylatexenc converter and the parser context to use with it.

    By default, pylatexenc omits `\\|` and does not parenthesize the operands of a fraction.
    """
    from pylatexenc import latex2text, latexwalker, macrospec

    # pylatexenc passes `l2tobj` by keyword.
    def format_fraction(node: Any, l2tobj: Any) -> str:
        operands = (
            l2tobj.nodelist_to_text(getattr(argument, "nodelist", [argument]))
            for argument in node.nodeargd.argnlist
        )
        return "/".join(
            operand if re.fullmatch(r"[\d.]+|\w", operand) else f"({operand})"
            for operand in operands
        )

    fraction_macros = ("frac", "tfrac", "dfrac")
    parser_context = latexwalker.get_default_latex_context_db()
    text_context = latex2text.get_default_latex_context_db()
    parser_context.add_context_category(
        "grader", [macrospec.MacroSpec(name, "{{") for name in fraction_macros], prepend=True
    )
    replacements = dict.fromkeys(fraction_macros, format_fraction) | {
        "|": "‖",
        "{": "\0",
        "}": "\1",
    }
    replacements |= {name: name for name in ("max", "min", "log", "exp", "det", "arg")}
    text_context.add_context_category(
        "grader", [latex2text.MacroTextSpec(*pair) for pair in replacements.items()], prepend=True
    )
    converter = latex2text.LatexNodes2Text(
        text_context,
        keep_braced_groups=True,
        strict_latex_spaces={"between-latex-constructs": True},
    )
    return converter, parser_context


def sanitize_log_text(text: str) -> str:
    """Return `text` without control characters and sequences that CI runners parse as commands."""
    text = re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", replace_control_characters(text))
    return text.replace("##[", "## [").replace("##vso[", "## vso[")
