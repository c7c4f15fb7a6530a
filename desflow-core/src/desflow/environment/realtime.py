"""The environment that users hold."""

import atexit
import operator
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from math import inf
from typing import Any, Literal

import simpy
from simpy.core import EmptySchedule, StopSimulation

from desflow.connectors.delivery import Delivery
from desflow.connectors.disorder import LABEL
from desflow.connectors.route import Route, When
from desflow.connectors.state import Anchor, new_run_id
from desflow.core.clock import Clock, Instant
from desflow.core.kernel import Kernel
from desflow.core.log import RecordLog
from desflow.core.registry import SimulationRegistry
from desflow.core.statistics import Statistics
from desflow.environment.driver import Driver, Stopped
from desflow.environment.pacer import Pacer
from desflow.environment.telemetry import READING, LagMonitor, StatisticsPublisher
from desflow.plugins import Kind, RunInfo, Sink, Source
from desflow.plugins.errors import Failure
from desflow.plugins.records import capture
from desflow.plugins.units import to_number, to_seconds


class DynamicRealtimeEnvironment(Kernel):
    """A SimPy environment with a registry, statistics, logical time, sinks and sources."""

    def __init__(
        self,
        initial_time: float | str = 0,
        factor: float = 1.0,
        strict: bool = False,
        logical_start_time: Instant | str | None = None,
        go_live_at: Instant | str | None = None,
        timezone: str | tzinfo | None = None,
        on_unhandled_failure: Literal["continue", "stop"] = "stop",
        *,
        catch_up: bool = True,
        created: datetime | None = None,
    ) -> None:
        """`created` is the moment that `now` and `-7d` count from."""
        if to_number(factor) < 0:
            raise ValueError(f"factor must be 0 or more, got {factor}")
        super().__init__(_seconds(initial_time), factor, strict)
        created = created or datetime.now(UTC)
        self.on_unhandled_failure = on_unhandled_failure
        self.clock = Clock.resolve(logical_start_time, go_live_at, timezone, created)
        self.registry = SimulationRegistry(self)
        self.stats = Statistics(self)
        self.log = RecordLog(self.clock)
        run = RunInfo(run_id=new_run_id(created), start=self.clock.start, created=created)
        self.delivery = Delivery(self.log, run)
        self.pacer = Pacer(self, self.clock, created, catch_up)
        self.driver = Driver(self, self.registry, self.pacer, self.delivery)
        self.driver.chores.append(self.stats.fold)
        self.lag_interval: float | None = None
        self._event_kinds: dict[str | None, int] = {}
        self._publisher: StatisticsPublisher | None = None
        self._phase = "new"

    @property
    def logical_start_time(self) -> datetime:
        return self.clock.start

    @property
    def go_live_at(self) -> datetime | None:
        return self.clock.go_live

    # Publishing. A value is captured at once, so changing it later changes no record.

    def publish_event(
        self, event_key: Any, value: Any, task: str | None = None, instance: int | None = None
    ) -> None:
        try:
            kind = self._event_kinds[task]
        except KeyError:
            kind = self._event_kinds[task] = self.log.kind(Kind("event", task, finishing=True))
        number = -1 if instance is None else to_instance(instance)
        key, items = event_key if type(event_key) is str else str(event_key), self.log.items
        items += self.now, kind, key, number, capture(value)

    def publish_telemetry(self, path_id: str, value: Any) -> None:
        self.log.items += self.now, self.log.kind(READING), str(path_id), -1, capture(value)

    def publish_label(
        self, label: Any, path: str | None = None, old: Any = None, new: Any = None
    ) -> None:
        fields = capture({"path": path, "old": old, "new": new, "label": label})
        self.log.items += self.now, self.log.kind(LABEL), None, -1, fields

    # Set-up

    def setup_egress(
        self,
        providers: Iterable[Sink],
        batch_size: int | None = None,
        flush_interval: float | None = None,
        lag_monitor_interval: float | str | None = "auto",
        max_queued_batches: int | None = None,
        drain_stall_seconds: float = 300.0,
        predicates: Sequence[When] | None = None,
        batch_sizes: Sequence[int | None] | None = None,
        flush_intervals: Sequence[float | None] | None = None,
        labels: Sequence[bool] | None = None,
        warmup: float | str | None = None,
    ) -> None:
        """Add sinks. The four lists go with them by position.

        A paced run hands its records over before it sleeps, which meets any flush interval.
        """
        self._require_new("setup_egress")
        sinks = list(providers)
        columns: list[Any] = [
            each or [None] * len(sinks) for each in (predicates, batch_sizes, labels)
        ]
        for sink, when, size, wants_labels in zip(sinks, *columns, strict=True):
            route = Route(
                sink,
                "labels" if wants_labels else when,
                batch_size=size or batch_size,
                max_queued_batches=max_queued_batches,
                retry_for=drain_stall_seconds,
            )
            self.delivery.routes.append(route)
        if lag_monitor_interval != "auto":
            self.lag_interval = to_seconds(lag_monitor_interval or 0)
        if warmup:
            self.setup_warmup(warmup)

    def setup_warmup(self, warmup: float | str) -> None:
        """Leave out the records of the first `warmup` seconds, and restart the statistics then."""
        end = self.now + to_seconds(warmup)
        self.delivery.warmup = round(end * 1000)
        self.observe(end, lambda *_: self.stats.reset())

    def setup_ingress(self, providers: Iterable[Source]) -> None:
        self._require_new("setup_ingress")
        for source in providers:
            if not isinstance(source, Source):
                raise TypeError(
                    f"a source must be an instance of desflow.Source, got {source!r:.80}"
                )
            self.delivery.sources.append(source)

    def setup_stats(self, sim_id: str, level: str = "basic", interval: float | str = 10) -> None:
        """Publish statistics as telemetry at each interval, and when the run ends."""
        self._publisher = StatisticsPublisher(
            self, self.log, self.stats, sim_id, level, to_seconds(interval)
        )

    def _require_new(self, action: str) -> None:
        if self._phase != "new":
            raise RuntimeError(f"{action} must come before the run starts")

    # Running

    def unhandled(self, error: BaseException) -> None:
        if not isinstance(error, Failure) or self.on_unhandled_failure == "stop":
            raise error

    def open(self) -> None:
        """Open the connectors and start the wall clock. The first `run` or `step` does this."""
        if self._phase == "closed":
            raise RuntimeError("the environment has been torn down")
        if self._phase == "open":
            return
        self._phase = "closed"  # unless all goes well
        delivery, state = self.delivery, self.delivery.state
        delivery.open(self.driver.wake, self.driver.send)
        self._phase = "open"
        if delivery.routes or delivery.sources:
            atexit.register(self.teardown)  # so a program that forgets it loses nothing
        lag = LagMonitor(self, self.log, self.pacer, self.lag_interval if delivery.routes else 0)
        self.pacer.followers.append(lambda anchor: lag.start(anchor.time))
        anchor: Anchor | None = None
        if state:
            self.pacer.followers.append(lambda anchor: state.note("anchor", anchor))
            anchor = None if state.read_only else state.anchor
            for change in state.changes:
                self.driver.land(change)
        self.pacer.start(anchor)
        lag.start((state and state.reached) or self.now)

    def run(self, until: float | str | simpy.Event | None = None) -> Any:
        """As SimPy's `run`, and `until` may be a duration.

        SIGINT and SIGTERM end it between two steps, with a KeyboardInterrupt.
        """
        end = inf
        if isinstance(until, simpy.Event):
            if until.processed:
                return until.value
            until.callbacks.append(StopSimulation.callback)
        elif until is not None and until != inf and (end := _seconds(until)) <= self.now:
            raise ValueError(f"until ({end}) must be greater than the current simulation time")
        self.open()
        try:
            with self.as_current(), self.driver.stopping_on_signals():
                self.driver.run(end)
        except StopSimulation as stop:
            return stop.args[0]
        except Stopped:
            if not self.delivery.troubled():
                raise
            self.teardown()  # which says what went wrong
            raise
        finally:
            if self.factor and self.delivery.is_open:
                self.delivery.hand_over(self.now)
        if isinstance(until, simpy.Event):
            raise RuntimeError(f'No scheduled events left but "until" was not triggered: {until}')
        return None

    def step(self) -> None:
        """Run the next event, once it is due, and its immediate consequences."""
        self.open()
        with self.as_current():
            if self.peek() == inf or not self.driver.run(inf, one_step=True):
                raise EmptySchedule
            while self.ready:
                self.driver.run(inf, one_step=True)

    def teardown(self) -> None:
        """Publish the closing statistics, deliver every record, and close the connectors.

        It raises ConnectorError if a sink did not get everything.
        """
        if self._phase == "new" and len(self.log):
            self.open()
        if self._phase != "open":
            return
        self._shut()
        with self.driver.stopping_on_signals(afresh=False):
            self.delivery.close(self.now, self._publisher.close if self._publisher else None)

    def abandon(self) -> None:
        """End at once, without delivering what is left."""
        self._shut()
        self.delivery.abandon()

    def _shut(self) -> None:
        self._phase = "closed"
        atexit.unregister(self.teardown)


def to_instance(number: Any) -> int:
    if not hasattr(number, "__index__") or not 0 <= number < 2**63:
        raise ValueError(f"an instance number must be a whole number from 0, got {number!r:.80}")
    return operator.index(number)


def _seconds(value: float | str) -> float:
    """Whole numbers stay whole, as they do in SimPy."""
    return value if isinstance(value, int) else to_seconds(value)
