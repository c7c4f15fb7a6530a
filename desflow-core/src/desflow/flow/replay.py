"""Arrivals read from a trace."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from desflow.core.clock import Clock
from desflow.model.replay import Replay
from desflow.plugins.discovery import READERS

_UNITS = {"ms": 0.001, "s": 1, "min": 60, "h": 3600}


def replay_rows(
    replay: Replay, folder: Path, clock: Clock, start: float
) -> Iterator[tuple[float, dict[str, Any]]]:
    """Each row's simulation time and attributes."""
    fields = [] if replay.fields == "all" else replay.fields
    rows: Any = enumerate(replay.path, 1)
    if isinstance(replay.path, str):
        suffix = Path(replay.path).suffix[1:]
        reader = READERS.find(suffix if suffix in READERS else "csv")
        rows = reader(folder / replay.path, [replay.time, *fields])
    for _, row in rows:
        cell = row[replay.time]
        if replay.unit == "timestamp":
            time = clock.seconds_to(datetime.fromisoformat(str(cell)))
        else:
            time = start + cell * _UNITS[replay.unit]
        yield time, dict(row) if replay.fields == "all" else {name: row[name] for name in fields}
