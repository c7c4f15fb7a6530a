import dataclasses
import gc
import weakref

import desflow.actors as UP
import pyarrow as pa
import pytest
import simpy as SIM
from desflow import DynamicRealtimeEnvironment, SimulationContext, SimulationError
from support import Collector, collect, desflow, lines, load


class CheckoutLane(UP.Actor):
    customer_queue = UP.ResourceState[SIM.Store]()
    magazines = UP.ResourceState[SIM.Container](
        default=SIM.Container, default_kwargs={"capacity": 50, "init": 25}
    )


class Lane(UP.Actor):
    open = UP.State[bool](default=True, recording=True, live=True)
    speed = UP.State[float](default=1, live=True)
    queue = UP.ResourceState(default=UP.SelfMonitoringStore)


class Probe(UP.Actor):
    value = UP.State(default=0, recording=True)


@pytest.fixture
def env():
    with UP.EnvironmentContext() as env:
        yield env


def levels(holder):
    return [(row["sim_ts"], row["level"]) for row in holder.history()]


def running(process, **options):
    app = SimulationContext("shop", factor=0, random_seed=1, **options)
    return app.add_process(process)


def test_a_resource_state_from_a_dict_and_from_defaults(env):
    queue = {"kind": UP.SelfMonitoringStore, "capacity": 10}
    lane = CheckoutLane(name="FirstLane", customer_queue=queue)
    lane2 = CheckoutLane(name="SecondLane", customer_queue=queue, magazines={"init": 10})
    assert (lane.magazines.level, lane2.magazines.level, lane2.magazines.capacity) == (25, 10, 50)
    assert isinstance(lane.customer_queue, UP.SelfMonitoringStore)
    assert lane.customer_queue.capacity == 10 and lane.customer_queue is not lane2.customer_queue
    with pytest.raises(UP.ActorError, match=r"FirstLane\.magazines is frozen"):
        lane.magazines = SIM.Container(env)


@pytest.mark.parametrize("state", [UP.State, UP.ResourceState])
def test_a_ready_made_store(env, state):
    class CheckoutLane(UP.Actor):
        customer_queue = state[SIM.Store]()

    queue_store = UP.SelfMonitoringStore(env, capacity=10)
    lane = CheckoutLane(name="FirstLane", customer_queue=queue_store)

    def proc():
        yield lane.customer_queue.put("thing")

    env.process(proc())
    env.run()
    assert lane.customer_queue.items == ["thing"]


def test_items_added_by_hand_are_recorded_by_hand_and_reach_those_waiting(env):
    store = Lane(name="a").queue
    waiting = store.get()
    store.items.extend("xyz")
    assert levels(store) == [(0, 0)]
    store._record("hand-record")
    env.run()
    assert store.history()[1] == {"sim_ts": 0, "level": 3, "note": "hand-record"}
    assert (waiting.value, store.items) == ("x", ["y", "z"])


@pytest.mark.parametrize("kind", [UP.SelfMonitoringStore, SIM.Store, SIM.FilterStore])
def test_each_actor_is_preloaded_with_items_of_its_own(env, kind):
    class Shelf(UP.Actor):
        stock = UP.ResourceState(default=kind, default_kwargs={"items": [{"n": 1}], "capacity": 2})

    first, second = Shelf(name="a"), Shelf(name="b")
    first.stock.items[0]["n"] = 2
    assert second.stock.items == [{"n": 1}]
    assert kind is not UP.SelfMonitoringStore or levels(first.stock) == [(0, 1)]
    with pytest.raises(UP.ActorError, match=r"c\.stock: 3 items do not fit"):
        Shelf(name="c", stock={"items": "xyz"})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "needs customer_queue"),
        ({"customer_que": {}}, "no state 'customer_que'; did you mean 'customer_queue'"),
        ({"customer_queue": {"capacity": 2}}, "`kind` must be"),
        ({"customer_queue": 3}, "expected a store"),
        ({"customer_queue": {"kind": SIM.Store, "init": 2}}, r"a\.customer_queue: .*'init'"),
        ({"customer_queue": {"kind": UP.SelfMonitoringStore, "capacity": -1}}, "0 or more"),
        ({"customer_queue": SIM.Store(SIM.Environment())}, "another environment"),
    ],
)
def test_bad_arguments_leave_no_actor(env, given, message):
    with pytest.raises(UP.ActorError, match=message):
        CheckoutLane(name="a", **given)
    assert UP.all_actors() == []


