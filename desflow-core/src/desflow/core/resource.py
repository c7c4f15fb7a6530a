"""Resources: units that tasks and SimPy processes wait for in one line."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Protocol

import simpy

from desflow.core.kernel import Action, consequences
from desflow.core.lines import RankedLine
from desflow.core.rehearsal import require_real
from desflow.core.request import Request

ORDERS = ("fifo", "lifo", "priority")


class Claimant(Protocol):
    """What asks for a unit. Only a ranked, preemptive or breakable resource reads any of this."""

    priority: float
    preempt: bool
    ahead: bool
    """Whether it goes before others of its priority."""

    def evict(self, resource: Resource, by: Any, since: float) -> None:
        """Its unit has gone to the claimant `by`, or to a breakdown if that is None."""


class Resource:
    """Units of something, such as staff or machines. The capacity may change, and may be 0."""

    def __init__(
        self,
        env: simpy.Environment,
        capacity: float = 1,
        queue: str = "fifo",
        preempt: bool = False,
        queue_limit: int | None = None,
        name: str = "resource",
    ) -> None:
        check_order(queue, preempt)
        self.env, self.name, self.order = env, name, queue
        self.preempt, self.queue_limit = preempt, queue_limit
        self.capacity = self.nominal = capacity
        self.in_use = 0
        self.down = False
        self.breakable = False
        self.line: Any = OrderedDict()
        """Each waiter, and the action to take when it has its unit."""
        self.plain = queue == "fifo" and queue_limit is None
        """Whether a unit may change hands in one step, because nothing could tell. If not, a freed
        unit is granted only once whoever freed it has had the chance to ask again, as in SimPy."""
        self._last = queue == "lifo"
        self._ready = consequences(env)
        self._holders: RankedLine | None = None
        """Each holder's priority, and when it was granted its unit."""
        self._asked: dict[Any, int] = {}
        self._tickets = count()
        if queue == "priority":
            self.rank_line()
        if preempt:
            self.track_holders()
        self.reset(env.now)

    # SimPy's interface

    def request(self, priority: float = 0, preempt: bool = True) -> Request:
        """An event that fires when a unit is granted. In a `with` block it is given back."""
        return Request(self, priority, preempt)

    def release(self, request: Request) -> simpy.Event:
        """Give a request's unit back, or withdraw it if it is still waiting."""
        request.withdraw()
        return self.env.timeout(0)

    @property
    def count(self) -> int:
        return self.in_use

    @property
    def queue(self) -> Sequence[Any]:
        """The waiters, next to be served first."""
        return _Queue(self)

    # What both tasks and requests do

    @property
    def full(self) -> bool:
        """Whether a new request would have to wait, and finds the queue at its limit."""
        limit, waiting = self.queue_limit, len(self.line)
        must_wait = waiting > 0 or self.in_use >= self.capacity
        return limit is not None and must_wait and waiting >= limit

    def ask(self, claimant: Any, now: float, then: Action) -> bool:
        """Call `then(claimant, now)` when it has a unit. Return whether that is not yet."""
        if not self.plain:
            return self._ask_in_turn(claimant, now, then)
        if self.in_use < self.capacity:
            self.in_use += 1
            self._busy -= now
            then(claimant, now)
            return False
        self.line[claimant] = then
        self._queued -= now
        return True

    def _ask_in_turn(self, claimant: Any, now: float, then: Action) -> bool:
        if self._holders is not None:
            self._asked[claimant] = next(self._tickets)
        if self.in_use < self.capacity and not self.line:
            self._grant((claimant, then), now)
            return False
        self.line[claimant] = then
        self._queued -= now
        self._serve(now)
        return claimant in self.line

    def give_back(self, claimant: Any, now: float) -> None:
        if not self.plain:
            if self._holders is None or self._holders.pop(claimant):  # or else it was evicted
                self._free(claimant, now)
                if self.line:
                    self._ready.append((self, Resource._serve))
        elif self.in_use > self.capacity:
            self._free(claimant, now)
        elif self.line:  # the unit changes hands, so the number in use stays
            self._ready.append(self.line.popitem(self._last))
            self._queued += now
        else:
            self.in_use -= 1
            self._busy += now

    def withdraw(self, claimant: Any, now: float) -> bool:
        """Take a waiter out of the line. Return False if it has been granted a unit already."""
        if self.line.pop(claimant, None) is None:
            return False
        self._asked.pop(claimant, None)
        self._queued += now
        if self.preempt:  # the new head may displace someone
            self._ready.append((self, Resource._serve))
        return True

    def resize(self, capacity: float) -> None:
        """Growth serves waiters at once. Shrinking interrupts nobody."""
        require_real(self.env, "change a holder")
        now = self.env.now
        self._account(now)
        self.nominal, self.capacity = capacity, 0 if self.down else capacity
        self._serve(now)

    def fail(self, evict: bool) -> None:
        """Take all units out until `repair`."""
        now = self.env.now
        self._account(now)
        self.down = True
        self._failures += 1
        self.resize(self.nominal)
        if evict and self._holders is not None:
            for holder in sorted(self._holders, key=self._asked.__getitem__):
                self._evict(holder, None, now)

    def repair(self) -> None:
        self._account(self.env.now)
        self.down = False
        self.resize(self.nominal)

    def holds(self, claimant: Any) -> bool:
        """Whether a claimant that was granted a unit has not been evicted."""
        return self._holders is None or claimant in self._holders

    def rank_line(self) -> None:
        """From now on, let waiters with `ahead` set go first."""
        if not isinstance(self.line, RankedLine):
            waiting, self.line = self.line, RankedLine(self._rank)
            for claimant, then in waiting.items():
                self.line[claimant] = then

    def track_holders(self) -> None:
        """From now on, know who holds the units, so that they can be evicted."""
        if self._holders is None:
            self.plain = False
            self._holders = RankedLine(lambda holder, _: (-holder.priority, -self._asked[holder]))

    def _rank(self, claimant: Claimant, ticket: int) -> tuple[Any, ...]:
        priority = claimant.priority if self.order == "priority" else 0
        if getattr(claimant, "ahead", False):
            return priority, 0, ticket
        return priority, 1, -ticket if self._last else ticket

    def _serve(self, now: float) -> None:
        while self.line and (self.in_use < self.capacity or self._displace(now)):
            self._queued += now
            self._grant(self.line.popitem(self._last), now)

    def _grant(self, waiter: tuple[Any, Action], now: float) -> None:
        self.in_use += 1
        self._busy -= now
        if self._holders is not None:
            self._holders[waiter[0]] = waiter[0].priority, now
        self._ready.append(waiter)

    def _displace(self, now: float) -> bool:
        if not self.preempt or not self._holders or self.in_use > self.capacity:
            return False
        head, _ = self.line.first()
        holder, (priority, _) = self._holders.first()
        if not head.preempt or priority <= head.priority:
            return False
        self._evict(holder, head, now)
        return True

    def _evict(self, holder: Claimant, by: Any, now: float) -> None:
        assert self._holders is not None
        _, since = self._holders.pop(holder)
        self._free(holder, now)
        holder.evict(self, by, since)

    def _free(self, claimant: Any, now: float) -> None:
        if self.in_use > self.capacity:
            self._account(now)
        self._asked.pop(claimant, None)
        self.in_use -= 1
        self._busy += now

    # Statistics. An integral over time is kept as the sum of the times when its count fell, less
    # those when it rose, so each change costs one addition.

    def reset(self, now: float) -> None:
        self._since = self._accounted = now
        self._busy, self._queued = -self.in_use * now, -len(self.line) * now
        self._available = self._downtime = 0.0
        self._failures = 0

    def _account(self, now: float) -> None:
        self._available, self._downtime = self.available_time(now), self._time_down(now)
        self._accounted = now

    def available_time(self, now: float) -> float:
        """Unit-seconds of capacity. A unit that finishes a job after a cut still counts."""
        if now == self._accounted:
            return self._available
        return self._available + max(self.capacity, self.in_use) * (now - self._accounted)

    def _time_down(self, now: float) -> float:
        return self._downtime + self.down * (now - self._accounted)

    def readings(self, now: float, level: int) -> Iterator[tuple[str, Any]]:
        yield "capacity", self.capacity
        yield "in_use", self.in_use
        yield "queue_length", len(self.line)
        yield "utilization", _percent(self.in_use, self.capacity)
        if self.breakable:
            yield "down", int(self.down)
        if level >= 2:
            busy, queued = self._busy + self.in_use * now, self._queued + len(self.line) * now
            yield "utilization_avg", _percent(busy, self.available_time(now))
            yield "queue_length_avg", time_average(queued, now - self._since, len(self.line))
            if self.breakable:
                yield "downtime", self._time_down(now)
                yield "failures", self._failures


def check_order(queue: str, preempt: bool) -> None:
    if queue not in ORDERS:
        raise ValueError(f"queue must be one of {', '.join(ORDERS)}, got {queue!r}")
    if preempt and queue != "priority":
        raise ValueError("preempt needs queue: priority")


def time_average(area: float, elapsed: float, current: float) -> float:
    return max(area, 0.0) / elapsed if elapsed else float(current)


def _percent(part: float, whole: float) -> float:
    return min(100.0, max(0.0, 100 * part / whole)) if whole else 0.0


class _Queue(Sequence[Any]):
    """A view of a line, so that `len(resource.queue)` costs nothing."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource

    def __len__(self) -> int:
        return len(self._resource.line)

    def __iter__(self) -> Iterator[Any]:
        line = self._resource.line
        newest_first = self._resource.order == "lifo" and isinstance(line, OrderedDict)
        yield from reversed(line) if newest_first else line

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __eq__(self, other: object) -> bool:
        return list(self) == other

    def __repr__(self) -> str:
        return repr(list(self))
