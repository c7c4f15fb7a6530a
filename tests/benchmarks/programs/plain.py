"""M/M/1 as SimPy processes that call publish_event. It runs on both implementations."""

import sys
from itertools import count

import desflow

Jsonl = getattr(desflow, "JsonlEgress", None) or desflow.JsonlStorageEgress
env, sampler = desflow.DynamicRealtimeEnvironment(factor=0), desflow.Sampler(seed=1)
gap = desflow.DistributionConfig("exponential", rate=1)
work = desflow.DistributionConfig("exponential", rate=1.25)
env.registry.register_sim_parameter(
    desflow.SimParameter(
        "B",
        arrival={"jobs": gap},
        service={"serving": work},
        resources={"desk": desflow.CapacityConfig(1, 1)},
    )
)
desk = desflow.DynamicResource(env, "B", "desk")


def customer(number):
    key = f"jobs-{number}"
    env.publish_event(key, {"status": "queued"})
    with desk.request() as request:
        yield request
        env.publish_event(key, {"status": "started"})
        yield env.timeout(sampler.sample(work))
        env.publish_event(key, {"event": "done", "order": number})


def arrivals():
    for number in count():
        yield env.timeout(sampler.sample(gap))
        env.process(customer(number))


env.setup_egress([Jsonl(default_path="out/events.jsonl")])
env.process(arrivals())
env.run(until=float(sys.argv[1]))
env.teardown()
