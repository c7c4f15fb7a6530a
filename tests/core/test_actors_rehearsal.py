import dataclasses
import random

import desflow.actors as UP
import numpy as np
import pytest
import simpy
from desflow import DistributionConfig, SimulationContext
from support import collect


class Lane(UP.Actor):
    served = UP.State[int](default=0, recording=True, live=True)
    queue = UP.ResourceState(default=UP.SelfMonitoringStore)


class Shopper(UP.Actor):
    bag = UP.State(default_factory=list)
    lane = UP.State(default=None)

    def clear(self, lane):
        while lane.queue.items:
            yield self.env.timeout((yield lane.queue.get()))
            lane.served += 1
        self.bag.append(lane.served)


@pytest.fixture(params=["own", "simpy"])
def env(request):
    with UP.EnvironmentContext(simpy.Environment() if request.param == "simpy" else None) as env:
        env.run(100)
        env.run()
        yield env


def test_a_rehearsal_gives_the_clone_and_the_time(env):
    shopper, lane = Shopper(name="s"), Lane(name="a", queue={"items": [3, 4]})
    before = lane.history()
    clone, took = shopper.rehearse(shopper.clear, lane)
    assert (took, clone.bag, clone.env.now, clone.is_clone) == (7, [2], 107, True)
    assert (shopper.bag, lane.queue.items, lane.history(), env.now) == ([], [3, 4], before, 100)
    assert UP.all_actors() == [shopper, lane]


@pytest.mark.parametrize("kind", [UP.SelfMonitoringStore, simpy.Store, simpy.FilterStore])
@pytest.mark.parametrize("state", [UP.State, UP.ResourceState])
def test_a_clone_of_a_clone_of_a_ready_made_store_has_its_own_clock(env, kind, state):
    class Labelled(kind):
        def __init__(self, env, label):
            super().__init__(env, 2)
            self.label = label

    class Shelf(UP.Actor):
        stock = state()

    item = dataclasses.make_dataclass("Item", ["marks"])([])
    shelf = Shelf(name="a", stock=Labelled(env, "top"))
    shelf.stock.put(item)
    env.run()
    first = shelf.clone()
    second = first.clone()
    taking = second.stock.get()
    second.env.run()
    taking.value.marks.append(1)
    assert taking.env is second.env and len({env, first.env, second.env}) == 3
    assert (second.stock.label, second.stock.capacity, second.stock.items) == ("top", 2, [])
    assert first.stock.items == shelf.stock.items == [item] and item.marks == []
    assert env.peek() == float("inf") and UP.all_actors() == [shelf]


@pytest.mark.parametrize("kind", [UP.SelfMonitoringContainer, simpy.Container])
def test_a_cloned_container(env, kind):
    lane = Lane(name="a", queue={"kind": kind, "capacity": 9, "init": 5})
    clone = lane.clone()
    clone.queue.get(2)
    assert (lane.queue.level, clone.queue.level, clone.queue.capacity) == (5, 3, 9)


@pytest.mark.parametrize(
    "kind", [UP.SelfMonitoringResource, simpy.Resource, simpy.PreemptiveResource]
)
def test_a_cloned_resource_is_as_busy_as_the_real_one(env, kind):
    def use(lane):
        with lane.queue.request() as request:
            yield request
            yield lane.env.timeout(5)

    lane = Lane(name="a", queue={"kind": kind})
    assert lane.rehearse(use)[1] == 5
    lane.queue.request(), lane.queue.request()
    clone = lane.clone()
    assert (clone.queue.count, len(clone.queue.queue)) == (1, 1)
    with pytest.raises(UP.RehearsalError, match=r"use would wait for ever for a unit of a\.queue"):
        lane.rehearse(use)
    assert (lane.queue.count, len(lane.queue.queue)) == (1, 1)


def test_actors_that_it_reaches_are_cloned_once_each(env):
    lane = Lane(name="a")
    crowd = [Shopper(name=f"s{n}", lane=lane) for n in range(3)]
    for shopper in crowd:
        lane.queue.put(shopper)

    def meet(me, other):
        assert me.lane is other.lane and (yield me.lane.queue.get()) is me
        assert (yield me.lane.queue.get()) is other
        (yield me.lane.queue.get()).bag.append("note")
        me.lane.served = 3
        Shopper(name="imagined")

    clone, _ = crowd[0].rehearse(meet, other=crowd[1])
    assert [row["served"] for row in clone.lane.history("served")] == [0, 3]
    assert (lane.served, lane.queue.items, crowd[2].bag) == (0, crowd, [])
    assert UP.all_actors() == [lane, *crowd]


def test_a_real_actor_stands_for_its_clone(env):
    lane = Lane(name="a", queue={"kind": UP.SelfMonitoringResource, "capacity": 2})
    shopper = Shopper(name="s")
    lane.queue.request()

    def inner(me):
        yield lane.queue.request()
        lane.served += 1
        me.bag.append(lane.served)

    def outer(me):
        lane.served += 1
        shopper.bag += ["outer"]
        me.bag.append(shopper.rehearse(inner)[0].bag)
        yield lane.queue.request()
        me.bag.append(lane.served)

    assert shopper.rehearse(outer)[0].bag == ["outer", ["outer", 2], 1]
    assert (shopper.bag, lane.served, lane.queue.count) == ([], 0, 1)


