"""Estimating each built-in family's parameters from positive times that are not all equal."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats

Times = NDArray[np.float64]
Estimate = tuple[str, dict[str, float], Any]
"""A family's name, its parameters as a blueprint gives them, and scipy's distribution."""

_MOST_SEARCHED = 2000


def estimates(times: Times, step: float) -> Iterator[Estimate]:
    """`times` are sorted, and were measured to the nearest `step`."""
    mean, std = float(times.mean()), float(times.std())
    yield "exponential", {"rate": 1 / mean}, stats.expon(scale=mean)

    logs = np.log(times)
    lognormal = stats.lognorm(logs.std(), scale=math.exp(logs.mean()))
    yield "lognormal", {"mean": lognormal.mean(), "std": lognormal.std()}, lognormal

    # A search reads the data many times, and evenly spaced quantiles stand in for a long file.
    count = min(len(times), _MOST_SEARCHED)
    some = times[((np.arange(count) + 0.5) * len(times) / count).astype(int)]
    if std > mean / 1000:  # with less spread, the shapes of these two overflow
        shape, _, scale = stats.gamma.fit(times, floc=0)
        yield "gamma", {"shape": shape, "scale": scale}, stats.gamma(shape, scale=scale)
        shape, _, scale = stats.weibull_min.fit(some / mean, 1.28 / logs.std(), floc=0, scale=1)
        scale *= mean
        yield "weibull", {"shape": shape, "scale": scale}, stats.weibull_min(shape, scale=scale)

    if mean > 3 * std:  # so that next to no draw is below 0
        yield "normal", {"mean": mean, "std": std}, stats.norm(mean, std)
    elif std < 0.97 * mean:  # beyond which it is the exponential
        yield _truncated_normal(mean, std)

    margin = max(step / 2, (times[-1] - times[0]) / (len(times) - 1))
    low, high = max(0.0, times[0] - margin), times[-1] + margin
    yield "uniform", {"low": low, "high": high}, stats.uniform(low, high - low)
    yield _triangular(some, low, high)


def _truncated_normal(mean: float, std: float) -> Estimate:
    """The likeliest one has the mean and the spread of the data."""

    def above(cut: float) -> tuple[float, float]:
        hazard = stats.norm.pdf(cut) / stats.norm.sf(cut)
        return hazard - cut, math.sqrt(1 + cut * hazard - hazard**2)

    cut = optimize.brentq(lambda cut: above(cut)[1] / above(cut)[0] - std / mean, -4, 8)
    scale = mean / above(cut)[0]
    curve = stats.truncnorm(cut, math.inf, -cut * scale, scale)
    return "truncated_normal", {"mean": -cut * scale, "std": scale}, curve


def _triangular(times: Times, low: float, high: float) -> Estimate:
    """The likeliest one that spans at least `low` to `high`."""
    width = high - low
    shares = (times - low) / width

    def misfit(guess: Times) -> float:
        left, _, right = guess
        return float(-np.log(np.interp(shares, guess, [0, 2 / (right - left), 0])).sum())

    start = [max(-0.02, -low / width), np.clip(3 * shares.mean() - 1, 0.05, 0.95), 1.02]
    bounds = [(-low / width, 0), (0, 1), (1, None)]
    found = optimize.minimize(misfit, start, method="Nelder-Mead", bounds=bounds).x
    low, mode, high = np.maximum(0, low + found * width)
    curve = stats.triang((mode - low) / (high - low), low, high - low)
    return "triangular", {"low": low, "mode": mode, "high": high}, curve
