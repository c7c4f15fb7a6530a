"""What follows a task's success: signal, interrupt, spawn, set, and the way to the next task."""

from collections.abc import Callable
from typing import Any

from desflow.core.distributions import picker
from desflow.core.kernel import Action
from desflow.flow.fields import compile_fields
from desflow.flow.job import Job
from desflow.flow.timetable import stop_run
lazy from desflow.flow.task import Task

Defer = Callable[[tuple[Job, Action]], None]


def onward(task: Task, end: Action | None) -> Any:
    """One action for it all. If there is nothing but the end of the flow, that is `end`."""
    news = [step for step in (_signal(task), _test_stop(task)) if step]
    deeds = [step for step in (_interrupt(task), _spawn(task), _set(task)) if step]
    if not (news or deeds) and task.spec.next is None:
        return end
    ready = task.flow.env.ready
    if not deeds:
        # With no service the stack has not unwound since the task before, so unwind it here.
        go = _route(task, end or _end, None if task.spec.service else ready.appendleft)
        if not news:
            return go
    else:
        deeds.append(_route(task, end or _end, ready.append))

        def go(job: Job, now: float) -> None:
            earlier = len(ready)
            for step in deeds:
                step(job, now)
            ready.rotate(len(ready) - earlier)  # these come before whoever was woken or served

    def follow(job: Job, now: float) -> None:
        for step in news:
            step(job, now)
        go(job, now)

    return follow if news else go


def _test_stop(task: Task) -> Action | None:
    """A stop that a success brings about comes before the work that the success makes room for."""
    stop, flow = task.flow.model.run.stop, task.flow
    if stop is None or stop.condition is None or stop.condition.uses & {"users", "queue"}:
        return None  # a unit that is changing hands would read as free
    holds = flow.compile(stop.condition, ("run", "stop", "condition"))
    return lambda job, now: stop_run(flow.env) if holds(None, now) else None


def _end(job: Job, now: float) -> None:
    job.owner.ended(job, now, None)


def _signal(task: Task) -> Action | None:
    if task.spec.signal is None:
        return None
    signal = task.flow.signals[task.spec.signal]
    return lambda job, now: signal.fire(job.payload)


def _interrupt(task: Task) -> Action | None:
    if task.spec.interrupt is None:
        return None
    interrupt = task.flow.interrupter(task.spec.interrupt, ("tasks", task.name, "interrupt"))
    return lambda job, now: interrupt(now)


def _spawn(task: Task) -> Action | None:
    spawn, flow = task.spec.spawn, task.flow
    if spawn is None:
        return None
    origin, begin = flow.origin(spawn.task), flow.tasks[spawn.task].begin

    def enter(parent: tuple[str, Any], now: float) -> None:
        flow.strays -= 1
        job = origin.enter(origin.next_key(), {"parent": parent[0]}, now)
        job.payload = parent[1]
        begin(job, now)

    vars(enter)["label"] = task.label  # for the message about a loop that takes no time

    def start(job: Job, now: float) -> None:
        flow.strays += 1
        if spawn.after is None:
            flow.env.ready.append(((job.key, job.payload), enter))
        else:
            flow.env.at(now + spawn.after, enter, (job.key, job.payload))

    return start


def _set(task: Task) -> Action | None:
    if not task.spec.set:
        return None
    make = compile_fields(task.flow, task.spec.set, ("tasks", task.name, "set"))
    return lambda job, now: job.attrs.update(make(job, now))


def _route(task: Task, end: Action, defer: Defer | None) -> Action:
    route, flow = task.spec.next, task.flow
    if route is None:
        return end
    ways = {name: _way(flow.tasks[name].begin, defer) for name in route.targets}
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


def _way(begin: Action, defer: Defer | None) -> Action:
    return begin if defer is None else lambda job, now: defer((job, begin))
