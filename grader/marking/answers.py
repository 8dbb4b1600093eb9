"""Renders a student's answer to one part, or the whole submission, as sanitized HTML."""

import base64
import mimetypes
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from markupsafe import Markup

from grader.assignment.rubric import Part, Rubric
from grader.common.sources import is_notebook, normalize_file_extensions
from grader.gradebook.model.events import Bookmark
from grader.judge.result import Result
from grader.marking.anonymization import Anonymizer
from grader.marking.answer_locations import locate_answer
from grader.marking.documents import (
    MAX_TEXT_LENGTH,
    DocumentRenderer,
    RenderedDocument,
    decode_truncated_text,
)
from grader.reports.failure_groups import group_failures
from grader.reports.html import render_template
from grader.reports.markdown import render_block_markdown
from grader.submissions.written import (
    AnswerFragment,
    extract_answer_fragments,
    find_section_fragments,
    is_document,
    is_pdf,
    iter_cell_fragments,
    list_documents,
    parse_readable_cells,
)

_MAX_CELL_OUTPUT_LENGTH = 3000
_MAX_CELL_COUNT = 2000


class _CellView(NamedTuple):
    number: int
    code: str
    output_text: str
    fragments: list[AnswerFragment]


class _FileView(NamedTuple):
    name: str
    cells: Sequence[_CellView] = ()
    document: RenderedDocument = RenderedDocument()


@dataclass(frozen=True)
class SubmissionView:
    """Renders the files and the result of one submission as HTML for the marking page."""

    student_key: str  # The value of `GradebookRow.key`.
    files: Mapping[str, bytes]
    rubric: Rubric
    anonymizer: Anonymizer
    document_renderer: DocumentRenderer

    def render_automatic_part(self, part: Part, result: Result) -> str:
        checks = [
            check
            for part_result in result.parts
            if part_result.id == part.id
            for check in part_result.checks
        ]
        return self._render_template(
            "automatic", result=result, checks=checks, failure_groups=group_failures(checks)
        )

    def render_written_part(self, part: Part, bookmarks: Sequence[Bookmark]) -> str:
        documents = {
            name: self.document_renderer.render_document(name, self.files[name])
            for name in self._list_document_names()
        }
        return self._render_template(
            "written",
            fragments=find_section_fragments(
                extract_answer_fragments(normalize_file_extensions(self.files)), part.title
            ),
            documents=documents,
            answer_location=locate_answer(part, self.rubric, documents, self.files, bookmarks),
        )

    def render_submission(self, part: Part) -> str:
        """Render every file, except the documents that are already displayed for `part`."""
        displayed_names = self._list_document_names() if part.is_written else []
        name_pairs = zip(self.files, normalize_file_extensions(self.files), strict=False)
        file_views = [
            self._build_file_view(name, normalized_name)
            for name, normalized_name in name_pairs
            if name not in displayed_names
        ]
        return self._render_template(
            "submission", files=sorted(file_views, key=lambda view: not view.cells)
        )

    def _list_document_names(self) -> list[str]:
        """Return the names of the documents that may contain written answers.

        PDFs are first, and names are in natural sort order. A deliverable other than a PDF is
        excluded, because it is the output of a program.
        """
        deliverable_names = {PurePosixPath(path).name for path in self.rubric.deliverables}
        names = [
            name
            for name in list_documents(self.files)
            if is_pdf(name) or PurePosixPath(name).name not in deliverable_names
        ]
        return sorted(names, key=lambda name: (not is_pdf(name), _build_natural_sort_key(name)))

    def _build_file_view(self, name: str, normalized_name: str) -> _FileView:
        """Build the view of the file `name`. `normalized_name` determines the file type."""
        content = self.files[name]
        if is_document(normalized_name):
            return _FileView(name, document=self.document_renderer.render_document(name, content))
        cells, is_complete = (
            parse_readable_cells(content) if is_notebook(normalized_name) else ([], False)
        )
        if is_complete and len(cells) <= _MAX_CELL_COUNT:
            return _FileView(name, list(_iter_cell_views(cells)))
        if b"\0" in content[:MAX_TEXT_LENGTH]:
            return _FileView(name)
        notices = []
        if is_notebook(normalized_name):
            notices.append("This notebook cannot be read whole, so its plain text follows.")
        if len(content) > MAX_TEXT_LENGTH:
            notices.append("Only its start is shown. Download it for the rest.")
        return _FileView(
            name,
            list(_iter_cell_views(cells)),
            RenderedDocument(text=decode_truncated_text(content), notice=" ".join(notices)),
        )

    def _render_fragment(self, fragment: AnswerFragment) -> Markup:
        def resolve_image_url(source: str) -> str | None:
            if source.startswith("attachment:"):
                return fragment.images.get(source.removeprefix("attachment:"))
            # `source` may be a path on the student's machine, so files are matched by base name.
            path = posixpath.normpath(source.replace("\\", "/")).lower()
            candidates = [
                name
                for name in self.files
                if PurePosixPath(name.lower()).name == posixpath.basename(path)
            ]
            image_name = max(candidates, key=lambda name: name.lower().endswith(path), default="")
            mime_type = mimetypes.guess_type(image_name)[0] or ""
            if not mime_type.startswith("image/"):
                return None
            return build_data_url(mime_type, self.files[image_name])

        return render_block_markdown(fragment.markdown, resolve_image_url)

    def _render_template(self, template_name: str, **context: Any) -> str:
        html = render_template(
            f"marking/templates/{template_name}.html",
            submission=self,
            index_by_file={name: index for index, name in enumerate(sorted(self.files))},
            render_fragment=self._render_fragment,
            **context,
        )
        return self.anonymizer.anonymize_html(html)


def _build_natural_sort_key(name: str) -> list[str]:
    """Return a sort key that compares numbers in `name` by value: "page2" precedes "page10"."""
    return [token.zfill(9) if token.isdigit() else token for token in re.split(r"(\d+)", name)]


def _iter_cell_views(cells: Sequence[dict[str, Any]]) -> Iterator[_CellView]:
    for number, cell in enumerate(cells[:_MAX_CELL_COUNT], 1):
        is_code = cell.get("cell_type") == "code"
        yield _CellView(
            number,
            code=replace_surrogates(cell["source"][:MAX_TEXT_LENGTH]) if is_code else "",
            output_text=_extract_output_text(cell),
            fragments=[
                fragment
                for fragment in iter_cell_fragments(cell)
                if fragment.is_output or not is_code
            ],
        )


def _extract_output_text(cell: dict[str, Any]) -> str:
    """Return the text of the non-image outputs of `cell`, truncated to _MAX_CELL_OUTPUT_LENGTH."""
    text = ""
    try:
        for output in cell.get("outputs") or []:
            data = output.get("data", {})
            if "image/png" not in data:
                lines = output.get("text") or data.get("text/plain") or output.get("evalue", "")
                text += "".join(lines)
    except AttributeError, TypeError:  # The cell does not conform to the notebook format.
        return ""
    return replace_surrogates(
        text[:_MAX_CELL_OUTPUT_LENGTH] + "\n…" if len(text) > _MAX_CELL_OUTPUT_LENGTH else text
    )


def replace_surrogates(text: str) -> str:
    """Replace each surrogate code point in `text` with "?", since UTF-8 cannot encode it."""
    return text.encode(errors="replace").decode()


def build_data_url(mime_type: str, content: bytes) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(content).decode()}"
