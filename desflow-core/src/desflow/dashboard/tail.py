"""What the dashboard keeps of a run's records: the latest events, and counts."""

from collections import Counter, deque
from typing import Any

import numpy as np

from desflow.plugins import Batch

LENGTH, _LONGEST_TEXT = 30, 300


class Tail:
    def __init__(self) -> None:
        self.finished: Counter[str] = Counter()
        """Payloads by task, which counts what Python code publishes too."""
        self._batches: deque[Batch] = deque(maxlen=LENGTH)
        self._is_event = np.zeros(0, bool)

    def add(self, batch: Batch) -> None:
        """This runs on the simulation's thread, so it only counts, and copies a few rows."""
        if len(batch.kinds) != len(self._is_event):
            self._is_event = np.array([kind.stream_type == "event" for kind in batch.kinds])
        counts = np.bincount(batch.kind)
        for index in counts.nonzero()[0].tolist():
            if (kind := batch.kinds[index]).finishing:
                self.finished[kind.task or "events"] += int(counts[index])
        if len(latest := self._is_event[batch.kind].nonzero()[0][-LENGTH:]):
            if len(latest) == LENGTH:
                self._batches.clear()
            self._batches.append(batch.select(latest))

    def events(self) -> list[dict[str, Any]]:
        """Oldest first. Each value is JSON text, cut short if it is long."""
        if not (batches := list(self._batches)):
            return []
        batch = Batch.join(batches).select(slice(-LENGTH, None))
        columns = batch.seq.tolist(), batch.timestamps(), batch.key, batch.kind, batch.values()
        return [
            {
                "seq": seq,
                "timestamp": timestamp,
                "key": shorten(key),
                "task": batch.kinds[kind].task,
                "status": not batch.kinds[kind].finishing,
                "value": shorten(value[: 5 * _LONGEST_TEXT].decode(errors="ignore")),
            }
            for seq, timestamp, key, kind, value in zip(*columns, strict=True)
        ]


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
