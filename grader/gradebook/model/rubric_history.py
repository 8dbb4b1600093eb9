"""Maps the parts and items of earlier rubric versions to the current version.

A mark refers to a part and items of the version under which it was given. The mapping is computed
one version at a time. A removed part or item keeps its last definition, so that it matches again if
a later version restores it. A match requires an equal id, equal text or a `PartMove` event.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from grader.assignment.rubric import Item, Part, Rubric
from grader.gradebook.model.events import Event, PartMove, RubricVersion
from grader.gradebook.model.legacy_rubric_matching import match_legacy_items, match_legacy_part
from grader.gradebook.model.rubric_matching import match_items, match_part, pair_reworded_items


@dataclass(frozen=True)
class PartMapping:
    """The state of a part of an earlier rubric version after all later rubric changes."""

    part: Part  # the latest definition of the part
    items: Sequence[Item]  # the latest definition of each original item
    item_index_map: dict[int, int]  # original index to index in `part`, for items not removed
    is_present: bool = True
    is_discarded: bool = False  # staff discarded the part's marks with `grader move --drop`
    is_ambiguous: bool = False  # `part` may be a different question, and staff have not decided


class RubricHistory:
    """All rubric versions and part moves, with a cache of the part mappings that they define."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._change_events = [
            event for event in events if isinstance(event, RubricVersion | PartMove)
        ]
        self.version_by_number = {
            event.number: event for event in self._change_events if isinstance(event, RubricVersion)
        }
        self._mapping_cache: dict[tuple[int, str], PartMapping] = {}

    def get_original_part(self, version_number: int, part_id: str) -> Part:
        return next(
            part
            for part in self.version_by_number[version_number].rubric.parts
            if part.id == part_id
        )

    def get_part_mapping(self, version_number: int, part_id: str) -> PartMapping:
        if (version_number, part_id) not in self._mapping_cache:
            self._mapping_cache[version_number, part_id] = self._compute_part_mapping(
                version_number, self.get_original_part(version_number, part_id)
            )
        return self._mapping_cache[version_number, part_id]

    def _compute_part_mapping(self, version_number: int, part: Part) -> PartMapping:
        mapping = PartMapping(part, part.items, {i: i for i in range(len(part.items))})
        rubric = self.version_by_number[version_number].rubric
        for event in (event for event in self._change_events if event.number > version_number):
            if isinstance(event, RubricVersion):
                mapping, rubric = _apply_rubric_version(mapping, rubric, event), event.rubric
            elif event.old_part_id == mapping.part.id and mapping.is_present == (
                event.old_part_id == event.new_part_id
            ):
                # A rewording applies only to a present part, and a move only to a removed part.
                mapping = _apply_part_move(mapping, rubric, event)
        return mapping


def _apply_rubric_version(
    mapping: PartMapping, old_rubric: Rubric, version: RubricVersion
) -> PartMapping:
    if version.is_legacy:
        part, is_ambiguous = match_legacy_part(mapping.part, old_rubric, version.rubric), False
    else:
        part, is_ambiguous = match_part(mapping.part, old_rubric, version.rubric)
    if part is None:
        return replace(mapping, is_present=False)
    item_matcher = match_legacy_items if version.is_legacy else match_items
    new_mapping = _extend_part_mapping(mapping, part, item_matcher(mapping.items, part.items))
    return replace(new_mapping, is_ambiguous=is_ambiguous or mapping.is_ambiguous)


def _apply_part_move(mapping: PartMapping, rubric: Rubric, move: PartMove) -> PartMapping:
    part = next((other for other in rubric.parts if other.id == move.new_part_id), None)
    if part is None:
        return replace(mapping, is_present=False, is_discarded=move.new_part_id is None)
    is_reworded = move.old_part_id == move.new_part_id
    if move.is_legacy:
        index_map = match_legacy_items(mapping.items, part.items, is_reworded)
    elif is_reworded:
        index_map = mapping.item_index_map | pair_reworded_items(
            mapping.items, part.items, mapping.item_index_map
        )
    else:
        index_map = match_items(mapping.items, part.items)
    return _extend_part_mapping(mapping, part, index_map)


def _extend_part_mapping(
    mapping: PartMapping, part: Part, index_map: dict[int, int]
) -> PartMapping:
    """Return a mapping to `part`. Items missing from `index_map` keep their last definition."""
    items = [
        part.items[index_map[i]] if i in index_map else old_item
        for i, old_item in enumerate(mapping.items)
    ]
    return PartMapping(part, items, index_map)
