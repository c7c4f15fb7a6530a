"""A batch as JSON lines.

This is a hot path, so no dict is made for a record: each line is joined from pieces that are made
once for each kind, or for a whole column in one call. Python joins text much faster than bytes, so
the pieces are UTF-8 bytes read as Latin-1, one character each.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from desflow.plugins.records import FIELDS, Kind, capture, flatten
lazy from desflow.plugins.batch import Batch

RAW = "latin-1"


def jsonl(batch: Batch, flat: bool, stream_type: bool) -> bytes:
    if not len(batch):
        return b""
    if flat and batch.kinds[batch.kind[0]].stream_type == "member":
        return b"\n".join([*batch.values(), b""])
    frames = np.array([_frame(kind, flat, stream_type) for kind in batch.kinds], object)
    head, before_key, after_key, values = (frame[batch.kind] for frame in frames.T)
    for name in {kind.stream_type for kind in batch.kinds if kind.value is None}:
        wanted = [kind.value is None and kind.stream_type == name for kind in batch.kinds]
        if len(own := batch.per_kind(wanted, bool).nonzero()[0]):
            made = _values(batch.value[own].tolist(), flat or name == "label", name)
            values[own] = np.fromiter(made, object, len(own))
    # With an indent there is one key to a line, and no key can hold a line break of its own.
    listed = orjson.dumps(batch.key.tolist(), option=orjson.OPT_INDENT_2).decode(RAW)
    keys, instances = listed[4:-2].split(",\n  "), _numbers(batch.instance).split(",")
    odd = [kind.stream_type in ("telemetry", "label") for kind in batch.kinds]
    for index in batch.per_kind(odd, bool).nonzero()[0].tolist():
        instances[index] = ""
        if batch.key[index] is None:  # a label, whose value holds its fields
            keys[index] = ""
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
    value = _values([kind.value], flat, kind.stream_type)[0] if kind.value else ""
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


def _values(values: list[bytes], flat: bool, stream_type: str) -> list[str]:
    """Each value as the fields that it adds to a line.

    Meanwhile each stands between the characters 1 and 0, which JSON never holds.
    """
    text = (b"\1" + b"\0\1".join(values) + b"\0").decode(RAW)
    if flat:
        fields = FIELDS[stream_type]
        if clashes := [name for field in fields if (name := f'"{field}":') in text]:
            text = "\0".join(
                "\1" + capture(flatten(orjson.loads(value[1:].encode(RAW)), fields)).decode(RAW)
                if any(map(value.__contains__, clashes))
                else value
                for value in text.split("\0")
            )
        text = text.replace("}\0", "\0").replace("\1{\0", "\0").replace("\1{", ",")
    return text.replace("\1", ',"value":').split("\0")[:-1]
