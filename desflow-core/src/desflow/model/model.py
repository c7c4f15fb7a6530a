"""The whole model."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from desflow.model.base import (
    Distribution,
    Function,
    Lowered,
    Section,
    SignalName,
    as_list,
    one_or_more,
)
from desflow.model.connections import Batching, Egress, Ingress
from desflow.model.expressions import WORLD, Expression
from desflow.model.parts import Arrival, Container, Population, Resource, Simulation, Store
from desflow.model.problems import Location
from desflow.model.studies import Experiment, Measure, MeasureName
from desflow.model.tasks import (
    SCALAR,
    Interrupt,
    Interval,
    Publishable,
    Task,
    expressions_in,
    reading,
)
from desflow.plugins import Duration


class Signal(Section):
    refused = ("once", "on")


def signal_mapping(value: Any) -> Any:
    return value if isinstance(value, dict) else dict.fromkeys(map(str, as_list(value)))


class Step(Section):
    at: Duration
    path: str | None = None
    value: Any = None
    record: Annotated[dict[str, Any], Publishable] | None = None
    interrupt: Interrupt | None = None

    def faults(self) -> Iterator[tuple[str, str]]:
        if (self.path is None) != (self.value is None):
            yield "", "`path` and `value` go together"
        elif self.path is None and self.record is None and self.interrupt is None:
            yield "", "a step needs `path` and `value`, `record` or `interrupt`"


class Process(Section):
    function: Function
    kwargs: dict[str, Any] = {}

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return data if isinstance(data, dict) else {"function": data}


class Telemetry(Section):
    interval: Interval
    function: Function


class Stats(Section):
    level: Annotated[Literal["none", "minimal", "basic", "typical", "all"], Lowered]
    interval: Interval = 10.0

    @classmethod
    def reshape(cls, data: Any) -> Any:
        return {"level": data} if isinstance(data, str) else data


class Stop(Section):
    signal: SignalName | None = None
    condition: Annotated[Expression, reading(WORLD), SCALAR] | None = None

    def faults(self) -> Iterator[tuple[str, str]]:
        if (self.signal is None) == (self.condition is None):
            yield "", "`stop` takes exactly one of `signal` and `condition`"


class Drain(Section):
    limit: Duration | None = None


def _drain(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


class Run(Section):
    until: Duration | None = None
    stop: Stop | None = None
    drain: Annotated[Drain | None, BeforeValidator(_drain, json_schema_input_type=Drain | bool)] = (
        None
    )
    before: Annotated[list[Function], one_or_more(str)] = []
    on_unhandled_failure: Annotated[Literal["continue", "stop"], Lowered] = "continue"

    def faults(self) -> Iterator[tuple[str, str]]:
        if self.drain and self.until is None:
            yield "drain", "`drain` needs `until`"


class Model(Section):
    """A desflow blueprint."""

    simulation: Simulation
    resources: dict[str, Resource] = {}
    containers: dict[str, Container] = {}
    stores: dict[str, Store] = {}
    services: dict[str, Distribution] = {}
    populations: dict[str, Population] = {}
    arrivals: dict[str, Arrival] = {}
    variables: dict[str, Any] = {}
    signals: Annotated[
        dict[str, Signal], BeforeValidator(signal_mapping, json_schema_input_type=list[str] | dict)
    ] = {}
    tasks: dict[str, Task] = {}
    scenario: list[Step] = []
    processes: list[Process] = []
    telemetry: list[Telemetry] = []
    ingress: list[Ingress] = []
    egress: list[Egress] = []
    source: Ingress | None = Field(None, description="Short for one entry of `ingress`.")
    sink: Egress | None = Field(None, description="Short for one entry of `egress`.")
    batching: Batching = Field(default_factory=Batching.model_construct)
    stats: Stats | None = None
    run: Run = Field(default_factory=Run.model_construct)
    experiment: Experiment | None = Field(None, description="For `desflow experiment`.")
    measures: dict[MeasureName, Measure] = Field({}, description="Further measures for studies.")

    @property
    def sinks(self) -> list[Egress]:
        return [*filter(None, [self.sink]), *self.egress]

    @property
    def sources(self) -> list[Ingress]:
        return [*filter(None, [self.source]), *self.ingress]

    @cached_property
    def expressions(self) -> list[tuple[Location, Expression]]:
        sections = ("arrivals", "tasks", "scenario", "run")
        return list(expressions_in({name: getattr(self, name) for name in sections}))

    @property
    def attributes_read(self) -> dict[str, Location]:
        """Each attribute that something reads or publishes, and a place where it does."""
        read = {name: at for at, each in self.expressions for name in each.attributes}
        for name, task in self.tasks.items():
            read |= dict.fromkeys(task.attributes, ("tasks", name, "attributes"))
        return read

    @property
    def interrupts(self) -> list[Interrupt]:
        given = [task.interrupt for task in self.tasks.values()]
        return [*filter(None, given + [step.interrupt for step in self.scenario])]

    @property
    def runs_python(self) -> bool:
        """Whether user code runs inside it, which may change or interrupt anything."""
        calls = any(task.calls_python for task in self.tasks.values())
        return bool(calls or self.processes or self.telemetry)
