"""The two clocks: logical time, pacing, going live, warm-up, run length and teardown."""

import asyncio
import threading
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest
import simpy
from core.scenes import Run, play, refusal, scene
from desflow import DynamicRealtimeEnvironment, ModelError, SimulationContext, Source
from support import Collector

LAG = "system.simulation.lag_seconds"


def stamps(settings, *times):
    text = f"simulation: {{sim_id: S, factor: 0, random_seed: 1, {settings}}}\ntasks: {{a: {{}}}}"
    return [event["timestamp"] for event in play(text, a=times).events]


def ticking(env, interval, until, **egress):
    """Publish at each interval. Return the sink and the wall time that the run took."""

    def tick():
        while True:
            env.publish_event("tick", {})
            yield env.timeout(interval)

    sink, began = Collector(), time.monotonic()
    env.setup_egress([sink], **egress)
    env.process(tick())
    try:
        env.run(until)
    finally:
        env.teardown()
    return sink, time.monotonic() - began


def lags(sink):
    return {r["sim_ts"]: r["value"] for r in sink.records if r.get("path_id") == LAG}


# Logical time


@pytest.mark.parametrize(
    ("settings", "stamp"),
    [
        ("logical_start_time: 2026-03-01T09:00:00+05:30", "2026-03-01T10:00:00.000+05:30"),
        ("logical_start_time: 2026-03-01T09:00:00", "2026-03-01T10:00:00.000"),
        ("logical_start_time: 2026-03-01", "2026-03-01T01:00:00.000"),
        (
            "logical_start_time: 2026-03-01T09:00:00, timezone: Europe/Oslo",
            "2026-03-01T10:00:00.000+01:00",
        ),
        (
            "logical_start_time: 2026-03-01T09:00:00Z, timezone: Asia/Tokyo",
            "2026-03-01T19:00:00.000+09:00",
        ),
        (
            "logical_start_time: 2026-03-29T01:30:00, timezone: Europe/Oslo",
            "2026-03-29T03:30:00.000+02:00",
        ),
        (
            "logical_start_time: 2026-10-25T02:30:00, timezone: Europe/Oslo",
            "2026-10-25T02:30:00.000+01:00",
        ),
    ],
)
def test_a_timestamp_is_the_start_plus_the_elapsed_time(settings, stamp):
    assert stamps(settings, 3600) == [stamp]


@pytest.mark.parametrize(
    ("settings", "days"), [("", 0), ("logical_start_time: now", 0), ("logical_start_time: -7d", 7)]
)
def test_the_start_counts_from_the_moment_of_creation(settings, days):
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    stamp = datetime.fromisoformat(stamps(settings, 0)[0])
    assert before <= stamp + timedelta(days=days) <= datetime.now(UTC)


@pytest.mark.parametrize("zone", [None, timezone(timedelta(hours=-3))])
def test_a_python_datetime_keeps_its_offset_or_its_lack_of_one(zone):
    start = datetime.now(zone) - timedelta(days=7)
    app = SimulationContext(sim_id="Shop", factor=0.0, random_seed=1, logical_start_time=start)
    run = Run(app.add_task("a").add_arrival_replay("a", [{"time": 0}], spawn="a"))
    assert run.events[0]["timestamp"] == start.isoformat(timespec="milliseconds")


def test_timestamp_and_sim_ts_name_the_same_millisecond():
    start = datetime(2026, 1, 1, 0, 0, 0, 999, UTC)
    env = DynamicRealtimeEnvironment(factor=0, logical_start_time=start)
    for event in ticking(env, 0.12349, 100)[0].events:
        elapsed = datetime.fromisoformat(event["timestamp"]) - start.replace(microsecond=0)
        assert elapsed.total_seconds() == event["sim_ts"]


def test_what_counts_from_the_initial_time_and_what_from_zero():
    run = play(
        """
        simulation:
          {sim_id: S, factor: 0, random_seed: 1, logical_start_time: 2026-01-01T00:00:00Z,
           initial_time: 1 min, warmup: 3}
        arrivals: {cars: {dist: constant, value: 2, spawn: a}}
        tasks: {a: {}}
        scenario: [{at: 5, path: S.arrival.cars.value, value: 3}]
        stats: {level: basic, interval: 7}
        run: {until: 70}
        """,
        a=[5],
    )
    assert run.when("finished") == "cars-2 at 64, a-1 at 65, cars-3 at 66, cars-4 at 69"
    assert run.events[0]["timestamp"] == "2026-01-01T00:01:04.000+00:00"
    assert run.readings("S.stats.tasks.a.finished") == [(67, 3), (70, 4)]


