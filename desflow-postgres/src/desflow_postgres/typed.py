"""The ordinary typed table that `tasks:` and `population:` ask for, which grows with its values."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from desflow import Layout, flatten

from desflow_postgres import catalog
from desflow_postgres.catalog import Table
from desflow_postgres.cells import Values
from desflow_postgres.names import check_column, literal, quote
from desflow_postgres.session import Connection

OURS = "Made by desflow, which adds and widens columns as values need."
"""The comment that marks such a table. No other table is ever altered."""
UNSEEN = "No value yet: desflow takes the type from the first."

_FLOAT = "double precision"
_TYPES: dict[type | None, str] = {
    bool: "boolean",
    int: "bigint",
    float: _FLOAT,
    str: "text",
    list: "jsonb",
    dict: "jsonb",
}
_NUMBERS = {"bigint", _FLOAT, "numeric"}
_EXACT_IN_FLOAT = 2**53


def record_fields(layout: Layout) -> tuple[str, ...]:
    return (*layout.record, "run_id")


def payload_types(layout: Layout) -> dict[str, str | None]:
    payload = flatten(dict(layout.payload), record_fields(layout))
    return {name: _TYPES.get(kind) for name, kind in payload.items()}


async def mark(connection: Connection, table: Table, types: Mapping[str, str | None]) -> None:
    """Mark a new table as ours, and the columns whose type is still to be seen."""
    await connection.execute(f"COMMENT ON TABLE {table.sql} IS {literal(OURS)}")
    for name in (name for name, kind in types.items() if kind is None):
        await connection.execute(
            f"COMMENT ON COLUMN {table.sql}.{quote(name)} IS {literal(UNSEEN)}"
        )


async def make_room(connection: Connection, table: Table, values: Values) -> Table:
    """Add and widen columns until they hold `values` exactly. It needs a transaction."""
    # Another run may have altered the table, and the lock keeps it as we now find it.
    await connection.execute(f"LOCK TABLE {table.sql} IN ROW EXCLUSIVE MODE")
    table = await catalog.read(connection, (table.schema, table.name))
    changes, comments = [], []
    for name, items in values.items():
        column, quoted = table.columns.get(name), quote(name) if _can_name(name) else None
        if quoted is None:
            continue
        unseen = column is None or column.comment == UNSEEN
        now = None if column is None or unseen else column.type
        needed = _wider(now, items)
        if (now, needed) == ("bigint", _FLOAT):
            large = f"{quoted} NOT BETWEEN -{_EXACT_IN_FLOAT} AND {_EXACT_IN_FLOAT}"
            found = await connection.execute(f"SELECT FROM {table.sql} WHERE {large} LIMIT 1")
            needed = "numeric" if found.rowcount else needed
        if column is None:
            changes.append(f"ADD {quoted} {needed or 'text'}")
        elif needed and needed != column.type:
            # By way of text, because the direct cast from a float keeps only 15 digits.
            changes.append(f"ALTER {quoted} TYPE {needed} USING {quoted}::text::{needed}")
        if unseen and (column is None) == (needed is None):
            comment = "NULL" if needed else literal(UNSEEN)
            comments.append(f"COMMENT ON COLUMN {table.sql}.{quoted} IS {comment}")
    statements = [f"ALTER TABLE {table.sql} {', '.join(changes)}"] * bool(changes) + comments
    if not statements:
        return table
    await connection.execute("; ".join(statements))
    return await catalog.read(connection, (table.schema, table.name))


def _can_name(name: str) -> bool:
    with suppress(ValueError):
        return bool(check_column(name))
    return False


def _wider(now: str | None, items: list[Any]) -> str | None:
    """The type that holds both a column's values and `items`."""
    if now not in (None, "boolean", *_NUMBERS):
        return now  # text and jsonb hold anything, and any other type was the user's choice
    types = dict.fromkeys(map(type, items))
    seen = [now] * bool(now) + [_TYPES[kind] for kind in types if kind in _TYPES]
    if not seen or seen[0] == "jsonb":
        return seen[0] if seen else None
    if not set(seen) <= _NUMBERS:
        return "boolean" if set(seen) == {"boolean"} else "text"
    largest = max(abs(item) for item in items if type(item) is int) if int in types else 0
    if "numeric" in seen or largest > (_EXACT_IN_FLOAT if _FLOAT in seen else 2**63 - 1):
        return "numeric"
    return _FLOAT if _FLOAT in seen else "bigint"
