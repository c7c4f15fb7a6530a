"""Tasks that Python code starts and waits for."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import simpy

from desflow.environment.realtime import to_instance
from desflow.flow.entity import Entity, TaskFailed, Upstream
from desflow.flow.job import Job, Origin, Status

if TYPE_CHECKING:
    from desflow.flow.flow import Flow


class _Call:
    def __init__(self, origin: Origin, done: simpy.Event) -> None:
        self.name, self._origin, self._done = origin.name, origin, done

    def ended(self, job: Job, now: float, status: Status | None) -> None:
        self._origin.ended(job, now, status)
        if status is not None and status["status"] == "failed":
            self._done.fail(TaskFailed(status["reason"]))
        else:
            self._done.succeed(job.payload if status is None else None)


def run_task(
    flow: "Flow",
    name: str,
    instance: int | None,
    arguments: tuple[Any, Any],
    entity: Entity | None,
    upstream: Upstream | None,
) -> Generator[simpy.Event, Any, Any]:
    """A process that runs a task and those that follow it.

    It gives the last payload, or None if the entity balked, reneged or was abandoned.
    """
    task, now, done = flow.task(name), flow.env.now, flow.env.event()
    origin = flow.origin(entity.arrival if entity else name)
    if entity is None:
        job = origin.enter(origin.next_key(), {}, now)
    else:
        job = origin.enter(str(entity.key), entity.attributes, now)
    job.owner, job.arguments = _Call(origin, done), arguments
    job.payload = upstream and upstream.payload
    task.begin(job, now, None if instance is None else to_instance(instance))
    while True:
        try:
            return (yield done)
        except simpy.Interrupt as interrupt:
            job.task.interrupt(job, interrupt.cause)
