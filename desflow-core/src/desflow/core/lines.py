"""A waiting line in an order of its own, where an OrderedDict serves for first come, first out."""

from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Any

_set, _pop = dict.__setitem__, dict.pop


class RankedLine(dict[Any, Any]):
    """The part of OrderedDict's interface that holders use, with the lowest rank first.

    `rank(member, ticket)` must include the ticket, which rises with each member added. It is a
    dict from each member to its heap entry, so that `len` and `in` run no Python.
    """

    __slots__ = ("_heap", "_rank", "_tickets")

    def __init__(self, rank: Callable[[Any, int], tuple[Any, ...]]) -> None:
        self._rank = rank
        self._tickets = count()
        self._heap: list[tuple[Any, ...]] = []

    def __setitem__(self, member: Any, value: Any) -> None:
        rank = self._rank
        entry = rank(member, next(self._tickets)) + (member, value)  # noqa: RUF005
        _set(self, member, entry)
        heappush(self._heap, entry)

    def pop(self, member: Any, default: Any = None) -> Any:
        """Remove a member. Its heap entry goes when it surfaces, or when most are stale."""
        entry = _pop(self, member, None)
        if len(self._heap) > 2 * len(self) + 16:
            self._heap = list(self.values())
            heapify(self._heap)
        return default if entry is None else entry[-1]

    def first(self) -> tuple[Any, Any]:
        heap = self._heap
        while self.get(heap[0][-2]) is not heap[0]:
            heappop(heap)
        item: tuple[Any, Any] = heap[0][-2:]
        return item

    def popitem(self, last: bool = False) -> tuple[Any, Any]:
        item = self.first()
        _pop(self, heappop(self._heap)[-2])
        return item

    def items(self) -> Any:
        return [entry[-2:] for entry in sorted(self.values())]

    def __iter__(self) -> Iterator[Any]:
        return (member for member, _ in self.items())
