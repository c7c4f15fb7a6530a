"""What can be said of a model without running it."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from desflow.context.builder import SimulationContext
from desflow.model.graph import flow_graph
from desflow.model.model import Model
from desflow.plugins.errors import DesflowError
from desflow.study.explain_diagram import draw
from desflow.study.explain_periods import HOUR, Period, Setting, Times, Timetable
from desflow.study.explain_traffic import Traffic, may_block
from desflow.study.explain_waits import Wait, Waits

MOST_TASKS = 1000


@dataclass(frozen=True)
class Range:
    """A figure's bounds, which are equal if it is known. Infinity stands for no bound."""

    low: float
    high: float


@dataclass(frozen=True)
class Visits:
    per_hour: Range
    peak_per_hour: Range


@dataclass(frozen=True)
class Load:
    """A load is the work offered over the unit-time in service, so 1 is all that can be done."""

    peak: Range
    peak_time: float
    """The simulation time at which the peak first holds."""
    peak_timestamp: str
    units: float
    """The capacity then."""
    mean: Range
    wait: Wait | None
    why_no_wait: str | None


@dataclass(frozen=True)
class Explanation:
    diagram: str
    tasks: dict[str, Visits]
    resources: dict[str, Load]
    bottleneck: list[str]
    """The resource with the highest peak load, or all that may have it, the likeliest first."""
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        """Ready for JSON, with None in place of infinity."""
        return asdict(
            self, dict_factory=lambda pairs: {k: None if v == inf else v for k, v in pairs}
        )


def explain(source: str | Path | SimulationContext) -> Explanation:
    """The flow, the visit rates, the loads and the waits of a blueprint or a context."""
    app = source if isinstance(source, SimulationContext) else SimulationContext.unchecked(source)
    model = app.model()
    if len(model.tasks) > MOST_TASKS:
        raise DesflowError(f"explain takes up to {MOST_TASKS} tasks, got {len(model.tasks)}")
    timetable = Timetable(model, app.root, app.path.parent if app.path else Path())
    periods = timetable.periods()
    graph = flow_graph(model)
    traffic = Traffic(model, graph)
    visits, work = _offered(model, traffic, list(periods))
    lengths = np.array([period.length for period in periods.values()])
    tasks = {
        name: Visits(
            Range(*(HOUR * lengths @ visits[:, :, place] / lengths.sum()).tolist()),
            Range(*(HOUR * visits[:, :, place].max(axis=0)).tolist()),
        )
        for place, name in enumerate(model.tasks)
    }
    rates = {name: each.per_hour.low / HOUR for name, each in tasks.items()}
    waits = Waits(model, graph, list(periods), rates, traffic.undecided)
    notes = list(_caveats(model, timetable, traffic, tasks))
    resources = {}
    for place, name in enumerate(model.resources):
        resources[name] = _load(work[:, :, place], place, periods, timetable, waits.at(name))
        if any(
            not s.capacities[place] and w for s, w in zip(periods, work[:, 0, place], strict=True)
        ):
            notes.append(
                f"Work reaches '{name}' while it has no units. The peak leaves those times out,"
                " and the mean counts their work."
            )
    if any(load.peak.low >= 1 for load in resources.values()):
        notes.append("Rates and loads take every task upstream to keep up, and not all of them do.")
    return Explanation(draw(model, graph), tasks, resources, _bottleneck(resources), notes)


