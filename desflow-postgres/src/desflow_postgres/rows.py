"""Which value goes in which column, for each of the three kinds of table."""

from collections.abc import Collection
from itertools import chain
from typing import Any

import numpy as np
import orjson
from desflow import Batch, flatten

from desflow_postgres.cells import JsonColumn, JsonText

FIELD_TYPES = {
    "run_id": "text",
    "seq": "bigint",
    "stream_type": "text",
    "sim_ts": "double precision",
    "timestamp": "timestamptz",
    "key": "text",
    "task": "text",
    "instance": "bigint",
    "path_id": "text",
}
RECORD_COLUMNS = FIELD_TYPES | {"value": "jsonb"}
"""The columns of the table of all records."""
ROW_FIELDS = ("event_id", "task", "instance", "sim_ts", "timestamp")
"""The record fields that a payload cannot replace in a table of the user's own."""
FIELDS = (*FIELD_TYPES, "event_id")

Values = dict[str, list[Any]]
"""Columns by name, with `...` where a row lacks the field."""


def field(batch: Batch, name: str, run_id: str) -> list[Any]:
    """One of `FIELDS`, for each record."""
    column: Any
    match name:
        case "run_id":
            return [run_id] * len(batch)
        case "timestamp":
            return b"\n".join(batch.timestamps()).decode().split("\n")
        case "sim_ts":
            column = batch.sim_ts
        case "seq" | "instance":
            numbers = getattr(batch, name)
            column = np.where(numbers < 0, np.array(None), numbers)
        case "stream_type" | "task":
            column = batch.per_kind([getattr(kind, name) for kind in batch.kinds])
        case _:
            keyed = _are(batch, "telemetry" if name == "path_id" else "event")
            column = np.where(keyed, batch.key, np.array(None))
    values: list[Any] = column.tolist()
    return values


def whole_records(batch: Batch, run_id: str) -> Values:
    fields = {name: field(batch, name, run_id) for name in FIELD_TYPES}
    return fields | {"value": JsonColumn(batch.values())}


def payloads(batch: Batch) -> list[Any]:
    found: list[Any] = orjson.loads(b"[%b]" % b",".join(batch.values()))
    return found


def mappings(batch: Batch) -> tuple[Batch, list[Any]]:
    """The records whose value is a mapping, and those mappings as a user's table takes them."""
    found = payloads(batch)
    for row in _are(batch, "label").nonzero()[0].tolist():
        label = found[row]
        found[row] = label | {
            name: JsonText(orjson.dumps(label.get(name)).decode())
            for name in ("old", "new", "label")
        }
    for row in _are(batch, "telemetry").nonzero()[0].tolist():
        if isinstance(found[row], dict):
            found[row] = flatten(found[row], ["path_id"]) | {"path_id": batch.key[row]}
    rows = [row for row, value in enumerate(found) if isinstance(value, dict)]
    return batch.select(np.array(rows, np.intp)), [found[row] for row in rows]


def columns_of(values: list[Any], taken: Collection[str]) -> Values:
    """The payloads' fields, under the names that a flat row gives them."""
    if set(map(type, values)) != {dict} or not set(taken).isdisjoint(chain.from_iterable(values)):
        values = [flatten(value, taken) for value in values]
    names = dict.fromkeys(chain.from_iterable(values))
    if len(names) > 1600:
        raise ValueError(f"the payloads have {len(names)} field names, and a table holds 1600")
    return {name: [value.get(name, ...) for value in values] for name in names}


def with_fields(batch: Batch, values: Values, wanted: Collection[str], run_id: str) -> Values:
    """`values`, with a record field wherever a wanted column has no payload field."""
    filled = dict(values)
    for name in set(wanted) & set(FIELDS):
        filled[name] = field(batch, name, run_id)
        if name in values:
            pairs = zip(values[name], filled[name], strict=True)
            filled[name] = [other if value is ... else value for value, other in pairs]
    return filled


def _are(batch: Batch, stream_type: str) -> Any:
    return batch.per_kind([kind.stream_type == stream_type for kind in batch.kinds], bool)
