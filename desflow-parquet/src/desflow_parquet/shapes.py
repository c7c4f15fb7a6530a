"""Shapes: the narrowest column type that holds some JSON values without changing any.

A shape is itself JSON, so that each file can carry its own: the name of a scalar, `[shape]` for a
list, or `{name: shape}` for a mapping. Shapes only widen, and text holds anything.
"""

from collections.abc import Iterable
from functools import reduce
from itertools import chain
from typing import Any

import orjson
import pyarrow as pa

Shape = Any
NULL, BOOL, INT, LONG, FLOAT, TEXT = "null", "bool", "int", "long", "float", "text"
"""LONG is an integer that a float would round."""

EXACT = 2**53
_MOST_KEYS = 200
"""A mapping with more keys than this is keyed by data, and would add columns without end."""
_MOST_DEPTH = 16
_SCALARS = {bool: BOOL, int: INT, float: FLOAT, str: TEXT}
_TYPES = {BOOL: pa.bool_(), INT: pa.int64(), LONG: pa.int64(), FLOAT: pa.float64()}


def declared(kind: type | None) -> Shape:
    """The shape to start from for a column of the model."""
    return next((shape for each, shape in _SCALARS.items() if each is kind), NULL)


def infer(values: Iterable[Any], depth: int = 0) -> Shape:
    values = list(values)
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list} and depth < _MOST_DEPTH:
        return [infer(chain.from_iterable(filter(None, values)), depth + 1)]
    if kinds == {dict} and depth < _MOST_DEPTH:
        filled = list(filter(None, values))
        names = dict.fromkeys(chain.from_iterable(filled))
        if not _can_be_fields(names):
            return TEXT
        return {name: infer((each.get(name) for each in filled), depth + 1) for name in names}
    shapes = [_SCALARS.get(kind, TEXT) for kind in kinds]
    if int in kinds:
        whole = [value for value in values if type(value) is int]
        if max(max(whole), -min(whole)) > EXACT:
            shapes.append(LONG if max(whole) < 2**63 else TEXT)
    return reduce(join, shapes, NULL)


def join(old: Shape, new: Shape) -> Shape:
    if old == new or new == NULL:
        return old
    if old == NULL:
        return new
    if isinstance(old, list) and isinstance(new, list):
        return [join(old[0], new[0])]
    if isinstance(old, dict) and isinstance(new, dict):
        return join_fields(old, new) if _can_be_fields(old | new) else TEXT
    if INT in (old, new) and (other := new if old == INT else old) in (LONG, FLOAT):
        return other
    return TEXT


def join_fields(old: dict[str, Shape], new: dict[str, Shape]) -> dict[str, Shape]:
    return old | {name: join(old.get(name, NULL), shape) for name, shape in new.items()}


def arrow_type(shape: Shape, unknown: pa.DataType | None = None) -> pa.DataType:
    """Parquet has no empty struct, and some readers have no null type, so those two are text."""
    if isinstance(shape, list):
        return pa.list_(pa.field("element", arrow_type(shape[0], unknown)))
    if shape in (NULL, {}):
        return pa.string() if unknown is None else unknown
    if isinstance(shape, dict):
        return pa.struct({name: arrow_type(each, unknown) for name, each in shape.items()})
    return _TYPES.get(shape, pa.string())


def to_array(values: list[Any], shape: Shape) -> pa.Array:
    return pa.array(_stored(values, shape), arrow_type(shape))


def widen(column: pa.Array, old: Shape, new: Shape) -> pa.Array:
    """A column of one shape as a column of a wider one."""
    if old == NULL:
        return pa.nulls(len(column), arrow_type(new))
    if old == new or (old == INT and new in (LONG, FLOAT, TEXT)):
        return column.cast(arrow_type(new))
    return to_array([_restored(value, old) for value in column.to_pylist()], new)


def _can_be_fields(names: dict[str, Any]) -> bool:
    # SQL engines take names that differ only in letter case for the same name.
    return "" not in names and len({name.lower() for name in names}) == len(names) <= _MOST_KEYS


def _stored(values: list[Any], shape: Shape) -> list[Any]:
    if shape in (TEXT, {}):
        return [each if each is None or type(each) is str else _text(each) for each in values]
    if isinstance(shape, list):
        return [each and _stored(each, shape[0]) for each in values]
    if isinstance(shape, dict):
        fields = [
            _stored([each.get(name) if each else None for each in values], inner)
            for name, inner in shape.items()
        ]
        rows = zip(values, zip(*fields, strict=True), strict=True)
        return [None if each is None else dict(zip(shape, row, strict=True)) for each, row in rows]
    return values


def _restored(value: Any, shape: Shape) -> Any:
    if value is None or isinstance(shape, str):
        return value
    if isinstance(shape, list):
        return [_restored(item, shape[0]) for item in value]
    return {name: _restored(value[name], inner) for name, inner in shape.items()}


def _text(value: Any) -> str:
    # 15 gives the same text whether or not its column held floats for a while.
    if type(value) is float and value.is_integer() and abs(value) <= EXACT:
        value = int(value)
    return orjson.dumps(value).decode()
