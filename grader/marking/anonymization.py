"""Redacts a student's name, ids and file names from the HTML that is displayed to a marker."""

import re
import unicodedata
from collections.abc import Iterator
from html import escape, unescape
from pathlib import PurePosixPath

from grader.common.sources import normalize_file_extensions
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.owners import SubmissionOwner

_REDACTION_TEXT = "[hidden]"
_HTML_TAG_PATTERN = re.compile(r"""(<(?:"[^"]*"|[^>"])*>)""")
_EXTENSION_PATTERN = re.compile(r"\.[a-zA-Z0-9]{1,5}$")
_WHOLE_WORD_FORMAT = "(?<![a-zA-Z0-9]){}(?![a-zA-Z0-9])"


class Anonymizer:
    """Redacts the identity of `owner`. If `is_enabled` is false, input is returned unchanged."""

    def __init__(self, gradebook: Gradebook, owner: SubmissionOwner, is_enabled: bool) -> None:
        self._alias_by_file_name = _build_file_aliases(gradebook, owner) if is_enabled else {}
        # A file name without an extension may be an ordinary word, so it is not replaced in text.
        file_names = sorted(
            filter(_EXTENSION_PATTERN.search, self._alias_by_file_name), key=len, reverse=True
        )
        self._patterns = [
            *(_WHOLE_WORD_FORMAT.format(re.escape(file_name)) for file_name in file_names),
            *(_iter_identity_patterns(owner) if is_enabled else ()),
        ]

    def anonymize_file_name(self, file_name: str) -> str:
        return self._alias_by_file_name.get(file_name, file_name)

    def anonymize_html(self, html: str) -> str:
        """Redact the text nodes of `html`, which must come from a template or the sanitizer."""
        if not self._patterns:
            return html
        pattern, segments = re.compile("|".join(self._patterns)), _HTML_TAG_PATTERN.split(html)
        segments[::2] = (
            escape(
                pattern.sub(
                    lambda match: self._alias_by_file_name.get(match[0], _REDACTION_TEXT),
                    unescape(text),
                )
            )
            for text in segments[::2]
        )
        return "".join(segments)


def _build_file_aliases(gradebook: Gradebook, owner: SubmissionOwner) -> dict[str, str]:
    """Map the path and base name of each file of `owner` to an alias such as "file-1.pdf".

    A base name that the rubric specifies identifies no student, and is its own alias.
    """
    paths = sorted(gradebook.get_attempt_selection(owner).submission_files.attempt_by_file)
    normalized_paths = normalize_file_extensions(dict.fromkeys(paths, b""))
    rubric_file_names = {
        PurePosixPath(path).name
        for path in (*gradebook.rubric.files, *gradebook.rubric.deliverables)
    }
    aliases: dict[str, str] = {}
    for number, path_variants in enumerate(zip(paths, normalized_paths, strict=False), 1):
        for path in path_variants:
            base_name = PurePosixPath(path).name
            alias = f"file-{number}{''.join(_EXTENSION_PATTERN.findall(base_name))}"
            aliases |= dict.fromkeys(
                [path, base_name], base_name if base_name in rubric_file_names else alias
            )
    return aliases


def _iter_identity_patterns(owner: SubmissionOwner) -> Iterator[str]:
    """Yield regular expressions that match the full names and the ids of `owner` and its members.

    A single word of a longer name and a very short id are not matched: an answer may contain them.
    """
    identifiers = [owner.id, *(attempt.submitter_id for attempt in owner.attempts)]
    for member in owner.members:
        identifiers += member.ids
        unaccented_name = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", member.name))
        for words in (re.findall(r"[^\W_]+", name) for name in (member.name, unaccented_name)):
            if len("".join(words)) > 1:
                # The family name may be first or last, so every rotation of the words is matched.
                for offset in range(len(words)):
                    name_regex = r"[\W_]{0,3}".join(words[offset:] + words[:offset])
                    yield _WHOLE_WORD_FORMAT.format(f"(?i:{name_regex})")
    for identifier in sorted(set(identifiers), key=len, reverse=True):
        if identifier.isdecimal() and len(identifier) >= 5:
            yield rf"(?<![\d.]){identifier}(?!\d)"
        elif not identifier.isdecimal() and len(identifier) >= 3:
            yield _WHOLE_WORD_FORMAT.format(f"(?i:{re.escape(identifier)})")
