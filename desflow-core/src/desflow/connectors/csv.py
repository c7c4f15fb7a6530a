"""The CSV reader: it finds the table in a file as a spreadsheet saves it, and streams its rows."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

from desflow.connectors.cells import Cells, is_formatted
from desflow.plugins import Reader, hookimpl
from desflow.plugins.columns import loosely, match_columns

logger = logging.getLogger("desflow")

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells up to the last that is filled."""

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 100
_SAMPLE_ROWS = 10_000
_LONGEST_LINE = 1_000_000
_UNDECODED = re.compile("[\udc80-\udcff\0]")
_SUMMARY = re.compile(
    r"(?:(?:.* )?(?:sub-?)?totals?|totals? .*|sum|summe|gesamt|totale|totaal|average|mean)"
    r"(?: ?\(.*\))? ?:?",
    re.IGNORECASE,
)


@hookimpl
def desflow_readers() -> dict[str, Reader]:
    return {"csv": read_csv}


def read_csv(
    path: Path,
    columns: Sequence[str],
    *,
    others: bool = True,
    decimal: str | None = None,
    encoding: str | None = None,
    totals: str | None = None,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with its line. With `others` false, only `columns` are read.

    `totals` is "skip" or "keep", for rows labelled Total or the like. By default those that end
    the file are left out with a warning, and any other is refused.
    """
    file = _File(path, encoding or "utf-8")
    delimiter, (first, header) = _find_header(file, columns)
    try:
        names = _distinct(match_columns(header, columns), columns)
    except ValueError as error:
        raise file.error(first, str(error)) from None

    def sample() -> Iterator[list[str]]:
        return (
            cells for _, cells in islice(file.rows(delimiter, first, strict=False), _SAMPLE_ROWS)
        )

    reader = Cells(decimal, None if delimiter == ";" else ".", sample)
    read = [(place, name) for place, name in enumerate(names) if others or name in columns]
    noted: set[int] = set()
    rows = _data(file, islice(file.rows(delimiter, first), 1, None), header, delimiter)
    for line, cells in rows if totals == "keep" else _without_totals(file, rows, totals == "skip"):
        row = {}
        for place, name in read:
            if header[place] or cells[place]:
                try:
                    row[name] = reader.read(cells[place], place)
                except ValueError as error:
                    raise file.error(line, f"column '{name:.80}': {error}") from None
                if place not in noted and is_formatted(row[name]):
                    noted.add(place)
                    file.warn(
                        line,
                        f"column '{name:.80}': {row[name]:.80} is read as text; if it is a number,"
                        " save the column without its currency, percent or accounting format",
                    )
        yield line, row


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str

    def error(self, line: int, message: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {message}")

    def warn(self, line: int, message: str) -> None:
        logger.warning("%s, line %d: %s", self.path, line, message)

    def rows(self, delimiter: str, first: int = 1, *, strict: bool = True) -> Iterator[Row]:
        """The rows that are not blank, from line `first` on."""
        lines = islice(self._lines(), first - 1, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = first
        try:
            for raw in reader:
                cells = list(map(str.strip, raw))
                while cells and not cells[-1]:
                    cells.pop()
                spans = strict and first + reader.line_num > line + 1
                if spans and "".join(raw).count(delimiter) >= max(len(raw) - 1, 1):
                    self.warn(
                        line, "a quoted cell runs over lines that may be rows; check its quotes"
                    )
                if cells:
                    yield line, cells
                line = first + reader.line_num
        except csv.Error as error:
            if strict:
                raise self.error(
                    line,
                    f"a quoted cell does not end properly, or is too long ({error});"
                    ' close its quote, and write a quote inside it as ""',
                ) from None

    def _lines(self) -> Iterator[str]:
        number = 1
        try:
            with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as f:
                while text := f.readline(_LONGEST_LINE):
                    if len(text) == _LONGEST_LINE:
                        raise self.error(number, f"a line may have {_LONGEST_LINE:,} characters")
                    if _UNDECODED.search(text):
                        raise UnicodeError
                    yield text.removeprefix("\ufeff")
                    number += 1
        except UnicodeError:
            raise self.error(
                number,
                f"this is not {self.encoding} text, or holds a NUL; save the file as CSV UTF-8,"
                " or name its encoding, such as encoding: cp1252 or encoding: utf-16",
            ) from None
        except LookupError:
            raise ValueError(f"{self.path}: unknown encoding {self.encoding!r:.80}") from None
        except OSError as error:
            raise ValueError(f"{self.path}: cannot be read: {error.strerror}") from None


def _find_header(file: _File, columns: Sequence[str]) -> tuple[str, Row]:
    """The first row that has the wanted names and spans the table, under the best delimiter."""
    wanted, choices = set(map(loosely, columns)), []
    for rank, delimiter in enumerate(_DELIMITERS):
        head = list(islice(file.rows(delimiter, strict=False), _HEAD_ROWS))
        widths = Counter(len(cells) for _, cells in head)
        usual = max(widths, key=lambda width: (widths[width], width), default=0)
        for line, cells in head:
            found = len(wanted.intersection(map(loosely, cells)))
            worded = any(character.isalpha() for cell in cells for character in cell)
            width = min(len(cells), usual)
            # With one column, a comma in the numbers below is no delimiter.
            score = (found, worded, width, -line, len(cells) >= usual, len(cells), -rank)
            choices.append((score, delimiter, (line, cells)))
    if not choices:
        raise ValueError(f"{file.path}: found no table; expected a header and rows")
    (found, worded, *_), delimiter, header = max(choices)
    if not found and not worded:
        raise file.error(header[0], "there is no header; add a first row that names the columns")
    return delimiter, header


def _distinct(names: list[str], wanted: Sequence[str]) -> list[str]:
    """A name of its own for each column, so that none hides another."""
    taken, suffixes = {"", *names}, count(2)
    seen = {""}
    for place, name in enumerate(names):
        if name in seen and name not in wanted:
            names[place] = f"{name or 'column'}_{place + 1}"
            while names[place] in taken:
                names[place] += f"_{next(suffixes)}"
            taken.add(names[place])
        seen.add(name)
    return names


def _data(file: _File, rows: Iterable[Row], header: list[str], delimiter: str) -> Iterator[Row]:
    """The rows, each as wide as the header."""
    width = len(header)
    for line, cells in rows:
        if len(cells) > width:
            raise file.error(
                line,
                f"the row has {len(cells)} cells, but the header has {width};"
                f" put quotes around a cell that holds {delimiter!r}, or name the extra column",
            )
        if cells == header:
            file.warn(line, "left out a repeat of the header")
            continue
        yield line, cells + [""] * (width - len(cells))


def _without_totals(file: _File, rows: Iterable[Row], skip: bool) -> Iterator[Row]:
    held: list[tuple[int, str]] = []
    for line, cells in rows:
        label = cells[0] or next(filter(None, cells))
        if len(label) < 80 and _SUMMARY.fullmatch(label):
            if not skip:
                held.append((line, label))
        elif held:
            break
        else:
            yield line, cells
        if len(held) > 20:
            break
    else:
        for line, label in held:
            file.warn(line, f"left out the row '{label}'; if it is data, set totals: keep")
        return
    raise file.error(
        held[0][0],
        f"the row '{held[0][1]}' looks like a total, but more rows follow; delete it,"
        " or set totals: skip, or totals: keep if it is data",
    )
