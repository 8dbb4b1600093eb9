"""Tests the exact matching of parts and items between two rubric versions."""

import pytest

from grader.assignment.rubric import Item, Rubric
from grader.gradebook.model.rubric_matching import match_items, match_part, pair_reworded_items


def build_items(*rows):
    """Return an Item for each `(text, points)` or `(text, points, id)` in `rows`."""
    return [Item(**dict(zip(("text", "points", "id"), row, strict=False))) for row in rows]


def build_written_rubric(**title_by_id):
    parts = [
        {"id": part_id, "title": title, "points": 1, "items": [{"text": title, "points": 1}]}
        for part_id, title in title_by_id.items()
    ]
    return Rubric(format=1, title="Homework", total=len(parts), parts=parts)


ITEM_CHANGES = {
    "reordered": ([("A", 1), ("B", 2)], [("B", 2), ("A", 1)], {0: 1, 1: 0}),
    "new points": ([("A", 1)], [("A", 3)], {0: 0}),
    "similar text": ([("Uses the chain rule", 1)], [("Uses the product rule", 1)], {}),
    "same id and new text": ([("A", 1, "x")], [("B", 1, "x")], {0: 0}),
    "same text and another id": ([("A", 1, "x")], [("A", 1, "y")], {}),
    "duplicate texts with distinct points": (
        [("A", 1), ("A", 2)],
        [("A", 2), ("A", 1)],
        {0: 1, 1: 0},
    ),
    "one of two duplicates removed": ([("A", 1), ("A", 1)], [("A", 1)], {}),
}


@pytest.mark.parametrize(("old", "new", "expected"), ITEM_CHANGES.values(), ids=ITEM_CHANGES)
def test_items_match_only_by_id_or_exact_text(old, new, expected):
    assert match_items(build_items(*old), build_items(*new)) == expected


def test_reworded_items_are_paired_only_if_their_points_are_unchanged():
    old = build_items(("A", 1), ("B", 2))
    assert pair_reworded_items(old, build_items(("C", 1), ("D", 2)), {}) == {0: 0, 1: 1}
    assert pair_reworded_items(old, build_items(("C", 2), ("D", 1)), {}) == {}


def test_part_matches_by_title_and_content_when_an_insertion_shifts_the_ids():
    old = build_written_rubric(q1="Rank", q2="Ridge")
    new = build_written_rubric(q1="Concepts", q2="Rank", q3="Ridge")
    matches = [match_part(part, old, new) for part in old.parts]
    assert [(match.part.id, match.is_ambiguous) for match in matches] == [
        ("q2", False),
        ("q3", False),
    ]


def test_removed_part_has_no_match():
    old, new = build_written_rubric(q1="Rank", q2="Ridge"), build_written_rubric(q1="Rank")
    assert match_part(old.parts[1], old, new).part is None
