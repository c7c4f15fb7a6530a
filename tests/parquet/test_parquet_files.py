"""Which files there are, when they appear, and what survives a crash."""

import asyncio
import itertools
import subprocess
import sys
from dataclasses import replace
from datetime import date
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from desflow import Batch, ConnectorError
from desflow.testing.samples import events, label, reading
from desflow_parquet import ParquetEgress
from parquet.lakes import at_hours, column, deliver, files, rows, sql, write_files
from pydantic import ValidationError
from services.server import wait_until


def test_many_batches_make_one_file_at_the_default_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deliver(ParquetEgress(), *(events(n, n + 2) for n in range(0, 400, 2)))
    [name] = files(tmp_path)
    assert name.startswith("output/events/part_00000001_")
    assert column(tmp_path, "seq") == list(range(400))


def test_files_roll_by_rows_and_their_names_keep_the_order(tmp_path):
    deliver(ParquetEgress(tmp_path, roll_rows=4), *(events(n, n + 2) for n in range(0, 48, 2)))
    assert len(files(tmp_path)) == 12
    assert sql(tmp_path, "seq", "") == [(seq,) for seq in range(48)]


def test_files_roll_while_nothing_is_written(tmp_path):
    deliver(sink := ParquetEgress(tmp_path, roll_every="200 ms"), events(0, 3), close=False)
    wait_until(lambda: asyncio.run(sink.idle()) or files(tmp_path), "the file")
    assert column(tmp_path, "seq") == [0, 1, 2]


def test_readers_do_not_see_an_unfinished_file(tmp_path):
    deliver(ParquetEgress(tmp_path), events(0, 2))
    large = at_hours(2, [0] * 3000, {"pad": "p" * 5000})
    deliver(ParquetEgress(tmp_path), large, close=False, resumed=True)
    assert len(files(tmp_path)) == 2
    assert column(tmp_path, "seq") == [0, 1]
    assert deliver(ParquetEgress(tmp_path), events(2, 2), resumed=True) == 2
    assert len(files(tmp_path)) == 1


def test_partitions_follow_local_time_and_take_late_records(tmp_path):
    batches = [at_hours(0, [0, 22.5, 23.5]), at_hours(3, [9, 24])]
    batches = [replace(batch, zone=ZoneInfo("Europe/Oslo")) for batch in batches]
    deliver(ParquetEgress(tmp_path / "days", partition_by="date"), *batches)
    deliver(ParquetEgress(tmp_path / "hours", partition_by="hour"), *batches)
    first, second = date(2026, 1, 1), date(2026, 1, 2)
    assert sql(tmp_path / "days", "date") == [(first,), (first,), (second,), (first,), (second,)]
    assert len(files(tmp_path / "days")) == 2
    assert [row["hour"] for row in rows(tmp_path / "hours")] == [1, 23, 0, 10, 1]
    assert sql(tmp_path / "hours", "seq", "WHERE hour = 10") == [(3,)]


