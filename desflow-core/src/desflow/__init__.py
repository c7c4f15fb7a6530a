"""Run a SimPy model of a working process, steer it live, and stream what happens in it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from desflow.connectors.console import ConsoleEgress as ConsoleEgress
    from desflow.connectors.jsonl import JsonlEgress as JsonlEgress
    from desflow.connectors.local import LocalIngress as LocalIngress
    from desflow.context.builder import SimulationContext as SimulationContext
    from desflow.context.control import RunControl as RunControl
    from desflow.core.config import BreakdownConfig as BreakdownConfig
    from desflow.core.config import CapacityConfig as CapacityConfig
    from desflow.core.config import ContainerConfig as ContainerConfig
    from desflow.core.config import DistributionConfig as DistributionConfig
    from desflow.core.config import SimParameter as SimParameter
    from desflow.core.registry import SimulationRegistry as SimulationRegistry
    from desflow.core.request import QueueFullError as QueueFullError
    from desflow.core.sampler import Sampler as Sampler
    from desflow.environment.holders import DynamicContainer as DynamicContainer
    from desflow.environment.holders import DynamicResource as DynamicResource
    from desflow.environment.holders import DynamicStore as DynamicStore
    from desflow.environment.realtime import (
        DynamicRealtimeEnvironment as DynamicRealtimeEnvironment,
    )
    from desflow.flow.entity import Entity as Entity
    from desflow.flow.entity import TaskFailed as TaskFailed
    from desflow.flow.entity import Upstream as Upstream
    from desflow.flow.signals import SignalFailed as SignalFailed
    from desflow.model.problems import ModelError as ModelError
    from desflow.plugins import *  # noqa: F403
    from desflow.plugins.errors import SimulationError as SimulationError

# Each name is imported when it is first used, so that a run loads only what it needs.
_HOMES = {
    name: home
    for home, names in {
        "connectors.console": "ConsoleEgress",
        "connectors.jsonl": "JsonlEgress",
        "connectors.local": "LocalIngress",
        "context.builder": "SimulationContext",
        "context.control": "RunControl",
        "core.config": (
            "BreakdownConfig CapacityConfig ContainerConfig DistributionConfig SimParameter"
        ),
        "core.registry": "SimulationRegistry",
        "core.request": "QueueFullError",
        "core.sampler": "Sampler",
        "environment.holders": "DynamicContainer DynamicResource DynamicStore",
        "environment.realtime": "DynamicRealtimeEnvironment",
        "flow.entity": "Entity TaskFailed Upstream",
        "flow.signals": "SignalFailed",
        "model.problems": "ModelError",
        "plugins": (
            "Batch Change ConnectorError DesflowError Duration Family Kind Layout Options Reader"
            " RunInfo Seconds Sink Source flatten hookimpl match_columns"
        ),
        "plugins.errors": "SimulationError",
    }.items()
    for name in names.split()
}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'desflow' has no attribute '{name}'")
        value = globals()[name] = getattr(import_module(f"desflow.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
