"""Late, duplicated and dropped events for one sink, the same for any batch size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from desflow.connectors.outlet import Parcel
from desflow.plugins import Batch, Kind
from desflow.plugins.records import capture

LABEL = Kind("label")
_LATE, _DUPLICATE, _DROP, _UNTOUCHED = range(4)
_NAMES = ("late", "duplicate", "drop")
_NEVER = np.iinfo(np.int64).max // 4


class Disorder:
    """A late event leaves just before the first record that is due after it, or when the run stops.

    So that a sink's position also tells whether it got what left at a stop, positions count in
    half steps: record n has the slot 2n + 1, and a stop after n records has 2n.
    """

    def __init__(
        self,
        sink: int,
        shares: tuple[float, float, float],
        rng: np.random.Generator,
        delay: Callable[[], float],
    ) -> None:
        self._sink, self._bounds, self._rng, self._delay = sink, np.cumsum(shares), rng, delay
        self._held: Batch | None = None
        self._due = np.empty(0, np.int64)

    def apply(
        self, whole: Batch, kept: Parcel, stops: Sequence[int], last: bool
    ) -> tuple[Parcel, Parcel]:
        """What the sink gets of `kept`, its share of `whole`; and labels that say what was done."""
        batch = kept.batch
        events = batch.per_kind([kind.stream_type == "event" for kind in batch.kinds], bool)
        fate = np.full(len(batch), _UNTOUCHED)
        fate[events] = self._bounds.searchsorted(self._rng.random(events.sum()), "right")
        late = fate == _LATE
        delays = np.zeros(len(batch), np.int64)
        delays[late] = [min(max(1, round(self._delay() * 1000)), _NEVER) for _ in range(late.sum())]

        newly_late = batch.select(late)
        held = newly_late if self._held is None else Batch.join([self._held, newly_late])
        due = np.concatenate([self._due, (batch.millis + delays)[late]])
        numbered = whole.seq >= 0
        by_time = np.append(2 * whole.seq[numbered] + 1, _NEVER)[
            whole.millis[numbered].searchsorted(due)
        ]
        halts = np.array([*stops, whole.end if last else _NEVER, _NEVER])
        slots = np.minimum(by_time, 2 * halts[halts.searchsorted(held.seq, "right")])
        end = 2 * whole.end + last
        leaving = (slots < end).nonzero()[0]
        leaving = leaving[np.lexsort((held.seq[leaving], due[leaving]))]
        self._held, self._due = held.select(slots >= end), due[slots >= end]

        on_time = kept.select(np.arange(len(batch)).repeat(np.array([0, 2, 0, 1])[fate]))
        released = Parcel(held.select(leaving), slots[leaving])
        sent = interleave([released, Parcel(on_time.batch, 2 * on_time.slots + 1)])
        touched = fate != _UNTOUCHED
        labels = self._labels(kept.select(touched), fate[touched], delays[touched])
        return sent.select(slice(None), start=2 * whole.start, end=end), labels

    def _labels(self, touched: Parcel, fates: Any, delays: Any) -> Parcel:
        batch, size = touched.batch, len(touched.batch)
        columns = (column.tolist() for column in (fates, delays, batch.seq, batch.key))
        values = (
            {"disorder": _NAMES[fate], "sink": self._sink, "seq": seq, "key": key}
            | ({"by": delay / 1000} if fate == _LATE else {})
            for fate, delay, seq, key in zip(*columns, strict=True)
        )
        texts = (capture({"path": None, "old": None, "new": None, "label": v}) for v in values)
        return touched.select(
            slice(None),
            seq=np.full(size, -1),
            kind=np.full(size, batch.kinds.index(LABEL)),
            key=np.full(size, None),
            instance=np.full(size, -1),
            value=np.fromiter(texts, object, size),
        )


def interleave(parcels: Sequence[Parcel]) -> Parcel:
    """One parcel in the order of the slots, with the range of the last."""
    slots = np.concatenate([parcel.slots for parcel in parcels])
    joined = Parcel(Batch.join([parcel.batch for parcel in parcels]), slots)
    return joined.select(slots.argsort(kind="stable"), start=parcels[-1].batch.start)
