"""Resources, stores and containers that follow their capacities in the registry."""

import logging
from collections.abc import Iterable
from typing import Any

from desflow.core.container import Container
from desflow.core.resource import Resource
from desflow.core.store import Store

logger = logging.getLogger("desflow")


def capacity_at(env: Any, path: str) -> Any:
    """The capacity in force: `current_cap`, limited to between 0 and `max_cap`."""
    asked, ceiling = (env.registry.get(f"{path}.{key}").value for key in ("current_cap", "max_cap"))
    return max(0, min(asked, ceiling))


def _follow(env: Any, holder: Resource | Store | Container, sim_id: str, name: str) -> None:
    path = f"{sim_id}.{name}"
    asked, ceiling = (env.registry.get(f"{path}.{key}") for key in ("current_cap", "max_cap"))

    def warn(value: float) -> None:
        if value > ceiling.value:
            logger.warning(
                "'%s' was asked for %s, but its max_cap is %s.", path, value, ceiling.value
            )

    asked.followers.append(warn)
    for parameter in (asked, ceiling):
        parameter.followers.append(lambda _: holder.resize(capacity_at(env, path)))
    if hasattr(env, "stats"):
        env.stats.parts[name] = holder


class DynamicResource(Resource):
    def __init__(
        self,
        env: Any,
        sim_id: str,
        resource_id: str,
        queue: str = "fifo",
        preempt: bool = False,
        queue_limit: int | None = None,
    ) -> None:
        name = f"resources.{resource_id}"
        capacity = capacity_at(env, f"{sim_id}.{name}")
        super().__init__(env, capacity, queue, preempt, queue_limit, resource_id)
        _follow(env, self, sim_id, name)


class DynamicStore(Store):
    def __init__(
        self,
        env: Any,
        sim_id: str,
        store_id: str,
        priority: bool = False,
        items: Iterable[Any] | None = None,
    ) -> None:
        name = f"stores.{store_id}"
        super().__init__(env, capacity_at(env, f"{sim_id}.{name}"), priority, items, store_id)
        _follow(env, self, sim_id, name)


class DynamicContainer(Container):
    def __init__(self, env: Any, sim_id: str, container_id: str, init: float | None = None) -> None:
        name = f"containers.{container_id}"
        level = env.registry.get(f"{sim_id}.{name}.level")
        start = level.value if init is None else float(init)
        super().__init__(env, float(capacity_at(env, f"{sim_id}.{name}")), start, container_id)
        _follow(env, self, sim_id, name)
        level.show(start)
        level.followers.append(self.set_level)
        self.followers.append(level.show)
