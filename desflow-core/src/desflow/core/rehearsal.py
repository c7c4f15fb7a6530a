"""Whether a rehearsal is under way, so that what is real can refuse to be changed by it."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import simpy

from desflow.plugins.errors import SimulationError


class RehearsalError(SimulationError):
    """A rehearsal cannot end, or would change something real."""


@dataclass(slots=True)
class Trial:
    scratch: simpy.Environment
    real: tuple[simpy.Environment, ...]
    """What must stay as it is: the run, and any rehearsals that this one is inside."""
    seed: int
    clone_of: Callable[[Any], Any]
    """Gives the clone that stands for a real actor."""
    generators: dict[Any, Any] = field(default_factory=dict)
    """Its own random streams."""


TRIAL: ContextVar[Trial | None] = ContextVar("trial", default=None)


def require_real(env: simpy.Environment, action: str) -> None:
    """Refuse an action, such as `fire a signal`, that a rehearsal would take on the real `env`."""
    if (trial := TRIAL.get()) and env in trial.real:
        raise RehearsalError(
            f"a rehearsal cannot {action}, because that is real. Use the clone's states and its"
            " `env`, or pass a holder to rehearse(), which clones it too"
        )
