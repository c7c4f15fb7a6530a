"""A run's statistics, gathered from the parts that keep them."""

from collections.abc import Iterable
from math import inf
from typing import Any, Protocol

from desflow.core.kernel import Kernel
from desflow.core.tally import Tally

LEVELS = ("none", "minimal", "basic", "typical", "all")


class Measured(Protocol):
    def readings(self, now: float, level: int) -> Iterable[tuple[str, Any]]:
        """Its statistics up to a level, which is an index into LEVELS."""

    def reset(self, now: float) -> None:
        """Start counts and averages again."""


def to_level(name: str) -> int:
    if name not in LEVELS:
        raise ValueError(f"the statistics level must be one of {', '.join(LEVELS)}, got {name!r}")
    return LEVELS.index(name)


class Statistics:
    """Always gathered. `stats:` in a blueprint only sets what is published."""

    def __init__(self, env: Kernel) -> None:
        self._env = env
        self.since = env.now
        """The start, or the end of the warm-up once that has passed."""
        self.parts: dict[str, Measured] = {}
        """By names such as `resources.tills`."""
        self._tallies: list[Tally] = []

    def tally(self) -> Tally:
        """A new tally, which is kept small as the run goes on."""
        self._tallies.append(Tally())
        return self._tallies[-1]

    def fold(self) -> None:
        for tally in self._tallies:
            if len(tally.fresh) > 4096:
                tally.fold()

    def readings(self, level: str = "all") -> dict[str, Any]:
        """Every statistic as it stands, by names such as `tasks.pack.wait_mean`."""
        depth, now = to_level(level), self._env.now
        return {
            f"{prefix}.{name}": None if value == inf else value
            for prefix, part in self.parts.items()
            if depth
            for name, value in part.readings(now, depth)
        }

    def reset(self) -> None:
        self.since = self._env.now
        for part in self.parts.values():
            part.reset(self._env.now)
