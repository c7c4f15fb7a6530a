"""What follows a task's success: signal, interrupt, spawn, set, and the way to the next task."""

from typing import TYPE_CHECKING, Any

from desflow.core.distributions import picker
from desflow.core.kernel import Action
from desflow.flow.fields import compile_fields
from desflow.flow.job import Job

if TYPE_CHECKING:
    from desflow.flow.task import Task


def onward(task: "Task", end: Action | None) -> Any:
    """One action for it all. If there is nothing but the end of the flow, that is `end`."""
    effects = [make(task) for make in (_signal, _interrupt, _spawn, _set)]
    steps = [effect for effect in effects if effect]
    if not steps and task.spec.next is None:
        return end
    go = _route(task, end or _end)
    if not steps:
        return go

    def follow(job: Job, now: float) -> None:
        for step in steps:
            step(job, now)
        go(job, now)

    return follow


def _end(job: Job, now: float) -> None:
    job.owner.ended(job, now, None)


def _signal(task: "Task") -> Action | None:
    if task.spec.signal is None:
        return None
    signal = task.flow.signals[task.spec.signal]
    return lambda job, now: signal.fire(job.payload)


def _interrupt(task: "Task") -> Action | None:
    if task.spec.interrupt is None:
        return None
    interrupt = task.flow.interrupter(task.spec.interrupt, ("tasks", task.name, "interrupt"))
    return lambda job, now: interrupt(now)


def _spawn(task: "Task") -> Action | None:
    spawn, flow = task.spec.spawn, task.flow
    if spawn is None:
        return None
    origin, begin = flow.origin(spawn.task), flow.tasks[spawn.task].begin

    def enter(parent: tuple[str, Any], now: float) -> None:
        flow.strays -= 1
        job = origin.enter(origin.next_key(), {"parent": parent[0]}, now)
        job.payload = parent[1]
        begin(job, now)

    def start(job: Job, now: float) -> None:
        flow.strays += 1
        if spawn.after is None:
            flow.env.ready.append(((job.key, job.payload), enter))
        else:
            flow.env.at(now + spawn.after, enter, (job.key, job.payload))

    return start


def _set(task: "Task") -> Action | None:
    if not task.spec.set:
        return None
    make = compile_fields(task.flow, task.spec.set, ("tasks", task.name, "set"))
    return lambda job, now: job.attrs.update(make(job, now))


def _route(task: "Task", end: Action) -> Action:
    route, flow = task.spec.next, task.flow
    if route is None:
        return end
    ways = {name: _way(task, name) for name in route.targets}
    if route.weights:
        pick, targets = picker(list(route.weights.values())), [ways[name] for name in route.weights]
        draw = flow.sampler.stream(
            f"route.{task.name}", lambda rng, n: [targets[i] for i in pick(rng.random(n)).tolist()]
        ).draw
        return lambda job, now: draw()(job, now)
    default = ways[route.default] if route.default else end
    at = ("tasks", task.name, "next", "when")
    rules = [
        (flow.compile(rule.condition, (*at, index, "condition")), ways[rule.task])
        for index, rule in enumerate(route.when)
    ]

    def choose(job: Job, now: float) -> object:
        for holds, way in rules:
            if holds(job, now):
                return way(job, now)
        return default(job, now)

    return choose if rules else default


def _way(task: "Task", name: str) -> Action:
    begin = task.flow.tasks[name].begin
    if task.spec.service:
        return begin
    # With no service the stack has not unwound since the task before, so unwind it here.
    first = task.flow.env.ready.appendleft
    return lambda job, now: first((job, begin))
