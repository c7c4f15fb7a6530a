"""Arrivals that come from a recorded trace."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from desflow.model.base import Section

Rows = Iterable[Mapping[str, Any]]


def _source(value: Any) -> str | Rows:
    if isinstance(value, str | PathLike):
        return str(fspath(value))
    if isinstance(value, Iterable) and not isinstance(value, Mapping | bytes):
        return value
    raise ValueError(f"expected the path of a CSV or Parquet file, got {value!r:.80}")


class Replay(Section):
    """One entity for each row of a table, in time order."""

    path: Annotated[str | Rows, PlainValidator(_source), WithJsonSchema({"type": "string"})] = (
        Field(description="A CSV or Parquet file, relative to the blueprint.")
    )
    time: str = Field("time", description="The column that says when each entity arrives.")
    unit: Literal["ms", "s", "min", "h", "timestamp"] = Field(
        "s", description="The unit of an offset from the start, or timestamp for dates and times."
    )
    fields: list[str] | Literal["all"] = Field(
        "all", description="The columns that become attributes."
    )
    on_invalid: Literal["error", "skip"] = Field(
        "error", description="What to do with a row whose time cannot be read."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="A CSV file's decimal mark, where a number such as 1,249 leaves a doubt."
    )
    encoding: str | None = Field(None, description="A CSV file's encoding, if it is not UTF-8.")
    totals: Literal["skip", "keep"] | None = Field(
        None, description="What to do with the rows of a CSV file that are labelled Total."
    )
    time_format: str | None = Field(
        None, description="How timestamps are written if not as ISO, such as %d/%m/%Y %H:%M."
    )
