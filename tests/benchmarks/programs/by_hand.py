"""A line of queues as one would write it in SimPy: by_hand.py STAGES jsonl|stats UNTIL."""

import random
import statistics
import sys
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import orjson
import simpy

stages, writes, until = int(sys.argv[1]), sys.argv[2] == "jsonl", float(sys.argv[3])
env, start = simpy.Environment(), datetime.now(UTC)
resources = [simpy.Resource(env) for _ in range(stages)]
waits = [[] for _ in range(stages)]


def publish(key, stage, number, fields):
    record = {
        "stream_type": "event",
        "sim_ts": round(env.now, 3),
        "timestamp": start + timedelta(seconds=env.now),
        "key": key,
        "task": f"t{stage}",
        "instance": number,
        **fields,
    }
    file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def reported(number):
    key = f"jobs-{number + 1}"
    for stage, resource in enumerate(resources):
        path = f"B.service.s{stage}"
        publish(key, stage, number, {"path_id": path, "status": "queued"})
        with resource.request() as request:
            yield request
            publish(key, stage, number, {"path_id": path, "status": "started"})
            yield env.timeout(random.expovariate(1.25))
            publish(key, stage, number, {"event": "done"})


def measured(number):
    for stage, resource in enumerate(resources):
        asked = env.now
        with resource.request() as request:
            yield request
            waits[stage].append(env.now - asked)
            yield env.timeout(random.expovariate(1.25))


def arrivals(customer):
    for number in count():
        yield env.timeout(random.expovariate(1))
        env.process(customer(number))


random.seed(1)
env.process(arrivals(reported if writes else measured))
with Path("events.jsonl").open("wb") as file:
    env.run(until)
print([statistics.fmean(each) for each in waits if each])
