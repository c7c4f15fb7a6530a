"""A task, as a model describes it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo, WithJsonSchema

from desflow.core.config import DistributionConfig
from desflow.model.base import (
    ContainerName,
    Lowered,
    ResourceName,
    Section,
    ServiceName,
    SignalName,
    StoreName,
    TaskName,
    Weight,
    one_or_more,
    to_distribution,
)
from desflow.model.expressions import ENTITY, TASK, Expression
from desflow.model.parts import MAPPING
from desflow.model.problems import Location
from desflow.model.values import Fields, checked_weights, fields_reading, makers, to_fields
from desflow.plugins import Duration
from desflow.plugins.records import capture
from desflow.plugins.units import to_seconds

SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
_BEFORE_GET = TASK - {"item"}
_BEFORE_WAIT = _BEFORE_GET - {"wait"}


def reading(allowed: Collection[str], payload: str = "job.payload") -> PlainValidator:
    """Validates an expression that may read these names."""
    return PlainValidator(lambda text, info: Expression(text, allowed, info, payload=payload))


def _publishable(value: Any) -> Any:
    try:
        capture(value)
    except TypeError as error:
        raise ValueError(f"this cannot be written as JSON: {error}") from None
    return value


Publishable = AfterValidator(_publishable)
Interval = Annotated[Duration, Field(gt=0)]


@dataclass(frozen=True)
class Decorated:
    """A function under `@app.task`, which unlike a blueprint's is not passed the context."""

    function: Callable[..., Any]


def _payload(value: Any, info: ValidationInfo) -> Any:
    if callable(value) or isinstance(value, Decorated):
        return value
    fields = to_fields(value, info, TASK)
    _publishable(_without_makers(fields))
    return fields


def _without_makers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_makers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_makers, value))
    return None if any(makers(value)) else value


def _patience(value: Any, info: ValidationInfo) -> float | Expression | DistributionConfig:
    if isinstance(value, dict | DistributionConfig):
        return to_distribution(value)
    with suppress(ValueError):
        value = to_seconds(value)
    if isinstance(value, str):
        return Expression(value, _BEFORE_WAIT, info)
    if to_seconds(value) < 0:
        raise ValueError(f"patience must be 0 or more, got {value}")
    return float(value)


class Transfer(Section):
    refused = ("wait",)

    container: ContainerName | None = None
    store: StoreName | None = None
    amount: Annotated[Expression, reading(TASK), SCALAR] | None = None

    @property
    def stock(self) -> str:
        return self.container or self.store or ""

    def faults(self) -> Iterator[tuple[str, str]]:
        if (self.container is None) == (self.store is None):
            yield "", "name exactly one of `container` and `store`"
        for key in self.model_fields_set - {"container", "store"}:
            if (key == "amount") == (self.store is not None):
                yield key, f"`{key}` does not go with a {'store' if self.store else 'container'}"
        with suppress(ValueError):
            if self.amount and float(self.amount.text) <= 0:
                yield "amount", f"an amount must be above 0, got {self.amount.text}"


class Get(Transfer):
    amount: Annotated[Expression, reading(_BEFORE_GET), SCALAR] | None = None
    filter: Annotated[Expression, reading(TASK - {"random"}), SCALAR] | None = None


class Put(Transfer):
    priority: Annotated[Expression, reading(TASK), SCALAR] | None = None


class Timeout(Section):
    after: Duration
    value: Any = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"after": data}


class Wait(Section):
    refused = ("running", "at_least", "request", "get", "put")

    signal: SignalName | None = None
    timeout: Timeout | None = None
    condition: Annotated[Expression, reading(ENTITY), SCALAR] | None = None
    task: TaskName | None = None
    any: dict[str, Wait] = {}
    all: dict[str, Wait] = {}

    def faults(self) -> Iterator[tuple[str, str]]:
        if sum(bool(value) for _, value in self) != 1:
            yield "", "a wait takes exactly one of signal, timeout, condition, task, any and all"

    @property
    def group(self) -> dict[str, Wait]:
        return self.any or self.all

    @property
    def name(self) -> str:
        """What a branch is called when it stands alone."""
        return self.signal or self.task or ("timeout" if self.timeout else "condition")

    def branches(self, at: Location = ()) -> Iterator[tuple[str, Location, Wait]]:
        """Every named branch and its location, groups after their members."""
        if not self.group and not at:
            yield self.name, at, self
        for name, branch in self.group.items():
            place = (*at, "any" if self.any else "all", name)
            yield from branch.branches(place)
            yield name, place, branch


class Interrupt(Section):
    task: TaskName
    where: Annotated[Expression, reading(_BEFORE_WAIT), SCALAR] | None = None
    cause: Annotated[Any, Publishable] = None


class Spawn(Section):
    task: TaskName
    after: Interval | None = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"task": data} if isinstance(data, str) else data


