"""The type handler for pandas DataFrames and Series.

Tables are compared by label, so row and column order is ignored. An unlabeled answer is compared
by position. An untrusted table is decoded as an array unless the assignment has imported pandas.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from grader.values.conversion import convert_to_float_array, reshape_array
from grader.values.type_handler import (
    FormatLimits,
    MalformedValueError,
    SupportsTolerance,
    TypeHandler,
    ValueReader,
    ValueWriter,
    VerbatimText,
    Wrong,
    build_nested_label,
    compare_values,
    create_mismatch_error,
    format_value,
    generate_source,
    get_handler,
    is_library_subclass,
    matches_expected,
)

_EXTENSION_DTYPE_PATTERN = re.compile(
    r"U?Int\d\d?|Float\d\d|boolean|str|string|datetime64\[\w\w?, [\w/+:-]{1,40}\]"
)
_COLUMN_CREATION_COST = 50  # Counted toward MAX_VALUE_COUNT.


def _encode_column(column: Any) -> list[Any]:
    """Return the Series or Index `column` as a list that starts with its dtype name and values."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return ["", np.asarray(column)]
    if dtype.name == "category":
        return [
            "category",
            np.asarray(column.array.codes),
            _encode_column(dtype.categories),
            dtype.ordered,
        ]
    dtype_name = str(dtype) if _EXTENSION_DTYPE_PATTERN.fullmatch(str(dtype)) else "object"
    return [dtype_name, np.asarray(column.array.to_numpy(object, na_value=None))]


def _encode_index(index: Any) -> list[Any]:
    levels = [_encode_column(index.get_level_values(level)) for level in range(index.nlevels)]
    return [list(index.names), levels]


def _extract_column_values(encoded_column: list[Any]) -> np.ndarray:
    values = encoded_column[1]
    values = np.fromiter(values, object, len(values)) if isinstance(values, list) else values
    if not isinstance(values, np.ndarray) or values.ndim != 1:
        raise MalformedValueError("a table column is not a 1-D array")
    return values


def _decode_column(encoded_column: list[Any]) -> Any:
    import pandas as pd

    dtype_name, values = encoded_column[0], _extract_column_values(encoded_column)
    if dtype_name == "category":
        return pd.Categorical.from_codes(
            values, _decode_column(encoded_column[2]), ordered=bool(encoded_column[3])
        )
    if dtype_name.startswith("datetime") and _EXTENSION_DTYPE_PATTERN.fullmatch(dtype_name):
        return (
            pd.Series(pd.to_datetime(values, utc=True, format="ISO8601")).astype(dtype_name).array
        )
    return (
        pd.array(values, dtype_name) if _EXTENSION_DTYPE_PATTERN.fullmatch(dtype_name) else values
    )


def _decode_index(encoded_index: list[Any]) -> Any:
    import pandas as pd

    names, levels = encoded_index[0], list(map(_decode_column, encoded_index[1]))
    # An unhashable label raises TypeError here, which rejects the table.
    hash(tuple(label for level in levels if level.dtype == object for label in level))
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    index = pd.Index(levels[0], levels[0].dtype, name=names[0], tupleize_cols=False)
    return pd.RangeIndex(len(index), name=names[0]) if _is_default_index(index) else index


def _is_default_index(index: Any) -> bool:
    """Return whether `index` has the default pandas labels 0, 1, ..., n - 1."""
    is_integer = isinstance(index.dtype, np.dtype) and index.dtype.kind == "i"
    return is_integer and np.array_equal(index, np.arange(len(index)))


