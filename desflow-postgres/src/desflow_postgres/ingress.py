"""The source.

A row's id cannot be the cursor, because rows may commit in another order than their ids. So the
transaction that marks rows also numbers them in a log of the run's own, and the cursor counts that.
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
    "run_id": "text",
    "slot": "text",
    "table_name": "text",
    "number": "bigint",
    "id": "bigint NOT NULL",
    "path": "text",
    "value": "text",
}
_RUN = "(run_id, slot, table_name) = (%(run_id)s, %(slot)s, %(table)s)"

# A run's first entry has no path, and holds the highest id that the table had then. A later row
# is taken even if another run has marked it, so that every run gets every change.
_TAKE = """
    WITH mine AS (SELECT number, id FROM {log} WHERE {run}),
    first AS (
        SELECT %(cursor)s::bigint AS number, (SELECT coalesce(max(id), 0) FROM {table}) AS id
        WHERE NOT EXISTS (SELECT FROM mine)
    ), taken AS (
        (SELECT DISTINCT ON (path) id, path, value::text, 0 AS turn FROM {table}
        WHERE is_applied AND EXISTS (SELECT FROM first) ORDER BY path, id DESC)
        UNION ALL
        SELECT id, path, value::text, 1 FROM {table}
        WHERE is_applied IS NOT true OR id IN (
            SELECT id FROM {table} WHERE id > (SELECT id FROM mine ORDER BY number LIMIT 1)
            EXCEPT SELECT id FROM mine)
    ), marked AS (
        UPDATE {table} SET is_applied = true
        WHERE is_applied IS NOT true AND id IN (SELECT id FROM taken)
    )
    INSERT INTO {log} SELECT %(run_id)s, %(slot)s, %(table)s, * FROM (
        SELECT number, id, NULL, NULL FROM first
        UNION ALL
        SELECT (SELECT coalesce(max(number), %(cursor)s) FROM mine)
            + row_number() OVER (ORDER BY turn, id), id, coalesce(path, ''), value FROM taken
    ) entries
"""
_READ = """
    SELECT number, path, value FROM {log}
    WHERE {run} AND number > %(cursor)s AND path IS NOT NULL ORDER BY number
"""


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
        await self._session.run(self._open(run))
        return run.cursor or 0

    async def changes(self) -> AsyncIterator[Change]:
        while True:
            for number, path, text in await self._session.run(self._take()):
                self._where["cursor"] = number
                with suppress(orjson.JSONDecodeError):
                    text = orjson.loads(text)
                if change := Change.parse({"path": path, "value": text}, number):
                    yield change
            await self._session.run(self._wait())

    async def close(self) -> None:
        await self._session.close()

    async def _open(self, run: RunInfo) -> None:
        connection, name = await self._session.connect(), split_table(self.options.table)
        async with connection.transaction():
            await catalog.take_turn(connection)
            await catalog.create(connection, name, _COLUMNS)
            table = await catalog.read(connection, name)
            log = (table.schema, "desflow_changes")
            key = "PRIMARY KEY (run_id, slot, table_name, number)"
            await catalog.create(connection, log, _LOG_COLUMNS, [key])
            await self._add_trigger(table)
        names = {"table": table.sql.replace("%", "%%"), "log": quote(*log).replace("%", "%%")}
        self._statements = [each.format(run=_RUN, **names) for each in (_TAKE, _READ)]
        self._where: dict[str, Any] = {"run_id": run.run_id, "slot": run.slot, "table": table.name}
        self._where["cursor"] = run.cursor or 0
        await connection.execute("LISTEN desflow")
        await self._take()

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
        connection, (take, read) = self._session.connection, self._statements
        async with connection.transaction():
            # An earlier connection of this run may still be numbering rows.
            await connection.execute(
                "SELECT pg_advisory_xact_lock(hashtext('desflow'), hashtext(%(table)s))",
                self._where,
            )
            await connection.execute(take, self._where)
            return await (await connection.execute(read, self._where)).fetchall()

    async def _wait(self) -> None:
        connection = self._session.connection
        async for _ in connection.notifies(timeout=self.options.poll_interval, stop_after=1):
            pass
