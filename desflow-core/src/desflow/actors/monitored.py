"""The kernel's holders, with a history of their level."""

from collections.abc import Iterable
from math import inf
from typing import Any

import simpy

from desflow.actors.history import Track
from desflow.actors.stage import stage_of
from desflow.core.config import to_units
from desflow.core.container import Container
from desflow.core.kernel import Action
from desflow.core.registry import Parameter
from desflow.core.rehearsal import require_real
from desflow.core.resource import Resource
from desflow.core.store import Store
from desflow.model.base import to_capacity


class Monitored:
    """What the self-monitoring kinds share."""

    env: simpy.Environment
    capacity: float
    level: Any
    track: Track
    parameter: Parameter | None = None
    """Its capacity in the registry, once it is an actor's."""

    def monitor(self) -> None:
        """Begin the history."""
        self.track, self.parameter = Track(stage_of(self.env)), None
        self.track.add(self.level)
        if isinstance(self, Store | Container):
            self.followers.append(self.track.add)

    @staticmethod
    def checked_capacity(value: Any) -> float:
        return to_units(to_capacity(value))

    def history(self) -> list[dict[str, Any]]:
        """A row for each change of level: `sim_ts`, `level`, and the `note` of `_record`."""
        return [
            {"sim_ts": float(time), "level": level, "note": note}
            for _, time, level, note in self.track
        ]

    def resize(self, capacity: float) -> None:
        capacity = self.checked_capacity(capacity)
        super().resize(capacity)  # type: ignore[misc]
        if self.parameter is not None:
            self.parameter.show(capacity)

    def _record(self, note: str = "") -> None:
        """Record the level as it is, after a change that was made by hand."""
        require_real(self.env, "add to a history")
        self.track.add(self.level, str(note))
        if isinstance(self, Store | Container):
            self._moved(self.env.now)
            self.serve(self.env.now)


class SelfMonitoringStore(Monitored, Store):
    """Its level is the number of items. `items` are those that it starts with."""

    def __init__(
        self,
        env: simpy.Environment,
        capacity: float = inf,
        items: Iterable[Any] | None = None,
        priority: bool = False,
    ) -> None:
        super().__init__(env, self.checked_capacity(capacity), priority, items)
        self.monitor()

    def _record(self, note: str = "") -> None:
        super()._record(note)
        for item in list(self.items) if self.get_queue else ():
            self._offer(item, self.env.now)
        self.serve(self.env.now)


class SelfMonitoringFilterStore(SelfMonitoringStore):
    """`get(filter)` takes the oldest item that the filter accepts."""


class SelfMonitoringContainer(Monitored, Container):
    checked_capacity = staticmethod(to_capacity)

    def __init__(self, env: simpy.Environment, capacity: float = inf, init: float = 0) -> None:
        super().__init__(env, to_capacity(capacity), init)
        self.monitor()


class SelfMonitoringResource(Monitored, Resource):
    """Its level is the number of requests, those that hold a unit and those that wait."""

    def __init__(self, env: simpy.Environment, capacity: float = 1, **options: Any) -> None:
        """`options` are `queue`, `preempt` and `queue_limit`."""
        super().__init__(env, self.checked_capacity(capacity), **options)
        self.monitor()

    @property
    def level(self) -> int:
        return self.in_use + len(self.line)

    def ask(self, claimant: Any, now: float, then: Action) -> bool:
        waits = super().ask(claimant, now, then)
        self.track.add(self.level)
        return waits

    def give_back(self, claimant: Any, now: float) -> None:
        super().give_back(claimant, now)
        self.track.add(self.level)

    def withdraw(self, claimant: Any, now: float) -> bool:
        waited = super().withdraw(claimant, now)
        self.track.add(self.level)
        return waited

    def _serve(self, now: float) -> None:
        super()._serve(now)
        self.track.add(self.level)
