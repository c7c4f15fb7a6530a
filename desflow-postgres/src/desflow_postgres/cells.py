"""Values as cells of COPY's text format, a column at a time."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from types import EllipsisType, NoneType
from typing import Any

import numpy as np
import orjson

NULL = b"\\N"
Values = dict[str, list[Any]]
"""Columns by name, with `...` where a row lacks the field."""
Cells = list[Any]
"""Bytes for each row, or None where the row lacks the field."""

_JSON = ("json", "jsonb")
_INTEGERS = ("smallint", "integer", "bigint")
_NAIVE = re.compile(r"timestamp(\(\d\))? without time zone")
_SCALE = re.compile(r"numeric\(\d+,(-?\d+)\)")


class JsonText(str):
    """Text that a JSON column takes as it is, and not as a string."""


class JsonColumn(list[bytes]):
    """A column that is already JSON."""


def encode(values: list[Any], sql_type: str, refuse: Callable[[int, str], object]) -> Cells:
    """The cells for a column of `sql_type`. `refuse(row, reason)` hears of those that have none."""
    if isinstance(values, JsonColumn):
        return b"\n".join(values).replace(b"\\", b"\\\\").split(b"\n")
    types = set(map(type, values))
    if EllipsisType in types:
        cells = encode([None if value is ... else value for value in values], sql_type, refuse)
        return [None if value is ... else cell for value, cell in zip(values, cells, strict=True)]
    # Whole columns of numbers or of text take a few calls, which is far faster than a loop.
    if types <= {int, float, bool, NoneType} and not (float in types and sql_type in _INTEGERS):
        return orjson.dumps(values)[1:-1].replace(b"null", NULL).split(b",")
    if types <= {str, NoneType} and sql_type not in _JSON and not _NAIVE.fullmatch(sql_type):
        texts = [value or "" for value in values] if NoneType in types else values
        cells = _escape("\0".join(texts).encode()).split(b"\0")
        if len(cells) == len(values):
            if NoneType in types:
                return [NULL if v is None else cell for v, cell in zip(values, cells, strict=True)]
            return cells
    cells, to_text = [NULL] * len(values), _converter(sql_type)
    for row, value in enumerate(values):
        try:
            if value is not None:
                text = to_text(value)
                if b"\0" in text:
                    raise ValueError("PostgreSQL cannot store the character NUL")
                cells[row] = _escape(text)
        except (ValueError, OverflowError) as error:
            refuse(row, str(error))
    return cells


def first_rounded(cells: Cells, sql_type: str) -> str | None:
    """A number with more digits than `sql_type` keeps, which the server rounds without a word."""
    scale = _SCALE.fullmatch(sql_type)
    if scale or sql_type == "real":
        for cell in dict.fromkeys(cells):
            with suppress(TypeError, ValueError), np.errstate(over="ignore"):
                number = float(cell)
                kept = round(number, int(scale[1])) if scale else float(str(np.float32(number)))
                if kept != number:
                    return str(cell, "utf-8")
    return None


def _escape(text: bytes) -> bytes:
    text = text.replace(b"\\", b"\\\\").replace(b"\t", b"\\t")
    return text.replace(b"\n", b"\\n").replace(b"\r", b"\\r")


def _converter(sql_type: str) -> Callable[[Any], bytes]:
    if sql_type in _JSON:
        return _json
    if sql_type in _INTEGERS:
        return _whole
    if sql_type.endswith("[]"):
        return _array
    return _in_utc if _NAIVE.fullmatch(sql_type) else _text


def _text(value: Any) -> bytes:
    return value.encode() if isinstance(value, str) else orjson.dumps(value)


def _json(value: Any) -> bytes:
    return value.encode() if isinstance(value, JsonText) else orjson.dumps(value)


def _whole(value: Any) -> bytes:
    return b"%d" % value if isinstance(value, float) and value.is_integer() else _text(value)


def _in_utc(value: Any) -> bytes:
    """The server would drop an offset, and so move the instant."""
    moment = datetime.fromisoformat(_text(value).decode())
    return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat().encode()


def _array(value: Any) -> bytes:
    if not isinstance(value, list):
        return _text(value)
    return b"{%b}" % b",".join(map(_element, value))


def _element(value: Any) -> bytes:
    if value is None:
        return b"NULL"
    if isinstance(value, list):
        return _array(value)
    return b'"%b"' % _text(value).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
