"""Parses the file names in the bulk downloads of Blackboard, Canvas, Moodle and Brightspace.

Each `parse_*_layout` function returns the attempts among `items`, or an empty list if no name has
the format of its LMS. `expected_names` are the rubric's file names.
"""

import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from grader.batch.intake.downloaded_attempt import DownloadedAttempt, TopLevelItem
from grader.common.errors import UserError
from grader.gradebook.sheets.ids import CANVAS_ID_SEPARATOR
from grader.gradebook.timestamps import Timestamp, parse_localized_timestamp, parse_timestamp
from grader.submissions.entries import FileEntry

# The word before the time is "attempt", in the site's language.
_BLACKBOARD_PATTERN = re.compile(
    r"(?P<stem>.+?_.+?)_[^_\d]+_(?P<time>\d{4}-[01]\d-[0-3]\d-[0-2]\d(?:-[0-5]\d){2})"
    r"(?:\.txt|_(?P<file>.+))"
)
# The id is optional, because Moodle's default group has none.
_MOODLE_PATTERN = re.compile(
    r"(?P<stem>(?P<name>.*?)(?:_(?P<id>\d+))?)_assignsubmission_[a-z]+(?P<rest>_(?P<file>.*))?"
)
_CANVAS_FILE_REGEX = r"_(?:(?P<upload>\d+)_(?P<file>.+)|(?P<entry>text|link)\.html)"
# A name may contain combining characters, which `\w` does not match.
_CANVAS_NAME_CHARACTER_REGEX = r"(?:(?!_LATE_)\w|[^\x00-\x7f])"
# Each pattern is one parse of a file name. Canvas removes the underscores around a number inside a
# student's or team's name, but not at its end, so the id is either the first number or the second.
_CANVAS_PATTERNS = [
    re.compile(prefix + _CANVAS_FILE_REGEX)
    for prefix in (
        r"(?P<late>LATE_)?anon_(?P<name>)(?P<id>[A-Za-z0-9]+)",
        rf"(?!LATE_anon_)(?P<name>{_CANVAS_NAME_CHARACTER_REGEX}*?)(?P<late>_LATE|_late)?_(?P<id>\d+)",
        rf"(?!LATE_anon_)(?P<name>(?:(?!_\d+_){_CANVAS_NAME_CHARACTER_REGEX})*_\d+)(?P<late>)_(?P<id>\d+)",
    )
]
_D2L_PATTERN = re.compile(
    r"(?P<directory>(?P<id>\d+)-\d+ - (?P<name>.+?) ?- (?P<time>(?:(?! - ).)*\d{4}.*?))"
    r"(?: - (?P<file>.+))?"
)
_RESUBMISSION_SUFFIX_PATTERN = re.compile(
    r"-(\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})(?=(\.tar)?\.\w+$)"
)


def parse_blackboard_layout(
    items: Sequence[TopLevelItem], expected_names: Sequence[str], roster_ids: Collection[str] = ()
) -> list[DownloadedAttempt]:
    # The key is the stem and the time of an attempt. The receipt has an empty file name.
    files_by_key: dict[tuple[str, str], list[tuple[str, TopLevelItem]]] = {}
    for match, item in _match_item_names(_BLACKBOARD_PATTERN, items):
        files_by_key.setdefault((match["stem"], match["time"]), []).append(
            (match["file"] or "", item)
        )
    receipts = {key: _parse_receipt(files) for key, files in files_by_key.items()}
    # Titles and usernames may both contain underscores, so a receipt is needed to separate them.
    titles = [
        stem.removesuffix(receipt.username)
        for (stem, _), receipt in receipts.items()
        if receipt.username
    ]
    title = (
        titles[0]
        if titles
        else _find_assignment_title({stem for stem, _ in files_by_key}, roster_ids)
    )
    attempts = []
    for (stem, time), files in files_by_key.items():
        receipt = receipts[stem, time]
        # The receipt becomes comments.txt, which contains only the text that the student typed.
        named_items = [
            (
                receipt.original_by_stored_name.get(item.name, name) or "comments.txt",
                item if name else _replace_item_content(item, receipt.student_text),
            )
            for name, item in files
        ]
        attempts.append(
            DownloadedAttempt(
                submitter_id=receipt.username or stem.removeprefix(title),
                layout="blackboard",
                name=receipt.student_name,
                time=_parse_blackboard_time(time, files[0][1].name),
                items=named_items,
            )
        )
    return attempts


