"""Reads the text files that staff edit: rubrics, policies and handouts."""

import json
import tomllib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from grader.common.errors import UserError


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """Read `path` as UTF-8 or UTF-16, with or without a byte-order mark."""
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None


def read_toml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    """Parse the TOML file `path` as `model`. Raise UserError that names each invalid field."""
    try:
        table = tomllib.loads(read_text(path))
        return model.model_validate(table)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    except ValidationError as error:
        messages = [
            f"{path}: {_format_field_path(table, field_error['loc'])}"
            + (
                "unknown key"
                if field_error["type"] == "extra_forbidden"
                else field_error["msg"].removeprefix("Value error, ")
            )
            for field_error in error.errors()
        ]
        raise UserError("\n".join(messages)) from None


def _format_field_path(node: object, location: tuple[str | int, ...]) -> str:
    """Format the pydantic error `location` within `node` as a prefix like `parts[ridge].points: `.

    A list element is identified by its `id`, which is easier to search for, or else by its 1-based
    index.
    """
    field_path = ""
    for key in location:
        if isinstance(key, int) and isinstance(node, list):
            node = node[key]
            field_path += f"[{node.get('id', key + 1) if isinstance(node, dict) else key + 1}]"
        else:
            node = node.get(key) if isinstance(node, dict) else None
            field_path += f".{key}"
    return f"{field_path.lstrip('.')}: " if field_path else ""
