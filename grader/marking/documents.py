"""Renders submitted documents as images or plain text, so that a browser executes none of them."""

import functools
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from grader.common.errors import UserError
from grader.common.limits import Limits
from grader.common.stored_model import StoredModel
from grader.execution.launch.base import Sandbox
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.supervisor import RunnerStartupError
from grader.execution.proxy.workload import Workload
from grader.marking.render_cache import RenderCache
from grader.sandbox.backends import open_sandbox

MAX_TEXT_LENGTH = 200_000  # Display limit for one file or one cell.
_MAX_PAGE_COUNT = 60
_PDF_CACHE_SIZE = 8
_PDF_RENDERER_PATH = Path(__file__).with_name("pdf_pages.py")
_IMAGE_FORMAT_BY_EXTENSION = {
    ".png": "png",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".gif": "gif",
    ".webp": "webp",
    ".bmp": "bmp",
}
_TEXT_EXTENSIONS = (".txt", ".tex", ".html")


class PdfTextLine(StoredModel):
    model_config = ConfigDict(allow_inf_nan=False)

    text: str
    box: tuple[float, float, float, float]  # Left, top, width and height, as page fractions.
    height: float  # Height of the first character, in PDF units.


class DocumentPage(StoredModel):
    image: bytes = Field(alias="picture")
    image_format: str = "jpeg"
    size: tuple[int, int] | None = None
    lines: list[PdfTextLine] = []


class _RenderedPdf(StoredModel):
    page_count: int = Field(alias="count")
    pages: list[DocumentPage]


@dataclass(frozen=True)
class RenderedDocument:
    pages: list[DocumentPage] = field(default_factory=list)
    text: str = ""
    notice: str = ""


class DocumentRenderer:
    """Converts submitted files to RenderedDocument. PDFs are rendered in a sandbox and cached."""

    def __init__(self, results_directory: Path) -> None:
        self._results_directory, self._cache = results_directory, RenderCache(results_directory)
        self._sandbox: Sandbox | None = None
        # The browser requests each page separately, so recent PDFs are also cached in memory.
        self._get_cached_pdf = functools.lru_cache(_PDF_CACHE_SIZE)(self._load_rendered_pdf)

    def render_document(self, file_name: str, content: bytes) -> RenderedDocument:
        """Render `content` according to the extension of `file_name`."""
        extension = PurePosixPath(file_name).suffix.lower()
        if extension == ".pdf":
            return self._render_pdf(content)
        if image_format := _IMAGE_FORMAT_BY_EXTENSION.get(extension):
            return RenderedDocument([DocumentPage(image=content, image_format=image_format)])
        if extension in _TEXT_EXTENSIONS:
            return RenderedDocument(text=decode_truncated_text(content))
        return RenderedDocument(
            notice="This kind of file cannot be shown here. Download it to read it."
        )

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def _render_pdf(self, content: bytes) -> RenderedDocument:
        try:
            pdf = self._get_cached_pdf(content)
        except UserError, RunnerStartupError:
            return RenderedDocument(
                notice="PDFs are drawn in a sandbox, and none works here: see `grader doctor`."
            )
        except ValidationError:
            return RenderedDocument(
                notice="This PDF could not be drawn. It may be damaged or locked. Download it to try."
            )
        # The format becomes a MIME type, so the untrusted sandbox output must not determine it.
        pages = [page.model_copy(update={"image_format": "jpeg"}) for page in pdf.pages]
        notice = f"Only {_MAX_PAGE_COUNT} of its {pdf.page_count} pages are shown. Download it for the rest."
        return RenderedDocument(pages, notice=notice if pdf.page_count > _MAX_PAGE_COUNT else "")

    def _load_rendered_pdf(self, content: bytes) -> _RenderedPdf:
        renderer_source = _PDF_RENDERER_PATH.read_bytes()
        return _RenderedPdf.model_validate(
            self._cache.get_or_create_value(
                renderer_source + content, lambda: self._run_pdf_renderer(renderer_source, content)
            )
        )

    def _run_pdf_renderer(self, renderer_source: bytes, pdf_content: bytes) -> Any:
        workload = Workload(
            {_PDF_RENDERER_PATH.name: renderer_source, "answer.pdf": pdf_content},
            {},
            ["render_pages"],
        )
        self._sandbox = self._sandbox or open_sandbox("auto", [self._results_directory])
        with SandboxExecutor(
            self._sandbox, workload, Limits.model_validate({"answer_mb": 96})
        ) as executor:
            return executor.call_function("render_pages", [_MAX_PAGE_COUNT], 60).value


def decode_truncated_text(content: bytes) -> str:
    """Decode the first MAX_TEXT_LENGTH bytes of `content` as UTF-8, replacing invalid bytes."""
    return content[:MAX_TEXT_LENGTH].decode("utf-8-sig", errors="replace")
