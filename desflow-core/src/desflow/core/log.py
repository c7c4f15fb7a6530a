"""The record log: what has been published and not yet handed to the sinks."""

import struct
from typing import Any

import numpy as np

from desflow.core.clock import Clock
from desflow.plugins.batch import Batch, split_routes
from desflow.plugins.errors import SimulationError
from desflow.plugins.records import Kind

WIDTH = 5
_YEAR_9999 = 253_402_128_000_000


class RecordLog:
    """Publishing is a hot path, so a record is five items added to one flat list.

    They are the time, the kind's number, the key, the instance (or -1), and the value as JSON (or
    None if the kind holds it).
    """

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.items: list[Any] = []
        self.count = 0
        """The numbered records taken so far."""
        self._kinds: dict[Kind, int] = {}

    def __len__(self) -> int:
        return len(self.items) // WIDTH

    def kind(self, kind: Kind) -> int:
        return self._kinds.setdefault(kind, len(self._kinds))

    def take(self, most: int) -> Batch:
        """Remove up to `most` of the oldest records, and number them."""
        size, kinds, origin = min(most, len(self)), list(self._kinds), self.clock.origin
        columns = [self.items[place : size * WIDTH : WIDTH] for place in range(WIDTH)]
        del self.items[: size * WIDTH]
        if size and origin + columns[0][-1] * 1000 > _YEAR_9999:
            self.items.clear()
            raise SimulationError(
                "the clock has passed the year 9999; give the run an earlier until"
            )
        times, kind, key, instance, value = (
            np.fromiter(column, object, size)
            if code == "O"
            else np.frombuffer(struct.pack(f"={size}{code}", *column), code)  # the fastest way in
            for column, code in zip(columns, "dqOqO", strict=True)
        )
        numbered = np.array([each.numbered for each in kinds], bool)[kind]
        start, self.count = self.count, self.count + int(numbered.sum())
        routed = b'"__' in b"".join(filter(None, columns[-1]))
        return Batch(
            start=start,
            end=self.count,
            seq=np.where(numbered, numbered.cumsum() + (start - 1), -1),
            millis=np.rint(times * 1000).astype(np.int64),
            kind=kind,
            key=key,
            instance=instance,
            value=value,
            routes=split_routes(value) if routed else None,
            kinds=kinds,
            origin=origin,
            zone=self.clock.zone,
        )
