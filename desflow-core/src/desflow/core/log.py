"""The record log: what has been published and not yet handed to the sinks."""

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
        items = self.items[: most * WIDTH]
        del self.items[: most * WIDTH]
        size, kinds, origin = len(items) // WIDTH, list(self._kinds), self.clock.origin
        if size and origin + items[-WIDTH] * 1000 > _YEAR_9999:
            self.items.clear()
            raise SimulationError(
                "the clock has passed the year 9999; give the run an earlier until"
            )
        times, kind, key, instance, value = (
            np.fromiter(items[place::WIDTH], dtype, size)
            for place, dtype in enumerate((float, np.int64, object, np.int64, object))
        )
        numbered = np.array([each.numbered for each in kinds], bool)[kind]
        start, self.count = self.count, self.count + int(numbered.sum())
        routed = b'"__' in b"".join(filter(None, items[WIDTH - 1 :: WIDTH]))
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
