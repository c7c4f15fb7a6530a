"""The contracts of a source."""

import json
from collections.abc import AsyncIterator
from typing import Any, ClassVar

import pytest

from desflow.plugins import Change, Source
from desflow.testing.contract import Contract
from desflow.testing.samples import AWKWARD


class SourceContract(Contract):
    """Any source. Write `make_source` and `send`.

    Each test sends `changes` in order, so a source that follows a script can be given them at once.
    """

    changes: ClassVar[list[tuple[str, Any]]] = [
        ("shop.arrival.order.rate", 2.5),
        ("shop.resources.packer.current_cap", 3),
        ("shop.resources.packer.current_cap", 3),
        ("shop.variables.open", False),
        ("shop.variables.note", " ".join(AWKWARD[:-1])),
        ("shop.variables.plan", {"shifts": [1, 2]}),
    ]

    def make_source(self) -> Source:
        """A new source, not yet open. All that one test makes read from the same place."""
        raise NotImplementedError

    def send(self, path: str, value: Any) -> None:
        """Send one change, as a user would."""
        raise NotImplementedError

    def send_junk(self) -> None:
        """Send something that is not a change, if that can be done."""

    def take(self, stream: AsyncIterator[Change], start: int, end: int | None = None) -> Any:
        """Expect this slice of `changes` next. Returns the last cursor, as core would keep it."""
        expected = self.changes[start:end]
        taken = [self.call(anext(stream)) for _ in expected]
        assert [(change.path, change.value) for change in taken] == expected
        return json.loads(json.dumps(taken[-1].cursor))

    def send_all(self, start: int = 0, end: int | None = None) -> None:
        for path, value in self.changes[start:end]:
            self.send(path, value)

    def test_misses_nothing_sent_after_open(self) -> None:
        with self.opened(source := self.make_source()):
            self.send_all()
            self.take(source.changes(), 0)

    def test_gives_each_change_as_it_comes_and_skips_junk(self) -> None:
        with self.opened(source := self.make_source()):
            stream = source.changes()
            for index in range(3):
                self.send_junk()
                self.send_all(index, index + 1)
                self.take(stream, index, index + 1)

    def test_repeats_nothing_and_can_be_cancelled(self) -> None:
        with self.opened(source := self.make_source()):
            self.send_all()
            self.take(stream := source.changes(), 0)
            with pytest.raises((TimeoutError, StopAsyncIteration)):
                self.call(anext(stream), timeout=0.3)

    def test_works_after_a_reopen(self) -> None:
        with self.opened(source := self.make_source()) as cursor:
            pass
        with self.opened(source, cursor=cursor):
            self.send_all()
            self.take(source.changes(), 0)


class ResumableSourceContract(SourceContract):
    """A source with cursors, which loses and repeats no change across a disconnect or a resume."""

    def test_goes_on_after_the_cursor(self) -> None:
        with self.opened(source := self.make_source()):
            self.send_all()
            cursor = self.take(stream := source.changes(), 0, 2)
            self.take(stream, 2, 4)  # the run is killed before it has kept these
        with self.opened(source := self.make_source(), cursor=cursor, resumed=True):
            self.take(source.changes(), 2)

    def test_gives_what_was_sent_while_it_was_closed(self) -> None:
        with self.opened(source := self.make_source()):
            self.send_all(0, 2)
            cursor = self.take(source.changes(), 0, 2)
        self.send_all(2)
        with self.opened(source, cursor=cursor):
            self.take(source.changes(), 2)

    def test_keeps_its_place_before_the_first_change(self) -> None:
        with self.opened(self.make_source()) as start:
            cursor = json.loads(json.dumps(start))
        self.send_all()
        with self.opened(source := self.make_source(), cursor=cursor, resumed=True):
            self.take(source.changes(), 0)
