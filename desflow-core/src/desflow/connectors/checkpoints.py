"""Checkpoints: proof that a replay gives the records that the run gave before."""

import os
from collections import deque
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from desflow.connectors.journal import Journal, StateError, damaged, decode, encode, keeping
from desflow.plugins import Batch

_EVERY = 250_000


class Checkpoints:
    """The latest is rewritten before each batch leaves, and one goes in the journal now and then.

    A replay holds its records back until the next checkpoint has vouched for them.
    """

    def __init__(self, path: Path, journal: Journal) -> None:
        self.path, self._journal = path, journal
        self.read_only = False
        self.time: float | None = None
        """How far the clock had come."""
        self.records = 0
        """How many records there had been."""
        self._marks: list[int] = []
        self._ahead: deque[dict[str, Any]] = deque()
        self._held: list[Batch] = []
        self._seq = self._vouched = self._width = 0
        self._digest = [0, 0, 0]

    def load(self, journaled: list[dict[str, Any]]) -> None:
        with keeping(self.path):
            line = self.path.read_bytes() if self.path.exists() else b""
        latest = decode(line, str(self.path))
        if latest["lines"] > self._journal.lines and not self.read_only:
            raise damaged(f"the end of {self._journal.path}")
        self.time, self._marks, self._width = latest["time"], latest["marks"], len(line)
        self.records = latest["seq"]
        by_seq = {point["seq"]: point for point in [*journaled, latest] if point["seq"]}
        self._ahead = deque(by_seq[seq] for seq in sorted(by_seq))

    @property
    def pending(self) -> bool:
        return bool(self._ahead)

    def mark(self, slot: int) -> int:
        """A position that a sink is known to have passed."""
        return self._marks[slot] if slot < len(self._marks) and not self.read_only else 0

    def next_due(self) -> int:
        """The number of records at which a batch must end."""
        return self._ahead[0]["seq"] if self._ahead else (self._seq // _EVERY + 1) * _EVERY

    def admit(self, batch: Batch, now: float, marks: list[int]) -> list[Batch]:
        """The batches that may leave now that this one has come."""
        due = self.next_due()
        self._absorb(batch)
        if not self._ahead:
            self.save(now, marks)  # first, so that its time covers all that is in the journal
            if self._seq == due and not self.read_only:
                self._journal.append({"checkpoint": {"seq": self._seq, "digest": self._digest}})
            return [batch]
        self._held.append(batch)
        if self._seq < due:
            return []
        if self._digest != self._ahead[0]["digest"]:
            raise self.departure()
        self._ahead.popleft()
        self._vouched, held, self._held = self._seq, self._held, []
        return held

    def require_reached(self, now: float) -> None:
        """All records up to `now` have come, so a checkpoint from before then must be behind."""
        if self._ahead and now > self._ahead[-1].get("time", now):
            raise self.departure()

    def departure(self) -> StateError:
        return StateError(
            f"the replay departs from the original run between records {self._vouched}"
            f" and {self._ahead[0]['seq']}, so none of these were written. A run repeats only if"
            " its code and data files are unchanged, and all its randomness comes from the seed:"
            " draw from context.sampler.generator(name), not from `random`, uuid4 or the time."
        )

    def save(self, now: float | None, marks: list[int], *, sync: bool = False) -> None:
        if self.read_only:
            return
        point = {"seq": self._seq, "digest": self._digest, "time": now, "marks": marks}
        line = encode(point | {"lines": self._journal.lines}).ljust(self._width)
        self._width = len(line)
        # One small write in place, which a kill cannot tear.
        with keeping(self.path), self.path.open("wb" if sync else "r+b", buffering=0) as file:
            file.write(line)
            if sync:
                os.fsync(file.fileno())

    def _absorb(self, batch: Batch) -> None:
        """Add to running checksums, which come out the same however records are batched."""
        if len(batch) > batch.end - batch.start:
            batch = batch.select(batch.seq >= 0)
        kinds = [crc32(repr((k.stream_type, k.task, k.value)).encode()) for k in batch.kinds]
        numbers = (batch.millis << 20) ^ batch.instance ^ (batch.per_kind(kinds, np.int64) << 8)
        own = batch.per_kind([kind.value is None for kind in batch.kinds], bool)
        keyed = batch.per_kind([kind.stream_type != "label" for kind in batch.kinds], bool)
        parts: list[Any] = [
            numbers.astype("<i8", copy=False),
            "".join((batch.key if keyed.all() else batch.key[keyed]).tolist()).encode(
                errors="replace"
            ),
            b"".join(batch.value[own].tolist()),
        ]
        self._digest = [crc32(part, sofar) for part, sofar in zip(parts, self._digest, strict=True)]
        self._seq = batch.end
