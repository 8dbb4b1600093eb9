"""Locates a student's written answers by the template's section headings."""

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import pydantic_core

from grader.common.sources import UnreadableSourceError, is_notebook, parse_notebook_cells
from grader.submissions.files import compute_files_digest

_IMAGE_EXTENSIONS = (
    ".png",
    ".jpg",
    ".jpeg",
    ".heic",
    ".heif",
    ".webp",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
)
_DOCUMENT_EXTENSIONS = (".pdf", ".docx", ".doc", ".html", ".tex", ".txt", ".odt", ".rtf", ".pages")
_IMAGE_MIME_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MAX_TEXT_BYTES = 2_000_000
# Notebooks are parsed outside the sandbox, so these limits bound the parser's memory use.
_MAX_CONTAINER_COUNT, _MAX_JSON_ELEMENT_COUNT = 3_000_000, 10_000_000
_HEADING_PATTERN = re.compile(r"(#{1,6}) +(.*)")
# A heading in a raw cell or a comment, such as "Written 2".
_PLAIN_HEADING_PATTERN = re.compile(r"(#{0,6}) *([^\W\d]+ \d.*)")
_DOCSTRING_PATTERN = re.compile(r"(?ms)^[rR]?(\"{3}|'{3})(.*?)\1")


@dataclass
class AnswerFragment:
    """One section of text, or one output figure, from a submitted file."""

    markdown: str = ""
    images: dict[str, str] = field(default_factory=dict)  # Data URLs, keyed by attachment name.
    is_output: bool = False
    is_plain_text: bool = False  # The text is from a raw cell or comments, and is not Markdown.
    code: str = ""  # The source of the code cell whose comments are in `markdown`.

    @property
    def digest_input(self) -> str:
        """Return the text that identifies this fragment in digests.

        Stored marks contain those digests, so the format must not change.
        """
        return (
            f"Piece(markdown={self.markdown!a}, images={self.images!a}, is_output={self.is_output})"
        )


def is_document(path: str) -> bool:
    return (
        path.lower().endswith(_IMAGE_EXTENSIONS + _DOCUMENT_EXTENSIONS)
        and path != "requirements.txt"
    )


def is_image_file(path: str) -> bool:
    return path.lower().endswith(_IMAGE_EXTENSIONS)


def is_pdf(path: str) -> bool:
    return path.lower().endswith(".pdf")


def list_documents(files: Mapping[str, bytes]) -> list[str]:
    """Return the document and image paths in `files`, which a marker must search for answers."""
    return list(filter(is_document, files))


def replace_notebook_outputs(notebook: bytes, figures: Iterable[tuple[int | None, bytes]]) -> bytes:
    """Return `notebook` with its outputs replaced by `figures`, each a (cell number, PNG) pair."""
    cells: list[dict[str, Any]] = [
        cell | {"outputs": []} for cell in _parse_file_cells(".ipynb", notebook)
    ]
    for cell_number, png in figures:
        for cell in cells[(cell_number or 1) - 1 : cell_number]:
            cell["outputs"].append({"data": {"image/png": base64.b64encode(png).decode()}})
    return json.dumps({"cells": cells}).encode()


def extract_answer_fragments(files: Mapping[str, bytes]) -> list[list[AnswerFragment]]:
    """Return the text and figure fragments of each of `files`, split at every heading.

    Only notebooks, Markdown files and modules have fragments.
    """
    return [
        [
            fragment
            for cell in _parse_file_cells(path, content)
            for fragment in iter_cell_fragments(cell)
        ]
        for path, content in files.items()
    ]


def parse_readable_cells(notebook: bytes) -> tuple[list[dict[str, Any]], bool]:
    """Return the cells that can be parsed from `notebook`, and whether the list is complete."""
    container_count = notebook.count(b"[") + notebook.count(b"{") + notebook.count(b"# ")
    if container_count > _MAX_CONTAINER_COUNT or notebook.count(b",") > _MAX_JSON_ELEMENT_COUNT:
        return [], False
    with contextlib.suppress(UnreadableSourceError):
        return parse_notebook_cells(notebook), True
    with contextlib.suppress(UnreadableSourceError, ValueError):
        text = notebook.decode("utf-8-sig", errors="replace")
        partial_notebook = pydantic_core.from_json(text, allow_partial="trailing-strings")
        return parse_notebook_cells(json.dumps(partial_notebook).encode()), False
    return [], False


def _parse_file_cells(path: str, content: bytes) -> list[dict[str, Any]]:
    if is_notebook(path):
        return parse_readable_cells(content)[0]
    if not path.lower().endswith((".md", ".py")):
        return []
    text = content[:_MAX_TEXT_BYTES].decode("utf-8-sig", errors="replace")
    if path.lower().endswith(".py"):
        text = "\n".join(re.findall(r"^# ?(.*?)\r?$", text, re.M))
    return [{"cell_type": "markdown", "source": text}]


