"""Writing batches to the sink, and reading a dataset back as its users do."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow.parquet as pq
from desflow import RunInfo
from desflow.testing.samples import make_batch
from desflow_parquet import ParquetEgress

START = datetime(2026, 1, 1, tzinfo=UTC)


def run_info(**changes):
    return RunInfo(**{"run_id": "first", "start": START} | changes)


def deliver(sink, *batches, close=True, **run):
    """The position that the sink opened at. Without `close` it is as if the process had died."""

    async def steps():
        position = await sink.open(run_info(**run))
        for batch in batches:
            await sink.write(batch)
        if close:
            await sink.close()
        return position

    return asyncio.run(steps())


def numbered(*groups):
    """A batch for each list of payloads."""
    starts = np.cumsum([0, *map(len, groups)]).tolist()
    return [make_batch(start, group) for start, group in zip(starts, groups, strict=False)]


def at_hours(start, hours, payload=None):
    batch = make_batch(start, [payload] * len(hours))
    return replace(batch, millis=(np.array(hours) * 3_600_000).astype(np.int64))


def write_files(path, *groups, **run):
    """One file for each list of payloads."""
    deliver(ParquetEgress(path, roll_every=0), *numbered(*groups), **run)


def files(path):
    return sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())


def rows(path, **options):
    return sorted(pq.read_table(path, **options).to_pylist(), key=lambda row: row.get("seq") or 0)


def sql(path, select="*", rest="ORDER BY seq"):
    with duckdb.connect(config={"threads": 1}) as database:
        return database.sql(f"SELECT {select} FROM '{path}/**/*.parquet' {rest}").fetchall()


def column(path, name):
    """A column, on which DuckDB and pyarrow agree, of files that agree on their schema."""
    assert len({pq.read_schema(file) for file in path.rglob("*.parquet")}) == 1
    values = [row[name] for row in rows(path)]
    assert [value for (value,) in sql(path, f'"{name}"')] == values
    return values
