"""What the server knows of a table, and creating one."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from desflow_postgres.names import Name, quote
from desflow_postgres.session import Connection


class Column(NamedTuple):
    type: str
    """As SQL writes it, such as `numeric(10,2)`."""
    base: str
    """The same, but for a domain the type beneath it."""
    not_null: bool
    default: str | None
    comment: str | None

    @property
    def required(self) -> bool:
        return self.not_null and self.default is None


class Table(NamedTuple):
    schema: str
    name: str
    comment: str | None
    takes_copy: bool
    """False for a view, or with row-level security."""
    fills_in: bool
    """Whether a trigger may supply what a row lacks."""
    columns: dict[str, Column]
    """Those that can be written."""
    unique: list[list[str]]
    """The columns of each unique index."""
    constraints: dict[str, list[str]]

    @property
    def sql(self) -> str:
        return quote(self.schema, self.name)


_TABLE = """
    SELECT n.nspname, c.relname, obj_description(c.oid, 'pg_class'),
        c.relkind <> 'v' AND NOT c.relrowsecurity,
        EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),
        (SELECT json_object_agg(attname, json_build_array(
            format_type(atttypid, atttypmod),
            CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
                ELSE format_type(atttypid, atttypmod) END,
            attnotnull,
            CASE attidentity WHEN '' THEN coalesce(pg_get_expr(adbin, adrelid), typdefault)
                ELSE format('nextval(%%L)', pg_get_serial_sequence(c.oid::regclass::text, attname))
                END,
            col_description(c.oid, attnum)) ORDER BY attnum)
         FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
            LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
         WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''),
        (SELECT json_agg(ARRAY(SELECT attname FROM pg_attribute
            WHERE attrelid = c.oid AND attnum = ANY (indkey[0:indnkeyatts - 1])))
         FROM pg_index WHERE indrelid = c.oid AND indisunique HAVING bool_and(indimmediate)),
        (SELECT json_object_agg(conname, ARRAY(SELECT attname FROM pg_attribute
            WHERE attrelid = c.oid AND attnum = ANY (conkey)))
         FROM pg_constraint WHERE conrelid = c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass(%s)
"""


async def find(connection: Connection, name: Name) -> Table | None:
    row = await (await connection.execute(_TABLE, [quote(*name)])).fetchone()
    if row is None:
        return None
    columns, unique, constraints = row[5:]
    columns = {name: Column(*facts) for name, facts in (columns or {}).items()}
    return Table._make([*row[:5], columns, unique or [], constraints or {}])


async def read(connection: Connection, name: Name) -> Table:
    if table := await find(connection, name):
        return table
    raise ConnectionError(f"the table {quote(*name)} is gone")


async def take_turn(connection: Connection) -> None:
    """Wait for other connectors' set-up: IF NOT EXISTS fails when two run it at once."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext('desflow'))")


async def create(
    connection: Connection, name: Name, columns: Mapping[str, str], constraints: Iterable[str] = ()
) -> bool:
    """Create a table and its schema if absent, asking for no privilege otherwise."""
    if await find(connection, name):
        return False
    for schema in name[:-1]:
        known = await connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema])
        if not known.rowcount:
            await connection.execute(f"CREATE SCHEMA {quote(schema)}")
    parts = [*(f"{quote(column)} {kind}" for column, kind in columns.items()), *constraints]
    await connection.execute(f"CREATE TABLE {quote(*name)} ({', '.join(parts)})")
    return True
