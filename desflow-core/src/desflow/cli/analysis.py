"""The commands that answer without running: `explain` and `fit`."""

import json
import logging
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import datetime
from enum import StrEnum
from math import inf
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from desflow.cli.display import cell, print_table
from desflow.cli.running import AsJson, File
lazy from desflow.study.explaining import Explanation, Range
lazy from desflow.study.explaining import explain as explain_file
lazy from desflow.study.fitting import Fit, FitError
lazy from desflow.study.fitting import fit as fit_column

_BAR = 50

Mark = StrEnum("Mark", {"point": ".", "comma": ","})
Totals = StrEnum("Totals", ["skip", "keep"])
OnInvalid = StrEnum("OnInvalid", ["error", "skip"])


def explain(file: File, as_json: AsJson = False) -> None:
    """Show a blueprint's flow, loads, bottleneck and waits, without running it."""
    found = explain_file(file)
    if as_json:
        print(json.dumps(found.as_dict(), indent=2))
    else:
        _print_explanation(found)


def _print_explanation(found: Explanation) -> None:
    print(found.diagram or "The model has no tasks.")
    if found.tasks:
        print()
        visits = ([n, _span(v.per_hour), _span(v.peak_per_hour)] for n, v in found.tasks.items())
        print_table(["task", "visits an hour", "at the peak"], visits, sys.stdout)
    if found.resources:
        print()
        header = ["resource", "mean load", "peak load", "units", "peak begins", "long-run wait"]
        rows = (
            [
                name,
                _span(load.mean, 100, "%"),
                _span(load.peak, 100, "%"),
                load.units,
                f"{datetime.fromisoformat(load.peak_timestamp):%a %Y-%m-%d %H:%M}"
                if _span(load.peak, 100, "%") != _span(load.mean, 100, "%")
                else None,
                load.wait
                and f"{cell(load.wait.mean)} s; {load.wait.chance:.0%} wait ({load.wait.formula})",
            ]
            for name, load in found.resources.items()
        )
        print_table(header, rows, sys.stdout)
    if found.bottleneck:
        print(f"\nBottleneck: {' or '.join(found.bottleneck)}")
    reasons = [
        f"No wait is given for '{name}': {load.why_no_wait}."
        for name, load in found.resources.items()
        if load.why_no_wait
    ]
    if reasons:
        reasons.append("To measure waits, use `desflow run FILE --replications 20`.")
    if lines := found.notes + reasons:
        print("", *lines, sep="\n")


def _span(figure: Range, scale: float = 1, unit: str = "") -> str:
    low, high = (
        f"{value:,.1f}{unit}" if value >= 10 or unit else f"{value:.3g}"
        for value in (figure.low * scale, figure.high * scale)
    )
    if figure.high == inf:
        return "endless" if figure.low == inf else f"{low} or more" if figure.low else "unknown"
    return low if low == high else f"{low} to {high}"


def fit(
    file: Annotated[Path, Argument(help="A CSV or Parquet file.", show_default=False)],
    column: Annotated[str, Option(metavar="NAME", help="The column that holds the times.")],
    unit: Annotated[
        str | None, Option(metavar="ms|s|min|h|d", help="What bare numbers count. Default: s")
    ] = None,
    decimal: Annotated[Mark | None, Option(help="The decimal mark, where it is in doubt.")] = None,
    encoding: Annotated[str | None, Option(help="The file's encoding. Default: utf-8")] = None,
    totals: Annotated[Totals | None, Option(help="What to do with rows such as Total.")] = None,
    on_invalid: Annotated[
        OnInvalid, Option(help="What to do with a cell that is no time.")
    ] = OnInvalid.error,
    line: Annotated[
        bool, Option("--line", help="Print only the line on stdout, and the rest on stderr.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Rank the distribution families on measured times, and print a line for a blueprint."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = _with_flags(record.getMessage()), None
        return True

    logging.getLogger("desflow").addFilter(reword)
    choices = {"decimal": decimal, "totals": totals, "on_invalid": on_invalid}
    chosen: dict[str, Any] = {key: each.value for key, each in choices.items() if each}
    try:
        found = fit_column(file, column, unit=unit, encoding=encoding, **chosen)
    except FitError as error:
        raise FitError(_with_flags(str(error))) from None
    if as_json:
        print(json.dumps(found.as_dict(), indent=2))
        return
    with redirect_stdout(sys.stderr if line else sys.stdout):
        _print_fit(found)
    print(found.line if line else f"Paste under `services:`\n  {found.line}")


def _with_flags(message: str) -> str:
    """The reader's advice names a blueprint's keys, which are options here."""
    keys = r"(?<=\s)(decimal|encoding|totals|unit|on_invalid): "
    message = message.replace("set the unit to", "set --unit to")
    return re.sub(keys, lambda key: f"--{key[1].replace('_', '-')} ", message)


def _print_fit(found: Fit) -> None:
    print(
        f"{found.count:,} times from {found.min:,.6g} s to {found.max:,.6g} s,"
        f" mean {found.mean:,.6g} s, std {found.std:,.6g} s\n"
    )
    if found.ranking:
        rows = ([c.bic, c.distance, c.mean, c.std, c.text] for c in found.ranking)
        print_table(["BIC", "distance", "mean", "std", "family"], rows, sys.stdout)
        print(f"\n█ measured   ● {found.ranking[0].dist}")
        scale = _BAR / max(max(each.measured, each.expected) for each in found.histogram)
        spans = [f"{each.low:,.8g} – {each.high:,.8g} s" for each in found.histogram]
        for span, each in zip(spans, found.histogram, strict=True):
            bar = list(("█" * round(each.measured * scale)).ljust(_BAR + 1))
            bar[max(0, round(each.expected * scale) - 1)] = "●"
            print(f"{span:>{max(map(len, spans))}} │{''.join(bar)}{each.measured:,}")
        print()


COMMANDS: list[Callable[..., Any]] = [explain, fit]
