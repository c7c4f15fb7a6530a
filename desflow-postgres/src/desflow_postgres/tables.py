"""Finding or creating the table that a sink writes, and checking that it suits."""

from collections.abc import Mapping

from desflow import ConnectorError, RunInfo

from desflow_postgres import catalog, typed
from desflow_postgres.catalog import Table
from desflow_postgres.names import check_column, listed, split_table
from desflow_postgres.options import DEFAULT_TABLE, EgressOptions
from desflow_postgres.rows import RECORD_COLUMNS, holds_records
from desflow_postgres.session import Connection


async def prepare(
    connection: Connection, options: EgressOptions, run: RunInfo
) -> tuple[Table, bool]:
    """The sink's table, and whether it is new."""
    name, keys, created = split_table(options.named_table or DEFAULT_TABLE), options.upsert_keys, []
    await catalog.take_turn(connection)
    for text, own in options.tables.items():
        other, constraints = split_table(text), []
        if own.primary_key:
            constraints.append(f"PRIMARY KEY ({listed(own.primary_key)})")
        if other == name and keys and set(keys) != set(own.primary_key):
            _need_columns(keys, own.columns)
            constraints.append(f"UNIQUE ({listed(keys)})")
        if await catalog.create(connection, other, own.columns, constraints):
            created.append(other)
    if new := await catalog.find(connection, name) is None:
        types = _column_types(run, keys)
        columns = {column: kind or "text" for column, kind in types.items()}
        await catalog.create(
            connection, name, columns, [f"PRIMARY KEY ({listed(keys)})"][: len(keys)]
        )
        if run.layout.table:
            await typed.mark(connection, await catalog.read(connection, name), types)
    table = await catalog.read(connection, name)
    _check(table, run, keys)
    return table, new or name in created


def _column_types(run: RunInfo, keys: tuple[str, ...]) -> dict[str, str | None]:
    layout, fields = run.layout, RECORD_COLUMNS.copy()
    if run.start.tzinfo is None:
        fields["timestamp"] = "timestamp"
    if not layout.table:
        if keys:
            raise ConnectorError(
                "upsert_keys needs a table with the payload's fields as columns;"
                " add `tasks:` to this sink, or describe the table under `tables:`"
            )
        return dict(fields)
    types = {name: fields[name] for name in layout.record} | typed.payload_types(layout)
    if not layout.payload:  # it comes from a function, so only the keys are known
        types |= {key: None for key in keys if key not in types}
    types["run_id"] = "text"
    _need_columns(keys, types)
    try:
        return {check_column(name): kind for name, kind in types.items()}
    except ValueError as error:
        raise ConnectorError(f"{error}; rename that field") from None


def _need_columns(keys: tuple[str, ...], columns: Mapping[str, object]) -> None:
    for key in keys:
        if key not in columns:
            raise ConnectorError(
                f"upsert_keys names {key!r}, but the columns are {', '.join(columns)}"
            )


def _check(table: Table, run: RunInfo, keys: tuple[str, ...]) -> None:
    if not table.columns:
        raise ConnectorError("the table has no column to write")
    if table.comment == typed.OURS and not run.layout.table:
        raise ConnectorError(
            "the table was made for a sink with `tasks:` or `population:`; name another `table`"
        )
    if table.comment != typed.OURS and run.layout.table and holds_records(table):
        raise ConnectorError("the table holds whole records; name another `table` for these rows")
    _need_columns(keys, table.columns)
    if keys and set(keys) not in map(set, table.unique):
        raise ConnectorError(
            "upsert_keys needs a primary key or a unique index on just those columns:"
            f" CREATE UNIQUE INDEX ON {table.sql} ({listed(keys)})"
        )
