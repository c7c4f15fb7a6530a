"""Mean waits, from the queueing formulas that are exact for a resource.

Both formulas need a Poisson stream. That survives delays, splits by chance and steady queues with
exponential services (Burke; Jackson), so everything upstream of the resource is examined too.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from desflow.model.graph import Graph
from desflow.model.model import Model
from desflow.study.explain_periods import Setting

_IN_THE_WAY = ("balk", "patience", "wait", "get", "put", "keep")


@dataclass(frozen=True)
class Wait:
    mean: float
    """The seconds that a visit waits, in the long run."""
    chance: float
    """The share of visits that wait at all."""
    formula: str


def erlang_c(units: int, busy: float) -> float:
    """The chance of waiting, by the recursion for Erlang B, which cannot overflow."""
    blocked = 1.0
    for unit in range(1, units + 1):
        if not (blocked := busy * blocked / (unit + busy * blocked)):
            break
    return blocked / (1 - busy / units * (1 - blocked))


class Waits:
    def __init__(
        self,
        model: Model,
        graph: Graph,
        settings: Sequence[Setting],
        rates: Mapping[str, float],
        undecided: set[str],
    ) -> None:
        """`rates` are the tasks' visits a second."""
        self._model, self._rates, self._undecided = model, rates, undecided
        self._services = dict(zip(model.services, settings[0].services, strict=True))
        self._units = dict(zip(model.resources, settings[0].capacities, strict=True))
        self._changing = {
            (section, name)
            for section, part in (("arrivals", 0), ("services", 1), ("resources", 2))
            for place, name in enumerate(getattr(model, section))
            if len({setting[part][place] for setting in settings}) > 1
        }
        self._users: dict[str, list[str]] = defaultdict(list)
        for name, task in model.tasks.items():
            for resource in task.resource:
                self._users[resource].append(name)
        self._feeders: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for edge in graph.edges:
            if edge.kind not in ("get", "put"):
                source, target = (end.partition(".")[2] for end in (edge.source, edge.target))
                self._feeders[target].append((edge.kind, source))

    def at(self, resource: str) -> Wait | str:
        """The wait, or why no formula gives it."""
        if self._model.runs_python:
            return "Python code may change anything"
        if reason := next(self._obstacles(resource), None):
            return reason
        rate, busy, square = self._demand(resource)
        if not rate:
            return "no work reaches it"
        if (units := self._units[resource]) == inf:
            return Wait(0.0, 0.0, "unlimited units")
        if self._is_memoryless(resource):
            waiting = erlang_c(int(units), busy)
            return Wait(waiting * busy / rate / (units - busy), waiting, f"M/M/{units}")
        if units > 1:
            return "with several units, a formula needs one exponential service"
        if self._upstream(resource) & {*self._users[resource]}:
            return "work comes back to it, and then a formula needs one exponential service"
        return Wait(square / (2 * (1 - busy)), busy, "M/G/1")

    def _demand(self, resource: str) -> tuple[float, float, float]:
        """Its visits a second, and those weighted by service time and by its square."""
        rate = busy = square = 0.0
        for name in self._users[resource]:
            times, visits = self._services[self._model.tasks[name].service or ""], self._rates[name]
            rate, busy, square = (
                rate + visits,
                busy + visits * times.mean,
                square + visits * times.square,
            )
        return rate, busy, square

    def _is_memoryless(self, resource: str) -> bool:
        services = {self._model.tasks[name].service or "" for name in self._users[resource]}
        exponential = all(self._model.services[name].dist == "exponential" for name in services)
        return exponential and len({self._services[name].mean for name in services}) == 1

    def _upstream(self, resource: str) -> set[str]:
        """The tasks that feed the resource's, those that share units with them, and so on."""
        found: set[str] = set()
        left = list(self._users[resource])
        while left:
            for kind, source in self._feeders[left.pop()]:
                if kind != "arrival":
                    shared = (self._users[each] for each in self._model.tasks[source].resource)
                    fresh = {source}.union(*shared) - found
                    found |= fresh
                    left += fresh
        return found

    def _obstacles(self, resource: str) -> Iterator[str]:
        model, users = self._model, self._users[resource]
        tasks = [*users, *sorted(self._upstream(resource) - {*users})]
        others = {each: None for name in tasks for each in model.tasks[name].resource}
        yield from self._resource_obstacles(resource, "it")
        for name in tasks:
            yield from self._task_obstacles(name)
        for name in others:
            yield from self._resource_obstacles(name, f"'{name}', upstream,")
        for name in tasks[len(users) :] if self._upstream(resource).isdisjoint(users) else tasks:
            if name in self._undecided:
                yield f"the way on from '{name}' depends on the run"
        for name in others:
            if self._demand(name)[1] > self._units[name] * (1 - 1e-9):
                whose = "its load" if name == resource else f"the load of '{name}', upstream,"
                yield f"{whose} is 100% or more, so that queue grows without end"
            if name != resource and self._units[name] < inf and not self._is_memoryless(name):
                yield f"'{name}' passes on no Poisson stream, lacking one exponential service"

    def _resource_obstacles(self, name: str, subject: str) -> Iterator[str]:
        spec = self._model.resources[name]
        if ("resources", name) in self._changing:
            yield f"{subject} has a capacity that changes over time"
        if spec.breakdown:
            yield f"{subject} breaks down"
        if spec.queue == "priority":
            yield f"{subject} serves by priority"
        if spec.queue_limit is not None:
            yield f"{subject} has a queue_limit"

    def _task_obstacles(self, name: str) -> Iterator[str]:
        model, task = self._model, self._model.tasks[name]
        delay = task.wait and task.wait.timeout and not task.resource
        for key in _IN_THE_WAY:
            if getattr(task, key) not in (None, []) and not (key == "wait" and delay):
                yield f"'{name}' has `{key}`"
        if len(task.resource) > 1:
            yield f"'{name}' needs several resources"
        if any(each.task == name for each in model.interrupts):
            yield f"'{name}' is interrupted"
        if ("services", task.service) in self._changing:
            yield f"the service '{task.service}' changes over time"
        for kind, source in self._feeders[name]:
            if kind in ("spawn", "child"):
                yield f"'{name}' is started by '{source}', and not by arrivals at random"
            elif kind == "arrival":
                gap = model.arrivals[source].gap
                if gap is None or gap.dist != "exponential":
                    yield f"the gaps of the arrival '{source}' are not exponential"
                if ("arrivals", source) in self._changing:
                    yield f"the rate of the arrival '{source}' changes over time"
