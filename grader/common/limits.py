"""Resource limits for one submission, which the rubric's `[limits]` table configures."""

from pydantic import BaseModel, ConfigDict, Field

BYTES_PER_MB = 1024 * 1024


class Limits(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    statement_seconds: float = Field(20, gt=0, description="One top-level statement.")
    load_seconds: float = Field(
        60, gt=0, description="All top-level code. After it, each statement gets one second."
    )
    call_seconds: float = Field(10, gt=0, description="One call of one function.")
    submission_seconds: float = Field(600, gt=0, description="All calls together.")
    memory_mb: int = Field(1024, ge=256, description="The whole process tree.")
    processes: int = Field(64, ge=8, description="Processes and threads together.")
    scratch_mb: int = Field(128, ge=1, description="Files written, beyond those handed in.")
    output_mb: int = Field(32, ge=1, description="Text printed by one statement or call.")
    answer_mb: int = Field(4, ge=1, description="One returned value.")

    def describe_limit(self, limit_name: str) -> str:
        """Return a phrase for `limit_name` and its value that completes "It went over ..."."""
        return {
            "statement": f"the time limit for one statement ({self.statement_seconds:g} s)",
            "load": f"the time limit for all top-level code ({self.load_seconds:g} s)",
            "call": f"the time limit for one call ({self.call_seconds:g} s)",
            "submission": f"the time limit for a whole submission ({self.submission_seconds:g} s)",
            "memory": f"the memory limit ({self.memory_mb} MB)",
            "processes": f"the limit on processes and threads ({self.processes})",
            "scratch": f"the limit on scratch space ({self.scratch_mb} MB)",
            "output": f"the limit on printed output ({self.output_mb} MB)",
            "answer": f"the limit on the size of an answer ({self.answer_mb} MB)",
        }.get(limit_name, "a limit")
