"""A run's connectors together: opening them, handing records over, and closing them."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import NamedTuple

from desflow.connectors.disorder import LABEL, interleave
from desflow.connectors.inlet import Inlet
from desflow.connectors.outlet import LARGE_BATCH, Enough, Outlet, Parcel
from desflow.connectors.route import Route
from desflow.connectors.state import RunState
from desflow.connectors.worker import Worker, explain
from desflow.core.log import RecordLog
from desflow.plugins import Batch, Change, ConnectorError, RunInfo, Source


class SinkCount(NamedTuple):
    name: str
    produced: int
    delivered: int


class Delivery:
    def __init__(self, log: RecordLog, run: RunInfo) -> None:
        self.run = run
        self.routes: list[Route] = []
        self.sources: list[Source] = []
        self.taps: list[Callable[[Batch], object]] = []
        """Called with every batch on the simulation's thread."""
        self.state: RunState | None = None
        self.warmup: float = -inf
        self.batch_size = LARGE_BATCH
        self.is_open = False
        self._fault: BaseException | None = None
        self._log = log
        self._outlets: list[Outlet] = []
        self._inlets: list[Inlet] = []
        log.kind(LABEL)

    @property
    def recording(self) -> bool:
        """Whether anything will read the records."""
        return bool(self.routes or self.taps or (self.state and self.state.checkpoints.pending))

    def open(self, wake: Callable[[], None], send: Callable[[Change, str], None]) -> None:
        """Open every connector, or none."""
        state, clock = self.state, self._log.clock
        self._go_live = (
            inf if clock.go_live is None else round(clock.seconds_to(clock.go_live) * 1e3)
        )
        for route in self.routes:
            if route.when in ("history", "live") and clock.go_live is None:
                raise ValueError(f"when: {route.when} needs go_live_at")
            self.batch_size = min(self.batch_size, route.batch_size or LARGE_BATCH)
        try:
            for slot, route in enumerate(self.routes):
                size = route.batch_size or LARGE_BATCH
                outlet = Outlet(
                    route.sink,
                    replace(self.run, slot=str(slot), layout=route.layout),
                    wake,
                    position=state.checkpoints.mark(slot) if state else 0,
                    batch_size=size,
                    limit=size * (route.max_queued_batches or max(4, 4 * LARGE_BATCH // size)),
                    retry_for=route.retry_for,
                )
                self._outlets.append(outlet)
            for slot, source in enumerate(self.sources):
                cursor = state.cursors.get(str(slot)) if state else None
                run = replace(self.run, slot=str(slot), cursor=cursor)
                self._inlets.append(Inlet(source, run, wake, send))
            for outlet in self._outlets:
                outlet.opened()
            cursors = {inlet.run.slot: inlet.opened() for inlet in self._inlets}
            if state:
                state.begin(cursors)
        except BaseException:
            for worker in self._workers():
                worker.abort()
            raise
        self._held = max(
            (outlet.position // (2 if route.disorder else 1) for route, outlet in self._streams()),
            default=0,
        )
        self._members_sent = False
        self.is_open = True

    @property
    def replaying(self) -> bool:
        """Whether a resumed run has yet to pass what its sinks and checkpoints hold."""
        unchecked = self.state is not None and self.state.checkpoints.pending
        return unchecked or self._log.count < self._held

    def hand_over(self, now: float, *, everything: bool = True) -> None:
        """Send the log to the sinks: all of it, or only whole batches."""
        if self._fault:
            raise self._fault
        try:
            self._hand_over(now, everything)
        except BaseException as error:
            # A batch may have missed a sink, and a later one would move its position past the gap.
            self._fault = error
            raise

    def _hand_over(self, now: float, everything: bool) -> None:
        log, state = self._log, self.state
        if not self.recording:
            log.items.clear()
        while len(log) >= (1 if everything else self.batch_size):
            if state is None:
                self._send(log.take(self.batch_size))
                continue
            batch = log.take(min(self.batch_size, state.checkpoints.next_due() - log.count))
            for checked in state.checkpoints.admit(batch, now, self._marks()):
                self._send(checked)
        if everything and state:
            state.checkpoints.require_reached(now)
        if everything and now * 1000 >= self._go_live and not self.replaying:
            self._close_history()

    def _close_history(self) -> None:
        """History is whole once the run is live, so its files need not wait for the end."""
        for route, outlet in self._streams():
            if route.when == "history" and not route.disorder:
                outlet.put(Parcel.of(self._log.take(0)), last=True)

    def _send(self, batch: Batch, last: bool = False) -> None:
        if not self._members_sent:
            self._send_members()
        for tap in self.taps:
            tap(batch)
        whole = Parcel.of(batch)
        stops = self.state.stops if self.state else ()
        labels: list[Parcel] = []
        # Sinks for labels come last, to get those that disorder makes.
        for route, outlet in sorted(self._streams(), key=lambda pair: pair[0].takes_labels):
            if batch.start < batch.end <= outlet.position and not route.disorder:
                continue
            parcel = route.filter(whole, self.warmup, self._go_live)
            if route.disorder:
                parcel, done = route.disorder.apply(batch, parcel, stops, last)
                labels.append(done)
            elif route.takes_labels and labels:
                parcel = interleave([*labels, parcel])
            outlet.put(parcel, last=last)

    def _send_members(self) -> None:
        self._members_sent = True
        for route, outlet in zip(self.routes, self._outlets, strict=True):
            if route.members is not None:
                for batch in route.members:
                    outlet.put(Parcel.of(batch))
                outlet.put(Parcel.of(batch.select(slice(0), start=batch.end)), last=True)

    def troubled(self) -> bool:
        """Whether a connector has failed, or wants no more."""
        return any(worker.error for worker in self._workers())

    def counts(self) -> list[SinkCount]:
        return [SinkCount(each.name, each.produced, each.delivered) for each in self._outlets]

    def abandon(self) -> None:
        """Stop without delivering what is left."""
        self.is_open = False
        for worker in self._workers():
            worker.abort(patience=0.5)

    def close(self, now: float, last_words: Callable[[], None] | None = None) -> None:
        """Deliver what is left, and raise ConnectorError unless every sink got everything."""
        self.is_open = False
        try:
            try:
                self.hand_over(now)
                if last_words:
                    last_words()
                    self.hand_over(now)
            finally:
                self._drain(now)
        finally:
            for worker in self._workers():
                worker.abort()
        failures = [
            (worker, worker.error)
            for worker in self._workers()
            if worker.error and not isinstance(worker.error, Enough)
        ]
        if failures:
            lines = [self._explain(worker, error) for worker, error in failures]
            if self.state and not self.state.read_only:
                lines.append("Mend the cause, then run again with --resume to go on.")
            raise ConnectorError("\n".join(lines)) from failures[0][1]

    def _drain(self, now: float) -> None:
        state = self.state
        # Nothing may be written that follows a gap, or that a checkpoint has yet to vouch for.
        whole = not (self._fault or (state and state.checkpoints.pending))
        try:
            if whole:
                if state:
                    state.stop(self._log.count, now)
                self._send(self._log.take(0), last=True)
        finally:
            for outlet in self._outlets:
                outlet.flush()
        if state and not state.checkpoints.pending:
            state.checkpoints.save(now, self._marks())

    def _explain(self, worker: Worker, error: BaseException) -> str:
        text = f"{worker.name} failed: {explain(error).rstrip('.')}."
        if isinstance(worker, Outlet) and worker.backlog:
            return f"{text} {worker.backlog} of {worker.produced} records were not delivered."
        return text

    def _marks(self) -> list[int]:
        return [outlet.position for outlet in self._outlets]

    def _streams(self) -> list[tuple[Route, Outlet]]:
        pairs = zip(self.routes, self._outlets, strict=True)
        return [(route, outlet) for route, outlet in pairs if route.members is None]

    def _workers(self) -> list[Worker]:
        return [*self._outlets, *self._inlets]
