"""An experiment's two files, and the tidy table in one of them."""

import csv
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TextIO

from desflow.plugins.errors import DesflowError
lazy from desflow.study.findings import Findings
lazy from desflow.study.report import render

TABLE, REPORT = "results.csv", "report.html"
_BEGINNINGS = {
    TABLE: "\ufeffdesign,recommended,verdict,",
    REPORT: "<!doctype html><!-- desflow -->",
}
_NUMBERS = ["mean", "low", "high", "difference", "difference_low", "difference_high"]


def make_ready(folder: Path) -> None:
    """Refuse, before any run is made, what would keep the files from being written."""
    if find_spec("plotly") is None:
        raise DesflowError("the report needs plotly; install desflow-core's `study` extra")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise DesflowError(f"cannot write in {folder}; name another folder with --out")
    for name, beginning in _BEGINNINGS.items():
        if (path := folder / name).exists() and not path.read_bytes().startswith(
            beginning.encode()
        ):
            raise DesflowError(
                f"{path} is not an experiment's file; move it, or name another folder with --out"
            )


def write(findings: Findings, folder: Path) -> None:
    make_ready(folder)
    with _replacing(folder / TABLE, "utf-8-sig") as file:  # Excel needs the mark to read UTF-8
        csv.writer(file).writerows(map(_inert, row) for row in _rows(findings))
    with _replacing(folder / REPORT, "utf-8") as file:
        file.write(render(findings))


@contextmanager
def _replacing(path: Path, encoding: str) -> Iterator[TextIO]:
    draft = path.with_name(f".{path.name}.new")
    with draft.open("w", encoding=encoding, newline="") as file:
        yield file
    draft.replace(path)


def split_name(name: str) -> tuple[str, str, str]:
    """`measures.answered.hour=09` as the measure, what it is grouped by, and the group."""
    if not name.startswith("measures.") or "=" not in name:
        return name, "", ""
    _, measure, rest = name.split(".", 2)
    by, _, group = rest.partition("=")
    return f"measures.{measure}", by, group


def _rows(findings: Findings) -> Iterator[list[Any]]:
    paths = list(findings.baseline.values)
    yield [
        "design",
        "recommended",
        "verdict",
        *paths,
        "replications",
        "measure",
        "by",
        "group",
        *_NUMBERS,
    ]
    for design in findings.designs:
        verdict = design.verdict if findings.plan.bounds else None
        own = [design.number, design is findings.recommended, verdict, *design.values.values()]
        for name in findings.names:
            if estimate := findings.estimate(design, name):
                difference = findings.difference(design, name) or [None] * 3
                yield [*own, design.replications, *split_name(name), *estimate, *difference]


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""
    if cell is None or isinstance(cell, int | float):
        return cell
    text = str(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
