"""The rates, service times and capacities that a model's calendar and scenario lead to."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time
from math import inf, nextafter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from desflow.core.config import DistributionConfig
from desflow.core.sampler import SHORTEST_TIME, Sampler
from desflow.environment.realtime import DynamicRealtimeEnvironment
from desflow.flow.calendar import stretch
from desflow.flow.flow import Flow
from desflow.flow.replay import replay_rows
from desflow.model import parameters
from desflow.model.calendar import DAY
from desflow.model.model import Model, Run
from desflow.model.problems import Place
from desflow.plugins.family import Family

HOUR, WEEK, LONGEST = 3600, 7 * DAY, 3650 * DAY


class Times(NamedTuple):
    mean: float
    square: float
    """The mean of the squares."""


class Setting(NamedTuple):
    """What holds during a period. Each part is in the order of the model."""

    rates: tuple[float, ...]
    services: tuple[Times, ...]
    capacities: tuple[float, ...]
    availability: tuple[float, ...]


@dataclass
class Period:
    start: float
    """When its setting first holds."""
    length: float = 0.0
    """How long it holds in all."""


class Timetable:
    """Plays the rosters and the scenario of a model that has been emptied of its entities."""

    def __init__(self, model: Model, root: Place | None, folder: Path) -> None:
        settings, self._model = model.simulation, model
        self.clock = clock = settings.clock(datetime.now(UTC))
        self._env = env = DynamicRealtimeEnvironment(
            settings.initial_time, 0, logical_start_time=clock.start, timezone=clock.zone
        )
        parameters.register(model, env.registry)
        steps = [each for each in model.scenario if each.path and each.path in env.registry]
        self._flow = flow = Flow(
            model, env, Sampler(seed=0), None, root=root, folder=folder, key_prefix=""
        )
        self._traces = {
            name: _Trace(env.now, self._rows(name), model.run.until)
            for name, arrival in model.arrivals.items()
            if arrival.replay and isinstance(arrival.replay.path, str | list)
        }
        flow.model = model.model_copy(
            update={
                "tasks": {},
                "arrivals": {},
                "telemetry": [],
                "run": Run.model_construct(),
                "scenario": [step.model_copy(update={"interrupt": None}) for step in steps],
                "resources": {
                    name: resource.model_copy(update={"breakdown": None})
                    for name, resource in model.resources.items()
                },
            }
        )
        flow.build()
        self._moments: dict[tuple[object, ...], Times] = {}
        self.start, self.end = env.now, self._end()
        self.cut_short = False

    def _rows(self, name: str) -> Iterator[tuple[float, object]]:
        replay, flow = self._model.arrivals[name].replay, self._flow
        assert replay is not None
        try:
            yield from replay_rows(replay, flow.folder, self.clock, flow.start)
        except ValueError as error:
            raise flow.error(("arrivals", name, "replay"), str(error)) from None

    def _end(self) -> float:
        """With no `until`, a week past the last thing that changes shows the whole pattern."""
        model = self._model
        if model.run.until is not None:
            return model.run.until
        if self._traces and len(self._traces) == len(model.arrivals):
            return max(trace.end for trace in self._traces.values())
        dates = [
            day for each in model.arrivals.values() if each.profile for day in each.profile.dates
        ]
        return WEEK + max(
            self._env.now + max((step.at for step in model.scenario), default=0),
            *(self.clock.seconds_to(datetime.combine(day, time())) for day in dates),
            *(trace.end for trace in self._traces.values()),
            0,
        )

    def periods(self) -> dict[Setting, Period]:
        env, model, now = self._env, self._model, self.start
        found: dict[Setting, Period] = {}
        if any(each.profile for each in model.arrivals.values()) or any(
            each.shifts for each in model.resources.values()
        ):
            self.cut_short, self.end = self.end > now + LONGEST, min(self.end, now + LONGEST)
        while now < self.end:
            while env.advance(nextafter(now, inf), 1000, tireless=True):
                pass
            rates = [self._rate(name, now) for name in model.arrivals]
            setting = Setting(
                tuple(rate for rate, _ in rates),
                tuple(self._times(f"service.{name}") for name in model.services),
                tuple(resource.capacity for resource in self._flow.resources.values()),
                tuple(map(self._availability, model.resources)),
            )
            end = min(env.peek(), self.end, *(end for _, end in rates))
            found.setdefault(setting, Period(now)).length += end - now
            now = end
        return found

    def _rate(self, name: str, now: float) -> tuple[float, float]:
        """An arrival's rate, and until when the calendar leaves it so."""
        arrival = self._model.arrivals[name]
        if arrival.replay:
            return self._traces[name].rate(now) if name in self._traces else (0.0, inf)
        rate = 1 / self._times(f"arrival.{name}").mean
        if arrival.profile is None:
            return rate, inf
        moment, end = stretch(self.clock, arrival.profile.marks, now)
        return rate * arrival.profile.at(moment), end

    def _availability(self, name: str) -> float:
        if self._model.resources[name].breakdown is None:
            return 1.0
        up, down = (
            self._times(f"breakdown.{name}.{p}").mean for p in ("time_to_failure", "repair")
        )
        return 1 / (1 + down / up)

    def _times(self, name: str) -> Times:
        config: DistributionConfig = self._env.registry.get_config(f"{self._flow.sim_id}.{name}")
        key = config.dist, *config.parameters.values()
        if key not in self._moments:
            self._moments[key] = _floored_moments(config.family)
        return self._moments[key]


def _floored_moments(family: Family) -> Times:
    """A run raises a draw below 0 to the shortest time, and a sample tells what that adds."""
    mean, variance = family.moments()
    square = variance + mean * mean
    if (np.asarray(family.draw(np.random.default_rng(0), 2000)) < 0).any():
        below = np.minimum(family.draw(np.random.default_rng(0), 200_000), 0)
        mean, square = mean - float(below.mean()), square - float((below**2).mean())
    return Times(max(mean, SHORTEST_TIME), square)


class _Trace:
    """A replay's rate, hour by hour from the start."""

    def __init__(
        self, start: float, rows: Iterator[tuple[float, object]], until: float | None
    ) -> None:
        self._start, self._until = start, inf if until is None else until
        self._counts: Counter[int] = Counter()
        last = start
        for last, _ in rows:
            if last >= self._until:
                break
            self._counts[int((last - start) // HOUR)] += 1
        # A trace or a run of under an hour is taken as a whole.
        self._width = min(HOUR, (last if until is None else until) - start) or HOUR
        self.end = start + self._width * (max(self._counts, default=0) + 1)

    def rate(self, now: float) -> tuple[float, float]:
        if now >= self.end:
            return 0.0, inf
        hour = int((now - self._start) / self._width + 1e-9)
        return self._counts[hour] / self._width, self._start + (hour + 1) * self._width
