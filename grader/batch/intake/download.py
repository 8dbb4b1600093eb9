"""Splits a directory or zip file of submissions into attempts, detecting its layout."""

import contextlib
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from grader.batch.intake import lms
from grader.batch.intake.downloaded_attempt import DownloadedAttempt, TopLevelItem
from grader.common.errors import UserError
from grader.submissions.entries import (
    FileEntry,
    is_ignored_path,
    iter_path_entries,
    iter_zip_entries,
)
from grader.submissions.written import is_document

_PARSER_BY_LAYOUT = {
    "blackboard": lms.parse_blackboard_layout,
    "moodle": lms.parse_moodle_layout,
    "d2l": lms.parse_d2l_layout,
    "canvas": lms.parse_canvas_layout,
}
_ZIP_UTF8_FLAG = 0x800
_STAFF_FILE_PATTERN = re.compile(r"readme.*|index\.html|.*\.(csv|tsv|xlsx?|ods|toml|log)", re.I)


@dataclass(frozen=True)
class BulkDownload:
    layout: str
    attempts: list[DownloadedAttempt]  # One student may have several attempts.
    skipped_files: list[str]  # the names that match _STAFF_FILE_PATTERN and are in no attempt


@contextlib.contextmanager
def open_download(
    path: Path,
    expected_names: Sequence[str],
    layout: str = "auto",
    excluded_path: Path | None = None,
    roster_ids: Collection[str] = (),
) -> Iterator[BulkDownload]:
    """Parse the directory or zip file at `path`, and keep its files readable within the context.

    `expected_names` are the rubric's file names. `excluded_path` is the output directory, which may
    be inside `path`. Raise UserError if `path` contains no attempt.
    """
    with contextlib.ExitStack() as stack:
        items = _list_top_level_items(path, stack, excluded_path)
        download = _parse_download(items, expected_names, layout, roster_ids)
        if len(items) == 1 and download.layout == "plain" and path.is_dir():
            # The only item may be an LMS's zip file, or the directory extracted from that file.
            with contextlib.suppress(UserError):
                nested_download = _parse_download(
                    _list_top_level_items(path / items[0].name, stack, excluded_path),
                    expected_names,
                    layout,
                    roster_ids,
                )
                download = download if nested_download.layout == "plain" else nested_download
        if not download.attempts:
            raise UserError(
                f"{path} holds no submissions. It should have a directory, zip or file for each student."
            )
        yield download


def _list_top_level_items(
    path: Path, stack: contextlib.ExitStack, excluded_path: Path | None
) -> list[TopLevelItem]:
    """Return the top-level items of the directory or zip file at `path`.

    A zip file stays open until `stack` closes. A directory that wraps all its members is removed.
    """
    if path.is_dir():
        return [
            TopLevelItem(
                _normalize_file_name(child.name), child.is_dir(), partial(iter_path_entries, child)
            )
            for child in sorted(path.iterdir())
            if not is_ignored_path(child.name) and child.resolve() != excluded_path
        ]
    try:
        archive = stack.enter_context(zipfile.ZipFile(path))
        for member in archive.infolist():
            if not member.flag_bits & _ZIP_UTF8_FLAG:  # macOS writes UTF-8 names without the flag.
                member.filename = member.filename.encode("cp437").decode(errors="surrogateescape")
        entries = [entry for entry in iter_zip_entries(archive) if not is_ignored_path(entry.name)]
    except FileNotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (zipfile.BadZipFile, OSError) as error:
        raise UserError(f"{path} is neither a directory nor a valid zip file: {error}") from None
    items = _group_zip_entries(entries)
    is_one_attempt = lms.parse_moodle_layout(items, ()) or lms.parse_d2l_layout(items, ())
    is_wrapped = len(items) == 1 and items[0].is_directory and not is_one_attempt
    return _group_zip_entries(list(items[0].list_entries())) if is_wrapped else items


def _group_zip_entries(entries: list[FileEntry]) -> list[TopLevelItem]:
    """Group `entries` by their first path component."""
    groups: dict[tuple[str, bool], list[FileEntry]] = {}
    for entry in entries:
        head, slash, tail = entry.name.partition("/")
        groups.setdefault((head, bool(slash)), []).append(replace(entry, name=tail or head))
    return [
        TopLevelItem(_normalize_file_name(name), is_directory, group.copy)
        for (name, is_directory), group in sorted(groups.items(), key=lambda pair: pair[0])
    ]


def _normalize_file_name(name: str) -> str:
    """Return `name` in NFC form, with undecodable bytes escaped.

    macOS stores é as two code points, and Linux allows names that are not valid UTF-8.
    """
    return unicodedata.normalize("NFC", name.encode(errors="backslashreplace").decode())


def _parse_download(
    items: list[TopLevelItem],
    expected_names: Sequence[str],
    layout: str,
    roster_ids: Collection[str],
) -> BulkDownload:
    """Parse `items` as `layout`. "auto" selects the first LMS whose parser matches a majority."""
    for name, count in Counter(item.name for item in items).items():
        if count > 1:
            raise UserError(
                f"The download has {count} files named {name}, whose names differ only in how "
                "their accents are stored. Rename all but one."
            )
    folded_id_counts = Counter(id.casefold() for id in set(roster_ids))
    staff_file_names = {
        item.name
        for item in items
        if _is_staff_file(item) and _get_item_stem(item).casefold() not in folded_id_counts
    }
    attempts: list[DownloadedAttempt] = []
    for name, parse_layout in _PARSER_BY_LAYOUT.items():
        if layout in ("auto", name):
            attempts = parse_layout(items, expected_names, set(roster_ids))
            matched_names = _collect_item_names(attempts)
            unmatched_count = len(items) - len(matched_names | staff_file_names)
            if layout == name or len(matched_names) > unmatched_count:
                layout = name
                break
    else:
        layout, attempts = "plain", []
    # An unmatched item may also be a submission, such as a file that was sent by email.
    matched_names = _collect_item_names(attempts)
    unmatched_items = [
        item
        for item in items
        if item.name not in matched_names and item.name not in staff_file_names
    ]
    return BulkDownload(
        layout,
        attempts + _parse_plain_layout(unmatched_items, folded_id_counts),
        sorted(staff_file_names - matched_names),
    )


def _collect_item_names(attempts: list[DownloadedAttempt]) -> set[str]:
    return {item.name for attempt in attempts for _, item in attempt.items}


def _is_staff_file(item: TopLevelItem) -> bool:
    return not item.is_directory and bool(_STAFF_FILE_PATTERN.fullmatch(item.name))


def _get_item_stem(item: TopLevelItem) -> str:
    return item.name if item.is_directory else re.sub(r"(\.tar|\.py|\.ipynb)?\.\w+$", "", item.name)


def _parse_plain_layout(
    items: list[TopLevelItem], folded_id_counts: Counter[str]
) -> list[DownloadedAttempt]:
    """Group `items` into attempts by case-insensitive stem, such as ann.ipynb, Ann.pdf and ann/.

    Stems that differ only in case stay separate if both contain code, or if the roster has both.
    `folded_id_counts` has the number of roster ids for each case-folded id.
    """
    code_stems = {
        _get_item_stem(item) for item in items if item.is_directory or not is_document(item.name)
    }
    spelling_counts = folded_id_counts | Counter(stem.casefold() for stem in code_stems)
    attempts: dict[str, DownloadedAttempt] = {}
    for item in items:
        stem = _get_item_stem(item)
        key = stem if spelling_counts[stem.casefold()] > 1 else stem.casefold()
        attempts.setdefault(key, DownloadedAttempt(stem)).items.append((item.name, item))
    return list(attempts.values())
