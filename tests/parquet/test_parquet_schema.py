"""One schema for all files, which widens without changing a value."""

import json
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from desflow import Batch, ConnectorError, Layout
from desflow.testing.samples import events, label, reading
from desflow_parquet import ParquetEgress
from hypothesis import given, settings
from hypothesis import strategies as st
from parquet.lakes import column, deliver, files, numbered, rows, sql, write_files

BIG = 2**53 + 1
WIDENINGS = {
    "null to text": ([None, "a"], [None, "a"]),
    "null to number": ([None, 1], [None, 1]),
    "integer to float": ([15, 15.5], [15.0, 15.5]),
    "n/a among numbers": ([15, 2.5, "n/a", 7], ["15", "2.5", "n/a", "7"]),
    "booleans are not numbers": ([True, 1], ["true", "1"]),
    "big integers": ([1, BIG, -(2**63)], [1, BIG, -(2**63)]),
    "a float after a big integer": ([1, BIG, 0.5], ["1", str(BIG), "0.5"]),
    "a big integer after a float": ([0.5, BIG], ["0.5", str(BIG)]),
    "a big integer in a list": ([[0.5], [BIG]], [["0.5"], [str(BIG)]]),
    "past 63 bits": ([1, 2**64 - 1], ["1", str(2**64 - 1)]),
    "large floats": ([1, 1e300], [1.0, 1e300]),
    "text that looks typed": (["2026-01-01", "007"], ["2026-01-01", "007"]),
    "lists": ([[], [None], [1], [2.5]], [[], [None], [1.0], [2.5]]),
    "lists of nulls": ([[None, None], [None, None]], [[None, None], [None, None]]),
    "a late field": ([{"a": 1}, {"b": "x"}], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
    "only empty mappings": ([{}, None, {}], ["{}", None, "{}"]),
    "an empty mapping first": ([{}, None, {"a": 1}], [{"a": None}, None, {"a": 1}]),
    "a mapping, then text": ([{"a": [1], "b": {}}, "x"], ['{"a":[1],"b":{}}', "x"]),
    "nested names in two cases": ([{"a": 1}, {"A": 2}], ['{"a":1}', '{"A":2}']),
}


@pytest.mark.parametrize(("values", "expected"), WIDENINGS.values(), ids=WIDENINGS)
def test_a_changed_type_keeps_every_value(tmp_path, values, expected):
    write_files(tmp_path, *([{"x": value}] for value in values))
    assert len(files(tmp_path)) == len(values)
    assert repr(column(tmp_path, "x")) == repr(expected)


def test_a_big_integer_is_remembered_across_a_resume(tmp_path):
    *early, late = numbered([{"x": 1}], [{"x": BIG}], [{"x": 0.5}])
    deliver(ParquetEgress(tmp_path, roll_every=0), *early)
    deliver(ParquetEgress(tmp_path), late, resumed=True)
    assert column(tmp_path, "x") == ["1", str(BIG), "0.5"]


def test_widening_an_unpublished_file_leaves_one_file(tmp_path):
    filler = {"x": 1, "pad": "p" * 5000}
    deliver(ParquetEgress(tmp_path), *numbered([filler] * 6000, [{"x": 0.5, "late": True}]))
    [name] = files(tmp_path)
    assert pq.read_metadata(tmp_path / name).num_row_groups > 1
    assert sql(tmp_path, "sum(x), count(late)", "") == [(6000.5, 1)]


def test_a_change_deep_in_a_large_batch(tmp_path):
    values = [*range(9000), "n/a"]
    write_files(tmp_path, [{"x": value} for value in values])
    assert column(tmp_path, "x") == list(map(str, values))


def test_columns_of_the_model_are_in_the_first_file(tmp_path):
    payload = {"status": str, "n": int, "price": float, "ok": bool, "unknown": None}
    write_files(tmp_path, [None], layout=Layout(payload=payload))
    assert [(field.name, str(field.type)) for field in pq.read_table(tmp_path).schema] == [
        *[("stream_type", "string"), ("sim_ts", "double"), ("timestamp", "timestamp[ms, tz=UTC]")],
        *[("key", "string"), ("task", "string"), ("instance", "int64"), ("seq", "int64")],
        *[("status", "string"), ("n", "int64"), ("price", "double"), ("ok", "bool")],
        ("unknown", "string"),
    ]


def test_a_run_with_no_rows_can_be_read(tmp_path):
    deliver(ParquetEgress(tmp_path, partition_by="date"), events(0, 0))
    assert sql(tmp_path, "count(key), count(date)", "") == [(0, 0)]


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (None, None),
        (ZoneInfo("Europe/Oslo"), "Europe/Oslo"),
        (timezone(timedelta(hours=-5)), "-05:00"),
    ],
)
def test_timestamps_keep_the_zone_of_the_run(tmp_path, zone, name):
    write_files(tmp_path, [None], start=datetime(2026, 1, 1, tzinfo=zone))
    assert pq.read_table(tmp_path).schema.field("timestamp").type == pa.timestamp("ms", name)


