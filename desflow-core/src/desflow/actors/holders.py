"""Stores, containers and resources, SimPy's and the kernel's alike, and copies of them."""

from collections.abc import Callable
from math import inf
from typing import Any

import simpy
from simpy.resources.base import BaseResource

from desflow.actors.monitored import Monitored
from desflow.core.container import Container
from desflow.core.resource import Resource
from desflow.core.store import Store

HOLDERS = (BaseResource, Store, Container, Resource)


def env_of(holder: Any) -> Any:
    return holder._env if isinstance(holder, BaseResource) else holder.env


def fill_twin(twin: Any, real: Any, env: simpy.Environment, copy: Callable[[Any], Any]) -> None:
    """Make a blank object a holder on `env` with the contents of `real`.

    Its class's own `__init__` is not called, since that may take anything.
    """
    if isinstance(real, Store):
        Store.__init__(twin, env, inf, real.priority, map(copy, real.items), real.name)
        twin.capacity = real.capacity
    elif isinstance(real, Container):
        Container.__init__(twin, env, inf, real.level, real.name)
        twin.capacity = real.capacity
    elif isinstance(real, Resource):
        Resource.__init__(twin, env, real.in_use, real.order, real.preempt, name=real.name)
    elif isinstance(real, simpy.Resource):
        simpy.Resource.__init__(twin, env, real.capacity)  # type: ignore[arg-type]
    else:
        BaseResource.__init__(twin, env, real.capacity)
    if isinstance(twin, Monitored):
        twin.monitor()
    for name in vars(real).keys() - vars(twin).keys():
        setattr(twin, name, copy(getattr(real, name)))
    if isinstance(real, Resource):
        _occupy(twin, list(real._holders or ()) or [None] * real.in_use)
        twin.resize(real.capacity)
        _occupy(twin, list(real.line))
        twin.queue_limit = real.queue_limit
    elif isinstance(real, simpy.Resource):
        _occupy(twin, [*real.users, *real.queue])
    if isinstance(twin, Monitored):
        twin.track.restart()


def _occupy(twin: Any, claimants: list[Any]) -> None:
    """Stand-ins for those who hold or await a real resource. They never give their units back."""
    ranked = isinstance(twin, Resource | simpy.PriorityResource)
    for claimant in claimants:
        rank = getattr(claimant, "priority", 0), getattr(claimant, "preempt", False)
        request = twin.request(*rank) if ranked else twin.request()
        request.proc = _NOBODY
        if isinstance(twin, simpy.PriorityResource):
            request.key = claimant.key


class _Nobody:
    """Who is told when a stand-in is preempted."""

    is_alive = False

    def interrupt(self, cause: object) -> None:
        pass


_NOBODY = _Nobody()
