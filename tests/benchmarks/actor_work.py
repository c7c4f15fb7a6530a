"""The same actor models on desflow or on upstage-des. It prints the seconds that the work took.

python actor_work.py desflow|upstage states|checkout SIZE
"""

import importlib
import random
import sys
import time

MODULES = {"desflow": "desflow.actors", "upstage": "upstage_des.api"}


def states(UP, size):
    """`size` recorded changes: ten states on each tick of the clock."""

    class Probe(UP.Actor):
        reading = UP.State[int](default=0, recording=True)

    def count(env, probes):
        for tick in range(1, size // len(probes) + 1):
            yield env.timeout(1)
            for probe in probes:
                probe.reading = tick

    with UP.EnvironmentContext() as env:
        probes = [Probe(name=f"probe-{n}") for n in range(10)]
        env.process(count(env, probes))
        env.run()
        assert probes[-1].reading == size // 10


def checkout(UP, size):
    """`size` shoppers join the shortest of four monitored queues, and each takes a bag."""

    class Lane(UP.Actor):
        served = UP.State[int](default=0, recording=True)
        queue = UP.ResourceState(default=UP.SelfMonitoringStore)
        bags = UP.ResourceState(default=UP.SelfMonitoringContainer)

    class Shopper(UP.Actor):
        items = UP.State[int](frozen=True)
        place = UP.State[str](default="aisles", recording=True)

    def serve(env, lane):
        while True:
            shopper = yield lane.queue.get()
            shopper.place = "till"
            yield env.timeout(shopper.items * 3 + 20)
            yield lane.bags.get(1)
            shopper.place = "gone"
            lane.served += 1

    def arrive(env, lanes, rng):
        for number in range(size):
            yield env.timeout(rng.expovariate(1 / 20))
            shopper = Shopper(name=f"shopper-{number}", items=rng.randint(1, 30))
            shopper.place = "queue"
            yield min(lanes, key=lambda lane: len(lane.queue.items)).queue.put(shopper)

    with UP.EnvironmentContext() as env:
        lanes = [Lane(name=f"lane-{n}", bags={"capacity": size, "init": size}) for n in range(4)]
        for lane in lanes:
            env.process(serve(env, lane))
        env.process(arrive(env, lanes, random.Random(1)))
        env.run()
        assert sum(lane.served for lane in lanes) == size


if __name__ == "__main__":
    library, work, size = sys.argv[1:]
    module = importlib.import_module(MODULES[library])
    began = time.perf_counter()
    {"states": states, "checkout": checkout}[work](module, int(size))
    print(time.perf_counter() - began)
