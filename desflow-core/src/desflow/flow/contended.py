"""A task whose instances can be turned away, give up, fail or be interrupted."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from desflow.core.config import DistributionConfig
from desflow.core.resource import Resource
from desflow.flow import phases
from desflow.flow.job import Job, Status
from desflow.flow.payloads import PayloadError
from desflow.flow.routing import onward
from desflow.flow.task import Task
from desflow.flow.waits import wait_phase
from desflow.model import tasks
from desflow.model.expressions import Expression
from desflow.plugins import Kind
from desflow.plugins.records import capture
lazy from desflow.flow.flow import Flow

logger = logging.getLogger("desflow")


class ContendedTask(Task):
    """It keeps track of what each instance holds and awaits, so that all of it can be undone."""

    def __init__(self, name: str, spec: tasks.Task, flow: Flow) -> None:
        super().__init__(name, spec, flow)
        self.live: dict[Job, None] = {}
        self.revoked: Counter[tuple[Job, Resource]] = Counter()
        """Grants that an interrupt has overtaken, and that are to be ignored when they come."""
        self.resources = tuple(flow.resources[each] for each in spec.resource)
        self.keep = tuple(flow.resources[each] for each in spec.keep)
        self._env, self._status_kind = flow.env, flow.kind(Kind("event", name))
        self._bare = {name: self.status(name) for name in ("balked", "reneged", "resumed")}
        self._bare_kinds = {name: self.kind(name) for name in self._bare}
        self._balks, self._fails = self.expression("balk"), self.expression("fail")
        self._door = self.unit if self.unit and self.unit.queue_limit is not None else None
        self._door = None if spec.wait else self._door
        self._patience = self._allowance()
        self._ways = {"failed": spec.on_fail, "balked": spec.on_balk, "reneged": spec.on_renege}
        self._preempts = spec.preempt
        self._put = phases.put_phase(self, self.finish) if spec.put else self.finish
        self.served = self._served if spec.fail or spec.put else self.finish
        self.unit = None  # the phases below take the units
        self.first = phases.get_phase(self, self.start) if spec.get else self.start
        for resource in reversed(self.resources):
            self.first = phases.take_phase(self, resource, self.first)
        if spec.priority:
            self.first = phases.priority_phase(self, self.first)
        if spec.wait:
            self.first = wait_phase(self, self.first)

    def link(self) -> None:
        self._onward = onward(self, self._end)
        self.onward = self._succeed

    def expression(self, *keys: str, number: bool = False) -> Any:
        """The compiled expression at these keys of the task, or None."""
        found: Any = self.spec
        for key in keys:
            found = getattr(found, key)
        return found and self.flow.compile(found, ("tasks", self.name, *keys), number=number)

    def _allowance(self) -> Callable[[Job, float], float] | None:
        patience = self.spec.patience
        if isinstance(patience, Expression):
            return self.expression("patience", number=True)  # type: ignore[no-any-return]
        if isinstance(patience, DistributionConfig):
            draw = self.flow.times(f"tasks.{self.name}.patience")
            return lambda job, now: draw()
        return None if patience is None else lambda job, now: patience

    # The way through

    def begin(self, job: Job, now: float, instance: int | None = None) -> None:
        if instance is None:
            instance = self.numbered
            self.numbered = instance + 1
        job.previous = job.instance
        job.task, job.instance, job.since = self, instance, now
        job.priority, job.preempt = 0, self._preempts
        job.ranked = job.ahead = job.got = False
        job.item = job.waited = job.awaited = job.deadline = job.service = job.first_wait = None
        job.output = self.payload
        if self._balks is not None and self._balks(job, now):
            self.lose(job, now, self._bare["balked"])
        elif self._door is not None and self._door.full and self._door not in job.held:
            self.lose(job, now, self.status("balked", resource=self._door.name))
        else:
            job.patience = None if self._patience is None else self._patience(job, now)
            self.live[job] = None
            Task.begin(self, job, now, instance)

    def park(self, job: Job, now: float, awaited: Any) -> None:
        """The instance has to wait, and that uses up its patience."""
        job.awaited = awaited
        if job.patience is not None and job.deadline is None:
            time = now + max(job.patience, 0)
            job.deadline = time, self._env.at(time, self._renege, job)

    def start(self, job: Job, now: float) -> None:
        job.awaited, job.ahead = None, False
        if job.deadline is not None:
            job.patience = job.deadline[0] - now
            self._env.cancel(job.deadline[1])
            job.deadline = None
        if len(job.held) > len(self.resources):
            self._give_back(job, now, but=self.resources)
        if job.first_wait is not None:
            self._resume(job, now)
            return
        job.first_wait, job.stopped = (now, now - job.since), None
        try:
            entry = Task.start(self, job, now)
        except PayloadError as error:
            if not self.counts["failed"]:
                logger.warning("The function of %s raised %s", self.label, error)
            self.fail(job, now, str(error))
        else:
            if entry is not None:
                job.service = entry[0], entry[2]

    def _served(self, job: Job, now: float) -> None:
        job.service = None
        if self._fails is not None and self._fails(job, now):
            assert self.spec.fail is not None
            self.fail(job, now, self.spec.fail_reason or self.spec.fail.text)
        else:
            self._put(job, now)

    def _succeed(self, job: Job, now: float) -> None:
        del self.live[job]
        if job.held:
            self._give_back(job, now, self.keep)
        onward = self._onward
        onward(job, now)

    def _end(self, job: Job, now: float, status: Status | None = None) -> None:
        if job.held:
            self._give_back(job, now)
        job.owner.ended(job, now, status)

    def _give_back(self, job: Job, now: float, but: tuple[Resource, ...] = ()) -> None:
        held, job.held = job.held, ()
        for resource in held[::-1]:
            if resource in but:
                job.held = (resource, *job.held)
            else:
                resource.give_back(job, now)

    # The ways out

    def fail(self, job: Job, now: float, reason: str) -> None:
        self.lose(job, now, self.status("failed", reason=reason))

    def _renege(self, job: Job, now: float) -> None:
        job.deadline = None
        job.awaited.withdraw(job, now)
        self.lose(job, now, self._bare["reneged"])

    def lose(self, job: Job, now: float, status: Status) -> None:
        """End an instance without success, and go on to the task for that, if there is one."""
        spec, outcome = self.spec, status["status"]
        if job in self.live:
            del self.live[job]
            self.in_progress -= 1
        if job.deadline is not None:
            self._env.cancel(job.deadline[1])
        self._publish(job, now, status)
        if self.on_loss is not None:
            self.on_loss(job, now, status)
        if job.held:
            self._give_back(job, now, but=self.keep if outcome == "failed" else ())
        if outcome == "failed" and spec.signal:
            self.flow.signals[spec.signal].fail(status["reason"])
        if follower := self._ways.get(outcome, spec.on_interrupt_next):
            job.payload = dict(status)
            self._env.ready.appendleft((job, self.flow.tasks[follower].begin))
        else:
            self._end(job, now, status)

    def _publish(self, job: Job, now: float, status: Status) -> None:
        name = status["status"]
        self.counts[name] += 1
        if self._status_kind is None:
            return
        if status is self._bare.get(name):
            self.log += now, self._bare_kinds[name], job.key, job.instance, None
        else:
            self.log += now, self._status_kind, job.key, job.instance, capture(status)

    # Interrupts. Each waits its turn among the consequences of the step that caused it.

    def interrupt(self, job: Job, cause: Any) -> None:
        self._env.ready.append((job, partial(self._interrupted, job.instance, cause)))

    def _interrupted(self, instance: int, cause: Any, job: Job, now: float) -> None:
        if job in self.live and job.instance == instance:
            if self._stop(job, now):
                self._ask_again(job, now, self.status("interrupted", cause=cause))
            else:
                self.interrupt(job, cause)

    def evicted(self, job: Job, resource: Resource, by: Any, since: float) -> None:
        fields = by and {"resource": resource.name, "preempted_by": by.key, "usage_since": since}
        self._env.ready.append((job, partial(_evicted, resource, fields)))

    def _stop(self, job: Job, now: float) -> bool:
        """Stop what it is doing. Return False if it was just served, and must first move on."""
        if job.service is not None:
            job.left = job.service[0] - now
            self._env.cancel(job.service[1])
            job.service = None
        elif not job.awaited.withdraw(job, now):
            if not isinstance(job.awaited, Resource):
                return False
            self.revoked[job, job.awaited] += 1
            job.awaited.give_back(job, now)
        elif job.first_wait is not None and job.stopped is None:  # it was waiting to put
            job.left = 0.0
        if job.first_wait is not None and job.stopped is None:
            job.stopped = now
        return True

    def _ask_again(
        self, job: Job, now: float, status: Status, retained: tuple[Resource, ...] = ()
    ) -> None:
        if self.spec.on_interrupt == "abandon":
            self.lose(job, now, status)
            return
        self._publish(job, now, status)
        self._give_back(job, now, but=retained)
        self.first(job, now)

    def _resume(self, job: Job, now: float) -> None:
        assert job.first_wait is not None
        assert job.stopped is not None
        (started, wait), pause = job.first_wait, now - job.stopped
        if self.announces and started >= self._env.stats.since:
            self.waits.raise_one(wait, wait + pause)
        job.first_wait, job.stopped = (started, wait + pause), None
        job.since += pause
        self._publish(job, now, self._bare["resumed"])
        time = now + (
            self.draw() if self.draw and self.spec.on_interrupt == "restart" else job.left
        )
        job.service = time, self._env.at(time, self.served, job)

    def target(self, job: Job) -> str:
        """What an instance awaits, as `process.target` names it."""
        awaited = job.awaited
        if awaited is None:
            return "service"
        if isinstance(awaited, Resource):
            return f"resource.{awaited.name}"
        if hasattr(awaited, "put_queue"):
            return f"{'put' if job in awaited.put_queue else 'get'}.{awaited.name}"
        return str(awaited.target)


def _evicted(resource: Resource, preemption: Status | None, job: Job, now: float) -> None:
    task = job.task  # which is a later one than asked for the unit, if the unit was kept
    if resource not in job.held or resource.holds(job):
        return
    if not task._stop(job, now):
        task.flow.env.ready.append((job, partial(_evicted, resource, preemption)))
    elif preemption is not None:
        task._ask_again(job, now, task.status("preempted", **preemption))
    else:
        # It keeps its place ahead of later jobs, so it would get its earlier units straight back.
        job.ahead = resource in task.resources
        earlier = task.resources[: task.resources.index(resource)] if job.ahead else ()
        retained = tuple(each for each in earlier if each.holds(job))
        task._ask_again(job, now, task.status("interrupted", cause="breakdown"), retained)
