"""Readings over time, in memory that does not grow with the run.

Counts and times are kept as running totals, so the average between any two rows is exact however
many rows between them have been dropped.
"""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Column = tuple[str, str]
"""A part, such as `tasks.pack`, and one of its measures."""
Numbers = NDArray[np.float64]

RECENT, _SPREAD, _ROOM = 240, 200, 640
_SMOOTHING, _ENOUGH = 12, 25


class Table(NamedTuple):
    """Rows that never change, so that another thread can read them."""

    times: Numbers
    rows: Numbers
    columns: Mapping[Column, int]

    def pick(self, which: Any) -> Table:
        return Table(self.times[which], self.rows[which], self.columns)

    def series(self, part: str, measure: str) -> Numbers:
        return self.rows[:, self.columns[part, measure]]

    def parts_with(self, measure: str) -> list[str]:
        return [part for part, name in self.columns if name == measure]

    def overall(self, part: str, total: str, per: str | None = None) -> float:
        """The growth of a total from the first row to the last, for each second or each `per`."""
        above, below = self.series(part, total), self.series(part, per) if per else self.times
        return float((above[-1] - above[0]) / span) if (span := below[-1] - below[0]) else 0.0

    def rolling(self, part: str, total: str, per: str | None, count: str | None) -> Numbers:
        """The same at each row, over the rows before it: more of them if `count` is sparse."""
        ends = np.arange(len(self.times))
        starts = ends - 2 * _SMOOTHING
        if count:
            counts = self.series(part, count)
            enough = counts.searchsorted(counts - _ENOUGH, "right") - 1
            starts = enough.clip(ends - 4 * _SMOOTHING, ends - _SMOOTHING // 2)
        starts = starts.clip(0)
        above, below = self.series(part, total), self.series(part, per) if per else self.times
        span = below - below[starts]
        # The first rows have so little before them that chance would set the chart's scale.
        known = (span > 0) & (self.times - self.times[0] > (self.times[-1] - self.times[0]) / 40)
        means = np.full(len(span), np.nan)
        np.divide(above - above[starts], span, means, where=known)
        return means


class History:
    def __init__(self) -> None:
        self._times, self._rows = np.zeros(_ROOM), np.zeros((_ROOM, 0))
        self.table = Table(self._times[:0], self._rows[:0], {})
        self.recent_from = -inf
        """Nothing earlier counts as recent."""

    def add(self, time: float, readings: Mapping[Column, float]) -> None:
        table = self.table
        if len(table.times) and time <= table.times[-1]:
            return
        if len(table.times) == _ROOM:
            older = _spread(table.times[:-RECENT])
            table = self._move(table.pick(np.r_[older, _ROOM - RECENT : _ROOM]), readings)
        elif readings.keys() != table.columns.keys():  # actors come and go, and their parts do
            table = self._move(table, readings)
        size = len(table.times)
        self._times[size] = time
        self._rows[size] = [readings[column] for column in table.columns]
        self.table = Table(self._times[: size + 1], self._rows[: size + 1], table.columns)

    def _move(self, table: Table, wanted: Iterable[Column]) -> Table:
        """Copy a table to new arrays, with 0 in the columns that it lacks."""
        size, columns = len(table.times), {column: place for place, column in enumerate(wanted)}
        kept = [column for column in columns if column in table.columns]
        self._times, self._rows = np.zeros(_ROOM), np.zeros((_ROOM, len(columns)))
        self._times[:size] = table.times
        old = table.rows[:, [table.columns[column] for column in kept]]
        self._rows[:size, [columns[column] for column in kept]] = old
        return Table(self._times[:size], self._rows[:size], columns)

    def recent(self, most: int = RECENT) -> Table:
        table = self.table.pick(slice(-most, None))
        first = min(int(table.times.searchsorted(self.recent_from)), len(table.times) - 1)
        return table.pick(slice(first, None))

    def whole(self) -> Table:
        table = self.table
        return table.pick(_spread(table.times))


def _spread(times: Numbers) -> NDArray[np.intp]:
    """Rows at about even steps of time, with the first and the last."""
    return np.unique(times.searchsorted(np.linspace(times[0], times[-1], _SPREAD)))
