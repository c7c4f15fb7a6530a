"""The builder's methods that fill in a model. Each writes what a blueprint would say."""

from collections.abc import Callable, Iterable, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from desflow.core.clock import Instant
from desflow.core.config import DistributionConfig
from desflow.model.base import to_distribution
from desflow.model.checks import build_model
from desflow.model.connections import Batching, Egress, Ingress
from desflow.model.model import Model, Process, Signal, Stats, Step, Telemetry, signal_mapping
from desflow.model.parts import Arrival, Container, Population, Resource, Simulation, Store
from desflow.model.problems import Location, ModelError, Place, Problem, problems_in
from desflow.model.studies import Experiment, Measure
from desflow.model.tasks import Task
from desflow.plugins import Sink, Source

Time = float | str
Dist = DistributionConfig | Mapping[str, Any]


class ModelBuilder:
    """A wrong value is refused by the call that gives it, and a wrong name when the run starts."""

    def __init__(
        self,
        sim_id: str,
        factor: float = 1.0,
        random_seed: int | None = None,
        logical_start_time: Instant | str | None = None,
        go_live_at: Instant | str | None = None,
        warmup: Time | None = None,
        initial_time: Time | None = None,
        lag_interval: Time | None = None,
        timezone: str | tzinfo | None = None,
        strict: bool = False,
        **more: Any,
    ) -> None:
        """`more` takes the other keys of a blueprint's `simulation` section."""
        given = {name: value for name, value in locals().items() if name not in ("self", "more")}
        self.data: dict[str, Any] = {}
        """The model as plain data, in the shape of a blueprint."""
        self.root: Place | None = None
        self.path: Path | None = None
        """The blueprint that it was read from, if any."""
        self.data["simulation"] = _checked(("simulation",), Simulation.model_validate, given | more)

    @property
    def sim_id(self) -> str:
        return str(self.data["simulation"]["sim_id"])

    def model(self) -> Model:
        """The checked model, or a ModelError with every problem in it."""
        return build_model(self.data, self.root)

    def _add(self, section: str, name: str, check: Callable[[Any], Any], entry: Any) -> Self:
        entries = self.data.get(section) or {}
        entries = self.data[section] = signal_mapping(entries) if section == "signals" else entries
        if name in entries:
            raise ModelError(f"{section}.{name}: this name is taken")
        entries[name] = _checked((section, name), check, entry)
        return self

    def _append(self, section: str, check: Callable[[Any], Any], entry: Any) -> Self:
        entries = self.data[section] = self.data.get(section) or []
        entries.append(_checked((section, len(entries)), check, entry))
        return self

    # Holders

    def add_resource(
        self,
        name: str,
        current_cap: float | None = None,
        max_cap: float | None = None,
        queue: str = "fifo",
        preempt: bool = False,
        queue_limit: int | None = None,
        **more: Any,
    ) -> Self:
        """`more` takes `shifts` and `breakdown`."""
        entry = dict(current_cap=current_cap, max_cap=max_cap, queue=queue, preempt=preempt, **more)
        return self._add(
            "resources", name, Resource.model_validate, entry | {"queue_limit": queue_limit}
        )

    def add_container(
        self,
        name: str,
        current_cap: float | None = None,
        max_cap: float | None = None,
        level: float = 0,
        **more: Any,
    ) -> Self:
        entry = dict(current_cap=current_cap, max_cap=max_cap, level=level, **more)
        return self._add("containers", name, Container.model_validate, entry)

    def add_store(
        self,
        name: str,
        current_cap: float | None = None,
        max_cap: float | None = None,
        priority: bool = False,
        items: Iterable[Any] | None = None,
        **more: Any,
    ) -> Self:
        entry = dict(current_cap=current_cap, max_cap=max_cap, priority=priority, **more)
        return self._add("stores", name, Store.model_validate, entry | {"items": list(items or ())})

    def add_breakdown(
        self, resource: str, time_to_failure: Dist, repair: Dist, work: str = "interrupt"
    ) -> Self:
        resources = self.data.get("resources") or {}
        if resource not in resources:
            raise ModelError(f"add the resource '{resource}' before its breakdown")
        breakdown = {"time_to_failure": time_to_failure, "repair": repair, "work": work}
        entry = {**(resources[resource] or {}), "breakdown": breakdown}
        resources[resource] = _checked(("resources", resource), Resource.model_validate, entry)
        return self

    # Times and entities

    def add_service(self, name: str, dist: str, **parameters: Any) -> Self:
        return self._add("services", name, to_distribution, {"dist": dist, **parameters})

    def add_arrival(self, name: str, dist: str, **keys: Any) -> Self:
        """`keys` are the family's parameters, `spawn`, `attributes`, `profile` and `key`."""
        return self._add("arrivals", name, Arrival.model_validate, {"dist": dist, **keys})

    def add_arrival_replay(
        self,
        name: str,
        source: str | Path | Iterable[Mapping[str, Any]],
        *,
        attributes: Mapping[str, Any] | None = None,
        key: Callable[[int], str] | None = None,
        spawn: str | None = None,
        **options: Any,
    ) -> Self:
        """`options` are the keys of a blueprint's `replay`, such as `time` and `unit`."""
        entry = {"attributes": attributes, "key": key, "spawn": spawn}
        replay = {"path": source, **options}
        return self._add("arrivals", name, Arrival.model_validate, {"replay": replay, **entry})

    def add_population(
        self, name: str, size: int, skew: float = 0, fields: Mapping[str, Any] | None = None
    ) -> Self:
        entry = {"size": size, "skew": skew, "fields": fields}
        return self._add("populations", name, Population.model_validate, entry)

    def add_task(self, name: str, **keys: Any) -> Self:
        """A task from the keys that a blueprint gives one."""
        return self._add("tasks", name, Task.model_validate, keys)

    # Other parts

    def add_variable(self, name: str, value: Any) -> Self:
        return self._add("variables", name, lambda value: value, value)

    def add_signal(self, name: str, **keys: Any) -> Self:
        return self._add("signals", name, Signal.model_validate, keys)

    def add_scenario(self, steps: Iterable[Mapping[str, Any]]) -> Self:
        for step in steps:
            self._append("scenario", Step.model_validate, step)
        return self

    def add_step(
        self,
        at: Time,
        path: str | None = None,
        value: Any = None,
        record: Mapping[str, Any] | None = None,
        interrupt: Mapping[str, Any] | None = None,
    ) -> Self:
        step = {"at": at, "path": path, "value": value, "record": record, "interrupt": interrupt}
        return self.add_scenario([step])

    def add_process(self, func: Callable[..., Any], **kwargs: Any) -> Self:
        """Start the generator `func(context, **kwargs)` when the run starts."""
        return self._append(
            "processes", Process.model_validate, {"function": func, "kwargs": kwargs}
        )

    def telemetry_loop[F: Callable[..., Any]](self, interval: Time) -> Callable[[F], F]:
        """Call the decorated `f(context)` at the start and after each interval."""

        def decorate(function: F) -> F:
            entry = {"interval": interval, "function": function}
            self._append("telemetry", Telemetry.model_validate, entry)
            return function

        return decorate

    # Connectors

    def add_ingress(self, provider: str | Source | type[Source], **options: Any) -> Self:
        return self._append("ingress", Ingress.model_validate, {"source": provider, **options})

    def add_egress(
        self,
        provider: str | Sink | type[Sink],
        when: str | Callable[[dict[str, Any]], object] | None = None,
        batch_size: int | None = None,
        flush_interval: Time | None = None,
        **options: Any,
    ) -> Self:
        """`options` are the sink's own, and `tasks`, `population`, `disorder` and `retry_for`."""
        entry = {"when": when, "batch_size": batch_size, "flush_interval": flush_interval}
        return self._append("egress", Egress.model_validate, {"sink": provider, **entry, **options})

    def with_batching(
        self,
        batch_size: int | None = None,
        flush_interval: Time | None = None,
        max_queued_batches: int | None = None,
        drain_stall_seconds: Time | None = None,
        *,
        retry_for: Time | None = None,
    ) -> Self:
        entry = {
            "batch_size": batch_size,
            "flush_interval": flush_interval,
            "max_queued_batches": max_queued_batches,
            "retry_for": drain_stall_seconds if retry_for is None else retry_for,
        }
        self.data["batching"] = _checked(("batching",), Batching.model_validate, entry)
        return self

    def with_stats(self, level: str = "basic", interval: Time = 10) -> Self:
        entry = {"level": level, "interval": interval}
        self.data["stats"] = _checked(("stats",), Stats.model_validate, entry)
        return self

    # Studies

    def with_measures(self, **measures: Mapping[str, Any]) -> Self:
        """Each measure by its name, with the keys that a blueprint gives one."""
        for name, entry in measures.items():
            self._add("measures", name, Measure.model_validate, dict(entry))
        return self

    def with_experiment(self, **keys: Any) -> Self:
        """`keys` are those of a blueprint's `experiment` section."""
        self.data["experiment"] = _checked(("experiment",), Experiment.model_validate, keys)
        return self


def _checked(at: Location, check: Callable[[Any], Any], entry: Any) -> Any:
    try:
        check(entry)
    except ValidationError as error:
        found = problems_in(error)
        hidden = ("gap", "config")
        raise ModelError.of(
            Problem((*at, *(key for key in p.location if key not in hidden)), p.message)
            for p in found
        ) from None
    return entry
