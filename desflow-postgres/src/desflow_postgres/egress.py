"""The sink."""

import logging
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import orjson
from desflow import Batch, ConnectorError, RunInfo, Sink

from desflow_postgres import rows, tables, typed
from desflow_postgres.catalog import Table
from desflow_postgres.cells import NULL, Cells, Values, encode, first_rounded
from desflow_postgres.loader import Loader, Misfit
from desflow_postgres.options import DEFAULT_TABLE, EgressOptions
from desflow_postgres.progress import Progress, file_rejects
from desflow_postgres.session import Session

logger = logging.getLogger("desflow.postgres")

_MOST_WARNINGS = 100


class PostgresEgress(Sink):
    """Writes records to a table with COPY, each batch in one transaction with its position."""

    Options = EgressOptions
    options: EgressOptions

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._session = Session(self.options)
        self._warned: set[object] = set()
        self._rejected = self._conflicts = 0
        # Kept across a retry, so a batch with very many bad rows gets further each time.
        self._refused: dict[tuple[str, int], Misfit] = {}

    def describe(self) -> str:
        return self._session.describe(self.options.named_table or DEFAULT_TABLE)

    async def open(self, run: RunInfo) -> int:
        self._run = run
        return await self._session.run(self._open())

    async def write(self, batch: Batch) -> None:
        await self._session.run(self._write(batch))

    async def close(self) -> None:
        if not await self._session.close():
            return
        if self._rejected:
            note = f"{_count(self._rejected)} did not fit and went to {self.options.rejects}"
            logger.warning("%s: %s", self.describe(), note)
        if self._conflicts:
            note = f"left out {_count(self._conflicts)} whose key the table already had"
            logger.warning("%s: %s; `upsert_keys` updates such rows", self.describe(), note)

    async def _open(self) -> int:
        connection = await self._session.connect()
        async with connection.transaction():
            self._table, new = await tables.prepare(connection, self.options, self._run)
            self._progress = Progress(connection, self._table, self._run)
            position, self._rejected, last_rejects = await self._progress.start(new_table=new)
        if last_rejects and self.options.rejects:
            file_rejects(self.options.rejects, last_rejects, recovering=True)
        return position

    async def _write(self, batch: Batch) -> None:
        connection, rejects, rejected, conflicts = self._session.connection, b"", self._rejected, 0
        batch, values = rows.values_for(
            self._table, self._routed_here(batch), self._run, self._warn
        )
        async with connection.transaction():
            await self._progress.advance(batch.start, batch.end)
            if len(batch):
                table = self._table
                if table.comment == typed.OURS:
                    table = await typed.make_room(connection, table, values)
                if table.constraints:  # a deferred one would refuse the whole batch, at commit
                    await connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
                misfits, conflicts = await self._load(table, batch, values)
                if misfits:
                    rejects = self._reject_lines(batch, misfits)
                    rejected = await self._progress.reject(rejects)
        self._refused.clear()
        self._rejected, self._conflicts = rejected, self._conflicts + conflicts
        if rejects and self.options.rejects:
            file_rejects(self.options.rejects, rejects)
            self._warn("rejects", f"rows that do not fit are going to {self.options.rejects}")

    def _routed_here(self, batch: Batch) -> Batch:
        routes, table = batch.routing("__table__"), self._table
        if routes is None or (not self.options.named_table and rows.holds_records(table)):
            return batch
        here = (None, self.options.named_table, table.name, f"{table.schema}.{table.name}")
        return batch.select(np.array([route in here for route in routes], bool))

    async def _load(
        self, table: Table, batch: Batch, values: Values
    ) -> tuple[dict[int, Misfit], int]:
        """Write the rows that fit. Returns the others, and how many met a conflict."""
        misfits: dict[int, Misfit] = {}
        cells = self._cells(table, batch, values, misfits)
        run_id, seqs, kept = self._run.run_id, batch.seq.tolist(), np.ones(len(batch), bool)
        if self._refused:
            known = (self._refused.get((run_id, seq)) for seq in seqs)
            misfits |= {row: misfit for row, misfit in enumerate(known) if misfit}
        if misfits and not self.options.rejects:
            raise self._failure(batch, min(misfits), misfits[min(misfits)])
        if misfits:
            kept[list(misfits)] = False
            cells = {name: list(compress(column, kept.tolist())) for name, column in cells.items()}
        places = kept.nonzero()[0]

        def refuse(place: int, misfit: Misfit) -> None:
            row = int(places[place])
            if not self.options.rejects:
                raise self._failure(batch, row, misfit)
            misfits[row] = misfit
            if seqs[row] >= 0:
                self._refused[run_id, seqs[row]] = misfit

        loader = Loader(self._session.connection, table, self.options.upsert_keys, cells)
        await loader.load(refuse)
        return misfits, loader.conflicts

    def _cells(
        self, table: Table, batch: Batch, values: Values, misfits: dict[int, Misfit]
    ) -> dict[str, Cells]:
        """The cells by column. The faults that need no server to find go to `misfits`."""

        def refuse(name: str, row: int, reason: str) -> None:
            misfits.setdefault(row, Misfit(name, reason))

        keys, cells = self.options.upsert_keys, dict[str, Cells]()
        for name, column in table.columns.items():
            # Under upsert_keys a row may lack any other field, if it updates a row that has it.
            needed = name in keys or (column.required and not (keys or table.fills_in))
            if name not in values and not (needed or column.required):
                continue
            found = encode(values.get(name, [...] * len(batch)), column.base, partial(refuse, name))
            if ("rounds", name) not in self._warned and (cell := first_rounded(found, column.base)):
                self._warn(
                    ("rounds", name), f"column {name!r} is {column.base}, so it rounds {cell}"
                )
            if needed and (None in found or NULL in found):
                for row in (row for row, cell in enumerate(found) if cell in (None, NULL)):
                    refuse(name, row, "the row has no value for it")
            cells[name] = found
        for name in values.keys() - cells.keys():
            for row in (row for row, value in enumerate(values[name]) if value is not ...):
                refuse(name, row, "PostgreSQL cannot give a column this name")
        return cells or {next(iter(table.columns)): [None] * len(batch)}

    def _reject_lines(self, batch: Batch, misfits: dict[int, Misfit]) -> bytes:
        order, lines = sorted(misfits), []
        records = _records(batch.select(np.array(order)))
        for number, (row, record) in enumerate(zip(order, records, strict=True), self._rejected):
            where = {"run_id": self._run.run_id, "slot": self._run.slot, "table": self._table.name}
            line = where | {"number": number} | misfits[row]._asdict() | {"record": record}
            lines.append(orjson.dumps(line) + b"\n")
        return b"".join(lines)

    def _failure(self, batch: Batch, row: int, misfit: Misfit) -> ConnectorError:
        kind, key = batch.kinds[batch.kind[row]], batch.key[row]
        about = [repr(key)[:80] if key else kind.stream_type, kind.task and f"task {kind.task}"]
        place = f"column {misfit.column!r:.80}" if misfit.column else "the table"
        hint = "set `rejects: FILE` to put such rows aside and go on"
        if not (kind.finishing or self._run.layout.table or rows.holds_records(self._table)):
            hint = f"give the sink `tasks:` to write only their payloads, or {hint}"
        return ConnectorError(
            f"record {batch.seq[row]} ({', '.join(filter(None, about))}) does not fit {place}:"
            f" {misfit.reason.rstrip('.')}; {hint}"
        )

    def _warn(self, about: object, message: str) -> None:
        if about not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(about)
            logger.warning("%s: %s", self.describe(), message)


def _records(batch: Batch) -> list[Any]:
    members = batch.kinds[batch.kind[0]].stream_type == "member"
    return batch.rows() if members else batch.records()


def _count(number: int) -> str:
    return f"{number:,} {'row' if number == 1 else 'rows'}"
