"""Batches of records as Arrow tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress, count
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.json
from desflow import Batch, ConnectorError, flatten

from desflow_parquet import shapes
from desflow_parquet.shapes import Shape

Columns = dict[str, Shape]
"""The columns that come from records' values, in the order in which they appeared."""

_MOST_COLUMNS = 2000
_PIECE = 4096
"""The most values that are held as Python objects at a time."""


@dataclass(frozen=True)
class Frame:
    """What the files of a dataset have in common that never widens."""

    record: Sequence[str]
    zone: str | None
    partitions: Sequence[str]
    """The columns that readers make from the names of folders."""
    flat: bool
    """Whether a mapping's keys are columns, or it is the one column `value`."""

    def schema(self, columns: Columns) -> pa.Schema:
        types = {"sim_ts": pa.float64(), "timestamp": pa.timestamp("ms", self.zone)}
        types |= {"instance": pa.int64(), "seq": pa.int64()}
        fields = {name: types.get(name, pa.string()) for name in self.record}
        reserved = {*self.record, *self.partitions}
        taken = set(reserved)
        for name, shape in columns.items():
            # SQL engines ignore letter case. A name depends only on those before it, so it stays.
            wanted = f"value_{name}" if not name or name.lower() in reserved else name
            choices = chain([wanted], map(f"{wanted}_".__add__, map(str, count(2))))
            free = next(choice for choice in choices if choice.lower() not in taken)
            taken.add(free.lower())
            fields[free] = shapes.arrow_type(shape)
        return pa.schema(fields)

    def table(self, batch: Batch, columns: Columns) -> tuple[pa.Table, Columns]:
        """A batch's rows, and `columns` as they had to be widened for it."""
        # A value that a kind holds is parsed once, and then repeated by Arrow.
        used = np.bincount(batch.kind, minlength=len(batch.kinds)) > 0
        shared = used & np.array([kind.value is not None for kind in batch.kinds], bool)
        own = np.flatnonzero(~shared[batch.kind])
        texts: list[Any] = [kind.value for kind in compress(batch.kinds, shared)]
        place = (shared.cumsum() - 1)[batch.kind]
        place[own] = np.arange(len(texts), len(texts) + len(own))
        texts += batch.value[own].tolist()
        if not self.flat:
            streams = np.array([kind.stream_type for kind in batch.kinds])
            labels = np.concatenate([streams[shared], streams[batch.kind[own]]]) == "label"
            pairs = zip(texts, labels.tolist(), strict=True)
            texts = [text if label else b'{"value":%b}' % text for text, label in pairs]
        values, columns = self._parse(texts, columns)
        if shared.any() and columns:
            values = values.take(place)
        if not self.record and not columns:
            raise ConnectorError("these records have no fields, and Parquet needs a column")
        fields = [self._field(name, batch) for name in self.record]
        return pa.table(fields + values.columns, schema=self.schema(columns)), columns

    def widen(self, table: pa.Table, old: Columns, new: Columns) -> pa.Table:
        """Rows that have the columns `old`, with the columns `new`."""
        fixed = len(self.record)
        values = _widen(table.columns[fixed:], len(table), old, new)
        return pa.table(table.columns[:fixed] + values, schema=self.schema(new))

    def _field(self, name: str, batch: Batch) -> pa.Array:
        if name in ("stream_type", "task"):
            per_kind = [getattr(kind, name) for kind in batch.kinds]
            return pa.array(per_kind, pa.string()).take(batch.kind)
        if name in ("key", "path_id"):
            stream = "event" if name == "key" else "telemetry"
            others = batch.per_kind([kind.stream_type != stream for kind in batch.kinds], bool)
            return pa.array(batch.key, pa.string(), mask=others if others.any() else None)
        if name == "timestamp":
            return pa.array(batch.instants, pa.timestamp("ms", self.zone))
        if name == "sim_ts":
            return pa.array(batch.sim_ts)
        numbers = getattr(batch, name)
        return pa.array(numbers, mask=numbers == -1)

    def _parse(self, texts: list[bytes], columns: Columns) -> tuple[pa.Table, Columns]:
        if (table := self._parse_known(texts, columns)) is not None:
            return table, columns
        pieces = []
        for start in range(0, len(texts), _PIECE):
            piece = texts[start : start + _PIECE]
            if (table := self._parse_known(piece, columns)) is not None:
                pieces.append((table.columns, len(piece), columns))
            else:
                arrays, columns = self._parse_any(piece, columns)
                pieces.append((arrays, len(piece), columns))
        tables = [pa.table(_widen(*piece, columns), list(columns)) for piece in pieces]
        return pa.concat_tables(tables), columns

    def _parse_known(self, texts: list[bytes], columns: Columns) -> pa.Table | None:
        """Arrow's parser is fast and frees the GIL. None if the values may not fit `columns`."""
        keys = {f"value_{name}": name for name in self.record}
        types = {keys.get(n, n): shapes.arrow_type(s, pa.null()) for n, s in columns.items()}
        if not min(texts).startswith(b"{"):  # any other JSON value sorts before a mapping
            texts = [t if t.startswith(b"{") else b'{"value":%b}' % t for t in texts]
        text = b"\n".join(texts)
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(text),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="error"),
            )
        except pa.ArrowInvalid:
            return None
        arrays = [column.chunk(0) for column in table.columns]
        if any(map(_may_round, arrays, columns.values(), strict=True)):
            return None
        stored = map(shapes.arrow_type, columns.values())
        return pa.table([a.cast(t) for a, t in zip(arrays, stored, strict=True)], list(columns))

    def _parse_any(self, texts: list[bytes], columns: Columns) -> tuple[list[pa.Array], Columns]:
        taken = set(self.record)
        rows = [flatten(orjson.loads(text), taken) for text in texts]
        names = columns | dict.fromkeys(chain.from_iterable(rows))
        if len(names) > _MOST_COLUMNS:
            raise ConnectorError(
                f"the payloads have more than {_MOST_COLUMNS} different fields, such as"
                f" {list(names)[-1]!r:.80}; put keys that are data in a nested mapping"
            )
        cells = {name: [row.get(name) for row in rows] for name in names}
        columns = shapes.join_fields(columns, {name: shapes.infer(cells[name]) for name in names})
        return [shapes.to_array(cells[name], shape) for name, shape in columns.items()], columns


def _widen(arrays: list[pa.Array], size: int, old: Columns, new: Columns) -> list[pa.Array]:
    held = dict(zip(old, arrays, strict=True))
    return [
        shapes.widen(held[name], old[name], shape)
        if name in old
        else pa.nulls(size, shapes.arrow_type(shape))
        for name, shape in new.items()
    ]


def _may_round(array: pa.Array, shape: Shape) -> bool:
    """Whether a number is too large to be sure that it is, or could become, an exact float."""
    if isinstance(shape, list):
        return _may_round(array.values, shape[0])
    if isinstance(shape, dict):
        return any(_may_round(array.field(name), inner) for name, inner in shape.items())
    if shape not in (shapes.INT, shapes.FLOAT) or not len(array):
        return False
    dtype = np.int64 if shape == shapes.INT else np.float64
    numbers = np.frombuffer(array.buffers()[1], dtype, len(array))
    return bool(numbers.max() >= shapes.EXACT or numbers.min() <= -shapes.EXACT)
