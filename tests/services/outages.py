"""What a run must do when its server is down, killed or frozen. Subclass as `Test...`.

A subclass sets `self.server`, a running `Server`, in an autouse fixture. The server may be shared,
since each test leaves it running. `self.name` and `self.folder` are as in `desflow.testing`.
"""

import re
import time
from contextlib import contextmanager

from desflow.testing import Contract, comparable

from services.runs import LANE, LANES, json_lines, running, shop
from services.server import wait_until


class Outages(Contract):
    """A live run, whose records also go to a file that tells what it produced."""

    server = None

    def produced(self):
        path = self.folder / "witness.jsonl"
        return json_lines(path.read_text()) if path.exists() else []

    def errors(self):
        return (self.folder / "stderr.txt").read_text()

    def launch(self, egress=(), ingress=()):
        egress = [*egress, {"sink": "jsonl", "path": "witness.jsonl"}]
        return running(self.folder, shop(50, egress=egress, ingress=list(ingress)))

    @contextmanager
    def live(self, **connectors):
        with self.launch(**connectors) as self.process:
            self.wait_for_more()
            yield

    @contextmanager
    def down(self):
        self.server.kill()
        try:
            yield
        finally:
            self.server.start()

    def wait_for(self, condition, what):
        wait_until(lambda: self.process.poll() is not None or condition(), what, 90)
        assert self.process.poll() is None, self.errors()

    def wait_for_more(self, count=100):
        goal = len(self.produced()) + count
        self.wait_for(lambda: len(self.produced()) >= goal, "the run to go on")

    def finish(self):
        self.process.terminate()
        assert self.process.wait(120) == 0, self.errors()

    def assert_refused(self, **connectors):
        with self.down(), self.launch(**connectors) as process:
            assert process.wait(30) != 0
        assert str(self.server.port) in self.errors()
        assert "Traceback" not in self.errors()
        assert not self.produced()


class SinkOutages(Outages):
    """Write `egress` and `stored`."""

    def egress(self):
        """The blueprint's entry for the sink, which must publish records within seconds."""
        raise NotImplementedError

    def stored(self):
        """Everything at the destination, as whole records or flat rows, in any order."""
        raise NotImplementedError

    @contextmanager
    def losing_and_repeating_nothing(self):
        with self.live(egress=[self.egress()]):
            self.wait_for(self.stored, "the first records")
            yield
            self.wait_for_more()
            self.finish()
        assert comparable(self.stored()) == comparable(self.produced())

    def test_down_at_the_start_is_a_clear_error(self):
        self.assert_refused(egress=[self.egress()])

    def test_killed_and_restarted(self):
        with self.losing_and_repeating_nothing(), self.down():
            self.wait_for_more(300)

    def test_frozen_for_ten_seconds(self):
        with self.losing_and_repeating_nothing():
            self.server.freeze()
            try:
                time.sleep(10)
            finally:
                self.server.thaw()

    def test_down_for_good_fails_with_the_undelivered_count(self):
        with self.live(egress=[self.egress() | {"retry_for": 2}]):
            self.wait_for(self.stored, "the first records")
            with self.down():
                assert self.process.wait(120) != 0
        counted = re.search(r"(\d[\d,]*)( records?)?( were)? (not |un)delivered", self.errors())
        assert counted, self.errors()
        assert int(counted[1].replace(",", "")) > 0
        assert "Traceback" not in self.errors()


class SourceOutages(Outages):
    """Write `ingress` and `send`."""

    durable = True
    """Whether a change that is sent before the source has reconnected still arrives."""

    def ingress(self):
        """The blueprint's entry for the source."""
        raise NotImplementedError

    def send(self, path, value):
        raise NotImplementedError

    def steer(self, lane):
        def arrived():
            if not self.durable:
                self.send(LANE, lane)
            return any(record["task"] == LANES[lane] for record in self.produced())

        self.send(LANE, lane)
        self.wait_for(arrived, f"the change to lane {lane}")

    def test_source_down_at_the_start_is_a_clear_error(self):
        self.assert_refused(ingress=[self.ingress()])

    def test_source_reconnects(self):
        with self.live(ingress=[self.ingress()]):
            self.steer(1)
            with self.down():
                self.wait_for_more()
            self.steer(2)
            self.finish()
