"""The phases that every task has. A task with at most one plain resource needs no others.

These three methods are the hot path of a run, so they write to the heap and the log directly, and
put a stored function in a local before they call it, which is faster.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import heappush
from typing import TYPE_CHECKING, Any

from desflow.core.kernel import Action
from desflow.core.resource import Resource
from desflow.flow.job import Job, Status
from desflow.flow.payloads import constant_payload, payload_builder
from desflow.flow.routing import onward
from desflow.model import tasks
from desflow.plugins import Kind
from desflow.plugins.errors import SimulationError
from desflow.plugins.records import capture

if TYPE_CHECKING:  # not lazy, because a dataclass looks up the types of its fields
    from desflow.flow.flow import Flow


@dataclass(slots=True, init=False, eq=False, repr=False)
class Task:
    name: str
    label: str
    spec: tasks.Task
    flow: Flow
    on_start: Callable[[Job, float], None] | None
    """For studies: called as an instance starts, while `job.since` is when it was queued."""
    on_loss: Callable[[Job, float, Status], None] | None
    """For studies: called as an instance ends without success."""

    # The phases that this task has.
    unit: Resource | None
    first: Action
    started: Action
    served: Action
    onward: Action | None
    announces: bool
    draw: Callable[[], float] | None
    build: Callable[[Job, float], Any] | None
    payload: Any
    varies: bool

    # The kinds of its records; None for one that it does not publish, or that nothing would read.
    queued_kind: int | None
    started_kind: int | None
    finished_kind: int | None
    log: list[Any]
    heap: list[Any]
    ids: Iterator[int]

    numbered: int
    in_progress: int
    finished: int
    counts: Counter[str]
    waits: Any
    services: Any
    fresh_waits: list[float]
    fresh_services: list[float]
    seen: bool

    def __init__(self, name: str, spec: tasks.Task, flow: Flow) -> None:
        self.name, self.label, self.spec, self.flow = name, f"the task '{name}'", spec, flow
        env = flow.env
        self.log, self.heap, self.ids = env.log.items, env.heap, env.ids
        self.on_start = self.on_loss = None
        self.unit = flow.resources[spec.resource[0]] if spec.resource else None
        self.first = self.started = self.start
        self.served = self.finish
        self.announces = bool(spec.queues or spec.service)
        self.draw = flow.times(f"service.{spec.service}") if spec.service else None
        self.build = payload_builder(self)
        self.payload = spec.payload
        fixed = constant_payload(spec)
        self.varies = fixed is None
        self.queued_kind = self.kind("queued") if spec.queues else None
        self.started_kind = self.kind("started")
        self.finished_kind = flow.kind(Kind("event", name, fixed, finishing=True))
        self.numbered = self.in_progress = self.finished = 0
        self.counts, self.seen = Counter(), False
        self.waits, self.services = env.stats.tally(), env.stats.tally()
        self.fresh_waits, self.fresh_services = self.waits.fresh, self.services.fresh

    def link(self) -> None:
        """Join it to the tasks that follow, once they all exist."""
        self.onward = onward(self, None)

    def status(self, status: str, **fields: Any) -> Status:
        service = self.spec.service
        path = {"path_id": f"{self.flow.sim_id}.service.{service}"} if service else {}
        return {**path, "status": status, **fields}

    def kind(self, status: str) -> int | None:
        return self.flow.kind(Kind("event", self.name, capture(self.status(status))))

    def next_instance(self) -> int:
        self.numbered += 1
        return self.numbered - 1

    def begin(self, job: Job, now: float, instance: int | None = None) -> None:
        if instance is None:
            instance = self.numbered
            self.numbered = instance + 1
        job.instance = instance
        job.since = now
        self.in_progress += 1
        if self.queued_kind is not None:
            self.log += now, self.queued_kind, job.key, instance, None
        if self.unit is None:
            first = self.first
            first(job, now)
        else:
            self.unit.ask(job, now, self.started)

    def start(self, job: Job, now: float) -> Any:
        """Return the heap entry of the service, if there is one."""
        if self.announces:
            if self.on_start is not None:
                self.on_start(job, now)
            self.fresh_waits.append(now - job.since)
            job.since = now
            if self.started_kind is not None:
                self.log += now, self.started_kind, job.key, job.instance, None
        build, draw, served = self.build, self.draw, self.served
        if build is not None:
            job.output = build(job, now)
        if draw is None:
            served(job, now)
            return None
        entry = now + draw(), 1, next(self.ids), served, job
        heappush(self.heap, entry)
        return entry

    def finish(self, job: Job, now: float) -> None:
        self.in_progress -= 1
        self.finished += 1
        if self.announces:
            self.fresh_services.append(now - job.since)
        job.payload = self.payload if self.build is None else job.output
        if self.finished_kind is not None:
            try:
                value = capture(job.payload) if self.varies else None
            except TypeError as error:
                raise SimulationError(
                    f"the payload of {self.label} for {job.key} cannot be written as JSON: {error}"
                ) from None
            self.log += now, self.finished_kind, job.key, job.instance, value
        if self.unit is not None:
            self.unit.give_back(job, now)
        onward = self.onward
        if onward is None:
            job.owner.ended(job, now, None)
        else:
            onward(job, now)

    def reset(self, now: float) -> None:
        self.seen |= bool(self.finished or self.counts)
        self.finished = 0
        self.counts.clear()
        self.waits.reset()
        self.services.reset()

    def readings(self, now: float, level: int) -> Iterator[tuple[str, Any]]:
        ended = self.seen or self.finished or self.counts
        if self.announces and (self.in_progress or ended):
            yield "in_progress", self.in_progress
        if level >= 2 and (ended or (level >= 3 and len(self.waits))):
            yield "finished", self.finished
            yield from self.counts.items()
        for name, tally in (("wait", self.waits), ("service", self.services)):
            if level >= 3 and len(tally):
                yield f"{name}_mean", tally.mean
                yield f"{name}_max", tally.max
            if level >= 4 and len(tally):
                names = f"{name}_p50", f"{name}_p95", f"{name}_p99"
                yield from zip(names, tally.percentiles(50, 95, 99), strict=True)
