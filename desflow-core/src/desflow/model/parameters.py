"""A model's registry paths."""

from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from desflow.core.config import BreakdownConfig, DistributionConfig, SimParameter, to_units
from desflow.core.registry import SimulationRegistry, to_amount
from desflow.model.model import Model
from desflow.model.problems import Location
from desflow.model.values import Choice, Drawn, Fields, checked_weights, makers


def sim_parameter(model: Model) -> SimParameter:
    """The model's configuration, in objects of the caller's own."""
    return SimParameter(
        model.simulation.sim_id,
        arrival={name: deepcopy(each.gap) for name, each in model.arrivals.items() if each.gap},
        service=deepcopy(model.services),
        resources={name: each.config() for name, each in model.resources.items()},
        containers={name: each.config() for name, each in model.containers.items()},
        stores={name: each.config() for name, each in model.stores.items()},
        breakdowns={
            name: BreakdownConfig(**deepcopy(dict(each.breakdown)))
            for name, each in model.resources.items()
            if each.breakdown
        },
        variables=dict(model.variables),
    )


def stream_name(location: Location) -> str:
    """The random stream, and the path after the sim id, of what stands at a model's location."""
    section, *rest = location
    return ".".join(["arrival" if section == "arrivals" else section, *map(str, rest)])


def weight_paths(sim_id: str, location: Location, choice: Choice) -> list[str]:
    names = [str(o).lower() if isinstance(o, bool) else o for o in choice.options if choice.named]
    return [f"{sim_id}.{stream_name((*location, name))}" for name in names]


def live_fields(model: Model) -> Iterator[tuple[Location, Fields]]:
    for name, arrival in model.arrivals.items():
        yield ("arrivals", name, "attributes"), arrival.attributes
    for name, task in model.tasks.items():
        yield ("tasks", name, "payload"), task.payload
        yield ("tasks", name, "set"), task.set


def register(model: Model, registry: SimulationRegistry) -> None:
    sim_id = model.simulation.sim_id
    registry.register_sim_parameter(sim_parameter(model))
    for name, task in model.tasks.items():
        if isinstance(task.patience, DistributionConfig):
            registry.add_distribution(sim_id, f"tasks.{name}.patience", deepcopy(task.patience))
    for name, population in model.populations.items():
        registry.add(f"{sim_id}.populations.{name}.skew", population.skew, to_amount)
    for name, resource in model.resources.items():
        for shift, spec in resource.shifts.items():
            registry.add(f"{sim_id}.resources.{name}.shifts.{shift}.cap", spec.cap, _to_count)
    for root, fields in live_fields(model):
        for location, maker in makers(fields, root):
            if isinstance(maker, Drawn):
                registry.add_distribution(sim_id, stream_name(location), deepcopy(maker.config))
            elif isinstance(maker, Choice):
                paths = weight_paths(sim_id, location, maker)
                for path, weight in zip(paths, maker.weights, strict=False):
                    registry.add(path, weight, partial(_to_weight, registry, paths, path))


def override(model: Model, registry: SimulationRegistry, path: str, value: Any) -> None:
    """Give a path, with or without its sim id, another value before the run starts.

    It is as if the model had that value, so a `max_cap` that was left out follows `current_cap`.
    """
    prefix = f"{model.simulation.sim_id}."
    path = path if path in registry or path.startswith(prefix) else prefix + path
    registry.set(path, value)
    section, _, name = path.removeprefix(prefix).removesuffix(".current_cap").partition(".")
    if section in ("resources", "stores", "containers") and path.endswith(".current_cap"):
        holder, asked = getattr(model, section)[name], registry.get(path).value
        ceiling = registry.get(f"{prefix}{section}.{name}.max_cap").value
        if getattr(holder, "shifts", None):
            raise ValueError("its shifts set this capacity; change a shift's cap")
        if asked < 0 or (asked > ceiling and holder.max_cap is not None):
            raise ValueError(f"expected from 0 to max_cap, which is {ceiling}, got {asked}")
        registry.set(f"{prefix}{section}.{name}.max_cap", max(asked, ceiling))


def _to_count(value: Any) -> float:
    return to_units(to_amount(value))


def _to_weight(registry: SimulationRegistry, paths: list[str], path: str, value: Any) -> float:
    others = [registry.get(other).value for other in paths if other != path]
    return checked_weights([to_amount(value), *others])[0]
