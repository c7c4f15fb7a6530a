import asyncio
import os
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime

import pytest
from desflow import (
    Change,
    ConnectorError,
    DynamicRealtimeEnvironment,
    JsonlEgress,
    SimulationContext,
    Source,
    flatten,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from services.server import wait_until
from support import Collector, collect, lines

START = datetime(2026, 1, 1, tzinfo=UTC)


def ticking(**settings):
    """One record a second, from second 1."""
    app = SimulationContext(
        "S", **{"factor": 0, "random_seed": 1, "logical_start_time": START} | settings
    )
    return app.add_arrival("a", "constant", value=1, spawn="t").add_task("t", id_field="n")


def publish(sink, *values):
    env = DynamicRealtimeEnvironment(factor=0, logical_start_time=START)
    env.setup_egress([sink])
    for value in values:
        env.publish_event("k", value)
    env.teardown()


class Flaky(Collector):
    """Every third write fails: before it is stored, or after."""

    def __init__(self, stores_first, keeps_position):
        super().__init__()
        self.stores_first, self.keeps_position = stores_first, keeps_position
        self.position = self.writes = 0

    async def open(self, run):
        return self.position if self.keeps_position else None

    async def write(self, batch):
        self.writes += 1
        failing = self.writes % 3 == 0
        if self.stores_first or not failing:
            assert not self.keeps_position or batch.start == self.position
            await super().write(batch)
            self.position = batch.end
        if failing:
            raise ConnectionError("dropped")


@pytest.mark.parametrize("stores_first", [False, True])
def test_a_sink_with_a_position_gets_each_record_once(stores_first):
    sink = Flaky(stores_first, keeps_position=True)
    ticking().add_egress(sink, batch_size=10).run(200.5)
    assert [record["seq"] for record in sink.records] == list(range(200))


def test_a_sink_without_a_position_gets_each_record_at_least_once():
    sink = Flaky(stores_first=True, keeps_position=False)
    ticking().add_egress(sink, batch_size=10).run(200.5)
    assert len(sink.records) > 200
    assert {record["seq"] for record in sink.records} == set(range(200))


def test_a_sink_that_forgets_what_it_stored_fails_the_run():
    class Forgetful(Flaky):
        async def open(self, run):
            return 0

    with pytest.raises(ConnectorError, match="lost records that it had stored"):
        ticking().add_egress(Forgetful(False, True), batch_size=10).run(200)


@pytest.mark.parametrize("fault", ["down", "hung", "wrong"])
def test_a_failed_sink_ends_the_run_with_its_count_and_the_others_drain(fault):
    class Broken(Collector):
        async def write(self, batch):
            await asyncio.sleep(60 if fault == "hung" else 0)
            raise ConnectionError("down") if fault == "down" else KeyError("wrong")

    good = Collector()
    app = ticking().add_egress(Broken(), retry_for=0.2).add_egress(good)
    with pytest.raises(ConnectorError, match=r"Broken failed: .* (\d+) of \1 records were not"):
        app.run()
    assert [record["seq"] for record in good.records] == list(range(len(good.records))) != []


def test_a_full_queue_slows_the_simulation():
    opened = threading.Event()

    class Slow(Collector):
        async def write(self, batch):
            opened.wait()
            await super().write(batch)

    sink = Slow()
    app = ticking().add_egress(sink).with_batching(10, 1, max_queued_batches=3).start(100_000)
    runner = threading.Thread(target=app.finish)
    runner.start()
    wait_until(lambda: app.control.progress().sinks[0].produced > 30, "a full queue")
    runner.join(0.3)
    assert app.control.progress().sinks[0].produced == 40
    opened.set()
    runner.join()
    assert (len(sink.records), max(sink.sizes)) == (99_999, 10)


def test_one_sink_that_cannot_open_leaves_the_others_files_alone(tmp_path):
    class Shut(Collector):
        async def open(self, run):
            raise ConnectionRefusedError("no server")

    ticking().add_egress("jsonl", path=tmp_path / "a").run(5)
    before = (tmp_path / "a").read_text()
    with pytest.raises(ConnectorError, match=r"cannot open Shut: .*no server"):
        ticking().add_egress("jsonl", path=tmp_path / "a").add_egress(Shut()).run(9, overwrite=True)
    assert (tmp_path / "a").read_text() == before


def test_a_source_reconnects_from_its_cursor():
    class Dropping(Source):
        async def open(self, run):
            self.count = run.cursor or 0

        async def changes(self):
            if self.count < 3:
                yield Change("S.variables.n", self.count + 1, self.count + 1)
                raise ConnectionError("dropped")

    app = SimulationContext("S", random_seed=1).add_variable("n", 0).add_ingress(Dropping())
    app.start(stop={"condition": 'registry["S.variables.n"] == 3'})
    seen = []
    app.env.registry.listeners.append(lambda path, old, new: seen.append(new))
    app.finish()
    assert seen == [1, 2, 3]


def test_a_payload_is_captured_when_it_is_published():
    sink, env, value = Collector(), DynamicRealtimeEnvironment(factor=0), {"items": [1]}
    env.setup_egress([sink])
    env.publish_event("k", value)
    value["items"].append(2)
    env.teardown()
    assert sink.records[0]["value"] == {"items": [1]}


def test_a_predicate_sees_routing_keys_and_the_sink_does_not():
    app = ticking().add_task("u", payload={"__table__": "x", "a": 1})
    app.add_arrival("b", "constant", value=2, spawn="u")
    sink = Collector()
    app.add_egress(sink, when=lambda record: record["value"].get("__table__") == "x").run(3)
    assert [record["value"] for record in sink.records] == [{"a": 1}]


def test_a_program_that_forgets_teardown_loses_nothing(tmp_path):
    program = (
        "from desflow import *\nenv = DynamicRealtimeEnvironment(factor=0)\n"
        "env.setup_egress([JsonlEgress('a')])\nenv.publish_event('k', 1)\nenv.run(1)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert [row["value"] for row in lines((tmp_path / "a").read_text())] == [1]


def test_flat_rows_keep_every_value(tmp_path):
    values = [
        {"key": 1, "value_key": 2, "seq": 3},
        {},
        5,
        {"a": {"task": '",\n'}, "b": float("inf")},
    ]
    publish(JsonlEgress(tmp_path / "a"), *values)
    base = {"stream_type": "event", "sim_ts": 0, "timestamp": "2026-01-01T00:00:00.000+00:00"}
    base |= {"key": "k", "task": None, "instance": None}
    assert lines((tmp_path / "a").read_text()) == [
        base | {"value_value_key": 1, "value_key": 2, "value_seq": 3, "seq": 0},
        base | {"seq": 1},
        base | {"value": 5, "seq": 2},
        base | {"a": {"task": '",\n'}, "b": None, "seq": 3},
    ]


NAMES = st.sampled_from(["key", "seq", "value", "value_key", "path_id", "", "}", 'a"key'])
VALUES = st.recursive(
    st.none() | st.integers(-9, 9) | st.text('{}":,\0\1\né') | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.booleans(), VALUES), min_size=1, max_size=8))
