"""Rows that do not fit."""

import pytest
from desflow import ConnectorError
from desflow.testing import make_batch
from postgres.databases import OnPostgres

COLUMNS = (
    "id int PRIMARY KEY, n smallint CHECK (n >= 0), code varchar(3), data jsonb, at timestamp,"
    " parent int REFERENCES {} DEFERRABLE INITIALLY DEFERRED"
)
FAULTS = [
    ("id", None),
    ("n", "many"),
    ("n", 1.5),
    ("n", 40_000),
    ("n", -1),
    ("code", "long"),
    ("code", "a\0"),
    ("data", {"a": "\0"}),
    ("at", "tomorrow"),
    ("parent", 999),
]


class TestMisfits(OnPostgres):
    def put_aside(self, *batches, **options):
        self.write(*batches, rejects=self.folder / "rejects.jsonl", **options)

    def rejected(self):
        return [reject["record"]["seq"] for reject in self.rejects()]

    @pytest.mark.parametrize(("column", "value"), FAULTS)
    def test_the_run_fails_naming_record_and_column(self, column, value):
        self.create(COLUMNS.format(self.name))
        message = rf"record 3 \('order-1', task pack\) does not fit column '{column}'.*rejects"
        with pytest.raises(ConnectorError, match=message):
            self.write([{"id": 0}], [{"id": 1}, {"id": 2}, {"id": 3, column: value}, {"id": 4}])
        with self.opened(self.make_sink()) as position:
            assert position == len(self.stored()) == 1

    @pytest.mark.parametrize("keys", [(), "id"])
    def test_rejects_take_only_themselves(self, keys, caplog):
        self.create(COLUMNS.format(self.name))
        payloads = [{"id": n} for n in range(100)]
        for place, (column, value) in enumerate(FAULTS):
            payloads[place * 11][column] = value
        self.put_aside(payloads[:50], payloads[50:], upsert_keys=keys)
        assert self.select("id") == [(n,) for n in range(100) if n % 11]
        assert [(each["column"], each["record"]["value"]) for each in self.rejects()] == [
            (column, payloads[place * 11]) for place, (column, _) in enumerate(FAULTS)
        ]
        assert "10 rows did not fit" in caplog.text

    def test_a_nul_in_the_table_of_all_records(self):
        self.put_aside([{"a": "\\u0000"}, {"a": "\0"}, {}])
        assert self.select("seq, value") == [(0, {"a": "\\u0000"}), (2, {})]
        assert [reject["column"] for reject in self.rejects()] == ["value"]

    def test_a_bad_row_is_not_hidden_by_a_later_one_with_its_key(self):
        self.create("id int PRIMARY KEY, n int")
        self.put_aside([{"id": 1, "n": "x"}, {"id": 1, "n": 2}, {"n": 3}], upsert_keys="id")
        assert (self.select(), self.rejected()) == ([(1, 2)], [0, 2])

    def test_a_status_record_without_the_key_points_to_tasks(self):
        self.create("id int PRIMARY KEY, event_id text")
        with pytest.raises(ConnectorError, match=r"column 'id'.*give the sink `tasks:`"):
            self.write([None])

    def test_a_write_that_does_not_commit_rejects_nothing_twice(self):
        self.create("n int")
        self.server.sql(
            f"CREATE SEQUENCE {self.name}_tries;"
            f"CREATE FUNCTION {self.name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            f" IF nextval('{self.name}_tries') = 1 THEN"
            " PERFORM pg_terminate_backend(pg_backend_pid()); END IF; RETURN NEW; END $$;"
            f"CREATE TRIGGER t BEFORE INSERT ON {self.name} FOR EACH ROW"
            f" EXECUTE FUNCTION {self.name}()"
        )
        sink = self.make_sink(rejects=self.folder / "rejects.jsonl")
        batch = make_batch(0, [{"n": "x"}, {"n": 1}])
        with self.opened(sink), pytest.raises(ConnectionError):
            self.call(sink.write(batch))
        with self.opened(sink) as position:
            self.call(sink.write(batch))
        assert (position, self.select(), self.rejected()) == (0, [(1,)], [0])

    @pytest.mark.parametrize("share", [0, 0.2, 0.5, 0.9, 1])
    def test_a_crash_after_the_commit_loses_and_repeats_none(self, share, caplog):
        self.create("n int")
        path = self.folder / "rejects.jsonl"
        self.put_aside([{"n": "a"}])
        earlier = path.read_bytes()
        self.put_aside([{"n": "b"}, {"n": "c"}])
        latest = path.read_bytes().removeprefix(earlier)
        path.write_bytes(earlier + latest[: int(len(latest) * share)])
        self.put_aside([{"n": 1}, {"n": "d"}])
        assert self.rejected() == [0, 1, 2, 4]
        assert "4 rows did not fit" in caplog.text

    def test_a_file_that_cannot_be_written_is_an_error_and_loses_none(self):
        self.create("n int")
        with pytest.raises(ConnectorError, match="cannot write the rejects"):
            self.write([{"n": "a"}], rejects=self.folder)
        self.put_aside()
        assert self.rejected() == [0]
