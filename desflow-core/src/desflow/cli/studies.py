"""The commands that make many runs."""

import json
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
lazy from rich.console import Console
lazy from rich.progress import MofNCompleteColumn, Progress

from desflow.cli.display import print_table
lazy from desflow.blueprint import typed
lazy from desflow.cli.running import parse_overrides
lazy from desflow.context.history import DEFAULT_FOLDER
lazy from desflow.study import Findings, replicate, run_copies
lazy from desflow.study import experiment as run_experiment
lazy from desflow.study.figures import Figure, counted
lazy from desflow.study.outputs import REPORT, TABLE
lazy from desflow.study.wording import Wording

_MOST_ROWS = 15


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
    with counting("replications") as progress:
        found = replicate(file, count, progress=progress, **options)
    if as_json:
        print(json.dumps(found.as_dict(), indent=2))
    else:
        rows = (
            [name, *(x if x is None else Figure(x) for x in each)] for name, each in found.items()
        )
        print_table(["statistic", "mean", "low", "high"], rows, sys.stdout)
    made = counted(found.count, "replication")
    print(f"{made} from seed {found.seed}; 95% intervals.", file=sys.stderr)
    if found.imprecise:
        sys.exit(
            f"Error: {', '.join(found.imprecise)} did not reach that precision. Allow more runs"
            " with --replications, or make each longer."
        )


def _copies(file: Path, count: int, as_json: bool, **options: Any) -> None:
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


def experiment(
    file: Annotated[Path, Argument(help="The blueprint.", show_default=False)],
    sweep: Annotated[
        list[str] | None,
        Option(metavar="PATH=VALUES", help="Sweep these instead: such as 4,6,8 or 4..8."),
    ] = None,
    replications: Annotated[int | None, Option(min=2, help="The runs of every design.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Use this random seed.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="End each run here.")] = None,
    set_: Annotated[
        list[str] | None, Option("--set", metavar="PATH=VALUE", help="Set in every design.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the CSV and report. Default: NAME-experiment")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="The number of local processes. Default: every core")
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="Where finished runs are kept. Default: .desflow")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Compare designs, recommend the cheapest that meets the bounds, and write a report."""
    swept = {
        path: [typed(part.strip()) for part in values.split(",")]
        if isinstance(values, str) and "," in values
        else values
        for path, values in parse_overrides(sweep).items()
    }
    keys: dict[str, Any] = {"sweep": swept, "replications": replications}
    out = out or Path(f"{file.stem}-experiment")
    with counting("runs") as progress:
        findings = run_experiment(
            file,
            seed=seed,
            until=until,
            overrides=parse_overrides(set_),
            workers=workers,
            cluster=cluster,
            out=out,
            state=state or DEFAULT_FOLDER,
            progress=progress,
            **{key: value for key, value in keys.items() if value},
        )
    if as_json:
        print(json.dumps(findings.as_dict(), indent=2, default=str))
    else:
        _print_findings(findings)
    print(f"Wrote {out / REPORT} and {out / TABLE}.", file=sys.stderr)


def _print_findings(findings: Findings) -> None:
    words, bounded = Wording(findings), bool(findings.plan.bounds)
    designs, rows = words.around(_MOST_ROWS), []
    for design in designs:
        row = ["*" * (design is findings.recommended), *design.values.values()]
        row += [design.verdict] * bounded
        for name in findings.headlines:
            change = f" ({words.change(design, name)})"
            mean = words.mean(name, findings.estimate(design, words.shown(design, name)))
            row.append(mean + change * (design is not findings.baseline))
        rows.append(row)
    header = ["", *words.paths.values(), *["bounds"] * bounded]
    print_table([*header, *map(words.column, findings.headlines)], rows, sys.stdout)
    print(
        f"\n{len(designs)} of {len(findings.designs)} designs. In brackets: the paired difference"
        f" from {words.design(findings.baseline)}, with its {words.confidence} margin.\n"
    )
    print(f"{words.headline()}.", words.reason(), *words.caveats(), sep="\n")


@contextmanager
def counting(noun: str) -> Iterator[Callable[[int, int], None]]:
    """A bar, if stderr is a terminal. Meanwhile SIGTERM acts as Ctrl+C."""
    bars: list[Any] = []

    def show(done: int, planned: int) -> None:
        if not bars and sys.stderr.isatty():
            columns = *Progress.get_default_columns(), MofNCompleteColumn()
            bar = Progress(*columns, console=Console(stderr=True), transient=True)
            bars.append((stack.enter_context(bar), bar.add_task(noun, completed=done)))
        for bar, task in bars:
            bar.update(task, completed=done, total=planned)

    with ExitStack() as stack:
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, usual)
        yield show


COMMANDS: list[Callable[..., Any]] = [experiment]
