"""The Workload of misbehaviour.py, and low resource limits for it to exceed."""

from pathlib import Path

from grader.common.limits import Limits
from grader.execution.proxy.workload import Workload
from tests.support import misbehaviour

MISBEHAVIOR_LIMITS = Limits(memory_mb=256, processes=16, scratch_mb=4, answer_mb=1)
MISBEHAVIOR_FUNCTION_NAMES = [
    name for name, value in vars(misbehaviour).items() if callable(value) and name[0] != "_"
]
MISBEHAVIOR_WORKLOAD = Workload(
    {"misbehaviour.py": Path(misbehaviour.__file__).read_bytes()}, {}, MISBEHAVIOR_FUNCTION_NAMES
)