def _offered(model: Model, traffic: Traffic, settings: list[Setting]) -> tuple[Any, Any]:
    """The tasks' visits and the resources' work, a second, by period, bound and name."""
    holds = np.zeros((len(model.tasks), len(model.resources)))
    for row, task in enumerate(model.tasks.values()):
        holds[row] = [name in task.resource for name in model.resources]

    @cache
    def work_of(services: tuple[Times, ...]) -> Any:
        means = {name: times.mean for name, times in zip(model.services, services, strict=True)}
        seconds = np.array([means.get(task.service or "", 0) for task in model.tasks.values()])
        return traffic.totals(holds * np.minimum(seconds, 1e16)[:, None])

    def a_second(setting: Setting, totals: Any) -> Any:
        rates = np.array(setting.rates)
        return [rates[rates > 0] @ bound[rates > 0] for bound in totals]

    each_entity = traffic.totals(np.eye(len(model.tasks)))
    visits = np.array([a_second(setting, each_entity) for setting in settings])
    work = np.array([a_second(setting, work_of(setting.services)) for setting in settings])
    held = {name for name, _ in _held_longer(model)}
    work[:, 1, [place for place, name in enumerate(model.resources) if name in held]] = inf
    if model.processes or any(_is_opaque(each.replay) for each in model.arrivals.values()):
        visits[:, 1] = work[:, 1] = inf
    return visits, work


def _is_opaque(replay: Any) -> bool:
    return replay is not None and not isinstance(replay.path, str | list)


def _held_longer(model: Model) -> Iterator[tuple[str, str]]:
    """Each resource that a task may hold for longer than one service, and that task."""
    interrupted = {each.task for each in model.interrupts}
    for name, task in model.tasks.items():
        evicted = any(model.resources[each].evicts for each in task.resource)
        restarts = task.on_interrupt == "restart" and (evicted or name in interrupted)
        blocks = may_block(model, task)
        for each in task.resource:
            if blocks or restarts or each in task.keep or each != task.resource[-1]:
                yield each, name


def _load(
    work: Any, place: int, periods: dict[Setting, Period], timetable: Timetable, wait: Wait | str
) -> Load:
    units = np.array([setting.capacities[place] for setting in periods])
    supply = units * [setting.availability[place] for setting in periods]
    lengths = np.array([period.length for period in periods.values()])
    with np.errstate(divide="ignore", invalid="ignore"):
        loads = np.nan_to_num(work / supply[:, None], posinf=inf)
        mean = np.nan_to_num(lengths @ work / (lengths @ supply), posinf=inf)
    if units.any():
        loads[units == 0] = -1
    worst = int(loads[:, int(loads[:, 1].max() < inf)].argmax())
    start = list(periods.values())[worst].start
    return Load(
        Range(*loads.max(axis=0).tolist()),
        start,
        timetable.clock.local(start).isoformat(timespec="seconds"),
        list(periods)[worst].capacities[place],
        Range(*mean.tolist()),
        *((None, wait) if isinstance(wait, str) else (wait, None)),
    )


def _bottleneck(resources: dict[str, Load]) -> list[str]:
    ranked = sorted(resources, key=lambda name: -resources[name].peak.low)
    least = resources[ranked[0]].peak.low * (1 - 1e-9) if ranked else 0
    return [
        name
        for name in ranked
        if resources[name].peak.high > least or resources[name].peak.low == inf
    ]


def _caveats(
    model: Model, timetable: Timetable, traffic: Traffic, tasks: dict[str, Visits]
) -> Iterator[str]:
    if model.runs_python:
        yield "Python code is not read. The figures leave out the work and changes that it makes."
    if model.sources:
        yield "Live changes are not counted."
    if timetable.cut_short:
        yield "Only the first ten years are counted."
    if any(arrival.replay for arrival in model.arrivals.values()):
        yield "A replay's rate is counted hour by hour, so a shorter burst does not show."
    if endless := [name for name, visits in tasks.items() if visits.per_hour.low == inf]:
        yield f"Entities never leave the loop at '{endless[0]}', so its work grows without end."
    if names := [name for name in model.tasks if name in traffic.undecided]:
        listed = ", ".join(f"'{name}'" for name in names[:5]) + ", ..." * (len(names) > 5)
        yield (
            f"What becomes of a visit to {listed} depends on the run, so later figures are ranges."
            " A load counts the work of those who may give up."
        )
    for resource, task in dict(_held_longer(model)).items():
        yield f"'{task}' may hold '{resource}' for longer than its service, which adds to the load."
