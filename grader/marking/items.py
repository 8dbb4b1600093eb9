"""Applies a marker's edit of a written part's items to rubric.toml in the results directory."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import tomlkit
from pydantic import Field, ValidationError

from grader.assignment.rubric import Item, Part, Rubric
from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.common.stored_model import StoredModel
from grader.gradebook.model.events import RubricVersion
from grader.gradebook.model.gradebook import GradingTarget
from grader.marking.gradebook_cache import GradebookCache, compute_part_version


class RubricItemsEdit(StoredModel):
    part: str
    version: str  # The part version that was displayed to the marker.
    items: list[Item] = Field(min_length=1, max_length=50)  # A new item has no id.
    points: float  # The part's points, which change only if the marker confirms the new total.
    # If items are added or removed, existing marks are flagged for review, or are confirmed
    # without or with the new items selected.
    existing_marks_action: Literal["review", "without", "with"] = Field(
        default="review", alias="marked"
    )


def assign_item_ids(part: Part) -> list[Item]:
    """Return the items of `part`, with a unique id derived from the text for each that has none.

    Marks are matched to items by id, so an item with an id stays selected when its text changes.
    """
    items: list[Item] = []
    for item in part.items:
        base_id = "_".join(re.findall(r"[a-z]{3,}", item.text.lower())[:3]) or "item"
        used_ids = {other.id for other in (*items, *part.items)}
        candidates = (base_id, *(f"{base_id}_{n}" for n in range(2, 99)))
        item_id = item.id or next(name for name in candidates if name not in used_ids)
        items.append(item.model_copy(update={"id": item_id}))
    return items


def edit_rubric_items(cache: GradebookCache, edit: RubricItemsEdit, marker: str) -> list[int]:
    """Apply `edit`, and return the event numbers of the marks added to confirm existing marks."""
    part, store, version = cache.get_part(edit.part), cache.store, cache.gradebook.rubric_version
    if edit.version != compute_part_version(part) or not part.is_written:
        raise UserError("someone has just changed these items, so open them again")
    if not all(item.text.strip() for item in edit.items):
        raise UserError("every item needs some words")
    if not math.isclose(
        total := sum(item.points for item in edit.items), edit.points, abs_tol=1e-6
    ):
        raise UserError(f"the items add up to {total:g}, but the part is worth {edit.points:g}")
    previous_scores = {
        row_key: state["score"]
        for row_key, row in cache.row_by_key.items()
        if (state := cache.get_target_state(GradingTarget(*row, part)))["marked"]
        and not state["doubt"]
    }
    # A new item needs an id that was never used, or it would inherit a removed item's selections.
    items = [
        item.model_copy(update={"id": item.id or f"added_{version.number}_{item_number}"})
        for item_number, item in enumerate(edit.items, 1)
    ]
    rubric_text = store.read_rubric_text(cache.gradebook)
    version_with_ids = _build_rubric_version(rubric_text, part, assign_item_ids(part), part.points)
    edited_version = _build_rubric_version(rubric_text, part, items, edit.points)
    store.save_local_rubric(version.rubric, rubric_text)
    # The ids are recorded first, so that existing marks are matched to the edited items by id.
    store.record_rubric_version(version_with_ids)
    write_file_atomically(store.directory.rubric_file, edited_version.text.encode())
    store.record_rubric_version(edited_version)
    cache.refresh_gradebook()
    if edit.existing_marks_action == "review":
        return []
    return _confirm_marks(cache, previous_scores, part, edit, marker)


def _build_rubric_version(
    rubric_text: str, part: Part, items: Sequence[Item], points: float
) -> RubricVersion:
    """Return the rubric `rubric_text` with `items` and `points` set on `part`, and totals adjusted.

    Raise UserError if the resulting rubric is invalid.
    """
    document: Any = tomlkit.parse(rubric_text)
    part_table = next(table for table in document["parts"] if table["id"] == part.id)
    item_array = tomlkit.array().multiline(True)
    for item in items:
        item_array.append(item_table := tomlkit.inline_table())
        item_table.update(id=item.id, text=item.text.strip(), points=_normalize_points(item.points))
    part_table["items"] = item_array
    if points != part.points:
        totals = [(part_table, "points"), (document, "total")]
        if document.get("problems"):
            totals.append((document["problems"], part.problem))
        for table, key in totals:
            table[key] = _normalize_points(table[key] + points - part.points)
    edited_text = tomlkit.dumps(document)
    try:
        rubric = Rubric.model_validate(tomllib.loads(edited_text))
    except ValidationError as error:
        raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    return RubricVersion(rubric=rubric, text=edited_text, is_local=True)


def _normalize_points(points: float) -> float:
    """Return `points` as an int if it is integral, and otherwise rounded to 6 decimal places."""
    return int(points) if points == int(points) else round(float(points), 6)


def _confirm_marks(
    cache: GradebookCache,
    previous_scores: Mapping[str, float],
    old_part: Part,
    edit: RubricItemsEdit,
    marker: str,
) -> list[int]:
    """Apply `edit.existing_marks_action` to each row in `previous_scores` that now needs review.

    Return the event numbers of the new marks.
    """
    marks = []
    for row_key, previous_score in previous_scores.items():
        target = cache.get_target(row_key, edit.part)
        if not (grade := cache.get_part_grade(target)).review_reason:
            continue
        score = selected_indices = None
        if grade.selected_items:
            # The entry of a newly added item is None.
            selected_indices = [
                index
                for index, is_selected in enumerate(grade.selected_items)
                if is_selected or (is_selected is None and edit.existing_marks_action == "with")
            ]
        elif (score := _convert_manual_score(previous_score, old_part, edit)) is None:
            continue
        marks.append(
            cache.gradebook.create_mark(
                target, score, grade.comment, marker, selected_indices, updated_fields="score"
            )
        )
    cache.add_events(*marks)
    return [mark.number for mark in marks]


def _convert_manual_score(score: float, old_part: Part, edit: RubricItemsEdit) -> float | None:
    """Return `score` adjusted for `edit`, or None if the result depends on the items it earned."""
    old_points = {item.id: item.points for item in assign_item_ids(old_part)}
    retained_points = {item.id: item.points for item in edit.items if item.id in old_points}
    if math.isclose(score, old_part.points):
        score = sum(retained_points.values())
    elif score and retained_points != old_points:
        return None
    if edit.existing_marks_action == "with":
        score += sum(item.points for item in edit.items if item.id not in old_points)
    return round(score, 6)