def _find_assignment_title(stems: Collection[str], roster_ids: Collection[str]) -> str:
    """Return the assignment's title, for a download without receipts: a prefix of all `stems`.

    If several prefixes leave usernames in `roster_ids`, return "", so that no stem matches an id.
    """
    first_stem = min(stems, default="")
    prefixes = [first_stem[: match.end()] for match in re.finditer("_", first_stem)]
    prefixes = [prefix for prefix in prefixes if all(stem.startswith(prefix) for stem in stems)]
    candidates = [
        prefix
        for prefix in prefixes
        if any(stem.removeprefix(prefix) in roster_ids for stem in stems)
    ] or prefixes[-1:]
    return candidates[0] if len(candidates) == 1 else ""


def _parse_blackboard_time(text: str, file_name: str) -> Timestamp:
    try:
        return parse_timestamp(f"{text[:10]} {text[11:].replace('-', ':')}")
    except ValueError as error:
        raise UserError(f"{file_name}: {error}") from None


class _BlackboardReceipt(NamedTuple):
    """The contents of the text file that Blackboard adds to each attempt."""

    student_name: str
    username: str
    original_by_stored_name: dict[str, str]  # the name under which each file was uploaded
    student_text: str  # excludes the header, whose current grade would change the attempt's digest


def _parse_receipt(files: list[tuple[str, TopLevelItem]]) -> _BlackboardReceipt:
    text = "".join(
        _read_item_text(item) for name, item in files if not name and not item.is_directory
    )
    # Only the first line is trusted, because a student can type the same labels on later lines.
    name_match = re.match(r"[^:：\n]*[:：](.*)[(（](.+)[)）] *$", text.partition("\n")[0])
    name_pairs = re.findall(r"^\t[^:：\n]*[:：](.+)\n\t[^:：\n]*[:：](.+)$", text, re.M)
    return _BlackboardReceipt(
        student_name=name_match[1].strip() if name_match else "",
        username=name_match[2] if name_match else "",
        original_by_stored_name={
            stored.strip(): original.strip() for original, stored in name_pairs
        },
        student_text=re.sub(r"(?m)^\t.*\n", "", text.partition("\n\n")[2]),
    )


def _replace_item_content(item: TopLevelItem, text: str) -> TopLevelItem:
    content = text.encode()
    return TopLevelItem(
        item.name, False, lambda: [FileEntry(item.name, len(content), lambda: io.BytesIO(content))]
    )


def parse_canvas_layout(
    items: Sequence[TopLevelItem], expected_names: Sequence[str], roster_ids: Collection[str] = ()
) -> list[DownloadedAttempt]:
    parses = [(_parse_canvas_name(item.name), item) for item in items if not item.is_directory]
    known_owners = {
        (matches[0]["name"], matches[0]["id"]) for matches, _ in parses if len(matches) == 1
    }
    unambiguous_matches: list[re.Match[str]] = []
    files_by_submitter: dict[str, list[tuple[re.Match[str], TopLevelItem]]] = {}
    for matches, item in parses:
        matches = (
            [match for match in matches if (match["name"], match["id"]) in known_owners]
            or [match for match in matches if match["id"] in roster_ids]
            or matches
        )
        if matches:
            # Of several parses, the last has the file name that is a suffix of the others'.
            submitter_id = CANVAS_ID_SEPARATOR.join(match["id"] for match in matches)
            files_by_submitter.setdefault(submitter_id, []).append((matches[-1], item))
        if len(matches) == 1:
            unambiguous_matches.append(matches[0])
    for files in files_by_submitter.values():
        files.sort(key=lambda pair: int(pair[0]["upload"] or 0))
    # Names such as ann_2026_01_hw.py also match the pattern. In a real Canvas download, each id has
    # one name, and each upload number has one file, even if teammates share the upload.
    uploads = {(match["upload"], match["file"]) for match in unambiguous_matches if match["upload"]}
    has_reused_upload = len(dict(uploads)) < len(uploads)
    has_shared_id = any(
        len({match["name"] for match, _ in files}) > 1 for files in files_by_submitter.values()
    )
    if has_reused_upload or has_shared_id:
        return []
    attempts = []
    for submitter_id, files in files_by_submitter.items():
        newest, _ = files[-1]
        named_items = [(match["file"] or f"{match['entry']}.html", item) for match, item in files]
        attempts.append(
            DownloadedAttempt(
                submitter_id=submitter_id,
                layout="canvas",
                name=newest["name"] or "",
                upload=0 if CANVAS_ID_SEPARATOR in submitter_id else int(newest["upload"] or 0),
                # Names are in lower case, so "_late" may be the flag or the end of a name.
                marked_late=None if newest["late"] == "_late" else bool(newest["late"]),
                items=_strip_resubmission_suffixes(named_items, expected_names),
            )
        )
    return attempts


