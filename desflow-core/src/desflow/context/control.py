"""`RunControl`: watching and steering a running simulation from another thread."""

from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from desflow.connectors.delivery import SinkCount
from desflow.environment.realtime import DynamicRealtimeEnvironment
from desflow.plugins import Change
from desflow.plugins.units import to_number

T = TypeVar("T")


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

    def progress(self) -> Progress:
        env = self._env
        now, backfilling = env.now, env.pacer.go_live < (self._until or float("inf"))
        end = env.pacer.go_live if backfilling else self._until
        share = (
            min(1.0, (now - self._start) / (end - self._start))
            if end and end > self._start
            else None
        )
        lag = (
            0.0
            if env.driver.paused
            else max(0.0, env.pacer.lateness(max(now, env.driver.next_time)))
        )
        return Progress(
            now,
            env.clock.local(now),
            share,
            backfilling,
            env.factor,
            env.driver.paused,
            lag,
            env.delivery.counts(),
        )

    def parameters(self) -> dict[str, Any]:
        registry = self._env.registry
        return {path: registry.get(path).value for path in registry.paths() if path in registry}

    def set(self, path: str, value: Any) -> Any:
        """Send a live change, and return the value that it will store.

        It raises KeyError for an unknown path and ValueError for a value that would be refused.
        """
        stored = self._env.registry.get(path).convert(value)
        self._env.driver.send(Change(path, value))
        return stored

    def ask(self, function: Callable[[], T]) -> "Future[T]":
        """Call a function on the simulation's thread, between two steps, while the run goes on."""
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
