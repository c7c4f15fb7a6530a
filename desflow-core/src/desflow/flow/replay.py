"""Arrivals read from a trace."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from datetime import time as time_of_day
from pathlib import Path
from typing import Any

from desflow.connectors.cells import cell_seconds
from desflow.connectors.tables import place, read_table
from desflow.core.clock import Clock
from desflow.model.replay import Replay
from desflow.plugins.columns import loosely
from desflow.plugins.errors import suggest

logger = logging.getLogger("desflow")

_UNITS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600}
_MOST_WARNINGS = 5


def replay_rows(
    replay: Replay, folder: Path, clock: Clock, start: float, read: Iterable[str] = ()
) -> Iterator[tuple[float, dict[str, Any]]]:
    """Each row's simulation time and attributes. A ValueError names the file and the line.

    A column also gives any attribute in `read` that differs from its name only loosely.
    """
    every = replay.fields == "all"
    columns = list(dict.fromkeys([replay.time, *([] if every else replay.fields)]))
    path = folder / Path(replay.path).expanduser() if isinstance(replay.path, str) else None

    def where(number: int) -> str:
        return place(path, number) if path else f"replayed row {number}"

    if path:
        options = replay.model_dump(include={"decimal", "encoding", "totals"})
        rows = read_table(path, columns, others=every, **options)
    else:
        rows = _given_rows(replay.path, columns)
    latest, skipped, number = start, 0, 0
    aliases: dict[str, str] | None = None
    for number, row in rows:
        if aliases is None:
            loose = {loosely(str(name)): name for name in row} if every else {}
            aliases = {n: loose[loosely(n)] for n in read if n not in row and loosely(n) in loose}
        cell = row[replay.time]
        try:
            if replay.unit == "timestamp":
                time = _time_of(_moment(cell, replay.time_format), clock, latest)
            else:
                time = start + _offset(cell, _UNITS[replay.unit])
        except ValueError as error:
            problem = f"{where(number)}: column '{replay.time}': {error}"
            if replay.on_invalid == "error":
                raise ValueError(
                    f"{problem}; or leave such rows out with on_invalid: skip"
                ) from None
            if (skipped := skipped + 1) <= _MOST_WARNINGS:
                logger.warning("Skipped %s", problem)
            continue
        if time < start:
            raise ValueError(
                f"{where(number)}: {cell} is before the start of the run,"
                f" {clock.local(start).isoformat()}; remove the row"
                + (", or set logical_start_time" if replay.unit == "timestamp" else "")
            )
        if time < latest:
            raise ValueError(
                f"{where(number)}: {cell} is earlier than the row before; sort the rows by"
                f" '{replay.time}', which must hold times, not gaps"
            )
        latest = time
        attributes = {name: _attribute(row[name]) for name in (row if every else replay.fields)}
        yield time, attributes | {name: attributes.get(own) for name, own in aliases.items()}
    if not number:
        logger.warning("%s has no rows, so nothing arrives", path or "The replay")
    if skipped > _MOST_WARNINGS:
        logger.warning("Skipped %d rows of %s in all", skipped, path or "the replay")


def _given_rows(rows: Iterable[Any], columns: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise ValueError(f"replayed row {number}: expected a dict, got {row!r:.80}")
        for name in columns:
            if name not in row:
                hint = suggest(name, map(str, row))
                raise ValueError(f"replayed row {number}: there is no column '{name}'; {hint}")
        yield number, dict(row)


def _offset(cell: Any, unit: float) -> float:
    try:
        return cell_seconds(cell, unit)
    except ValueError as error:
        dated = sum(map(str(cell).count, "-/.")) > 1
        raise ValueError(f"{error}{'; for dates, set unit: timestamp' * dated}") from None


def _moment(cell: Any, form: str | None) -> datetime:
    if isinstance(cell, datetime):
        return cell
    text = " ".join(str(cell).split())
    try:
        if form and not isinstance(cell, date):
            return datetime.strptime(text, form)
        return datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
    except ValueError:
        expected = f"the time_format {form}" if form else "an ISO time such as 2026-03-01 09:30:00"
        raise ValueError(
            f"expected {expected}, got {text!r:.80}; say how times are written with time_format,"
            ' such as "%d/%m/%Y %H:%M"'
        ) from None


def _time_of(moment: datetime, clock: Clock, latest: float) -> float:
    """Where clocks go back, a local time comes twice, and the order of the rows tells which."""
    time = clock.seconds_to(moment)
    return time if time >= latest else max(time, clock.seconds_to(moment.replace(fold=1)))


def _attribute(cell: Any) -> Any:
    return cell.isoformat() if isinstance(cell, date | time_of_day) else cell
