"""The model of policy.toml: the deadline, the late penalty and extensions."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from grader.common.errors import UserError
from grader.gradebook.timestamps import Timestamp, parse_timestamp
from grader.judge.rounding import convert_to_fraction

DEFAULT_POLICY_TEXT = """\
# After editing this file, run `grader report` on its folder. No student code runs again.
format = 1

# deadline = "2026-10-31 23:59"
# percent_per_day = 10        # of the score, for each day begun; or else:
# accept_late = false
# timezone = "Asia/Shanghai"  # of times without an offset, and of the days that are counted
# accept_drafts = true        # grade Moodle's drafts without asking
# group_work = false          # the roster's groups are not teams that hand in together

[extensions]  # a student's own deadline
# "00123" = "2026-11-03 23:59"

[submitted]  # when work came in, where the download does not say
# "00123" = "2026-11-01 09:30"
"""


def _validate_timestamp(value: Any) -> Timestamp:
    if not isinstance(value, str | date):
        raise ValueError(f'write a time like "2026-10-31 23:59", not {value!r}')
    return parse_timestamp(value)


PolicyTimestamp = Annotated[Timestamp, BeforeValidator(_validate_timestamp)]


class Policy(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: Literal[1] = 1
    deadline: PolicyTimestamp | None = None
    percent_per_day: float = Field(default=0, ge=0, le=100)
    accept_late: bool = True
    accept_drafts: bool = False
    group_work: bool = True
    timezone: ZoneInfo | None = None
    extensions: dict[str, PolicyTimestamp] = {}
    submitted: dict[str, PolicyTimestamp] = {}

    @model_validator(mode="after")
    def _validate_deadline(self) -> Self:
        has_penalty = self.percent_per_day or not self.accept_late
        if self.deadline is None and (has_penalty or self.extensions):
            raise ValueError("deadline: a late policy or an extension needs one")
        return self

    def compute_penalty_fraction(self, late_day_count: int) -> float:
        daily_penalty = convert_to_fraction(self.percent_per_day) / 100 if self.accept_late else 1
        return float(min(1, late_day_count * daily_penalty))

    def select_latest_timestamp(self, timestamps: Sequence[Timestamp]) -> Timestamp:
        self._require_comparable_timestamps(timestamps)
        return max(timestamps, key=lambda timestamp: timestamp.compute_epoch_seconds(self.timezone))

    def can_compare_timestamps(self, timestamps: Sequence[Timestamp]) -> bool:
        """Return whether `timezone` is set, or `timestamps` are either all naive or all aware."""
        return (
            bool(self.timezone)
            or len({timestamp.time.tzinfo is None for timestamp in timestamps}) < 2
        )

    def count_late_days(self, deadline: Timestamp, submitted_at: Timestamp) -> tuple[int, int]:
        """Return the minimum and maximum days from `deadline` to `submitted_at`, rounded up.

        They can differ if `submitted_at` has no time of day, or is a local time that occurs twice.
        """
        self._require_comparable_timestamps([deadline, submitted_at])
        zone = self.timezone or deadline.time.tzinfo or UTC
        local_deadline = deadline.time.replace(tzinfo=deadline.time.tzinfo or zone)
        if deadline.time.tzinfo is None:
            local_deadline = _resolve_ambiguous_time(local_deadline)
        day_counts = [
            _count_days_after_deadline(
                local_deadline.astimezone(zone), time.replace(tzinfo=time.tzinfo or zone, fold=fold)
            )
            for time in (submitted_at.earliest_time, submitted_at.time)
            for fold in (0, 1)
        ]
        return min(day_counts), max(day_counts)

    def _require_comparable_timestamps(self, timestamps: Sequence[Timestamp]) -> None:
        if not self.can_compare_timestamps(timestamps):
            raise UserError(
                "policy.toml: timezone: it is needed, as only some times name their zone"
            )


def _resolve_ambiguous_time(time: datetime) -> datetime:
    """Return the later instant of a local `time` that daylight saving repeats or skips."""
    return max(time.replace(fold=0), time.replace(fold=1), key=datetime.timestamp)


def _count_days_after_deadline(deadline: datetime, time: datetime) -> int:
    """Return the calendar days from `deadline` to `time`, rounded up, in the zone of `deadline`.

    The seconds of `time` are ignored, so a deadline of 23:59 lasts until 23:59:59.
    """
    timestamp = time.replace(second=0, microsecond=0).timestamp()
    if timestamp <= deadline.timestamp():
        return 0
    # A calendar day can be longer than 24 hours, so start from a lower bound.
    day_count = max(1, timedelta(seconds=timestamp - deadline.timestamp()).days - 1)
    while _resolve_ambiguous_time(deadline + timedelta(days=day_count)).timestamp() < timestamp:
        day_count += 1
    return day_count
