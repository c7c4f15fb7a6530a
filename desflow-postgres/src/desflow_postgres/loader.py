"""Getting a batch's cells into a table, and finding the rows that do not fit."""

import re
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

import psycopg

from desflow_postgres.catalog import Table
from desflow_postgres.cells import NULL, Cells
from desflow_postgres.names import listed, quote
from desflow_postgres.session import Connection, explain

_ROW_AT_FAULT = ("21", "22", "23", "44", "54", "P0001")
"""A key twice, bad data, a constraint, a view's check, a value too large, a trigger's refusal."""


class Misfit(NamedTuple):
    column: str | None
    reason: str


class Loader:
    """One batch's way into a table. The result is that of inserting its rows one by one."""

    def __init__(
        self, connection: Connection, table: Table, keys: tuple[str, ...], cells: dict[str, Cells]
    ) -> None:
        self._connection, self._table, self._keys, self._cells = connection, table, keys, cells
        self._stage: str | None = None
        self.conflicts = 0
        """Rows left out because the table already had their key."""

    async def load(self, refuse: Callable[[int, Misfit], None]) -> None:
        """Write the rows, in the caller's transaction. `refuse` hears of each that is left out."""
        table, total = self._table, len(next(iter(self._cells.values())))
        gaps = [name for name, column in self._cells.items() if None in column]
        if table.unique or not table.takes_copy or any(table.columns[n].default for n in gaps):
            await self._create_stage()
        else:
            self._cells |= {name: _nulls(self._cells[name]) for name in gaps}
        start, size = 0, total
        # A refusal halves the window and a success doubles it, so few bad rows cost few tries.
        while start < total:
            size = min(size, total - start)
            try:
                async with self._connection.transaction():
                    await self._insert({n: c[start : start + size] for n, c in self._cells.items()})
            except psycopg.Error as error:
                if not (error.sqlstate or "").startswith(_ROW_AT_FAULT):
                    raise
                if size == 1:
                    refuse(start, Misfit(self._column_in(error), explain(error)))
                    start += 1
                size = max(1, size // 2)
            else:
                start, size = start + size, size * 2

    async def _create_stage(self) -> None:
        """COPY knows nothing of conflicts or of a default for some rows, so those go this way."""
        columns = [f"{quote(name)} {column.type}" for name, column in self._table.columns.items()]
        columns += ['"desflow lacks" text', '"desflow row" bigint GENERATED ALWAYS AS IDENTITY']
        definition = ", ".join(columns)
        self._stage = f"pg_temp.desflow_{sha256(definition.encode()).hexdigest()[:16]}"
        await self._connection.execute(
            f"CREATE TABLE IF NOT EXISTS {self._stage} ({definition}) ON COMMIT DELETE ROWS"
        )

    async def _insert(self, cells: dict[str, Cells]) -> None:
        if self._stage is None:
            await self._copy(self._table.sql, cells)
            return
        if self._keys and (merged := _merged(cells, self._keys)):
            # Values that a later row replaces must still fit their columns.
            await self._copy(self._stage, {name: _nulls(column) for name, column in cells.items()})
            await self._connection.execute(f"DELETE FROM {self._stage}")
            cells = merged
        gaps = [name for name, column in cells.items() if None in column]
        staged = cells | {name: _nulls(cells[name]) for name in gaps}
        if gaps:
            marks = ([b"y" if cell is None else b"n" for cell in cells[name]] for name in gaps)
            staged["desflow lacks"] = list(map(b"".join, zip(*marks, strict=True)))
        count = await self._copy(self._stage, staged)
        moved = await self._connection.execute(self._move(list(cells), gaps))
        self.conflicts += count - moved.rowcount

    def _move(self, names: list[str], gaps: list[str]) -> str:
        """The statements that empty the stage into the table."""
        table, keys = self._table, self._keys
        picks = {name: f"staged.{quote(name)}" for name in names}
        for place, name in enumerate(gaps, 1):
            # A field that a row lacks keeps the value it has, or in a new row takes the default.
            column = table.columns[name]
            picks[name] = " ".join(
                [
                    f"""CASE WHEN substr("desflow lacks", {place}, 1) = 'n' THEN {picks[name]}""",
                    f'WHEN kept."desflow found" THEN kept.{quote(name)}' if keys else "",
                    f"ELSE CAST({column.default or 'NULL'} AS {column.type}) END",
                ]
            )
        source, conflict = f"{self._stage} staged", "ON CONFLICT DO NOTHING" * bool(table.unique)
        if keys:
            updates = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in names)
            conflict = f"ON CONFLICT ({listed(keys)}) DO UPDATE SET {updates}"
        if keys and gaps:
            same = " AND ".join(f"held.{quote(key)} = staged.{quote(key)}" for key in keys)
            source += f""" LEFT JOIN LATERAL (SELECT true "desflow found", {listed(gaps)}
                FROM {table.sql} held WHERE {same} FOR NO KEY UPDATE) kept ON true"""
        return f"""INSERT INTO {table.sql} ({listed(names)}) OVERRIDING SYSTEM VALUE
            SELECT {", ".join(picks.values())} FROM {source} ORDER BY "desflow row" {conflict};
            DELETE FROM {self._stage}"""

    async def _copy(self, target: str, cells: dict[str, Cells]) -> int:
        lines = [*map(b"\t".join, zip(*cells.values(), strict=True)), b""]
        statement = f"COPY {target} ({listed(cells)}) FROM STDIN"
        async with self._connection.cursor() as cursor, cursor.copy(statement) as copy:
            await copy.write(b"\n".join(lines))
        return len(lines) - 1

    def _column_in(self, error: psycopg.Error) -> str | None:
        facts = error.diag
        if constrained := self._table.constraints.get(facts.constraint_name or ""):
            return ", ".join(constrained)
        found = re.search(r', line 1, column (.*?): (?:"|null)', facts.context or "", re.DOTALL)
        return facts.column_name or (found[1] if found else None)


def _nulls(column: Cells) -> Cells:
    return [NULL if cell is None else cell for cell in column]


def _merged(cells: dict[str, Cells], keys: tuple[str, ...]) -> dict[str, Cells] | None:
    """One row for each key, with the last value of each field; None if no key repeats."""
    rows = list(map(b"\t".join, zip(*(cells[key] for key in keys), strict=True)))
    distinct = dict.fromkeys(rows)
    if len(distinct) == len(rows):
        return None
    merged = {}
    for name, column in cells.items():
        last = {row: cell for row, cell in zip(rows, column, strict=True) if cell is not None}
        merged[name] = list(map(last.get, distinct))
    return merged
