"""The table of all records, and tables of the user's own."""

import random
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from desflow import Batch, ConnectorError, Layout
from desflow.testing import make_batch
from desflow.testing.samples import AWKWARD, label, reading
from postgres.databases import OnPostgres

LABEL = {"path": "shop.variables.x", "old": 1, "new": 2, "label": {"why": "a test"}}


class TestRecordsTable(OnPostgres):
    def test_is_typed_and_holds_every_kind_of_record(self):
        batch = Batch.join([make_batch(0, [{"key": [1]}, 7]), reading(2), label(2)])
        with self.opened(sink := self.make_sink()):
            self.call(sink.write(batch))
        types = self.types()
        assert (types["timestamp"], types["value"]) == ("timestamp with time zone", "jsonb")
        assert self.select("seq, stream_type, key, instance, path_id, value") == [
            (0, "event", "order-0", 0, None, {"key": [1]}),
            (1, "event", "order-0", 0, None, 7),
            (2, "label", None, None, None, LABEL),
            (None, "telemetry", None, None, "system.simulation.lag_seconds", 0.25),
        ]
        assert self.select("DISTINCT run_id") == [(self.run.run_id,)]

    def test_keeps_the_instant_in_any_zone_and_a_naive_time_as_written(self):
        batch = make_batch(0, [{}])
        with self.opened(sink := self.make_sink(), start=datetime(2026, 1, 1)):
            self.call(sink.write(replace(batch, zone=None)))
        with self.opened(sink, run_id="second"):
            self.call(sink.write(replace(batch, zone=ZoneInfo("Asia/Kolkata"))))
        assert self.select("timestamp") == [("2026-01-01T00:00:00",)] * 2

    def test_a_dropped_table_starts_again(self):
        self.write([{}, {}])
        self.server.sql(f"DROP TABLE {self.name}")
        with self.opened(self.make_sink()) as position:
            assert position == 0

    def test_refuses_upsert_keys_before_creating_anything(self):
        with pytest.raises(ConnectorError, match="add `tasks:`"):
            self.write(upsert_keys="id")
        assert not self.types()


