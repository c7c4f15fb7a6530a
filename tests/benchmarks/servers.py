"""Runs that write to real servers, which share the machine with the run."""

import json
import shutil
import time
from datetime import datetime
from functools import partial
from itertools import count

import numpy as np
import redis
from services.kafka import Kafka
from services.postgres import Postgres
from services.redis import Redis

from benchmarks import models
from benchmarks.files import blueprint
from benchmarks.sides import HERE, OURS, PEER, rates, scratch, start, timed, wait

_NAMES = (f"bench{number}" for number in count())


def _rates(entry, stored, peer_size):
    """`entry(name)` is the sink's entry, and `stored(name)` counts the events that reached it."""

    def trial(side, folder, size):
        name = next(_NAMES)
        model = models.queue() | {"egress": [entry(name)]}
        return blueprint(side, model, lambda *_: stored(name))(folder, size)

    return rates((partial(trial, OURS), 150_000), (partial(trial, PEER), peer_size))


def _stream(server, name):
    return {"type": "Redis", "config": {"url": server.url, "stream_name": name}}


def _live(server, rate, until):
    """A paced model that writes `rate` events a second."""
    model = models.queue() | {"egress": [_stream(server, "live")], "run": {"until": until}}
    model["simulation"]["factor"] = 1
    model["arrivals"]["jobs"]["rate"], model["services"]["s0"]["rate"] = rate / 3, rate / 3 / 0.8
    return model


def _age(fields, now):
    return now - datetime.fromisoformat(json.loads(fields[b"payload"])["timestamp"]).timestamp()


def _highest_held(side, server, client, ceiling):
    """The highest rate at which, after five seconds, the last record is under 0.25 s late."""
    for share in np.arange(1, 0, -0.1):
        client.flushall()
        with scratch() as folder:
            timed(side.command(folder, _live(server, float(ceiling * share), 5)), folder)
        ((entry, fields),) = client.xrevrange("live", count=1)
        if _age(fields, int(entry.split(b"-")[0]) / 1000) < 0.25:
            return client.xlen("live") / 5
    return 0.0


def _latencies(side, server, client):
    """The 99th percentiles, in ms, of a record's way to a reader and of a change's to the model."""
    model = _live(server, 300, 10) | {
        "variables": {"sent": 0.5},
        "processes": ["PYTHON probe.watch"],
        "ingress": [{"type": "Redis", "config": {"url": server.url}}],
    }
    client.flushall()
    ages, last, sent = [], "0", 0
    with scratch() as folder:
        shutil.copy(HERE / "programs/probe.py", folder)
        process = start(side.command(folder, model), folder)
        client.xread({"live": "0"}, block=4000)
        began = time.time()
        while (now := time.time()) < began + 8:
            if now > max(sent + 0.033, began + 1):
                client.publish(
                    "params", json.dumps({"path": "B.variables.sent", "value": (sent := now)})
                )
            for _, entries in client.xread({"live": last}, block=5):
                last, now = entries[-1][0], time.time()
                ages += [_age(fields, now) for _, fields in entries if now > began + 1]
        wait(process, folder)
        delays = [float(line) for line in (folder / "delays").read_text().split()]
    return [1000 * np.percentile(values, 99) for values in (ages, delays)]


def to_redis():
    with Redis() as server, redis.Redis.from_url(server.url) as client:
        client.config_set("appendonly", "no")

        def stored(name):
            length = client.xlen(name)
            client.flushall()
            return length

        ours, peer = _rates(partial(_stream, server), stored, 12_000)
        yield "M/M/1 to Redis", "records/s", ours, "desflow 0.25.0", peer, 5
        ours = _highest_held(OURS, server, client, ours)
        peer = _highest_held(PEER, server, client, peer)
        yield "Held in real time into Redis", "records/s", ours, "desflow 0.25.0", peer, 5
        ours, peer = (_latencies(side, server, client) for side in (OURS, PEER))
        for name, own, other in zip(
            ("A record reaches Redis", "A change lands"), ours, peer, strict=True
        ):
            yield name, "ms at p99", own, "desflow 0.25.0", other, None


def to_kafka():
    with Kafka() as server:

        def entry(name):
            return {
                "type": "Kafka",
                "config": {"bootstrap_servers": server.address, "event_topic": name},
            }

        def stored(name):
            return len(server.messages(name))

        ours, peer = _rates(entry, stored, 15_000)
        yield "M/M/1 to Kafka", "records/s", ours, "desflow 0.25.0", peer, 5


def to_postgres():
    columns = {"event_id": "text", "task": "text", "instance": "bigint", "status": "text"}
    columns |= {"sim_ts": "double precision", "timestamp": "timestamptz", "event": "text"}
    with Postgres(fsync=True) as server:

        def entry(name):
            options = {"connection_dsn": server.url, "tables": {name: {"columns": columns}}}
            return {"type": "Postgres", "config": options}

        def stored(name):
            return server.rows(f"select count(*) as n from {name}")[0]["n"]

        ours, peer = _rates(entry, stored, 3_000)
        yield "M/M/1 to PostgreSQL", "rows/s", ours, "desflow 0.25.0", peer, 20
