"""The phases that only some tasks have. Each is given the one that comes after it."""

from typing import Any

from simpy import PriorityItem

from desflow.core.kernel import Action
from desflow.core.resource import Resource
from desflow.core.shelves import NOTHING, Match, field_of
from desflow.flow.job import Job
from desflow.model.expressions import WORLD
lazy from desflow.flow.contended import ContendedTask


def priority_phase(task: ContendedTask, then: Action) -> Action:
    priority = task.expression("priority", number=True)

    def rank(job: Job, now: float) -> None:
        if not job.ranked:
            job.priority, job.ranked = priority(job, now), True
        then(job, now)

    return rank


def take_phase(task: ContendedTask, resource: Resource, then: Action) -> Action:
    limited, revoked = resource.queue_limit is not None, task.revoked

    def take(job: Job, now: float) -> None:
        if resource in job.held:
            then(job, now)
        elif limited and resource.full and not job.ahead:
            task.lose(job, now, task.status("balked", resource=resource.name))
        else:
            if job.ahead:
                resource.rank_line()
            job.awaited = resource
            if resource.ask(job, now, taken):
                task.park(job, now, resource)

    def taken(job: Job, now: float) -> None:
        if revoked and (job, resource) in revoked:
            revoked[job, resource] -= 1
            if not revoked[job, resource]:
                del revoked[job, resource]
        else:
            job.held += (resource,)
            then(job, now)

    return take


def get_phase(task: ContendedTask, then: Action) -> Action:
    assert task.spec.get is not None
    stock = task.flow.stocks[task.spec.get.stock]
    want = _amount(task, "get") if task.spec.get.container else _filter(task)

    def get(job: Job, now: float) -> None:
        if job.got:
            then(job, now)
            return
        job.awaited = stock
        stock.ask_get(job, want(job, now), now, got)
        if job in stock.get_queue:
            task.park(job, now, stock)

    def got(job: Job, now: float) -> None:
        job.got = True
        if unwrap:
            job.item = job.item.item if isinstance(job.item, PriorityItem) else job.item
        then(job, now)

    unwrap = getattr(stock, "priority", False)
    return get


def put_phase(task: ContendedTask, then: Action) -> Action:
    assert task.spec.put is not None
    stock = task.flow.stocks[task.spec.put.stock]
    load = _amount(task, "put") if task.spec.put.container else _item(task, stock)

    def put(job: Job, now: float) -> None:
        job.awaited = stock
        stock.ask_put(job, load(job, now), now, then)

    return put


def _amount(task: ContendedTask, key: str) -> Any:
    given = getattr(task.spec, key).amount
    if given is None:
        return lambda job, now: 1.0
    return task.flow.compile(given, ("tasks", task.name, key, "amount"), positive=True)


def _item(task: ContendedTask, store: Any) -> Any:
    if not store.priority:
        return lambda job, now: job.output
    priority = task.expression("put", "priority", number=True) or (lambda job, now: 0)
    return lambda job, now: PriorityItem(priority(job, now), job.output)


def _filter(task: ContendedTask) -> Any:
    assert task.spec.get is not None
    expression, env = task.spec.get.filter, task.flow.env
    if expression is None:
        return lambda job, now: None
    at = ("tasks", task.name, "get", "filter")
    test = task.flow.compile(expression, at, takes_item=True)
    if expression.uses & WORLD:
        return lambda job, now: lambda item: test(job, env.now, item)
    field, source = expression.match or (None, "None")
    wanted = task.flow.compile(expression, at, source=source)

    def match(job: Job, now: float) -> Match:
        value = field_of({"": wanted(job, now)}, "")
        key = (None, None) if value is NOTHING else (field, value)
        return Match(lambda item: test(job, now, item), *key)

    return match
