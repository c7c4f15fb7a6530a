"""Names and column definitions as users write them, checked before they go near SQL."""

import re
from collections.abc import Iterable

from psycopg import sql

Name = tuple[str, ...]
"""A table, after its schema if it has one."""

_PART = r'"(?:[^"]|"")+"|[^."]+'
_SYSTEM_COLUMNS = frozenset({"cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"})
_QUOTED = re.compile(r"""'[^'\\\0]*'|"[^"\0]*\"""")
_NOT_IN_DEFINITION = re.compile(r"""[;'"$\\\0]|--|/\*""")


def check_name(name: str) -> str:
    if not name or "\0" in name:
        raise ValueError(f"{name!r:.80} cannot be a name in PostgreSQL")
    if len(name.encode()) > 63:  # the server would cut it, and two names could then be one
        raise ValueError(f"the name {name!r:.80} is longer than PostgreSQL's limit of 63 bytes")
    return name


def check_column(name: str) -> str:
    if name in _SYSTEM_COLUMNS:
        raise ValueError(f"PostgreSQL keeps the column name {name!r} for itself")
    return check_name(name)


def split_table(text: str) -> Name:
    """`orders`, `shop.orders`, or with double quotes around a part that holds a dot."""
    found = re.fullmatch(rf"(?:({_PART})\.)?({_PART})", text)
    if not found:
        raise ValueError(f"expected a table such as orders or shop.orders, got {text!r:.80}")
    parts = filter(None, found.groups())
    return tuple(check_name(p[1:-1].replace('""', '"') if p[0] == '"' else p) for p in parts)


def check_table(text: str) -> str:
    split_table(text)
    return text


def check_definition(text: str) -> str:
    """An SQL type with any constraints, which cannot reach outside its own column."""
    bare, depth = _QUOTED.sub(" ", text), 0
    for mark in re.findall(r"[][(),]", bare):
        depth += (mark in "([") - (mark in ")]")
        if depth < 0 or (mark == "," and not depth):
            depth = -1
            break
    if depth or not text.strip() or _NOT_IN_DEFINITION.search(bare):
        raise ValueError(f"expected one SQL type such as numeric(10, 2), got {text!r:.80}")
    return text


def quote(*parts: str) -> str:
    return sql.Identifier(*parts).as_string()


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def literal(text: str) -> str:
    return sql.Literal(text).as_string()
