"""One student's grade, which combines automatic scores, staff marks and the late penalty."""

from dataclasses import dataclass, field
from fractions import Fraction

from grader.judge.result import GradingStatus, ReviewReason
from grader.judge.rounding import convert_to_fraction, round_half_up

# The GradeFlag category of an ungraded submission. The review summary tests for this value.
NOT_GRADED_CATEGORY = "Work that could not be graded"


@dataclass(frozen=True)
class PartGrade:
    score: float | None  # None until staff mark the part
    is_marked: bool = False  # True if `score` comes from a staff mark
    is_member_override: bool = False  # True if one student's mark overrides the team's mark
    # One entry per rubric item. An entry is None if no marker has judged the item.
    selected_items: list[bool | None] | None = None
    comment: str = ""
    marker: str = ""
    review_reason: str = ""  # why the mark must be reviewed again before it is final
    note: str = ""
    revision: int = 0  # the event number of the last change to the mark
    score_revision: int = 0  # the event number of the last change to `score`


@dataclass(frozen=True)
class GradeFlag:
    """A message for staff about one grade."""

    category: str  # the heading under which reports group similar flags
    text: str


@dataclass
class Grade:
    id: str
    name: str
    status: GradingStatus
    automatic_score: float | None
    parts: dict[str, PartGrade]
    team: str = ""
    has_submission_time: bool = False  # If False, a late submission's delay is unknown.
    late_day_count: int = 0
    penalty_fraction: float = 0
    # Any blocking issue makes `final_total` None.
    blocking_issues: list[GradeFlag] = field(default_factory=list)
    notes: list[GradeFlag] = field(default_factory=list)
    review_reasons: list[ReviewReason] = field(default_factory=list)  # of the unmarked parts
    is_blocked: bool = False  # True if a blocking issue applies to the entire class

    @property
    def flag_messages(self) -> list[str]:
        return [flag.text for flag in (*self.blocking_issues, *self.notes)]

    @property
    def staff_messages(self) -> list[str]:
        return [*self.flag_messages, *(reason.description for reason in self.review_reasons)]

    @property
    def unmarked_part_ids(self) -> list[str]:
        return [part_id for part_id, part in self.parts.items() if part.score is None]

    @property
    def _exact_earned_points(self) -> Fraction:
        return sum(
            (convert_to_fraction(part.score or 0) for part in self.parts.values()), Fraction()
        )

    @property
    def earned_points(self) -> float:
        return float(self._exact_earned_points)

    def compute_score(self, scale: Fraction = Fraction(1)) -> float:
        """Apply the late penalty and `scale` to the points earned, then round once."""
        return float(
            round_half_up(
                self._exact_earned_points * (1 - convert_to_fraction(self.penalty_fraction)) * scale
            )
        )

    @property
    def penalty_points(self) -> float:
        """Return the rounded earned points minus `provisional_total`.

        Subtracting rounded values keeps the displayed points, penalty and total consistent.
        """
        return float(
            round_half_up(self._exact_earned_points) - convert_to_fraction(self.provisional_total)
        )

    @property
    def provisional_total(self) -> float:
        return self.compute_score()

    @property
    def final_total(self) -> float | None:
        """Return the total, or None if an issue blocks it or an unmarked part could change it."""
        is_pending = self.unmarked_part_ids and self.penalty_fraction < 1
        return (
            None
            if is_pending or self.blocking_issues or self.is_blocked
            else self.provisional_total
        )
