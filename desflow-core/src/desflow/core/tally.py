"""Observations summed up in flat memory."""

import math
import struct
from typing import Any

import numpy as np

EXACT_UP_TO = 100_000
# Beyond that, counts in bins that are each 1% wider than the last, from a nanosecond up.
_SMALLEST, _GROWTH, _BINS = 1e-9, math.log(1.01), 5600


class _Pile:
    """Values, whose sum and order statistics do not depend on how they were grouped when added."""

    def __init__(self) -> None:
        self.count, self.total = 0, 0.0
        self.exact: list[Any] = [np.empty(0)]
        """Arrays, of which the first is sorted."""
        self.bins: Any = None

    def add(self, values: Any) -> None:
        self.count += len(values)
        # A running sum goes strictly left to right, where `sum` adds in pairs.
        self.total = float(np.concatenate([[self.total], values]).cumsum()[-1])
        if self.bins is None:
            self.exact.append(values)
        else:
            self.bins += _histogram(values)

    def sorted(self) -> Any:
        if len(self.exact) > 1:
            known, *new = self.exact
            merged = np.concatenate([known, np.sort(np.concatenate(new))])
            merged.sort(kind="stable")  # which merges two sorted runs in one pass
            self.exact = [merged]
        return self.exact[0]

    def coarsen(self) -> None:
        self.bins, self.exact = _histogram(np.concatenate(self.exact)), []


def _histogram(values: Any) -> Any:
    places = np.log(np.maximum(values, _SMALLEST) / _SMALLEST) / _GROWTH
    return np.bincount(np.minimum(places, _BINS - 1).astype(np.intp), minlength=_BINS)


class Tally:
    """The mean, maximum and percentiles of times. Append each one to `fresh`."""

    def __init__(self) -> None:
        self.fresh: list[float] = []
        self.reset()

    def reset(self) -> None:
        self.fresh.clear()
        self._stale: list[float] = []
        self._added, self._retracted = _Pile(), _Pile()
        self._lowest, self._highest = math.inf, 0.0

    def raise_one(self, old: float, new: float) -> None:
        """Replace an earlier observation by a larger one."""
        self._stale.append(old)
        self.fresh.append(new)

    def __len__(self) -> int:
        return self._added.count + len(self.fresh) - self._retracted.count - len(self._stale)

    def fold(self) -> None:
        """Take in what has been appended."""
        if not self.fresh:
            return
        values = np.frombuffer(struct.pack(f"{len(self.fresh)}d", *self.fresh))  # the fastest way
        self._lowest = min(self._lowest, float(values.min()))
        self._highest = max(self._highest, float(values.max()))
        self._added.add(values)
        if self._stale:
            self._retracted.add(np.array(self._stale, float))
        self.fresh.clear()
        self._stale.clear()
        if self._added.bins is None and (
            len(self) > EXACT_UP_TO or self._added.count > 10 * EXACT_UP_TO
        ):
            self._added.coarsen()
            self._retracted.coarsen()

    @property
    def mean(self) -> float:
        self.fold()
        return (self._added.total - self._retracted.total) / len(self)

    @property
    def max(self) -> float:
        self.fold()
        return self._highest

    def percentiles(self, *percents: float) -> list[float]:
        """As `numpy.percentile` gives them: exactly up to EXACT_UP_TO, and then within 1%."""
        self.fold()
        ranks = np.array(percents) / 100 * (len(self) - 1)
        lower, upper = self._ranked(np.floor(ranks)), self._ranked(np.ceil(ranks))
        found: list[float] = (lower + (upper - lower) * (ranks % 1)).tolist()
        return found

    def _ranked(self, ranks: Any) -> Any:
        if self._added.bins is not None:
            places = (self._added.bins - self._retracted.bins).cumsum().searchsorted(ranks, "right")
            middles = np.where(places, _SMALLEST * np.exp((places + 0.5) * _GROWTH), 0.0)
            return middles.clip(self._lowest, self._highest)
        values = self._added.sorted()
        if self._retracted.count:
            gone = self._retracted.sorted()
            repeats = np.arange(len(gone)) - gone.searchsorted(gone)
            values = np.delete(values, values.searchsorted(gone) + repeats)
        return values[ranks.astype(np.intp)]
