"""Renders a student's PDF. This module runs in a sandbox, since a PDF may exploit the parser."""

import io
import re
from collections.abc import Iterator
from typing import Any

import pypdfium2

_PAGE_WIDTH_PIXELS = 1400
_MAX_LINES_PER_PAGE = 300


def render_pages(max_page_count: int) -> dict[str, Any]:
    """Return answer.pdf's page count, and its first `max_page_count` pages as JPEG and text."""
    document = pypdfium2.PdfDocument("answer.pdf")
    pages = []
    for index in range(min(len(document), max_page_count)):
        page, buffer = document[index], io.BytesIO()
        scale = min(
            _PAGE_WIDTH_PIXELS / page.get_width(), 4 * _PAGE_WIDTH_PIXELS / page.get_height()
        )
        image = page.render(scale=scale).to_pil().convert("RGB")
        image.save(buffer, "JPEG", quality=80)
        pages.append(
            {
                "picture": buffer.getvalue(),
                "size": image.size,
                "lines": list(_iter_text_lines(page)),
            }
        )
    return {"count": len(document), "pages": pages}


def _iter_text_lines(page: Any) -> Iterator[dict[str, Any]]:
    """Yield each text line of `page`, with its left, top, width and height as page fractions."""
    text_page, (x0, y0, x1, y1) = page.get_textpage(), page.get_bbox()
    code_points = (
        pypdfium2.raw.FPDFText_GetUnicode(text_page, i)
        for i in range(min(text_page.count_chars(), 30_000))
    )
    text = "".join(
        chr(code_point) if 0 < code_point < 0xD800 or 0xE000 <= code_point < 0x110000 else " "
        for code_point in code_points
    )
    for match in list(re.finditer(r"\S[^\r\n]*", text))[:_MAX_LINES_PER_PAGE]:
        boxes = [
            text_page.get_charbox(i, loose=True) for i in range(*match.span()) if text[i].strip()
        ]
        left, right = min(box[0] for box in boxes), max(box[2] for box in boxes)
        # The first character sets the height, since a formula may extend above or below the line.
        top, bottom = boxes[0][3], boxes[0][1]
        x_range = (left - x0) / (x1 - x0), (right - x0) / (x1 - x0)
        y_range = (y1 - top) / (y1 - y0), (y1 - bottom) / (y1 - y0)
        for _ in range(page.get_rotation() // 90):
            x_range, y_range = (1 - y_range[1], 1 - y_range[0]), x_range
        line_box = x_range[0], y_range[0], x_range[1] - x_range[0], y_range[1] - y_range[0]
        yield {"text": match[0][:300].strip(), "box": line_box, "height": top - bottom}
