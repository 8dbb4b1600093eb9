"""Provides the Jinja environment and the filters that all HTML pages share."""

import functools
import hashlib
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from grader.common.paths import PACKAGE_DIRECTORY
from grader.reports.chart import compute_chart_layout
from grader.reports.plain import format_points, replace_control_characters


def render_markdown(text: str) -> Markup:
    # The module is slow to import, and a repeated batch may render no page.
    from grader.reports.markdown import render_inline_markdown

    return render_inline_markdown(text)


def render_marker_comment(text: str) -> Markup:
    """Render a marker's comment as HTML, interpreting only the `$…$` formulas in `text`."""
    from grader.reports.markdown import render_formulas

    return render_formulas(replace_control_characters(text))


def render_code_spans(text: str) -> Markup:
    """Escape `text`, which may be untrusted, and convert its backtick spans to <code> elements."""
    return Markup(
        re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(replace_control_characters(text))))
    )


@functools.cache
def _get_jinja_environment() -> Environment:
    environment = Environment(
        # Other packages name their templates by paths relative to PACKAGE_DIRECTORY.
        loader=FileSystemLoader([PACKAGE_DIRECTORY / "reports" / "templates", PACKAGE_DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "markdown": render_markdown,
        "render_code_spans": render_code_spans,
        "render_marker_comment": render_marker_comment,
        "layout": compute_chart_layout,
        "points": format_points,
        "replace_control_characters": replace_control_characters,
    }
    return environment


def render_template(template: str, **context: Any) -> str:
    return _get_jinja_environment().get_template(template).render(context) + "\n"


def preload_templates() -> None:
    """Compile the feedback templates and import the Markdown renderer before their first use."""
    for template in "feedback.html", "finding.html":
        _get_jinja_environment().get_template(template)
    render_markdown("$x$")


def compute_templates_digest() -> str:
    """Return a digest of all templates and source files in this package."""
    files = sorted(file for file in Path(__file__).parent.rglob("*.*") if file.suffix != ".pyc")
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
