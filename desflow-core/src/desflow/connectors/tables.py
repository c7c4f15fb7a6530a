"""A table in a file, through the reader for its suffix."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from desflow.plugins.discovery import READERS


def read_table(
    path: Path, columns: Sequence[str], **csv_options: Any
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with its line or row number. See `read_csv` for the options."""
    name = _format(path)
    return READERS.find(name)(path, columns, **(csv_options if name == "csv" else {}))


def place(path: Path, number: int) -> str:
    """How a message names one of those rows."""
    return f"{path}, {'line' if _format(path) == 'csv' else 'row'} {number}"


def _format(path: Path) -> str:
    suffix = path.suffix[1:].lower()
    if suffix == "parquet" or (not suffix and path.is_dir()):
        return "parquet"
    return suffix if suffix in READERS else "csv"
