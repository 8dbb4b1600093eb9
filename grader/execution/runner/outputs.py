"""Parses a program's output files into values, so that comparisons ignore their formatting."""

import csv
import io
import json
from pathlib import PurePosixPath
from typing import Any

import numpy as np

_MAX_TEXT_FILE_BYTES = 3_000_000


def parse_output_file(filename: str, content: bytes) -> Any:
    """Parse `content` in the format given by the suffix of `filename`.

    Return None for an oversized text file or a format with no comparable value, such as an image.
    """
    suffix = PurePosixPath(filename).suffix.lower()
    try:
        if suffix in (".npy", ".npz"):
            numpy_data = np.load(io.BytesIO(content), allow_pickle=False)
            return numpy_data if isinstance(numpy_data, np.ndarray) else dict(numpy_data)
        if suffix not in (".csv", ".tsv", ".json", ".txt") or len(content) > _MAX_TEXT_FILE_BYTES:
            return None
        text = content.decode("utf-8-sig")
        if suffix == ".json":
            return json.loads(text)
        return " ".join(text.split()) if suffix == ".txt" else _parse_table(text)
    except (ValueError, EOFError, OSError, csv.Error, RecursionError) as error:
        return f"<unreadable: {error}>"


def _parse_table(text: str) -> Any:
    """Parse delimited `text` into columns keyed by header, or an array if it has no header row."""
    text = text.removeprefix("#")  # `np.savetxt` prefixes the header with "#".
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    rows = [row for row in csv.reader(io.StringIO(text), delimiter=separator) if any(row)]
    if not rows or not isinstance(_parse_cells(rows[0], separator), list):
        return np.array([_parse_cells(row, separator) for row in rows])
    return {
        header.strip(): _parse_cells(cells, separator) for header, *cells in zip(*rows, strict=True)
    }


def _parse_cells(cells: list[str], separator: str) -> Any:
    """Return `cells` as a float array with NaN for blanks, or as strings if any is not numeric."""
    normalized_cells = (
        cell.strip().replace(",", ".") if separator == ";" else cell.strip() for cell in cells
    )
    try:
        return np.array(
            [float("nan" if cell in ("", "None") else cell) for cell in normalized_cells]
        )
    except ValueError:
        return [cell.strip() for cell in cells]
