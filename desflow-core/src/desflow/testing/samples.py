"""Batches to write, and a form in which to compare what comes back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from desflow.plugins import Batch, Kind, Layout
from desflow.plugins.batch import split_routes
from desflow.plugins.records import capture

START = datetime(2026, 1, 1, tzinfo=UTC)
LAYOUT = Layout(payload={"status": str, "text": str, "amount": float})
AWKWARD = (
    "",
    " edges ",
    "two\nlines\r\nand\ta tab",
    "back\\slash \\N \\. \\u0041",
    "'); DROP TABLE records; --",
    '","seq":7}',
    "%s %(x)s {0} $1 ?",
    "=1+1",
    "null",
    "007",
    "Zoë 東京 🚚 \u2028 \x85 \x1e \x7f",
    "long " * 10_000,
)
QUEUED = Kind("event", "pack", b'{"status":"queued"}')
FINISHED = Kind("event", "pack", finishing=True)
READING = Kind("telemetry", numbered=False)
LABEL = Kind("label")
_KINDS = [QUEUED, FINISHED, READING, LABEL]

_FIELDS = ("seq", "sim_ts", "timestamp", "key", "task", "instance", *LAYOUT.payload)


def make_batch(start: int, values: Iterable[Any], key: str | None = None) -> Batch:
    """Events numbered from `start`, one for each payload. None stands for a status record."""
    rows = [
        (QUEUED, key or f"order-{seq // 2}", seq // 2, None)
        if value is None
        else (FINISHED, key or f"order-{seq // 2}", seq // 2, capture(value))
        for seq, value in enumerate(values, start)
    ]
    return batch_of(start, rows)


def events(start: int, end: int) -> Batch:
    """A range of one endless run, in which statuses and payloads take turns."""
    return make_batch(
        start,
        ({"text": f"item {n}", "amount": n / 4} if n % 2 else None for n in range(start, end)),
    )


def reading(position: int) -> Batch:
    """One record with no `seq`."""
    return batch_of(position, [(READING, "system.simulation.lag_seconds", -1, b"0.25")])


def label(seq: int) -> Batch:
    value = {"path": "shop.variables.x", "old": 1, "new": 2, "label": {"why": "a test"}}
    return batch_of(seq, [(LABEL, None, -1, capture(value))])


def batch_of(start: int, rows: Sequence[tuple[Kind, str | None, int, bytes | None]]) -> Batch:
    kinds, keys, instances, values = (np.fromiter((r[i] for r in rows), object) for i in range(4))
    numbered = np.array([kind.numbered for kind in kinds], bool)
    seq = numbered.cumsum() + (start - 1)
    batch = Batch(
        start=start,
        end=start + int(numbered.sum()),
        seq=np.where(numbered, seq, -1),
        millis=seq.clip(0) * 125,
        kind=np.array([_KINDS.index(kind) for kind in kinds], np.int64),
        key=keys,
        instance=instances.astype(np.int64),
        value=values,
        kinds=_KINDS,
        origin=int(START.timestamp() * 1000),
        zone=UTC,
    )
    return replace(batch, routes=split_routes(values))


def comparable(records: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The numbered records in order, alike whether they were stored whole or as flat rows.

    Each keeps its record fields and the payload fields `status`, `text` and `amount`.
    """
    rows = []
    for record in records:
        flat = {**record, **value} if isinstance(value := record.get("value"), dict) else record
        if flat.get("seq") is not None:
            row = {name: flat[name] for name in _FIELDS if flat.get(name) is not None}
            if isinstance(row.get("timestamp"), str):
                row["timestamp"] = datetime.fromisoformat(row["timestamp"])
            rows.append(row)
    return sorted(rows, key=lambda row: row["seq"])
