"""Type handlers for lists, tuples, named tuples, sets and dicts."""

import collections
import functools
import itertools
import keyword
import math
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence, Set
from typing import Any

import numpy as np

from grader.values.conversion import (
    as_fields,
    as_items,
    compare_numbers,
    convert_to_float_array,
    get_fields,
)
from grader.values.scalars import OpaqueValue
from grader.values.type_handler import (
    FormatLimits,
    MalformedValueError,
    SupportsTolerance,
    TypeHandler,
    ValueReader,
    ValueWriter,
    VerbatimText,
    build_nested_label,
    compare_values,
    create_mismatch_error,
    describe_value,
    format_value,
    generate_source,
    get_handler,
    iter_nested_values,
    matches_expected,
    truncate_value,
)

_MAX_HASH_COLLISION_COUNT = 64
_CLASS_CREATION_COST = 500  # Counted toward MAX_VALUE_COUNT.


def _truncate_items(items: Sequence[Any], limits: FormatLimits) -> list[Any]:
    suffix = [VerbatimText(f"… {len(items)} in all")] * (len(items) > limits.max_item_count)
    return [
        *(
            truncate_value(item, limits.nested_limits)
            for item in itertools.islice(items, limits.max_item_count)
        ),
        *suffix,
    ]


def _compare_items(
    actual: Any, expected: Sequence[Any], label: str, tolerance: SupportsTolerance
) -> None:
    for index, item in enumerate(as_items(actual, len(expected), label)):
        compare_values(item, expected[index], build_nested_label(label, f"item {index}"), tolerance)


def _check_hash_collisions(keys: list[Any]) -> list[Any]:
    """Return `keys`, or raise MalformedValueError if too many of them have the same hash.

    Inserting colliding keys into a dict or set takes quadratic time.
    """
    if len(keys) <= _MAX_HASH_COLLISION_COUNT:
        return keys
    count_by_hash = collections.Counter(
        hash(key) for key in keys if not isinstance(key, OpaqueValue)
    )
    if max(count_by_hash.values(), default=0) > _MAX_HASH_COLLISION_COUNT:
        raise MalformedValueError(f"more than {_MAX_HASH_COLLISION_COUNT} keys have the same hash")
    return keys


class ListHandler(TypeHandler):
    """Handles lists, and serializes other sequences, dict views and iterators as lists."""

    tag, is_mutable, is_array_like = "list", True, True

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, Sequence | Iterator | MappingView) and cls is not memoryview

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return [
            writer.encode_value(item)
            for item in (self.iter_children(value) if writer.is_snapshot else value)
        ]

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        return [reader.decode_node(item) for item in list.__iter__(body)]

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        expected = list(expected)
        if (
            all(get_handler(value).is_array_like for value in iter_nested_values(expected))
            and convert_to_float_array(expected, True) is not None
        ):
            compare_numbers(actual, expected, label, tolerance)
        else:
            _compare_items(actual, expected, label, tolerance)

    def convert_to_plain_value(self, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else list(self.iter_children(value))

    def iter_children(self, value: Any) -> Iterable[Any]:
        return () if isinstance(value, Iterator) else value

    def describe_value(self, value: Any) -> str:
        return f"a {self.tag} of {len(self.convert_to_plain_value(value))} items"

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        return (
            _truncate_items(self.convert_to_plain_value(value), limits)
            if limits.max_depth
            else VerbatimText("…")
        )

    def generate_source(self, value: Any) -> str:
        return f"[{', '.join(map(generate_source, value))}]"

    def count_rows(self, value: Any) -> int:
        return len(value) if isinstance(value, list) else 0

    def select_rows(self, value: Any, row_indices: list[int]) -> Any:
        return [value[index] for index in row_indices]

    def apply_mutation(self, target: Any, value: Any) -> None:
        if isinstance(target, list):
            target[:] = value


class TupleHandler(ListHandler):
    tag = "tuple"

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, tuple)

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        return tuple(super().decode_value(body, reader))

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        _compare_items(actual, expected, label, tolerance)

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        return tuple(_truncate_items(value, limits)) if limits.max_depth else VerbatimText("…")

    def generate_source(self, value: Any) -> str:
        return f"({''.join(f'{generate_source(item)}, ' for item in value)})"

    def apply_mutation(self, target: Any, value: Any) -> None:
        for target_item, mutated_item in zip(target, value, strict=False):
            get_handler(target_item).apply_mutation(target_item, mutated_item)


