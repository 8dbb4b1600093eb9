"""Parses the dates and times in policies, sheets and downloads.

`parse_timestamp` is the only parser. It must consume the whole text: a complete date and at most
one time of day, with an optional UTC offset. A regular expression parses the time of day, because
dateutil drops one of two times, parses "30m" as 00:30 and inverts the sign of "UTC+8".
"""

import functools
import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from dateutil import parser
from pydantic import ConfigDict, Field

from grader.common.stored_model import StoredModel

_MERIDIEM_PATTERN = r"[ap]\.?\ ?m\b\.?"
_TIME_OF_DAY_PATTERN = re.compile(
    rf"""
    (?: (?<![^\s,]) | (?<=\d)T )
    (?P<hour>\d\d?)
    (?: :(?P<minute>\d\d) (?: :(?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
      | h(?P<minute_after_h>\d\d)?
      | (?=\s*{_MERIDIEM_PATTERN}) )
    \s* (?P<meridiem>{_MERIDIEM_PATTERN})?
    \s* (?P<utc>Z|UTC|GMT)?
    \s* (?: (?P<sign>[+-]) (?P<offset_hours>0?\d|1[0-4]) (?::?(?P<offset_minutes>[0-5]\d))? )?
    (?: (?<=\s) | (?![^\s,]) )
    """,
    re.I | re.X,
)
# Matches HHMM, HHMMSS or HH.MM only after the year. Elsewhere the digits could belong to the date.
_TIME_AFTER_YEAR_PATTERN = re.compile(
    rf"(\d{{4}}.*?[\sT])(\d\d|\d(?=\.))\.?(\d\d)(\d\d)?(?=\s*(?:$|[+-]|Z|UTC|GMT|{_MERIDIEM_PATTERN}))",
    re.I,
)
# Two defaults for dateutil that differ in every field. Parsing with both detects omitted fields.
_SENTINEL_DATETIMES = datetime(2000, 1, 1, 1, 1, 1), datetime(2004, 3, 3, 3, 3, 3)


class Timestamp(StoredModel):
    """A submission time or a deadline. If only the date is known, `time` is 23:59 on that date."""

    model_config = ConfigDict(frozen=True)

    time: datetime
    is_date_only: bool = Field(default=False, alias="is_whole_day")

    @property
    def earliest_time(self) -> datetime:
        return self.time.replace(hour=0, minute=0) if self.is_date_only else self.time

    def compute_epoch_seconds(self, zone: tzinfo | None) -> float:
        """Return the Unix time. A naive time is in `zone` or else UTC, never the system's zone."""
        return self.time.replace(tzinfo=self.time.tzinfo or zone or UTC).timestamp()

    def __str__(self) -> str:
        return f"{self.time:%Y-%m-%d}" if self.is_date_only else f"{self.time:%Y-%m-%d %H:%M}"


def parse_timestamp(value: str | date) -> Timestamp:
    """Parse `value`. Raise ValueError if it is ambiguous or if any of it cannot be parsed."""
    if isinstance(value, datetime):
        return Timestamp(time=value)
    text = re.sub(r"\s*[年月]\s*", "-", unicodedata.normalize("NFKC", str(value)).strip())
    text = re.sub(r"星期.|日", " ", text).replace("−", "-")
    text = _TIME_AFTER_YEAR_PATTERN.sub(
        lambda match: f"{match[1]}{match[2]}:{match[3]}:{match[4] or '00'}", text, count=1
    )
    try:
        if match := _TIME_OF_DAY_PATTERN.search(text):
            day = _parse_date(f"{text[: match.start()]} {text[match.end() :]}")
            return Timestamp(time=datetime.combine(day, _build_time(match)))
        return Timestamp(time=datetime.combine(_parse_date(text), time(23, 59)), is_date_only=True)
    except ValueError as error:
        raise ValueError(
            f"{str(value)!r} is not a valid time: {error}. Write it like 2026-10-31 23:59"
        ) from None


@functools.cache
def parse_localized_timestamp(text: str) -> Timestamp | None:
    """Parse `text`, which may be in any language. Return None if it is invalid or ambiguous."""
    try:
        return parse_timestamp(text)
    except ValueError:
        if not re.search(r"\d{4}", text):
            return None
    try:
        return parse_timestamp(_translate_to_english(text))
    except ValueError:
        return None


def _translate_to_english(text: str) -> str:
    # Import lazily: dateparser is slow to import, and English text does not need it.
    from dateparser.conf import settings
    from dateparser.date import DateDataParser
    from dateparser.languages.loader import default_loader

    detector = DateDataParser(settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]})
    locale = detector.get_date_data(text).locale
    if locale is None:
        raise ValueError(f"no language matches {text!r}")
    translation = default_loader.get_locale(locale).translate(text, settings=settings)
    # Korean puts AM or PM before the time.
    return re.sub(r"\b([ap]m) (\d\d?:[\d:]+)", r"\2 \1", translation)


def _build_time(match: re.Match[str]) -> time:
    """Convert a `match` of _TIME_OF_DAY_PATTERN to a time of day."""
    hour, minute = int(match["hour"]), int(match["minute"] or match["minute_after_h"] or 0)
    if meridiem := match["meridiem"]:
        if hour > 12:
            raise ValueError(f"the hour {hour} cannot have {meridiem!r}")
        hour = hour % 12 + (12 if meridiem[0] in "pP" else 0)
    zone = UTC if match["utc"] else None
    if match["sign"]:
        offset = timedelta(
            hours=int(match["offset_hours"]), minutes=int(match["offset_minutes"] or 0)
        )
        zone = timezone(-offset if match["sign"] == "-" else offset)
    microsecond = int((match["fraction"] or "").ljust(6, "0")[:6])
    return time(hour, minute, int(match["second"] or 0), microsecond, zone)


def _parse_date(text: str) -> date:
    """Parse `text`, which must contain a day, a month, a four-digit year and no time or zone."""
    text = text.strip(" ,-")
    is_year_first = bool(re.match(r"\D*\d{4}", text))
    try:
        results = [
            parser.parse(text, default=default, dayfirst=is_day_first, tzinfos=_reject_time_zone)
            for default, is_day_first in zip(
                _SENTINEL_DATETIMES, (False, not is_year_first), strict=True
            )
        ]
    except ValueError, OverflowError:
        raise ValueError(f"{text!r} cannot be read as a date") from None
    if [result.time() for result in results] != [default.time() for default in _SENTINEL_DATETIMES]:
        raise ValueError("its time of day is incomplete or given twice")
    day = results[0].date()
    if results[1].date() != day or str(day.year) not in text:
        raise ValueError("it could mean more than one day")
    weekdays = {parser.parserinfo().weekday(word) for word in re.findall(r"[A-Za-z]+", text)}
    if weekdays - {None, day.weekday()}:
        raise ValueError(f"{day} is a {day:%A}")
    return day


def _reject_time_zone(name: str | None, offset: int | None) -> None:
    """Raise ValueError if dateutil parsed a zone `name` or a UTC `offset` from a date.

    An abbreviation such as CST denotes several zones, and an offset requires a time of day.
    """
    if name or offset is not None:
        raise ValueError(f"unexpected time zone {name or offset}")
