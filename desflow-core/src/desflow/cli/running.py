"""The commands that run a blueprint, and that list and repeat its runs."""

import json
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
lazy import yaml

from desflow.cli import studies
from desflow.cli.display import print_statistics, print_table, showing_progress
lazy from desflow.blueprint import read_value, typed
lazy from desflow.connectors.journal import StateError
lazy from desflow.connectors.state import RunState
lazy from desflow.context import history
lazy from desflow.context.builder import SimulationContext
lazy from desflow.context.history import DEFAULT_FOLDER
lazy from desflow.dashboard import Dashboard

File = Annotated[Path, Argument(help="The blueprint.", show_default=False)]
State = Annotated[
    Path | None, Option(metavar="DIR", help="Where runs keep their state. Default: .desflow")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier run's output files.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Until = Annotated[str | None, Option(metavar="TIME", help="End here: seconds, or such as 8h.")]
_MANY = "Many runs"
_STDOUT = {"sink": "console", "format": "json"}


def run(
    file: File,
    seed: Annotated[int | None, Option(min=0, help="Use this random seed.")] = None,
    until: Until = None,
    stdout: Annotated[
        bool, Option("--stdout", help="Print records as JSON lines, in place of the sinks.")
    ] = False,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Print the first N events, and nothing else.")
    ] = None,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="PATH=VALUE", help="Start with another value at a registry path."),
    ] = None,
    overwrite: Overwrite = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the latest unfinished run, if there is one.")
    ] = False,
    state: State = None,
    dashboard: Annotated[
        bool, Option("--dashboard", help="Watch and steer the run in a browser.")
    ] = False,
    dashboard_address: Annotated[
        str, Option(metavar="HOST:PORT", help="Where the dashboard listens; port 0 is any.")
    ] = "127.0.0.1:0",
    as_json: AsJson = False,
    replications: Annotated[
        int | None,
        Option(min=1, help="Run N times, for means and intervals.", rich_help_panel=_MANY),
    ] = None,
    precision: Annotated[
        str | None,
        Option(help="Run until --measure is this close, such as 2%.", rich_help_panel=_MANY),
    ] = None,
    measure: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A statistic for --precision.", rich_help_panel=_MANY),
    ] = None,
    copies: Annotated[
        int | None,
        Option(min=1, help="Run N independent sites, with sinks.", rich_help_panel=_MANY),
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, help="The number of local processes.", rich_help_panel=_MANY)
    ] = None,
    cluster: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="A Dask scheduler to run on.", rich_help_panel=_MANY),
    ] = None,
) -> None:
    """Run a blueprint, and send its records to its sinks."""
    overrides = parse_overrides(set_)
    if replications or precision or measure or copies or workers or cluster:
        if stdout or sample or dashboard:
            raise typer.BadParameter("--stdout, --sample and --dashboard are for a single run")
        studies.run_many(
            file,
            seed=seed,
            until=until,
            overrides=overrides,
            replications=replications,
            precision=precision,
            measures=measure,
            copies=copies,
            workers=workers,
            cluster=cluster,
            as_json=as_json,
            overwrite=overwrite,
            resume=resume,
            state=state,
        )
        return
    if sample and (resume or dashboard):
        raise typer.BadParameter("--sample goes with neither --resume nor --dashboard")
    context = SimulationContext.unchecked(file)
    options: dict[str, Any] = {"state": state or DEFAULT_FOLDER}
    if sample:
        entry = {"when": _is_event, "limit": sample, "batch_size": min(sample, 4096)}
        options = {"egress": [_STDOUT | entry], "ingress": False, "paced": False}
    elif stdout:
        options = {"egress": _printing(context), "lag": False, "state": state}
    options |= {"seed": seed, "overrides": overrides, "overwrite": overwrite, "resume": resume}
    options["command"] = shlex.join(["desflow", *sys.argv[1:]])
    with ExitStack() as stack:
        page = None
        if dashboard:
            page = stack.enter_context(Dashboard(dashboard_address))
            options["taps"] = [page.tap]
        context.start(until, **options)
        if page:
            print(f"Dashboard: {page.attach(context)}", file=sys.stderr)
        _finish(context, quiet=bool(sample), printing=stdout, as_json=as_json)
        if page:
            page.linger()


