"""Copying an actor, and all that it holds, onto a scratch environment."""

import copy
import random
from collections import deque
from enum import Enum
from types import MethodType
from typing import Any

import numpy as np
import simpy

from desflow.actors.history import SCALARS, attributes_of
from desflow.actors.holders import HOLDERS, fill_twin
from desflow.core.rehearsal import TRIAL
lazy from desflow.actors.actor import Actor

_SELF_CONTAINED = (np.ndarray, np.random.Generator, np.random.RandomState, random.Random)


class Copier:
    """As `deepcopy`, but holders and events move to `env`, and the run's own parts are shared."""

    def __init__(self, env: simpy.Environment, actor_type: type[Actor]) -> None:
        self.env, self._actor_type = env, actor_type
        self._twins: dict[int, Any] = {}
        self._originals: list[Any] = []  # so that no id is used twice

    def __call__(self, value: Any) -> Any:
        if type(value) in SCALARS:
            return value
        if id(value) in self._twins:
            return self._twins[id(value)]
        return self._copy(value)

    def aside(self, value: Any) -> Any:
        """Copy during a rehearsal. It may be a nested one, which would find `env` out of reach."""
        token = TRIAL.set(None)
        try:
            return self(value)
        finally:
            TRIAL.reset(token)

    def pair(self, value: Any, twin: Any) -> Any:
        self._twins[id(value)] = twin
        self._originals.append(value)
        return twin

    def describe(self, holder: Any) -> str:
        """How a message names one of the copied holders."""
        for twin in self._twins.values():
            if isinstance(twin, self._actor_type):
                for name, value in vars(twin).items():
                    if value is holder:
                        return f"{twin.name}.{name}"
        return f"a {type(holder).__name__}"

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, self._actor_type):
            return value._twin(self)
        if isinstance(value, HOLDERS):
            twin = self.pair(value, object.__new__(kind))
            fill_twin(twin, value, self.env, self)
            return twin
        if isinstance(value, tuple | frozenset):
            return self.pair(value, getattr(kind, "_make", kind)(map(self, value)))
        if isinstance(value, dict | list | deque | set):
            return self._refill(self.pair(value, copy.copy(value)), value)
        if isinstance(value, simpy.Environment):
            return self.env
        if isinstance(value, simpy.Event):
            return self._event(self.pair(value, self.env.event()), value)
        if isinstance(value, _SELF_CONTAINED):
            return self.pair(value, copy.deepcopy(value))
        if isinstance(value, MethodType):
            return MethodType(value.__func__, self(value.__self__))
        if isinstance(value, Enum) or _belongs_to_the_run(kind):
            return value
        try:
            twin = self.pair(value, copy.copy(value))
        except TypeError:  # such as a file, a lock or a module
            return value
        for name, item in attributes_of(value).items() if twin is not value else ():
            object.__setattr__(twin, name, self(item))
        return twin

    def _refill(self, twin: Any, value: Any) -> Any:
        twin.clear()
        if isinstance(value, dict):
            for key, item in value.items():
                twin[self(key)] = self(item)
        else:
            (twin.update if isinstance(value, set) else twin.extend)(map(self, value))
        return twin

    def _event(self, twin: simpy.Event, event: simpy.Event) -> simpy.Event:
        if event.processed and event.ok:
            twin.succeed(self(event.value))
        return twin


def _belongs_to_the_run(kind: type) -> bool:
    """A context, a sampler or the like. An entity is data, and is copied."""
    homes = {base.__module__ for base in kind.__mro__} - {"desflow.flow.entity"}
    return any(home.startswith("desflow.") for home in homes)
