"""A waiting line in an order of its own, where an OrderedDict serves for first come, first out."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any


class RankedLine:
    """A mapping with the part of OrderedDict's interface that holders use, lowest rank first.

    `rank(member, ticket)` must include the ticket, which rises with each member added.
    """

    def __init__(self, rank: Callable[[Any, int], tuple[Any, ...]]) -> None:
        self._rank = rank
        self._tickets = count()
        self._heap: list[tuple[Any, ...]] = []
        self._entries: dict[Any, tuple[Any, ...]] = {}

    def __setitem__(self, member: Any, value: Any) -> None:
        self._entries[member] = entry = (*self._rank(member, next(self._tickets)), member, value)
        heappush(self._heap, entry)

    def pop(self, member: Any, default: Any = None) -> Any:
        """Remove a member. Its heap entry goes when it surfaces, or when most are stale."""
        entry = self._entries.pop(member, None)
        if len(self._heap) > 2 * len(self._entries) + 64:
            self._heap = list(self._entries.values())
            heapify(self._heap)
        return default if entry is None else entry[-1]

    def first(self) -> tuple[Any, Any]:
        heap = self._heap
        while self._entries.get(heap[0][-2]) is not heap[0]:
            heappop(heap)
        return heap[0][-2], heap[0][-1]

    def popitem(self, last: bool = False) -> tuple[Any, Any]:
        item = self.first()
        del self._entries[heappop(self._heap)[-2]]
        return item

    def items(self) -> list[tuple[Any, Any]]:
        return [(entry[-2], entry[-1]) for entry in sorted(self._entries.values())]

    def __iter__(self) -> Iterator[Any]:
        return (member for member, _ in self.items())

    def __contains__(self, member: Any) -> bool:
        return member in self._entries

    def __len__(self) -> int:
        return len(self._entries)
