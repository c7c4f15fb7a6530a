"""Taking a model's `measures` during a run, in memory that does not grow with it."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from math import inf
from typing import Any

from desflow.core.clock import Clock
from desflow.flow.contended import ContendedTask
from desflow.flow.flow import Flow
from desflow.flow.job import Job, Status
from desflow.flow.task import Task
from desflow.model.studies import HOUR, Measure

MOST_GROUPS = 1000
_QUARTER_HOUR = 900  # every zone's hours begin on one
_GAVE_UP = ("balked", "reneged")


class _Hours:
    """The local hour of the day at simulation times, looked up once for each quarter of an hour."""

    def __init__(self, clock: Clock) -> None:
        phase = self._phase = clock.origin / 1000 % _QUARTER_HOUR
        self._of = lru_cache(256)(lambda n: clock.local((n + 0.5) * _QUARTER_HOUR - phase).hour)

    def at(self, _: Job, time: float) -> int:
        return self._of((time + self._phase) // _QUARTER_HOUR)

    def split(self, start: float, end: float) -> Iterator[tuple[int, float]]:
        """The hours that a stretch of time touches, with its seconds in each."""
        first, last = (int((time + self._phase) // _QUARTER_HOUR) for time in (start, end))
        for quarter in range(first, last + 1):
            begins = quarter * _QUARTER_HOUR - self._phase
            if (seconds := min(end, begins + _QUARTER_HOUR) - max(start, begins)) > 0:
                yield self._of(float(quarter)), seconds


def _attribute(name: str, job: Job, _: float) -> str:
    value: Any = job.attrs
    for key in (name,) if name in value else name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


class Gauge:
    """One measure, in all and by group. Make it before the clock starts."""

    def __init__(self, flow: Flow, name: str, spec: Measure, hours: _Hours) -> None:
        self.flow, self.name, self.spec, self.hours = flow, name, spec, hours
        self.since = flow.start + flow.model.simulation.warmup
        self.whole = [0.0, 0.0]
        self.groups: dict[str, dict[Any, list[float]]] = {by: {} for by in spec.by}
        self._keys: list[tuple[str, Callable[[Job, float], Any], dict[Any, list[float]]]] = [
            (by, hours.at if by == HOUR else partial(_attribute, by.removeprefix("attr.")), cells)
            for by, cells in self.groups.items()
        ]
        self.attach()

    def attach(self) -> None:
        raise NotImplementedError

    def close(self, now: float) -> None:
        """Count what is unfinished at the end of the run."""

    def cells(self, job: Job, time: float) -> list[list[float]]:
        """The totals that an entity counts in, going by the time at which it came."""
        if time < self.since:
            return []
        found = [self.whole]
        for by, key, cells in self._keys:
            group = key(job, time)
            found.append(cells.get(group) or self.new_cell(by, group))
        return found

    def new_cell(self, by: str, group: Any) -> list[float]:
        if len(self.groups[by]) >= MOST_GROUPS:
            message = f"'{by}' has more than {MOST_GROUPS} values, which is too many to group by"
            raise self.flow.error(("measures", self.name, "by"), message)
        return self.groups[by].setdefault(group, [0.0, 0.0])

    def count(self, job: Job, time: float, amount: float) -> None:
        for cell in self.cells(job, time):
            cell[0] += amount
            cell[1] += 1

    def value(self, cell: list[float]) -> Any:
        return cell[0], cell[1]

    def values(self) -> Iterator[tuple[str, Any]]:
        yield f"measures.{self.name}", self.value(self.whole)
        for by, cells in self.groups.items():
            for group, cell in cells.items():
                label = f"{group:02}" if by == HOUR else group
                yield f"measures.{self.name}.{by}={label}", self.value(cell)


class ServiceLevel(Gauge):
    def attach(self) -> None:
        # A wait of exactly the limit is in time, whatever rounding did to the two clock readings.
        self._within = (self.spec.within or 0) + 1e-6
        for name in self.spec.service_level:
            _watch(self.flow.tasks[name], on_start=self._started, on_loss=self._lost)

    def _started(self, job: Job, now: float) -> None:
        self.count(job, job.since, now - job.since <= self._within)

    def _lost(self, job: Job, now: float, status: Status) -> None:
        if job.first_wait is None:
            self.count(job, job.since, 0)

    def close(self, now: float) -> None:
        for name in self.spec.service_level:
            for job in _waiting(self.flow.tasks[name]):
                self.count(job, job.since, 0)


class Abandonment(Gauge):
    def attach(self) -> None:
        for name in self.spec.abandonment:
            _watch(self.flow.tasks[name], on_start=self._started, on_loss=self._lost)

    def _started(self, job: Job, now: float) -> None:
        self.count(job, job.since, 0)

    def _lost(self, job: Job, now: float, status: Status) -> None:
        if job.first_wait is None:
            self.count(job, job.since, status["status"] in _GAVE_UP)


class TimeInSystem(Gauge):
    def attach(self) -> None:
        for name in self.spec.time_in_system:
            _watch(self.flow.origin(name), on_end=self._ended)

    def _ended(self, job: Job, now: float, status: Status | None) -> None:
        if status is None:
            self.count(job, job.born, now - job.born)

    def close(self, now: float) -> None:
        """Those still inside count with their time so far, unless that would lower the mean."""
        inside = [job for job in _inside(self.flow) if job.owner.name in self.spec.time_in_system]
        for job in sorted(inside, key=lambda job: job.born):
            for cell in self.cells(job, job.born):
                if (now - job.born) * cell[1] >= cell[0]:
                    cell[0] += now - job.born
                    cell[1] += 1


class StaffHours(Gauge):
    """Rostered hours. By an attribute, they are the hours of work on those entities."""

    def attach(self) -> None:
        flow, self._counted, self._staff = self.flow, self.flow.env.now, 0.0
        self._keys = [key for key in self._keys if key[0] != HOUR]
        self._recount()
        for name in self.spec.staff_hours:
            for key in ("current_cap", "max_cap"):
                parameter = flow.env.registry.get(f"{flow.sim_id}.resources.{name}.{key}")
                parameter.followers.append(self._recount)
        for task in flow.tasks.values() if self._keys else ():
            if units := len({*task.spec.resource} & {*self.spec.staff_hours}):
                task.onward = task.onward or (lambda job, now: job.owner.ended(job, now, None))
                worked = partial(self._worked, units)
                _watch(task, onward=worked, on_loss=worked)

    def _recount(self, _: object = None) -> None:
        flow = self.flow
        time, end = max(self._counted, self.since), min(flow.env.now, flow.model.run.until or inf)
        if self._staff and time < end:
            if self._staff == inf:
                raise flow.error(
                    ("measures", self.name), "an unlimited resource has no staff-hours"
                )
            self.whole[0] += self._staff * (end - time)
            for hour, seconds in self.hours.split(time, end) if HOUR in self.groups else ():
                self.new_cell(HOUR, hour)[0] += self._staff * seconds
        self._counted = flow.env.now
        self._staff = sum(flow.resources[name].nominal for name in self.spec.staff_hours)

    def _worked(self, units: int, job: Job, now: float, status: Status | None = None) -> None:
        if status is not None:
            if job.first_wait is None:
                return
            now = now if job.stopped is None else job.stopped
        for cell in self.cells(job, now)[1:]:
            cell[0] += units * (now - max(job.since, self.since))

    def close(self, now: float) -> None:
        self._recount()

    def value(self, cell: list[float]) -> Any:
        return round(cell[0] / 3600, 9)  # so that equal rosters compare equal


_GAUGES = {
    "service_level": ServiceLevel,
    "abandonment": Abandonment,
    "time_in_system": TimeInSystem,
    "staff_hours": StaffHours,
}


def attach_gauges(flow: Flow) -> list[Gauge]:
    hours, measures = _Hours(flow.env.clock), flow.model.measures
    return [_GAUGES[spec.kind](flow, name, spec, hours) for name, spec in measures.items()]


def _watch(part: Any, **hooks: Callable[..., None]) -> None:
    """Call each function ahead of whatever that hook of the part calls already."""

    def both(first: Callable[..., None], then: Callable[..., None], *arguments: Any) -> None:
        first(*arguments)
        then(*arguments)

    for hook, function in hooks.items():
        earlier = getattr(part, hook)
        setattr(part, hook, function if earlier is None else partial(both, function, earlier))


def _waiting(task: Task) -> list[Job]:
    if isinstance(task, ContendedTask):
        return [job for job in task.live if job.first_wait is None]
    line = task.unit.line.items() if task.unit else ()
    return [job for job, then in line if then == task.started]


def _inside(flow: Flow) -> list[Job]:
    """One job for each entity in the model; a child flow shares its parent's key."""
    found = [entry[4] for entry in flow.env.heap if _is_plain_service(entry)]
    for task in flow.tasks.values():
        found += task.live if isinstance(task, ContendedTask) else _waiting(task)
    return list({job.key: job for job in sorted(found, key=lambda job: -job.born)}.values())


def _is_plain_service(entry: tuple[Any, ...]) -> bool:
    return type(getattr(entry[3], "__self__", None)) is Task
