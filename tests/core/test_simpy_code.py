"""Hand-written SimPy processes, on their own and beside tasks."""

from random import Random

import pytest
import simpy
from core.scenes import Run, scene
from desflow import (
    CapacityConfig,
    ContainerConfig,
    DynamicContainer,
    DynamicRealtimeEnvironment,
    DynamicResource,
    DynamicStore,
    QueueFullError,
    SimParameter,
)
from support import Collector


def environment(capacity=2):
    env = DynamicRealtimeEnvironment(factor=0)
    parts = {name: {"x": CapacityConfig(capacity, 9)} for name in ("resources", "stores")}
    tank = {"x": ContainerConfig(capacity, 9)}
    env.registry.register_sim_parameter(SimParameter("S", containers=tank, **parts))
    return env


def crowd(env, visit, seed):
    """The diary of forty processes `visit(env, rng, note)` that start at random times."""
    diary = {}

    def enter(number):
        rng, notes = Random(seed * 100 + number), diary.setdefault(number, [])
        yield env.timeout(rng.uniform(0, 40))
        yield from visit(env, rng, lambda *what: notes.append((env.now, *what)))

    for number in range(40):
        env.process(enter(number))
    env.run()
    return diary


def bank(counter):
    def visit(env, rng, note):
        for _ in range(2):
            with counter.request() as request:
                results = yield request | env.timeout(rng.uniform(1, 5))
                note(request in results, counter.count, len(counter.queue))
                if request in results:
                    yield env.timeout(rng.expovariate(1))

    return visit


def machine_shop(repairman):
    def visit(env, rng, note):
        left, priority = rng.expovariate(0.5), rng.randrange(3)
        for _ in range(3):
            with repairman.request(priority=priority) as request:
                yield request
                note("started", request.usage_since)
                try:
                    yield env.timeout(left)
                    return
                except simpy.Interrupt as interrupt:
                    cause = interrupt.cause
                    note(cause.usage_since, cause.resource is repairman, cause.by.name)
                    left -= env.now - cause.usage_since

    return visit


def clinic(doctor):
    def visit(env, rng, note):
        for _ in range(2):
            request = doctor.request(priority=rng.randrange(3))
            note(request.triggered)
            yield request
            yield env.timeout(rng.expovariate(1))
            doctor.release(request)

    return visit


def fuel_station(tank):
    def visit(env, rng, note):
        yield rng.choice([tank.get, tank.put])(rng.uniform(0.1, 1))
        note(round(tank.level, 6), tank.capacity)

    return visit


def warehouse(store, make=lambda rng: rng.randrange(3), take=lambda rng: ()):
    def visit(env, rng, note):
        if rng.random() < 0.5:
            yield store.put(make(rng))
            note("put")
        else:
            with store.get(*take(rng)) as get:
                results = yield get | env.timeout(rng.uniform(1, 9))
                note(results.todict().get(get))

    return visit


def sorting_office(store):
    return warehouse(store, make=lambda rng: simpy.PriorityItem(rng.random(), "parcel"))


