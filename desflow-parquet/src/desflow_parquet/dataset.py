"""The files of one dataset, and the order of steps that makes a crash at any moment safe.

Rows gather in memory, go to drafts a row group at a time, and are published in groups of files.
The last file of a group holds the position, so the files of a group that a crash cut short are
known by their numbers. They are removed, and their rows come again.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import reduce
from hashlib import sha256

import numpy as np
import pyarrow as pa
from desflow import Batch, ConnectorError, RunInfo

from desflow_parquet.parts import Draft, Note
from desflow_parquet.shapes import join_fields
from desflow_parquet.store import Folder
from desflow_parquet.tables import Columns, Frame

logger = logging.getLogger("desflow")

ROW_GROUP_BYTES = 8_000_000
_ROW_BYTES = 80
_MOST_OPEN = 8
_MOST_BATCHES = 64


class Dataset:
    def __init__(
        self,
        folder: Folder,
        stem: str,
        run: RunInfo,
        frame: Frame,
        columns: Columns,
        compression: str,
    ) -> None:
        self.position = 0
        """As of the last `add`, whether or not that is published yet."""
        self.weight = 0
        """Roughly the bytes of the rows in memory."""
        self._folder, self._stem, self._run, self._compression = folder, stem, run, compression
        self._note = Note(run.run_id, run.slot, frame, columns)
        self._tag = sha256(f"{run.run_id}/{run.slot}".encode()).hexdigest()[:8]
        self._prefix = "" if run.copy is None else f"copy={run.copy}/"
        self._number = 0
        self._files: dict[str, Note] = {}
        self._doomed: list[str] = []
        self._batches: list[Batch] = []
        self._open: dict[str, Draft] = {}
        """By partition, the one written longest ago first."""
        self._finished: list[Draft] = []
        self._failed = False

    def survey(self, *, append: bool) -> None:
        """Find this run's position, and decide what to keep. It changes no file."""
        self._folder.check()
        for name, number, note in self._parts():
            ours = (note.run_id, note.slot) == (self._run.run_id, self._run.slot)
            if not ours and not append:
                self._replace(name, "the output of another run", ", or set mode: append")
                continue
            self._check_frame(note.frame)
            self._files[name] = note
            self._number = max(self._number, number)
        own = {name: note for name, note in self._files.items() if self._tag in name}
        last = max(own.values(), key=lambda note: note.through, default=self._note)
        self.position = last.position or 0
        for name in own:
            if int(name.split("_")[-2]) > last.through:
                self._doomed.append(name)
                del self._files[name]
        stored = [note.columns for note in self._files.values()]
        # A column's name can depend on those before it, so the longest list sets the order.
        stored.sort(key=len, reverse=True)
        self._note = replace(self._note, columns=reduce(join_fields, [*stored, self._note.columns]))

    def clear(self) -> None:
        """Remove the files that `survey` gave up."""
        while self._doomed:
            self._folder.remove(self._doomed[-1])
            self._doomed.pop()

    def add(self, batch: Batch, position: int) -> None:
        self.position = position
        if len(batch):
            shared = batch.per_kind([len(kind.value or b"") for kind in batch.kinds], np.int64)
            own = sum(map(len, batch.value[shared == 0].tolist()))
            self.weight += int(shared.sum()) + own + _ROW_BYTES * len(batch)
            self._batches.append(batch)
            if len(self._batches) > _MOST_BATCHES:
                self._batches = [Batch.join(self._batches)]

    def spill(self) -> None:
        """Move the rows in memory to drafts."""
        if not self._batches:
            return
        with self._drafting():
            batch, pieces = Batch.join(self._batches), max(1, self.weight // ROW_GROUP_BYTES)
            self._batches, self.weight = [], 0
            size = -(-len(batch) // pieces)
            for start in range(0, len(batch), size):
                piece = batch.select(slice(start, start + size))
                table, columns = self._note.frame.table(piece, self._note.columns)
                self._note = replace(self._note, columns=columns)
                for partition, rows in self._split(piece, table):
                    self._draft(partition).write(rows)

    def publish(self, *, even_empty: bool = False) -> None:
        """Make every row so far visible. After an error of the store, call it again."""
        if self._failed:
            return
        self.spill()
        with self._drafting():
            schema = self._note.frame.schema(self._note.columns)
            if even_empty and schema.names and not (self._files or self._open or self._finished):
                self._draft(self._partition(np.datetime64(self._run.start.replace(tzinfo=None))))
            if drafts := list(self._open.values()):
                last = drafts[-1]
                last.note = replace(last.note, position=self.position, through=self._number)
            self._finished += drafts
            self._open = {}
            for draft in self._finished:
                draft.finish()
                draft.widen(self._note.columns)
        self._widen_files()
        while self._finished:
            draft = self._finished[0]
            self._folder.publish(draft.path, draft.name)
            self._files[draft.name] = self._finished.pop(0).note

    def _parts(self) -> Iterator[tuple[str, int, Note]]:
        """The files that desflow wrote here, but not those of other copies."""
        part = rf"{re.escape(self._stem)}_(\d{{8,}})_[0-9a-f]{{8}}\.parquet"
        strangers = []
        for name in self._folder.names():
            base = name.rpartition("/")[2]
            if name.startswith("copy=") and not self._run.answers_for(name.partition("/")[0]):
                continue
            if re.fullmatch(rf"\.{part}\.(tmp|old)", base):
                if self._tag in base or (self._run.overwrite and not self._prefix):
                    self._doomed.append(name)
            elif found := re.fullmatch(part, base):
                try:
                    with self._folder.read(name) as source:
                        note = Note.read(source)
                except FileNotFoundError:
                    continue
                except ValueError, TypeError, KeyError:
                    self._replace(name, "a damaged file", ", or move that file away")
                    continue
                if note:
                    yield name, int(found[1]), note
            elif base.endswith(".parquet") and self._stem == "part":
                strangers.append(name)
        if strangers:
            logger.warning(
                "%s also holds %s, which desflow leaves alone; readers will mix it with this run",
                self._folder.root,
                strangers[0],
            )

    def _replace(self, name: str, what: str, otherwise: str) -> None:
        if not self._run.overwrite:
            raise ConnectorError(
                f"{self._folder.root} holds {what} ({name}); replace it with --overwrite,"
                f" choose another path{otherwise}"
            )
        self._doomed.append(name)

    def _check_frame(self, stored: Frame) -> None:
        aspects = {"record": "record fields", "zone": "time zone", "partitions": "partitions"}
        for field, aspect in aspects.items():
            theirs, ours = getattr(stored, field), getattr(self._note.frame, field)
            if theirs != ours:
                raise ConnectorError(
                    f"cannot add to {self._folder.root}: its files have the {aspect}"
                    f" {theirs or 'none'}, and this run has {ours or 'none'}; choose another path"
                )

    def _split(self, batch: Batch, table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
        """The rows of each partition, in their order."""
        partitions = self._note.frame.partitions
        if "date" not in partitions:
            yield self._prefix, table
            return
        periods = batch.local_times().astype("M8[h]" if "hour" in partitions else "M8[D]")
        if (periods[1:] < periods[:-1]).any():
            order = periods.argsort(kind="stable")
            periods, table = periods[order], table.take(order)
        starts = [0, *(np.flatnonzero(periods[1:] != periods[:-1]) + 1).tolist()]
        for start, end in zip(starts, [*starts[1:], len(table)], strict=True):
            yield self._partition(periods[start]), table.slice(start, end - start)

    def _partition(self, moment: np.datetime64) -> str:
        date, _, time = str(moment).partition("T")
        values = {"copy": self._run.copy, "date": date, "hour": time[:2]}
        return "".join(f"{name}={values[name]}/" for name in self._note.frame.partitions)

    def _draft(self, partition: str) -> Draft:
        draft = self._open.pop(partition, None)
        if draft is None:
            self._number += 1
            name = f"{partition}{self._stem}_{self._number:08}_{self._tag}.parquet"
            draft = Draft(name, self._note, self._folder.scratch(), self._compression)
        self._open[partition] = draft
        if len(self._open) > _MOST_OPEN:
            self._finished.append(self._open.pop(next(iter(self._open))))
            self._finished[-1].finish()
        draft.widen(self._note.columns)
        return draft

    @contextmanager
    def _drafting(self) -> Iterator[None]:
        """After an error, such as a full disk, drafts may lack rows and must never be published."""
        try:
            yield
        except BaseException:
            self._failed = True
            for draft in (*self._open.values(), *self._finished):
                with suppress(OSError):
                    draft.finish()
                draft.path.unlink(missing_ok=True)
            raise

    def _widen_files(self) -> None:
        """Readers take the first file's schema, so going by name keeps every value readable."""
        columns, schema = self._note.columns, self._note.frame.schema
        for name, note in sorted(self._files.items()):
            if note.columns == columns or schema(note.columns) == schema(columns):
                continue
            try:
                source = self._folder.read(name)
            except FileNotFoundError:  # old partitions may be deleted while a run goes on
                del self._files[name]
                continue
            with source:
                wider = replace(note, columns=columns)
                draft = Draft(name, wider, self._folder.scratch(), self._compression)
                try:
                    draft.copy(source, note.columns)
                    draft.finish()
                    source.close()
                    self._folder.publish(draft.path, name)
                finally:
                    draft.path.unlink(missing_ok=True)
            self._files[name] = wider
