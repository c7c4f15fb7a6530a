"""A model brought to life on an environment."""

import logging
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from simpy import PriorityItem

from desflow.core.sampler import Sampler
from desflow.core.shelves import IndexedShelf
from desflow.environment.holders import DynamicContainer, DynamicResource, DynamicStore
from desflow.environment.realtime import DynamicRealtimeEnvironment
from desflow.flow import timetable
from desflow.flow.arrivals import Arrival
from desflow.flow.calendar import Roster
from desflow.flow.compiler import compile_expression
from desflow.flow.contended import ContendedTask
from desflow.flow.job import Origin
from desflow.flow.limits import Limits
from desflow.flow.populations import make_members
from desflow.flow.signals import Signal
from desflow.flow.task import Task
from desflow.model import tasks
from desflow.model.model import Model
from desflow.model.problems import Location, Place, Problem, describe
from desflow.plugins import Kind
from desflow.plugins.errors import SimulationError, suggest

logger = logging.getLogger("desflow")


def named[T](parts: Mapping[str, T], name: str, noun: str) -> T:
    if name not in parts:
        raise ValueError(f"no {noun} is called {name!r:.80}; {suggest(str(name), parts)}")
    return parts[name]


class Flow:
    """The model's paths must be in the registry, and the sinks set up before `build`."""

    compile = compile_expression

    def __init__(
        self,
        model: Model,
        env: DynamicRealtimeEnvironment,
        sampler: Sampler,
        context: Any,
        *,
        root: Place | None,
        folder: Path,
        key_prefix: str,
    ) -> None:
        self.model, self.env, self.sampler, self.context = model, env, sampler, context
        self.folder, self.key_prefix, self._root = folder, key_prefix, root
        self.sim_id, self.start = model.simulation.sim_id, env.now
        specs = model.tasks.values()
        self.runs_python = model.runs_python
        self.sets_attributes = self.runs_python or any(task.set for task in specs)
        self.has_child_flows = any(
            branch.task for task in specs if task.wait for _, _, branch in task.wait.branches()
        )
        self.strays = 0
        """Child flows under way and spawns yet to come, which a drain waits for."""
        self.origins: dict[str, Origin] = {}
        self.signals = {name: Signal(env, name) for name in model.signals}
        self.resources = {
            name: DynamicResource(
                env, self.sim_id, name, spec.queue, spec.preempt, spec.queue_limit
            )
            for name, spec in model.resources.items()
        }
        self.stores = {name: self._store(name) for name in model.stores}
        self.containers = {n: DynamicContainer(env, self.sim_id, n) for n in model.containers}
        self.stocks: dict[str, DynamicStore | DynamicContainer] = {**self.stores, **self.containers}
        self.tasks: dict[str, Task] = {}
        self.limits = Limits(self)
        self._members: dict[str, list[dict[str, Any]]] = {}

    def build(self) -> None:
        model, env = self.model, self.env
        exposed = self._exposed()
        reads = {name for _, each in model.expressions for name in each.uses}
        if model.run.stop or model.interrupts or reads & {"users", "queue"}:
            for holder in self.resources.values():
                holder.plain = False  # something may look, or act, while a unit changes hands
        for name, spec in model.tasks.items():
            contended = name in exposed or self._is_contended(spec)
            self.tasks[name] = (ContendedTask if contended else Task)(name, spec, self)
            env.stats.parts[f"tasks.{name}"] = self.tasks[name]
        for task in self.tasks.values():
            task.link()
        timetable.run_scenario(self)
        for name, resource in model.resources.items():
            if resource.shifts:
                Roster(self, name)
            if resource.breakdown:
                timetable.run_breakdowns(self, name)
        self.arrivals = {name: Arrival(self, name) for name in model.arrivals}
        for each in model.telemetry:
            timetable.run_telemetry(self, each.interval, each.function)
        timetable.plan_ending(self)
        env.driver.chores.append(self.limits.check)

    def start_processes(self) -> None:
        for name, arrival in self.model.arrivals.items():
            if not (arrival.spawn or self.runs_python):
                logger.warning("The arrival '%s' starts nothing; give it a `spawn` task.", name)
        for index, process in enumerate(self.model.processes):
            try:
                steps = process.function(self.context, **process.kwargs)
            except TypeError as error:
                raise self.error(("processes", index), str(error)) from error
            if not hasattr(steps, "throw"):
                raise self.error(("processes", index), "a process must be a generator: use `yield`")
            self.env.process(steps)

    def _is_contended(self, spec: tasks.Task) -> bool:
        holders = [self.model.resources[name] for name in spec.resource]
        return bool(
            self.runs_python
            or spec.balk
            or spec.patience is not None
            or spec.wait
            or spec.get
            or spec.put
            or spec.fail
            or spec.keep
            or len(holders) > 1
            or any(h.evicts or h.queue == "priority" or h.queue_limit is not None for h in holders)
            or any("process" in each.uses for _, each in tasks.expressions_in(spec))
        )

    def _exposed(self) -> set[str]:
        """The tasks that something interrupts, or that may begin with a kept unit."""
        heirs = {name for spec in self.model.tasks.values() for name in spec.heirs}
        return heirs | {interrupt.task for interrupt in self.model.interrupts}

    def _store(self, name: str) -> DynamicStore:
        spec = self.model.stores[name]
        items = [deepcopy(item) for item in spec.items] if self.runs_python else spec.items
        if spec.priority:
            items = [PriorityItem(float(priority), item) for priority, item in items]
        try:
            store = DynamicStore(self.env, self.sim_id, name, spec.priority, items)
        except ValueError as error:  # its capacity was overridden
            raise self.error(("stores", name, "items"), str(error)) from None
        gets = [task.get for task in self.model.tasks.values() if task.get]
        fields = {
            g.filter.match[0] for g in gets if g.store == name and g.filter and g.filter.match
        }
        if fields:
            store.items = IndexedShelf(sorted(fields), store.items)
        return store

    # What the parts share

    def times(self, name: str) -> Callable[[], float]:
        """Draws from the registered distribution with this path after the sim id."""
        return self.sampler.follow(self.env.registry.get_config(f"{self.sim_id}.{name}"))

    def kind(self, kind: Kind) -> int | None:
        """A kind's number, or None if nothing would read its records."""
        return self.env.log.kind(kind) if self.env.delivery.recording else None

    def error(self, at: Location, message: str) -> SimulationError:
        return SimulationError(describe(self._root, Problem(at, message)))

    def task(self, name: str) -> Task:
        return named(self.tasks, name, "task")

    def origin(self, name: str) -> Origin:
        if name not in self.origins:
            strict = self.model.run.on_unhandled_failure == "stop"
            self.origins[name] = Origin(name, self.key_prefix, strict)
            self.env.stats.parts[f"flows.{name}"] = self.origins[name]
        return self.origins[name]

    def members(self, population: str) -> list[dict[str, Any]]:
        if population not in self._members:
            self._members[population] = make_members(self, population)
        return self._members[population]

    def inside(self) -> int:
        """The entities in the model, with the child flows and spawns to come."""
        return self.strays + sum(each.entered - each.left for each in self.origins.values())

    def stop_arrivals(self) -> None:
        for arrival in self.arrivals.values():
            arrival.stop()

    def interrupter(self, spec: tasks.Interrupt, at: Location) -> Callable[[float], int]:
        """A function that interrupts a task's live instances, oldest first, and counts them."""
        task = self.task(spec.task)
        assert isinstance(task, ContendedTask)
        where = self.compile(spec.where, (*at, "where")) if spec.where else None

        def interrupt(now: float) -> int:
            chosen = [job for job in task.live if where is None or where(job, now)]
            for job in chosen:
                task.interrupt(job, spec.cause)
            return len(chosen)

        return interrupt