def hire_shop(store):
    return warehouse(store, take=lambda rng: [rng.randrange(3).__eq__])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("model", "simpys", "ours", "options"),
    [
        (bank, simpy.Resource, DynamicResource, {}),
        (clinic, simpy.PriorityResource, DynamicResource, {"queue": "priority"}),
        (
            machine_shop,
            simpy.PreemptiveResource,
            DynamicResource,
            {"queue": "priority", "preempt": True},
        ),
        (fuel_station, simpy.Container, DynamicContainer, {}),
        (warehouse, simpy.Store, DynamicStore, {}),
        (sorting_office, simpy.PriorityStore, DynamicStore, {"priority": True}),
        (hire_shop, simpy.FilterStore, DynamicStore, {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_simpys_idioms_give_simpys_results(model, simpys, ours, options, seed):
    plain, unchanged, env = simpy.Environment(), environment(), environment()
    diary = crowd(plain, model(simpys(plain, 2)), seed)
    assert crowd(unchanged, model(simpys(unchanged, 2)), seed) == diary
    assert crowd(env, model(ours(env, "S", "x", **options)), seed) == diary


def test_run_and_step_behave_as_in_simpy():
    env = environment()

    def child():
        yield env.timeout(2) & env.timeout(3)
        return "done"

    def broken():
        yield env.timeout(1)
        raise KeyError("lost")

    assert (env.run(env.process(child())), env.now) == ("done", 3)
    env.timeout(4)
    assert env.peek() in (3, 7)
    env.run(until=5)
    env.step()
    assert env.now == 7
    with pytest.raises(simpy.core.EmptySchedule):
        env.step()
    with pytest.raises(ValueError, match="until"):
        env.run(until=1)
    with pytest.raises(ValueError, match="Negative delay"):
        env.timeout(-1)
    env.process(broken())
    with pytest.raises(KeyError, match="lost"):
        env.run()


def test_holders_wait_at_zero_capacity_until_it_grows():
    env = environment(0)
    resource, store, tank = (
        holder(env, "S", "x") for holder in (DynamicResource, DynamicStore, DynamicContainer)
    )
    events = [resource.request(), store.put("bolt"), tank.put(0.5)]
    env.run(5)
    assert [event.triggered for event in events] == [False] * 3
    assert (resource.in_use, resource.queue) == (0, events[:1])
    for section in ("resources", "stores", "containers"):
        env.registry.update(f"S.{section}.x.current_cap", 1)
    env.run(env.all_of(events))
    assert (env.now, resource.in_use, store.items, tank.level) == (5, 1, ["bolt"], 0.5)


def test_holders_take_their_starting_contents():
    env = environment()
    assert DynamicContainer(env, "S", "x", init=1.5).level == 1.5
    assert env.registry.get("S.containers.x.level").value == 1.5
    assert env.run(DynamicStore(env, "S", "x", items=["a", "b"]).get()) == "a"


def test_a_request_fails_at_a_full_queue():
    env = environment(1)
    resource = DynamicResource(env, "S", "x", queue_limit=1)
    *_, third = (resource.request() for _ in range(3))
    with pytest.raises(QueueFullError):
        env.run(third)


@pytest.mark.parametrize("queue", ["fifo", "lifo", "priority"])
def test_no_unit_leaks_when_a_process_gives_up_at_the_instant_of_its_grant(queue):
    env = environment(1)
    resource = DynamicResource(env, "S", "x", queue)

    def visit(patience):
        with resource.request() as request:
            if request in (yield request | env.timeout(patience)):
                yield env.timeout(3)

    for patience in (0, 3, 3, 6):
        env.process(visit(patience))
    env.run()
    assert (resource.in_use, len(resource.queue)) == (0, 0)


def test_plain_code_publishes_events_telemetry_labels_and_statistics():
    env, everything, events, labels = environment(), Collector(), Collector(), Collector()
    DynamicResource(env, "S", "x").request()
    env.setup_egress(
        [everything, events, labels],
        predicates=[None, lambda record: record["stream_type"] == "event", None],
        batch_sizes=[1, None, 9],
        flush_intervals=[None, 1, None],
        labels=[False, False, True],
    )
    env.setup_stats("S", "minimal", 5)
    env.publish_event("order-1", {"n": 1})
    env.publish_event("order-2", "text", task="pack", instance=4)
    env.publish_telemetry("own.path", 1.5)
    env.publish_label({"drift": True}, "S.x", 1, 2)
    env.run(5)
    env.teardown()
    assert [[e[key] for key in ("key", "task", "instance", "value")] for e in events.records] == [
        ["order-1", None, None, {"n": 1}],
        ["order-2", "pack", 4, "text"],
    ]
    readings = {record["path_id"]: record["value"] for record in everything.records[2:]}
    assert (readings["own.path"], readings["S.stats.resources.x.utilization"]) == (1.5, 50)
    (label,) = labels.records
    assert [label[key] for key in ("path", "old", "new", "label")] == ["S.x", 1, 2, {"drift": True}]


# Beside tasks


def visitor(diary, name, at, seconds, **options):
    def process(context):
        env = context.env
        yield env.timeout(at)
        with context.get_resource("r").request(**options) as request:
            try:
                yield request
                diary.append((name, env.now))
                yield env.timeout(seconds)
            except simpy.Interrupt as interrupt:
                diary.append((interrupt.cause, env.now))

    return process


def test_processes_and_tasks_wait_in_one_line():
    app, diary = scene("resources: {r: {}}\ntasks: {a: {service: s5, resource: r}}", a=[0, 2]), []
    run = Run(app.add_process(visitor(diary, "x", 1, 3)).add_process(visitor(diary, "y", 3, 3)))
    assert (run.when("started"), diary) == ("a-1 at 0, a-2 at 8", [("x", 5), ("y", 13)])
    assert run.stats["resources.r.utilization_avg"] == 100


def test_processes_and_tasks_preempt_each_other():
    text = """
        resources: {r: {queue: priority, preempt: true}}
        tasks: {a: {service: s5, resource: r, priority: attr.rank}}
        """
    app, diary = scene(text, a=[{"time": 0, "rank": 2}, {"time": 3, "rank": 0}]), []
    run = Run(app.add_process(visitor(diary, "x", 1, 9, priority=1)))
    assert run.story("a-1") == "a: 0 queued, 0 started, 1 preempted, 8 resumed, 12 finished"
    assert run.values("preempted")[0]["preempted_by"] == "process"
    _, (cause, time) = diary
    assert (time, cause.usage_since, cause.by.key) == (3, 1, "a-2")


def test_a_breakdown_interrupts_a_process_that_holds_a_unit():
    text = """
        resources:
          r:
            breakdown:
              time_to_failure: {dist: constant, value: 4}
              repair: {dist: constant, value: 2}
        """
    app, diary = scene(text), []
    app.add_process(visitor(diary, "x", 1, 9)).add_process(visitor(diary, "y", 2, 1)).run()
    assert diary == [("x", 1), ("breakdown", 4), ("y", 6)]


def test_processes_and_tasks_share_stores_and_containers():
    text = """
        stores: {parts: {}, made: {}}
        containers: {oil: {}}
        tasks:
          a: {get: {store: parts, filter: item.size == 2}, put: {store: made}, item_field: part}
          b: {get: {container: oil, amount: 3}}
        """
    taken = []

    def supplier(context):
        for size in (1, 2):
            yield context.env.timeout(1)
            yield context.get_store("parts").put({"size": size})
            yield context.get_container("oil").put(2)
        taken.append((yield context.get_store("made").get()))
        taken.append((yield context.get_store("parts").get(lambda item: item["size"] == 1)))

    run = Run(scene(text, a=[0], b=[0]).add_process(supplier))
    assert run.when("finished") == "a-1 at 2, b-1 at 2"
    assert taken == [{"part": {"size": 2}}, {"size": 1}]
