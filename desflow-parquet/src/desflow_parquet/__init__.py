"""Parquet for desflow: a sink, and a reader of traces."""

from desflow import Reader, Sink, hookimpl

from desflow_parquet.reader import read_parquet
from desflow_parquet.sink import ParquetEgress

__all__ = ["ParquetEgress", "read_parquet"]


@hookimpl
def desflow_sinks() -> dict[str, type[Sink]]:
    return {"parquet": ParquetEgress}


@hookimpl
def desflow_readers() -> dict[str, Reader]:
    return {"parquet": read_parquet}