def test_states(env):
    class Base(UP.Actor):
        bag = UP.State[list](default=[])
        seen = UP.State[set](default_factory=set)

    class Person(Base):
        age = UP.State[int](valid_types=int)
        born = UP.State[str](default="here", frozen=True)

    ann, bob = Person(name="ann", age=3), Person(name="bob", age=4, born="there")
    ann.bag.append(1)
    ann.seen.add(1)
    ann.age += 1
    assert (ann.age, bob.bag, bob.seen, bob.born) == (4, [], set(), "there")
    assert UP.all_actors(Person) == [ann, bob] and UP.all_actors(Lane) == []
    with pytest.raises(UP.ActorError, match=r"ann\.age takes int, got 'old'"):
        ann.age = "old"
    with pytest.raises(UP.ActorError, match="takes int"):
        Person(name="cy", age=1.5)
    with pytest.raises(UP.ActorError, match="no history"):
        ann.history("age")
    with pytest.raises(TypeError):
        Person("dee", 3)
    with pytest.raises(UP.ActorError, match="cannot be called 'history'"):
        type("Bad", (UP.Actor,), {"history": UP.State()})


def test_an_actor_needs_an_environment():
    with pytest.raises(UP.ActorError, match="EnvironmentContext"):
        Probe(name="a")


@pytest.mark.parametrize("make", [SIM.Environment, lambda: DynamicRealtimeEnvironment(factor=0)])
def test_histories_are_rows_for_pyarrow(make):
    class Station(UP.Actor):
        mode = UP.State[str](default="idle", recording=True)
        parts = UP.ResourceState(default=UP.SelfMonitoringFilterStore)
        fuel = UP.ResourceState(default=UP.SelfMonitoringContainer, default_kwargs={"init": 5})
        crew = UP.ResourceState(default=UP.SelfMonitoringResource)

    def work(env, station):
        yield env.timeout(2)
        with station.crew.request() as request:
            yield request
            station.mode = station.mode = "busy"
            yield station.parts.get(lambda part: part > 1)
            yield station.fuel.get(1.5)
            yield env.timeout(3)

    with UP.EnvironmentContext(make()) as env:
        station = Station(name="s", parts={"items": [1, 2]})
        env.process(work(env, station))
        env.run()
    assert station.parts.items == [1]
    assert pa.Table.from_pylist(station.history()).to_pydict() == {
        "sim_ts": [0, 2, 2, 2, 2, 5],
        "key": ["s"] * 6,
        "mode": ["idle", "idle", "busy", "busy", "busy", "busy"],
        "parts": [2, 2, 2, 1, 1, 1],
        "fuel": [5, 5, 5, 5, 3.5, 3.5],
        "crew": [0, 1, 1, 1, 1, 0],
    }
    assert [row["mode"] for row in station.history("mode")] == ["idle", "busy"]


def test_a_resource_records_those_who_join_and_leave(env):
    till = UP.SelfMonitoringResource(env)
    first, second, third = till.request(), till.request(), till.request()
    second.cancel()
    till.release(first)
    env.run()
    assert third.processed and [level for _, level in levels(till)] == [0, 1, 2, 3, 2, 1]


def test_a_recorded_value_is_out_of_reach_of_later_changes(env):
    point = dataclasses.make_dataclass("Point", ["x"], slots=True)
    probe = Probe(name="p", value=[1])
    probe.value += [2]
    probe.value = {"lane": Lane(name="a"), "at": point(1), "tags": {"b", "a"}}
    probe.value["at"].x = 2
    with pytest.raises(UP.ActorError, match=r"p\.value is recorded"):
        probe.value = object()
    assert [row["value"] for row in probe.history()] == [
        [1],
        [1, 2],
        {"lane": "a", "at": {"x": 1}, "tags": ["a", "b"]},
    ]


def test_changes_reach_a_sink_that_is_added_after_the_actor():
    sink = Collector()
    with UP.EnvironmentContext() as env:
        lane = Lane(name="a")
        env.setup_egress([sink])
        env.run(3)
        lane.open, lane.speed = False, 2
        lane.queue.put("x")
    assert [(event["sim_ts"], event["key"], event["value"]) for event in sink.events] == [
        (0, "a", {"open": True}),
        (0, "a", {"queue": 0}),
        (3, "a", {"open": False}),
        (3, "a", {"queue": 1}),
    ]


