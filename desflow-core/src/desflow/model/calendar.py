"""Profiles and shifts: values that follow the local date and time of day."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import cached_property
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema, field_validator

from desflow.model.base import Count, Section, Weight, as_list
from desflow.plugins.errors import suggest

DAY = 86400
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TEXT = WithJsonSchema({"type": "string"})
_DASH = re.compile(r"[-–]| to ")


def _weekday(value: Any) -> int:
    text = str(value).strip().lower()
    for number, name in enumerate(_DAYS):
        if len(text) >= 3 and name.startswith(text):
            return number
    raise ValueError(f"unknown day {value!r:.80}; {suggest(text, (day[:3] for day in _DAYS))}")


def _weekdays(value: Any) -> frozenset[int]:
    """Days from `mon-fri`, `fri-mon`, `sat, sun` or a list of these."""
    days: set[int] = set()
    for part in ",".join(map(str, as_list(value))).split(","):
        first, last = (_weekday(end) for end in (_DASH.split(part, maxsplit=1) * 2)[:2])
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return frozenset(days)


def _time_of_day(value: Any) -> int:
    """Seconds after midnight from `8`, `08` or `8:30`."""
    found = re.fullmatch(r"(\d\d?)(?::([0-5]\d)(?::00)?)?", str(value).strip())
    if not found or (seconds := int(found[1]) * 3600 + int(found[2] or 0) * 60) > DAY:
        raise ValueError(f"expected an hour from 0 to 24 or a time such as 8:30, got {value!r:.80}")
    return seconds


def _span(value: Any) -> tuple[int, int]:
    """The start of `22:00-06:00`, and its end counted from the same midnight."""
    if len(ends := _DASH.split(str(value))) != 2:
        raise ValueError(f"expected hours such as 06:00-14:00, got {value!r:.80}")
    start, end = _time_of_day(ends[0]) % DAY, _time_of_day(ends[1])
    return start, end if end > start else end + DAY


def _date(value: Any) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError(f"expected a date such as 2026-11-27, got {value!r:.80}") from None


def seconds_of(moment: datetime) -> float:
    return moment.hour * 3600 + moment.minute * 60 + moment.second + moment.microsecond / 1e6


Days = Annotated[frozenset[int], PlainValidator(_weekdays), WithJsonSchema({})]


class Profile(Section):
    """Multipliers of an arrival's rate, which multiply one another."""

    hours: dict[Annotated[int, PlainValidator(_time_of_day), _TEXT], Weight] = {}
    weekdays: dict[Days, Weight] = {}
    dates: dict[Annotated[date, PlainValidator(_date), _TEXT], Weight] = {}

    @field_validator("hours", "weekdays", "dates", mode="wrap")
    @classmethod
    def _each_once(cls, given: Any, handler: Callable[[Any], Any]) -> Any:
        if len(read := handler(given)) < len(given):
            raise ValueError(
                "two keys mean the same, as 8 and 08:00 or sat and Sat do; keep only one"
            )
        return read

    def faults(self) -> Iterator[tuple[str, str]]:
        if DAY in self.hours:
            yield "hours", "the hours of a day are 0 to 23; midnight is 0"
        if sum(map(len, self.weekdays)) > len(frozenset().union(*self.weekdays)):
            yield "weekdays", "a day is listed twice"
        if not any(self._by_weekday) or (self.hours and not any(self.hours.values())):
            yield "", "the profile is 0 at all times, so nothing would ever arrive"

    @cached_property
    def marks(self) -> list[int]:
        """The times of day at which the multiplier may change."""
        return sorted(self.hours)

    @cached_property
    def _by_weekday(self) -> list[float]:
        listed = {day: weight for days, weight in self.weekdays.items() for day in days}
        return [listed.get(day, 1.0) for day in range(7)]

    def at(self, moment: datetime) -> float:
        """An hour's value holds until the next one listed, past midnight too."""
        hour = 1.0
        if self.hours:
            hour = self.hours[self.marks[bisect_right(self.marks, seconds_of(moment)) - 1]]
        return hour * self._by_weekday[moment.weekday()] * self.dates.get(moment.date(), 1.0)


class Shift(Section):
    days: Days = frozenset(range(7))
    hours: Annotated[tuple[int, int], PlainValidator(_span), _TEXT] = (0, DAY)
    cap: Count

    def covers(self, weekday: int, seconds: float) -> bool:
        """A shift that crosses midnight belongs to the day on which it starts."""
        start, end = self.hours
        today = weekday in self.days and start <= seconds < end
        return today or ((weekday - 1) % 7 in self.days and seconds + DAY < end)


def peak(shifts: Mapping[str, Shift], caps: Mapping[str, int]) -> int:
    """The most units that are on at once."""
    starts = {(day, shift.hours[0]) for shift in shifts.values() for day in shift.days}
    return max(
        sum(caps[name] for name, shift in shifts.items() if shift.covers(*start))
        for start in starts
    )
