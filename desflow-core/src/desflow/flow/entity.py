"""An entity as Python code sees it."""

from dataclasses import dataclass, field
from typing import Any

from desflow.plugins.errors import Failure


@dataclass
class Entity:
    key: str
    arrival: str
    """The arrival, or the task, that made it."""
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass
class Upstream:
    """What the task before handed on."""

    task_id: int | None
    key: str
    attributes: dict[str, Any]
    payload: Any


class TaskFailed(Failure):
    """Raised in a process that waits for a task, if the task fails and has no `on_fail`."""
