"""Finds the written answers and figures that are missing from a submission."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from grader.common.sources import is_notebook, normalize_file_extensions
from grader.kit.folder import Kit
from grader.submissions.written import (
    AnswerFragment,
    extract_answer_fragments,
    find_section_fragments,
    is_image_file,
    list_documents,
)

_IMAGE_LINK_PATTERN = re.compile(
    r"""!\[[^\]]*\]\(<?([^)>"]+)|<img\s[^<>]*?src\s*=\s*["']([^"']+)"""
)
_PLACEHOLDER_WORDS = {"todo", "tbd", "your", "answer", "here"}


class MissingAnswerFinder:
    def __init__(self, kit: Kit, files: Mapping[str, bytes]) -> None:
        self._files = normalize_file_extensions(files)
        fragments = extract_answer_fragments(self._files)
        self._answers = [
            (part, find_section_fragments(fragments, part.title))
            for part in kit.manifest.rubric.parts
            if part.is_written
        ]
        self._template_lines = {
            line
            for file_fragments in extract_answer_fragments(kit.template_files)
            for line in _tokenize_prose_lines(file_fragments)
        }
        self._image_files = list(filter(is_image_file, self._files))
        # An image that an answer links to, or that is a deliverable, is not a scanned document.
        figure_names = {
            *(name for _, answer in self._answers for name in _find_linked_images(answer)),
            *(posixpath.basename(path).lower() for path in kit.manifest.rubric.deliverables),
        }
        self._document_files = [
            name
            for name in list_documents(self._files)
            if not (is_image_file(name) and posixpath.basename(name).lower() in figure_names)
        ]
        # A report, such as a PDF, is assumed to contain every answer that is not under a heading.
        self._report_files = [
            name
            for name in self._document_files
            if not is_image_file(name) and not name.endswith(".txt")
        ]
        self._document_files += [
            name
            for name in self._files
            if (is_notebook(name) or name.lower().endswith(".md"))
            and name not in kit.template_files
        ]
        self._has_headings = bool(kit.template_files)

    def iter_missing_answer_notices(self) -> Iterator[str]:
        submitted_names = {posixpath.basename(name).lower() for name in self._files}
        for part, answer in self._answers:
            if self._is_blank(answer) and not self._report_files:
                document_list = ", ".join(self._document_files)
                suffix = f" Staff can look for it in {document_list}." if document_list else ""
                yield f"No answer is written under the heading “{part.title}”.{suffix}"
            if part.figures and not (
                _has_figure(answer) or self._image_files or self._report_files
            ):
                yield (
                    f"No figure is saved for “{part.title}”. Run its experiment, and then save the "
                    "notebook, or save the figure as a picture in your folder."
                )
            for name in sorted(_find_linked_images(answer) - submitted_names):
                yield f"“{part.title}” shows the picture {name}, which is not in your folder."

    def iter_unverified_answer_notices(self) -> Iterator[str]:
        """Yield notices of answers and figures that may be in files which only staff can verify."""
        blank_titles = [
            f"“{part.title}”" for part, answer in self._answers if self._is_blank(answer)
        ]
        if blank_titles and self._report_files:
            prefix = (
                f"You have typed no answer under {', '.join(blank_titles)}. "
                if self._has_headings
                else ""
            )
            yield (
                f"{prefix}Staff will look for your written answers in "
                f"{', '.join(self._report_files)}."
            )

        titles_without_figure = [
            f"“{part.title}”"
            for part, answer in self._answers
            if part.figures and not _has_figure(answer)
        ]
        if titles_without_figure and (candidate_files := [*self._report_files, *self._image_files]):
            yield (
                f"Make sure that the figures for {' and '.join(titles_without_figure)} "
                f"are in {', '.join(candidate_files)}."
            )

    def _is_blank(self, answer: Sequence[AnswerFragment]) -> bool:
        has_pasted_image = any(fragment.images and not fragment.is_output for fragment in answer)
        new_lines = (
            line for line in _tokenize_prose_lines(answer) if line not in self._template_lines
        )
        return not has_pasted_image and all(map(_PLACEHOLDER_WORDS.issuperset, new_lines))


def _has_figure(answer: Sequence[AnswerFragment]) -> bool:
    return bool(_find_linked_images(answer)) or any(
        fragment.images or "data:image" in fragment.markdown for fragment in answer
    )


def _tokenize_prose_lines(fragments: Sequence[AnswerFragment]) -> Iterator[tuple[str, ...]]:
    """Yield the lowercase words of each prose line in `fragments`, ignoring its formatting."""
    for fragment in fragments:
        if not fragment.code:
            for line in fragment.markdown.split("\n"):
                yield tuple(re.findall(r"\w+", line.lower()))


def _find_linked_images(answer: Sequence[AnswerFragment]) -> set[str]:
    """Return the lowercase base names of the image files that `answer` links to."""
    urls = (
        "".join(groups).strip()
        for fragment in answer
        for groups in _IMAGE_LINK_PATTERN.findall(fragment.markdown)
    )
    return {
        posixpath.basename(unquote(url).replace("\\", "/")).lower()
        for url in urls
        if not url.startswith(("attachment:", "data:"))
    }
