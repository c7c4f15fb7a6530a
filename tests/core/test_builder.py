"""`SimulationContext`, and Python code inside a model."""

import math

import pytest
from core.scenes import SEED, Run, scene, stream
from desflow import (
    DistributionConfig,
    Entity,
    ModelError,
    SignalFailed,
    SimulationContext,
    SimulationError,
    TaskFailed,
    Upstream,
)
from simpy.core import EmptySchedule
from support import Collector, load


@pytest.fixture
def app():
    app = SimulationContext("S", factor=0, random_seed=SEED)
    return app.add_resource("r", 1, 2).add_service("work", "constant", value=5)


def test_the_builder_says_what_a_blueprint_does():
    start = "2026-01-01T00:00:00"
    blueprint = scene(
        f"""
        simulation:
          {{sim_id: S, factor: 0, random_seed: 3, logical_start_time: "{start}",
           timezone: Asia/Tokyo, warmup: 5, initial_time: 2}}
        resources:
          r:
            {{current_cap: 1, max_cap: 2, queue: priority, preempt: true, queue_limit: 3,
             breakdown: {{time_to_failure: {{dist: exponential, rate: 0.05}},
                         repair: {{dist: constant, value: 2}}, work: finish}}}}
        containers: {{tank: {{current_cap: 90, max_cap: 99, level: 80}}}}
        stores: {{shelf: {{current_cap: 50, max_cap: 60, priority: true, items: [[1, x]]}}}}
        signals: [bell]
        variables: {{rank: 1}}
        services: {{work: {{dist: gamma, shape: 2, scale: 1}}}}
        arrivals: {{cars: {{dist: exponential, rate: 0.4, spawn: a, attributes: {{n: 2}}}}}}
        tasks:
          a:
            {{service: work, resource: r, priority: 'registry["S.variables.rank"]', keep: [r],
             get: {{container: tank, amount: attr.n}}, put: {{store: shelf}}, patience: 4,
             balk: queue.r > 2, fail: process.instance % 5 == 0, fail_reason: wet, on_fail: b,
             signal: bell, set: {{n: 3}}, preempt: true, on_interrupt: abandon,
             on_interrupt_next: b, interrupt: {{task: b}}, spawn: {{task: c}}, next: b}}
          b: {{wait: {{any: {{x: {{signal: bell}}, y: {{timeout: 1}}}}}}, on_fail: c}}
          c: {{}}
        scenario: [{{at: 20, path: S.variables.rank, value: 0}}, {{at: 30, interrupt: {{task: a}}}}]
        stats: {{level: all, interval: 25}}
        run: {{until: 80, drain: {{limit: 3}}}}
        """
    )
    app = SimulationContext("S", 0, 3, start, warmup=5, initial_time=2, timezone="Asia/Tokyo")
    (
        app.add_resource("r", 1, 2, "priority", True, 3)
        .add_breakdown(
            "r",
            DistributionConfig("exponential", rate=0.05),
            {"dist": "constant", "value": 2},
            "finish",
        )
        .add_container("tank", 90, 99, 80)
        .add_store("shelf", 50, 60, True, [(1, "x")])
        .add_signal("bell")
        .add_variable("rank", 1)
        .add_service("work", "gamma", shape=2, scale=1)
        .add_arrival("cars", "exponential", rate=0.4, spawn="a", attributes={"n": 2})
        .add_step(20, "S.variables.rank", 0)
        .add_scenario([{"at": 30, "interrupt": {"task": "a"}}])
        .with_batching(7, 1.0, 100, 30)
        .with_stats("all", 25)
    )
    for name, keys in blueprint.data["tasks"].items():
        others = {key: value for key, value in keys.items() if key not in ("service", "resource")}
        app.task(keys.get("service"), keys.get("resource"), name=name, **others)(lambda _: {})
    records = Run(blueprint).records
    assert Run(app, 80, drain={"limit": 3}).records == records
    assert len(records) > 300


def test_an_arrival_loop_starts_a_task_for_each_entity(app):
    app.add_arrival("orders", dist="exponential", rate=0.5, attributes={"size": "L"})

    @app.task(service_id="work", resource_id="r")
    def pack(task_id, colour, entity, gift=False):
        return {
            "id": task_id,
            "colour": colour,
            "gift": gift,
            "from": entity.arrival,
        } | entity.attributes

    @app.arrival_loop("orders")
    def orders(context):
        for number in (10, 20):
            entity = yield context.wait_for_arrival("orders")
            context.spawn(pack(number, "red", entity=entity, gift=True))

    run = Run(app)
    gaps = stream("arrival.orders").exponential(2, 2)
    assert [e["sim_ts"] for e in run.having("queued")] == pytest.approx(gaps.cumsum(), abs=1e-3)
    last = run.events[-1]
    assert (last["key"], last["task"], last["instance"]) == ("orders-2", "pack", 20)
    assert last["value"] == {"id": 20, "colour": "red", "gift": True, "from": "orders", "size": "L"}