def _get_cell_values(column: Any) -> Any:
    """Return `column` as a numeric array (missing is NaN), or else as a list (missing is None)."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufc":
        return column.to_numpy()
    cells = column.array.to_numpy(object, na_value=None).tolist()
    array = convert_to_float_array([np.nan if cell is None else cell for cell in cells])
    return cells if array is None or array.ndim != 1 else array


def _find_label_indices(
    actual_index: Any, expected_index: Any, axis_name: str, actual: Any, expected: Any, label: str
) -> list[int]:
    """Return the position in `actual_index` of each label of `expected_index`, or raise Wrong.

    Duplicate labels are paired in order. A default `actual_index` that lacks a label is matched by
    position. The remaining parameters are used only in the exception.
    """
    if len(actual_index) != len(expected_index):
        raise create_mismatch_error(
            f"has {len(actual_index)} {axis_name}s, but should have {len(expected_index)}",
            actual,
            expected,
            label,
        )
    positions_by_key: dict[Any, list[int]] = {}
    for position, key in reversed(list(enumerate(_normalize_labels(actual_index)))):
        positions_by_key.setdefault(key, []).append(position)
    for key in (expected_keys := _normalize_labels(expected_index)):
        if not positions_by_key.get(key) and not _is_default_index(actual_index):
            raise create_mismatch_error(
                f"has no {axis_name} {format_value(key)}", actual, expected, label
            )
    positions = [positions_by_key[key].pop() for key in expected_keys if positions_by_key.get(key)]
    if len(positions) < len(expected_keys) and not _is_default_index(actual_index):
        raise create_mismatch_error(
            f"repeats the wrong labels of {axis_name}s", actual, expected, label
        )
    return positions if len(positions) == len(expected_keys) else list(range(len(expected_keys)))


def _normalize_labels(index: Any) -> list[Any]:
    """Return the labels of `index` as hashable values, with None for each missing label."""

    def normalize_label(label: Any) -> Any:
        if isinstance(label, tuple):
            return tuple(map(normalize_label, label))
        if get_handler(label).tag in ("opaque", "list", "dict", "set", "array"):
            return str(getattr(label, "type_name", label))
        return None if get_handler(label).tag == "none" or label != label else label

    return list(map(normalize_label, index.tolist()))


class TableHandler(TypeHandler):
    tag, import_statement, is_mutable = "table", "import pandas as pd", True

    def handles_type(self, cls: type) -> bool:
        return is_library_subclass(cls, "pandas", "DataFrame", "Series")

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        header = [value.name] if value.ndim == 1 else _encode_index(value.columns)
        columns = [_encode_column(column) for column in self._list_columns(value)]
        return writer.encode_value([value.ndim, header, _encode_index(value.index), columns])

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        ndim, header, encoded_index, columns = reader.decode_node(body)
        reader.consume_budget(
            _COLUMN_CREATION_COST
            * (len(columns) + len(encoded_index[1]) + len(header[-1] if ndim == 2 else ()))
        )
        if not reader.is_trusted and "pandas" not in sys.modules:
            return self._decode_unlabeled_table(ndim, columns, reader)
        import pandas as pd

        index = _decode_index(encoded_index)
        series = [pd.Series(values, dtype=values.dtype) for values in map(_decode_column, columns)]
        if any(len(column) != len(index) for column in series):
            raise MalformedValueError(f"a column's length differs from the row count {len(index)}")
        if ndim == 1:
            return pd.Series(series[0].array, index, series[0].dtype, header[0])
        table = pd.DataFrame(dict(enumerate(series)), pd.RangeIndex(len(index)))
        return table.set_axis(index).set_axis(_decode_index(header), axis=1)

    def _decode_unlabeled_table(self, ndim: int, columns: list[Any], reader: ValueReader) -> Any:
        arrays = [
            _extract_column_values(column[2])[_extract_column_values(column)]
            if column[0] == "category"
            else _extract_column_values(column)
            for column in columns
        ]
        is_numeric = all(array.dtype.kind in "biufc" for array in arrays)
        reader.consume_budget(0 if is_numeric else sum(map(len, arrays)))
        cells = np.column_stack(
            [array if is_numeric else array.astype(object) for array in arrays] or [[]]
        )
        cells = cells[:, 0] if ndim == 1 else cells
        return cells if is_numeric else cells.tolist()

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        table = self._convert_to_table(actual, expected, label)
        # A default index has no information, so the student need not have called `reset_index`.
        may_reset_index = _is_default_index(expected.index) and not _is_default_index(table.index)
        if may_reset_index and matches_expected(table.reset_index(drop=True), expected, tolerance):
            return
        row_indices = _find_label_indices(
            table.index, expected.index, "row", actual, expected, label
        )
        actual_columns = self._list_columns(table.iloc[row_indices])
        is_series = expected.ndim == 1
        column_indices = (
            [0]
            if is_series
            else _find_label_indices(
                table.columns, expected.columns, "column", actual, expected, label
            )
        )
        for i, (column_index, expected_column) in enumerate(
            zip(column_indices, self._list_columns(expected), strict=True)
        ):
            column_label = (
                label
                if is_series
                else build_nested_label(label, f"column {format_value(expected.columns[i])}")
            )
            try:
                compare_values(
                    _get_cell_values(actual_columns[column_index]),
                    _get_cell_values(expected_column),
                    column_label,
                    tolerance,
                )
            except Wrong as mismatch:
                raise Wrong(str(mismatch), actual, expected, label) from None

    def _convert_to_table(self, actual: Any, expected: Any, label: str) -> Any:
        """Return `actual` as a Series or DataFrame, whichever `expected` is, or raise Wrong."""
        import pandas as pd

        is_table = get_handler(actual) is self
        if is_table and actual.ndim == 2 and expected.ndim == 1 and actual.shape[1] == 1:
            return actual.iloc[:, 0]
        if is_table and actual.ndim == 1 and expected.ndim == 2:
            return actual.to_frame(0 if actual.name is None else actual.name)
        if is_table and actual.ndim == expected.ndim:
            return actual
        if isinstance(actual, Mapping) and expected.ndim == 1:
            return pd.Series(np.fromiter(actual.values(), object, len(actual)), list(actual))
        cells = (
            actual
            if isinstance(actual, list)
            else get_handler(actual).convert_to_plain_value(actual)
        )
        try:
            array = cells if isinstance(cells, np.ndarray) else np.array(cells, object)
        except ValueError:
            array = np.array(None)
        array = reshape_array(array, expected.shape, actual, expected, label)
        return (
            pd.Series(array, expected.index)
            if expected.ndim == 1
            else pd.DataFrame(array, expected.index, expected.columns)
        )

    def _list_columns(self, value: Any) -> list[Any]:
        return [value] if value.ndim == 1 else [column for _, column in value.items()]

    def convert_to_plain_value(self, value: Any) -> Any:
        columns = [_get_cell_values(column) for column in self._list_columns(value)]
        if value.ndim == 1:
            return columns[0]
        if all(isinstance(column, np.ndarray) for column in columns):
            return np.column_stack(columns) if columns else np.zeros(value.shape)
        return [list(row) for row in zip(*columns, strict=True)]

    def get_fields(self, value: Any) -> Mapping[Any, Any] | None:
        if value.ndim == 1:
            return dict(zip(_normalize_labels(value.index), _get_cell_values(value), strict=True))
        return dict(zip(_normalize_labels(value.columns), self._list_columns(value), strict=True))

    def iter_children(self, value: Any) -> Iterable[Any]:
        return map(_get_cell_values, self._list_columns(value))

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        import pandas as pd

        with pd.option_context(
            "display.max_rows",
            limits.max_item_count,
            "display.max_columns",
            limits.max_item_count,
            "display.max_colwidth",
            30,
            "display.width",
            200,
        ):
            return VerbatimText(repr(value))

    def generate_source(self, value: Any) -> str:
        def format_column(column: Any) -> str:
            cells = generate_source(column.array.to_numpy(object, na_value=None).tolist())
            if column.dtype.name == "category":
                return (
                    f"pd.Categorical({cells}, {generate_source(column.dtype.categories.tolist())}, "
                    f"{column.dtype.ordered})"
                )
            return f"pd.Series({cells}, dtype={str(column.dtype)!r}).array"

        def format_index(index: Any) -> str:
            labels = generate_source(index.tolist())
            if index.nlevels > 1:
                return f"pd.MultiIndex.from_tuples({labels}, names={list(index.names)!r})"
            return f"pd.Index({labels}, name={index.name!r})"

        if value.ndim == 1:
            return (
                f"pd.Series({format_column(value)}, {format_index(value.index)}, "
                f"name={value.name!r})"
            )
        columns = ", ".join(
            f"{i}: {format_column(column)}" for i, column in enumerate(self._list_columns(value))
        )
        return (
            f"pd.DataFrame({{{columns}}}, {format_index(value.index)})"
            f".set_axis({format_index(value.columns)}, axis=1)"
        )

    def count_rows(self, value: Any) -> int:
        return len(value)

    def select_rows(self, value: Any, row_indices: list[int]) -> Any:
        return (
            value.iloc[row_indices].reset_index(drop=True)
            if _is_default_index(value.index)
            else value.iloc[row_indices]
        )

    def apply_mutation(self, target: Any, value: Any) -> None:
        if target.ndim == 2 and get_handler(value) is self and target.index.equals(value.index):
            target[value.columns] = value
