"""Numbers and durations as spreadsheets and people write them in a table."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from desflow.plugins.units import to_seconds

_WHOLE = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,18})")
_NUMERIC = re.compile(r"[-+−]?[0-9.,][0-9.,'\u2019 \xa0\u202f]*+(?:[eE][-+]?[0-9]++)?")
_SPACING = "'\u2019 \xa0\u202f"
_NUMBERS = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?[0-9])"
        rf"(?:0|[1-9][0-9]{{0,2}}(?:([{group}{_SPACING}])[0-9]{{3}})(?:\1[0-9]{{3}})*|[1-9][0-9]*+)?"
        rf"(?:[{mark}][0-9]{{{least},}})?(?:[eE][-+]?[0-9]+)?"
    )
    for mark, group, least in ((".", ",", 0), (",", ".", 1))
}
_PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(group + _SPACING))
    for mark, group in (".,", ",.")
}
_CLOCK = re.compile(
    r"(?:([0-9]{1,9}) days?,? )?([0-9]{1,9}):([0-5][0-9])(?::([0-5][0-9]))?([.,][0-9]+)?"
)
_DOUBTFUL = re.compile(r"(?<![0-9])[1-9][0-9]{0,2},[0-9]{3}(?![0-9])")
_FORMATTED = re.compile(r"[-(]?[$€£¥₹]? ?-?\d[\d.,\s\uff0e]*+[$€£¥₹%]?[-)]?")


def is_formatted(cell: Any) -> bool:
    """Whether a cell is text, but may be a number in a format such as $12, 5% or (12)."""
    return type(cell) is str and bool(_FORMATTED.fullmatch(cell)) and not _NUMERIC.fullmatch(cell)


def cell_seconds(cell: Any, unit: float = 1) -> float:
    """Seconds from a cell such as 832, 0:13:52 or 13 min. A bare number counts `unit` seconds."""
    if cell is None or cell == "":
        raise ValueError("the cell is empty")
    if isinstance(cell, str):
        cell = " ".join(cell.split())
        if clock := _CLOCK.fullmatch(cell):
            return _clock_seconds(clock, unit)
        if not _DOUBTFUL.search(cell):
            cell = re.sub(r"(?<=[0-9]),(?=[0-9])", ".", cell)
    try:
        seconds = to_seconds(cell)
    except ValueError:
        raise ValueError(
            f"expected a number or a duration such as 0:13:52 or 13 min, got {cell!r:.80}"
        ) from None
    bare = _NUMERIC.fullmatch(cell) if isinstance(cell, str) else not hasattr(cell, "total_seconds")
    return to_seconds(seconds * unit) if bare else seconds


def _clock_seconds(clock: re.Match[str], unit: float) -> float:
    days, first, second, third, fraction = clock.groups()
    extra = int(days or 0) * 86400 + float((fraction or "0").replace(",", "."))
    if third:
        return int(first) * 3600 + int(second) * 60 + int(third) + extra
    if fraction or unit == 60:
        return int(first) * 60 + int(second) + extra
    if unit == 3600:
        return int(first) * 3600 + int(second) * 60 + extra
    raise ValueError(
        f"{clock[0]} may start with hours or with minutes; write it as h:mm:ss,"
        " or set the unit to h or min"
    )


class Cells:
    """Reads the cells of one file: an integer, else a float, else text.

    1,249 and 1.249 each have two readings. The other numbers of the column settle which is meant,
    or else those of the file.
    """

    def __init__(
        self, decimal: str | None, usual: str | None, sample: Callable[[], Iterable[list[str]]]
    ) -> None:
        """`usual` is the decimal mark that the kind of file suggests, if it suggests one."""
        self._marks = decimal or ".,"
        self._usual, self._sample, self._sampled = usual, sample, False
        self._seen: dict[int, set[str]] = defaultdict(set)
        self._chosen: dict[int, str | None] = {}

    def read(self, text: str, column: int) -> int | float | str:
        if not _NUMERIC.fullmatch(text):
            return text
        if _WHOLE.fullmatch(text):
            return _number(text, text)
        marks = self._readings(text)
        if not marks:  # such as 007, which is a code
            return text
        mark = marks[0]
        if len(self._marks) > 1 and ("." in text or "," in text):
            if len(marks) > 1:
                mark = self._settle(text, column)
            elif text.count(".") > 1 and "," not in text:  # an address, unless commas are decimal
                if self._mark_of(column) != ",":
                    return text
            else:
                self._seen[column].add(mark)
                if self._chosen.get(column, mark) not in (mark, None):
                    raise _doubt(f"{text} and earlier numbers have different decimal marks")
        return _number(text.translate(_PLAIN[mark]), text)

    def _readings(self, text: str) -> list[str]:
        return [mark for mark in self._marks if _NUMBERS[mark].fullmatch(text)]

    def _settle(self, text: str, column: int) -> str:
        if column not in self._chosen:
            mark = self._mark_of(column)
            ordinary = "." in text and not any("," in marks for marks in self._seen.values())
            self._chosen[column] = mark or (self._usual if ordinary else None)
        if (mark := self._chosen[column]) is None:
            readings = (text.translate(_PLAIN[each]) for each in ".,")
            raise _doubt(f"{text} may mean {' or '.join(readings)}")
        return mark

    def _mark_of(self, column: int) -> str | None:
        if not self._sampled and not self._seen[column]:
            self._sampled = True
            for row in self._sample():
                for place, text in enumerate(row):
                    marks = self._readings(text) if _NUMERIC.fullmatch(text) else []
                    if len(marks) == 1 and ("," in text or text.count(".") == 1):
                        self._seen[place].add(marks[0])
        # Where points are usual, a list such as "1,2" elsewhere is too little to go on.
        others = set().union(*self._seen.values())
        marks_seen = self._seen[column] or (others if self._usual is None else others - {","})
        return next(iter(marks_seen)) if len(marks_seen) == 1 else None


def _doubt(what: str) -> ValueError:
    return ValueError(
        f'{what}; say which mark is the decimal one with decimal: "." or decimal: ","'
    )


def _number(plain: str, text: str) -> int | float | str:
    """`text` if no record could hold the number, as with a long serial number."""
    if plain.lstrip("+-").isdigit():
        return int(plain) if len(plain) < 21 and abs(int(plain)) < 2**63 else text
    return number if math.isfinite(number := float(plain)) else text
