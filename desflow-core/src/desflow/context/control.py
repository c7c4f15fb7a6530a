"""`RunControl`: watching and steering a running simulation from another thread."""

import json
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from math import inf
from typing import Any, NamedTuple

from desflow.connectors.delivery import SinkCount
from desflow.environment.realtime import DynamicRealtimeEnvironment
from desflow.plugins import Change
from desflow.plugins.records import capture
from desflow.plugins.units import to_number


class Progress(NamedTuple):
    now: float
    logical_time: datetime
    share: float | None
    """How much of the backfill is done, or else of the run; None if neither has an end."""
    backfilling: bool
    factor: float
    paused: bool
    lag: float
    sinks: list[SinkCount]


class RunControl:
    """Pause and speed change when things happen by the wall clock, and never what happens."""

    def __init__(self, env: DynamicRealtimeEnvironment, until: float | None) -> None:
        self._env, self._start, self._until = env, env.now, until
        self._reached = env.now

    def now(self) -> float:
        """The simulation time. In a paced run it moves between events too."""
        env = self._env
        asleep = env.factor and not env.driver.paused and env.delivery.is_open
        reached = min(env.pacer.due(), env.driver.next_time) if asleep else env.now
        self._reached = max(self._reached, reached, env.now)
        return self._reached

    def progress(self) -> Progress:
        env, driver = self._env, self._env.driver
        now, backfilling = self.now(), env.pacer.go_live < (self._until or inf)
        end = env.pacer.go_live if backfilling else self._until
        length = end - self._start if end else 0
        late = 0.0 if driver.paused else env.pacer.lateness(max(env.now, driver.next_time))
        return Progress(
            now,
            env.clock.local(now),
            min(1.0, (now - self._start) / length) if length > 0 else None,
            backfilling,
            env.factor,
            driver.paused,
            max(0.0, late),
            env.delivery.counts(),
        )

    def parameters(self) -> dict[str, Any]:
        registry, values = self._env.registry, {}
        for path in registry.paths():
            try:
                values[path] = registry.get(path).value
            except KeyError:  # the run has just removed it
                continue
        return values

    def expect_changes(self) -> None:
        """Count as a source, so that a model with nothing left to do waits for changes."""
        self._env.driver.steered = True

    def set(self, path: str, value: Any) -> Any:
        """Send a live change, and return the value that it will store.

        It raises KeyError for an unknown path and ValueError for a value that would be refused.
        """
        try:
            capture(value)  # as a record would hold it
            json.dumps(value)  # and as the journal does
        except TypeError as error:
            raise ValueError(f"this cannot be written as JSON: {error}") from None
        stored = self._env.registry.get(path).convert(value)
        self._env.driver.send(Change(path, value))
        return stored

    def ask[T](self, function: Callable[[], T]) -> Future[T]:
        """Call a function on the simulation's thread, between two steps.

        No answer comes once the run has ended, so wait for it with a timeout.
        """
        answer: Future[T] = Future()

        def call() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(function())
                except Exception as error:
                    answer.set_exception(error)

        self._env.driver.call(call)
        return answer

    def pause(self) -> None:
        self._env.driver.call(self._env.driver.pause)

    def resume(self) -> None:
        self._env.driver.call(self._env.driver.resume)

    def set_factor(self, factor: float) -> None:
        """Go on at this many wall seconds per simulated second; 0 is unpaced."""
        if (factor := to_number(factor)) < 0:
            raise ValueError(f"factor must be 0 or more, got {factor}")
        self._env.driver.call(lambda: self._env.driver.repace(factor))

    def stop(self) -> None:
        """End the run as Ctrl+C does."""
        self._env.driver.stop()
