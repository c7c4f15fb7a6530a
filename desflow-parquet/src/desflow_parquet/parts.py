"""One file of a dataset: what its footer says of it, and how it is written."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from desflow_parquet.tables import Columns, Frame

_KEY = b"desflow"


@dataclass(frozen=True, slots=True)
class Note:
    """What desflow keeps in a footer. The dataset has no other state."""

    run_id: str
    slot: str
    frame: Frame
    columns: Columns
    position: int | None = None
    """Set in the file that is published last of a group, which makes the whole group count."""
    through: int = 0
    """With a position, the highest file number of the group."""

    @classmethod
    def read(cls, source: pa.NativeFile) -> Note | None:
        """None for a file that desflow did not write."""
        if (text := (pq.read_metadata(source).metadata or {}).get(_KEY)) is None:
            return None
        fields = orjson.loads(text)
        return cls(**fields | {"frame": Frame(**fields["frame"])})


class Draft:
    """A file that readers do not see yet: pyarrow skips a leading dot, and a glob the suffix."""

    def __init__(self, name: str, note: Note, scratch: Path, compression: str) -> None:
        self.name, self.note, self._compression = name, note, compression
        self.path = scratch / f".{name.rpartition('/')[2]}.tmp"
        self._writer: Any = None
        self._start()

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table)

    def copy(self, source: pa.NativeFile, columns: Columns) -> None:
        """Add the rows of a file that has narrower columns."""
        file, frame = pq.ParquetFile(source, pre_buffer=False), self.note.frame
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, use_threads=False)
            self.write(frame.widen(table, columns, self.note.columns))

    def widen(self, columns: Columns) -> None:
        """Start again with wider columns, keeping the rows. A finished draft stays finished."""
        if columns == self.note.columns:
            return
        old, finished = self.note.columns, self._writer is None
        self.finish()
        narrow = self.path.replace(self.path.with_suffix(".old"))
        self.note = replace(self.note, columns=columns)
        try:
            self._start()
            with pa.OSFile(str(narrow)) as source:
                self.copy(source, old)
        finally:
            narrow.unlink()
        if finished:
            self.finish()

    def finish(self) -> None:
        if (writer := self._writer) is not None:
            self._writer = None
            writer.add_key_value_metadata({_KEY: orjson.dumps(self.note)})
            writer.close()

    def _start(self) -> None:
        schema = self.note.frame.schema(self.note.columns)
        # Columns that count upwards take almost no room as differences.
        rising = {"seq", "timestamp", "instance"}.intersection(self.note.frame.record)
        unique = rising | {"sim_ts", "key"}.intersection(self.note.frame.record)
        self._writer = pq.ParquetWriter(
            str(self.path),
            schema,
            compression=self._compression,
            use_dictionary=[name for name in schema.names if name not in unique],
            column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED"),
            dictionary_pagesize_limit=1 << 18,
            write_batch_size=8192,
        )
