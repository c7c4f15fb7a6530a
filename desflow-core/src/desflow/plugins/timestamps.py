"""Timestamps for a whole batch at once."""

from collections.abc import Callable
from datetime import datetime, timezone, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

_QUARTER_HOUR = 900_000


def utc_offsets(instants: NDArray[np.int64], zone: tzinfo | None) -> NDArray[np.int64]:
    """The zone's offset at each instant, both in milliseconds."""
    if zone is None or isinstance(zone, timezone):
        return np.full(len(instants), _offset(0, zone))
    # Clocks change on a quarter hour, so one look at each is enough.
    quarters = instants // _QUARTER_HOUR
    return _each_once(quarters, lambda quarter: _offset(quarter * _QUARTER_HOUR, zone), np.int64)


def iso_texts(instants: NDArray[np.int64], zone: tzinfo | None) -> list[str]:
    """Each instant as ISO text to the millisecond, with its offset unless there is no zone."""
    if not len(instants):
        return []
    first = _starts(instants)
    distinct = instants[first]
    offsets = utc_offsets(distinct, zone)
    times = (distinct + offsets).astype("M8[ms]").astype("S23")
    endings = _each_once(offsets, lambda offset: f"{_suffix(offset) if zone else ''},", "S")
    rows = np.strings.add(times, endings).tobytes().decode().split(",")[:-1]
    result: list[str] = np.fromiter(rows, object, len(rows))[first.cumsum() - 1].tolist()
    return result


def _starts(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Where each run of equal values starts. Records are in time order, so such runs are long."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def _each_once(values: NDArray[np.int64], make: Callable[[int], Any], dtype: Any) -> NDArray[Any]:
    first = _starts(values)
    made: NDArray[Any] = np.array(list(map(make, values[first].tolist())), dtype)[
        first.cumsum() - 1
    ]
    return made


def _offset(instant: int, zone: tzinfo | None) -> int:
    offset = datetime.fromtimestamp(instant // 1000, zone).utcoffset()
    return int(offset.total_seconds()) // 60 * 60_000 if offset else 0


def _suffix(offset: int) -> str:
    hours, minutes = divmod(abs(offset) // 60_000, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
