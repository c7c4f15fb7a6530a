"""What stores and containers share: a level, a capacity, and lines of gets and puts."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Self

import simpy

from desflow.core.kernel import Action, consequences
from desflow.core.rehearsal import TRIAL, require_real
from desflow.core.resource import time_average


class Stock:
    """A waiter is a task instance or a Transfer. A get sets its `item` before it goes on."""

    level: float
    _last_level: float
    _last_move: float

    def __init__(self, env: simpy.Environment, capacity: float, name: str) -> None:
        self.env, self.capacity, self.name = env, capacity, name
        self.get_queue: OrderedDict[Any, tuple[Any, Action]] = OrderedDict()
        self.put_queue: OrderedDict[Any, tuple[Any, Action]] = OrderedDict()
        self.followers: list[Callable[[float], object]] = []
        """Called with the level after each change to it."""
        self._ready = consequences(env)
        self.reset(env.now)

    def ask_get(self, waiter: Any, want: Any, now: float, then: Action) -> None:
        """Call `then(waiter, now)`, as a consequence, once it has an amount or an item."""
        self.get_queue[waiter] = want, then
        self.serve(now)

    def ask_put(self, waiter: Any, load: Any, now: float, then: Action) -> None:
        self.put_queue[waiter] = load, then
        self.serve(now)

    def withdraw(self, waiter: Any, now: float) -> bool:
        """Take a waiter out of its line. Return False if it has been served already."""
        if not (self.get_queue.pop(waiter, None) or self.put_queue.pop(waiter, None)):
            return False
        self.serve(now)
        return True

    def resize(self, capacity: float) -> None:
        """Change the capacity. What is over it stays."""
        require_real(self.env, "change a holder")
        self.capacity = capacity
        self.serve(self.env.now)

    def serve(self, now: float) -> None:
        """Move everything that can be moved."""
        raise NotImplementedError

    def _moved(self, now: float) -> None:
        self._area += self._last_level * (now - self._last_move)
        self._last_level = level = self.level
        self._last_move = now
        for follower in self.followers:
            follower(level)

    def reset(self, now: float) -> None:
        self._area, self._last_level = 0.0, self.level
        self._since = self._last_move = now

    def readings(self, now: float, level: int) -> Iterator[tuple[str, Any]]:
        yield "capacity", self.capacity
        yield "level", self.level
        yield "getters_waiting", len(self.get_queue)
        yield "putters_waiting", len(self.put_queue)
        if level >= 2:
            area = self._area + self._last_level * (now - self._last_move)
            yield "level_avg", time_average(area, now - self._since, self.level)


class Transfer(simpy.Event):
    """A SimPy process's get or put. Leaving its `with` block withdraws it if it still waits."""

    item: Any = None

    def __init__(
        self, stock: Stock, ask: Callable[[Any, Any, float, Action], None], what: Any
    ) -> None:
        self.env = env = stock.env
        if TRIAL.get():
            require_real(env, "use a store or container")
        self.callbacks = []
        self.resource = stock
        ask(self, what, env.now, Transfer._served)
        if self not in stock.get_queue and self not in stock.put_queue:
            self._served(env.now)

    def _served(self, now: float) -> None:
        if not self.triggered:
            self.succeed(self.item)

    def cancel(self) -> None:
        self.resource.withdraw(self, self.env.now)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not GeneratorExit:
            self.cancel()
