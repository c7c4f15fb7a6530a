"""The commands that look things up: a blueprint's paths, the plugins, the schema, the examples."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from desflow.cli.display import print_table
from desflow.cli.running import AsJson, File
lazy from desflow.context.builder import SimulationContext
lazy from desflow.core.distributions import DISTRIBUTIONS
lazy from desflow.model.schema import blueprint_schema
lazy from desflow.plugins.discovery import READERS, SINKS, SOURCES, Catalogue
lazy from desflow.plugins.errors import DesflowError, PluginError, suggest

_EXAMPLES = Path(__file__).parents[1] / "examples"


def check(file: File) -> None:
    """Check a blueprint without running it, and list its registry paths."""
    paths = SimulationContext.unchecked(file).check()
    print(f"{file} is valid.", file=sys.stderr)
    print_table(
        ["path", "value"], ([path, repr(value)] for path, value in paths.items()), sys.stdout
    )


def plugins(as_json: AsJson = False) -> None:
    """List the installed sinks, sources, distribution families and trace readers."""
    catalogues: list[Catalogue[Any]] = [SINKS, SOURCES, DISTRIBUTIONS, READERS]
    header, rows = ["kind", "name", "package", "status"], []
    for catalogue in catalogues:
        for name in catalogue:
            try:
                catalogue.find(name)
                status = "ok"
            except PluginError as error:
                status = str(error)
            rows.append([catalogue.noun, name, ", ".join(catalogue.providers(name)), status])
    if as_json:
        print(json.dumps([dict(zip(header, row, strict=True)) for row in rows], indent=2))
    else:
        print_table(header, rows, sys.stdout)


def schema() -> None:
    """Print the JSON Schema of a blueprint, for an editor."""
    print(json.dumps(blueprint_schema(), indent=2))


def examples(
    name: Annotated[
        str | None, Argument(help="The example to copy; all are listed without.")
    ] = None,
    folder: Annotated[Path, Argument(help="Where to copy it.")] = Path(),
) -> None:
    """List the examples, or copy one out."""
    # An example's other files are called `<name>_...`.
    known = {path.stem: path for path in sorted(_EXAMPLES.glob("*.yaml")) if "_" not in path.stem}
    if name is None:
        rows = (
            [stem, path.read_text("utf-8").split("\n")[0].lstrip("# ")]
            for stem, path in known.items()
        )
        print_table(["example", "what it shows"], rows, sys.stdout)
        return
    if (name := name.removesuffix(".yaml")) not in known:
        raise DesflowError(f"there is no example '{name}'; {suggest(name, known)}")
    files = {folder / path.name: path.read_bytes() for path in _EXAMPLES.glob(f"{name}[._]*")}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise DesflowError(f"{path} exists and differs; move it, or name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in sorted(files.items()):
        path.write_bytes(content)
        print(path)
    print(f"Try: desflow run {folder / known[name].name} --sample 5", file=sys.stderr)
