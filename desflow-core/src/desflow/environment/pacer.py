"""How simulation time is tied to the wall clock."""

import logging
import time
from collections.abc import Callable
from datetime import datetime
from math import inf, nextafter

from desflow.connectors.state import Anchor
from desflow.core.clock import Clock
from desflow.core.kernel import Kernel
from desflow.plugins.errors import SimulationError

logger = logging.getLogger("desflow")

_PRESENT = 60
"""An instant within this many seconds of a run's creation is the present."""


class Pacer:
    """It keeps its anchor where SimPy does: `env_start` stands at `real_start`."""

    def __init__(self, env: Kernel, clock: Clock, created: datetime, catch_up: bool) -> None:
        self._env, self._clock, self._created, self._catch_up = env, clock, created, catch_up
        self.go_live = inf if clock.go_live is None else clock.seconds_to(clock.go_live)
        """The simulation time of the switch to real time, or infinity once it is made."""
        self.followers: list[Callable[[Anchor], object]] = []
        self._owed = 0.0

    def start(self, anchor: Anchor | None) -> None:
        """Begin to keep time; from where an earlier process left off, if there is an anchor."""
        env = self._env
        if anchor is not None:
            self.go_live = inf if anchor.time >= self.go_live else self.go_live
            self._set(anchor)
        elif self.go_live <= env.now:
            logger.warning("go_live_at is not after the start, so the whole run is paced.")
            self.go_live, factor = inf, 1.0
            self.tie(env.now, factor, self._starting_now())
        elif env.factor:
            self.tie(env.now, env.factor, self._starting_now() if env.factor == 1 else None)

    def switch(self) -> None:
        """Go live. If that is the present, first make up the time that the history took."""
        assert self._clock.go_live is not None
        instant = self._clock.go_live.timestamp()
        present = self._catch_up and abs(instant - self._created.timestamp()) <= _PRESENT
        at, self.go_live = self.go_live, inf
        self.tie(at, 1.0, instant if present else None)

    def tie(self, at: float, factor: float, wall: float | None = None) -> None:
        """From here on, simulation time `at` stands at `wall` (now by default)."""
        anchor = Anchor(at, time.time() if wall is None else wall, factor)
        self._set(anchor)
        for follower in self.followers:
            follower(anchor)

    def due(self) -> float:
        """The simulation time that the wall clock has reached."""
        env = self._env
        if not env.factor:
            return inf
        return env.env_start + (time.monotonic() - env.real_start) / env.factor

    def horizon(self) -> float:
        """Events before this time may run now."""
        return min(nextafter(self.due(), inf), self.go_live)

    def lateness(self, at: float) -> float:
        """The wall seconds since simulation time `at` was due; negative if it is yet to come."""
        return (self.due() - at) * self._env.factor if self._env.factor else 0.0

    def enforce(self, at: float) -> None:
        """Fail a strict run that is late, unless it is making up time that it began by owing."""
        late = self.lateness(at)
        if late > self._owed + self._env.factor:
            raise SimulationError(f"Simulation too slow for real time ({late:.3f}s).")
        self._owed = max(0.0, min(self._owed, late))

    def _starting_now(self) -> float | None:
        """The start, if it is the moment of creation: timestamps then match the wall clock."""
        start, created = self._clock.local(self._env.now), self._created.timestamp()
        if self._catch_up and abs(start.year - self._created.year) <= 1:
            return start.timestamp() if abs(start.timestamp() - created) < 0.5 else None
        return None

    def _set(self, anchor: Anchor) -> None:
        env = self._env
        env.set_factor(anchor.factor)
        env.env_start, env.real_start = anchor.time, time.monotonic() + anchor.wall - time.time()
        self._owed = max(0.0, self.lateness(env.now))
