"""result.json. It holds raw scores; staff marks and late penalties are applied on top."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Literal, Self

from pydantic import Field

from grader.assignment.charts import Chart
from grader.common.sources import SourceLocation
from grader.common.stored_model import StoredModel
from grader.judge.review.kinds import ReviewKind


class Outcome(StrEnum):
    PASSED = "passed"
    WRONG = "wrong"
    CODE_FAILED = "code_failed"
    UNDECIDED = "undecided"  # the grader cannot tell whether the student's work is at fault
    GRADER_FAILED = "grader_failed"
    NOT_RUN = "not_run"

    @property
    def is_failure(self) -> bool:
        return self in (Outcome.WRONG, Outcome.CODE_FAILED)

    @property
    def is_decided(self) -> bool:
        return self is Outcome.PASSED or self.is_failure


class GradingStatus(StrEnum):
    GRADED = "graded"
    UNREADABLE = "unreadable"  # nothing in it could be run
    REFUSED = "refused"  # past a limit of the intake
    MISSING = "missing"  # on the roster, with nothing handed in
    NOT_GRADED = "not_graded"  # no batch has reached the attempt that counts
    GRADER_FAILED = "grader_failed"


class FailureDetails(StoredModel):
    """The smallest input on which a check failed. All of it may hold students' text."""

    message: str
    steps: str = ""  # as code, where the case is more than one call
    inputs: dict[str, str] = {}
    label: str = Field(
        default="", alias="what"
    )  # which piece of the answer `got` and `expected` show
    actual: str = Field(default="", alias="got")
    expected: str = ""
    traceback: list[SourceLocation] = []
    output: str = ""
    reproducer: str = Field(default="", alias="snippet")


class Hint(StoredModel):
    text: str  # Markdown, by the assignment's author or the engine
    mistake_id: str | None = Field(default=None, alias="mistake")  # the id of a known mistake


class CodeExcerpt(StoredModel):
    """Some lines of the student's code."""

    start: SourceLocation
    lines: list[str]
    highlighted_line_numbers: list[int] = Field(
        alias="marked"
    )  # by their numbers in the file or cell


class FaultDiagnosis(StoredModel):
    """What is wrong at the faulty line. All of it may hold students' text."""

    basis: Literal["repair", "observation", "traceback"]
    text: str
    excerpts: list[CodeExcerpt]
    repair_diff: list[str] = Field(
        default=[], alias="change"
    )  # the repair, as a diff. Only final feedback may show it


class ReviewReason(StoredModel):
    """Why a check waits for staff. All of it may hold students' text."""

    requirement: str = Field(
        alias="need"
    )  # finishes "3 students need ...", and is the same for all with this cause
    detail: str = ""
    remedy: str
    kind: ReviewKind | None = Field(default=None, exclude=True)  # It is not stored.

    @classmethod
    def from_kind(cls, kind: ReviewKind, detail: str = "", **values: str) -> Self:
        """Return a reason of `kind`, with `values` substituted into its requirement."""
        requirement = kind.requirement_template.format_map(values)
        return cls(kind=kind, requirement=requirement, detail=detail, remedy=kind.remedy)

    @property
    def description(self) -> str:
        return f"It needs {self.requirement}. {self.detail}".strip()


class CheckResult(StoredModel):
    id: str
    title: str = ""
    function: str = ""
    public: bool = False
    points: float = 0
    outcome: Outcome = Outcome.NOT_RUN
    location: SourceLocation | None = Field(
        default=None, alias="place"
    )  # where the function is defined
    replaced_helpers: list[str] = Field(
        default=[], alias="built_on"
    )  # the student's wrong helpers, in whose place it had the reference's
    failed_callees: list[str] = Field(
        default=[], alias="calls_wrong"
    )  # the student's wrong functions that this failed one calls
    failure: FailureDetails | None = None
    fault_location: SourceLocation | None = Field(default=None, alias="blame")  # the line at fault
    diagnosis: FaultDiagnosis | None = Field(default=None, alias="slip")
    hint: Hint | None = None
    review_reason: ReviewReason | None = Field(default=None, alias="hold")
    versions: dict[str, str] = {}  # only where they are not the result's
    notes: list[str] = []
    flags: list[str] = []  # for staff
    signature: str = ""  # equal where two students gave the same unexplained wrong answers
    is_stub: bool = False
    fingerprint: str = ""  # of all that the outcome depends on, bar the submission


class PartResult(StoredModel):
    id: str
    title: str
    score: float | None  # None while it waits for a person
    max_score: float
    is_written: bool = Field(default=False, alias="written")
    checks: list[CheckResult] = []
    charts: list[Chart] = []


class LoadProblem(StoredModel):
    location: SourceLocation = Field(alias="place")
    message: str


class Result(StoredModel):
    format: Literal[1] = 1
    student: str
    status: GradingStatus
    reason: str = ""  # why the status is not "graded"
    digest: str = ""  # of the submission's files
    versions: dict[str, str] = {}  # of Python and the libraries that it ran on
    environment: str = ""  # a digest of all the packages there
    parts: list[PartResult] = []
    missing_deliverables: list[str] = Field(
        default=[], alias="missing"
    )  # of the rubric's deliverables
    load_problems: list[LoadProblem] = []
    flags: list[str] = []  # for staff
    notices: list[str] = []  # for the student, about the hand-in as a whole

    def checks(self) -> Iterator[CheckResult]:
        return (check for part in self.parts for check in part.checks)

    @property
    def final_automatic_score(self) -> float | None:
        """The automatic score, or None unless every check has been decided."""
        is_settled = self.status is GradingStatus.GRADED and all(
            c.outcome.is_decided for c in self.checks()
        )
        return self.automatic_score if is_settled else None

    @property
    def automatic_score(self) -> float:
        return round(sum(c.points for c in self.checks() if c.outcome is Outcome.PASSED), 6)
