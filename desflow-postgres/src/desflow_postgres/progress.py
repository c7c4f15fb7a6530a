"""A sink's position in its run, and its rejects, which commit together with the rows.

Rejects go to their file only after the commit, so the file never holds one that a retry makes
again. The latest stay in the progress row, and the next `open` adds any that a crash kept back.
"""

import os
from pathlib import Path

from desflow import ConnectorError, RunInfo

from desflow_postgres import catalog
from desflow_postgres.catalog import Table
from desflow_postgres.names import quote
from desflow_postgres.session import Connection

_COLUMNS = {
    "run_id": "text",
    "slot": "text",
    "table_name": "text",
    "position": "bigint NOT NULL DEFAULT 0",
    "rejected": "bigint NOT NULL DEFAULT 0",
    "last_rejects": "bytea",
}
_KEY = "run_id, slot, table_name"


class Progress:
    def __init__(self, connection: Connection, table: Table, run: RunInfo) -> None:
        self._connection = connection
        self._name = (table.schema, "desflow_progress")
        self._sql = quote(*self._name).replace("%", "%%")
        self._key = (run.run_id, run.slot, table.name)

    async def start(self, *, new_table: bool) -> tuple[int, int, bytes | None]:
        """The position, the count of rejects and the last of them."""
        await catalog.create(self._connection, self._name, _COLUMNS, [f"PRIMARY KEY ({_KEY})"])
        if new_table:  # what a dropped table of that name held is gone
            await self._connection.execute(
                f"DELETE FROM {self._sql} WHERE table_name = %s", self._key[2:]
            )
        # An update, so that it waits for a write that an earlier connection may still commit.
        found = await self._connection.execute(
            f"""INSERT INTO {self._sql} ({_KEY}) VALUES (%s, %s, %s)
            ON CONFLICT ({_KEY}) DO UPDATE SET slot = excluded.slot
            RETURNING position, rejected, last_rejects""",
            self._key,
        )
        [(position, rejected, last_rejects)] = await found.fetchall()
        return position, rejected, last_rejects

    async def advance(self, start: int, end: int) -> None:
        moved = await self._connection.execute(
            f"UPDATE {self._sql} SET position = %s WHERE ({_KEY}, position) = (%s, %s, %s, %s)",
            (end, *self._key, start),
        )
        if not moved.rowcount:
            raise ConnectionError(f"the stored position is no longer {start}")

    async def reject(self, lines: bytes) -> int:
        """Keep a batch's rejects, and return how many the run has."""
        found = await self._connection.execute(
            f"""UPDATE {self._sql} SET rejected = rejected + %s, last_rejects = %s
            WHERE ({_KEY}) = (%s, %s, %s) RETURNING rejected""",
            (lines.count(b"\n"), lines, *self._key),
        )
        [(total,)] = await found.fetchall()
        return int(total)


def file_rejects(path: Path, lines: bytes, *, recovering: bool = False) -> None:
    """Append `lines`, or when recovering, whatever part of them the file lacks."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+b") as file:
            if recovering:
                file.seek(0)
                missing, last = dict.fromkeys(lines.splitlines(keepends=True)), b"\n"
                for last in file:
                    missing.pop(last, None)
                lines = b"".join(missing)
                if not last.endswith(b"\n"):
                    lines = lines[len(last) :] if lines.startswith(last) else b"\n" + lines
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise ConnectorError(f"cannot write the rejects to {path}: {error.strerror}") from None
