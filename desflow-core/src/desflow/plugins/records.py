"""What records are made of: their kinds, their captured values, and the columns of a flat row."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import orjson

EVENT_FIELDS = ("stream_type", "sim_ts", "timestamp", "key", "task", "instance", "seq")
FIELDS = {
    "event": EVENT_FIELDS,
    "telemetry": ("stream_type", "sim_ts", "timestamp", "path_id", "seq"),
    "label": ("stream_type", "sim_ts", "timestamp", "seq"),
    "member": (),
}
"""The record fields of a flat row, by stream type."""

_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE


class Kind(NamedTuple):
    """What many records have in common."""

    stream_type: str
    task: str | None = None
    value: bytes | None = None
    """The value as JSON, if all records of this kind have the same."""
    finishing: bool = False
    """Whether the value is a payload, not a status."""
    numbered: bool = True
    """False for readings that depend on the wall clock or on when the run was stopped."""


@dataclass(frozen=True)
class Layout:
    """The columns of the flat rows that one sink will get, as far as the model tells."""

    record: tuple[str, ...] = EVENT_FIELDS
    """The record fields that each row has. There are none for the members of a population."""
    payload: Mapping[str, type | None] = field(default_factory=dict)
    """The other columns, each with bool, int, float, str, list or dict, or None if unknown."""
    table: bool = False
    """Whether the user asked for an ordinary typed table, with `tasks:` or `population:`."""


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return list(value)
    raise TypeError


def capture(value: Any) -> bytes:
    """A value as JSON, out of reach of later changes to it."""
    # orjson's result keeps a 4 KiB buffer, and the slice makes a copy that fits.
    return orjson.dumps(value, _as_json, _OPTIONS)[:-1]


def is_routing(name: str) -> bool:
    return len(name) > 4 and name.startswith("__") and name.endswith("__")


def flatten(value: Any, taken: Collection[str]) -> dict[str, Any]:
    """A value's columns in a flat row. One that clashes with a record field is `value_<name>`."""
    if not isinstance(value, dict):
        return {"value": value}
    if value.keys().isdisjoint(taken):
        return value

    def column(name: str) -> str:
        if name in taken:
            while name in taken or name in value:
                name = f"value_{name}"
        return name

    return {column(name): item for name, item in value.items()}
