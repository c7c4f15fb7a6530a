"""The table that `tasks:` and `population:` ask for."""

from dataclasses import replace

import pytest
from desflow import ConnectorError, Kind, Layout
from desflow.testing import make_batch
from postgres.databases import OnPostgres


def table_of(**payload):
    return Layout(payload=payload, table=True)


class TestTypedTable(OnPostgres):
    def test_has_the_layout_before_any_row(self):
        self.write(layout=table_of(a=bool, b=int, c=float, d=str, e=list, f=dict, g=None))
        assert list(self.types().items())[2:] == [
            ("timestamp", "timestamp with time zone"),
            ("key", "text"),
            ("task", "text"),
            ("instance", "bigint"),
            ("seq", "bigint"),
            ("a", "boolean"),
            ("b", "bigint"),
            ("c", "double precision"),
            ("d", "text"),
            ("e", "jsonb"),
            ("f", "jsonb"),
            ("g", "text"),
            ("run_id", "text"),
        ]

    @pytest.mark.parametrize("together", [False, True])
    @pytest.mark.parametrize(
        ("given", "column", "stored"),
        [
            ([None, 1], "bigint", [None, "1"]),
            ([None, True], "boolean", [None, "true"]),
            ([1, 15.5], "double precision", ["1", "15.5"]),
            ([1, 2**64 - 1], "numeric", ["1", str(2**64 - 1)]),
            ([2**53 + 1, 0.5], "numeric", [str(2**53 + 1), "0.5"]),
            ([0.1 + 0.2, 2**53 + 1], "numeric", ["0.30000000000000004", str(2**53 + 1)]),
            ([0.1 + 0.2, "007"], "text", ["0.30000000000000004", "007"]),
            ([True, 1], "text", ["true", "1"]),
            ([1, [2]], "text", ["1", "[2]"]),
            ([[1], "a"], "jsonb", ["[1]", '"a"']),
        ],
    )
    def test_a_wider_value_is_kept_exactly(self, given, column, stored, together):
        payloads = [{"x": value} for value in given]
        for batch in [payloads] if together else ([payload] for payload in payloads):
            self.write(batch, layout=table_of(x=None))
        assert self.types()["x"] == column
        assert self.select("x::text", "seq") == [(text,) for text in stored]

    def test_new_fields_become_columns_and_none_replaces_a_record_field(self):
        late = [{"key": "A7", "run_id": 5, "empty": None}, 2.5]
        self.write([{"n": 1}], late, [{"empty": 3}], layout=table_of(n=int))
        assert self.select("n, key, value_key, value_run_id, value, empty", "seq") == [
            (1, "order-0", None, None, None, None),
            (None, "order-0", "A7", 5, None, None),
            (None, "order-1", None, None, 2.5, None),
            (None, "order-1", None, None, None, 3),
        ]

    def test_follows_what_another_run_did_to_the_table(self):
        with self.opened(sink := self.make_sink(), layout=table_of(x=int), run_id="other"):
            self.write([{"x": 0.5}], layout=table_of(x=int))
            self.call(sink.write(make_batch(0, [{"x": 2**53 + 1}])))
        assert self.select("x::text") == [("0.5",), (str(2**53 + 1),)]

    @pytest.mark.parametrize("layout", [table_of(id=int, x=None), table_of()])
    def test_upserts(self, layout):
        first = [{"id": 1, "x": 1}, {"id": 2, "x": 2}, {"id": 1, "x": 3}]
        self.write(
            first, [{"id": 2, "y": "a"}, {"id": 1, "x": 0.5}], layout=layout, upsert_keys="id"
        )
        assert self.select("id, x, y, seq") == [(1, 0.5, None, 4), (2, 2, "a", 3)]

    def test_members_of_a_population(self):
        members = make_batch(0, [{"id": 1, "key": "k", "timestamp": "then"}])
        layout = Layout(record=(), payload={"id": int}, table=True)
        with self.opened(sink := self.make_sink(), layout=layout):
            self.call(sink.write(replace(members, kinds=[Kind("member")] * 2)))
        assert self.stored() == [
            {"id": 1, "key": "k", "timestamp": "then", "run_id": self.run.run_id}
        ]

    @pytest.mark.parametrize("name", ["x" * 64, "", "xmin", "a\0"])
    def test_a_name_that_no_column_can_have(self, name):
        with pytest.raises(ConnectorError, match="rename that field"):
            self.write(layout=table_of(**{name: int}))
        self.write([{name: 1}, {"n": 2}], layout=table_of(), rejects=self.folder / "rejects.jsonl")
        assert self.select("n") == [(2,)]
        assert [reject["column"] for reject in self.rejects()] == [name]

    def test_a_misspelt_key_creates_nothing(self):
        with pytest.raises(ConnectorError, match="upsert_keys names 'di'"):
            self.write(layout=table_of(id=int), upsert_keys="di")
        assert not self.types()

    @pytest.mark.parametrize("layouts", [(table_of(), None), (None, table_of())])
    def test_rows_and_whole_records_do_not_share_a_table(self, layouts):
        self.write(layout=layouts[0])
        with pytest.raises(ConnectorError, match="name another `table`"):
            self.write(layout=layouts[1])
