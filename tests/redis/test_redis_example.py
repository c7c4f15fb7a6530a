import json
import os
from importlib.resources import files

import duckdb
from services.runs import running
from services.server import wait_until

WEEK = 7 * 86400


def test_a_week_in_parquet_then_live_and_steered(redis, tmp_path):
    def steered():
        assert process.poll() is None
        # A rate applies from the next draw, and the gap under way could be a minute long.
        redis.cli(
            "PUBLISH", "params", json.dumps({"path": "kitchen.arrival.order.rate", "value": 500})
        )
        return redis.cli("XLEN", "deliveries") > 500

    example = files("desflow").joinpath("examples/redis.yaml").read_text()
    with running(tmp_path, example, env=os.environ | {"REDIS_URL": redis.url}) as process:
        wait_until(lambda: process.poll() is not None or redis.cli("XLEN", "deliveries"), "live")
        wait_until(steered, "the change")
        process.terminate()
        assert process.wait() == 0
    query = "SELECT count(*), max(seq), max(sim_ts) FROM read_parquet(?)"
    pattern = str(tmp_path / "lake/deliveries/**/*.parquet")
    count, last, latest = duckdb.execute(query, [pattern]).fetchone()
    live = [record for record in redis.records("deliveries") if record["seq"] is not None]
    assert count == last + 1 > 200_000
    assert [record["seq"] for record in live] == list(range(count, count + len(live)))
    assert latest < WEEK <= live[0]["sim_ts"]
