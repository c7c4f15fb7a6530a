"""The commands put together, and how their errors are shown."""

import logging
import os
import sys
import traceback
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated, Any

import typer

from desflow.cli import analysis, catalogue, running, studies
lazy from desflow.plugins.errors import DesflowError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    help="Run a model of a working process, and stream what happens in it.",
)
_PANELS: dict[str, list[Any]] = {
    "Run": [running.run, catalogue.check, running.runs, running.replay],
    "Study": [*studies.COMMANDS, *analysis.COMMANDS],
    "Look up": [catalogue.examples, catalogue.plugins, catalogue.schema],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"desflow-core {version('desflow-core')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


class _Stderr(logging.Handler):
    """Looks stderr up for each line, so that lines appear above a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(f"{prefix}{record.getMessage()}", file=sys.stderr)


def run_command() -> None:
    logging.getLogger("desflow").addHandler(_Stderr())
    logging.getLogger("desflow").setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.NullHandler())  # connectors report their clients' faults
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        _refuse_namesake()
        try:
            app(prog_name="desflow")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (DesflowError, OSError) as error:
        sys.exit(f"Error: {error}")
    except Exception as error:
        if not (where := _in_user_code(error)):
            raise
        sys.exit(f"Error: {where}: {type(error).__name__}: {error}")


def _in_user_code(error: Exception) -> str | None:
    """The deepest line of the user's own code that an error passed through."""
    package = Path(__file__).parents[1]
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        inside = path.is_relative_to(package) or path.is_relative_to(sys.base_prefix)
        if path.is_file() and not inside and "site-packages" not in path.parts:
            return f"{frame.filename}:{frame.lineno}, in {frame.name}"
    return None


def _refuse_namesake() -> None:
    try:
        other = version("desflow")
    except PackageNotFoundError:
        return
    sys.exit(
        f"Error: the unrelated distribution desflow {other} is installed beside desflow-core, and"
        " they overwrite each other's files. Uninstall both, then install desflow-core again."
    )
