"""Locates the start of the answer to a written part in a student's documents.

A marker's bookmark takes precedence. Otherwise the text is searched for the heading of the part's
problem, in the formats that students commonly use, and then for the first phrase of `Part.find`
that occurs before the next problem's heading.
"""

import re
import statistics
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from grader.assignment.rubric import Part, Rubric
from grader.gradebook.model.events import Bookmark
from grader.marking.documents import RenderedDocument
from grader.submissions.files import compute_file_hashes

_HEADING_KEYWORD_REGEX = r"(?:problem|question|exercise|task|prob\.?|ex\.?|p|q|问题|题目|习题|第)"
_KEYWORD_HEADING_PATTERN = re.compile(
    rf"(?:[\d.]+ )?(?:(?:solution|answer)s? (?:to|of|for) )?{_HEADING_KEYWORD_REGEX}"
    r" ?#?(\d+|[一二三四五六七八九])(?!\d|\.py|/)"
)
_NUMERIC_HEADING_PATTERN = re.compile(
    r"(\d+|[一二三四五六七八九])(?:[.):、](?!\d)| [^\W\d]| ?\([a-z]\)|$)"
)
_FILE_NAME_HEADING_PATTERN = re.compile(rf"(?<![a-z]){_HEADING_KEYWORD_REGEX}[ _-]?(\d+)")
_DOT_LEADER_PATTERN = re.compile(r"(\. ?){4}")
_TRAILING_PAGE_NUMBER_PATTERN = re.compile(r"\d.* \d+$")
_HEADING_HEIGHT_THRESHOLD = 1.08


class AnswerLocation(NamedTuple):
    file: str
    page_number: int  # 1-based.
    top_fraction: float = 0  # Offset from the top, as a fraction of the page height.
    is_bookmark: bool = False


class _DocumentLine(NamedTuple):
    location: AnswerLocation
    text: str
    relative_height: float  # A multiple of the document's median line height.

    @property
    def has_large_font(self) -> bool:
        return self.relative_height > _HEADING_HEIGHT_THRESHOLD


def locate_answer(
    part: Part,
    rubric: Rubric,
    documents: Mapping[str, RenderedDocument],
    files: Mapping[str, bytes],
    bookmarks: Sequence[Bookmark],
) -> AnswerLocation | None:
    """Return the location in `documents` at which the answer to `part` starts, or None.

    If `part` has no bookmark and no heading, fall back to the bookmark of another part of the same
    problem, preferring the nearest preceding part.
    """
    hash_by_file = compute_file_hashes({name: files[name] for name in documents})
    file_by_hash = {file_hash: name for name, file_hash in hash_by_file.items()}
    location_by_part = {
        bookmark.part: AnswerLocation(file_by_hash[bookmark.file], bookmark.page, is_bookmark=True)
        for bookmark in bookmarks
        if bookmark.file in file_by_hash
    }
    sibling_ids = [
        sibling.id for sibling in rubric.parts if sibling.problem == part.problem and part.problem
    ]
    preceding_ids = sibling_ids[: sibling_ids.index(part.id)][::-1] if sibling_ids else []
    fallback_locations = (
        location_by_part[part_id]
        for part_id in (*preceding_ids, *sibling_ids)
        if part_id in location_by_part
    )
    return (
        location_by_part.get(part.id)
        or _locate_answer_in_text(part, documents)
        or next(fallback_locations, None)
    )


def _locate_answer_in_text(
    part: Part, documents: Mapping[str, RenderedDocument]
) -> AnswerLocation | None:
    lines = list(_iter_document_lines(documents))
    title = _normalize_text(part.title.partition(":")[0])
    problem_number = next(iter(re.findall(r"\d+", part.problem or title)), "")
    headings = _find_headings(lines, documents)
    title_lines = [line for line in lines if re.match(rf"{re.escape(title)}\b", line.text)]
    start_line = (
        title_lines[0]
        if title_lines and title != _normalize_text(part.problem)
        else headings.get(problem_number)
    )
    if start_line is None:
        return None
    following_lines = lines[lines.index(start_line) + 1 :] if start_line in lines else []
    end_index = min(
        (following_lines.index(line) for line in headings.values() if line in following_lines),
        default=len(following_lines),
    )
    for phrase in map(_normalize_text, part.find):
        if matching_lines := [
            line
            for line in following_lines[:end_index]
            if re.search(rf"\b{re.escape(phrase)}\b", line.text)
        ]:
            return max(matching_lines, key=lambda line: line.has_large_font).location
    return start_line.location


def _find_headings(
    lines: Sequence[_DocumentLine], documents: Mapping[str, RenderedDocument]
) -> dict[str, _DocumentLine]:
    """Return the most probable heading of each problem, keyed by problem number.

    A line in a large font takes precedence over body text that starts with a problem number.
    """
    # A table of contents consists of consecutive headings that each end with a page number.
    entry_indices = {
        index
        for index, line in enumerate(lines)
        if _KEYWORD_HEADING_PATTERN.match(line.text)
        and _TRAILING_PAGE_NUMBER_PATTERN.search(line.text)
    }
    table_of_contents = {lines[i] for i in entry_indices if {i - 1, i + 1} & entry_indices}
    keyword_headings = [
        (_normalize_number(match[1]), line)
        for line in lines
        if (match := _KEYWORD_HEADING_PATTERN.match(line.text)) and line not in table_of_contents
    ]
    numeric_headings = [
        (_normalize_number(match[1]), line)
        for line in lines
        if (match := _NUMERIC_HEADING_PATTERN.match(line.text))
    ]
    file_name_headings = [
        (_normalize_number(match[1]), _DocumentLine(AnswerLocation(name, 1), "", 1))
        for name, document in documents.items()
        if document.pages
        and (match := _FILE_NAME_HEADING_PATTERN.search(PurePosixPath(name).stem.lower()))
    ]
    numbers = [number for number, line in numeric_headings if not line.text.isdigit()]
    unique_numeric_headings = [
        (number, line)
        for number, line in numeric_headings
        if numbers.count(number) == 1 and not line.text.isdigit()
    ]
    # The candidates are in descending order of confidence.
    candidates = [
        *((number, line) for number, line in keyword_headings if line.has_large_font),
        *sorted(keyword_headings, key=lambda heading: len(heading[1].text) > 60),
        *((number, line) for number, line in numeric_headings if line.has_large_font),
        *file_name_headings,
        *([] if keyword_headings else unique_numeric_headings),
    ]
    return dict(reversed(candidates))  # The first candidate for each number is retained.


def _iter_document_lines(documents: Mapping[str, RenderedDocument]) -> Iterator[_DocumentLine]:
    """Yield the normalized text lines of `documents`, except lines that contain a dot leader."""
    for name, document in documents.items():
        # Each line is counted once per ten characters, so that the median is that of body text.
        heights = [
            line.height for page in document.pages for line in page.lines for _ in line.text[::10]
        ]
        median_height = max(statistics.median(heights or [1]), 1e-6)
        for page_number, page in enumerate(document.pages, 1):
            for line in page.lines:
                if not _DOT_LEADER_PATTERN.search(line.text):
                    yield _DocumentLine(
                        AnswerLocation(name, page_number, line.box[1]),
                        _normalize_text(line.text),
                        line.height / median_height,
                    )


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).lstrip("#*[【 ")


def _normalize_number(text: str) -> str:
    """Convert `text`, a decimal number or a Chinese numeral, to ASCII digits."""
    return str(int(text) if text.isdecimal() else int(unicodedata.numeric(text)))
