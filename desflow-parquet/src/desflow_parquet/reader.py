"""A Parquet file, or a folder of them, as rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from desflow import match_columns


def read_parquet(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with its number from 1. A folder's files are read in the order of their names."""
    number = 0
    files = sorted(path.rglob("[!._]*.parquet")) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path}: the folder holds no Parquet file")
    for file in files:
        try:
            with pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False) as source:
                names = match_columns(source.schema_arrow.names, columns)
                for batch in source.iter_batches(4096, use_threads=False):
                    for cells in zip(*map(_cells, batch.columns), strict=True):
                        number += 1
                        yield number, dict(zip(names, cells, strict=True))
        except FileNotFoundError:
            raise ValueError(f"{file}: there is no such file") from None
        except (OSError, OverflowError, pa.ArrowException) as error:
            raise ValueError(f"{file}: cannot be read as Parquet: {error}") from None
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None


def _cells(column: pa.Array) -> list[Any]:
    """A column as values that expressions and records can hold."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_duration(column.type):
        spans = column.cast(pa.duration("us"), safe=False).to_pylist()
        return [None if span is None else span.total_seconds() for span in spans]
    elif pa.types.is_decimal(column.type):
        number = float if column.type.scale > 0 else int
        return [None if cell is None else number(cell) for cell in column.to_pylist()]
    elif column.type in (pa.binary(), pa.large_binary()):
        column = column.cast(pa.large_string())
    cells: list[Any] = column.to_pylist()
    return cells
