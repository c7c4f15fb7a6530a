"""Actors."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, overload

import simpy

from desflow.actors.cloning import Copier
from desflow.actors.history import SCALARS, Track, rows
from desflow.actors.monitored import Monitored
from desflow.actors.rehearsal import Scratch, Steps, rehearsing
from desflow.actors.stage import ActorError, Stage, current_stage, stage_of
from desflow.actors.states import MISSING, ResourceState, State
from desflow.core.registry import Parameter
from desflow.core.rehearsal import require_real
from desflow.plugins.errors import suggest

_OWN = frozenset({"name", "env", "_stage", "_tracks", "_parameters", "_copier", "_uncopied"})
_COLUMNS = ("sim_ts", "key")


class Actor:
    """A named thing with states, which its class declares and keyword arguments fill in."""

    name: str
    env: simpy.Environment
    _states: ClassVar[dict[str, State[Any]]] = {}
    _linked: ClassVar[list[State[Any]]] = []
    """The states that may have a history or a registry path."""
    _copier: Copier | None = None
    _uncopied: dict[str, Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        members = {name: each for base in cls.__mro__[::-1] for name, each in vars(base).items()}
        cls._states = {name: each for name, each in members.items() if isinstance(each, State)}
        cls._linked = [
            state
            for state in cls._states.values()
            if state.recording or state.live or isinstance(state, ResourceState)
        ]
        for name, state in cls._states.items():
            if name in _OWN or name in _COLUMNS or hasattr(Actor, name):
                raise ActorError(f"a state cannot be called '{name}', as actors use that name")
            if state.name != name:
                raise ActorError(f"'{name}' and '{state.name}' each need a State of their own")

    def __init__(self, *, name: str, **states: Any) -> None:
        if not isinstance(name, str) or not name:
            raise ActorError(f"an actor's name must be text, got {name!r:.80}")
        self._join(name, current_stage())
        if not states.keys() <= self._states.keys():
            raise self._unknown(next(key for key in states if key not in self._states))
        for key, state in self._states.items():
            if state.required and key not in states:
                missing = [k for k, s in self._states.items() if s.required and k not in states]
                raise ActorError(f"{self!r} needs {', '.join(missing)}, having no default")
            self.__dict__[key] = state.initial(self, states.get(key, MISSING))
        self._stage.admit(self)
        try:
            for state in self._linked if self._stage.run else ():
                state.register(self)
            for state in self._linked:
                state.begin(self)
        except ActorError:
            self.retire()
            raise

    def _join(self, name: str, stage: Stage) -> None:
        self.name, self.env, self._stage = name, stage.env, stage
        self._tracks: dict[str, Track] = {}
        self._parameters: dict[str, Parameter] = {}

    def _unknown(self, state: str) -> ActorError:
        return ActorError(f"{self!r} has no state '{state}'; {suggest(state, self._states)}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def is_clone(self) -> bool:
        return isinstance(self.env, Scratch)

    def history(self, *states: str) -> list[dict[str, Any]]:
        """A row for each change: `sim_ts`, `key`, and the value of each of `states` by then.

        By default these are the recording states and the levels of the self-monitoring holders.
        """
        tracks = {}
        for name in states or self._states:
            if name not in self._states:
                raise self._unknown(name)
            state = self._states[name]
            if state.recording:
                tracks[name] = state.track(self)
            elif isinstance(holder := getattr(self, name), Monitored):
                tracks[name] = holder.track
            elif states:
                raise ActorError(
                    f"{self.name}.{name} has no history; declare it with recording=True,"
                    " or give it a self-monitoring kind"
                )
        return rows(self.name, tracks)

    def retire(self) -> None:
        """Leave `all_actors`, the registry and the statistics. The states go on working."""
        require_real(self.env, f"retire {self.name}")
        self._stage.forget(id(self))

    def clone(self) -> Self:
        """A copy with states and holders of its own, on a scratch clock: the clone's `env`."""
        clone: Self = Copier(Scratch(self.env), Actor)(self)
        return clone._complete()

    def rehearse(
        self, process: Callable[..., Steps], *args: Any, **kwargs: Any
    ) -> tuple[Self, float]:
        """Run `process(clone, *args, **kwargs)`, and return the clone and the time it took.

        The arguments are cloned with it. `process` may also be one of this actor's methods.
        """
        if not callable(process):
            raise ActorError(
                f"rehearse takes a generator function and then its arguments, got {process!r:.80}"
            )
        if getattr(process, "__self__", None) is self:
            process = process.__func__  # type: ignore[attr-defined]
        scratch = Scratch(self.env)
        copy, start = Copier(scratch, Actor), scratch.now
        with rehearsing(scratch, copy.aside) as clone_of:
            clone: Self = clone_of(self)._complete()
            steps = process(clone, *map(copy, args), **{k: copy(v) for k, v in kwargs.items()})
            if not hasattr(steps, "throw"):
                raise ActorError("a process must be a generator: use `yield`")
            scratch.play(steps, copy.describe)
        return clone, scratch.now - start

    def _twin(self, copy: Copier) -> Self:
        """A clone that copies a state when it is first read, so one costs little until used."""
        twin: Self = copy.pair(self, object.__new__(type(self)))
        twin._join(self.name, stage_of(copy.env))
        twin._copier, twin._uncopied = copy, {}
        for name, value in vars(self._complete()).items():
            if type(value) in SCALARS:
                twin.__dict__[name] = value
            elif name in self._states:
                twin._uncopied[name] = value
            elif name not in _OWN:
                twin.__dict__[name] = copy(value)
        return twin

    def _copy_state(self, name: str) -> Any:
        if self._copier is None:
            raise AttributeError(f"the state '{name}' is not set until Actor.__init__ has run")
        value = self.__dict__[name] = self._copier.aside(self._uncopied.pop(name))
        return value

    def _complete(self) -> Self:
        if self._copier is not None:
            for name in [name for name in self._uncopied if name not in vars(self)]:
                self._copy_state(name)
        return self


@overload
def all_actors() -> list[Actor]: ...
@overload
def all_actors[A: Actor](kind: type[A]) -> list[A]: ...
def all_actors(kind: type[Any] = Actor) -> list[Any]:
    """The current environment's actors of a class, oldest first. Clones are not among them."""
    return [actor for actor in current_stage().actors.values() if isinstance(actor, kind)]
