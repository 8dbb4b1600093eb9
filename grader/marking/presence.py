"""Tracks the answer that each browser tab shows, so that markers are assigned different answers."""

import time
from typing import NamedTuple

from grader.gradebook.model.gradebook import GradingTarget
from grader.marking.gradebook_cache import GradebookCache

# In seconds. A browser throttles a background tab to one heartbeat per minute.
_HEARTBEAT_TIMEOUT = 90


class MarkerPosition(NamedTuple):
    """A marker's initials, with the part id and the row key of the answer that they have open."""

    marker: str
    part: str
    student: str


class PresenceTracker:
    """Stores the latest position and heartbeat time of each open browser tab."""

    def __init__(self) -> None:
        self._position_by_tab: dict[str, tuple[MarkerPosition, float]] = {}
        self._closed_tabs: set[str] = set()  # A heartbeat may arrive after its tab has closed.

    def update_position(self, tab_id: str, position: MarkerPosition) -> None:
        if tab_id not in self._closed_tabs:
            self._position_by_tab[tab_id] = position, time.monotonic()

    def remove_tab(self, tab_id: str) -> None:
        self._closed_tabs.add(tab_id)
        self._position_by_tab.pop(tab_id, None)

    def list_other_positions(self, tab_id: str) -> list[MarkerPosition]:
        """Return the position of each tab, except `tab_id`, whose heartbeat has not timed out."""
        return [
            position
            for other_tab_id, (position, heartbeat_time) in self._position_by_tab.items()
            if other_tab_id != tab_id and heartbeat_time > time.monotonic() - _HEARTBEAT_TIMEOUT
        ]

    def assign_next_answer(
        self, cache: GradebookCache, tab_id: str, position: MarkerPosition
    ) -> str | None:
        """Move `tab_id` to the next answer that needs marking, and return its row key, or None.

        The search starts after `position`, wraps around, and skips answers open in other tabs.
        """
        row_keys, part = list(cache.row_by_key), cache.get_part(position.part)
        start_index = row_keys.index(position.student) + 1 if position.student in row_keys else 0
        assigned_keys = {
            other.student
            for other in self.list_other_positions(tab_id)
            if other.part == position.part
        }
        for row_key in row_keys[start_index:] + row_keys[:start_index]:
            if (
                row_key not in assigned_keys
                and cache.get_target_state(GradingTarget(*cache.row_by_key[row_key], part))["open"]
            ):
                self.update_position(tab_id, position._replace(student=row_key))
                return row_key
        return None
