"""The public API for an assignment's code. See docs/authoring.md."""

from numpy.random import Generator as Rng

from grader.assignment.charts import Chart, picture, series
from grader.assignment.checks import (
    Check,
    Inputs,
    Rule,
    Trial,
    as_handed_in,
    check,
    equals_oracle,
    in_order,
)
from grader.assignment.data import Data
from grader.assignment.mistakes import mistake
from grader.assignment.oracle import Oracle
from grader.assignment.samples import quarters, signs
from grader.assignment.scripting import scored
from grader.values.conversion import as_array, as_fields, as_items
from grader.values.type_handler import Wrong

__all__ = [
    "Chart",
    "Check",
    "Data",
    "Inputs",
    "Oracle",
    "Rng",
    "Rule",
    "Trial",
    "Wrong",
    "as_array",
    "as_fields",
    "as_handed_in",
    "as_items",
    "check",
    "equals_oracle",
    "in_order",
    "mistake",
    "picture",
    "quarters",
    "scored",
    "series",
    "signs",
]
