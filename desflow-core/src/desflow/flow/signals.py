"""Signals and conditions: what a wait or a `stop` can listen for."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf, nextafter
from typing import Any

import simpy

from desflow.core.rehearsal import require_real
from desflow.model.expressions import WORLD, Expression
from desflow.model.problems import Location
from desflow.plugins.errors import Failure, SimulationError
lazy from desflow.flow.flow import Flow

Listener = Callable[[bool, Any], None]
"""Called once, with whether it went well and the value or the reason."""
Undo = Callable[[], object]


class SignalFailed(Failure):
    """Raised in a process that waits for a signal, if that fires as failed."""


class Signal:
    """A firing wakes everything that waits at that moment, and is not kept for later waiters."""

    def __init__(self, env: simpy.Environment, name: str) -> None:
        self.env, self.name = env, name
        self.count = 0
        self.ok: bool | None = None
        self.value: Any = None
        self._listeners: dict[Listener, None] = {}

    def fire(self, value: Any = None) -> None:
        self._tell(True, value)

    def fail(self, reason: str) -> None:
        self._tell(False, reason)

    def wait(self) -> simpy.Event:
        """An event for the next firing."""
        event = self.env.event()

        def trigger(ok: bool, value: Any) -> None:
            _ = event.succeed(value) if ok else event.fail(SignalFailed(value))

        self.listen(trigger)
        return event

    def listen(self, listener: Listener) -> Undo:
        self._listeners[listener] = None
        return partial(self._listeners.pop, listener, None)

    def _tell(self, ok: bool, value: Any) -> None:
        require_real(self.env, "fire a signal")
        self.count, self.ok, self.value = self.count + 1, ok, value if ok else None
        listeners, self._listeners = self._listeners, {}
        for listener in list(listeners):
            if listener in listeners:  # which an earlier one may have undone
                listener(ok, value)


class Condition:
    """One expression of the model, and everything that waits for it to hold.

    Waiters are tested again only when something that it reads has changed, and it is tested once
    for them all if it reads nothing of theirs.
    """

    def __init__(self, flow: Flow, expression: Expression, at: Location) -> None:
        self._env, self._holds = flow.env, flow.compile(expression, at)
        self._read = flow.compile(expression, at, source=f"[{', '.join(expression.readings)}]")
        self._moments = [flow.compile(expression, at, source=each) for each in expression.moments]
        self._common = expression.uses <= WORLD
        changeable = flow.runs_python or (flow.has_child_flows and flow.sets_attributes)
        self._drifts = expression.drifts or (changeable and not self._common)
        self._last: Any = None
        self._waiting: dict[Listener, Any] = {}
        self._timers: dict[Listener | None, tuple[float, int]] = {}
        """A waiter's own, or under None the one for them all."""

    def listen(self, job: Any, listener: Listener) -> Undo:
        now = self._env.now
        self._waiting[listener] = job
        self._env.watchers[self._watch] = None
        if self._read(None, now) != self._last:
            self._last = None
        self._test(listener, now)
        return partial(self._forget, listener)

    def _watch(self, now: float) -> None:
        if not self._drifts:
            last, self._last = self._last, self._read(None, now)
            if last == self._last:
                return
        self._test_all(now)

    def _test_all(self, now: float) -> None:
        if self._common and not self._holds(None, now):
            if self._moments:
                self._set_timer(None, self._next_moment(None, now))
            return
        for listener in list(self._waiting):
            if listener in self._waiting:
                self._test(listener, now)

    def _test(self, listener: Listener, now: float) -> None:
        job = self._waiting[listener]
        if self._holds(job, now):
            self._forget(listener)
            listener(True, True)
        elif self._moments:
            self._set_timer(None if self._common else listener, self._next_moment(job, now))

    def _next_moment(self, job: Any, now: float) -> float:
        """When a comparison with `t` may next change: at its value, or just after."""
        times = [inf]
        for moment in self._moments:
            with suppress(SimulationError, TypeError):  # an `and` may be guarding it
                value = moment(job, now)
                after = max(value + 1e-9, nextafter(value, inf))
                times += [time for time in (value, after) if time > now]
        return float(min(times))

    def _set_timer(self, listener: Listener | None, time: float) -> None:
        set_for, timer = self._timers.get(listener, (inf, 0))
        if time != set_for:
            if self._timers.pop(listener, None):
                self._env.cancel(timer)
            if time < inf:
                self._timers[listener] = time, self._env.at(time, self._ring, listener)

    def _ring(self, listener: Listener | None, now: float) -> None:
        del self._timers[listener]
        if listener is None:
            self._test_all(now)
        else:
            self._test(listener, now)

    def _forget(self, listener: Listener) -> None:
        self._waiting.pop(listener, None)
        self._set_timer(listener, inf)
        if not self._waiting:
            self._env.watchers.pop(self._watch, None)
            self._set_timer(None, inf)
