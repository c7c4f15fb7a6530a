"""A run of records, held as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from desflow.plugins import encoding, timestamps
from desflow.plugins.records import Kind, capture, is_routing

_COLUMNS = ("seq", "millis", "kind", "key", "instance", "value")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Batch:
    """The records with `start <= seq < end`, or what a sink's filters left of them.

    `records()` and `rows()` are the easy ways to read it; `lines()`, `jsonl()` and the columns are
    the fast ones. Sinks share a batch, so they must not change its columns. Payload keys of the
    form `__x__` are left out everywhere, except from `routing()` and where asked for.
    """

    start: int
    end: int
    seq: NDArray[np.int64]
    """Each record's number in the run, or -1 where it has none."""
    millis: NDArray[np.int64]
    """The simulation clock, in milliseconds."""
    kind: NDArray[np.int64]
    """Indexes into `kinds`."""
    key: NDArray[np.object_]
    """An event's key, or the `path_id` of telemetry; None for a label."""
    instance: NDArray[np.int64]
    """-1 where there is none."""
    value: NDArray[np.object_]
    """The value as JSON bytes, or None where the record's kind has it."""
    routes: NDArray[np.object_] | None = None
    """Each record's routing keys, if any record has some."""
    kinds: Sequence[Kind]
    origin: int
    """The instant of clock 0, in milliseconds since 1970."""
    zone: tzinfo | None
    """The zone of timestamps. None makes them naive: an instant is then the time as written."""
    _made: dict[Any, bytes] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.seq)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} records, seq {self.start} to {self.end}>"

    @property
    def sim_ts(self) -> NDArray[np.float64]:
        return self.millis / 1000

    @property
    def instants(self) -> NDArray[np.int64]:
        """Each timestamp, in milliseconds since 1970."""
        return self.millis + self.origin

    def local_times(self) -> NDArray[np.datetime64]:
        """Each timestamp as the clocks of the run's zone show it."""
        return (self.instants + timestamps.utc_offsets(self.instants, self.zone)).astype("M8[ms]")

    def timestamps(self) -> list[str]:
        """Each timestamp as ISO text."""
        return timestamps.iso_texts(self.instants, self.zone)

    def per_kind(self, values: Sequence[Any], dtype: Any = object) -> NDArray[Any]:
        """A column made from one value for each of `kinds`."""
        column: NDArray[Any] = np.fromiter(values, dtype, len(values))[self.kind]
        return column

    def values(self) -> list[bytes]:
        """Each record's value as JSON."""
        fixed = self.per_kind([kind.value is not None for kind in self.kinds], bool)
        shared = self.per_kind([kind.value for kind in self.kinds])
        values: list[bytes] = np.where(fixed, shared, self.value).tolist()
        return values

    def routing(self, name: str) -> list[Any] | None:
        """Each record's value for a routing key such as `__stream__`; None if no record has any."""
        if self.routes is None:
            return None
        return [keys.get(name) if keys else None for keys in self.routes]

    def jsonl(self, *, flat: bool = False, stream_type: bool = True) -> bytes:
        """Whole records or flat rows as JSON, each ending in a newline."""
        if (flat, stream_type) not in self._made:
            self._made[flat, stream_type] = encoding.jsonl(self, flat, stream_type)
        return self._made[flat, stream_type]

    def lines(self, *, flat: bool = False, stream_type: bool = True) -> list[bytes]:
        """The same as `jsonl`, one item for each record."""
        return self.jsonl(flat=flat, stream_type=stream_type).split(b"\n")[:-1]

    def records(self, *, routing: bool = False) -> list[dict[str, Any]]:
        """The records as dicts of the caller's own."""
        records: list[dict[str, Any]] = list(map(orjson.loads, self.lines()))
        if routing and self.routes is not None:
            for record, keys in zip(records, self.routes, strict=True):
                if keys:
                    record["value"].update(keys)
        return records

    def rows(self) -> list[dict[str, Any]]:
        """Flat rows: each record with a mapping `value` replaced by its own keys."""
        return list(map(orjson.loads, self.lines(flat=True)))

    def select(self, which: Any, **changes: Any) -> Batch:
        """The records picked by a mask, indexes or a slice. The range stays unless changed."""
        columns = {name: getattr(self, name)[which] for name in _COLUMNS}
        routes = None if self.routes is None else self.routes[which]
        return replace(self, routes=routes, **(columns | changes))

    @staticmethod
    def join(batches: Sequence[Batch]) -> Batch:
        """One batch from consecutive ones."""
        if len(batches) == 1:
            return batches[0]
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(b, name) for b in batches]) for name in _COLUMNS
        }
        routes = None
        if any(b.routes is not None for b in batches):
            routes = np.concatenate(
                [np.full(len(b), None) if b.routes is None else b.routes for b in batches]
            )
        return replace(batches[-1], start=batches[0].start, routes=routes, **columns)


def split_routes(values: NDArray[np.object_]) -> NDArray[np.object_] | None:
    """Take the routing keys out of JSON values, in place, and return them as a column."""
    routes = None
    for index, text in enumerate(values.tolist()):
        if text and text.startswith(b"{") and b'"__' in text:
            value = orjson.loads(text)
            if keys := {name: value.pop(name) for name in list(value) if is_routing(name)}:
                routes = np.full(len(values), None) if routes is None else routes
                routes[index], values[index] = keys, capture(value)
    return routes
