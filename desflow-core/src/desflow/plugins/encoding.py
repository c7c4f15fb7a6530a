"""A batch as JSON lines.

This is a hot path, so no dict is made for a record: each line is joined from pieces that are made
once for each kind, or for a whole column in one call. Python joins text much faster than bytes, so
the pieces are UTF-8 bytes read as Latin-1, one character each.
"""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from desflow.plugins.records import FIELDS, Kind, capture, flatten
lazy from desflow.plugins.batch import Batch

RAW = "latin-1"
_RECORD_FIELD = re.compile(f'"(?:{"|".join(sorted(set().union(*FIELDS.values())))})":')


def jsonl(batch: Batch, flat: bool, stream_type: bool) -> bytes:
    if not len(batch):
        return b""
    if flat and batch.kinds[batch.kind[0]].stream_type == "member":
        return b"\n".join([*batch.values(), b""])
    frames = np.array([_frame(kind, flat, stream_type) for kind in batch.kinds], object)
    head, before_key, after_key, values = (frame[batch.kind] for frame in frames.T)
    own = batch.per_kind([kind.value is None for kind in batch.kinds], bool).nonzero()[0]
    if len(own):
        values[own] = np.fromiter(_values(batch.value[own].tolist(), flat), object, len(own))
    # With an indent there is one key to a line, and no key can hold a line break of its own.
    listed = orjson.dumps(batch.key.tolist(), option=orjson.OPT_INDENT_2).decode(RAW)
    keys, instances = listed[4:-2].split(",\n  "), _numbers(batch.instance).split(",")
    odd = [kind.stream_type in ("telemetry", "label") for kind in batch.kinds]
    for index in batch.per_kind(odd, bool).nonzero()[0].tolist():
        instances[index] = ""
        if batch.key[index] is None:  # a label, whose value holds its fields
            keys[index], values[index] = "", _splice(batch.value[index].decode(RAW), "label")
        elif flat:
            values[index] = _splice(batch.value[index].decode(RAW), "telemetry")
    columns = (
        head.tolist(),
        _wrapped(_numbers(batch.sim_ts), "", ',"timestamp":"'),
        batch.timestamps(),
        before_key.tolist(),
        keys,
        after_key.tolist(),
        instances,
        values.tolist(),
        _wrapped(_numbers(batch.seq), ',"seq":', "}\n"),
    )
    pieces = [""] * (len(columns) * len(batch))
    for place, column in enumerate(columns):
        pieces[place :: len(columns)] = column
    return "".join(pieces).encode(RAW)


@lru_cache(maxsize=16384)
def _frame(kind: Kind, flat: bool, stream_type: bool) -> tuple[str, str, str, str]:
    """The text around a record's own fields, and the value if the kind holds it."""
    head = f'{{"stream_type":"{kind.stream_type}","sim_ts":' if stream_type else '{"sim_ts":'
    value = _values([kind.value], flat)[0] if kind.value else ""
    if kind.stream_type == "label":
        return head, '"', "", value
    if kind.stream_type == "telemetry":
        return head, '","path_id":', "", value
    return head, '","key":', f',"task":{capture(kind.task).decode(RAW)},"instance":', value


def _numbers(column: Any) -> str:
    """The numbers as JSON, with commas between them. -1 stands for null."""
    listed = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)
    text = listed.decode()[1:-1]
    return text.replace("-1", "null") if column.dtype.kind == "i" and "-" in text else text


def _wrapped(numbers: str, before: str, after: str) -> list[str]:
    return (before + numbers.replace(",", f"{after}\0{before}") + after).split("\0")


def _values(values: list[bytes], flat: bool) -> list[str]:
    """Each value as the fields that it adds to a line. JSON never holds a NUL of its own."""
    if not flat:
        return (b',"value":' + b'\0,"value":'.join(values)).decode(RAW).split("\0")
    text = b"\0".join([b"}", *values, b'{"']).decode(RAW)
    opened = text.replace('}\0{"', '\0,"')
    if len(text) - len(opened) == len(values) + 1 and not _RECORD_FIELD.search(text):
        return opened.split("\0")[1:-1]
    return [_splice(value, "event") for value in text.split("\0")[1:-1]]


def _splice(value: str, stream_type: str) -> str:
    """A value as further fields of a flat row."""
    if not value.startswith("{"):
        return ',"value":' + value
    if _RECORD_FIELD.search(value):
        fields = flatten(orjson.loads(value.encode(RAW)), FIELDS[stream_type])
        value = capture(fields).decode(RAW)
    return "" if value == "{}" else "," + value[1:-1]
