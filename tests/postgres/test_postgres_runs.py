"""Whole runs of the desflow command."""

import os
from importlib.resources import files

import duckdb
from postgres.databases import OnPostgres
from services.runs import running
from services.server import wait_until

WEEK = 7 * 86400


def test_a_week_in_parquet_then_live_and_steered(postgres, tmp_path):
    def holds(count):
        assert process.poll() is None
        made = postgres.sql("SELECT to_regclass('parcel_events')")
        return made and int(postgres.sql("SELECT count(seq) FROM parcel_events")) >= count

    example = files("desflow").joinpath("examples/postgres.yaml").read_text()
    with running(tmp_path, example, env=os.environ | {"POSTGRES_URL": postgres.url}) as process:
        wait_until(lambda: holds(1), "live records")
        postgres.sql("INSERT INTO depot_changes VALUES (1, 'depot.arrival.parcel.rate', '500')")
        wait_until(lambda: holds(500), "the change")
        process.terminate()
        assert process.wait() == 0
    query = "SELECT count(*), max(seq), max(sim_ts) FROM read_parquet(?)"
    pattern = str(tmp_path / "lake/parcels/**/*.parquet")
    count, last, latest = duckdb.execute(query, [pattern]).fetchone()
    live = postgres.rows("SELECT * FROM parcel_events WHERE seq IS NOT NULL ORDER BY seq")
    assert count == last + 1 > 200_000
    assert [record["seq"] for record in live] == list(range(count, count + len(live)))
    assert latest < WEEK <= live[0]["sim_ts"]
    stages = {each["key"]: each["value"]["stage"] for each in live if "stage" in each["value"]}
    assert {row["key"]: row["stage"] for row in postgres.rows("SELECT * FROM parcels")} == stages


class TestBlueprints(OnPostgres):
    def run_shop(self, *egress, payload):
        blueprint = {
            "simulation": {"sim_id": "shop", "factor": 0, "random_seed": 1},
            "populations": {"people": {"size": 5, "fields": {"land": {"choice": {"NO": 1}}}}},
            "arrivals": {
                "order": {
                    "dist": "constant",
                    "value": 1,
                    "attributes": {"buyer": {"pick": "people"}},
                    "spawn": "place",
                }
            },
            "tasks": {"place": {"payload": payload, "id_field": "order_id"}},
            "egress": [self.egress() | entry for entry in egress],
            "run": {"until": 50.5},
        }
        with running(self.folder, blueprint) as process:
            return process.wait(), (self.folder / "stderr.txt").read_text()

    def test_tasks_join_a_population(self):
        people = f"{self.name}_schema.people"
        code, _ = self.run_shop(
            {"tasks": ["place"], "upsert_keys": ["order_id"]},
            {"population": "people", "table": people},
            payload={"buyer": {"expr": "attr.buyer.id"}, "total": {"expr": "t * 1.5"}},
        )
        query = f"SELECT order_id, total, land FROM {self.name} JOIN {people} ON buyer = id"
        assert code == 0
        assert self.server.rows(f"{query} ORDER BY 1") == [
            {"order_id": n, "total": (n + 1) * 1.5, "land": "NO"} for n in range(50)
        ]

    def test_a_misfit_ends_the_run_unless_there_is_a_file_for_it(self):
        self.create("n int")
        payload = {"n": {"expr": "0.5 if t == 7 else t"}}
        code, said = self.run_shop({}, payload=payload)
        assert code != 0
        assert "record 6 ('order-7', task place) does not fit column 'n'" in " ".join(said.split())
        code, said = self.run_shop({"rejects": "rejects.jsonl"}, payload=payload)
        assert (code, len(self.stored()), len(self.rejects())) == (0, 49, 1)
        assert "1 row did not fit" in " ".join(said.split())

    def test_no_password_reaches_the_log_or_the_state(self):
        self.server.sql(f"CREATE USER {self.name} SUPERUSER PASSWORD 's3cr3t'")
        url = self.server.url.replace("postgres@", f"{self.name}:s3cr3t@")
        assert self.run_shop({"url": url}, {"url": url, "password": "s3cr3t"}, payload={})[0] == 0
        written = [path for path in self.folder.rglob("*") if path.is_file()]
        assert len(written) > 2
        assert [path.name for path in written if b"s3cr3t" in path.read_bytes()] == ["model.yaml"]
