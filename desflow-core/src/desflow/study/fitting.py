"""From measured times to a distribution that a blueprint can use."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from desflow.core.config import DistributionConfig
from desflow.plugins.errors import DesflowError
from desflow.study.fit_reading import read_times

logger = logging.getLogger("desflow")

_FEW = 30
_MOST_VALUES = 50


class FitError(DesflowError, ValueError):
    """The times cannot be read, or nothing can be fitted to them."""


@dataclass(frozen=True)
class Candidate:
    dist: str
    parameters: dict[str, Any]
    """As a blueprint takes them, with times in seconds."""
    mean: float
    std: float
    bic: float | None = None
    """The Bayesian information criterion less the best one's, so 0 is best."""
    distance: float | None = None
    """The largest gap between its cumulative share and that of the data, from 0 to 1."""

    @property
    def text(self) -> str:
        """As a blueprint writes it."""
        given = "".join(f", {key}: {_written(key, v)}" for key, v in self.parameters.items())
        return f"{{dist: {self.dist}{given}}}"


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    measured: int
    expected: float
    """The count that the first of the ranking would give."""


@dataclass(frozen=True)
class Fit:
    count: int
    mean: float
    std: float
    min: float
    max: float
    best: Candidate
    """The first of the ranking, or the measured values themselves if that is far from them."""
    line: str
    """The entry for a blueprint's `services`."""
    ranking: list[Candidate]
    histogram: list[Bin]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def fit(
    path: str | Path,
    column: str,
    *,
    unit: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    totals: Literal["skip", "keep"] | None = None,
    on_invalid: Literal["error", "skip"] = "error",
) -> Fit:
    """Fit the times in a column of a CSV or Parquet file. Bare numbers are in `unit`."""
    options = {"decimal": decimal, "encoding": encoding, "totals": totals}
    try:
        times = read_times(Path(path), column, unit, on_invalid == "skip", **options)
    except ValueError as error:
        raise FitError(str(error)) from None
    if len(times) < 2:
        raise FitError(f"{path}: a fit needs 2 times or more; column '{column}' has {len(times)}")
    return fit_times(times, re.sub(r"\W+", "_", column.lower()).strip("_"))


def fit_times(seconds: Iterable[float], name: str = "service") -> Fit:
    """Rank the families on some times. `name` begins the line to paste."""
    times = np.sort(np.fromiter(seconds, float))
    if len(times) < 2 or not 0 <= times[0] <= times[-1] < 1e15:
        raise FitError("a fit needs 2 times or more, each from 0 to 1e15 seconds")
    count, mean, std = len(times), float(times.mean()), float(times.std(ddof=1))
    ranking: list[Candidate] = []
    histogram: list[Bin] = []
    if std <= mean * 1e-6:
        best = _candidate("constant", {"value": mean}, 9)
    else:
        digits = 4 + max(0, int(math.log10(mean / std)))
        values, counts = np.unique(times, return_counts=True)
        ranking, histogram = _rank(times, values, counts, digits)
        best = ranking[0]
        # With estimated parameters, chance alone gives this distance under once in 100 files.
        far = (best.distance or 0) > max(0.02, 1.5 / math.sqrt(count))
        # A queue's load follows the mean, so a family that misses it is of no use.
        biased = abs(best.mean - mean) > max(0.01 * mean, 2 * std / math.sqrt(count))
        if count < _FEW:
            logger.warning("%d times are too few to tell the families apart.", count)
        elif far or biased or len(values) < 5:
            logger.warning("No family fits well, so the line draws from the measured times.")
            best = _empirical(times, values, counts, digits)
    name = name if name[:1].isalpha() and name not in ("true", "false", "null") else "service"
    line = f"{name}: {best.text}"
    return Fit(count, mean, std, float(times[0]), float(times[-1]), best, line, ranking, histogram)


def _rank(times: Any, values: Any, counts: Any, digits: int) -> tuple[list[Candidate], list[Bin]]:
    try:
        from desflow.study.fit_families import estimates
    except ImportError:
        raise FitError("fitting needs scipy; install desflow-core's `study` extra") from None

    # Repeats show that the times were rounded, and each then stands for a range.
    step = float(np.diff(values).min())
    half = step / 2 if len(values) < len(times) else 0.0
    positive = values if values[0] else np.r_[step / 4, values[1:]]
    shares = np.r_[0, counts.cumsum()] / len(times)
    scored = []
    with np.errstate(all="ignore"):
        for dist, parameters, curve in estimates(positive.repeat(counts), step):
            bic = len(parameters) * math.log(len(times)) - 2 * (curve.logpdf(positive) @ counts)
            gaps = curve.cdf(values - half) - shares[:-1], curve.cdf(values + half) - shares[1:]
            if np.isfinite([bic, curve.var()]).all():
                found = _candidate(dist, parameters, digits)
                scored.append((float(bic), float(np.abs(gaps).max()), found, curve))
        scored.sort(key=lambda each: each[0])
        least, *_, curve = scored[0]
        ranking = [replace(each, bic=bic - least, distance=gap) for bic, gap, each, _ in scored]
        return ranking, _histogram(times, curve, 2 * half)


def _histogram(times: Any, curve: Any, step: float) -> list[Bin]:
    """Bins of a round width. The last takes in the far tail."""
    top = np.quantile(times, 0.99, method="higher")
    rough = ((top - times[0]) or np.ptp(times)) / min(16, 2 + math.isqrt(len(times)))
    unit = max(step, 10 ** math.floor(math.log10(rough)))
    width = math.ceil(rough / unit) * unit
    edges = width * np.arange(times[0] // width, top // width + 2)
    inner = edges[1:-1] - step / 2
    measured = np.diff(np.r_[0, times.searchsorted(inner), len(times)])
    expected = np.diff(np.r_[0, curve.cdf(inner), 1]) * len(times)
    edges[-1] = max(edges[-1], times[-1])
    columns = (edges[:-1], edges[1:], measured, expected)
    return [Bin(*row) for row in zip(*(each.tolist() for each in columns), strict=True)]


def _empirical(times: Any, values: Any, counts: Any, digits: int) -> Candidate:
    """Many values are replaced by the means of groups, which keeps the overall mean."""
    if len(values) > _MOST_VALUES:
        shares = np.r_[np.arange(40) / 40, 0.985, 0.992, 0.996, 0.999]
        starts = np.unique((shares * len(times)).astype(int))
        counts = np.diff(np.r_[starts, len(times)])
        values = np.add.reduceat(times, starts) / counts
    return _candidate("empirical", {"values": values.tolist(), "weights": counts.tolist()}, digits)


def _candidate(dist: str, parameters: dict[str, Any], digits: int) -> Candidate:
    def rounded(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(rounded, value))
        return value if isinstance(value, int) else float(f"{value:.{digits}g}")

    parameters = {key: rounded(value) for key, value in parameters.items()}
    mean, variance = DistributionConfig(dist, **parameters).family.moments()
    return Candidate(dist, parameters, mean, math.sqrt(max(variance, 0)))


def _written(key: str, value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_written('', each) for each in value)}]"
    if key == "rate":
        return f"1/{_written('mean', float(f'{1 / value:.4g}'))}"
    text = np.format_float_positional(value, trim="-")
    return text if key in ("", "shape") or value < 0 else f"{text} s"