def test_a_flat_row_is_its_record_flattened_whatever_shares_its_batch(published):
    class Rows(Collector):
        async def write(self, batch):
            await super().write(batch)
            rows.extend(batch.rows())

    env, sink, rows = DynamicRealtimeEnvironment(factor=0), Rows(), []
    env.setup_egress([sink])
    for is_event, value in published:
        (env.publish_event if is_event else env.publish_telemetry)("k", value)
    env.teardown()
    values = [record.pop("value") for record in sink.records]
    assert values == [value for _, value in published]
    assert rows == [r | flatten(v, r) for r, v in zip(sink.records, values, strict=True)]


def test_jsonl_writes_telemetry_and_whole_records_when_asked(tmp_path):
    app = ticking().with_stats("basic", 2).add_egress("jsonl", path=tmp_path / "events")
    sink = collect(app.add_egress("jsonl", path=tmp_path / "all", telemetry=True, flat=False), 5)
    assert lines((tmp_path / "all").read_text()) == sink.records != sink.events
    assert len(lines((tmp_path / "events").read_text())) == len(sink.events)


def test_jsonl_never_replaces_a_file_of_the_users(tmp_path):
    (tmp_path / "a").write_text('{"mine": 1}')
    with pytest.raises(ConnectorError, match="desflow did not write it"):
        ticking().add_egress("jsonl", path=tmp_path / "a").run(3, overwrite=True)
    ticking().add_egress("jsonl", path=tmp_path / "a", mode="append").run(3)
    assert [row.get("n") for row in lines((tmp_path / "a").read_text())] == [None, 0, 1]


