"""Run a SimPy model of a working process, steer it live, and stream what happens in it."""

lazy from desflow.connectors.console import ConsoleEgress
lazy from desflow.connectors.jsonl import JsonlEgress
lazy from desflow.connectors.local import LocalIngress
lazy from desflow.context.builder import SimulationContext
lazy from desflow.context.control import RunControl
lazy from desflow.core.config import (
    BreakdownConfig,
    CapacityConfig,
    ContainerConfig,
    DistributionConfig,
    SimParameter,
)
lazy from desflow.core.registry import SimulationRegistry
lazy from desflow.core.request import QueueFullError
lazy from desflow.core.sampler import Sampler
lazy from desflow.environment.holders import DynamicContainer, DynamicResource, DynamicStore
lazy from desflow.environment.realtime import DynamicRealtimeEnvironment
lazy from desflow.flow.entity import Entity, TaskFailed, Upstream
lazy from desflow.flow.signals import SignalFailed
lazy from desflow.model.problems import ModelError
lazy from desflow.plugins import (
    Batch,
    Change,
    ConnectorError,
    DesflowError,
    Duration,
    Family,
    Kind,
    Layout,
    Options,
    Reader,
    RunInfo,
    Seconds,
    Sink,
    Source,
    flatten,
    hookimpl,
    match_columns,
)
lazy from desflow.plugins.errors import SimulationError

__all__ = [
    "Batch",
    "BreakdownConfig",
    "CapacityConfig",
    "Change",
    "ConnectorError",
    "ConsoleEgress",
    "ContainerConfig",
    "DesflowError",
    "DistributionConfig",
    "Duration",
    "DynamicContainer",
    "DynamicRealtimeEnvironment",
    "DynamicResource",
    "DynamicStore",
    "Entity",
    "Family",
    "JsonlEgress",
    "Kind",
    "Layout",
    "LocalIngress",
    "ModelError",
    "Options",
    "QueueFullError",
    "Reader",
    "RunControl",
    "RunInfo",
    "Sampler",
    "Seconds",
    "SignalFailed",
    "SimParameter",
    "SimulationContext",
    "SimulationError",
    "SimulationRegistry",
    "Sink",
    "Source",
    "TaskFailed",
    "Upstream",
    "flatten",
    "hookimpl",
    "match_columns",
]
