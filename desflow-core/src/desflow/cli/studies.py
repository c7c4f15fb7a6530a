"""The commands that make many runs."""

import json
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

import typer

from desflow.cli.display import print_table


def run_many(
    file: Path,
    *,
    replications: int | None,
    precision: str | None,
    measures: list[str] | None,
    copies: int | None,
    as_json: bool,
    overwrite: bool,
    resume: bool,
    state: Path | None,
    **shared: Any,
) -> None:
    if copies and (replications or precision or measures):
        raise typer.BadParameter(
            "--copies goes with none of --replications, --precision, --measure"
        )
    if copies:
        _copies(file, copies, as_json, overwrite=overwrite, resume=resume, state=state, **shared)
    elif not (replications or precision):
        raise typer.BadParameter("for many runs, give --replications, --precision or --copies")
    elif overwrite or resume or state:
        raise typer.BadParameter("replications write nothing: drop --overwrite, --resume, --state")
    else:
        _replicate(
            file, replications, as_json, precision=precision, measures=measures or (), **shared
        )


def _replicate(file: Path, count: int | None, as_json: bool, **options: Any) -> None:
    from desflow.study import replicate

    with counting("replications") as progress:
        found = replicate(file, count, progress=progress, **options)
    if as_json:
        print(json.dumps(found.as_dict(), indent=2))
    else:
        rows = ([name, *map(Figure.of, estimate)] for name, estimate in found.items())
        print_table(["statistic", "mean", "low", "high"], rows, sys.stdout)
    print(f"{found.count:,} replications from seed {found.seed}; 95% intervals.", file=sys.stderr)
    if found.imprecise:
        sys.exit(
            f"Error: {', '.join(found.imprecise)} did not reach that precision. Allow more runs"
            " with --replications, or make each longer."
        )


def _copies(file: Path, count: int, as_json: bool, **options: Any) -> None:
    from desflow.study import run_copies

    with counting("copies") as progress:
        made = run_copies(file, count, progress=progress, **options)
    if as_json:
        print(json.dumps([each.as_dict() for each in made], indent=2))
    totals: dict[tuple[int, str], list[int]] = defaultdict(lambda: [0, 0])
    for each in made:
        for slot, sink in enumerate(each.sinks):
            totals[slot, sink.name][0] += sink.produced
            totals[slot, sink.name][1] += sink.delivered
    for (_, name), (produced, delivered) in totals.items():
        print(f"{name}: {produced} records produced, {delivered} delivered", file=sys.stderr)
    finished = sum(each.finished for each in made)
    rest = "; --resume goes on with the rest" if finished < count else ""
    print(f"{finished} of {count} copies finished{rest}.", file=sys.stderr)


class Figure:
    """A number with the digits that an interval needs, which a table still aligns as a number."""

    def __init__(self, value: float) -> None:
        self.value = value

    @classmethod
    def of(cls, value: float | None) -> "Figure | None":
        return None if value is None else cls(value)

    def __str__(self) -> str:
        from desflow.study.wording import figure

        return figure(self.value)


@contextmanager
def counting(noun: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal once a study has taken a moment. Meanwhile SIGTERM acts as Ctrl+C."""
    began, bars = monotonic(), []

    def show(done: int, planned: int) -> None:
        if not bars and sys.stderr.isatty() and monotonic() - began > 0.3:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            bar = Progress(*columns, console=Console(stderr=True), transient=True)
            bars.append((stack.enter_context(bar), bar.add_task(noun, completed=done)))
        for bar, task in bars:
            bar.update(task, completed=done, total=planned)

    with ExitStack() as stack:
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, usual)
        yield show


COMMANDS: list[Callable[..., Any]] = []
