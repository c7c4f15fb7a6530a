"""The built-in distribution families, each declared once."""

import math
import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from desflow.plugins.discovery import Catalogue
from desflow.plugins.family import Family, Rate, Seconds
from desflow.plugins.hooks import hookimpl


def picker(weights: Any) -> Callable[[Any], Any]:
    """Maps uniform draws to the first index whose running share of the weights exceeds each."""
    running = np.cumsum(weights, dtype=float)
    return partial((running / running[-1]).searchsorted, side="right")


class _BuiltIn(Family):
    blocks = True

    def _above_zero(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be above 0, got {getattr(self, name)}")

    def _zero_or_more(self, name: str) -> None:
        if getattr(self, name) < 0:
            raise ValueError(f"{name} must be 0 or more, got {getattr(self, name)}")


class Exponential(_BuiltIn):
    rate: Rate

    def check(self) -> None:
        self._above_zero("rate")

    def draw(self, rng: Generator, size: int) -> Any:
        return rng.exponential(1 / self.rate, size)

    def moments(self) -> tuple[float, float]:
        return 1 / self.rate, 1 / self.rate / self.rate


class Normal(_BuiltIn):
    mean: Seconds
    std: Seconds = 0.0

    def check(self) -> None:
        self._zero_or_more("std")

    def draw(self, rng: Generator, size: int) -> Any:
        return rng.normal(self.mean, self.std, size)

    def moments(self) -> tuple[float, float]:
        return self.mean, self.std * self.std


class Lognormal(Normal):
    """`mean` and `std` are those of the draws themselves, not of their logarithm."""

    def check(self) -> None:
        self._above_zero("mean")
        super().check()

    def draw(self, rng: Generator, size: int) -> Any:
        ratio = self.std / self.mean
        spread = math.log1p(ratio * ratio)
        draws = rng.lognormal(math.log(self.mean) - spread / 2, math.sqrt(spread), size)
        return draws if self.std else np.full(size, self.mean)


class TruncatedNormal(Normal):
    low: Seconds = 0.0

    def check(self) -> None:
        super().check()
        if self.std == 0 and self.mean < self.low:
            raise ValueError(f"with std 0 needs mean >= low, got mean {self.mean}, low {self.low}")
        if self.std and abs(self.low - self.mean) / self.std > 1e100:
            raise ValueError(f"std is too small for the distance to low, got {self.std}")

    def draw(self, rng: Generator, size: int) -> Any:
        if self.std == 0:
            return np.full(size, self.mean)
        cut = (self.low - self.mean) / self.std
        kept: list[float] = []
        while cut < 0.5 and len(kept) < size:
            tried = rng.standard_normal(size - len(kept))
            kept += tried[tried >= cut].tolist()
        # Far into the tail few plain draws are kept, so propose exponentially (Robert, 1995).
        rate = (cut + math.sqrt(cut * cut + 4)) / 2
        while len(kept) < size:
            proposal = cut + rng.exponential(1 / rate)
            if rng.random() <= math.exp(-((proposal - rate) ** 2) / 2):
                kept.append(proposal)
        return self.low + self.std * (np.array(kept) - cut)

    def moments(self) -> tuple[float, float]:
        if self.std == 0:
            return self.mean, 0.0
        cut = (self.low - self.mean) / self.std
        if cut > 30:  # the tail's mass underflows, and it is all but exponential there
            return self.low + self.std / cut, (self.std / cut) ** 2
        hazard = math.sqrt(2 / math.pi) * math.exp(-cut * cut / 2) / math.erfc(cut / math.sqrt(2))
        return self.mean + self.std * hazard, self.std**2 * (1 + cut * hazard - hazard**2)

    def typical(self) -> float:
        return max(self.mean, self.low)


class Constant(_BuiltIn):
    value: Seconds

    def check(self) -> None:
        self._zero_or_more("value")

    def draw(self, rng: Generator, size: int) -> Any:
        return np.full(size, self.value)

    def moments(self) -> tuple[float, float]:
        return self.value, 0.0


class Uniform(_BuiltIn):
    low: Seconds
    high: Seconds

    def check(self) -> None:
        if self.low >= self.high:
            raise ValueError(f"needs low < high, got low {self.low}, high {self.high}")

    def draw(self, rng: Generator, size: int) -> Any:
        return rng.uniform(self.low, self.high, size)

    def moments(self) -> tuple[float, float]:
        return (self.low + self.high) / 2, (self.high - self.low) ** 2 / 12


class Triangular(_BuiltIn):
    low: Seconds
    mode: Seconds
    high: Seconds

    def check(self) -> None:
        got = f"got low {self.low}, mode {self.mode}, high {self.high}"
        if not self.low <= self.mode <= self.high:
            raise ValueError(f"needs low <= mode <= high, {got}")
        if self.low == self.high:
            raise ValueError(f"needs low < high, {got}")

    def draw(self, rng: Generator, size: int) -> Any:
        return rng.triangular(self.low, self.mode, self.high, size)

    def moments(self) -> tuple[float, float]:
        a, b, c = self.low, self.mode, self.high
        return (a + b + c) / 3, (a * a + b * b + c * c - a * b - a * c - b * c) / 18


class Gamma(_BuiltIn):
    shape: float
    scale: Seconds

    def check(self) -> None:
        self._above_zero("shape", "scale")

    def draw(self, rng: Generator, size: int) -> Any:
        return rng.gamma(self.shape, self.scale, size)

    def moments(self) -> tuple[float, float]:
        return self.shape * self.scale, self.shape * self.scale**2


class Weibull(Gamma):
    def draw(self, rng: Generator, size: int) -> Any:
        return self.scale * rng.weibull(self.shape, size)

    def moments(self) -> tuple[float, float]:
        if self.shape < 0.012:  # the gamma function overflows
            return math.inf, math.inf
        first, second = (math.gamma(1 + k / self.shape) for k in (1, 2))
        return self.scale * first, self.scale**2 * (second - first**2)


class Empirical(_BuiltIn):
    """Measured `values`, with or without `weights`; or a histogram of `edges` and `counts`."""

    values: tuple[Seconds, ...] = ()
    weights: tuple[float, ...] = ()
    edges: tuple[Seconds, ...] = ()
    counts: tuple[float, ...] = ()

    def check(self) -> None:
        if bool(self.values) == bool(self.edges or self.counts) or (self.weights and self.edges):
            raise ValueError("needs either values, with optional weights, or edges and counts")
        if self.weights and len(self.weights) != len(self.values):
            raise ValueError(
                f"needs one weight per value, got {len(self.weights)} for {len(self.values)}"
            )
        if not self.values and not 0 < len(self.counts) == len(self.edges) - 1:
            raise ValueError(
                f"needs one count per bin, got {len(self.counts)} for {len(self.edges)} edges"
            )
        if any(left >= right for left, right in pairwise(self.edges)):
            raise ValueError("edges must increase")
        for name, shares in (("weights", self.weights), ("counts", self.counts)):
            if shares and (min(shares) < 0 or not 0 < sum(shares) < math.inf):
                raise ValueError(f"{name} must be 0 or more and add up to more than 0")

    def draw(self, rng: Generator, size: int) -> Any:
        if self.weights:
            return np.array(self.values)[picker(self.weights)(rng.random(size))]
        if self.values:
            return np.array(self.values)[rng.integers(len(self.values), size=size)]
        which, within = rng.random((size, 2)).T
        bins, edges = picker(self.counts)(which), np.array(self.edges)
        return edges[bins] + np.diff(edges)[bins] * within

    def moments(self) -> tuple[float, float]:
        widths = np.diff(self.edges) if self.edges else 0.0
        centres = np.array(self.values or self.edges[:-1]) + widths / 2
        shares = self.weights or self.counts or None
        mean = np.average(centres, weights=shares)
        variance = np.average((centres - mean) ** 2 + widths**2 / 12, weights=shares)
        return float(mean), float(variance)


@hookimpl
def desflow_distributions() -> dict[str, type[Family]]:
    return {
        "exponential": Exponential,
        "normal": Normal,
        "truncated_normal": TruncatedNormal,
        "lognormal": Lognormal,
        "constant": Constant,
        "uniform": Uniform,
        "triangular": Triangular,
        "gamma": Gamma,
        "weibull": Weibull,
        "empirical": Empirical,
    }


DISTRIBUTIONS: Catalogue[type[Family]] = Catalogue("distribution", built_in=sys.modules[__name__])
"""Every family by name: these ten, and those of installed plugins."""