class TestOwnTables(OnPostgres):
    def test_creates_the_tables_and_routes_by_table_key(self):
        other, columns = f"{self.name}_b", {"n": "int", "event_id": "text"}
        tables = {self.name: {"columns": columns, "primary_key": "n"}, other: {"columns": columns}}
        payloads = [{"n": 1, "__table__": other}, {"n": 2, "__table__": self.name}, {"n": 3}]
        self.write(payloads, tables=tables)
        assert self.select() == [(2, "order-0"), (3, "order-1")]
        assert self.server.rows(f"SELECT * FROM {other}") == []

    def test_the_only_table_is_the_default(self):
        self.write([{"n": 1}], table=None, tables={self.name: {"columns": {"n": "int"}}})
        assert self.select() == [(1,)]

    def test_row_format(self, caplog):
        self.create(
            "seq int, event_id text, task text, instance int, sim_ts float8, timestamp timestamp,"
            " value_task text, key text"
        )
        self.write([{"task": "mine", "key": "A7", "spare": 1}, "no mapping", {}])
        assert self.select() == [
            (0, "order-0", "pack", 0, 0, "2026-01-01T00:00:00", "mine", "A7"),
            (2, "order-1", "pack", 1, 0.25, "2026-01-01T00:00:00.25", None, "order-1"),
        ]
        assert "no column for the field 'spare'" in caplog.text
        assert "not a mapping makes no row" in caplog.text

    def test_a_status_that_fills_no_column_makes_no_row(self):
        self.create("id int PRIMARY KEY")
        self.write([None], [None, {"id": 1}])
        assert self.select() == [(1,)]

    def test_a_trigger_may_fill_a_required_column(self):
        self.create("id int NOT NULL, x int")
        self.server.sql(
            f"CREATE FUNCTION {self.name}() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN NEW.id = -NEW.x; RETURN NEW; END';"
            f"CREATE TRIGGER t BEFORE INSERT ON {self.name} FOR EACH ROW"
            f" EXECUTE FUNCTION {self.name}()"
        )
        self.write([{"x": 1}])
        assert self.select() == [(-1, 1)]

    def test_labels(self):
        self.create("sim_ts float8, path text, old text, new jsonb, label text")
        with self.opened(sink := self.make_sink()):
            self.call(sink.write(label(8).select(slice(None), start=0)))
        assert self.select() == [(1, "shop.variables.x", "1", 2, '{"why":"a test"}')]

    @pytest.mark.parametrize(
        ("column", "given", "stored"),
        [
            ("int", [2.0, "3", None], [2, 3, None]),
            ("numeric", [2**64 - 1, "0.10"], [2**64 - 1, 0.1]),
            ("text", [1.5, True, {"a": "\\"}, "null"], ["1.5", "true", '{"a":"\\\\"}', "null"]),
            ("jsonb", ["1", [1, "\t"], None], ["1", [1, "\t"], None]),
            ("text[]", [['a"\\', None, "NULL", "{,}"], []], [['a"\\', None, "NULL", "{,}"], []]),
            ("int[]", [[[1, 2], [3, 4]]], [[[1, 2], [3, 4]]]),
            ("timestamp", ["2026-06-01T02:00:00+02:00"], ["2026-06-01T00:00:00"]),
            ("timestamptz", ["2026-06-01T02:00:00+02:00"], ["2026-06-01T00:00:00+00:00"]),
            ("date", ["2026-06-01"], ["2026-06-01"]),
        ],
    )
    def test_values(self, column, given, stored):
        self.create(f"seq int, x {column}")
        self.write([{"x": value} for value in given])
        assert [value for _, value in self.select()] == stored

    @pytest.mark.parametrize("column", ["numeric(6, 2)", "real"])
    def test_says_when_a_column_rounds(self, column, caplog):
        self.create(f"x {column}")
        self.write([{"x": 19.99}])
        assert not caplog.text
        self.write([{"x": 1.23456789012}])
        assert "so it rounds 1.23456789012" in caplog.text

    def test_a_missing_field_takes_the_default_and_rows_keep_their_order(self):
        self.create(
            "id serial, n int GENERATED BY DEFAULT AS IDENTITY, x text DEFAULT '100%',"
            " twice int GENERATED ALWAYS AS (id * 2) STORED"
        )
        self.write([{"x": "a"}, {"n": 50}, {"x": None}], [{}])
        assert self.select() == [
            (1, 1, "a", 2),
            (2, 50, "100%", 4),
            (3, 2, None, 6),
            (4, 3, "100%", 8),
        ]

    def test_a_conflict_is_left_out_and_counted(self, caplog):
        self.create("id int PRIMARY KEY, x text")
        self.write([{"id": 1, "x": "a"}, {"id": 1, "x": "b"}], [{"id": 1}, {"id": 2}])
        assert self.select() == [(1, "a"), (2, None)]
        assert "left out 2 rows" in caplog.text

    def test_partitioned_tables_and_views(self):
        self.server.sql(
            f"CREATE TABLE {self.name}_all (n int) PARTITION BY RANGE (n);"
            f"CREATE TABLE {self.name}_part PARTITION OF {self.name}_all DEFAULT;"
            f"CREATE VIEW {self.name} AS SELECT * FROM {self.name}_all"
        )
        self.write([{"n": 1}])
        self.write([{"n": 2}], table=f"{self.name}_all")
        assert self.select() == [(1,), (2,)]

    def test_names_and_text_stay_data(self):
        names = ['a"; DROP TABLE x; --', "100% {0} %s", "Mixed.Case\n", "é" * 31]
        table = f'"{self.name}.%s {{x}}"."a""; b%(c)s"'
        tables = {table: {"columns": dict.fromkeys(names, "text")}}
        payloads = [dict.fromkeys(names, text) for text in AWKWARD[:-1]]
        updates = [{names[0]: AWKWARD[0], names[1]: "new"}, payloads[1]]
        self.write(payloads, updates, table=table, tables=tables, upsert_keys=names[0])
        payloads[0] |= updates[0]
        found = self.server.rows(f"SELECT * FROM {table}")
        assert sorted(found, key=str) == sorted(payloads, key=str)

    def test_an_existing_table_is_never_altered_for_tasks(self):
        self.create("n int, event_id text")
        self.write([{"n": 1, "more": 2}], layout=Layout(payload={"n": int}, table=True))
        assert self.select() == [(1, "order-0")]


class TestUpserts(OnPostgres):
    @pytest.mark.parametrize("size", [1, 7, 300])
    def test_equal_one_row_at_a_time_for_any_batch_size(self, size):
        self.create("a int, b text, x int NOT NULL, y text DEFAULT 'none', PRIMARY KEY (a, b)")
        rng, payloads, expected = random.Random(1), [], {}
        for number in range(120):
            key = {"a": rng.randrange(5), "b": rng.choice(["", "\t", "x"])}
            row = expected.setdefault(tuple(key.values()), key | {"x": None, "y": "none"})
            change = {"x": number} if row["x"] is None or rng.random() < 0.5 else {}
            change |= rng.choice([{}, {"y": None}, {"y": str(number)}])
            payloads.append(key | change)
            row |= change
        self.write(*(payloads[n : n + size] for n in range(0, 120, size)), upsert_keys=["a", "b"])
        assert self.select(order="1, 2") == [tuple(expected[k].values()) for k in sorted(expected)]

    def test_keys_that_only_the_server_finds_equal(self):
        self.create("id numeric PRIMARY KEY, x int")
        self.write([{"id": key, "x": n} for n, key in enumerate([1, 1.0, 1])], upsert_keys="id")
        assert self.select() == [(1, 2)]

    @pytest.mark.parametrize(
        ("keys", "message"), [("x", "CREATE UNIQUE INDEX"), ("y", "but the columns are id, x")]
    )
    def test_keys_are_checked_at_the_start(self, keys, message):
        self.create("id int PRIMARY KEY, x int")
        with pytest.raises(ConnectorError, match=message):
            self.write(upsert_keys=keys)
