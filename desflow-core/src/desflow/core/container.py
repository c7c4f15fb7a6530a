"""Containers: an amount of something, such as fuel."""

from math import inf

import simpy

from desflow.core.rehearsal import require_real
from desflow.core.stock import Stock, Transfer


class Container(Stock):
    """Gets are served strictly in order, and so are puts. Amounts move whole."""

    def __init__(
        self,
        env: simpy.Environment,
        capacity: float = inf,
        init: float = 0,
        name: str = "container",
    ) -> None:
        if not 0 <= init <= capacity:
            raise ValueError(f"init must be from 0 to the capacity {capacity}, got {init}")
        self.level = init
        super().__init__(env, capacity, name)

    def put(self, amount: float) -> Transfer:
        return Transfer(self, self.ask_put, checked_amount(amount))

    def get(self, amount: float) -> Transfer:
        return Transfer(self, self.ask_get, checked_amount(amount))

    def set_level(self, level: float) -> None:
        require_real(self.env, "change a holder")
        self.level = level
        self._moved(self.env.now)
        self.serve(self.env.now)

    def serve(self, now: float) -> None:
        gets, puts = self.get_queue, self.put_queue
        while True:
            if puts and _fits(puts[next(iter(puts))][0], self.capacity - self.level):
                waiter, (amount, then) = puts.popitem(False)
                self.level = min(self.level + amount, self.capacity)
            elif gets and _fits(gets[next(iter(gets))][0], self.level):
                waiter, (amount, then) = gets.popitem(False)
                self.level = max(self.level - amount, 0.0)
            else:
                return
            self._moved(now)
            self._ready.append((waiter, then))


def _fits(amount: float, room: float) -> bool:
    """Allowing for rounding, so that three amounts of 0.1 fit in 0.3."""
    return amount <= room or amount - room < 1e-9 * min(amount, 1)


def checked_amount(amount: float) -> float:
    if not 0 < amount < inf:
        raise ValueError(f"an amount must be above 0, got {amount!r}")
    return amount
