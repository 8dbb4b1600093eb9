"""Looks up students by id, tolerating the changes that typing and spreadsheets introduce."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from grader.reports.plain import escape_control_characters

# Joins the candidate ids of a file whose owner is ambiguous. No Canvas id has an underscore.
CANVAS_ID_SEPARATOR = "_or_"


class IdIndex[T]:
    """Looks up items by primary id, then by any id, then by normalized id."""

    def __init__(self, entries: Iterable[tuple[Sequence[str], T]]) -> None:
        """Index `entries`, which are (ids, item) pairs with the primary id first."""
        self._lookup_tables: list[dict[str, list[T]]] = [{}, {}, {}]
        for ids, item in entries:
            for table, keys in zip(
                self._lookup_tables, (ids[:1], ids, map(normalize_id, ids)), strict=True
            ):
                for key in set(keys):
                    table.setdefault(key, []).append(item)

    def find_by_id(self, id: str) -> T | None:
        """Return the item that best matches `id`, or None if there is no match or a tie."""
        matches = (
            self._lookup_tables[0].get(id)
            or self._lookup_tables[1].get(id)
            or self._lookup_tables[2].get(normalize_id(id))
        )
        return matches[0] if matches and len(matches) == 1 else None


def normalize_id(id: str) -> str:
    """Lowercase `id`. If it is numeric, remove leading zeros and ".0", which spreadsheets alter."""
    # casefold() would also equate different letters, as in "strauß" and "strauss".
    id = unicodedata.normalize("NFC", escape_control_characters(id.strip())).lower()
    return match[1] if (match := re.fullmatch(r"0*(\d+)(\.0+)?", id)) else id
