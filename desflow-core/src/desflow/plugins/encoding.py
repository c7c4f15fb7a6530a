"""A batch as JSON lines.

This is a hot path, so no dict is made for a record: each line is joined from pieces that are made
once for each kind, or for a whole column in one call.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson

from desflow.plugins.records import FIELDS, Kind, capture, flatten

if TYPE_CHECKING:
    from desflow.plugins.batch import Batch

_RECORD_FIELD = re.compile(
    b'"(?:%b)":' % "|".join(sorted({name for names in FIELDS.values() for name in names})).encode()
)


def spread(
    batch: "Batch",
    fixed: Callable[[Kind], bytes | None],
    varied: Callable[[list[bytes]], list[bytes]],
) -> list[bytes]:
    """A piece for each record: from its kind if that holds the value, else from its own value."""
    pieces = batch.per_kind([fixed(kind) for kind in batch.kinds])
    own = batch.per_kind([kind.value is None for kind in batch.kinds], bool).nonzero()[0]
    if len(own):
        pieces[own] = np.fromiter(varied(batch.value[own].tolist()), object, len(own))
    result: list[bytes] = pieces.tolist()
    return result


def jsonl(batch: "Batch", flat: bool, stream_type: bool) -> bytes:
    if not len(batch):
        return b""
    if flat and batch.kinds[batch.kind[0]].stream_type == "member":
        return b"\n".join([*batch.values(), b""])
    frames = np.array([_frame(kind, flat, stream_type) for kind in batch.kinds], object)
    head, before_key, after_key, before_value = frames[batch.kind].T.tolist()
    # With an indent there is one key to a line, and no key can hold a line break of its own.
    keys = orjson.dumps(batch.key.tolist(), option=orjson.OPT_INDENT_2)[4:-2].split(b",\n  ")
    instances = _numbers(batch.instance)
    values = spread(batch, _nothing, _spliced if flat else _same)
    odd = [kind.stream_type in ("telemetry", "label") for kind in batch.kinds]
    for index in batch.per_kind(odd, bool).nonzero()[0].tolist():
        instances[index] = b""
        if batch.key[index] is None:  # a label, whose value holds its fields
            keys[index], values[index] = b"", _splice(batch.value[index], "label")
        elif flat:
            values[index] = _splice(batch.value[index], "telemetry")
    columns = (
        head,
        _numbers(batch.sim_ts, b',"timestamp":"'),
        batch.timestamps(),
        before_key,
        keys,
        after_key,
        instances,
        before_value,
        values,
        _numbers(batch.seq, b"}\n", b',"seq":'),
    )
    pieces = [b""] * (len(columns) * len(batch))
    for place, column in enumerate(columns):
        pieces[place :: len(columns)] = column
    return b"".join(pieces)


@lru_cache(maxsize=16384)
def _frame(kind: Kind, flat: bool, stream_type: bool) -> tuple[bytes, bytes, bytes, bytes]:
    """The text around a record's own fields, with the value too if the kind holds it."""
    head = b'"stream_type":%b,' % capture(kind.stream_type) if stream_type else b""
    head = b'{%b"sim_ts":' % head
    if kind.stream_type == "label":
        return head, b'"', b"", b""
    if flat:
        value = _splice(kind.value, "event") if kind.value else b""
    else:
        value = b',"value":' + (kind.value or b"")
    if kind.stream_type == "telemetry":
        return head, b'","path_id":', b"", value
    return head, b'","key":', b',"task":%b,"instance":' % capture(kind.task), value


def _numbers(column: Any, after: bytes = b"", before: bytes = b"") -> list[bytes]:
    """Each number as JSON between two texts. -1 stands for null."""
    text = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    if column.dtype.kind == "i":
        text = text.replace(b"-1", b"null")
    if not after:
        return text.split(b",")
    return (before + text.replace(b",", after + b"\0" + before) + after).split(b"\0")


def _nothing(kind: Kind) -> bytes:
    return b""


def _same(values: list[bytes]) -> list[bytes]:
    return values


def _spliced(values: list[bytes]) -> list[bytes]:
    if _RECORD_FIELD.search(b"".join(values)):
        return [_splice(value, "event") for value in values]
    return [
        b"," + value[1:-1] if value.startswith(b'{"') else _splice(value, "event")
        for value in values
    ]


def _splice(value: bytes, stream_type: str) -> bytes:
    """A value as further fields of a flat row."""
    if not value.startswith(b"{"):
        return b',"value":' + value
    if _RECORD_FIELD.search(value):
        value = capture(flatten(orjson.loads(value), FIELDS[stream_type]))
    return b"" if value == b"{}" else b"," + value[1:-1]