@functools.lru_cache(maxsize=256)
def _create_named_tuple_class(class_name: str, field_names: tuple[str, ...]) -> Any:
    return collections.namedtuple(
        class_name if class_name.isidentifier() and not keyword.iskeyword(class_name) else "Result",
        field_names,
        rename=True,
    )


class NamedTupleHandler(TupleHandler):
    """Handles named tuples, which also match a plain tuple by position and a dict by field name."""

    tag, import_statement = "named", "import collections"

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, tuple) and isinstance(getattr(cls, "_fields", None), tuple)

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return [type(value).__name__, list(value._fields), super().encode_value(value, writer)]

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        class_name, field_names, items = body
        if len(field_names) > 255 or any(len(name) > 100 for name in (class_name, *field_names)):
            raise MalformedValueError("a named tuple exceeds 255 fields or 100 characters per name")
        previous_miss_count = _create_named_tuple_class.cache_info().misses
        cls = _create_named_tuple_class(class_name, tuple(field_names))
        reader.consume_budget(
            _CLASS_CREATION_COST
            * (_create_named_tuple_class.cache_info().misses - previous_miss_count)
        )
        return cls(*super().decode_value(items, reader))

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        items = (
            as_fields(actual, expected._fields, label)
            if isinstance(actual, Mapping) or set(get_fields(actual) or ()) == set(expected._fields)
            else as_items(actual, len(expected), label)
        )
        for name, item, expected_item in zip(expected._fields, items, expected, strict=True):
            compare_values(item, expected_item, build_nested_label(label, f"`{name}`"), tolerance)

    def get_fields(self, value: Any) -> Mapping[Any, Any] | None:
        return dict(zip(value._fields, value, strict=False))

    def describe_value(self, value: Any) -> str:
        return f"a tuple of {len(value)} items"

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        cls = _create_named_tuple_class(type(value).__name__, value._fields)
        return (
            cls(*(truncate_value(item, limits.nested_limits) for item in value))
            if limits.max_depth
            else VerbatimText("…")
        )

    def generate_source(self, value: Any) -> str:
        class_source = f"collections.namedtuple({type(value).__name__!r}, {value._fields!r})"
        return class_source + super().generate_source(value)


def _convert_to_hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_convert_to_hashable, value))
    return frozenset(value) if isinstance(value, Set) else value if value.__hash__ else id(value)


def _sort_items(items: Iterable[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)


class SetHandler(TypeHandler):
    """Handles sets, which also match a list or array with the same members and no duplicates."""

    tag, is_mutable = "set", True

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, Set) and not issubclass(cls, MappingView)

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return [isinstance(value, frozenset), *map(writer.encode_value, _sort_items(value))]

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        return (frozenset if body[0] else set)(
            _check_hash_collisions([reader.decode_node(node) for node in body[1:]])
        )

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        items = get_handler(actual).convert_to_plain_value(actual)
        if not isinstance(items, list | tuple) and np.ndim(items) == 0:
            raise create_mismatch_error(
                f"is {describe_value(actual)}, where a set was expected", actual, expected, label
            )
        if len(items) != len(expected):
            raise create_mismatch_error(
                f"has {len(items)} members, but should have {len(expected)}",
                actual,
                expected,
                label,
            )
        expected_set, actual_set = (
            set(map(_convert_to_hashable, members)) for members in (expected, items)
        )
        missing, extra = (
            _sort_items(expected_set - actual_set),
            _sort_items(actual_set - expected_set),
        )
        are_floats = all(isinstance(member, float) for member in missing)
        if missing and not (are_floats and matches_expected(extra, missing, tolerance)):
            raise create_mismatch_error(
                f"lacks {format_value(missing[0])}", actual, expected, label
            )

    def convert_to_plain_value(self, value: Any) -> Any:
        return _sort_items(value)

    def iter_children(self, value: Any) -> Iterable[Any]:
        return _sort_items(value)

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        items = (
            _truncate_items(_sort_items(value), limits) if limits.max_depth else [VerbatimText("…")]
        )
        return VerbatimText(f"{{{', '.join(map(repr, items))}}}" if value else "set()")

    def generate_source(self, value: Any) -> str:
        class_name = "frozenset" if isinstance(value, frozenset) else "set"
        return f"{class_name}({generate_source(_sort_items(value))})"

    def apply_mutation(self, target: Any, value: Any) -> None:
        if isinstance(target, set):
            target.clear()
            target.update(value)


