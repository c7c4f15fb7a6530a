"""The clock, the holders and the arrivals of a model."""

from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import get_close_matches
from math import inf
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from desflow.core.clock import Clock, Instant, to_instant, to_zone
from desflow.core.config import CapacityConfig, ContainerConfig
from desflow.core.resource import check_order
from desflow.model.base import (
    Capacity,
    Count,
    Distribution,
    Function,
    Lowered,
    Positive,
    Section,
    TaskName,
    Units,
    Weight,
)
from desflow.model.calendar import Profile, Shift, peak
from desflow.model.expressions import WORLD
from desflow.model.replay import Replay
from desflow.model.values import Fields, fields_reading
from desflow.plugins import Duration
from desflow.plugins.units import to_number

_TEXT = WithJsonSchema({"type": "string"})
MAPPING = WithJsonSchema({"type": "object"})


class Simulation(Section):
    refused = ("environment",)

    sim_id: str = Field(min_length=1, description="The first part of every registry path.")
    factor: Weight = Field(1.0, description="Wall seconds per simulated second; 0 is unpaced.")
    random_seed: Count | None = None
    logical_start_time: Annotated[Instant, PlainValidator(to_instant), _TEXT] | None = None
    timezone: Annotated[Any, PlainValidator(to_zone), _TEXT] = None
    go_live_at: Annotated[Instant, PlainValidator(to_instant), _TEXT] | None = None
    catch_up: bool = True
    warmup: Duration = 0.0
    initial_time: Duration = 0.0
    lag_interval: Duration | None = None
    strict: bool = False
    max_entities: Positive = 5_000_000
    max_steps: Positive = Field(10_000_000, description="The most steps at one instant.")

    def faults(self) -> Iterator[tuple[str, str]]:
        try:
            self.clock(datetime.now(UTC))
        except ValueError as error:
            yield "go_live_at" if self.go_live_at else "logical_start_time", str(error)

    def clock(self, created: datetime) -> Clock:
        return Clock.resolve(self.logical_start_time, self.go_live_at, self.timezone, created)


class Breakdown(Section):
    time_to_failure: Distribution
    repair: Distribution
    work: Annotated[Literal["interrupt", "finish"], Lowered] = "interrupt"


class Holder(Section):
    refused = ("type",)

    current_cap: Units | None = None
    max_cap: Units | None = None

    def config(self) -> CapacityConfig:
        """Each capacity defaults to the other, and to unlimited if neither is given."""
        given = [cap for cap in (self.current_cap, self.max_cap) if cap is not None] or [inf]
        return CapacityConfig(given[0], given[-1])

    def faults(self) -> Iterator[tuple[str, str]]:
        try:
            config = self.config()
        except ValueError as error:
            yield "level", str(error)
            return
        if self.current_cap is not None and config.current_cap > config.max_cap:
            yield "current_cap", f"current_cap is above max_cap, which is {config.max_cap}"


class Resource(Holder):
    queue: Annotated[Literal["fifo", "lifo", "priority"], Lowered] = "fifo"
    preempt: bool = False
    queue_limit: Count | None = None
    breakdown: Breakdown | None = None
    shifts: dict[str, Shift] = {}

    def config(self) -> CapacityConfig:
        current = ceiling = 1 if self.current_cap is None else self.current_cap
        if self.shifts:
            current, ceiling = 0, peak(self.shifts, {n: s.cap for n, s in self.shifts.items()})
        return CapacityConfig(current, ceiling if self.max_cap is None else self.max_cap)

    def faults(self) -> Iterator[tuple[str, str]]:
        yield from super().faults()
        if self.shifts and self.current_cap is not None:
            yield "current_cap", "`shifts` set the capacity, so leave current_cap out"
        try:
            check_order(self.queue, self.preempt)
        except ValueError as error:
            yield "preempt", str(error)

    @property
    def evicts(self) -> bool:
        return self.preempt or (self.breakdown is not None and self.breakdown.work == "interrupt")


class Container(Holder):
    current_cap: Capacity | None = None
    max_cap: Capacity | None = None
    level: Weight = 0.0

    def config(self) -> ContainerConfig:
        return ContainerConfig(**vars(super().config()), level=self.level)


class Store(Holder):
    priority: bool = False
    items: list[Any] = []

    def faults(self) -> Iterator[tuple[str, str]]:
        yield from super().faults()
        if len(self.items) > (capacity := self.config().current_cap):
            yield "items", f"{len(self.items)} items do not fit in a capacity of {capacity}"
        try:
            for priority, _ in self.items if self.priority else ():
                to_number(priority)
        except TypeError, ValueError:
            yield "items", "the items of a priority store are [priority, item] pairs"


class Population(Section):
    size: Annotated[Positive, Field(le=10_000_000)]
    skew: Weight = Field(0.0, description="The Zipf exponent of picks; 0 picks evenly.")
    fields: Annotated[Fields, fields_reading({"attr", "random"}), MAPPING] = {}

    def faults(self) -> Iterator[tuple[str, str]]:
        if "id" in self.fields:
            yield "fields id", "every member has its own `id`; give this field another name"


class Arrival(Section):
    gap: Distribution | None = None
    """`dist` and its parameters, which a blueprint writes among the other keys."""
    replay: Replay | None = None
    profile: Profile | None = None
    spawn: TaskName | None = None
    attributes: Annotated[Fields, fields_reading(WORLD | {"attr", "random"}), MAPPING] = {}
    key: Function | None = None

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if not isinstance(data, dict) or (data.get("dist") is None and "replay" in data):
            return data
        own = [key for key in data if get_close_matches(str(key), cls.model_fields, cutoff=0.8)]
        gap = {key: value for key, value in data.items() if key not in own}
        return {"gap": gap or None, **{key: data[key] for key in own}}

    def faults(self) -> Iterator[tuple[str, str]]:
        if (self.gap is None) == (self.replay is None):
            yield "", "an arrival needs exactly one of `dist` and `replay`"
        elif self.replay and self.profile:
            yield "profile", "a replay has its own times, so it takes no profile"
        if self.spawn is None and "spawn" in self.attributes:
            yield "attributes spawn", "`spawn` is indented too far; line it up with `attributes`"
