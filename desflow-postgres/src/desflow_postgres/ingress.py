"""The source.

A row's id cannot be the cursor, because rows may commit in another order than their ids. So the
transaction that marks rows also numbers them in a log, which every run reads from its own cursor.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import orjson
import psycopg
from desflow import Change, RunInfo, Source

from desflow_postgres import catalog
from desflow_postgres.catalog import Table
from desflow_postgres.names import quote, split_table
from desflow_postgres.options import IngressOptions
from desflow_postgres.session import Session, explain

logger = logging.getLogger("desflow.postgres")

_COLUMNS = {
    "id": "serial PRIMARY KEY",
    "path": "varchar(255) NOT NULL",
    "value": "text NOT NULL",
    "is_applied": "boolean DEFAULT false",
    "created_at": "timestamp DEFAULT now()",
}
_LOG_COLUMNS = {
    "table_name": "text",
    "number": "bigint",
    "only_for": "text",
    "path": "text",
    "value": "text",
}

_LAST = "SELECT coalesce(max(number), 0) FROM {log} WHERE table_name = %(table)s"
_APPEND = f"""
    INSERT INTO {{log}}
    SELECT %(table)s, ({_LAST}) + row_number() OVER (ORDER BY id), only_for, path, value FROM found
"""
_APPLY_AGAIN = f"""
    WITH found AS (
        SELECT DISTINCT ON (path) id, %(reader)s AS only_for, path, value::text FROM {{table}}
        WHERE is_applied ORDER BY path, id DESC
    ) {_APPEND}
"""
_TAKE = f"""
    WITH found AS (
        UPDATE {{table}} SET is_applied = true WHERE is_applied IS NOT true
        RETURNING id, NULL AS only_for, path, value::text
    ) {_APPEND}
"""
# If the log was emptied, or this is another database, new entries must still follow the cursor.
_KEEP_PLACE = "INSERT INTO {log} VALUES (%(table)s, %(cursor)s, '') ON CONFLICT DO NOTHING"
_READ = """
    SELECT number, path, value FROM {log}
    WHERE table_name = %(table)s AND number > %(cursor)s
        AND (only_for IS NULL OR only_for = %(reader)s)
    ORDER BY number
"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('desflow'), hashtext(%(table)s))"


class PostgresIngress(Source):
    """Reads live changes from a table, as soon as a NOTIFY says that there are some."""

    Options = IngressOptions
    options: IngressOptions

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._session = Session(self.options)

    def describe(self) -> str:
        return self._session.describe(self.options.table)

    async def open(self, run: RunInfo) -> int:
        return await self._session.run(self._open(run))

    async def changes(self) -> AsyncIterator[Change]:
        while True:
            for number, path, text in await self._session.run(self._take()):
                self._cursor = number
                with suppress(orjson.JSONDecodeError):
                    text = orjson.loads(text)
                if change := Change.parse({"path": path, "value": text}, number):
                    yield change
            await self._session.run(self._wait())

    async def close(self) -> None:
        await self._session.close()

    async def _open(self, run: RunInfo) -> int:
        connection, name = await self._session.connect(), split_table(self.options.table)
        async with connection.transaction():
            await catalog.take_turn(connection)
            if await catalog.create(connection, name, _COLUMNS):
                index = f"CREATE INDEX ON {quote(*name)} (id) WHERE is_applied IS NOT true"
                await connection.execute(index)
            table = await catalog.read(connection, name)
            log = (table.schema, "desflow_changes")
            await catalog.create(
                connection, log, _LOG_COLUMNS, ["PRIMARY KEY (table_name, number)"]
            )
            await self._add_trigger(table)
        self._names = {"table": table.sql.replace("%", "%%"), "log": quote(*log).replace("%", "%%")}
        self._where = {"table": table.name, "reader": f"{run.run_id}:{run.slot}"}
        self._cursor = run.cursor
        await connection.execute("LISTEN desflow")
        if run.cursor is None:
            async with connection.transaction():
                await self._execute(_LOCK)
                [(self._cursor,)] = await self._execute(_LAST)
                await self._execute(_APPLY_AGAIN)
        return int(self._cursor)

    async def _add_trigger(self, table: Table) -> None:
        connection, function = self._session.connection, quote(table.schema, "desflow_notify")
        found = await connection.execute(
            "SELECT FROM pg_trigger WHERE tgrelid = %s::regclass AND tgname = 'desflow_notify'",
            [table.sql],
        )
        if found.rowcount:
            return
        try:
            async with connection.transaction():
                with suppress(psycopg.errors.DuplicateFunction):
                    async with connection.transaction():
                        await connection.execute(
                            f"CREATE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql"
                            " AS 'BEGIN NOTIFY desflow; RETURN NULL; END'"
                        )
                await connection.execute(
                    f"CREATE TRIGGER desflow_notify AFTER INSERT ON {table.sql}"
                    f" EXECUTE FUNCTION {function}()"
                )
        except psycopg.errors.InsufficientPrivilege as error:
            logger.warning(
                "%s: cannot add a trigger (%s), so a change waits up to %g s unless its sender"
                " runs NOTIFY desflow",
                *(self.describe(), explain(error), self.options.poll_interval),
            )

    async def _take(self) -> list[tuple[Any, ...]]:
        """Log the table's new rows, and return the log's entries after the cursor."""
        async with self._session.connection.transaction():
            await self._execute(_LOCK)  # so that entries commit in the order of their numbers
            await self._execute(_KEEP_PLACE)
            await self._execute(_TAKE)
            return await self._execute(_READ)

    async def _execute(self, statement: str) -> list[tuple[Any, ...]]:
        done = await self._session.connection.execute(
            statement.format_map(self._names), self._where | {"cursor": self._cursor}
        )
        return await done.fetchall() if done.description else []

    async def _wait(self) -> None:
        connection = self._session.connection
        async for _ in connection.notifies(timeout=self.options.poll_interval, stop_after=1):
            pass
