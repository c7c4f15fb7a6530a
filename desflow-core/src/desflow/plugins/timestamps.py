"""Timestamps for a whole batch at once."""

from datetime import datetime, timezone, tzinfo

import numpy as np
from numpy.typing import NDArray

_QUARTER_HOUR = 900_000


def utc_offsets(instants: NDArray[np.int64], zone: tzinfo | None) -> NDArray[np.int64]:
    """The zone's offset at each instant, both in milliseconds."""
    if zone is None or isinstance(zone, timezone):
        return np.full(len(instants), _offset(0, zone))
    # Clocks change on a quarter hour, so one look at each is enough.
    quarters, where = np.unique(instants // _QUARTER_HOUR, return_inverse=True)
    offsets = [_offset(quarter * _QUARTER_HOUR, zone) for quarter in quarters.tolist()]
    return np.array(offsets, np.int64)[where]


def iso_texts(instants: NDArray[np.int64], zone: tzinfo | None) -> list[bytes]:
    """Each instant as ISO text to the millisecond, with its offset unless there is no zone."""
    if not len(instants):
        return []
    # Records come in runs that share an instant, and each run is written once.
    first = np.ones(len(instants), bool)
    first[1:] = instants[1:] != instants[:-1]
    distinct = instants[first]
    offsets = utc_offsets(distinct, zone)
    texts = (distinct + offsets).astype("M8[ms]").astype("S23")
    if zone is not None:
        used, where = np.unique(offsets, return_inverse=True)
        texts = np.strings.add(texts, np.array([_suffix(each) for each in used.tolist()])[where])
    result: list[bytes] = texts.astype(object)[first.cumsum() - 1].tolist()
    return result


def _offset(instant: int, zone: tzinfo | None) -> int:
    offset = datetime.fromtimestamp(instant // 1000, zone).utcoffset()
    return int(offset.total_seconds()) // 60 * 60_000 if offset else 0


def _suffix(offset: int) -> bytes:
    return b"%b%02d:%02d" % (b"-" if offset < 0 else b"+", *divmod(abs(offset) // 60_000, 60))
