"""The loop that writes to one sink: a bounded queue, merged writes, retries and the position."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

from desflow.connectors.worker import LONGEST_WAIT, Worker, explain
from desflow.plugins import Batch, ConnectorError, RunInfo, Sink

LARGE_BATCH = 16_384
_WRITE_DEADLINE = 30.0


class Enough(Exception):
    """A sink wants no more records, and the run should end quietly."""


class Parcel(NamedTuple):
    """A batch, and for each record the position that a sink has passed once it holds it."""

    batch: Batch
    slots: Any

    @classmethod
    def of(cls, batch: Batch) -> Parcel:
        numbered = batch.seq >= 0
        return cls(batch, numbered.cumsum() - numbered + batch.start)

    def select(self, which: Any, **changes: Any) -> Parcel:
        return Parcel(self.batch.select(which, **changes), self.slots[which])

    def after(self, position: int) -> Parcel:
        """What a sink at `position` still lacks."""
        batch = self.batch
        if batch.start >= position:
            return self
        lacking = self.slots >= position
        if batch.start < batch.end <= position:
            lacking[:] = False
        elif batch.start == batch.end:
            lacking[:] = True
        return self.select(lacking, start=position, end=max(batch.end, position))


class Outlet(Worker):
    def __init__(
        self,
        sink: Sink,
        run: RunInfo,
        wake: Callable[[], None],
        *,
        position: int,
        batch_size: int,
        limit: int,
        retry_for: float,
    ) -> None:
        """`position` is where to go on from if the sink keeps none."""
        self.position = self._queued_to = position
        self.produced = self.delivered = 0
        self._batch_size, self._limit, self._retry_for = batch_size, limit, retry_for
        self._queue: deque[Parcel] = deque()
        self._changed = threading.Condition()
        self._stirred = asyncio.Event()
        self._closing = self._over = False
        super().__init__(sink, run, wake)

    @property
    def backlog(self) -> int:
        return self.produced - self.delivered

    def put(self, parcel: Parcel, *, last: bool = False) -> None:
        """Queue a parcel, waiting while the queue is full."""
        if self._closing:
            return
        with self._changed:
            batch, slots = parcel.after(self._queued_to)
            if not (len(batch) or last):
                return
            if batch.start != self._queued_to:  # filters left nothing of the ranges in between
                batch = replace(batch, start=self._queued_to)
            self._queue.append(Parcel(batch, slots))
            self._queued_to = batch.end
            self.produced += len(batch)
            self._closing = last
            self._call(self._stirred.set)
            while self.backlog > self._limit and not self._over:
                self._changed.wait(LONGEST_WAIT)

    def flush(self) -> None:
        """Wait until what is queued is stored and the sink is closed, or it has failed."""
        self._closing = True
        self._call(self._stirred.set)
        while self._thread.is_alive():
            self._thread.join(LONGEST_WAIT)

    def _start(self, answer: int | None) -> None:
        self.position = self._queued_to = self.position if answer is None else answer

    def _ended(self) -> None:
        with self._changed:
            self._over = True
            if self.error:
                self.delivered = max(0, self.delivered - self.connector.unstored)
            self._changed.notify_all()

    async def _work(self) -> None:
        healthy_at = monotonic()
        while True:
            try:
                if not self._is_open:
                    self._go_on_from(await self._open())
                if await self._step():
                    return
                healthy_at, self._delay = monotonic(), 0
            except Exception as error:
                if not self._is_transient(error):
                    raise
                if monotonic() - healthy_at >= self._retry_for:
                    raise ConnectorError(
                        f"still failing after {self._retry_for:g} s: {explain(error)}"
                    ) from error
                await self._back_off(error)

    async def _step(self) -> bool:
        """Write, close or rest. Return whether the work is done."""
        self._stirred.clear()
        with self._changed:
            batches, closing = self._next_write(), self._closing
        if not (batches or closing):
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._stirred.wait()
                return False
        async with asyncio.timeout(max(1, min(_WRITE_DEADLINE, self._retry_for))):
            if batches:
                await self.connector.write(Batch.join(batches))
                self._stored(batches)
            elif closing:
                self._is_open = False
                await self.connector.close()
                return True
            else:
                await self.connector.idle()
        return False

    def _next_write(self) -> list[Batch]:
        batches: list[Batch] = []
        room = self._batch_size
        for batch, _ in self._queue:
            room -= len(batch)
            if batches and room < 0:
                break
            batches.append(batch)
        return batches

    def _stored(self, batches: list[Batch]) -> None:
        with self._changed:
            for batch in batches:
                self._queue.popleft()
                self.delivered += len(batch)
            self.position = batches[-1].end
            self._changed.notify_all()

    def _go_on_from(self, position: int | None) -> None:
        """After a reopen, drop what landed although its write seemed to fail."""
        if position is None:
            return
        if position < self.position:
            raise ConnectorError(
                f"it has lost records that it had stored (it is back at {position}"
                f" from {self.position})"
            )
        with self._changed:
            lacking = [
                parcel.after(position)
                for parcel in self._queue
                if parcel.batch.end > position or parcel.batch.start >= position
            ]
            self.delivered = self.produced - sum(len(parcel.batch) for parcel in lacking)
            self._queue = deque(lacking)
            self.position, self._queued_to = position, max(self._queued_to, position)
            self._changed.notify_all()
