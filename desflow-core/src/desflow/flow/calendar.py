"""Following the local clock: arrival profiles and rosters."""

from bisect import bisect_right
from collections.abc import Callable
from datetime import datetime
from functools import partial
from math import inf

from desflow.core.clock import Clock
from desflow.core.kernel import ROSTER
from desflow.model.calendar import DAY, Profile, peak, seconds_of
lazy from desflow.flow.flow import Flow

_QUARTER_HOUR = 900
_FOREVER = 100 * 365 * DAY


def stretch(clock: Clock, marks: list[int], time: float) -> tuple[datetime, float]:
    """The local moment at `time`, and when it next passes a mark, midnight or a clock change."""
    moment = clock.local(time)
    seconds = seconds_of(moment)
    place = bisect_right(marks, seconds)
    end = time + (marks[place] if place < len(marks) else DAY) - seconds
    if clock.local(end).utcoffset() != moment.utcoffset():
        end = min(end, time + _QUARTER_HOUR - seconds % _QUARTER_HOUR)
    return moment, round(end, 3)


def profiled(clock: Clock, profile: Profile, gap: Callable[[], float]) -> Callable[[float], float]:
    """The time of the next arrival, when a gap passes at the speed of the profile.

    With exponential gaps, that is exactly a Poisson process whose rate follows the profile.
    """
    speed, begins, ends = 0.0, inf, -inf

    def next_time(now: float) -> float:
        nonlocal speed, begins, ends
        time, left = now, gap()
        while time - now < _FOREVER:
            if not begins <= time < ends:
                moment, ends = stretch(clock, profile.marks, time)
                speed, begins = profile.at(moment), time
            if left < (ends - time) * speed:
                return time + left / speed
            left -= (ends - time) * speed
            time = ends
        return inf

    return next_time


class Roster:
    """Sets a resource's capacity from its shifts, whenever one starts, ends or is resized."""

    def __init__(self, flow: Flow, name: str) -> None:
        self._env, self._spec = flow.env, flow.model.resources[name]
        self._path, shifts = f"{flow.sim_id}.resources.{name}", self._spec.shifts
        self._marks = sorted({end % DAY for shift in shifts.values() for end in shift.hours})
        self._caps = {n: self._env.registry.get(f"{self._path}.shifts.{n}.cap") for n in shifts}
        self._on: list[tuple[str, int]] | None = None
        for shift, cap in self._caps.items():
            cap.followers.append(partial(self._resized, shift))
        self._resized("")
        self._tick(None, self._env.now)
        resource = flow.resources[name]
        ceiling = self._env.registry.get(f"{self._path}.max_cap")
        self._env.lifelines.append(
            lambda: resource.line and resource.in_use < min(self._peak, ceiling.value)
        )

    def _tick(self, _: None, now: float) -> None:
        moment, end = stretch(self._env.clock, self._marks, now)
        day, seconds = moment.weekday(), seconds_of(moment)
        on = [
            (name, day if seconds >= shift.hours[0] else (day - 1) % 7)
            for name, shift in self._spec.shifts.items()
            if shift.covers(day, seconds)
        ]
        if on != self._on:
            self._on = on
            self._apply()
        self._env.in_background(end, self._tick, priority=ROSTER)

    def _resized(self, shift: str, _: object = None) -> None:
        self._peak = peak(self._spec.shifts, {name: cap.value for name, cap in self._caps.items()})
        if self._spec.max_cap is None:
            self._env.registry.set(f"{self._path}.max_cap", self._peak)
        if any(name == shift for name, _ in self._on or ()):
            self._apply()

    def _apply(self) -> None:
        total = sum(self._caps[name].value for name, _ in self._on or ())
        self._env.registry.set(f"{self._path}.current_cap", total)