def find_section_fragments(
    fragments_per_file: list[list[AnswerFragment]], title: str
) -> list[AnswerFragment]:
    """Return the fragments under the heading `title`, and the previous section's figures."""
    title_words = _split_words(title.partition(":")[0])
    section: dict[str, AnswerFragment] = {}
    for fragments in fragments_per_file:
        preceding_figures: list[AnswerFragment] = []
        section_level = 0  # Zero outside the section.
        for fragment in fragments:
            if heading := _parse_heading(fragment, title_words):
                level, words = heading
                if words[: len(title_words)] == title_words:
                    section_level = level
                    section |= {figure.digest_input: figure for figure in preceding_figures}
                elif level < section_level or (
                    words[:1] == title_words[:1]
                    and (level == section_level or fragment.is_plain_text)
                ):
                    section_level = 0
                preceding_figures = []
            if section_level:
                section[fragment.digest_input] = fragment
            elif fragment.is_output:
                preceding_figures.append(fragment)
    # A submitted copy of the unmodified template repeats the question without the answer, so drop
    # each headed fragment that is a prefix of another.
    texts = sorted(
        {
            fragment.markdown
            for fragment in section.values()
            if _HEADING_PATTERN.match(fragment.markdown)
        }
    )
    prefixes = {text for text, next_text in pairwise(texts) if next_text.startswith(text)}
    return [fragment for fragment in section.values() if fragment.markdown not in prefixes]


def _parse_heading(
    fragment: AnswerFragment, title_words: list[str]
) -> tuple[int, list[str]] | None:
    """Return the level and words of the heading that starts `fragment`, or None.

    In plain text, a heading must be the first of `title_words` and a number, as in "Written 2",
    to be distinguishable from a comment.
    """
    match = (_PLAIN_HEADING_PATTERN if fragment.is_plain_text else _HEADING_PATTERN).match(
        fragment.markdown
    )
    if (
        not match
        or fragment.code
        or (fragment.is_plain_text and _split_words(match[2])[:1] != title_words[:1])
    ):
        return None
    return len(match[1]) or 3, _split_words(match[2])


def compute_answer_digest(
    files: Mapping[str, bytes], fragments_per_file: list[list[AnswerFragment]], title: str
) -> str:
    """Return a digest of all content that a marker is shown for the question `title`."""
    documents = {path: files[path] for path in list_documents(files)}
    # With neither a matching heading nor a document, the answer may be in code comments.
    answer_fragments = find_section_fragments(fragments_per_file, title) or [
        fragment
        for fragments in fragments_per_file
        for fragment in fragments
        if not (fragment.code and documents)
    ]
    return compute_files_digest(
        documents
        | {"": f"[{', '.join(fragment.digest_input for fragment in answer_fragments)}]".encode()}
    )


def iter_cell_fragments(cell: dict[str, Any]) -> Iterator[AnswerFragment]:
    """Yield the text of `cell` split at headings, or its comments, and then its output figures."""
    text, cell_type = cell["source"].encode(errors="replace").decode(), cell.get("cell_type")
    with contextlib.suppress(AttributeError, TypeError):  # The cell's JSON may be malformed.
        if cell_type == "markdown":
            images = {
                name: url
                for name, mime_bundle in (cell.get("attachments") or {}).items()
                if (url := _build_data_url(mime_bundle))
            }
            yield from (
                AnswerFragment(section, images)
                for section in _split_before_pattern(text, r"#{1,6} ")
            )
        elif cell_type == "code" and re.search(
            r"(?m)^[ \t]*[^#\s]", _DOCSTRING_PATTERN.sub("", text)
        ):
            comments = [
                *re.findall(r"#(.*)", text),
                *(docstring for _, docstring in _DOCSTRING_PATTERN.findall(text)),
            ]
            if comments:
                yield AnswerFragment("\n".join(comments), code=text)
        else:
            if cell_type == "code":
                text = re.sub(r"(?m)^[ \t]*#(?!#) ?", "", _DOCSTRING_PATTERN.sub(r"\2", text))
            yield from (
                AnswerFragment(section, is_plain_text=True)
                for section in _split_before_pattern(text, r"#{0,6} *[^\W\d]+ \d")
            )
        for output in cell.get("outputs") or []:
            if url := _build_data_url(output.get("data") or {}):
                yield AnswerFragment(images={"": url}, is_output=True)


def _split_before_pattern(text: str, pattern: str) -> list[str]:
    return [section.strip() for section in re.split(f"(?m)^(?={pattern})", text) if section.strip()]


def _build_data_url(mime_bundle: dict[str, Any]) -> str | None:
    for mime_type in _IMAGE_MIME_TYPES:
        if mime_type in mime_bundle:
            return f"data:{mime_type};base64," + re.sub(
                r"[^A-Za-z0-9+/=]", "", "".join(mime_bundle[mime_type])
            )
    return None


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
