"""The event loop. This is the one module that touches SimPy's private attributes.

SimPy's heap is the only one. Its entries here are `(time, priority, id, action, subject)`, and
running one calls `action(subject, time)`: a SimPy event is the subject of `_process`, and a task
instance is the subject of its next phase. What an action makes possible at once, such as a waiter
getting a unit, goes on `ready`, which is emptied before the heap is looked at again. So nothing
recurses, and no holder calls out while it is changing.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from heapq import heapify, heappop, heappush
from itertools import repeat
from math import inf
from typing import Any

import simpy
from simpy.core import StopSimulation
from simpy.events import NORMAL, EventPriority, ProcessGenerator, Timeout

Action = Callable[[Any, float], object]

# Within an instant, these come before anything of SimPy's.
HALT, ROSTER, SCENARIO, LIVE = -5, -4, -3, -2

_CANCELLED, _BACKGROUND, _OBSERVER = range(3)
_new = object.__new__


_current: ContextVar[Kernel | None] = ContextVar("kernel", default=None)
current = _current.get
"""The kernel whose model is running on this thread, or None."""


class Kernel(simpy.RealtimeEnvironment):
    """A SimPy environment that runs plain callbacks as well as events."""

    # `now` is in place of SimPy's property, which costs a call for each read.
    __slots__ = ("heap", "ids", "now", "ready")
    now: float

    def __init__(self, initial_time: float = 0, factor: float = 0.0, strict: bool = False) -> None:
        super().__init__(initial_time, factor, strict)
        self.now = initial_time
        self.heap: list[Any] = self._queue
        self.ids = self._eid
        self.ready: deque[tuple[Any, Action]] = deque()
        self.watchers: dict[Callable[[float], None], None] = {}
        """Called whenever the consequences of a step have settled."""
        self.lifelines: list[Callable[[], object]] = []
        """While one of these is true, background timers are worth waiting for."""
        self.halted = False
        self._special: dict[int, int] = {}
        self._cancelled = 0

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def set_factor(self, factor: float) -> None:
        self._factor = factor

    def schedule(
        self, event: simpy.Event, priority: EventPriority = NORMAL, delay: float = 0
    ) -> None:
        heappush(self.heap, (self.now + delay, priority, next(self.ids), _process, event))

    def timeout(self, delay: float = 0, value: Any = None) -> Timeout:
        """SimPy's commonest event, made in one call where its own way takes three."""
        if not delay >= 0:
            raise ValueError(f"Negative delay {delay}")
        event = _new(Timeout)
        event.env, event.callbacks = self, []
        event._value, event._delay, event._ok = value, delay, True
        if delay < inf:  # or it would keep the run going for ever
            heappush(self.heap, (self.now + delay, NORMAL, next(self.ids), _process, event))
        return event

    def process(self, generator: ProcessGenerator) -> simpy.Process:
        """As SimPy's, which a subclass would reach through a slow descriptor."""
        return simpy.Process(self, generator)

    def trigger(self, event: Any, value: Any = None) -> None:
        """`event.succeed(value)`, but as a consequence of this step, which spares the heap."""
        event._ok, event._value = True, value
        self.ready.append((event, _process))

    def at(self, time: float, action: Action, subject: Any = None, priority: int = NORMAL) -> int:
        """Set a timer, and return its id."""
        timer = next(self.ids)
        heappush(self.heap, (time, priority, timer, action, subject))
        return timer

    def in_background(
        self, time: float, action: Action, subject: Any = None, priority: int = NORMAL
    ) -> None:
        """Set a timer that does not keep a finished model running."""
        self._special[self.at(time, action, subject, priority)] = _BACKGROUND

    def observe(self, time: float, action: Action, subject: Any = None) -> None:
        """Set a background timer that only looks, and so makes no condition be tested."""
        self._special[self.at(time, action, subject)] = _OBSERVER

    def cancel(self, timer: int) -> None:
        """Cancel a timer from `at` that has not run."""
        self._special[timer] = _CANCELLED
        self._cancelled += 1
        if self._cancelled > 1024 and self._cancelled > len(self.heap) // 2:
            special = self._special
            self.heap[:] = [entry for entry in self.heap if special.get(entry[2]) != _CANCELLED]
            heapify(self.heap)
            for dead in [timer for timer, state in special.items() if state == _CANCELLED]:
                del special[dead]
            self._cancelled = 0

    def halt(self, time: float | None = None) -> None:
        """End the run at the start of an instant, or once this step's consequences have settled."""
        self.at(self.now if time is None else time, _halt, self, HALT)

    def unhandled(self, error: BaseException) -> None:
        """An event has failed, and no process was waiting for it."""
        raise error

    def has_work(self) -> bool:
        """Whether anything is left to happen, background timers aside."""
        if self.ready or len(self.heap) > len(self._special):
            return True
        return any(lifeline() for lifeline in self.lifelines)

    def peek(self) -> float:
        heap = self.heap
        while heap and self._special.get(heap[0][2]) == _CANCELLED:
            del self._special[heappop(heap)[2]]
            self._cancelled -= 1
        return self.now if self.ready else heap[0][0] if heap else inf

    def advance(self, horizon: float, steps: int, tireless: bool) -> bool:
        """Take up to `steps` steps that are due before `horizon`; return whether it took them all.

        Unless `tireless`, it also stops when only background timers are left.
        """
        heap, ready, special, watchers = self.heap, self.ready, self._special, self.watchers
        now = self.now
        for _ in repeat(None, steps):
            if ready:
                subject, action = ready.popleft()
            elif heap:
                now, _, timer, action, subject = entry = heappop(heap)
                if now >= horizon:
                    heappush(heap, entry)
                    return False
                if special and timer in special:
                    heappush(heap, entry)
                    if not self._run_special(tireless):
                        return False
                    now = self.now
                    continue
                self.now = now
            else:
                return False
            action(subject, now)
            if watchers and not ready:
                self._watch()
        return True

    def _run_special(self, tireless: bool) -> bool:
        if self._special[self.heap[0][2]] != _CANCELLED and not (tireless or self.has_work()):
            return False
        time, _, timer, action, subject = heappop(self.heap)
        state = self._special.pop(timer)
        if state == _CANCELLED:
            self._cancelled -= 1
            return True
        self.now = time
        action(subject, time)
        if state == _BACKGROUND and not self.ready:
            self._watch()
        return True

    def _watch(self) -> None:
        for watcher in list(self.watchers):
            watcher(self.now)

    def next_actor(self) -> str:
        """What is about to run, for a message about a clock that does not move."""
        subject, action = self.ready[0] if self.ready else self.heap[0][:2:-1]
        for step in [action, *(getattr(subject, "callbacks", None) or ()), subject]:
            owner = getattr(step, "__self__", step)
            if isinstance(owner, simpy.Process):
                return f"process '{owner.name}'"
            if label := getattr(owner, "label", None):
                return str(label)
        return "a process"


def _halt(kernel: Kernel, now: float) -> None:
    kernel.halted = True
    raise StopSimulation(None)


def _process(event: Any, now: float) -> None:
    """What SimPy's own `step` does with an event."""
    callbacks, event.callbacks = event.callbacks, None
    try:
        for callback in callbacks:
            callback(event)
    except StopSimulation:
        event.callbacks = callbacks[callbacks.index(callback) + 1 :]
        event.env.schedule(event, -1)
        raise
    if not event._ok and not event.defused:
        event.env.unhandled(event.value)


class _AtOnce:
    """Stands in for `ready` on a plain SimPy environment, where every waiter is an event."""

    def __init__(self, env: simpy.Environment) -> None:
        self._env = env

    def append(self, consequence: tuple[Any, Action]) -> None:
        subject, action = consequence
        action(subject, self._env.now)


def consequences(env: simpy.Environment) -> deque[tuple[Any, Action]] | _AtOnce:
    """Where a holder puts the waiters that it has served."""
    return env.ready if isinstance(env, Kernel) else _AtOnce(env)
