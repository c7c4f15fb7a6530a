"""Progress and tables for people."""

import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

lazy from desflow.context.control import RunControl

_COLUMNS = {
    "tasks": "finished in_progress balked reneged failed interrupted preempted"
    " wait_mean wait_p95 service_mean",
    "resources": "capacity utilization_avg queue_length_avg queue_length failures",
    "stores": "level level_avg getters_waiting putters_waiting",
    "actors": "capacity level level_avg utilization_avg queue_length_avg",
    "containers": "level level_avg getters_waiting putters_waiting",
}


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 0.1 or not value else f"{value:.2g}"
    return f"{value:,}" if type(value) is int else "-" if value is None else str(value)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], file: TextIO) -> None:
    """Plain aligned columns, which no terminal's width cuts short. Numbers are on the right."""
    rows = list(rows)
    texts = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    worded = [any(isinstance(row[n], str) for row in rows) for n in range(len(header))]
    for number, row in enumerate(texts):
        cells = zip(row, widths, worded, strict=True)
        line = "  ".join(t.ljust(w) if left else t.rjust(w) for t, w, left in cells).rstrip()
        print(f"\033[1m{line}\033[0m" if not number and file.isatty() else line, file=file)


def print_statistics(readings: dict[str, Any]) -> None:
    parts: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for path, value in readings.items():
        section, _, rest = path.partition(".")
        name, _, statistic = rest.rpartition(".")
        parts[section][name][statistic] = value
    for section, wanted in _COLUMNS.items():
        if rows := parts.get(section):
            columns = [key for key in wanted.split() if any(key in row for row in rows.values())]
            table = ([name, *map(row.get, columns)] for name, row in rows.items())
            print_table([section, *columns], table, sys.stderr)
            print(file=sys.stderr)


@contextmanager
def showing_progress(control: RunControl, wanted: bool) -> Iterator[None]:
    """A bar on a terminal. It appears after a moment, so a short run never pays for it."""
    over = threading.Event()
    thread = threading.Thread(target=_draw, args=(control, over), daemon=True)
    if wanted and sys.stderr.isatty():
        thread.start()
    try:
        yield
    finally:
        over.set()
        if thread.is_alive():
            thread.join()


def _draw(control: RunControl, over: threading.Event) -> None:
    if over.wait(0.3):
        return
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[detail]}"),
    )
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, auto_refresh=False
    ) as bar:
        task, label = None, ""
        while not over.is_set():
            now = control.progress()
            stage = "backfill" if now.backfilling else "live" if now.factor else "running"
            if task is None or stage != label:
                if task is not None:
                    bar.remove_task(task)
                task, label = (
                    bar.add_task(stage, total=None if now.share is None else 1, detail=""),
                    stage,
                )
            detail = f"{now.logical_time:%Y-%m-%d %H:%M:%S}"
            if now.sinks:
                detail += f"  {sum(sink.delivered for sink in now.sinks):,} records"
            bar.update(task, completed=now.share or 0, detail=detail, refresh=True)
            over.wait(0.2)