def test_no_name_hides_another(tmp_path):
    payload = {"key": 1, "Key": 2, "total": 3, "Total": 4, "date": 5, "": 6, "a.b": 7}
    sink = ParquetEgress(tmp_path, partition_by="date", roll_every=0)
    deliver(sink, *numbered([payload], [payload]))
    names = ["value_key", "value_Key_2", "total", "Total_2", "value_date", "value_", "a.b"]
    assert [column(tmp_path, name) for name in names] == [[n, n] for n in range(1, 8)]
    assert column(tmp_path, "key") == ["order-0"] * 2


def test_a_payload_that_is_no_mapping_is_the_column_value(tmp_path):
    write_files(tmp_path, [1, None], [2, {"a": 3}], [4])
    assert column(tmp_path, "value") == [1, None, 2, None, 4]


def test_a_mapping_keyed_by_data_becomes_json(tmp_path):
    write_files(tmp_path, [{"basket": {f"item{n}": n}} for n in range(500)])
    assert column(tmp_path, "basket") == [f'{{"item{n}":{n}}}' for n in range(500)]


def test_endless_columns_are_refused(tmp_path):
    with pytest.raises(ConnectorError, match="more than 2000 different fields"):
        write_files(tmp_path, [{f"item{n}": n} for n in range(2001)])


def test_telemetry_is_written_when_asked_for(tmp_path):
    assert not ParquetEgress(tmp_path).telemetry
    deliver(ParquetEgress(tmp_path, telemetry=True), Batch.join([events(0, 1), reading(1)]))
    assert sql(tmp_path, "stream_type, key, path_id, value, instance, seq") == [
        ("event", "order-0", None, None, 0, 0),
        ("telemetry", None, "system.simulation.lag_seconds", 0.25, None, None),
    ]


def test_labels(tmp_path):
    layout = Layout(record=("stream_type", "sim_ts", "timestamp", "seq"))
    deliver(ParquetEgress(tmp_path), label(0), layout=layout)
    assert sql(tmp_path, "path, old, new, label.why") == [("shop.variables.x", 1, 2, "a test")]


def test_members_have_only_their_own_fields(tmp_path):
    members = [{"id": 1, "key": "a"}, {"id": 2, "key": "b"}]
    write_files(tmp_path, members, layout=Layout(record=(), payload={"id": int}, table=True))
    assert rows(tmp_path) == members


def holds(stored, value):
    """Whether a cell still has a value, as its own type or as JSON text."""
    if isinstance(stored, str) and not isinstance(value, str):
        stored = json.loads(stored)
    if isinstance(value, dict):
        return all(holds(stored.get(name), value.get(name)) for name in {*stored, *value})
    if isinstance(value, list):
        return len(stored) == len(value) and all(map(holds, stored, value, strict=True))
    return stored == value and isinstance(stored, bool) == isinstance(value, bool)


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.integers(-3, 3),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text("ab\0é\n{", max_size=3),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("abA"), inner),
    max_leaves=4,
)
PAYLOADS = st.dictionaries(st.sampled_from("xy"), VALUES)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(PAYLOADS, min_size=1, max_size=3), min_size=1, max_size=4))
def test_any_payloads_come_back(groups):
    payloads = [payload for group in groups * 2 for payload in group]
    with tempfile.TemporaryDirectory() as folder:
        write_files(folder, *groups * 2)
        assert len({pq.read_schema(file) for file in Path(folder).iterdir()}) == 1
        for row, payload in zip(rows(folder), payloads, strict=True):
            assert all(holds(row.get(name), payload.get(name)) for name in "xy")
