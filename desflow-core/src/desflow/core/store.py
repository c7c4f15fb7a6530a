"""Stores: items that are kept until something takes them."""

from collections import OrderedDict
from collections.abc import Iterable
from heapq import merge
from itertools import count
from math import inf
from typing import Any

import simpy

from desflow.core.kernel import Action
from desflow.core.shelves import NOTHING, Filter, Match, PriorityShelf, Shelf, field_of
from desflow.core.stock import Stock, Transfer


class Store(Stock):
    """Puts and gets are served in order, but a get whose filter matches nothing blocks no other."""

    def __init__(
        self,
        env: simpy.Environment,
        capacity: float = inf,
        priority: bool = False,
        items: Iterable[Any] | None = None,
        name: str = "store",
    ) -> None:
        self.priority = priority
        self.items: Any = PriorityShelf() if priority else Shelf()
        for item in items or ():
            self.items.append(item)
        if len(self.items) > capacity:
            raise ValueError(f"{len(self.items)} items do not fit in a capacity of {capacity}")
        # Waiting gets by the field and value that they want, so a new item meets only its takers.
        self._wanted: dict[tuple[str | None, Any], OrderedDict[Any, int]] = {}
        self._fields: set[str] = set()
        self._fickle: OrderedDict[Any, None] = OrderedDict()
        self._tickets = count()
        super().__init__(env, capacity, name)

    @property
    def level(self) -> int:  # type: ignore[override]
        return len(self.items)

    def put(self, item: Any) -> Transfer:
        """An event that fires once the item is in. A priority store takes a PriorityItem."""
        return Transfer(self, self.ask_put, item)

    def get(self, filter: Filter | None = None) -> Transfer:
        """An event that fires with the first item, or with the oldest that `filter` accepts."""
        if filter is not None and self.priority:
            raise ValueError("a priority store takes no filter")
        return Transfer(self, self.ask_get, filter)

    def ask_get(self, waiter: Any, want: Filter | None, now: float, then: Action) -> None:
        self._retry_fickle(now)
        if not (self.items and self._take(waiter, want, now, then)):
            self.get_queue[waiter] = want, then
            key = _key(want)
            self._wanted.setdefault(key, OrderedDict())[waiter] = next(self._tickets)
            if key[0] is not None:
                self._fields.add(key[0])
            if want is not None and not isinstance(want, Match):
                self._fickle[waiter] = None
        if self.put_queue:
            self.serve(now)

    def withdraw(self, waiter: Any, now: float) -> bool:
        if waiter in self.get_queue:
            self._forget(waiter)
            return True
        return super().withdraw(waiter, now)

    def serve(self, now: float) -> None:
        while self.put_queue and len(self.items) < self.capacity:
            waiter, (item, then) = self.put_queue.popitem(False)
            self.items.append(item)
            self._moved(now)
            self._ready.append((waiter, then))
            if self.get_queue:
                self._offer(item, now)
                self._retry_fickle(now)

    def _offer(self, item: Any, now: float) -> None:
        """Give a new item to the first waiting get that accepts it."""
        keys = [(None, None), *((field, field_of(item, field)) for field in self._fields)]
        takers: Iterable[Any] = self.get_queue
        if self._fields and all(value is not NOTHING for _, value in keys):
            groups = [self._wanted[key].items() for key in keys if key in self._wanted]
            takers = (waiter for waiter, _ in merge(*groups, key=lambda taker: taker[1]))
        for waiter in takers:
            want, then = self.get_queue[waiter]
            if want is None or want(item):
                self._forget(waiter)
                self._take(waiter, want, now, then)
                return

    def _retry_fickle(self, now: float) -> None:
        """A filter that reads more than its item may now accept one that it turned down."""
        if self._fickle and self.items:
            for waiter in list(self._fickle):
                want, then = self.get_queue[waiter]
                if self.items and self._take(waiter, want, now, then):
                    self._forget(waiter)

    def _take(self, waiter: Any, want: Filter | None, now: float, then: Action) -> bool:
        item = self.items.take(want)
        if item is NOTHING:
            return False
        waiter.item = item
        self._moved(now)
        self._ready.append((waiter, then))
        return True

    def _forget(self, waiter: Any) -> None:
        key = _key(self.get_queue.pop(waiter)[0])
        del self._wanted[key][waiter]
        if not self._wanted[key]:
            del self._wanted[key]
        self._fickle.pop(waiter, None)


def _key(want: Filter | None) -> tuple[str | None, Any]:
    return (want.field, want.value) if isinstance(want, Match) else (None, None)
