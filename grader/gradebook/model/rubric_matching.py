"""Matches the parts and items of two versions of a rubric by id or by exact text."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from grader.assignment.rubric import Item, Part, Rubric


class PartMatch(NamedTuple):
    part: Part | None
    is_ambiguous: bool = False  # id, title and content disagree, so the marks need a review


def get_part_content(part: Part) -> frozenset[str]:
    """Return the check ids and item texts of `part`."""
    return frozenset([*(check.id for check in part.checks), *(item.text for item in part.items)])


def match_part(part: Part, old_rubric: Rubric, new_rubric: Rubric) -> PartMatch:
    """Find `part` in `new_rubric` by its id, its exact title or its check ids.

    Inserting a question can shift the ids, so an id alone is conclusive only if the title and the
    content identify no other part.
    """
    new_parts = [other for other in new_rubric.parts if other.is_written == part.is_written]
    id_match = next((other for other in new_parts if other.id == part.id), None)
    if id_match and id_match.title == part.title:
        return PartMatch(id_match)

    def find_unique_part(get_key: Callable[[Part], Hashable]) -> Part | None:
        """Return the only new part with the key of `part`, unless another old part has that key."""
        key = get_key(part)
        candidates = [other for other in new_parts if get_key(other) == key]
        is_shared = any(other.id != part.id and get_key(other) == key for other in old_rubric.parts)
        return candidates[0] if len(candidates) == 1 and not is_shared else None

    if exact_match := find_unique_part(lambda other: (other.title, get_part_content(other))):
        return PartMatch(exact_match)
    content_match = find_unique_part(get_part_content)
    if content_match and not part.is_written:
        return PartMatch(content_match)
    title_match = find_unique_part(lambda other: other.title)
    if not id_match:
        # Equal item texts, such as a single "Correct", do not identify a written question.
        is_id_new = title_match and all(other.id != title_match.id for other in old_rubric.parts)
        return PartMatch(title_match if is_id_new else None)
    successor = title_match or content_match or id_match
    has_other_title = any(
        other.id != part.id and other.title == successor.title for other in old_rubric.parts
    )
    return PartMatch(successor, is_ambiguous=successor is not id_match or has_other_title)


def match_items(old_items: Sequence[Item], new_items: Sequence[Item]) -> dict[int, int]:
    """Map indexes of `old_items` to indexes of `new_items` by id, then by exact text."""
    new_index_by_id = {item.id: j for j, item in enumerate(new_items) if item.id}
    index_map = {
        i: new_index_by_id[item.id]
        for i, item in enumerate(old_items)
        if item.id and item.id in new_index_by_id
    }
    # Items with equal text are interchangeable only if their points are equal too.
    for compares_points in True, False:
        for i, item in enumerate(old_items):
            if i in index_map:
                continue

            def is_equal(other: Item, item: Item = item, strict: bool = compares_points) -> bool:
                return other.text == item.text and (not strict or other.points == item.points)

            duplicate_count = sum(
                is_equal(other) for k, other in enumerate(old_items) if k not in index_map
            )
            candidates = [
                j
                for j, other in enumerate(new_items)
                if j not in index_map.values() and is_equal(other) and not (item.id and other.id)
            ]
            if len(candidates) == duplicate_count and (compares_points or duplicate_count == 1):
                index_map[i] = candidates[0]
    return index_map


def pair_reworded_items(
    old_items: Sequence[Item], new_items: Sequence[Item], index_map: dict[int, int]
) -> dict[int, int]:
    """Pair the items that `index_map` leaves unmatched, as `grader move --reworded` does.

    Several items are paired in order only if each keeps its points, so that no score depends on
    the order. Otherwise the result is empty.
    """
    old_indexes = [i for i in range(len(old_items)) if i not in index_map]
    new_indexes = [j for j in range(len(new_items)) if j not in index_map.values()]
    if len(old_indexes) != len(new_indexes):
        return {}
    pairs = dict(zip(old_indexes, new_indexes, strict=True))
    has_same_points = all(old_items[i].points == new_items[j].points for i, j in pairs.items())
    return pairs if len(pairs) == 1 or has_same_points else {}
