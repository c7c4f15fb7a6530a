"""What a state or a level has been: kept as rows, and published to the sinks."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from heapq import merge
from itertools import count, repeat
from typing import Any

import numpy as np

from desflow.actors.stage import ActorError, Stage
lazy from desflow.actors.actor import Actor

SCALARS = frozenset({bool, int, float, str, type(None)})
KEPT_WHILE_STREAMING = 10_000

_WIDTH = 4
_UNSET = sentinel("_UNSET")
_tickets = count()


class Track:
    """The changes of one value. Each is its ticket, time, value and note, in one flat list."""

    __slots__ = ("_entries", "_last", "_name", "_stage", "key")

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._entries: list[Any] = []
        self._last: Any = _UNSET
        self.key: str | None = None

    def publish_as(self, actor: str, state: str) -> None:
        self.key, self._name = self._stage.key_prefix + actor, state
        if self._entries:
            self._publish(self._last)

    def add(self, value: Any, note: str | None = None) -> None:
        if type(value) not in SCALARS:
            value = self._snapshot(value)
        if value != self._last or note is not None:
            if self._stage.publishes:
                self._publish(value)
            self._last = value
            self._entries += next(_tickets), self._stage.env.now, value, note

    def restart(self) -> None:
        """Forget all but the present value."""
        del self._entries[:-_WIDTH]

    def _publish(self, value: Any) -> None:
        if (run := self._stage.run) is None:
            return
        if run.delivery.recording:
            if len(self._entries) >= 2 * _WIDTH * KEPT_WHILE_STREAMING:
                del self._entries[: -_WIDTH * KEPT_WHILE_STREAMING]
        elif run.delivery.is_open:  # until then, a sink may yet be added
            self._stage.publishes = False
            return
        if self.key is not None:
            run.publish_event(self.key, {self._name: value})

    def _snapshot(self, value: Any) -> Any:
        try:
            return _plain(value)
        except TypeError, RecursionError:
            raise ActorError(
                f"{self.key}.{self._name} is recorded, and {value!r:.80} cannot be;"
                " give it numbers, text, dates, actors, or collections or objects of these"
            ) from None

    def __iter__(self) -> Iterator[tuple[int, float, Any, str | None]]:
        return zip(*[iter(self._entries)] * _WIDTH, strict=True)


def _plain(value: Any) -> Any:
    """Data that later changes to the value cannot reach. An actor stands as its name."""
    match value:
        case Enum():
            return _plain(value.value)
        case np.ndarray() | np.generic():
            return value.tolist()
        case None | int() | float() | str() | date() | time() | Decimal():
            return value
        case Actor():
            return value.name
        case timedelta():
            return value.total_seconds()
        case Mapping():
            return {str(_plain(key)): _plain(item) for key, item in value.items()}
        case Set():
            return sorted(map(_plain, value), key=repr)
        case list() | tuple() | deque():
            return list(map(_plain, value))
    if not (fields := attributes_of(value)):
        raise TypeError
    return {name: _plain(item) for name, item in fields.items() if not name.startswith("_")}


def attributes_of(value: Any) -> dict[str, Any]:
    """What an object has in its `__dict__` and its slots."""
    state: Any = object.__getstate__(value)
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {}


def rows(key: str, tracks: Mapping[str, Track]) -> list[dict[str, Any]]:
    """A row for each change, from the first moment at which every value is known."""
    latest: dict[str, Any] = {}
    found = []
    changes: Sequence[Any] = [zip(track, repeat(name)) for name, track in tracks.items()]
    columns = {"sim_ts": 0.0, "key": key, **dict.fromkeys(tracks)}
    for (_, when, value, _), name in merge(*changes):
        latest[name] = value
        if len(latest) == len(tracks):
            found.append({**columns, "sim_ts": float(when), **latest})
    return found
