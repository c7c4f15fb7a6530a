import os
from importlib.resources import files

import duckdb
from services.runs import running
from services.server import wait_until

WEEK = 7 * 86400


def test_a_week_in_parquet_then_live_and_steered(kafka, tmp_path):
    def parcels(count):
        assert process.poll() is None
        return len(kafka.records("parcels")) >= count

    example = files("desflow").joinpath("examples/kafka.yaml").read_text()
    with running(tmp_path, example, env=os.environ | {"KAFKA_SERVERS": kafka.address}) as process:
        wait_until(lambda: parcels(1), "the run to go live")
        kafka.send("hub-config", {"path": "hub.arrival.parcel.rate", "value": 500})
        wait_until(lambda: parcels(500), "the change")  # which would take minutes without it
        process.terminate()
        assert process.wait() == 0
    history = duckdb.read_parquet(str(tmp_path / "lake/parcels/**/*.parquet"))
    [(count, last, latest)] = history.aggregate("count(*), max(seq), max(sim_ts)").fetchall()
    live = sorted((record["seq"], record["sim_ts"]) for record in kafka.records("parcels"))
    assert count == last + 1 > 200_000
    assert [seq for seq, _ in live] == list(range(count, count + len(live)))
    assert latest < WEEK <= live[0][1]
