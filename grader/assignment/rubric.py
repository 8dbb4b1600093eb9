"""Pydantic models of rubric.toml, which contains every setting that an instructor edits."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from grader.common.limits import Limits

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
FileName = Annotated[str, Field(pattern=r"^\w[\w.\- ]*$")]
DottedName = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*(\.\w+)*$")]
CallName = Annotated[str, Field(pattern=r"^([A-Za-z_]\w*(\.\w+)*|\*\.\w+)$")]
PackageName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.\-]*$")]
Points = Annotated[float, Field(ge=0, strict=True)]


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Tolerance(_StrictModel):
    """Entries agree within `absolute + relative × (the largest expected entry)`."""

    relative: float = Field(1e-6, ge=0, lt=1)
    absolute: float = Field(1e-9, ge=0)


class MethodRules(_StrictModel):
    """How the answer may be reached. They cover the student's own helpers too."""

    forbid_calls: list[CallName] = Field(
        [], description="Such as numpy.linalg.inv or sorted. *.inv stands for every library's."
    )
    forbid_imports: list[DottedName] = Field(
        [], description="Packages or modules, such as sklearn."
    )
    forbid_loops: bool = Field(False, description="for, while, comprehensions and map.")
    forbid_files: list[FileName] = Field([], description="Data files, and globals made from them.")
    require_calls: list[CallName] = Field([], description="Each must be called in every case.")


class CheckEntry(_StrictModel):
    id: Identifier = Field(description="The name of a check in the rubric's directory.")
    points: Points
    public: bool = Field(False, description="Whether students can run it before the deadline.")
    seconds: float | None = Field(None, gt=0, description="Replaces limits.call_seconds.")
    tolerance: Tolerance | None = None
    method: MethodRules | None = Field(None, description="A breach of these fails this check.")
    review: str = Field(
        "", description='If it fails, the part waits for staff to take "a look at" this.'
    )


class Item(_StrictModel):
    """One thing that a marker looks for in a written answer."""

    text: str
    points: Points
    id: Identifier | None = Field(None, description="Keeps its ticks however it is reworded.")


class Part(_StrictModel):
    id: Identifier
    title: str
    problem: str = Field("", description="A key of [problems].")
    points: Points
    asks: str = Field("", description="What was asked, in Markdown with $mathematics$.")
    checks: list[CheckEntry] = Field([], description="Makes it an automatic part.")
    items: list[Item] = Field([], description="Makes it a written part, marked by staff.")
    find: list[str] = Field(
        [], description="Words near which a written answer starts, within its problem."
    )
    figures: list[str] = Field(
        [], description="To show a marker: p5.py, or one such as p5.py:curves.png."
    )

    @property
    def is_written(self) -> bool:
        return bool(self.items)

    @model_validator(mode="after")
    def _validate_part(self) -> Self:
        if bool(self.checks) == bool(self.items):
            raise ValueError("a part needs either `checks` or, if it is written, `items`")
        child_points = [check.points for check in self.checks] + [
            item.points for item in self.items
        ]
        _validate_unique_names("items", (item.id for item in self.items if item.id))
        _validate_point_total(
            "points", self.points, "items" if self.items else "checks", child_points
        )
        return self


class DataFiles(_StrictModel):
    files: list[FileName] = Field([], description="Students can read these.")
    held_out: list[FileName] = Field([], description="Only hidden checks can read these.")
    # Stored fingerprints include this model's repr, and installed kits reject unknown keys.
    allow_generated: bool = Field(
        True,
        description="False if students get these files from elsewhere: batch and release then need --data.",
        repr=False,
        exclude_if=bool,
    )


class Rubric(_StrictModel):
    format: Literal[1] = Field(description="The version of this file's format.")
    title: str
    total: Points
    edition: int = Field(
        1, description="A results directory keeps the edition that it was graded with."
    )
    based_on: FileName | None = Field(
        None, description="Use another assignment's checks, reference and template."
    )
    files: list[str] = Field([], description="File names to prefer where several define a name.")
    deliverables: list[str] = Field(
        [], description="Files to list if they are missing. * matches any text."
    )
    template: bool = Field(
        True, description="False where students have starter files from elsewhere."
    )
    right: list[FileName] | None = Field(
        None, description="The files in right/ that suit this rubric, if not all."
    )
    packages: list[PackageName] = Field([], description="Beyond NumPy, SciPy and matplotlib.")
    data: DataFiles = DataFiles()
    limits: Limits = Limits.model_validate({})
    tolerance: Tolerance = Tolerance.model_validate({})
    problems: dict[str, Points] = Field({}, description="Points for each problem, by title.")
    parts: list[Part] = Field(min_length=1)

    @property
    def entry_by_check_id(self) -> dict[str, CheckEntry]:
        return {entry.id: entry for part in self.parts for entry in part.checks}

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        _validate_unique_names("parts", (part.id for part in self.parts))
        _validate_unique_names("checks", (entry.id for part in self.parts for entry in part.checks))
        _validate_unique_names("data", self.data.files + self.data.held_out)
        for part in self.parts:
            if self.problems and part.problem not in self.problems:
                raise ValueError(f"parts[{part.id}].problem: {part.problem!r} is not in [problems]")
        for problem, points in self.problems.items():
            part_points = [part.points for part in self.parts if part.problem == problem]
            _validate_point_total(f"problems.{problem!r}", points, "parts", part_points)
        _validate_point_total("total", self.total, "parts", [part.points for part in self.parts])
        return self


def _validate_point_total(
    field: str, declared_total: float, child_field: str, child_points: list[float]
) -> None:
    if not math.isclose(declared_total, sum(child_points), abs_tol=1e-6):
        raise ValueError(
            f"{field} is {declared_total:g}, but the {child_field} add up to {sum(child_points):g}"
        )


def _validate_unique_names(field: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{field}: {name!r} appears {count} times")


def generate_json_schema() -> str:
    return json.dumps(Rubric.model_json_schema(), indent=2, ensure_ascii=False) + "\n"
