"""The orders in which a store keeps its items."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any, NamedTuple

from simpy import PriorityItem

NOTHING: Any = sentinel("NOTHING")
Filter = Callable[[Any], object]


class Match(NamedTuple):
    """A filter that depends on the item alone, so an item that fails it once always will.

    If `field` is set, it accepts only items whose `field` equals `value`.
    """

    test: Filter
    field: str | None = None
    value: Any = None

    def __call__(self, item: Any) -> object:
        return self.test(item)


def field_of(item: Any, field: str) -> Any:
    """An item's value to index it by, or NOTHING if it has none that can be."""
    value = item.get(field, NOTHING) if isinstance(item, dict) else NOTHING
    return NOTHING if isinstance(value, dict | list | set) else value


class Shelf(deque[Any]):
    """Oldest first. It reads like the list of a SimPy store."""

    def take(self, accepts: Filter | None) -> Any:
        if accepts is None:
            return self.popleft()
        for index, item in enumerate(self):
            if accepts(item):
                del self[index]
                return item
        return NOTHING

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index] if isinstance(index, slice) else super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | deque) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(list(self))


class PriorityShelf:
    """Lowest priority value first, then oldest. An item that is no PriorityItem is its own."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, Any]] = []
        self._tickets = count()

    def append(self, item: Any) -> None:
        priority = item.priority if isinstance(item, PriorityItem) else item
        heappush(self._heap, (priority, next(self._tickets), item))

    def take(self, accepts: None) -> Any:
        return heappop(self._heap)[2]

    def __iter__(self) -> Iterator[Any]:
        return (item for _, _, item in sorted(self._heap))

    def __len__(self) -> int:
        return len(self._heap)


class IndexedShelf:
    """Oldest first, and quick to find a Match on one of `fields`."""

    def __init__(self, fields: list[str], items: Iterable[Any]) -> None:
        self._items: OrderedDict[int, Any] = OrderedDict()
        self._indexes: dict[str, dict[Any, OrderedDict[int, Any]]] = {name: {} for name in fields}
        self._filed: dict[int, list[Any]] = {}
        self._tickets = count()
        for item in items:
            self.append(item)

    def append(self, item: Any) -> None:
        ticket = next(self._tickets)
        self._items[ticket] = item
        self._filed[ticket] = values = [field_of(item, field) for field in self._indexes]
        for value, index in zip(values, self._indexes.values(), strict=True):
            if value not in index:
                index[value] = OrderedDict()
            index[value][ticket] = item

    def take(self, accepts: Filter | None) -> Any:
        candidates: dict[int, Any] = self._items
        # An item without the field must still meet the filter, which reports it.
        if (
            isinstance(accepts, Match)
            and accepts.field
            and NOTHING not in self._indexes[accepts.field]
        ):
            candidates = self._indexes[accepts.field].get(accepts.value, {})
        for ticket, item in candidates.items():
            if accepts is None or accepts(item):
                self._remove(ticket)
                return item
        return NOTHING

    def _remove(self, ticket: int) -> None:
        del self._items[ticket]
        for value, index in zip(self._filed.pop(ticket), self._indexes.values(), strict=True):
            del index[value][ticket]
            if not index[value]:
                del index[value]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def __len__(self) -> int:
        return len(self._items)