def test_a_long_chain_of_actors_is_no_burden(env):
    last = None
    for number in range(3000):
        last = Shopper(name=f"s{number}", lane=last)
    assert last.clone().lane.lane.name == "s2997"


def test_the_real_environment_tells_the_scratch_time_even_in_nested_rehearsals(env):
    def inner(me):
        yield env.timeout(2) & env.timeout(1)
        me.bag.append(env.now)

    def outer(me):
        yield env.timeout(5)
        clone, took = me.rehearse(inner)
        me.bag += [*clone.bag, took, env.now]

    clone, took = Shopper(name="s").rehearse(outer)
    assert (clone.bag, took, env.now, env.peek()) == ([107, 2, 105], 5, 100, float("inf"))


def test_what_a_rehearsal_waits_for(env):
    def take(lane):
        yield lane.queue.get()

    def put(lane):
        yield lane.queue.put(1)

    def wait(lane):
        yield real

    lane, real = Lane(name="a", queue={"capacity": 0}), env.event()
    with pytest.raises(UP.RehearsalError, match=r"room in a\.queue"):
        lane.rehearse(put)
    with pytest.raises(UP.RehearsalError, match="an event that nothing triggers"):
        lane.rehearse(wait)
    assert real.callbacks == []
    with pytest.raises(UP.RehearsalError, match=r"take, which waits for something from a\.queue"):
        lane.rehearse(lambda me: (yield me.env.process(take(me))))
    with pytest.raises(UP.ActorError, match="generator function"):
        lane.rehearse(take(lane))


def test_a_rehearsal_that_never_ends_is_stopped(monkeypatch):
    def tick(lane):
        while True:
            yield lane.env.timeout(1)

    monkeypatch.setattr("desflow.actors.rehearsal.MOST_STEPS", 1000)
    with UP.EnvironmentContext(), pytest.raises(UP.RehearsalError, match="after 1,000 steps"):
        Lane(name="a").rehearse(tick)


def shop(extra):
    """The records, statistics and draws of a run that calls `extra` at each step."""
    app, draws = SimulationContext("shop", factor=0, random_seed=3), []
    app.add_service("scan", "exponential", rate=1).add_variable("price", 1).add_signal("bell")
    app.add_resource("till").add_store("bin").add_container("cash", level=5)
    app.add_task("pay", service="scan", resource="till")

    def process(context):
        random.seed(1)
        np.random.seed(1)
        lane, early = Lane(name="a", queue={"items": [1]}), context.sampler.generator("early")
        lane.plain, bell = simpy.Store(context.env), context.signal("bell")
        scan = context.env.registry.get_config("shop.service.scan")

        def draw():
            sampler = context.sampler
            loose = sampler.sample(DistributionConfig("uniform", low=0, high=1))
            late = sampler.generator("late").random()
            return sampler.sample(scan), early.random(), late, loose, *unmanaged()

        for _ in range(5):
            extra(context, lane, draw)
            draws.append((draw(), lane.served, list(lane.queue.items), list(lane.plain.items)))
            yield context.call("pay")
        draws.append((bell.count, context.control.parameters()))

    events = [{**event, "timestamp": 0} for event in collect(app.add_process(process)).records]
    return events, app.env.stats.readings(), draws


def unmanaged():
    return random.gauss(0, 1), np.random.normal()


def test_a_run_is_the_same_with_and_without_rehearsals():
    seen = []

    def rehearse(context, lane, draw):
        def process(me, till, cash):
            seen.append(draw())
            me.served += 1
            context.publish("imagined", 1)
            context.env.publish_event("imagined", {})
            yield me.queue.get() & till.request() & cash.get(2) & me.plain.put(1)
            yield context.env.timeout(3)

        for _ in range(2):
            lane.rehearse(process, context.get_resource("till"), context.get_container("cash"))

    *_, draws = with_them = shop(rehearse)
    assert with_them == shop(lambda *_: None)
    assert seen[0] == seen[1] != seen[2]
    assert all(a != b for a, b in zip(seen[0][:4], draws[0][0], strict=False))


@pytest.mark.parametrize("from_clone", [False, True])
@pytest.mark.parametrize(
    "act",
    [
        lambda context, lane: context.get_store("bin").resize(4),
        lambda context, lane: lane.plain.put(1),
        lambda context, lane: lane.retire(),
        lambda context, lane: context.get_resource("till").request(),
        lambda context, lane: context.get_store("bin").put(1),
        lambda context, lane: context.get_container("cash").set_level(1),
        lambda context, lane: context.env.registry.update("shop.variables.price", 2),
        lambda context, lane: context.signal("bell").fire(),
        lambda context, lane: context.call("pay"),
        lambda context, lane: context.next_instance("pay"),
    ],
)
def test_a_rehearsal_is_refused_what_is_real(act, from_clone):
    def rehearse(context, lane, draw):
        def process(me):
            yield me.env.timeout(draw()[0])
            act(context, lane)

        with pytest.raises(UP.RehearsalError, match="because that is real"):
            (lane.clone() if from_clone else lane).rehearse(process)

    assert shop(rehearse) == shop(lambda *_: None)