def test_a_gap_is_drawn_when_it_is_waited_for_and_a_service_once_it_has_started(app):
    app.add_arrival("orders", dist="constant", value=2)
    app.add_step(1, "S.arrival.orders.value", 3).add_step(6, "S.service.work.value", 1)
    pack = app.task("work", "r", name="pack")(lambda task_id: {})

    @app.arrival_loop("orders")
    def orders(context):
        for number in range(2):
            yield context.wait_for_arrival("orders")
            context.spawn(pack(number))

    run = Run(app)
    assert run.story("pack-1") == "pack: 2 queued, 2 started, 7 finished"
    assert run.story("pack-2") == "pack: 5 queued, 7 started, 8 finished"


def test_a_task_function_is_called_at_the_start_and_gets_what_it_declares(app):
    app.add_store("shelf", items=["bolt"]).add_signal("bell")
    app.add_arrival_replay("cars", [{"time": 1}], spawn="first", key=lambda n: f"car{n:03}")
    seen = {}

    @app.task("work", next="second")
    def first(task_id, upstream):
        seen["first"] = app.env.now, upstream
        return {"n": 1}

    @app.task(get={"store": "shelf"}, wait={"timeout": {"after": 1, "value": 9}}, next="third")
    def second(task_id, entity, upstream, item, wait):
        seen["second"] = entity, upstream, item, wait

    @app.task(wait={"any": {"x": {"signal": "bell"}, "y": {"timeout": 1}}})
    def third(task_id, wait):
        seen["third"] = wait

    Run(app)
    attributes = {"time": 1}
    assert seen == {
        "first": (1, None),
        "second": (
            Entity("car001", "cars", attributes),
            Upstream(0, "car001", attributes, {"n": 1}),
            "bolt",
            9,
        ),
        "third": {"y": None},
    }


def test_a_published_payload_cannot_be_changed_afterwards(app):
    shared = {"seen": []}

    @app.task
    def a(task_id):
        shared["seen"].append(task_id)
        return shared

    run = Run(app.add_arrival_replay("a", [{"time": 0}, {"time": 1}], spawn="a"))
    assert run.values() == [{"seen": [0]}, {"seen": [0, 1]}]


def test_a_function_that_raises_fails_its_instance_and_frees_the_unit(app, caplog):
    app.task("work", "r", name="a")(lambda task_id: {"ratio": 1 / task_id})
    run = Run(app.add_arrival_replay("a", [{"time": 0}, {"time": 1}], spawn="a"))
    assert run.values("failed")[0]["reason"] == "ZeroDivisionError: division by zero"
    assert run.when("finished") == "a-2 at 6"
    assert "ZeroDivisionError" in caplog.text


def test_a_payload_that_cannot_be_written_names_its_task(app):
    app.task(name="a")(lambda task_id: {"thing": object()})
    with pytest.raises(SimulationError, match="task 'a' for a-1"):
        Run(app.add_arrival_replay("a", [{"time": 0}], spawn="a"))


def test_a_process_calls_tasks_and_hears_how_they_end(app):
    heard = []
    app.add_task("bad", fail="True", fail_reason="wet").add_task("last", payload={"last": True})
    app.add_task("shy", service="work", resource="r", balk="True")

    @app.task("work", next="last")
    def good(task_id, word, upstream):
        heard.append((task_id, word, upstream.payload))

    def caller(context, word):
        heard.append(context.next_instance("good"))
        entity, upstream = Entity("me", "calls"), Upstream(0, "me", {}, "before")
        heard.append((yield context.call("good", word, entity=entity, upstream=upstream)))
        heard.append((yield context.call("shy")))
        with pytest.raises(TaskFailed, match=r"^wet$"):
            yield context.call("bad")
        heard.append((yield context.spawn(good(7, "again", upstream=upstream), delay="1 min")))

    run = Run(app.add_process(caller, word="hello"))
    done = {"last": True}
    assert heard == [0, (1, "hello", "before"), done, None, (7, "again", "before"), done]
    assert (run.events[0]["key"], run.events[-1]["sim_ts"]) == ("me", 70)


@pytest.mark.parametrize("policy", ["continue", "stop"])
def test_a_spawned_task_that_fails_stops_the_run_only_if_asked(app, policy):
    def caller(context):
        context.call("bad")
        yield context.env.timeout(3)

    app.add_task("bad", fail="True").add_process(caller)
    if policy == "stop":
        with pytest.raises(TaskFailed):
            app.run(on_unhandled_failure=policy)
    else:
        app.run(on_unhandled_failure=policy)
    assert app.env.now == (0 if policy == "stop" else 3)


