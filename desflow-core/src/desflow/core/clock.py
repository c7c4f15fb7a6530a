"""Logical time: the dates that simulation seconds stand for."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from desflow.plugins.errors import suggest
from desflow.plugins.units import to_seconds

Instant = datetime | timedelta
"""A date and time, or a distance from the moment that the run is created."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_instant(value: object) -> Instant:
    """An instant from `now`, a signed duration such as `-7d`, or an ISO datetime."""
    if isinstance(value, datetime | timedelta):
        return value
    text = str(value).strip()
    try:
        if text.lower() == "now":
            return timedelta()
        if text.startswith(("+", "-")):
            return timedelta(seconds=to_seconds(text[1:]) * int(text[0] + "1"))
        return datetime.fromisoformat(text)
    except ValueError, OverflowError:
        raise ValueError(
            "expected now, a signed duration such as -7d, or an ISO datetime such as"
            f" 2026-03-01T09:00:00+01:00, got {value!r:.80}"
        ) from None


def to_zone(name: str | tzinfo) -> tzinfo:
    if isinstance(name, tzinfo):
        return name
    try:
        return ZoneInfo(str(name).strip())
    except KeyError, ValueError, OSError:
        hint = suggest(str(name), available_timezones())
        raise ValueError(f"unknown time zone {name!r:.80}; {hint}") from None


@dataclass(frozen=True)
class Clock:
    """A run's start and go-live instant, resolved to the millisecond."""

    start: datetime
    go_live: datetime | None = None

    @classmethod
    def resolve(
        cls,
        start: Instant | str | None,
        go_live: Instant | str | None,
        zone: str | tzinfo | None,
        now: datetime,
    ) -> Clock:
        """The clock of a run that is created at `now`."""
        given = [None if each is None else to_instant(each) for each in (start, go_live)]
        fixed = [each for each in given if isinstance(each, datetime)]
        if zone is None and len({each.tzinfo is None for each in fixed}) > 1:
            raise ValueError(
                "go_live_at and logical_start_time must both be naive or both timezone-aware"
            )
        shown = to_zone(zone) if zone else fixed[0].tzinfo if fixed else UTC
        if isinstance(given[0], timedelta | None) and shown is not None and zone is None:
            shown = UTC

        def place(instant: Instant) -> datetime:
            if isinstance(instant, timedelta):
                instant = (now + instant).astimezone(shown)
            moment = instant.astimezone(shown) if instant.tzinfo and shown else instant
            return moment.replace(tzinfo=shown, microsecond=moment.microsecond // 1000 * 1000)

        try:
            return cls(
                place(given[0] or timedelta()), None if given[1] is None else place(given[1])
            )
        except OverflowError:
            raise ValueError("a start time must lie between the years 1 and 9999") from None

    @property
    def zone(self) -> tzinfo | None:
        return self.start.tzinfo

    @property
    def origin(self) -> int:
        """The start in milliseconds since 1970, taking a naive start as written."""
        return (self.start.replace(tzinfo=self.zone or UTC) - _EPOCH) // _MILLISECOND

    def seconds_to(self, moment: datetime) -> float:
        """The simulation time of a moment. A naive one is in the run's zone."""
        if self.zone is None and moment.tzinfo is not None:
            raise ValueError(
                f"{moment.isoformat()} has an offset, but the start time has none;"
                " set simulation.timezone"
            )
        aware = moment.replace(tzinfo=moment.tzinfo or self.zone or UTC)
        return (aware - _EPOCH - self.origin * _MILLISECOND).total_seconds()

    def local(self, time: float) -> datetime:
        """The date and time in the run's zone at a simulation time."""
        moment = _EPOCH + self.origin * _MILLISECOND + timedelta(seconds=time)
        return moment.astimezone(self.zone) if self.zone else moment.replace(tzinfo=None)
