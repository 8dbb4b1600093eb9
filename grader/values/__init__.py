"""Serialization, comparison and formatting of values passed between checks and student code.

Each TypeHandler implements these operations for one family of types, so a new type needs one
subclass and one entry in TYPE_HANDLERS. The runner imports this package too, so it requires only
NumPy, and imports another library only when it encounters a value from that library.
"""

from grader.values.arrays import ArrayHandler, SparseMatrixHandler, TensorHandler
from grader.values.containers import (
    DictHandler,
    ListHandler,
    NamedTupleHandler,
    SetHandler,
    TupleHandler,
)
from grader.values.inputs import RandomGeneratorHandler, RemoteReferenceHandler, StreamHandler
from grader.values.scalars import (
    DateTimeHandler,
    FallbackHandler,
    NoneHandler,
    NumberHandler,
    StringHandler,
)
from grader.values.tables import TableHandler
from grader.values.type_handler import TYPE_HANDLERS

# Order matters: a value uses the first handler whose `handles_type` accepts its class.
TYPE_HANDLERS += [
    ArrayHandler(),
    NoneHandler(),
    NumberHandler(),
    StringHandler(),
    DateTimeHandler(),
    TableHandler(),
    SparseMatrixHandler(),
    TensorHandler(),
    RemoteReferenceHandler(),
    StreamHandler(),
    RandomGeneratorHandler(),
    NamedTupleHandler(),
    TupleHandler(),
    DictHandler(),
    SetHandler(),
    ListHandler(),
    FallbackHandler(),
]