def test_more_partitions_than_are_kept_open(tmp_path):
    early = at_hours(0, [n // 100 for n in range(4000)], {"x": 1, "pad": "p" * 4000})
    deliver(ParquetEgress(tmp_path, partition_by="hour"), early, at_hours(4000, [0], {"x": 0.5}))
    assert column(tmp_path, "x") == [1] * 4000 + [0.5]


class Crash(BaseException):
    pass


def test_a_crash_before_any_rename_loses_and_repeats_nothing(tmp_path, monkeypatch):
    values = [1, 2.5, "n/a"]
    batches = [at_hours(3 * n, [50, 0, 25], {"x": value}) for n, value in enumerate(values)]
    rename, left = Path.replace, 0

    def crashing(path, target):
        nonlocal left
        if (left := left - 1) == 0:
            raise Crash
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", crashing)
    for step in itertools.count(1):
        path, left = tmp_path / str(step), step
        try:
            deliver(ParquetEgress(path, partition_by="date", roll_every=0), *batches)
            break
        except Crash:
            pass
        if step > 1:  # even halfway through a rewrite, readers get the values as they are
            for seq, x in sql(path, "seq, x"):
                assert str(x).removesuffix(".0") == str(values[seq // 3])
        position = deliver(ParquetEgress(path, partition_by="date"), resumed=True)
        deliver(ParquetEgress(path, partition_by="date"), *batches[position // 3 :], resumed=True)
        assert column(path, "x") == [str(value) for value in values for _ in range(3)]
        assert all(name.endswith(".parquet") for name in files(path))
    assert step > 15


FULL_DISK = """
import asyncio, os, resource, sys
from desflow import RunInfo
from desflow.testing.samples import events, make_batch
from desflow_parquet import ParquetEgress

async def main():
    sink = ParquetEgress(sys.argv[1], roll_every=0)
    await sink.open(RunInfo(run_id="first"))
    await sink.write(events(0, 2))
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    try:
        await sink.write(make_batch(2, [{"text": os.urandom(100_000).hex()}]))
    finally:
        await sink.close()

asyncio.run(main())
"""


def test_a_full_disk_publishes_no_partial_file(tmp_path):
    done = subprocess.run([sys.executable, "-c", FULL_DISK, tmp_path], capture_output=True)
    assert b"File too large" in done.stderr
    assert len(files(tmp_path)) == 1
    assert deliver(ParquetEgress(tmp_path), resumed=True) == 2


def test_overwrite_removes_only_what_desflow_wrote(tmp_path, caplog):
    deliver(ParquetEgress(tmp_path, partition_by="hour"), events(0, 5))
    write_files(tmp_path / "members", [None])
    (tmp_path / "notes.txt").write_text("mine")
    for name in ("mine.parquet", "part_00000009_0123abcd.parquet"):
        pq.write_table(pa.table({"a": [1]}), tmp_path / name)
    kept = {name for name in files(tmp_path) if not name.startswith("date=")}
    with pytest.raises(ConnectorError, match=r"another run.*--overwrite.*mode: append"):
        write_files(tmp_path, [None], run_id="second")
    write_files(tmp_path, [None], run_id="second", overwrite=True)
    assert len(set(files(tmp_path)) - kept) == 1
    assert kept < set(files(tmp_path))
    assert not (tmp_path / "date=2026-01-01").exists()
    assert "mine.parquet, which desflow leaves alone" in caplog.text


def test_a_damaged_file_is_named(tmp_path):
    write_files(tmp_path, [None], [None])
    (tmp_path / (name := files(tmp_path)[1])).write_bytes(b"PAR1")
    with pytest.raises(ConnectorError, match=f"damaged file .{name}"):
        deliver(ParquetEgress(tmp_path), resumed=True)


def test_append_shares_one_schema_with_earlier_runs(tmp_path):
    write_files(tmp_path, [{"x": 1}])
    sink = ParquetEgress(tmp_path, mode="append")
    assert deliver(sink, at_hours(0, [0], {"y": "a", "x": 0.5}), run_id="second") == 0
    assert sql(tmp_path, "x, y", "") == [(1, None), (0.5, "a")]
    assert deliver(ParquetEgress(tmp_path, mode="append"), resumed=True) == 1
    with pytest.raises(ConnectorError, match="partitions none"):
        deliver(ParquetEgress(tmp_path, mode="append", partition_by="date"), run_id="third")


def test_each_copy_has_a_folder(tmp_path):
    for copy in (1, 10):
        write_files(tmp_path, [{"copy": "x"}], run_id=f"site{copy}", copy=copy)
    write_files(tmp_path, [{"copy": "y"}], run_id="again", copy=1, overwrite=True)
    assert sql(tmp_path, "copy, value_copy", "ORDER BY copy") == [(1, "y"), (10, "x")]
    with pytest.raises(ConnectorError, match="another run"):
        write_files(tmp_path, [None])


def test_two_sinks_cannot_share_a_path(tmp_path):
    deliver(ParquetEgress(tmp_path))
    with pytest.raises(ConnectorError, match="two sinks"):
        deliver(ParquetEgress(tmp_path), slot="1")


def test_a_path_through_a_file_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConnectorError, match="is a file"):
        deliver(ParquetEgress(tmp_path / "file" / "lake"))


@pytest.mark.parametrize("path", ["", "gs://a/b", "s3://", "s3://me:hunter2@lake/x"])
def test_bad_paths_are_refused_at_load(path):
    with pytest.raises(ValidationError) as refusal:
        ParquetEgress(path)
    assert "hunter2" not in str(refusal.value)


def test_default_path_names_the_files(tmp_path):
    for stem in ("orders", "visits"):
        sink = ParquetEgress(
            default_path=tmp_path / f"{stem}.parquet", filesystem={"type": "local"}
        )
        deliver(sink, events(0, 2))
    assert [name[:15] for name in files(tmp_path)] == ["orders_00000001", "visits_00000001"]


def test_a_router_writes_whole_records_exactly_once(tmp_path):
    def route(record):
        return None if record["seq"] == 0 else tmp_path / record["stream_type"] / "all.parquet"

    early = Batch.join([events(0, 4), reading(4), label(4)])
    deliver(ParquetEgress(path_router=route), early)
    assert deliver(ParquetEgress(path_router=route), early, events(5, 6), resumed=True) == 0
    assert sql(tmp_path / "event", "seq, value.amount") == [
        (1, 0.25),
        (2, None),
        (3, 0.75),
        (5, 1.25),
    ]
    assert sql(tmp_path / "telemetry", "DISTINCT value", "") == [(0.25,)]
    assert sql(tmp_path / "label", "seq, new") == [(4, 2)]
