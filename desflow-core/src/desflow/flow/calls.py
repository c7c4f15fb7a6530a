"""Tasks that Python code starts and waits for."""

from collections.abc import Generator
from typing import Any

import simpy
from simpy.events import URGENT

from desflow.core.rehearsal import TRIAL, require_real
from desflow.environment.realtime import to_instance
from desflow.flow.entity import Entity, TaskFailed, Upstream
from desflow.flow.job import Job, Status, new_job
lazy from desflow.flow.task import Task


class TaskCall(simpy.Process):
    """A task and those that follow it, as a SimPy process.

    Its value is the last payload, or None if the entity balked, reneged or was abandoned. It needs
    no generator, but until it is launched it can stand for one: in `env.process` or `yield from`.
    """

    def __init__(
        self,
        task: Task,
        instance: int | None,
        arguments: tuple[Any, Any],
        entity: Entity | None,
        upstream: Upstream | None,
    ) -> None:
        if instance is not None and (type(instance) is not int or instance < 0):
            instance = to_instance(instance)
        self.env, self.callbacks, self._task = task.flow.env, [], task
        self._source = task.name if entity is None else entity.arrival
        self._given: Any = instance, arguments, entity, upstream

    def launch(self) -> TaskCall:
        if TRIAL.get():
            require_real(self.env, "start a task")
        if self._given is None:
            raise RuntimeError(
                f"this call of the task '{self._task.name}' has been started already"
            )
        env = self._task.flow.env
        env.at(env.now, self._begin, self._given, URGENT)
        self._given = None
        return self

    def _begin(self, given: Any, now: float) -> None:
        instance, arguments, entity, upstream = given
        task = self._task
        self._origin = origin = task.flow.origin(self._source)
        origin.entered += 1
        if entity is None:
            job = new_job(origin.next_key(), self, {}, now)
        else:
            job = new_job(str(entity.key), self, entity.attributes, now)
        self._job, job.arguments = job, arguments
        if upstream is not None:
            job.payload = upstream.payload
        task.begin(job, now, instance)

    def ended(self, job: Job, now: float, status: Status | None) -> None:
        del self._job  # or the two would keep each other alive
        self._origin.ended(job, now, status)
        if status is not None and status["status"] == "failed":
            self.fail(TaskFailed(status["reason"]))
        else:
            self._task.flow.env.trigger(self, job.payload if status is None else None)

    @property
    def name(self) -> str:
        """The arrival or task that the entity came from."""
        return self._source

    def interrupt(self, cause: Any = None) -> None:
        """Interrupt the task instance that the entity is in."""
        if not self.is_alive:
            raise RuntimeError(f"{self} has terminated and cannot be interrupted.")
        self._task.flow.env.at(self.env.now, self._interrupt, cause, URGENT)

    def _interrupt(self, cause: Any, now: float) -> None:
        if job := getattr(self, "_job", None):
            job.task.interrupt(job, cause)

    # What a generator has

    @property
    def __name__(self) -> str:
        return self._task.name

    def __iter__(self) -> Generator[simpy.Event, Any, Any]:
        self.launch()
        while True:
            try:
                return (yield self)
            except simpy.Interrupt as interrupt:
                self._interrupt(interrupt.cause, self.env.now)

    def send(self, value: Any) -> simpy.Event:
        if self._given is not None:
            self._steps = iter(self)
        return self._steps.send(value)

    def throw(self, error: BaseException) -> simpy.Event:
        return self._steps.throw(error)
