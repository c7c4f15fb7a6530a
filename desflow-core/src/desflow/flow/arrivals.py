"""Arrivals: entities that come after drawn gaps, by a profile, or from a trace."""

from collections.abc import Callable, Iterator
from heapq import heappush
from itertools import islice
from math import inf
from typing import Any

import simpy
from simpy.events import URGENT

from desflow.flow.calendar import profiled
from desflow.flow.entity import Entity
from desflow.flow.fields import compile_fields
from desflow.flow.job import Job, new_job
from desflow.model.values import varies
lazy from desflow.flow.flow import Flow
lazy from desflow.flow.replay import replay_rows

_ROWS_CHECKED_FIRST = 20_000


class Arrival:
    """Its methods are a hot path, so `_plan` writes to the heap directly."""

    def __init__(self, flow: Flow, name: str) -> None:
        spec, env = flow.model.arrivals[name], flow.env
        self.label = f"the arrival '{name}'"
        self._flow, self._name, self._origin = flow, name, flow.origin(name)
        self._heap, self._ids, self._arrive = env.heap, env.ids, self.arrive
        self._timer: int | None = None
        self._stopped = False
        self._key = spec.key
        self._shared, self._fill = spec.attributes, None
        if spec.replay or varies(spec.attributes) or flow.sets_attributes:
            at = ("arrivals", name, "attributes")
            self._fill = compile_fields(flow, spec.attributes, at, in_place=True)
        self._gap: Callable[[], float] = float
        self._next_time: Callable[[float], float] | None = None
        if spec.replay:
            if isinstance(spec.replay.path, str):  # so most bad files are refused before any output
                for _ in islice(self.rows(), _ROWS_CHECKED_FIRST):
                    pass
            self._rows, self._next_time = self.rows(), self._next_row
        else:
            self._gap = flow.times(f"arrival.{name}")
            if spec.profile:
                self._next_time = profiled(env.clock, spec.profile, self._gap)
        self._row: dict[str, Any] | None = None
        if spec.spawn:
            self._begin = flow.tasks[spec.spawn].begin
            self._timer = env.at(env.now, self._plan, priority=URGENT)

    def rows(self) -> Iterator[tuple[float, dict[str, Any]]]:
        flow, replay = self._flow, self._flow.model.arrivals[self._name].replay
        assert replay is not None
        try:
            read = flow.model.attributes_read
            yield from replay_rows(replay, flow.folder, flow.env.clock, flow.start, read)
        except ValueError as error:
            raise flow.error(("arrivals", self._name, "replay"), str(error)) from None

    def _next_row(self, now: float) -> float:
        time, self._row = next(self._rows, (inf, None))
        return max(time, now)

    def _plan(self, _: None, now: float) -> None:
        gap, next_time = self._gap, self._next_time
        time = now + gap() if next_time is None else next_time(now)
        if time < inf:
            self._timer = timer = next(self._ids)
            heappush(self._heap, (time, 1, timer, self._arrive, self._row))
        else:
            self._timer = None

    def arrive(self, row: dict[str, Any] | None, now: float) -> None:
        self._plan(None, now)
        self._origin.entered += 1
        begin = self._begin
        begin(self._make(row, now), now)

    def _make(self, row: dict[str, Any] | None, now: float) -> Job:
        origin = self._origin
        origin.made = number = origin.made + 1
        key = f"{origin.prefix}{number}" if self._key is None else self._own_key(number)
        job = new_job(key, origin, self._shared, now)
        if self._fill is not None:
            job.attrs = dict(row) if row else {}  # which expressions in the attributes may read
            self._fill(job, now)
            if row:
                job.attrs |= row
        return job

    def _own_key(self, number: int) -> str:
        assert self._key is not None
        return f"{self._flow.key_prefix}{self._key(number)}"

    def wait(self) -> simpy.Event:
        """An event that fires with the next entity, for a Python loop to start tasks with."""
        env = self._flow.env
        event = env.event()
        time = env.now + self._gap() if self._next_time is None else self._next_time(env.now)
        if time < inf and not self._stopped:
            env.at(time, self._deliver, (event, self._row))
        return event

    def _deliver(self, awaited: tuple[simpy.Event, Any], now: float) -> None:
        if not self._stopped:
            job = self._make(awaited[1], now)
            self._flow.env.trigger(awaited[0], Entity(job.key, self._name, job.attrs))

    def stop(self) -> None:
        if self._timer is not None:
            self._flow.env.cancel(self._timer)
        self._timer, self._stopped = None, True
