"""The actors of supermarket.yaml."""

from collections.abc import Generator
from typing import Any

import simpy
from desflow import SimulationContext
from desflow.actors import Actor, ResourceState, SelfMonitoringStore, State

Steps = Generator[simpy.Event, Any]

SECONDS_TO_PAY = 30


class Lane(Actor):
    open = State[bool](default=True, recording=True, live=True)
    seconds_per_item = State[float](live=True)
    free_at = State[float](default=0)
    queue = ResourceState[SelfMonitoringStore](default=SelfMonitoringStore)

    def serve(self) -> Steps:
        # A rehearsal begins while the cashier may be busy with somebody.
        yield self.env.timeout(max(0, self.free_at - self.env.now))
        while True:
            items, paid = yield self.queue.get()
            seconds = items * self.seconds_per_item + SECONDS_TO_PAY
            self.free_at = self.env.now + seconds
            yield self.env.timeout(seconds)
            paid.succeed()


class Shopper(Actor):
    items = State[int](frozen=True)
    place = State[str](default="aisles", recording=True)

    def check_out(self, lane: Lane) -> Steps:
        self.place, paid = lane.name, self.env.event()
        yield lane.queue.put((self.items, paid))
        yield paid
        self.place = "gone"

    def imagine(self, lane: Lane) -> Steps:
        """Only the processes that a rehearsal starts run in it, so it starts the cashier."""
        self.env.process(lane.serve())
        yield from self.check_out(lane)

    def shop(self, lanes: list[Lane]) -> Steps:
        yield self.env.timeout(20 * self.items)
        while not (choices := [lane for lane in lanes if lane.open]):
            yield self.env.timeout(60)
        quickest = min(choices, key=lambda lane: self.rehearse(self.imagine, lane)[1])
        yield from self.check_out(quickest)


def open_shop(context: SimulationContext, seconds_per_item: dict[str, float]) -> Steps:
    lanes = [Lane(name=name, seconds_per_item=each) for name, each in seconds_per_item.items()]
    for lane in lanes:
        context.spawn(lane.serve())
    baskets = context.sampler.generator("baskets")
    assert baskets is not None
    while True:
        arrival = yield context.wait_for_arrival("shopper")
        shopper = Shopper(name=arrival.key, items=int(baskets.integers(1, 31)))
        context.spawn(shopper.shop(lanes))