def runs(state: State = None, as_json: AsJson = False) -> None:
    """List the runs that can be resumed or replayed."""
    found = [history.summary(folder) for folder, _ in history.runs(state or history.DEFAULT_FOLDER)]
    if as_json:
        print(json.dumps(found, indent=2))
    elif found:
        keys = ["run_id", "status", "blueprint", "seed", "sim_time", "records", "changes"]
        rows = ([str(run[k]) if k == "seed" else run[k] for k in keys] for run in found)
        print_table(keys, rows, sys.stdout)
    else:
        print("There are no runs.", file=sys.stderr)


def replay(
    run: Annotated[str, Argument(help="A run's id, the start of one, or `latest`.")],
    sink: Annotated[
        list[str] | None,
        Option(
            metavar="ENTRY",
            help="In place of stdout: a name, or such as '{sink: jsonl, path: a.jsonl}'.",
        ),
    ] = None,
    scenario: Annotated[
        bool, Option("--scenario", help="Print the run's live changes as a scenario instead.")
    ] = False,
    blueprint: Annotated[Path | None, Option(help="The run's blueprint, if it has moved.")] = None,
    state: State = None,
    overwrite: Overwrite = False,
    stdout: Annotated[bool, Option("--stdout", help="Print the records (the default).")] = False,
) -> None:
    """Repeat a run exactly, with its live changes, at full speed."""
    folder = history.find_run(state or history.DEFAULT_FOLDER, run)
    kept = RunState.load(folder, read_only=True)
    if (path := blueprint or history.blueprint_of(kept)) is None:
        raise StateError(
            f"a program made this run; repeat it there, with run(replay='{folder.name}')"
        )
    context = SimulationContext.unchecked(path)
    if scenario:
        steps = {"scenario": history.as_scenario(kept, context.model())}
        print(yaml.safe_dump(steps, sort_keys=False, default_flow_style=None, width=200), end="")
        return
    egress = [read_value(entry, "--sink") for entry in sink or ()]
    egress += _printing(context) if stdout or not egress else []
    context.start(replay=str(folder), egress=egress, overwrite=overwrite)
    _finish(context, quiet=False, printing=stdout or not sink, as_json=False)


def parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    overrides = {}
    for pair in pairs or ():
        path, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise typer.BadParameter(f"--set takes PATH=VALUE, got {pair!r}")
        overrides[path] = (
            read_value(text, "--set") if text.startswith(tuple("[{\"'")) else typed(text)
        )
    return overrides


def _is_event(record: dict[str, Any]) -> bool:
    return bool(record["stream_type"] == "event")


def _printing(context: SimulationContext) -> list[dict[str, Any]]:
    """Sinks for stdout. Labels are printed only if the blueprint has a sink for them."""
    labelled = any(entry.when == "labels" for entry in context.model().sinks)
    return [_STDOUT | {"labels": labelled}]


def _finish(context: SimulationContext, *, quiet: bool, printing: bool, as_json: bool) -> None:
    simulation, delivery = context.simulation, context.env.delivery
    if simulation.done_before:
        print(
            f"The run {delivery.run.run_id} has finished; a later --until extends it.",
            file=sys.stderr,
        )
        return
    if delivery.run.resumed:
        print(f"Resuming the run {delivery.run.run_id}.", file=sys.stderr)
    try:
        with showing_progress(context.control, not (quiet or (printing and sys.stdout.isatty()))):
            context.finish()
        quiet |= delivery.troubled()  # with no error raised, stdout was closed
        if as_json:
            print(json.dumps(context.env.stats.readings(), indent=2))
        elif not quiet:
            print_statistics(context.env.stats.readings())
    finally:
        for name, produced, delivered in delivery.counts() if not quiet else ():
            print(f"{name}: {produced} records produced, {delivered} delivered", file=sys.stderr)
    if not (quiet or delivery.routes):
        print(
            "The blueprint has no sink. Add one, or see its records with --stdout.", file=sys.stderr
        )
    if not (quiet or simulation.finished):
        again = "; --resume goes on from there" if simulation.state else ""
        print(f"Stopped at {context.env.now:,.1f} s{again}.", file=sys.stderr)