def test_a_scenario_steers_one_actor():
    lanes = []

    def shop(context):
        lanes.extend(Lane(name=name, queue={"capacity": 0}) for name in "ab")
        yield lanes[0].queue.put("x")
        yield context.env.registry.get("shop.actors.a.open").wait_for_change()
        lanes[0].open = True
        lanes[1].queue.resize(7)

    app = running(shop).add_step(5, "shop.actors.a.queue", 2)
    app.add_step(6, "shop.actors.a.speed", 2.5).add_step(10, "shop.actors.a.open", "false")
    events = collect(app).events
    assert [(e["sim_ts"], e["key"], e["value"]) for e in events[4:]] == [
        (5, "a", {"queue": 1}),
        (10, "a", {"open": False}),
        (10, "a", {"open": True}),
    ]
    assert [lane.speed for lane in lanes] == [2.5, 1]
    assert app.env.registry.get("shop.actors.a.open").value is True
    assert app.env.registry.get("shop.actors.b.queue").value == 7
    assert app.env.stats.readings()["actors.a.queue.level_avg"] == 0.5


@pytest.mark.parametrize(
    ("step", "message"),
    [("a.opne, value: 1", "did you mean 's.actors.a.open'"), ("a.queue, value: -1", "0 or more")],
)
def test_a_wrong_step_fails_the_run_with_its_line(tmp_path, step, message):
    def shop(context):
        yield Lane(name="a").queue.get()

    text = f"simulation: {{sim_id: s, factor: 0}}\nscenario:\n- {{at: 5, path: s.actors.{step}}}"
    with pytest.raises(SimulationError, match=f"model.yaml:3.*{message}"):
        load(tmp_path, text).add_process(shop).run()


def test_two_steerable_actors_cannot_share_a_name(env):
    first = Lane(name="a")
    with pytest.raises(UP.ActorError, match="two actors are called 'a'"):
        Lane(name="a")
    assert UP.all_actors() == [first]
    first.retire()
    assert env.registry.paths() == [] and env.stats.parts == {}
    Lane(name="a")
    latest = Lane(name="a")  # nothing refers to the one before
    env.registry.set("sim.actors.a.open", False)
    assert (first.open, latest.open) == (True, False)


def test_dropped_actors_are_forgotten_at_the_same_moments_in_every_run():
    def count_paths(collecting):
        counts, references = [], []

        def wait(lane):
            yield lane.queue.get()

        def shop(context):
            context.spawn(wait(Lane(name="waited-for")))
            for number in range(1500):
                lane = Lane(name=f"n{number}")
                lane.itself = lane
                references.append(weakref.ref(lane))
                counts.append(len(context.env.registry.paths()))
                yield context.env.timeout(1)

        app = running(shop)
        (gc.enable if collecting else gc.disable)()
        try:
            app.run()
        finally:
            gc.enable()
        assert "shop.actors.waited-for.queue" in app.env.registry
        assert len(app.env.stats.parts) < 400 > sum(each() is not None for each in references)
        return counts

    counts = count_paths(True)
    assert counts == count_paths(False) and max(counts) < 1200


@pytest.mark.parametrize("streaming", [True, False])
def test_history_is_bounded_only_when_a_sink_has_it_all(streaming):
    probes = []

    def count(context):
        probes.append(Probe(name="p"))
        for probes[0].value in range(25_000):
            yield context.env.timeout(1)

    app = running(count)
    assert len(collect(app).events) == 25_000 if streaming else not app.run()
    values = [row["value"] for row in probes[0].history()]
    assert values == list(range(25_000))[-len(values) :]
    assert 10_000 <= len(values) <= 20_000 if streaming else len(values) == 25_000


def test_each_copy_of_a_site_has_keys_of_its_own():
    def shop(context):
        Probe(name="p")
        yield context.env.timeout(1)

    assert collect(running(shop), copy=2).events[0]["key"] == "copy2-p"


def test_the_supermarket_avoids_its_closed_lane(tmp_path):
    desflow("examples", "supermarket", cwd=tmp_path, check=True)
    done = desflow("run", "supermarket.yaml", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    rows = lines((tmp_path / "out/supermarket.jsonl").read_text())
    north = {row["sim_ts"] // 3600 for row in rows if row.get("place") == "north"}
    assert north == {0, 1, 3}
    places = {}
    for row in rows:
        places.setdefault(row["key"], []).append(row.get("place"))
    assert places["shopper-1"][::2] == ["aisles", "gone"]
    assert all(len(each) <= 3 for key, each in places.items() if key.startswith("shopper"))
