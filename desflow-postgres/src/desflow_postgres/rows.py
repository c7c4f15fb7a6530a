"""Which value goes in which column, for each of the three kinds of table."""

from collections.abc import Callable, Collection, Iterable
from itertools import chain, compress
from typing import Any

import numpy as np
import orjson
from desflow import Batch, ConnectorError, RunInfo, flatten

from desflow_postgres import typed
from desflow_postgres.catalog import Table
from desflow_postgres.cells import JsonColumn, JsonText, Values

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

Warn = Callable[[object, str], None]
"""`warn(about, message)` says something once."""


def holds_records(table: Table) -> bool:
    """Whether it is a table of whole records."""
    return table.columns.keys() >= RECORD_COLUMNS.keys() and table.columns["value"].base == "jsonb"


def values_for(table: Table, batch: Batch, run: RunInfo, warn: Warn) -> tuple[Batch, Values]:
    """The records that make a row, and their values by column."""
    if not len(batch):
        return batch, {}
    if table.comment == typed.OURS:
        return batch, _typed_rows(batch, run)
    if holds_records(table):
        return batch, _whole_records(batch, run.run_id)
    if run.layout.table:
        payloads, taken = _payloads(batch), run.layout.record
    else:
        numbered = np.count_nonzero(batch.seq >= 0)
        (batch, payloads), taken = _mappings(batch), ROW_FIELDS
        if np.count_nonzero(batch.seq >= 0) < numbered:
            warn("scalars", "a record whose value is not a mapping makes no row")
    payloads = _flat(payloads, taken)
    finishing = batch.per_kind([kind.finishing for kind in batch.kinds], bool).tolist()
    unwritten = set(chain.from_iterable(compress(payloads, finishing))) - table.columns.keys()
    for name in sorted(unwritten):
        warn(("field", name), f"the table has no column for the field {name!r:.80}")
    # The other record fields go to columns of their name that nothing else would fill.
    spare = FIELDS if run.layout.record else ["run_id"]
    wanted = [n for n, c in table.columns.items() if n in taken or (n in spare and not c.default)]
    if not (wanted or run.layout.table):  # a status that fills no column would be a row of nulls
        pairs = zip(finishing, payloads, strict=True)
        kept = [done or not table.columns.keys().isdisjoint(payload) for done, payload in pairs]
        batch, payloads = batch.select(np.array(kept, bool)), list(compress(payloads, kept))
    if not payloads:
        return batch, {}
    values = _columns(payloads, table.columns.keys() & chain.from_iterable(payloads))
    return batch, _with_fields(batch, values, wanted, run.run_id)


def _typed_rows(batch: Batch, run: RunInfo) -> Values:
    fields = typed.record_fields(run.layout)
    payloads = _flat(_payloads(batch), fields)
    names = dict.fromkeys(chain.from_iterable(payloads))
    if len(names) > 1600:
        raise ConnectorError(f"the payloads have {len(names)} field names, and a table holds 1600")
    return _with_fields(batch, _columns(payloads, names), fields, run.run_id)


def _columns(payloads: list[dict[str, Any]], names: Iterable[str]) -> Values:
    return {name: [payload.get(name, ...) for payload in payloads] for name in names}


def _field(batch: Batch, name: str, run_id: str) -> list[Any]:
    """One of `FIELDS`, for each record."""
    column: Any
    match name:
        case "run_id":
            return [run_id] * len(batch)
        case "timestamp":
            return batch.timestamps()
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


def _whole_records(batch: Batch, run_id: str) -> Values:
    fields = {name: _field(batch, name, run_id) for name in FIELD_TYPES}
    return fields | {"value": JsonColumn(batch.values())}


def _payloads(batch: Batch) -> list[Any]:
    found: list[Any] = orjson.loads(b"[%b]" % b",".join(batch.values()))
    return found


def _mappings(batch: Batch) -> tuple[Batch, list[Any]]:
    """The records whose value is a mapping, and those mappings as a user's table takes them."""
    found = _payloads(batch)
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


def _flat(values: list[Any], taken: Collection[str]) -> list[dict[str, Any]]:
    """Payloads with their fields under the names that a flat row gives them."""
    if set(map(type, values)) == {dict} and set(taken).isdisjoint(chain.from_iterable(values)):
        return values
    return [flatten(value, taken) for value in values]


def _with_fields(batch: Batch, values: Values, wanted: Collection[str], run_id: str) -> Values:
    """`values`, with a record field wherever a wanted column has no payload field."""
    filled = dict(values)
    for name in wanted:
        filled[name] = _field(batch, name, run_id)
        if name in values:
            pairs = zip(values[name], filled[name], strict=True)
            filled[name] = [other if value is ... else value for value, other in pairs]
    return filled


def _are(batch: Batch, stream_type: str) -> Any:
    return batch.per_kind([kind.stream_type == stream_type for kind in batch.kinds], bool)
