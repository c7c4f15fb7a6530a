"""The states that an actor's class declares."""

import weakref
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, Self, get_args, overload

import simpy

from desflow.actors.history import SCALARS, Track
from desflow.actors.holders import HOLDERS, env_of
from desflow.actors.monitored import Monitored
from desflow.actors.stage import ActorError
from desflow.core.rehearsal import TRIAL
from desflow.plugins.units import to_number
lazy from desflow.actors.actor import Actor

MISSING: Any = sentinel("MISSING")


class State[T]:
    """A value that each actor has. Without a default, it must be given when the actor is made.

    A `recording` state keeps and publishes its changes. A `live` one has a registry path.
    """

    def __init__(
        self,
        *,
        default: T = MISSING,
        default_factory: Callable[[], T] | None = None,
        frozen: bool = False,
        valid_types: type | tuple[type, ...] | None = None,
        recording: bool = False,
        live: bool = False,
    ) -> None:
        if default is not MISSING and default_factory is not None:
            raise ActorError("a state takes `default` or `default_factory`, not both")
        if frozen and live:
            raise ActorError("a frozen state cannot be live")
        self.default, self.default_factory = default, default_factory
        self.frozen, self.valid_types = frozen, valid_types
        self.recording, self.live = recording, live
        self.required = default is MISSING and default_factory is None

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, actor: None, owner: type) -> Self: ...
    @overload
    def __get__(self, actor: Actor, owner: type) -> T: ...
    def __get__(self, actor: Any, owner: type) -> Any:
        if actor is None:
            return self
        if (trial := TRIAL.get()) and actor.env in trial.real:
            actor = trial.clone_of(actor)
        try:
            return actor.__dict__[self.name]
        except KeyError:
            return actor._copy_state(self.name)

    def __set__(self, actor: Actor, value: T) -> None:
        name = self.name
        if self.frozen:
            raise ActorError(f"{actor.name}.{name} is frozen, so it cannot be set again")
        if (trial := TRIAL.get()) and actor.env in trial.real:
            actor = trial.clone_of(actor)
        if self.valid_types is not None:
            self._check(actor.name, value)
        if self.recording:
            (actor._tracks.get(name) or self.track(actor)).add(value)
        actor.__dict__[name] = value
        if self.live and name in actor._parameters:
            parameter = actor._parameters[name]
            if type(value) not in SCALARS or value != parameter.value:
                parameter.show(value)

    def initial(self, actor: Actor, given: Any) -> Any:
        """The checked value that a new actor starts with."""
        if given is MISSING and self.default_factory is not None:
            given = self.default_factory()
        elif given is MISSING:
            given = self.default if type(self.default) in SCALARS else deepcopy(self.default)
        return given if self.valid_types is None else self._check(actor.name, given)

    def track(self, actor: Actor) -> Track:
        """An actor's history of this state, which begins with the value that it was made with."""
        if self.name not in actor._tracks:
            track = actor._tracks[self.name] = Track(actor._stage)
            track.publish_as(actor.name, self.name)
            track.add(getattr(actor, self.name))
        return actor._tracks[self.name]

    def register(self, actor: Actor) -> None:
        """Give a new actor's state its registry path, if it has one."""
        if not self.live:
            return
        name, label, owner = self.name, actor.name, weakref.ref(actor)
        parameter = actor._parameters[name] = actor._stage.add_path(
            actor, name, actor.__dict__[name]
        )
        # `State[float](default=0)` holds a whole number, and must not turn 2.5 into 2.
        fractional = get_args(getattr(self, "__orig_class__", None)) == (float,)
        convert = to_number if fractional else parameter.convert
        parameter.convert = lambda value: self._check(label, convert(value))
        parameter.followers.append(lambda value: setattr(owner(), name, value))

    def begin(self, actor: Actor) -> None:
        """Publish what a new actor starts with."""
        if self.recording:
            self.track(actor)

    def _check(self, actor: str, value: Any) -> Any:
        if (valid := self.valid_types) is not None and not isinstance(value, valid):
            kinds = valid if isinstance(valid, tuple) else (valid,)
            names = " or ".join(getattr(kind, "__name__", str(kind)) for kind in kinds)
            raise ActorError(f"{actor}.{self.name} takes {names}, got {value!r:.80}")
        return value


class ResourceState[T](State[T]):
    """A store, container or resource of each actor's own. It cannot be replaced.

    An actor is given a ready-made one, or a dict of `kind` and that class's keyword arguments,
    which are laid over `default` and `default_kwargs`.
    """

    def __init__(
        self,
        *,
        default: type | None = None,
        default_kwargs: Mapping[str, Any] | None = None,
        valid_types: type | tuple[type, ...] | None = None,
    ) -> None:
        super().__init__(frozen=True, valid_types=valid_types)
        self._defaults = {"kind": default, **(default_kwargs or {})}
        self.required = self._defaults["kind"] is None

    def initial(self, actor: Actor, given: Any) -> Any:
        try:
            holder = given if isinstance(given, HOLDERS) else self._build(actor.env, given)
            if env_of(holder) is not actor.env:
                raise ValueError("it was made for another environment")
        except (TypeError, ValueError) as error:
            raise ActorError(f"{actor.name}.{self.name}: {error}") from None
        return self._check(actor.name, holder)

    def _build(self, env: simpy.Environment, given: Any) -> Any:
        if given is not MISSING and not isinstance(given, Mapping):
            raise TypeError(
                "expected a store, container or resource, or a dict with its `kind`,"
                f" got {given!r:.80}"
            )
        options = dict(self._defaults)
        if "items" in options:
            options["items"] = deepcopy(options["items"])
        options.update(() if given is MISSING else given)
        kind = options.pop("kind")
        if not (isinstance(kind, type) and issubclass(kind, HOLDERS)):
            raise TypeError(
                f"`kind` must be the class of a store, container or resource, got {kind!r:.80}"
            )
        if not issubclass(kind, simpy.Store):
            return kind(env, **options)
        items = list(options.pop("items", ()))
        store = kind(env, **options)
        if len(items) > store.capacity:
            raise ValueError(f"{len(items)} items do not fit in a capacity of {store.capacity}")
        store.items += sorted(items) if isinstance(store, simpy.PriorityStore) else items
        return store

    def register(self, actor: Actor) -> None:
        holder, run = actor.__dict__[self.name], actor._stage.run
        if run and isinstance(holder, Monitored) and holder.track.key is None:
            holder.parameter = actor._stage.add_path(
                actor, self.name, holder.capacity, holder.checked_capacity
            )
            holder.parameter.followers.append(holder.resize)
            run.stats.parts[f"actors.{actor.name}.{self.name}"] = holder  # type: ignore[assignment]

    def begin(self, actor: Actor) -> None:
        holder = actor.__dict__[self.name]
        if isinstance(holder, Monitored) and holder.track.key is None:
            holder.track.publish_as(actor.name, self.name)
