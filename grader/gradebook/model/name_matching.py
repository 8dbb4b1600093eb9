"""Compares student and team names, which each LMS abbreviates and orders differently."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from grader.gradebook.sheets.table import normalize_name


def split_name_words(name: str) -> frozenset[str]:
    return frozenset(filter(None, map(normalize_name, re.split(r"[\s,_-]+", name))))


def normalize_team_name(name: str) -> str:
    """Lowercase `name` and remove separators, except between digits ("1-11" is not "11-1")."""
    text = unicodedata.normalize("NFKC", name).lower()
    text = re.sub(r"(?<=\d)[\s_.,:/-]+(?=\d)", "\0", text)
    return re.sub(r"[\s_.,:/#'’()-]+", "", text) or name


def is_same_name(first: str, second: str) -> bool:
    """Return whether the names are equal apart from case, accents, punctuation and word order."""
    return split_name_words(first) == split_name_words(second) or (
        normalize_name(first) == normalize_name(second)
    )


def are_names_compatible(first: str, second: str) -> bool:
    """Return whether one name has every word of the other. A shared surname is not enough."""
    return (
        is_same_name(first, second)
        or split_name_words(first) <= split_name_words(second)
        or split_name_words(second) <= split_name_words(first)
    )


def is_concatenated_name(joined_name: str, name: str) -> bool:
    """Return whether `joined_name` consists only of words of `name`, as Canvas joins them.

    An empty name matches any name, because anonymous files and some rosters have no names.
    """
    text, name_words = normalize_name(joined_name), split_name_words(name)
    boundaries = {0}
    for index in range(len(text)):
        if index in boundaries:
            boundaries.update(
                index + len(word) for word in name_words if text.startswith(word, index)
            )
    return len(text) in boundaries or not name_words


class NameIndex[T]:
    """Looks up items by student name, because Brightspace downloads and sheets share no id."""

    def __init__(self, entries: Iterable[tuple[str, Sequence[str], T]]) -> None:
        """Index `entries`, which are (name, ids, item) tuples."""
        self._items_by_words: dict[frozenset[str], set[T]] = {}
        for name, ids, item in entries:
            name_words = split_name_words(name)
            # A name in a download may include an id, as in "username First Last".
            for key in (name_words, *(name_words | split_name_words(id) for id in ids)):
                self._items_by_words.setdefault(key, set()).add(item)

    def find_by_name(self, name: str) -> T | None:
        """Return the item that matches `name`, or None if there are none or several."""
        matches = self._items_by_words.get(split_name_words(name), ())
        return next(iter(matches)) if len(matches) == 1 else None