# Pacing


def test_the_environment_is_simpys_and_follows_the_wall_clock_by_default():
    env = DynamicRealtimeEnvironment()
    assert isinstance(env, simpy.RealtimeEnvironment)
    assert (env.factor, env.strict, env.now) == (1.0, False, 0)


@pytest.mark.parametrize(("factor", "until"), [(0.5, 0.4), (0.001, 200), (2, 0.1)])
def test_a_paced_run_takes_its_length_times_the_factor(factor, until):
    _, took = ticking(DynamicRealtimeEnvironment(factor=factor), until / 4, until)
    assert took >= 0.2


def test_an_unpaced_run_waits_for_nothing_and_publishes_no_lag():
    sink, _ = ticking(DynamicRealtimeEnvironment(factor=0.0), 86400, "1 year")
    assert len(sink.events) == len(sink.records) == 365


def test_a_paced_run_hands_its_records_over_before_it_sleeps():
    arrived = threading.Event()

    class Sink(Collector):
        async def write(self, batch):
            arrived.set()

    env = DynamicRealtimeEnvironment(factor=0.01)
    env.setup_egress([Sink()], batch_size=500, flush_interval=1000)
    env.publish_event("first", {})
    env.run(2)
    assert arrived.wait(30)
    env.teardown()


def test_lag_is_published_each_second_while_paced_whatever_the_start_time():
    env = DynamicRealtimeEnvironment(factor=0.02, logical_start_time="-7d")
    sink, took = ticking(env, 9, 4.5)
    assert list(lags(sink)) == [0, 1, 2, 3, 4]
    assert all(0 <= lag <= took for lag in lags(sink).values())


@pytest.mark.parametrize(("factor", "interval", "times"), [(0, 2, [0, 2, 4]), (0.001, 0, [])])
def test_lag_interval_turns_lag_on_or_off(factor, interval, times):
    app = SimulationContext("S", factor=factor, random_seed=1, lag_interval=interval)
    assert Run(app, 5).readings(LAG) == [(time, 0) for time in times]


def dawdle(env):
    for _ in range(3):
        time.sleep(0.05)  # a model that is slower than its pacing
        yield env.timeout(1)


def test_a_slow_model_falls_behind_skips_nothing_and_shows_it_as_lag():
    env = DynamicRealtimeEnvironment(factor=0.01)
    env.process(dawdle(env))
    sink, _ = ticking(env, 1, 3.5)
    assert [event["sim_ts"] for event in sink.events] == [0, 1, 2, 3]
    assert lags(sink)[3] >= 0.119


def test_a_strict_run_fails_when_it_is_late():
    env = DynamicRealtimeEnvironment(factor=0.01, strict=True)
    env.process(dawdle(env))
    with pytest.raises(RuntimeError, match="too slow for real time"):
        env.run()


# Going live

WEEK = 7 * 86400


@pytest.mark.parametrize("factor", [0.0, 1e-9])
def test_a_run_writes_history_flat_out_and_then_keeps_real_time(factor):
    live = datetime(2026, 1, 8)
    env = DynamicRealtimeEnvironment(
        factor=factor, logical_start_time=live - timedelta(days=7), go_live_at=live
    )
    sink, took = ticking(env, 86400, WEEK + 0.2, lag_monitor_interval=0)
    assert (env.factor, len(sink.events)) == (1.0, 8)
    assert took >= 0.2


def test_a_run_that_ends_before_going_live_stays_unpaced():
    env = DynamicRealtimeEnvironment(factor=0.0, logical_start_time="-7d", go_live_at="now")
    env.run(WEEK - 1)
    assert env.factor == 0


def test_going_live_at_or_before_the_start_paces_the_whole_run_with_a_warning(caplog):
    start = datetime(2026, 1, 1)
    env = DynamicRealtimeEnvironment(factor=0.0, logical_start_time=start, go_live_at=start)
    assert ticking(env, 1, 0.1)[1] >= 0.1
    assert "the whole run is paced" in caplog.text