def test_processes_and_tasks_share_signals(app):
    heard = []
    app.add_signal("bell").add_task("a", wait={"signal": "bell"})
    app.add_task("ring", signal="bell", payload={"by": "task"})

    def listener(context):
        heard.append((yield context.signal("bell").wait()))
        heard.append((yield context.signal("bell").wait()))
        with pytest.raises(SignalFailed, match="cracked"):
            yield context.signal("bell").wait()

    def ringer(context):
        bell = context.signal("bell")
        for act in (
            lambda: context.call("ring"),
            lambda: bell.fire(2),
            lambda: bell.fail("cracked"),
        ):
            context.call("a")
            yield context.env.timeout(1)
            act()
            yield context.env.timeout(1)

    run = Run(app.add_process(listener).add_process(ringer))
    assert heard == [{"by": "task"}, 2]
    assert (run.when("finished", "a"), run.when("failed")) == ("a-1 at 1, a-2 at 3", "a-3 at 5")


def test_a_process_interrupts_tasks_and_stops_arrivals(app):
    def manager(context):
        own = context.call("a")
        yield context.env.timeout(2.5)
        context.stop_arrivals()
        own.interrupt("directly")
        yield context.env.timeout(1)
        assert context.interrupt("a", where="process.instance == 2", cause="chosen") == 1

    app.add_task("a", service="work", on_interrupt="abandon").add_process(manager)
    run = Run(app.add_arrival("cars", "constant", value=1, spawn="a"))
    assert run.when("interrupted") == "a-1 at 2.5, cars-2 at 3.5"
    assert [value["cause"] for value in run.values("interrupted")] == ["directly", "chosen"]
    assert run.when("finished") == "cars-1 at 6"


def test_a_telemetry_loop_runs_at_the_start_and_at_each_interval(app):
    @app.telemetry_loop(interval=4)
    def watch(context):
        context.publish("desk.free", context.get_resource("r").capacity)

    run = Run(app.add_step(4, "S.resources.r.current_cap", 2), 9)
    assert run.readings("S.desk.free") == [(0, 1), (4, 2), (8, 2)]


def test_a_blueprint_reaches_python_in_its_folder(tmp_path):
    (tmp_path / "workshop_parts.py").write_text(
        "calls = []\n"
        "def prepare(): calls.append('before')\n"
        "def label(task_id, context): return {'id': task_id, 'now': context.env.now}\n"
        "def watch(context): context.publish('calls', calls)\n"
        "def walk(context, name='bare'): calls.append(name); yield context.env.timeout(1)\n"
    )
    text = """
        simulation: {sim_id: S, factor: 0, random_seed: 1}
        arrivals: {cars: {dist: constant, value: 2, spawn: a}}
        tasks: {a: {payload: !python workshop_parts.label}}
        processes:
          - !python workshop_parts.walk
          - {function: !python workshop_parts.walk, kwargs: {name: given}}
        telemetry: [{interval: 5, function: !python workshop_parts.watch}]
        run: {until: 3, before: [!python workshop_parts.prepare]}
        """
    run = Run(load(tmp_path, text))
    assert run.values() == [{"id": 0, "now": 2}]
    assert run.readings("S.calls") == [(0, ["before", "bare", "given"])]


def test_a_run_can_be_stepped(app):
    sink = Collector()
    app.add_task("a", service="work").add_arrival("cars", "constant", value=2, spawn="a")
    app.start(10, seed=1, overrides={"S.service.work.value": 1}, stats="minimal", egress=[sink])
    app.advance(3)
    assert (app.env.now, app.peek()) == (3, 3)
    app.step()
    assert (app.env.now, app.peek(), app.env.stats.readings()["tasks.a.finished"]) == (3, 4, 1)
    assert app.sampler.generator("own").random() == stream("own", 1).random()
    app.finish()
    assert (app.env.now, app.peek(), len(sink.events)) == (10, math.inf, 8)
    assert sink.records[-1]["path_id"].startswith("S.stats.")
    with pytest.raises(EmptySchedule):
        app.step()


def test_close_ends_a_run_where_it_is_and_the_context_can_run_again(app):
    app.add_task("a").add_arrival("cars", "exponential", rate=1, spawn="a")
    app.add_step(1, "S.arrival.cars.rate", 9)
    short, whole = Collector(), Collector()
    app.start(10, egress=[short], ingress=[]).advance(5)
    app.close()
    app.run(10, egress=[whole])
    times = [event["sim_ts"] for event in whole.events]
    assert [event["sim_ts"] for event in short.events] == [time for time in times if time < 5]


def test_a_sink_takes_a_predicate_and_its_own_batch_size(app):
    app.add_task("a").add_arrival("cars", "constant", value=1, spawn="a")
    odd = Collector()
    app.add_egress(odd, when=lambda record: record["instance"] % 2, batch_size=2, flush_interval=1)
    app.run(8)
    assert [event["instance"] for event in odd.events] == [1, 3, 5]


def test_mistakes_in_python_are_named(app):
    with pytest.raises(ModelError, match="this name is taken"):
        app.add_resource("r")
    with pytest.raises(RuntimeError, match="has not started"):
        app.get_resource("r")
    app.start(1)
    for reach in (app.get_resource, app.get_store, app.get_container, app.signal, app.call):
        with pytest.raises(ValueError, match="is called 'nothing'"):
            reach("nothing")
    with pytest.raises(SimulationError, match="must be a generator"):
        app.add_process(lambda context: None).run(1)
