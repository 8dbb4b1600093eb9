"""Replays the rubric changes that were stored before rubric matching became exact.

Those changes transferred marks by text similarity, and the events do not store the resulting pairs.
This module recomputes the pairs so that stored grades stay the same. It never applies to a new
change, and its results must never change.
"""

import difflib
import re
from collections.abc import Callable, Sequence

from grader.assignment.rubric import Item, Part, Rubric
from grader.gradebook.model.rubric_matching import get_part_content


def match_legacy_part(part: Part, old_rubric: Rubric, new_rubric: Rubric) -> Part | None:
    """Return the part of `new_rubric` that received the marks of `part`, or None."""
    old_content_by_id = {other.id: get_part_content(other) for other in old_rubric.parts}
    content = get_part_content(part)
    new_parts = [other for other in new_rubric.parts if other.is_written == part.is_written]
    changed_parts = [
        other for other in new_parts if get_part_content(other) != old_content_by_id.get(other.id)
    ]
    id_matches = [other for other in new_parts if other.id == part.id]
    title_matches = [
        other for other in new_parts if other.title == part.title and other.id != part.id
    ]
    is_content_shared = list(old_content_by_id.values()).count(content) > 1
    for candidates in (
        [other for other in id_matches if other.title == part.title],
        [other for other in title_matches if get_part_content(other) == content],
        []
        if is_content_shared
        else [other for other in changed_parts if get_part_content(other) == content],
        id_matches,
        [other for other in title_matches if other.id not in old_content_by_id],
    ):
        if len(candidates) == 1:
            return candidates[0]
    return None


def match_legacy_items(
    old_items: Sequence[Item], new_items: Sequence[Item], is_reworded: bool = False
) -> dict[int, int]:
    """Map indexes of `old_items` to indexes of `new_items` by id, exact text, then similar text."""
    index_map: dict[int, int] = {}

    def list_unmatched_indexes() -> tuple[list[int], list[int]]:
        old_indexes = [i for i in range(len(old_items)) if i not in index_map]
        return old_indexes, [j for j in range(len(new_items)) if j not in index_map.values()]

    def pair_items(is_match: Callable[[Item, Item], object]) -> None:
        for i in list_unmatched_indexes()[0]:
            if candidates := [
                j for j in list_unmatched_indexes()[1] if is_match(old_items[i], new_items[j])
            ]:
                index_map[i] = candidates[0]

    pair_items(lambda old, new: old.id and old.id == new.id)
    pair_items(lambda old, new: old.text == new.text and not (old.id and new.id))
    old_indexes, new_indexes = list_unmatched_indexes()
    similar_pairs = [
        (i, j)
        for i in old_indexes
        for j in new_indexes
        if _is_similar_item(old_items[i], new_items[j])
    ]
    for i, j in similar_pairs:
        if sum(i == other_i or j == other_j for other_i, other_j in similar_pairs) == 1:
            index_map[i] = j
    old_indexes, new_indexes = list_unmatched_indexes()
    if is_reworded and len(old_indexes) == len(new_indexes):
        index_map |= dict(zip(old_indexes, new_indexes, strict=True))
    return index_map


def _is_similar_item(old_item: Item, new_item: Item) -> bool:
    if old_item.id or new_item.id:
        return False
    texts = old_item.text.casefold(), new_item.text.casefold()
    old_words, new_words = (set(re.findall(r"\w{4,}|\$[^$]+\$", text)) for text in texts)
    shares_words = 2 * len(old_words & new_words) > min(len(old_words), len(new_words))
    return shares_words or difflib.SequenceMatcher(None, *texts).ratio() >= 0.8
