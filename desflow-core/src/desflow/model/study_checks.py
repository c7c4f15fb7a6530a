"""The rules between `measures`, `experiment` and the rest of a model."""

from collections.abc import Iterator, Mapping
from typing import Any

import simpy

from desflow.core.registry import SimulationRegistry
from desflow.model.model import Model
from desflow.model.parameters import override, register
from desflow.model.problems import Location, Problem
from desflow.model.studies import HOUR, Experiment
from desflow.plugins.errors import suggest

_TIMES = [f"{t}_{s}" for t in ("wait", "service") for s in ("mean", "max", "p50", "p95", "p99")]
_OUTCOMES = ["finished", "balked", "reneged", "failed", "interrupted", "preempted", "resumed"]
_USE = ["capacity", "in_use", "queue_length", "queue_length_avg", "utilization", "utilization_avg"]
_STOCK = ["capacity", "level", "level_avg", "getters_waiting", "putters_waiting"]


def study_problems(model: Model) -> Iterator[Problem]:
    yield from _measures(model)
    if model.experiment:
        yield from _aims(model, model.experiment)
        yield from _sweep(model, model.experiment)


def full_name(model: Model, name: str) -> str:
    """What results call a statistic or measure, or a ValueError if the model has no such thing."""
    name = name.removeprefix(f"{model.simulation.sim_id}.") if name.count(".") > 2 else name
    own, _, group = name.removeprefix("measures.").partition(".")
    if own in model.measures and (not group or group.partition("=")[0] in model.measures[own].by):
        return f"measures.{name.removeprefix('measures.')}"
    sections = {
        "tasks": (model.tasks, ["in_progress", *_OUTCOMES, *_TIMES]),
        "flows": (_flows(model), ["started", "in_system", "finished", "failed"]),
        "resources": (model.resources, [*_USE, "down", "downtime", "failures"]),
        "stores": (model.stores, _STOCK),
        "containers": (model.containers, _STOCK),
    }
    known = [
        f"{s}.{p}.{key}" for s, (parts, keys) in sections.items() for p in parts for key in keys
    ]
    # Processes make actors, so their names are not known before a run.
    if name not in known and not (model.runs_python and name.startswith("actors.")):
        hint = suggest(name, [*model.measures, *known])
        raise ValueError(f"there is no measure or statistic {name!r:.120}; {hint}")
    return name


def short_path(model: Model, path: str) -> str:
    """A registry path without its sim id."""
    rest = path.removeprefix(f"{model.simulation.sim_id}.")
    return rest if "." in rest else path


def _flows(model: Model) -> list[str]:
    spawned = [task.spawn.task for task in model.tasks.values() if task.spawn]
    return [*model.arrivals, *(model.tasks if model.runs_python else spawned)]


def _measures(model: Model) -> Iterator[Problem]:
    declared = {key for each in model.arrivals.values() for key in each.attributes}
    declared |= {key for task in model.tasks.values() for key in task.set} | {"parent"}
    open_ended = model.runs_python or any(each.replay for each in model.arrivals.values())
    for name, measure in model.measures.items():
        at = ("measures", name)
        for flow in set(measure.time_in_system) - set(_flows(model)):
            hint = suggest(flow, _flows(model))
            yield Problem((*at, "time_in_system"), f"'{flow}' is not in `arrivals`; {hint}")
        for task in measure.service_level + measure.abandonment:
            if task in model.tasks and not (model.tasks[task].queues or model.tasks[task].service):
                yield Problem((*at, measure.kind), f"the task '{task}' has no wait to measure")
        for by in () if open_ended else measure.by:
            if by != HOUR and by.removeprefix("attr.").partition(".")[0] not in declared:
                hint = suggest(by, {HOUR, *declared} - {"parent"})
                yield Problem((*at, "by"), f"no entity has the attribute '{by}'; {hint}")


def _aims(model: Model, experiment: Experiment) -> Iterator[Problem]:
    names: dict[Location, str | None] = {
        ("minimize",): experiment.minimize,
        ("maximize",): experiment.maximize,
    }
    for index, bound in enumerate(experiment.bounds):
        names["bounds", index, "measure"] = bound.measure
        at = ("experiment", "bounds", index)
        measure = model.measures.get(bound.measure.removeprefix("measures."))
        if bound.every and not (measure and bound.every in measure.by):
            yield Problem((*at, "every"), f"this needs one of `measures` with by: {bound.every}")
        if measure and measure.is_share and not 0 < bound.limit < 1:
            yield Problem(at, "expected a share above 0 and below 1, such as 0.8 or 80%")
    for at, name in names.items():
        try:
            if name is not None:
                full_name(model, name)
        except ValueError as error:
            yield Problem(("experiment", *at), str(error))


def _sweep(model: Model, experiment: Experiment) -> Iterator[Problem]:
    places: list[tuple[Location, str, list[Any]]] = [
        (("sweep", path), path, values) for path, values in experiment.sweep.items()
    ]
    swept = [short_path(model, path) for path in experiment.sweep]
    for index, design in enumerate(experiment.designs):
        places += [(("designs", index, path), path, [value]) for path, value in design.items()]
    for at, path, values in places:
        try:
            if swept.count(short_path(model, path)) > (at[0] == "sweep"):
                raise ValueError("this path is in `sweep` already")
            _refuse_overwritten(model, short_path(model, path))
            # The other values of a design, such as a mean's bounds, may be what makes one valid.
            if len(places) == 1:
                for value in values:
                    settings(model, {path: value})
            else:
                _registry(model).get(f"{model.simulation.sim_id}.{short_path(model, path)}")
        except (KeyError, ValueError) as error:
            yield Problem(("experiment", *at), str(error))


def _refuse_overwritten(model: Model, path: str) -> None:
    rivals = {path}
    for name, resource in model.resources.items():
        own = f"resources.{name}."
        if resource.shifts and path.startswith(f"{own}shifts."):
            rivals.add(f"{own}current_cap")
        elif resource.shifts and path in (
            f"{own}current_cap",
            f"{own}max_cap" * (not resource.max_cap),
        ):
            shift = f"{own}shifts.{next(iter(resource.shifts))}.cap"
            raise ValueError(f"the roster would overwrite this; sweep a shift, such as {shift}")
    for step in model.scenario:
        if step.path and short_path(model, step.path) in rivals:
            raise ValueError(
                f"the scenario would overwrite this at {step.at:g} s, when it sets {step.path};"
                " remove that step, or sweep another path"
            )


def _registry(model: Model) -> SimulationRegistry:
    registry = SimulationRegistry(simpy.Environment())
    register(model, registry)
    return registry


def settings(model: Model, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Every path's starting value under these overrides, or a ValueError."""
    registry, prefix = _registry(model), f"{model.simulation.sim_id}."
    for path, value in overrides.items():
        try:
            stored = registry.get(prefix + short_path(model, path)).convert(value)
            if isinstance(value, float) and isinstance(stored, int) and stored != value:
                raise ValueError("it holds whole numbers")
            override(model, registry, path, value)
        except (KeyError, ValueError) as error:
            raise ValueError(f"cannot set {path} to {value!r:.80}: {error}") from None
    return {path.removeprefix(prefix): registry.get(path).value for path in registry.paths()}
