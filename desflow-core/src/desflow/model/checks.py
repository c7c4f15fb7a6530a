"""From plain data to a model, with every problem found at once."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from itertools import count, product
from typing import Any

import simpy
from pydantic import ValidationError

from desflow.core.registry import SimulationRegistry, UnknownPathError
from desflow.model.base import MOST_HINTS
from desflow.model.model import Model, signal_mapping
from desflow.model.parameters import register
from desflow.model.problems import Location, ModelError, Place, Problem, problems_in
from desflow.model.study_checks import study_problems
from desflow.model.values import Pick, makers

_NAMED = ("resources", "containers", "stores", "services", "populations", "tasks", "signals")


def build_model(data: dict[str, Any], root: Place | None = None) -> Model:
    """The checked model, or a ModelError with a line for each problem."""
    sections = {**data, "signals": signal_mapping(data.get("signals") or {})}
    names = {
        section: {*map(str, sections[section])}
        if isinstance(sections.get(section), dict)
        else set()
        for section in _NAMED
    }
    names["stocks"] = names["stores"] | names["containers"]
    names["unknown"] = set()
    problems: list[Problem] = []
    try:
        model = Model.model_validate(data, context=names)
    except ValidationError as error:
        problems = problems_in(error)
        try:  # the rules between sections can still be tried on the entries that are sound
            model = Model.model_validate(_without(data, problems), context=names)
        except ValidationError:
            raise ModelError.of(problems, root) from None
    unsound = [f".{problem.location[1]}." for problem in problems if problem.location[1:]]
    unsound += [f".{str(p.location[0])[:-1]}" for p in problems if len(p.location) == 1]
    problems += [*_contention(model), *_lock_order(model), *_names(model), *_times(model)]
    problems += _chances(model)
    problems += [p for path, p in _paths(model) if not any(part in path for part in unsound)]
    if problems := problems or [*_misspelt_attributes(model), *study_problems(model)]:
        raise ModelError.of(problems, root)
    return model


def _without(data: dict[str, Any], problems: list[Problem]) -> dict[str, Any]:
    unsound = {tuple(map(str, problem.location[:2])) for problem in problems}
    sound: dict[str, Any] = {}
    for section, entries in data.items():
        if (str(section),) in unsound:
            continue
        if isinstance(entries, dict):
            entries = {k: v for k, v in entries.items() if (section, str(k)) not in unsound}
        elif isinstance(entries, list) and section == "scenario":
            blank = {"at": 0, "record": {}}  # which keeps the other steps at their places
            entries = [blank if (section, str(n)) in unsound else v for n, v in enumerate(entries)]
        elif any(location[0] == section for location in unsound if location):
            continue
        sound[section] = entries
    return sound


def _contention(model: Model) -> Iterator[Problem]:
    for name, task in model.tasks.items():
        at = ("tasks", name)
        for resource in task.resource if task.priority else ():
            if resource in model.resources and model.resources[resource].queue != "priority":
                yield Problem((*at, "priority"), f"give the resource '{resource}' queue: priority")
        store = model.stores.get(task.get.stock) if task.get else None
        if task.get and task.get.filter and store and store.priority:
            yield Problem((*at, "get", "filter"), "a priority store takes no filter")
        store = model.stores.get(task.put.stock) if task.put else None
        if task.put and task.put.priority and store and not store.priority:
            yield Problem((*at, "put", "priority"), "give the store `priority: true`")


def _lock_order(model: Model) -> Iterator[Problem]:
    """Two tasks that each hold what the other asks for would wait for ever."""
    held_while: dict[tuple[str, str], str] = {}
    for name, task in model.tasks.items():
        for place, first in enumerate(task.resource):
            for second in task.resource[place + 1 :]:
                held_while.setdefault((first, second), name)
        for follower in filter(model.tasks.__contains__, task.heirs):
            for first, second in product(task.keep, model.tasks[follower].resource):
                if second not in task.keep:
                    held_while.setdefault((first, second), follower)
    for (first, second), name in held_while.items():
        if first < second and (other := held_while.get((second, first))):
            yield Problem(
                ("tasks", other, "resource"),
                f"'{other}' holds {second} while it asks for {first}, and '{name}' does the"
                " opposite, so they can block each other for ever; take them in one order",
            )


def _names(model: Model) -> Iterator[Problem]:
    for name in model.stores.keys() & model.containers.keys():
        yield Problem(("stores", name), "a store and a container cannot share a name")
    for name, task in model.tasks.items():
        if task.spawn and task.spawn.task in model.arrivals:
            yield Problem(
                ("tasks", name, "spawn"),
                f"the task '{task.spawn.task}' shares its name with an arrival, so their entities"
                " would share keys; rename one",
            )
    picks = {
        name: [maker.population for _, maker in makers(each.fields) if isinstance(maker, Pick)]
        for name, each in model.populations.items()
    }
    try:
        TopologicalSorter(picks).prepare()
    except CycleError as error:
        circle = error.args[1]
        yield Problem(("populations", circle[0]), f"picks go in a circle: {' > '.join(circle)}")


def _chances(model: Model) -> Iterator[Problem]:
    """A condition that is a fraction is meant as a chance, but would always be true."""
    for at, expression in model.expressions:
        tests = at[2:] in (("fail",), ("balk",)) or (at[2] == "next" and at[-1] == "condition")
        if tests and re.fullmatch(r"0\.\d+", expression.source):
            yield Problem(at, f"a number is always true; write random() < {expression.text}")


def _misspelt_attributes(model: Model) -> Iterator[Problem]:
    """A slip would publish a column of nulls, or stop the run after it has written files."""
    if model.runs_python or any(arrival.replay for arrival in model.arrivals.values()):
        return  # they may give any attribute
    known = {"parent"}.union(
        *(arrival.attributes for arrival in model.arrivals.values()),
        *(task.set for task in model.tasks.values()),
    )
    read = model.attributes_read
    for name in [name for name in read if name not in known][:MOST_HINTS]:
        for meant in get_close_matches(name, known, n=1, cutoff=0.85):
            message = f"nothing sets the attribute '{name:.80}'; did you mean '{meant}'?"
            yield Problem(read[name], message)


def _times(model: Model) -> Iterator[Problem]:
    simulation, until = model.simulation, model.run.until
    if until is not None and until <= simulation.initial_time:
        yield Problem(
            ("run", "until"), f"until must be after the start, {simulation.initial_time:g}"
        )
    places: list[Location] = [("sink",)] * bool(model.sink)
    places += [("egress", index) for index in range(len(model.egress))]
    for at, entry in zip(places, model.sinks, strict=True):
        if entry.when in ("history", "live") and simulation.go_live_at is None:
            yield Problem((*at, "when"), f"when: {entry.when} needs simulation.go_live_at")


def _paths(model: Model) -> Iterator[tuple[str, Problem]]:
    """Try the registry paths that the model names, and play the scenario, on a scratch registry."""
    registry = SimulationRegistry(simpy.Environment())
    register(model, registry)
    asked = count()

    def unknown(path: str) -> str:
        if next(asked) < MOST_HINTS:
            try:
                registry.get(path)
            except UnknownPathError as error:
                return str(error)
        return f"unknown registry path {path!r:.200}"

    for at, expression in model.expressions:
        for path in expression.paths:
            if path not in registry:
                yield path, Problem(at, unknown(path))
    for index, step in sorted(enumerate(model.scenario), key=lambda pair: pair[1].at):
        # Processes make actors, so their paths are checked when the step is due.
        if not step.path or step.path.startswith(f"{model.simulation.sim_id}.actors."):
            continue
        if step.path not in registry:
            yield step.path, Problem(("scenario", index, "path"), unknown(step.path))
        else:
            try:
                registry.set(step.path, step.value, quietly=True)
            except ValueError as error:
                yield step.path, Problem(("scenario", index, "value"), str(error))