@pytest.mark.parametrize("catch_up", [True, False])
def test_going_live_at_the_present_makes_up_the_time_that_history_took(catch_up):
    created = datetime.now(UTC) - timedelta(seconds=20)
    env = DynamicRealtimeEnvironment(0, 0, False, "-1d", "now", catch_up=catch_up, created=created)
    sink, took = ticking(env, 86400, 86400.1)
    assert lags(sink)[86400] >= 20 if catch_up else lags(sink)[86400] <= took


def test_the_two_instants_must_both_be_naive_or_both_aware():
    with pytest.raises(ValueError, match="both be naive or both"):
        DynamicRealtimeEnvironment(logical_start_time=datetime.now(), go_live_at=datetime.now(UTC))


def test_history_and_live_records_go_to_different_sinks():
    app = scene(
        """
        simulation:
          {sim_id: S, factor: 0, random_seed: 1, lag_interval: 0,
           logical_start_time: 2026-01-01T00:00:00Z, go_live_at: 2026-01-01T01:01:00+01:00}
        tasks: {a: {}}
        """,
        a=[1, 59.999, 60, 60.05],
    )
    history, live = Collector(), Collector()
    run = Run(app.add_egress(history, when="history").add_egress(live, when="live"))
    assert [event["sim_ts"] for event in live.events] == [60, 60.05]
    assert history.records + live.records == run.records


def test_history_and_live_need_go_live_at():
    assert "needs simulation.go_live_at" in refusal("egress: [{sink: console, when: live}]")


# Warm-up and run length


def test_a_warm_up_drops_earlier_records_and_leaves_the_numbering_alone():
    app = SimulationContext(sim_id="Shop", factor=0.0, random_seed=1, warmup="10 min")
    app.add_task("a").add_arrival("cars", "constant", value=200, spawn="a").with_stats(interval=250)
    run = Run(app, 900)
    assert [(e["sim_ts"], e["key"], e["instance"]) for e in run.events] == [
        (600, "cars-3", 2),
        (800, "cars-4", 3),
    ]
    assert run.readings("Shop.stats.tasks.a.finished") == [(750, 1), (900, 2)]


def test_a_warm_up_restarts_statistics_with_no_sink_too():
    app = SimulationContext(sim_id="Shop", factor=0.0, random_seed=1, warmup=5)
    app.add_task("a").add_arrival("cars", "constant", value=2, spawn="a").run(9)
    assert app.env.stats.readings()["tasks.a.finished"] == 2


def test_plain_simpy_code_sets_the_warm_up_with_the_sinks():
    sink, _ = ticking(DynamicRealtimeEnvironment(factor=0), 200, 900, warmup=600)
    assert [event["sim_ts"] for event in sink.events] == [600, 800]


@pytest.mark.parametrize(
    ("until", "seconds"),
    [
        *[(90, 90), ("90", 90), ("90s", 90), ("10 min", 600), ("1.5 H", 5400), ("8 hours", 28800)],
        *[("1 week", 604_800), ("1 mo", 30 * 86400), ("2 years", 730 * 86400), ("1h30m", 5400)],
        ("250 ms", 0.25),
    ],
)
def test_until_takes_seconds_or_a_duration(until, seconds):
    app = SimulationContext("Shop", factor=0, random_seed=1)
    app.add_resource("packers", current_cap=1, max_cap=1).run(until=until)
    assert app.env.now == play(f"run: {{until: {until}}}").app.env.now == seconds


@pytest.mark.parametrize("until", ["soon", "5 parsecs", "-1 h", -1, 0])
def test_a_bad_until_is_refused(until):
    with pytest.raises(ModelError, match="until"):
        SimulationContext("Shop", factor=0).run(until=until)


# Threads and teardown


def test_connectors_have_their_own_threads_and_teardown_delivers_before_it_stops_sources():
    threads, delivered = {}, []

    class Out(Collector):
        async def close(self):
            threads["sink"] = threading.current_thread()

    class In(Source):
        async def changes(self):
            yield await asyncio.Future()

        async def close(self):
            threads["source"] = threading.current_thread()
            delivered.extend(sink.records)

    def crash(context):
        yield context.env.timeout(3)
        raise ZeroDivisionError

    app, sink = scene("resources: {r: {}}\nstats: minimal"), Out()
    with pytest.raises(ZeroDivisionError):
        app.add_egress(sink).add_ingress(In()).add_process(crash).run(9)
    assert {record["sim_ts"] for record in delivered} == {3}
    assert threading.current_thread() not in (threads["sink"], threads["source"])
