"""An assignment's data files, stored in memory so that they can be sent to a sandbox or worker."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from grader.assignment.rubric import DataFiles
from grader.common.errors import UserError

DataGenerator = Callable[[np.random.Generator], Mapping[str, bytes]]


@dataclass(frozen=True, eq=False)
class Data:
    files: Mapping[str, bytes]

    def open(self, name: str) -> BinaryIO:
        if name not in self.files:
            raise FileNotFoundError(
                f"{name} is not under [data] in the rubric, "
                "or it is held out and the check is public"
            )
        return io.BytesIO(self.files[name])

    def select_files(self, names: list[str]) -> "Data":
        return Data({name: self.files[name] for name in names})


def require_data_directory(data_files: DataFiles, data_directory: Path | None) -> None:
    """Raise UserError if `data_directory` is None and the rubric forbids generated data."""
    names = data_files.files + data_files.held_out
    if names and data_directory is None and not data_files.allow_generated:
        raise UserError(
            f"Pass --data DIR, a directory with {', '.join(names)}. The rubric sets "
            "data.allow_generated = false, because generated files would differ from the students'."
        )


def load_data(
    data_files: DataFiles, data_directory: Path | None, generate_data: DataGenerator | None
) -> Data:
    """Read `data_files` from `data_directory`, or call `generate_data` if there is no directory."""
    names = data_files.files + data_files.held_out
    if data_directory:
        return _read_data_files(names, data_directory)
    # Students receive these files, so the seed is fixed and independent of the secret seed.
    generated_files = generate_data(np.random.default_rng(0)) if names and generate_data else {}
    if missing_names := [name for name in names if name not in generated_files]:
        raise UserError(f"The assignment does not generate {missing_names[0]}. Pass --data DIR.")
    return Data(generated_files).select_files(names)


def _read_data_files(names: list[str], data_directory: Path) -> Data:
    """Read each of `names` from `data_directory`, or else from any of its subdirectories."""
    if not data_directory.is_dir():
        raise UserError(f"The data directory {data_directory} does not exist.")
    files = {}
    for name in names:
        paths = (
            [data_directory / name]
            if (data_directory / name).is_file()
            else sorted(data_directory.rglob(name))
        )
        if not paths:
            raise UserError(f"The data directory {data_directory} has no {name}.")
        if len({path.read_bytes() for path in paths}) > 1:
            raise UserError(
                f"The data directory has different files named {name}: {paths[0]}, {paths[1]}"
            )
        files[name] = paths[0].read_bytes()
    return Data(files)
