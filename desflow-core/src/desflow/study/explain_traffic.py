"""The traffic equations: how often each task is visited for each entity that arrives.

Where the way on depends on the run, as with a condition or on giving up, the answer is a range:
the least and the most that any way of deciding could give.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from desflow.model.expressions import Expression
from desflow.model.graph import Graph
from desflow.model.model import Model
from desflow.model.tasks import Task

_CHANCE = re.compile(r"\(random\(\) ([<>])=? ([\d.e-]+)\)")
_ENDLESS, _VAST = 1e15, 1e100
_MOST_SWEEPS = 200
_OUT = 0


def chance(condition: Expression) -> float | None:
    """The probability of a condition such as `random() < 0.1`, or None for any other kind."""
    if not (found := _CHANCE.fullmatch(condition.source)):
        return None
    below = min(1.0, float(found[2]))
    return below if found[1] == "<" else 1 - below


def may_block(model: Model, task: Task) -> bool:
    """Whether it may have to wait for a store or a container."""
    if task.get or not task.put:
        return bool(task.get)
    section, name = "stores" if task.put.store else "containers", task.put.stock
    resized = any(f".{section}.{name}." in (step.path or "") for step in model.scenario)
    return resized or bool(getattr(model, section)[name].config().current_cap < np.inf)


class Traffic:
    """A network of points. Point 0 is the way out, and the next ones are the tasks' entrances.

    A point either passes on known shares, or is a fork whose way is not known.
    """

    def __init__(self, model: Model, graph: Graph) -> None:
        self._model = model
        self._entrances = {name: point for point, name in enumerate(model.tasks, 1)}
        self._shares: list[list[tuple[int, float]]] = [[] for _ in range(len(model.tasks) + 1)]
        self._forks: dict[int, list[int]] = {}
        self.undecided: set[str] = set()
        """The tasks whose way on is not known."""
        # From the end backwards, so that one sweep settles the forks that are in no loop.
        for name in [node.name for node in reversed(graph.nodes) if node.kind == "task"]:
            forks = len(self._forks)
            self._shares[self._entrances[name]] = self._ways(name, model.tasks[name])
            if len(self._forks) > forks:
                self.undecided.add(name)
        # The other points only pass shares on, and are folded into these.
        self._kept = {
            p: row for row, p in enumerate([_OUT, *self._entrances.values(), *self._forks])
        }
        self._reach = _sum_of_powers(np.array([self._row(self._shares[p]) for p in self._kept]))

    def totals(self, costs: Any) -> tuple[Any, Any]:
        """The least and the most that an entity of each arrival runs up.

        `costs` has a row for each task, and a column for each thing that a visit costs.
        """
        tasks, arrivals = len(self._entrances), self._model.arrivals.values()
        starts = [self._entrance(arrival.spawn) for arrival in arrivals]
        certain = self._reach[:, 1 : tasks + 1] @ costs
        to_forks = self._reach[:, tasks + 1 :]
        forks = []
        for points in self._forks.values():
            ways = np.array([self._row([(point, 1)]) for point in points])
            used = np.flatnonzero(ways.any(axis=0))
            onward = ways[:, used] @ to_forks[used]
            later = np.flatnonzero(onward.any(axis=0))
            forks.append((ways[:, used] @ certain[used], onward[:, later], later))
        low, high = (
            certain[starts] + to_forks[starts] @ _settle(forks, costs.shape[1], most)
            for most in (False, True)
        )
        return np.where(low > _ENDLESS, np.inf, low), np.where(high > _ENDLESS, np.inf, high)

    def _ways(self, name: str, task: Task) -> list[tuple[int, float]]:
        success = [(self._route(task), 1.0)]
        if task.spawn:
            success.append((self._entrance(task.spawn.task), 1.0))
        done = self._point(success)
        if task.fail:
            done = self._branch(task.fail, self._entrance(task.on_fail), done)
        branches = [each for _, _, each in task.wait.branches()] if task.wait else []
        resources = [self._model.resources[each] for each in task.resource]
        interrupted = any(each.task == name for each in self._model.interrupts)
        interrupted = interrupted or any(each.evicts for each in resources)
        may_stop = bool(
            task.balk
            or task.patience is not None
            or may_block(self._model, task)
            or (task.calls_python and task.on_fail)
            or any(not (each.timeout or each.group) for each in branches)
            or any(each.queue_limit is not None for each in resources)
            or (interrupted and task.on_interrupt == "abandon")
        )
        children = [self._entrance(each.task) for each in branches if each.task]
        if task.balk:
            children = [self._fork([child, _OUT]) for child in children]
        if may_stop:
            detours = task.on_balk, task.on_renege, task.on_fail, task.on_interrupt_next, None
            done = self._fork([done, *map(self._entrance, detours)])
        return [(point, 1.0) for point in (done, *children)]

    def _route(self, task: Task) -> int:
        if (route := task.next) is None:
            return _OUT
        if total := sum(route.weights.values()):
            return self._point((self._entrance(to), w / total) for to, w in route.weights.items())
        point = self._entrance(route.default)
        for rule in reversed(route.when):
            point = self._branch(rule.condition, self._entrance(rule.task), point)
        return point

    def _branch(self, condition: Expression, yes: int, no: int) -> int:
        if (share := chance(condition)) is None:
            return self._fork([yes, no])
        return self._point([(yes, share), (no, 1 - share)])

    def _entrance(self, task: str | None) -> int:
        return _OUT if task is None else self._entrances[task]

    def _point(self, shares: Iterable[tuple[int, float]]) -> int:
        self._shares.append(list(shares))
        return len(self._shares) - 1

    def _fork(self, ways: list[int]) -> int:
        self._forks[point := self._point([])] = list(dict.fromkeys(ways))
        return point

    def _row(self, shares: list[tuple[int, float]]) -> Any:
        row, left = np.zeros(len(self._kept)), list(shares)
        while left:
            point, share = left.pop()
            if point in self._kept:
                row[self._kept[point]] += share
            else:
                left += [(onward, share * part) for onward, part in self._shares[point]]
        return row


def _settle(forks: list[tuple[Any, Any, Any]], columns: int, most: bool) -> Any:
    """What lies beyond each fork, if it always takes the cheapest way, or the dearest.

    A fork is, for each way, what is certain and the visits to later forks; then which those are.
    """
    values = np.zeros((len(forks), columns))
    for _ in range(_MOST_SWEEPS):
        before = values.copy()
        for place, (certain, onward, later) in enumerate(forks):
            ways = certain + onward @ values[later]
            values[place] = np.minimum(ways.max(axis=0) if most else ways.min(axis=0), _VAST)
        if not (growing := values > before * (1 + 1e-10)).any():
            break
    return np.where(growing & most, _VAST, values)


def _sum_of_powers(step: Any) -> Any:
    """I + A + A² + …, by doubling. Unlike an inverse, it shows a loop with no way out as vast."""
    total = np.eye(len(step))
    for _ in range(80):
        if step.max() < 1e-17:
            break
        total = np.minimum(total + step @ total, _VAST)
        step = np.minimum(step @ step, _VAST)
    return total
