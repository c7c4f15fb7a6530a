"""Running a process on a scratch clock, while the real environment stands still."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from math import inf
from typing import Any

import simpy

from desflow.actors.stage import ENTERED
from desflow.core.kernel import current
from desflow.core.rehearsal import TRIAL, RehearsalError, Trial, require_real
from desflow.core.sampler import preserving_streams

Steps = Generator[simpy.Event, Any, Any]

MOST_STEPS = 1_000_000

_BORROWED = ("now", "timeout", "all_of", "any_of")
_SILENCED = ("publish_event", "publish_telemetry", "publish_label")
_REFUSED = {
    "active_process": "use a store, container, resource or process of the run",
    **dict.fromkeys(("process", "schedule", "at"), "start or trigger anything in the run"),
    **dict.fromkeys(("run", "step"), "move the run's clock"),
}


class Scratch(simpy.Environment):
    """The clock of a clone."""

    def __init__(self, origin: simpy.Environment) -> None:
        super().__init__(origin.now)
        self.origins: tuple[simpy.Environment, ...] = (origin, *getattr(origin, "origins", ()))
        self.started: list[tuple[simpy.Process, Steps]] = []

    def process(self, steps: Steps) -> simpy.Process:
        process = simpy.Process(self, steps)
        self.started.append((process, steps))
        return process

    def play(self, steps: Steps, describe: Callable[[Any], str]) -> None:
        """Run a process to its end. `describe` names a holder."""
        process = self.process(steps)
        try:
            for _ in range(MOST_STEPS):
                if process.processed:
                    return
                if self.peek() == inf:
                    break
                self.step()
            verdict = (
                "would wait for ever"
                if self.peek() == inf
                else f"has not ended after {MOST_STEPS:,} steps, and waits"
            )
            raise RehearsalError(
                f"the rehearsal of {process.name} {verdict} for"
                f" {_awaited(process.target, describe)}. Only the processes that it starts run"
                " in a rehearsal"
            )
        finally:
            self._end_processes()

    def _end_processes(self) -> None:
        """Their `finally` blocks must run now, while what is real is out of reach."""
        for process, steps in self.started:
            if process.is_alive:
                if callbacks := process.target.callbacks:
                    callbacks[:] = [c for c in callbacks if getattr(c, "__self__", 0) != process]
                with suppress(RuntimeError):
                    steps.close()
        self.started.clear()


def _awaited(event: Any, describe: Callable[[Any], str], depth: int = 0) -> str:
    if depth > 20:
        return "itself"
    if isinstance(event, simpy.Process):
        return f"{event.name}, which waits for {_awaited(event.target, describe, depth + 1)}"
    if isinstance(event, simpy.events.Condition):
        waiting = [each for each in event._events if not each.processed]
        return ", and ".join(_awaited(each, describe, depth + 1) for each in waiting)
    if (holder := getattr(event, "resource", None)) is None:
        return "a timeout" if isinstance(event, simpy.Timeout) else "an event that nothing triggers"
    if hasattr(holder, "request"):
        return f"a unit of {describe(holder)}"
    return f"{'room in' if event in holder.put_queue else 'something from'} {describe(holder)}"


@contextmanager
def rehearsing(scratch: Scratch, copy: Callable[[Any], Any]) -> Iterator[Callable[[Any], Any]]:
    """Inside, new actors belong to `scratch`, and the real environment and streams stay as is."""
    outer = TRIAL.get()
    frozen = outer.real if outer else ()
    real = {*frozen, *scratch.origins, *([outer.scratch] if outer else ())}
    kinds: list[tuple[Any, Any]] = [(env, type(env)) for env in real if env not in frozen]

    def clone_of(actor: Any) -> Any:
        return copy(outer.clone_of(actor) if outer and actor.env in frozen else actor)

    trial = Trial(scratch, tuple(real), abs(hash(scratch.now)), clone_of)
    tokens = TRIAL.set(trial), ENTERED.set((scratch, current()))
    try:
        for env, kind in kinds:
            env.__class__ = _stand_in(kind)
        with preserving_streams():
            yield clone_of
    finally:
        for env, kind in kinds:
            env.__class__ = kind
        TRIAL.reset(tokens[0])
        ENTERED.reset(tokens[1])


@cache
def _stand_in(kind: type) -> Any:
    """The class of an environment while one of its actors rehearses.

    A process usually has the real environment at hand, so that tells the scratch time, publishes
    nothing and schedules nothing. Changing its class costs an ordinary run nothing.
    """

    def diverted(name: str) -> property:
        def read(env: Any) -> Any:
            if (trial := TRIAL.get()) is None:  # on another thread
                return vars(env).get(name) or getattr(super(stand_in, env), name)
            if name in _REFUSED:
                require_real(env, _REFUSED[name])
            return _ignore if name in _SILENCED else getattr(trial.scratch, name)

        return property(read)

    names = [name for name in (*_BORROWED, *_SILENCED, *_REFUSED) if hasattr(kind, name)]
    stand_in: Any = type(
        kind.__name__, (kind,), {"__slots__": ()} | {n: diverted(n) for n in names}
    )
    return stand_in


def _ignore(*args: object, **kwargs: object) -> None:
    pass
