"""An environment's actors, and how a new actor finds its environment."""

import gc
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import simpy

from desflow.core.kernel import Kernel, current
from desflow.core.registry import Convert, Parameter
from desflow.environment.realtime import DynamicRealtimeEnvironment
from desflow.plugins.errors import DesflowError

_FIRST_SWEEP, _PATH_LOAD = 20_000, 20


class ActorError(DesflowError, ValueError):
    """An actor or one of its states is used in a way that its declaration does not allow."""


class Stage:
    """The actors of one environment, with their registry paths.

    Actors are held until many have gathered, and those that nothing else refers to are then
    forgotten together. Weak references would leave the moment to the garbage collector, and a
    resumed run would not repeat its paths and statistics.
    """

    def __init__(self, env: simpy.Environment) -> None:
        self.env = env
        self.run = env if isinstance(env, DynamicRealtimeEnvironment) else None
        """The environment again, if it has sinks, a registry and statistics."""
        self.publishes = self.run is not None
        """False once it is clear that nothing reads the records."""
        copy = self.run and self.run.delivery.run.copy
        self.key_prefix = "" if copy is None else f"copy{copy}-"
        self.actors: dict[int, Any] = {}
        self._paths: dict[int, dict[str, str]] = {}
        self._owners: dict[str, int] = {}
        self._load, self._limit = 0, _FIRST_SWEEP

    def admit(self, actor: Any) -> None:
        if self._load >= self._limit:
            self._sweep(list(self.actors))
            self._load = len(self.actors) + _PATH_LOAD * len(self._owners)
            self._limit = max(_FIRST_SWEEP, 2 * self._load)
        self.actors[id(actor)] = actor
        self._load += 1

    def add_path(
        self, actor: Any, state: str, value: Any, convert: Convert | None = None
    ) -> Parameter:
        assert self.run is not None
        name = f"actors.{actor.name}.{state}"
        path = f"{self.run.delivery.run.sim_id or 'sim'}.{name}"
        if name in self._owners:
            self._sweep([self._owners[name]])
        if name in self._owners:
            raise ActorError(
                f"two actors are called {actor.name!r:.80}, so they would share the registry path"
                f" {path}; rename one, or retire() the first"
            )
        self._owners[name] = id(actor)
        self._paths.setdefault(id(actor), {})[name] = path
        self._load += _PATH_LOAD
        return self.run.registry.add(path, value, convert)

    def forget(self, identity: int) -> None:
        self.actors.pop(identity, None)
        for name, path in self._paths.pop(identity, {}).items():
            assert self.run is not None
            del self._owners[name]
            self.run.registry.remove(path)
            self.run.stats.parts.pop(name, None)

    def _sweep(self, suspects: list[int]) -> None:
        references = {identity: weakref.ref(self.actors[identity]) for identity in suspects}
        self.actors.update(dict.fromkeys(suspects))
        if any(reference() is not None for reference in references.values()):
            gc.collect()
        for identity, reference in references.items():
            if (actor := reference()) is None:
                self.forget(identity)
            else:
                self.actors[identity] = actor


def stage_of(env: Any) -> Stage:
    stage: Stage | None = getattr(env, "actor_stage", None)
    if stage is None:
        stage = env.actor_stage = Stage(env)
    return stage


ENTERED: ContextVar[tuple[simpy.Environment | None, Kernel | None]] = ContextVar(
    "entered", default=(None, None)
)
"""The innermost context's environment, and the kernel that was running when it began."""


def current_stage() -> Stage:
    env, outer = ENTERED.get()
    if (running := current()) is not outer:  # a run has begun inside the context
        env = running
    if env is None:
        raise ActorError(
            "an actor needs an environment; make it inside `with EnvironmentContext():`,"
            " or in a process of a SimulationContext"
        )
    return stage_of(env)


@contextmanager
def EnvironmentContext(
    env: simpy.Environment | None = None, *, sim_id: str | None = None, initial_time: float = 0
) -> Iterator[Any]:
    """Actors made in the block belong to `env`, or to a new unpaced environment.

    A new one delivers its records when the block ends. `sim_id` begins the actors' registry paths.
    """
    with ExitStack() as cleanup:
        if env is None:
            env = DynamicRealtimeEnvironment(initial_time, factor=0)
            cleanup.callback(_deliver, env)
        elif not isinstance(env, simpy.Environment):
            raise TypeError(f"expected a SimPy environment, got {env!r:.80}")
        elif initial_time:
            raise ActorError("an environment has its own time, so leave initial_time out")
        if sim_id and isinstance(env, DynamicRealtimeEnvironment):
            env.delivery.run = replace(env.delivery.run, sim_id=sim_id)
        cleanup.callback(ENTERED.reset, ENTERED.set((env, current())))
        yield env


def _deliver(env: DynamicRealtimeEnvironment) -> None:
    """With no connectors there is nothing to close, and the environment may go on running."""
    if env.delivery.routes or env.delivery.sources:
        env.teardown()
