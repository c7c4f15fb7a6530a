"""A resource's unit, as a SimPy process asks for it."""

from typing import Any, Self

import simpy
from simpy.resources.resource import Preempted

from desflow.core.rehearsal import TRIAL, require_real
lazy from desflow.core.resource import Resource


class QueueFullError(RuntimeError):
    """A request found `queue_limit` others waiting."""


class Request(simpy.Event):
    """A SimPy process's claim on a unit. It fails with QueueFullError at a full queue."""

    ahead = False

    def __init__(self, resource: Resource, priority: float, preempt: bool) -> None:
        self.env = env = resource.env
        self.callbacks = []
        self.resource, self.priority, self.preempt = resource, priority, preempt
        self.usage_since: float | None = None
        self._open = True
        self.proc = env.active_process
        if resource.queue_limit is not None and resource.full:
            self._open = False
            self.fail(QueueFullError(f"the queue of '{resource.name}' is full"))
        elif not resource.ask(self, env.now, Request._granted):
            self._granted(env.now)

    def _granted(self, now: float) -> None:
        if self.usage_since is None:
            self.usage_since = now
            self.succeed()

    @property
    def key(self) -> str | None:
        """How records name it when it preempts a task."""
        return self.proc.name if self.proc else None

    def evict(self, resource: Resource, by: Any, since: float) -> None:
        cause: Any = "breakdown"
        if by is not None:
            cause = Preempted(getattr(by, "proc", by), since, resource)  # type: ignore[arg-type]
        # Later, because a process cannot be interrupted while it runs.
        self.env.timeout(0, cause).callbacks.append(self._interrupt)

    def _interrupt(self, notice: simpy.Event) -> None:
        if self._open and self.proc is not None and self.proc.is_alive:
            self.proc.interrupt(notice.value)

    def cancel(self) -> None:
        """Stop waiting. A unit that was granted stays held."""
        if self._open and not self.triggered:
            self.withdraw()

    def withdraw(self) -> None:
        if self._open:
            if TRIAL.get():
                require_real(self.env, "change a holder")
            self._open = False
            now = self.env.now
            if self.usage_since is not None or not self.resource.withdraw(self, now):
                self.resource.give_back(self, now)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not GeneratorExit:  # which means that the run is over
            self.withdraw()
