"""Actors: named things whose states are recorded, streamed, steered and rehearsed."""

from desflow.actors.actor import Actor, all_actors
from desflow.actors.monitored import (
    SelfMonitoringContainer,
    SelfMonitoringFilterStore,
    SelfMonitoringResource,
    SelfMonitoringStore,
)
from desflow.actors.stage import ActorError, EnvironmentContext
from desflow.actors.states import ResourceState, State
from desflow.core.rehearsal import RehearsalError

__all__ = [
    "Actor",
    "ActorError",
    "EnvironmentContext",
    "RehearsalError",
    "ResourceState",
    "SelfMonitoringContainer",
    "SelfMonitoringFilterStore",
    "SelfMonitoringResource",
    "SelfMonitoringStore",
    "State",
    "all_actors",
]
