"""A column of measured times, as seconds."""

import logging
import math
import re
from pathlib import Path
from typing import Any

from desflow.connectors.cells import cell_seconds
from desflow.connectors.tables import place, read_table
from desflow.plugins.errors import suggest
from desflow.plugins.units import to_seconds

logger = logging.getLogger("desflow")

_UNITS = {
    "ms": "ms msec millis milliseconds",
    "s": "s sec secs seconds",
    "min": "min mins minutes",
    "h": "h hr hrs hours",
    "d": "days",
}


def read_times(
    path: Path, column: str, unit: str | None, skip_invalid: bool, **options: Any
) -> list[float]:
    """Whatever is left out is logged. A ValueError names the file and the line."""
    if unit is None and (unit := _unit_in(column)) != "s":
        logger.warning("Going by the column's name, bare numbers are in %s; else set unit: s", unit)
    if unit not in _UNITS:
        raise ValueError(f"unknown unit {unit!r:.80}; {suggest(str(unit), _UNITS)}")
    times: list[float] = []
    left_out: dict[str, list[int]] = {"an empty cell": [], "no valid time": []}
    last, length = 0, to_seconds(f"1 {unit}")
    for line, row in read_table(path, [column], others=False, **options):
        if row[column] in (None, ""):
            left_out["an empty cell"].append(line)
            continue
        try:
            if (seconds := cell_seconds(row[column], length)) < 0:
                raise ValueError(f"a time cannot be negative, got {row[column]}")
        except ValueError as error:
            if not skip_invalid:
                raise ValueError(
                    f"{place(path, line)}: column '{column}': {error};"
                    " or leave such rows out with on_invalid: skip"
                ) from None
            left_out["no valid time"].append(line)
        else:
            times.append(seconds)
            last = line
    for why, lines in left_out.items():
        if lines:
            more = f", and {len(lines) - 1:,} more such" * (len(lines) > 1)
            logger.warning("%s: left out a row with %s%s", place(path, lines[0]), why, more)
    if options["totals"] != "keep" and _ends_in_its_sum(times):
        times.pop()
        logger.warning(
            "%s: left out the sum of the rows above; if it is data, set totals: keep",
            place(path, last),
        )
    return times


def _unit_in(column: str) -> str:
    """The unit that ends a name such as `Wait (min)` or `handle_minutes`, or else seconds."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", column) or [""]
    return next((unit for unit, names in _UNITS.items() if words[-1].lower() in names.split()), "s")


def _ends_in_its_sum(times: list[float]) -> bool:
    """Whether the last row is a total that has no label."""
    rest = [time for time in times[:-1] if time]
    return len(rest) > 2 and math.isclose(times[-1], math.fsum(rest), rel_tol=1e-3)
