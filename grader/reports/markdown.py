"""Renders Markdown with LaTeX formulas as HTML that needs no script, font or network access."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.amsmath import amsmath_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin

from grader.reports.formulas import render_mathml

_MATH_TAGS = """
    math mrow mi mn mo mtext mspace msub msup msubsup mfrac msqrt mroot mover munder munderover
    mtable mtr mtd mstyle mpadded mphantom menclose
"""
_MATH_ATTRIBUTES = """
    display displaystyle mathvariant stretchy fence form accent columnalign linethickness lspace
    rspace minsize maxsize
"""
_EMBEDDED_IMAGE_PATTERN = re.compile(r"data:image/(png|jpeg|gif|webp|svg\+xml);base64,")
_HTML_IMAGE_PATTERN = re.compile(
    r"""<img\s[^<>]*?src\s*=\s*(?:"([^"<>]*)"|'([^'<>]*)')[^<>]*>""", re.I
)
_BRACKETED_FORMULA_PATTERN = re.compile(
    r"\\{1,2}\(((?:(?!\\\().)+?)\\{1,2}\)"
    r"|(?<!\\)\\{1,2}\[(?![\d.]+[a-z]{2}\])((?:(?!\\\[).)+?)\\{1,2}\]",  # This excludes \\[2pt].
    re.S,
)
# The Markdown parser recognizes these environments only at the start of a line.
_BARE_ENVIRONMENT_PATTERN = re.compile(
    r"\$[^$]*\$|(?<=[^\n])\\begin\{((?:align|equation|gather)\*?)\}(?:(?!\\begin\{\1).)*?\\end\{\1\}",
    re.S,
)
_VERBATIM_PATTERN = re.compile(r"(```.*?```|`[^`\n]*`|\$\$.*?\$\$)", re.S)
# As in Pandoc, "$5 and $10" is not a formula.
_FORMULA_PATTERN = re.compile(r"\$\$([^$]+)\$\$|(?<!\\)\$([^\s$](?:[^$\n]*[^\s$\\])?)\$(?!\d)")


def _render_image(
    renderer: Any, tokens: Sequence[Token], index: int, _: Any, env: dict[str, Any]
) -> str:
    """Render the image token at `index` with a data URL, or as a placeholder if it has none."""
    source = unquote(str(tokens[index].attrs["src"]))
    url = (
        source
        if _EMBEDDED_IMAGE_PATTERN.match(source)
        else env.get("resolve_image", lambda _: None)(source)
    )
    if not url:
        return f"<em>[A picture that was not handed in: {escape(source[:200])}]</em>"
    return f'<img src="{escape(url)}" alt="A picture">'


def _filter_image_source(tag: str, attribute: str, value: str) -> str | None:
    return None if attribute == "src" and not _EMBEDDED_IMAGE_PATTERN.match(value) else value


@functools.cache
def _get_parser_and_sanitizer() -> tuple[MarkdownIt, nh3.Cleaner]:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.use(
        dollarmath_plugin,
        renderer=lambda latex, options: render_mathml(latex, options["display_mode"]),
        double_inline=True,
        allow_labels=False,
    )
    parser.use(amsmath_plugin, renderer=lambda latex: render_mathml(latex, True))
    parser.add_render_rule("image", _render_image)
    math_tags = set(_MATH_TAGS.split())
    sanitizer = nh3.Cleaner(
        tags=(nh3.ALLOWED_TAGS | math_tags) - {"a", "area", "map"},
        attributes={"img": {"src", "alt"}, "ol": {"start"}}
        | {tag: set(_MATH_ATTRIBUTES.split()) for tag in math_tags},
        allowed_classes={"span": {"formula", "block"}},
        url_schemes={"data"},
        attribute_filter=_filter_image_source,
    )
    return parser, sanitizer


def render_block_markdown(
    text: str, resolve_image: Callable[[str], str | None] = lambda _: None
) -> Markup:
    """Render the Markdown `text`, which may be untrusted, as sanitized HTML.

    `resolve_image` returns the data URL of an image that `text` refers to. No URL is ever fetched.
    """
    segments = _VERBATIM_PATTERN.split(text)
    segments[::2] = map(_normalize_jupyter_markdown, segments[::2])
    parser, sanitizer = _get_parser_and_sanitizer()
    return Markup(
        sanitizer.clean(parser.render("".join(segments), {"resolve_image": resolve_image}))
    )


def _normalize_jupyter_markdown(text: str) -> str:
    """Convert Jupyter's image and formula syntax in `text` to forms that the parser supports."""
    text = _HTML_IMAGE_PATTERN.sub(
        lambda tag: f"![](<{''.join((tag[1] or tag[2] or '').splitlines())}>)", text
    )
    text = re.sub(r"(?<=\]\()attachment:[^)\n\"]+(?=\))", r"<\g<0>>", text)
    text = _BARE_ENVIRONMENT_PATTERN.sub(
        lambda match: match[0] if match[0][0] == "$" else f"$${match[0]}$$", text
    )
    text = re.sub(
        r"(?m)^\|.*", lambda row: _FORMULA_PATTERN.sub(_escape_vertical_bars, row[0]), text
    )
    return _BRACKETED_FORMULA_PATTERN.sub(
        lambda match: f"${match[1].strip()}$" if match[1] else f"$${match[2]}$$", text
    )


def _escape_vertical_bars(formula: re.Match[str]) -> str:
    """Replace each `|` in `formula` by a LaTeX macro, because `|` would end a table cell."""
    return formula[0].replace(r"\|", r"\Vert{}").replace("|", r"\vert{}")


def render_formulas(text: str) -> Markup:
    """Render the `$…$` formulas in `text` as MathML, and escape all other text."""
    html, end = Markup(), 0
    for formula in _FORMULA_PATTERN.finditer(text):
        mathml = render_mathml(formula[1] or formula[2], bool(formula[1]))
        html += text[end : formula.start()] + Markup(_get_parser_and_sanitizer()[1].clean(mathml))
        end = formula.end()
    return html + text[end:]


@functools.lru_cache(maxsize=2048)
def render_inline_markdown(text: str) -> Markup:
    parser, sanitizer = _get_parser_and_sanitizer()
    return Markup(sanitizer.clean(parser.renderInline(text)))
