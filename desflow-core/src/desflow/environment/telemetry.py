"""The readings that an environment publishes by itself: lag and statistics."""

from typing import Any

from desflow.core.kernel import Kernel
from desflow.core.log import RecordLog
from desflow.core.statistics import Statistics, to_level
from desflow.environment.pacer import Pacer
from desflow.plugins import Kind
from desflow.plugins.records import capture

READING = Kind("telemetry")
UNNUMBERED = Kind("telemetry", numbered=False)


class LagMonitor:
    def __init__(self, env: Kernel, log: RecordLog, pacer: Pacer, interval: float | None) -> None:
        """With no `interval`, it publishes each second while the run is paced."""
        self._env, self._log, self._pacer, self._interval = env, log, pacer, interval
        self._running = False

    def start(self, time: float) -> None:
        if not self._running and (self._env.factor if self._interval is None else self._interval):
            self._running = True
            self._env.observe(max(time, self._env.now), self._publish)

    def _publish(self, _: None, now: float) -> None:
        lag = capture(round(max(0.0, self._pacer.lateness(now)), 3))
        self._log.items += now, self._log.kind(UNNUMBERED), "system.simulation.lag_seconds", -1, lag
        self._running = False
        self.start(now + (self._interval or 1))


class StatisticsPublisher:
    def __init__(
        self,
        env: Kernel,
        log: RecordLog,
        stats: Statistics,
        sim_id: str,
        level: str,
        interval: float,
    ) -> None:
        if interval <= 0:
            raise ValueError(f"the statistics interval must be above 0, got {interval}")
        self._env, self._log, self._stats = env, log, stats
        self._prefix, self._level, self._interval = f"{sim_id}.stats.", level, interval
        self._start = env.now
        self._last: tuple[float | None, dict[str, Any]] = None, {}
        if to_level(level):
            env.observe(env.now + interval, self._tick, 1)

    def _tick(self, count: int, now: float) -> None:
        self._last = now, self._stats.readings(self._level)
        self._publish(READING, self._last[1])
        self._env.observe(self._start + (count + 1) * self._interval, self._tick, count + 1)

    def close(self) -> None:
        """Publish the closing values, except those already published at this instant."""
        time, published = self._last
        readings = self._stats.readings(self._level)
        if time == self._env.now:
            readings = {n: v for n, v in readings.items() if published.get(n, self) != v}
        self._publish(UNNUMBERED, readings)

    def _publish(self, kind: Kind, readings: dict[str, Any]) -> None:
        now, number = self._env.now, self._log.kind(kind)
        for name, value in readings.items():
            self._log.items += now, number, self._prefix + name, -1, capture(value)