class Rule(Section):
    condition: Annotated[Expression, reading(TASK), SCALAR]
    task: TaskName


class Next(Section):
    weights: dict[TaskName, Weight] = {}
    when: list[Rule] = []
    default: TaskName | None = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"default": data} if isinstance(data, str | int) else data

    def faults(self) -> Iterator[tuple[str, str]]:
        if bool(self.weights) == bool(self.when or self.default):
            yield "", "`next` takes a task, `weights`, or `when` with an optional `default`"
        elif self.weights:
            try:
                checked_weights(list(self.weights.values()))
            except ValueError as error:
                yield "weights", str(error)

    @property
    def targets(self) -> list[str]:
        return [*self.weights, *(rule.task for rule in self.when), *filter(None, [self.default])]


class Task(Section):
    refused = ("on", "subscribe")

    payload: Annotated[Any, PlainValidator(_payload), WithJsonSchema({})] = {}
    id_field: str | None = None
    item_field: str | None = None
    attributes: Annotated[list[str], one_or_more(str)] = []
    service: ServiceName | None = None
    resource: Annotated[list[ResourceName], one_or_more(str)] = []
    keep: Annotated[list[str], one_or_more(str)] = []
    priority: Annotated[Expression, reading(_BEFORE_GET), SCALAR] | None = None
    preempt: bool = True
    balk: Annotated[Expression, reading(_BEFORE_WAIT), SCALAR] | None = None
    patience: Annotated[Any, PlainValidator(_patience), WithJsonSchema({})] = None
    wait: Wait | None = None
    get: Get | None = None
    put: Put | None = None
    fail: Annotated[Expression, reading(TASK, "job.output"), SCALAR] | None = None
    fail_reason: str | None = None
    on_fail: TaskName | None = None
    on_balk: TaskName | None = None
    on_renege: TaskName | None = None
    signal: SignalName | None = None
    interrupt: Interrupt | None = None
    on_interrupt: Annotated[Literal["resume", "restart", "abandon"], Lowered] = "resume"
    on_interrupt_next: TaskName | None = None
    spawn: Spawn | None = None
    set: Annotated[Fields, fields_reading(TASK), MAPPING] = {}
    next: Next | None = None

    @property
    def queues(self) -> bool:
        return bool(self.wait or self.resource or self.get)

    @property
    def heirs(self) -> list[str]:
        """The tasks that may begin with a unit that this one has kept."""
        followers = [*(self.next.targets if self.next else ()), *filter(None, [self.on_fail])]
        return followers if self.keep else []

    @property
    def calls_python(self) -> bool:
        return not isinstance(self.payload, dict)

    def faults(self) -> Iterator[tuple[str, str]]:
        takes_item = self.get is not None and self.get.store is not None
        needs = {
            "resource": ("`service`", self.service),
            "priority": ("`resource`", self.resource),
            "balk": ("`resource`", self.resource),
            "on_balk": ("`resource`", self.resource),
            "patience": ("`wait`, `resource` or `get`", self.queues),
            "on_renege": ("`patience`", self.patience is not None),
            "fail_reason": ("`fail`", self.fail),
            "on_fail": ("`fail`", self.fail or self.wait or self.calls_python),
            "on_interrupt_next": ("`on_interrupt: abandon`", self.on_interrupt == "abandon"),
            "item_field": ("a `get` from a store", takes_item and not self.calls_python),
            "id_field": ("a payload that is a mapping", not self.calls_python),
            "attributes": ("a payload that is a mapping", not self.calls_python),
        }
        for key, (what, present) in needs.items():
            if getattr(self, key) not in (None, []) and not present:
                yield key, f"`{key}` needs {what}"
        if len({*self.resource}) < len(self.resource):
            yield "resource", "a resource is listed twice; a task takes one unit of each"
        for name in {*self.keep} - {*self.resource}:
            yield "keep", f"'{name}' is not among this task's resources"
        names = [name for name, _, _ in self.wait.branches()] if self.wait else []
        if len({*names}) < len(names):
            yield "wait", "two branches have the same name"
        for at, expression in expressions_in(self):
            for branch in {*expression.branches} - {*names}:
                yield at[0], f"this task's wait has no branch '{branch}'; it has {names or 'none'}"
            if "item" in expression.uses and not takes_item:
                yield at[0], "`item` needs a `get` from a store"


def expressions_in(value: Any, at: Location = ()) -> Iterator[tuple[Location, Expression]]:
    """Every expression in a section or below it, with its location."""
    if isinstance(value, Expression):
        yield at, value
    elif isinstance(value, Section | dict | list):
        pairs: Any = enumerate(value) if isinstance(value, list) else dict(value).items()
        for key, item in pairs:
            if not isinstance(item, str | float | int | None):
                yield from expressions_in(item, (*at, key))
