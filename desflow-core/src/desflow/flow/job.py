"""An entity on its way through tasks, and the count of those that one origin has made."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from desflow.core.resource import Resource
from desflow.flow.entity import TaskFailed

if TYPE_CHECKING:  # not lazy, because a dataclass looks up the types of its fields
    from desflow.flow.contended import ContendedTask

Status = dict[str, Any]


class Owner(Protocol):
    @property
    def name(self) -> str:
        """The arrival or task that the entity came from."""

    def ended(self, job: Job, now: float, status: Status | None) -> None:
        """The job's flow has ended: on a success, or with this status."""


@dataclass(slots=True, init=False, eq=False, repr=False)
class Job:
    """It is also the task instance that it is in, so a task allocates nothing.

    There is no `__init__`, for speed: each field is set by the phase that first needs it.
    """

    # Set by `new_job`.
    key: str
    owner: Owner
    attrs: dict[str, Any]
    born: float
    payload: Any
    """That of the last task."""
    held: tuple[Resource, ...]
    instance: int
    """-1 before its first task."""

    # Set by every task.
    since: float
    """When it was queued, and then when it started."""
    output: Any
    """This task's payload."""

    # Set by a contended task.
    task: ContendedTask
    previous: int
    """The instance number in the task before."""
    priority: Any
    ranked: bool
    preempt: bool
    ahead: bool
    item: Any
    got: bool
    waited: Any
    awaited: Any
    """What it is waiting in: anything with `withdraw(job, now)`."""
    patience: float | None
    deadline: tuple[float, int] | None
    service: tuple[float, int] | None
    """When its service ends, and the timer."""
    first_wait: tuple[float, float] | None
    """When it started, and its observed wait. None until then."""
    stopped: float | None
    left: float

    arguments: tuple[Any, Any]
    """What Python code passed for the first task's function."""

    def evict(self, resource: Resource, by: Any, since: float) -> None:
        self.task.evicted(self, resource, by, since)

    def __repr__(self) -> str:
        return f"<entity {self.key}>"


def new_job(key: str, owner: Owner, attrs: dict[str, Any], now: float) -> Job:
    job = Job()
    job.key, job.owner, job.attrs = key, owner, attrs
    job.born, job.payload, job.held = now, None, ()
    job.instance = -1
    return job


class Origin:
    """An arrival, or a task that is spawned: it names its entities, and counts them in and out."""

    __slots__ = (
        "_seen",
        "entered",
        "failed",
        "finished",
        "left",
        "made",
        "name",
        "on_end",
        "prefix",
        "strict",
        "uncounted",
    )

    def __init__(self, name: str, prefix: str, strict: bool) -> None:
        self.name, self.prefix, self.strict = name, f"{prefix}{name}-", strict
        self.made = self.entered = self.left = self.finished = self.failed = self.uncounted = 0
        self.on_end: Callable[[Job, float, Status | None], None] | None = None
        """For studies to watch each entity leave."""
        self._seen = False

    def next_key(self) -> str:
        self.made += 1
        return f"{self.prefix}{self.made}"

    def enter(self, key: str, attrs: dict[str, Any], now: float) -> Job:
        self.entered += 1
        return new_job(key, self, attrs, now)

    def ended(self, job: Job, now: float, status: Status | None) -> None:
        self.left += 1
        if status is None:
            self.finished += 1
        elif status["status"] == "failed":
            self.failed += 1
            if self.strict and job.owner is self:
                raise TaskFailed(
                    f"the task '{job.task.name}' failed for {job.key} at {now:.10g} s"
                    f" ({status['reason']}), and on_unhandled_failure is stop"
                )
        if self.on_end is not None:
            self.on_end(job, now, status)

    def reset(self, now: float) -> None:
        self._seen |= bool(self.finished)
        self.uncounted, self.finished, self.failed = self.entered, 0, 0

    def readings(self, now: float, level: int) -> Iterator[tuple[str, Any]]:
        if level >= 2 and self.entered:
            yield "started", self.entered - self.uncounted
            yield "in_system", self.entered - self.left
            if self.finished or self._seen:
                yield "finished", self.finished
            if self.failed:
                yield "failed", self.failed