class DictHandler(TypeHandler):
    """Handles mappings.

    An expected mapping whose keys are all strings is a record, so extra keys in the actual value
    are ignored. For any other mapping, extra keys are a mismatch.
    """

    tag, is_mutable = "dict", True

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, Mapping)

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return [
            [writer.encode_value(key), writer.encode_value(item)] for key, item in value.items()
        ]

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        pairs = [(reader.decode_node(key), reader.decode_node(item)) for key, item in body]
        _check_hash_collisions([key for key, _ in pairs])
        return dict(pairs)

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        fields = get_fields(actual) or {}
        keys = [_find_matching_key(key, fields, tolerance) for key in expected]
        for (key, expected_item), item in zip(
            expected.items(), as_fields(actual, keys, label), strict=True
        ):
            compare_values(
                item, expected_item, build_nested_label(label, format_value(key)), tolerance
            )
        if not all(isinstance(key, str) for key in expected):
            _reject_extra_keys(actual, keys, label)

    def iter_children(self, value: Any) -> Iterable[Any]:
        return value.values()  # type: ignore[no-any-return]

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        if not limits.max_depth:
            return VerbatimText("…")
        return {
            VerbatimText(format_value(key)[:60]): truncate_value(item, limits.nested_limits)
            for key, item in itertools.islice(value.items(), limits.max_item_count)
        }

    def generate_source(self, value: Any) -> str:
        pairs = (f"{generate_source(key)}: {generate_source(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"

    def apply_mutation(self, target: Any, value: Any) -> None:
        for key in target.keys() - value.keys():
            del target[key]
        for key, item in value.items():
            is_serializable = not any(
                isinstance(nested_value, OpaqueValue) for nested_value in iter_nested_values(item)
            )
            if is_serializable and (
                key not in target or not _is_unchanged_value(target[key], item)
            ):
                target[key] = item


def _is_unchanged_value(old: Any, new: Any) -> bool:
    are_arrays = isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
    return old is new or (are_arrays and old.dtype == new.dtype and np.array_equal(old, new))


def _find_matching_key(key: Any, fields: Mapping[Any, Any], tolerance: SupportsTolerance) -> Any:
    """Return the key of `fields` that matches `key`, or `key` itself if there is none.

    Float keys match within `tolerance`, so 0.1 + 0.2 matches 0.3.
    """
    if key in fields or not isinstance(key, float):
        return key
    matching_keys = (
        candidate
        for candidate in fields
        if isinstance(candidate, float) and math.isclose(candidate, key, rel_tol=tolerance.relative)
    )
    return next(matching_keys, key)


def _reject_extra_keys(actual: Any, expected_keys: Iterable[Any], label: str) -> None:
    fields, allowed_keys = get_fields(actual) or {}, set(expected_keys)
    if extra_keys := [key for key in fields if key not in allowed_keys]:
        raise create_mismatch_error(
            f"has the key {format_value(extra_keys[0])}, which does not belong",
            list(fields),
            list(expected_keys),
            label,
        )


def reject_unexpected_keys(
    actual: Any, expected: Any, sibling_values: Sequence[Any], label: str
) -> None:
    """Raise Wrong if `actual`, which matches `expected`, has extra keys where the keys are data.

    `sibling_values` are the expected values of the check's other cases. String keys are data, and
    not field names, in a Counter or if they vary among `sibling_values`, as in word counts.
    """
    if isinstance(expected, Mapping):
        mappings = [sibling for sibling in sibling_values if isinstance(sibling, Mapping)]
        is_record = all(isinstance(key, str) for key in expected)
        if is_record and (
            isinstance(expected, collections.Counter) or len(set(map(frozenset, mappings))) > 1
        ):
            _reject_extra_keys(actual, expected, label)
        for key in (key for key in expected if is_record and isinstance(expected[key], Mapping)):
            reject_unexpected_keys(
                as_fields(actual, [key])[0],
                expected[key],
                [mapping.get(key) for mapping in mappings],
                build_nested_label(label, format_value(key)),
            )
    elif isinstance(expected, tuple | list) and any(isinstance(item, Mapping) for item in expected):
        field_names = getattr(expected, "_fields", ())
        has_fields = field_names and set(field_names) <= set(get_fields(actual) or ())
        sequences = [sibling for sibling in sibling_values if isinstance(sibling, tuple | list)]
        for i, item in enumerate(
            as_fields(actual, field_names) if has_fields else as_items(actual, len(expected))
        ):
            sibling_items = [
                sibling_item
                for sequence in sequences
                for sibling_item in (
                    sequence[i : i + 1] if isinstance(expected, tuple) else sequence
                )
            ]
            reject_unexpected_keys(
                item, expected[i], sibling_items, build_nested_label(label, f"item {i}")
            )