def test_two_sinks_cannot_share_a_file(tmp_path):
    app = (
        ticking().add_egress("jsonl", path=tmp_path / "a").add_egress("jsonl", path=tmp_path / "a")
    )
    with pytest.raises(ConnectorError, match="in use"):
        app.run(3)


def test_a_path_router_gives_each_record_its_file(tmp_path):
    def router(record):
        return [tmp_path / "even", None, tmp_path / "sub/two"][record["instance"] % 3]

    ticking().add_egress("jsonl", path=tmp_path / "events", path_router=router).run(6.5)
    assert [r["value"]["n"] for r in lines((tmp_path / "even").read_text())] == [0, 3]
    assert [r["value"]["n"] for r in lines((tmp_path / "sub/two").read_text())] == [2, 5]


def test_the_console_logs_or_prints(caplog, capsys):
    ticking().add_egress("console").add_egress("console", format="json").run(1.5)
    assert caplog.messages[0].startswith("[EVT] {'sim_ts': 1.0, ")
    assert lines(capsys.readouterr().out)[0]["value"] == {"n": 0}


@pytest.mark.parametrize("method", ["open", "write"])
@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit])
def test_a_sink_that_is_cancelled_or_exits_fails_the_run(method, error):
    async def leave(self, _):
        raise error

    with pytest.raises(ConnectorError, match=error.__name__):
        ticking().add_egress(type("Leaving", (Collector,), {method: leave})()).run(5)


def test_a_named_pipe_stays_open_for_the_whole_run(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    got = []
    reader = threading.Thread(target=lambda: got.extend(lines(pipe.read_text())), daemon=True)
    reader.start()
    ticking().add_egress("jsonl", path=pipe, batch_size=1).run(500.5)
    reader.join()
    assert len(got) == 500


def test_jsonl_to_stdout_ends_quietly_when_that_is_closed(tmp_path):
    (tmp_path / "m.yaml").write_text(
        "simulation: {sim_id: S, factor: 0, random_seed: 1}\n"
        "arrivals: {a: {dist: constant, value: 1, spawn: t}}\n"
        "tasks: {t: {id_field: n}}\n"
        "egress: [{sink: jsonl, path: /dev/stdout, retry_for: 5}]\n"
    )
    command = [sys.executable, "-m", "desflow", "run", "m.yaml"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"{")
        process.stdout.close()
        assert process.wait(60) == 0


def test_a_signal_during_the_last_writes_lets_them_finish():
    class Slow(Collector):
        async def write(self, batch):
            await super().write(batch)
            if len(self.sizes) == 1:
                wait_until(lambda: not app.env.delivery.is_open, "the run to end")
                os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(0.01)

    app, sink = ticking(), Slow()
    try:
        app.add_egress(sink, batch_size=10).run(100.5)
    except KeyboardInterrupt:
        pytest.fail("the signal cut the writes short")
    assert len(sink.records) == 100


def test_a_second_signal_does_not_wait_for_a_sink():
    """The signals go to the sink's thread, so they do not wake the one that handles them."""

    class Down(Collector):
        async def write(self, batch):
            wait_until(lambda: app.env.delivery.counts()[0].produced > 1, "a full queue")
            first = signal.getsignal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
            wait_until(lambda: signal.getsignal(signal.SIGINT) is not first, "the first signal", 9)
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(60)

    app = ticking().add_egress(Down(), batch_size=1, max_queued_batches=1, retry_for=5)
    with pytest.raises(KeyboardInterrupt):
        app.run()


def test_a_signal_that_another_thread_takes_stops_an_idle_run():
    woke = []

    class Silent(Source):
        async def changes(self):
            await asyncio.sleep(0.3)
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(20)
            woke.append(True)
            yield Change("S.variables.late", 1)

    app = SimulationContext("S", factor=0).add_variable("late", 0).add_ingress(Silent())
    app.run()
    assert not woke


@pytest.mark.parametrize("statistics", [False, True])
def test_a_timeout_that_never_comes_does_not_keep_a_run_going(statistics):
    env = DynamicRealtimeEnvironment(factor=0)
    if statistics:
        env.setup_stats("S")
    env.timeout(float("inf"))
    env.timeout(5)
    env.run()
    assert env.now == 5


def test_records_that_a_failed_sink_held_back_count_as_undelivered():
    class Hoarder(Collector):
        async def close(self):
            self.unstored = len(self.records)
            raise OSError("no space")

    with pytest.raises(ConnectorError, match="9 of 9 records were not delivered"):
        ticking().add_egress(Hoarder()).run(10)
