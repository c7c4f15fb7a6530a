"""The columns that a sink's flat rows will have, as far as the model tells."""

from collections.abc import Iterable, Iterator
from typing import Any

from desflow.model.connections import Egress
from desflow.model.model import Model
from desflow.model.tasks import Task
from desflow.model.values import Choice, Drawn, Maker, Pick
from desflow.plugins import Layout
from desflow.plugins.records import EVENT_FIELDS, flatten, is_routing

Column = tuple[str, type | None]


def layout(model: Model, entry: Egress) -> Layout:
    if entry.population:
        fields = model.populations[entry.population].fields
        return Layout((), _merged([("id", int), *_typed(fields)]), table=True)
    if entry.when == "labels":
        return Layout(("stream_type", "sim_ts", "timestamp", "seq"))
    columns = [] if entry.tasks else list(_statuses(model))
    attributes = _merged(_attributes(model))
    for name in entry.tasks or model.tasks:
        columns += flatten(dict(_payload(model.tasks[name], attributes)), EVENT_FIELDS).items()
    return Layout(EVENT_FIELDS, _merged(columns), table=bool(entry.tasks))


def _statuses(model: Model) -> Iterator[Column]:
    tasks, resources = model.tasks.values(), model.resources.values()
    breaks = any(each.breakdown for each in resources)
    if any(task.service for task in tasks):
        yield "path_id", str
    if breaks or any(task.service or task.queues or task.fail for task in tasks):
        yield "status", str
    if breaks or any(task.fail for task in tasks):
        yield "reason", str
    if any(each.preempt or each.queue_limit is not None for each in resources):
        yield "resource", str
    if any(each.preempt for each in resources):
        yield from (("preempted_by", str), ("usage_since", float))
    if any(each.breakdown and each.breakdown.work == "interrupt" for each in resources):
        yield "cause", str
    for interrupt in model.interrupts:
        yield "cause", _type(interrupt.cause)


def _attributes(model: Model) -> Iterator[Column]:
    for arrival in model.arrivals.values():
        yield from _typed(arrival.attributes)
    for task in model.tasks.values():
        yield from _typed(task.set)
    yield "parent", str


def _payload(task: Task, attributes: dict[str, type | None]) -> Iterator[Column]:
    if not task.calls_python:
        yield from _typed(task.payload)
    if task.id_field:
        yield task.id_field, int
    if task.item_field:
        yield task.item_field, None
    for name in task.attributes:
        yield name, attributes.get(name)


def _typed(fields: dict[str, Any]) -> Iterator[Column]:
    return ((name, _type(value)) for name, value in fields.items() if not is_routing(name))


def _type(value: Any) -> type | None:
    match value:
        case Drawn(digits=digits):
            return float if digits is None or digits > 0 else int
        case Choice(options=options):
            return _common(map(_type, options))
        case Pick():
            return dict
    known = not isinstance(value, Maker) and type(value) in (bool, int, float, str, list, dict)
    return type(value) if known else None


def _common(types: Iterable[type | None]) -> type | None:
    known = {each for each in types if each is not None}
    if known == {int, float}:
        return float
    return str if len(known) > 1 else next(iter(known), None)


def _merged(columns: Iterable[Column]) -> dict[str, type | None]:
    merged: dict[str, type | None] = {}
    for name, kind in columns:
        merged[name] = _common([merged.get(name), kind])
    return merged