def _parse_canvas_name(file_name: str) -> list[re.Match[str]]:
    """Return one match for each id that `file_name` can denote."""
    match_by_id: dict[str, re.Match[str]] = {}
    for pattern in _CANVAS_PATTERNS:
        if match := pattern.fullmatch(file_name):
            match_by_id.setdefault(match["id"], match)
    return list(match_by_id.values())


def _strip_resubmission_suffixes(
    files: list[tuple[str, TopLevelItem]], expected_names: Sequence[str]
) -> list[tuple[str, TopLevelItem]]:
    """Return `files` without the suffixes that Canvas adds to resubmissions, as in p3-1.py.

    Names such as part-1.py and part-2.py are unchanged, unless part.py is expected or in `files`.
    """
    base_names = {
        name: name if name in expected_names else _RESUBMISSION_SUFFIX_PATTERN.sub("", name)
        for name, _ in files
    }
    base_name_counts = Counter(base_names.values())
    # `files` is ordered oldest first, so the newest file takes precedence among equal names.
    renamed_files = []
    for name, item in files:
        base_name = base_names[name]
        should_strip = (
            base_name in (*expected_names, *base_names) or base_name_counts[base_name] == 1
        )
        renamed_files.append((base_name if should_strip else name, item))
    return renamed_files


def parse_moodle_layout(
    items: Sequence[TopLevelItem], expected_names: Sequence[str], roster_ids: Collection[str] = ()
) -> list[DownloadedAttempt]:
    attempt_by_id: dict[str, DownloadedAttempt] = {}
    for match, item in _match_item_names(_MOODLE_PATTERN, items):
        # Each Moodle version imports only the format that it exports, with or without a final "_".
        suffix = f"{match['rest'] or ''}/" if item.is_directory and not match["file"] else "_"
        path = f"{match['stem']}_assignsubmission_file{suffix}feedback.html"
        id = match["id"] or match["name"]
        attempt = DownloadedAttempt(id, "moodle", match["name"], feedback_path=path)
        attempt_by_id.setdefault(id, attempt).items.append((match["file"] or "", item))
    return list(attempt_by_id.values())


def parse_d2l_layout(
    items: Sequence[TopLevelItem], expected_names: Sequence[str], roster_ids: Collection[str] = ()
) -> list[DownloadedAttempt]:
    attempt_by_directory: dict[str, DownloadedAttempt] = {}
    for match, item in _match_item_names(_D2L_PATTERN, items):
        directory = match["directory"]
        # A file name cannot contain a colon, so 9:05 PM is written 905 PM.
        time_text = re.sub(r"\b(\d\d?)[_.]?(\d\d)(?=\D*$)", r"\1:\2", match["time"])
        time = parse_localized_timestamp(time_text)
        path = f"{directory}/feedback.html"
        attempt = DownloadedAttempt(match["id"], "d2l", match["name"], time, feedback_path=path)
        attempt_by_directory.setdefault(directory, attempt).items.append(
            (match["file"] or "", item)
        )
    return list(attempt_by_directory.values())


def _match_item_names(
    pattern: re.Pattern[str], items: Sequence[TopLevelItem]
) -> list[tuple[re.Match[str], TopLevelItem]]:
    return [(match, item) for item in items if (match := pattern.fullmatch(item.name))]


def _read_item_text(item: TopLevelItem) -> str:
    """Return the first MiB of the file `item` as text, with normalized line endings."""
    [entry] = item.list_entries()
    with entry.open() as file:
        return file.read(1 << 20).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
