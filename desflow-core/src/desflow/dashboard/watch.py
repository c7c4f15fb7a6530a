"""Taking readings of a run. They only look, and they take a small share of its time."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from itertools import islice
from time import monotonic, thread_time
from typing import Any, NamedTuple

from desflow.context.builder import SimulationContext
from desflow.core.resource import Resource
from desflow.core.stock import Stock
from desflow.dashboard.history import Column, History
from desflow.dashboard.tail import Tail
from desflow.flow.job import Origin
from desflow.flow.task import Task

logger = logging.getLogger("desflow")

INTERVAL = 0.25
"""The usual wall seconds between readings, and between messages to a client."""
_MOST_PARTS, _MOST_CHANGES = 2000, 300


class Changed(NamedTuple):
    time: float
    path: str
    old: Any
    new: Any


class Thrift:
    """Times work that is repeated, and says how long a rest keeps it to 1% of a core."""

    rest = _cost = 0.0

    def __enter__(self) -> None:
        self._began = thread_time()

    def __exit__(self, *_: object) -> None:
        cost = thread_time() - self._began
        # The lesser of two, as one may have been charged for a garbage collection.
        self.rest, self._cost = 100 * min(cost, self._cost), cost


class Watch:
    """Make and end it on the simulation's thread. Its attributes may be read from any."""

    def __init__(self, context: SimulationContext, tail: Tail) -> None:
        self.env, self.control, self.model = context.env, context.control, context.flow.model
        self.simulation, self.tail = context.simulation, tail
        self.history = History()
        self.parts: dict[str, dict[str, Any]] = {}
        """The latest readings, by names such as `resources.tills`."""
        self.changes: deque[Changed] = deque(maxlen=_MOST_CHANGES)
        self.start, self.ended = self.env.now, False
        self._began, self._ended_at = monotonic(), 0.0
        self._since, self._factor = self.env.stats.since, self.env.factor
        self._totals: dict[Column, float] = {}
        self._carried: dict[Column, float] = {}
        self._thrift = Thrift()
        self._over = threading.Event()
        self.env.registry.listeners.append(self._note)
        self._read()
        threading.Thread(target=self._keep_reading, daemon=True).start()

    @property
    def wall_seconds(self) -> float:
        return (self._ended_at or monotonic()) - self._began

    def end(self) -> None:
        if not self.ended:
            self._over.set()
            self.env.registry.listeners.remove(self._note)
            self._read()
            self._ended_at, self.ended = monotonic(), True

    def _note(self, path: str, old: Any, new: Any) -> None:
        self.changes.append(Changed(self.env.now, path, old, new))

    def _keep_reading(self) -> None:
        asked: Future[None] = self.control.ask(self._read)
        while not self._over.wait(self._interval()):
            if not asked.done():  # the run is held up, by a sink or by its own code
                continue
            if error := asked.exception():
                logger.error("The dashboard can no longer read the run: %r", error)
                return
            asked = self.control.ask(self._read)

    def _interval(self) -> float:
        """A fast run may be short, so its readings start close together."""
        wanted = 0.01 + self.wall_seconds / 50 if self._factor < 0.001 else INTERVAL
        return max(min(wanted, INTERVAL), self._thrift.rest)

    def _read(self) -> None:
        with self._thrift:
            self._take_readings(self.control.now())

    def _take_readings(self, now: float) -> None:
        env = self.env
        if env.factor > 5 * self._factor:  # what went before would squeeze what follows
            self.history.recent_from = now
        if env.stats.since != self._since:  # the warm-up has ended, and zeroed the statistics
            self._carried = self._totals
        self._since, self._factor = env.stats.since, env.factor
        parts: dict[str, dict[str, Any]] = {}
        levels: dict[Column, float] = {}
        totals: dict[Column, float] = {}
        for name, part in islice(env.stats.parts.items(), _MOST_PARTS):
            if isinstance(part, Origin):
                levels[name, "arrived"] = part.made
            if isinstance(part, Resource | Stock | Task | Origin):
                parts[name] = readings = dict(part.readings(now, 2))
                for measure in readings.keys() & {"queue_length", "level"}:
                    levels[name, measure] = readings[measure]
                for measure, total in _totals(part, readings, now):
                    totals[name, measure] = total + self._carried.get((name, measure), 0)
        for task, count in islice(self.tail.finished.items(), _MOST_PARTS):
            totals.setdefault((f"tasks.{task}", "finished"), count)
        self.history.add(now, levels | totals)
        self.parts, self._totals = parts, totals


def _totals(part: object, readings: dict[str, Any], now: float) -> Iterator[tuple[str, float]]:
    """The running totals, which the end of the warm-up sets back to 0."""
    if isinstance(part, Resource) and (available := part.available_time(now)) != float("inf"):
        yield "available", available
        yield "busy", available * readings["utilization_avg"] / 100
    elif isinstance(part, Task):
        yield "finished", part.finished
        if part.spec.queues:
            yield "started", (started := len(part.waits))
            yield "waited", started and started * part.waits.mean
