"""Means and confidence intervals from independent runs."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import cos, pi, sin, sqrt, tan
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

Values = Mapping[str, Any]
"""One run's results: a number, or a total and the count that it is to be divided by."""

# With nothing observed these have no value, where a count that is left out is 0.
OBSERVED = re.compile(r"tasks\..*\.(wait|service)_\w+")


class Estimate(NamedTuple):
    """`low` and `high` are None if fewer than two runs had a value."""

    mean: float
    low: float | None
    high: float | None


class Samples:
    """The results of runs 0, 1, 2... of one design, whatever order they come in.

    Every estimate is a ratio of sums. So a busy day weighs more in a service level than a quiet
    one, and a plain statistic, whose count is 1 in each run, gets Student's interval.
    """

    def __init__(self, shares: Sequence[str] = ()) -> None:
        self._shares = frozenset(shares)
        self._columns: dict[str, int] = {}
        self._blank: list[tuple[float, float]] = []
        self._rows: dict[int, Any] = {}
        self._table: Any = None

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def names(self) -> list[str]:
        return sorted(self._columns)

    def groups(self, name: str, by: str) -> list[str]:
        """The names of a measure's groups, such as its hours."""
        return [each for each in self.names if each.startswith(f"{name}.{by}=")]

    def add(self, number: int, values: Values) -> None:
        for name in values.keys() - self._columns.keys():
            self._columns[name] = len(self._blank)
            self._blank.append(_blank(name, isinstance(values[name], Sequence)))
        row: list[Any] = self._blank.copy()
        for name, value in values.items():
            row[self._columns[name]] = value if isinstance(value, list | tuple) else (value, 1)
        self._rows[number], self._table = np.array(row, float).reshape(-1, 2), None

    def estimate(self, name: str, confidence: float = 0.95) -> Estimate | None:
        """None if no run had a value."""
        totals, counts = self._column(name, len(self))
        if not counts.any():
            return None
        mean, errors = _ratio(totals, counts)
        found = _interval(mean, errors, int(np.count_nonzero(counts)), confidence)
        if found.low is None or found.high is None or not self.is_share(name):
            return found
        # Runs that all scored 100% show no spread, yet few entities prove little.
        low, high = _wilson(mean, float(counts.sum()), confidence)
        return Estimate(mean, max(0.0, min(found.low, low)), min(1.0, max(found.high, high)))

    def estimates(self, confidence: float = 0.95) -> dict[str, Estimate]:
        return {name: found for name in self.names if (found := self.estimate(name, confidence))}

    def minus(
        self, other: Samples, name: str, confidence: float, its_name: str = ""
    ) -> Estimate | None:
        """The paired difference, over the runs that both designs have."""
        runs = min(len(self), len(other))
        own, theirs = self._column(name, runs), other._column(its_name or name, runs)
        if not (own[1].any() and theirs[1].any()):
            return None
        (mean, errors), (base, base_errors) = _ratio(*own), _ratio(*theirs)
        observed = int(min(np.count_nonzero(own[1]), np.count_nonzero(theirs[1])))
        return _interval(mean - base, errors - base_errors, observed, confidence)

    def is_share(self, name: str) -> bool:
        return ".".join(name.split(".", 2)[:2]) in self._shares

    def _column(self, name: str, runs: int) -> Any:
        if name not in self._columns:
            return np.tile(_blank(name, name.startswith("measures.")), (runs, 1)).T
        if self._table is None:
            self._table = np.tile(self._blank, (len(self), 1, 1))
            for place, number in enumerate(sorted(self._rows)):
                self._table[place, : len(self._rows[number])] = self._rows[number]
        return self._table[:runs, self._columns[name]].T.copy()


def _blank(name: str, is_ratio: bool) -> tuple[float, float]:
    absent = is_ratio or OBSERVED.fullmatch(name) or name.startswith("actors.")
    return 0.0, 0.0 if absent else 1.0


def _ratio(totals: Any, counts: Any) -> tuple[float, Any]:
    """The ratio of sums, and each run's part in its error."""
    if (counts == 1).all() and (totals == totals[0]).all():  # a constant stays exact
        return float(totals[0]), np.zeros(len(totals))
    mean = float(totals.sum() / counts.sum())
    return mean, (totals - mean * counts) / counts.sum()


def _interval(mean: float, errors: Any, runs: int, confidence: float) -> Estimate:
    if runs < 2:
        return Estimate(mean, None, None)
    half = student(confidence, runs - 1) * sqrt(runs / (runs - 1) * float((errors**2).sum()))
    return Estimate(mean, mean - half, mean + half)


def _wilson(share: float, count: float, confidence: float) -> tuple[float, float]:
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    middle, half = share * count + z * z / 2, z * sqrt(share * (1 - share) * count + z * z / 4)
    return (middle - half) / (count + z * z), (middle + half) / (count + z * z)


@lru_cache(1024)
def student(confidence: float, freedom: int) -> float:
    """The t for which P(|T| < t) is `confidence`.

    It inverts the finite series in the angle atan(t / √freedom), since importing scipy would take
    longer than many a study.
    """
    odd = freedom % 2
    powers = np.arange(odd, freedom - 1, 2)
    weights = np.cumprod(np.where(powers > 1, (powers - 1) / np.maximum(powers, 1), 1.0))
    low, high = 0.0, pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        series = sin(angle) * float((weights * cos(angle) ** powers).sum())
        inside = (angle + series) * 2 / pi if odd else series
        low, high = (angle, high) if inside < confidence else (low, angle)
    return sqrt(freedom) * tan(low)
