"""The contracts of a sink, from the least that core needs to exactly-once on a shared server."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pytest

from desflow.plugins import Batch, ConnectorError, Layout, Sink
from desflow.plugins.records import FIELDS
from desflow.testing.contract import Contract
from desflow.testing.samples import AWKWARD, comparable, events, label, make_batch, reading


class SinkContract(Contract):
    """Any sink. Write `make_sink` and `stored`."""

    def make_sink(self) -> Sink:
        """A new sink, not yet open. All that one test makes have the same destination."""
        raise NotImplementedError

    def stored(self) -> Sequence[Mapping[str, Any]]:
        """Everything at the destination, as whole records or flat rows, in any order."""
        raise NotImplementedError

    def deliver(self, *batches: Batch, sink: Sink | None = None, **run: Any) -> int | None:
        """Open a sink, write and close. Returns the position that it opened at."""
        sink = sink or self.make_sink()
        with self.opened(sink, **run) as position:
            for batch in batches:
                self.call(sink.write(batch))
        return position  # type: ignore[no-any-return]

    def assert_holds(self, *batches: Batch) -> None:
        """The destination has these numbered records, and no others."""
        expected = [*batch.records() for batch in batches]
        assert comparable(self.stored()) == comparable(expected)

    def test_stores_every_record(self) -> None:
        self.deliver(events(0, 1), events(1, 10), events(10, 25))
        self.assert_holds(events(0, 25))

    def test_stores_a_large_batch(self) -> None:
        self.deliver(events(0, 20_000))
        self.assert_holds(events(0, 20_000))

    def test_takes_empty_and_filtered_batches(self) -> None:
        some = events(4, 10).select(slice(1, 4))
        self.deliver(events(0, 4).select(slice(0)), some, events(10, 12), events(12, 12))
        self.assert_holds(some, events(10, 12))

    def test_text_stays_text(self) -> None:
        batches = [make_batch(n, [{"text": text}], text[:99]) for n, text in enumerate(AWKWARD)]
        self.deliver(Batch.join(batches))
        self.assert_holds(*batches)

    def test_stores_unnumbered_records(self) -> None:
        sink = self.make_sink()
        lag = reading(3).select(slice(int(sink.telemetry)))
        self.deliver(events(0, 3), lag, Batch.join([lag, events(3, 5)]), sink=sink)
        self.assert_holds(events(0, 5))
        assert sum(record.get("seq") is None for record in self.stored()) == 2 * len(lag)

    def test_stores_labels(self) -> None:
        self.deliver(label(0), label(1), layout=Layout(record=FIELDS["label"]))
        assert sorted(record["seq"] for record in self.stored()) == [0, 1]

    def test_leaves_the_batch_as_it_was(self) -> None:
        self.deliver(batch := events(0, 6))
        assert batch.select(slice(None)).records() == events(0, 6).records()

    def test_goes_on_after_idling(self) -> None:
        with self.opened(sink := self.make_sink()):
            for batch in (events(0, 3), events(3, 6)):
                self.call(sink.idle())
                self.call(sink.write(batch))
        self.assert_holds(events(0, 6))

    def test_goes_on_after_a_reopen(self) -> None:
        self.deliver(events(0, 5), sink=(sink := self.make_sink()))
        assert self.deliver(events(5, 9), sink=sink) in (5, None)
        self.assert_holds(events(0, 9))


class ResumableSinkContract(SinkContract):
    """A sink that keeps a position, and so holds each record exactly once after `--resume`."""

    def test_starts_at_zero(self) -> None:
        assert self.deliver() == 0

    def test_resumes_from_its_position(self) -> None:
        self.deliver(events(0, 4), events(4, 7))
        assert self.deliver(events(7, 9), resumed=True) == 7
        assert self.deliver(events(9, 9), resumed=True) == 9
        self.assert_holds(events(0, 9))

    def test_resumes_after_filtered_records(self) -> None:
        self.deliver(some := events(0, 6).select(slice(3)), events(6, 9).select(slice(0)))
        # Core filters again what it sends again, so any position past the last record is right.
        assert self.deliver(resumed=True) in range(3, 10)
        self.assert_holds(some)

    def test_unnumbered_records_leave_the_position(self) -> None:
        sink = self.make_sink()
        self.deliver(events(0, 3), reading(3).select(slice(int(sink.telemetry))), sink=sink)
        assert self.deliver(events(3, 5), resumed=True) == 3
        self.assert_holds(events(0, 5))


class FileSinkContract(ResumableSinkContract):
    """A sink whose destination belongs to one run."""

    def test_refuses_the_output_of_another_run(self) -> None:
        self.deliver(events(0, 5))
        with pytest.raises(ConnectorError):
            self.deliver(run_id="another")
        self.assert_holds(events(0, 5))

    def test_overwrites_when_told_to(self) -> None:
        self.deliver(events(0, 5))
        assert self.deliver(events(0, 2), run_id="another", overwrite=True) == 0
        self.assert_holds(events(0, 2))

    def test_opening_destroys_nothing(self) -> None:
        self.deliver(events(0, 5))
        self.deliver(run_id="another", overwrite=True)
        self.assert_holds(events(0, 5))


class ServerSinkContract(ResumableSinkContract):
    """A sink whose destination is shared by runs, and where a write that timed out may yet land."""

    def test_an_empty_batch_moves_the_position(self) -> None:
        self.deliver(events(0, 3), events(3, 8).select(slice(0)))
        assert self.deliver(resumed=True) == 8

    def test_a_repeated_write_does_not_double(self) -> None:
        with self.opened(sink := self.make_sink()):
            self.call(sink.write(events(0, 5)))
            self._write_stale(sink, events(0, 5))
        assert self.deliver(events(5, 7), resumed=True) == 5
        self.assert_holds(events(0, 7))

    def test_a_late_write_does_not_double(self) -> None:
        with self.opened(old := self.make_sink()):
            self.call(old.write(events(0, 3)))
            assert self.deliver(events(3, 9), resumed=True) == 3
            self._write_stale(old, events(3, 6))
        assert self.deliver(resumed=True) == 9
        self.assert_holds(events(0, 9))

    def test_a_late_write_that_comes_first_does_not_double(self) -> None:
        old, new = self.make_sink(), self.make_sink()
        with self.opened(old), self.opened(new):
            self._write_stale(old, events(0, 3))
            try:
                self.call(new.write(events(0, 6)))
            except Exception as error:
                if not new.is_transient(error):
                    raise
        position = self.deliver(sink=new) or 0
        self.deliver(events(position, 9), sink=new)
        self.assert_holds(events(0, 9))

    def test_each_run_and_slot_has_its_own_position(self) -> None:
        self.deliver(events(0, 5))
        assert self.deliver(events(0, 2), run_id=f"{self.run.run_id}b") == 0
        assert self.deliver(events(0, 3), slot="1") == 0
        assert self.deliver(resumed=True) == 5
        self.assert_holds(events(0, 5), events(0, 2), events(0, 3))

    def _write_stale(self, sink: Sink, batch: Batch) -> None:
        """The sink may refuse this write or ignore it."""
        with suppress(Exception):
            self.call(sink.write(batch))
