"""The runs in a state folder: which one to go on with, and whether the model is still the same."""

import hashlib
import json
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import simpy

from desflow.connectors.journal import StateError, keeping
from desflow.connectors.state import Landed, RunState, lock, read_header, run_folders
from desflow.core.config import DistributionConfig
from desflow.core.registry import SimulationRegistry
from desflow.model.model import Model
from desflow.model.parameters import register
from desflow.plugins.errors import suggest

DEFAULT_FOLDER = Path(".desflow")
_UNSHAPING = (
    "simulation",
    "run",
    "egress",
    "ingress",
    "sink",
    "source",
    "batching",
    "experiment",
    "measures",
)


def identity(root: Path, blueprint: Path | None, sim_id: str) -> str:
    """What makes two runs runs of the same thing. It survives moving the project's folder."""
    if blueprint is None:
        return f"sim_id:{sim_id}"
    return Path(os.path.relpath(blueprint.resolve(), root.resolve())).as_posix()


def fingerprint(data: dict[str, Any], model: Model) -> dict[str, str]:
    """A hash of each section that shapes the records. Connectors' options are not among them."""
    sections = {name: value for name, value in data.items() if value and name not in _UNSHAPING}
    # A program works its start out afresh each time, and the one that was stored is used.
    settings = {k: v for k, v in data["simulation"].items() if not isinstance(v, datetime)}
    free = ("max_entities", "max_steps", "lag_interval", "strict")
    sections["simulation"] = sorted((k, v) for k, v in settings.items() if k not in free)
    run = model.run
    sections["run"] = [run.stop, run.drain and [run.drain, run.until], run.on_unhandled_failure]
    sections["egress"] = [
        [type(each.connector), each.when, each.tasks, each.population, each.disorder]
        for each in model.sinks
    ]
    sections["ingress"] = [type(each.connector) for each in model.sources]
    return {
        name: hashlib.sha256(json.dumps(_plain(value)).encode()).hexdigest()[:16]
        for name, value in sections.items()
    }


def _plain(value: Any) -> Any:
    """Data with no memory address in it. What code does is left for checkpoints to judge."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, dict) or hasattr(type(value), "model_fields"):
        return [[str(key), _plain(item)] for key, item in dict(value).items() if item is not None]
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, DistributionConfig | os.PathLike) or hasattr(value, "source"):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)


def runs(root: Path) -> list[tuple[Path, dict[str, Any]]]:
    """Each run's folder and header, oldest first."""
    found = [(folder, read_header(folder)) for folder in run_folders(root)]
    return sorted(found, key=lambda run: run[1]["created"])


def find_run(root: Path, name: str) -> Path:
    """The folder of a run, from its id, the start of its id, its folder, or `latest`."""
    if (Path(name) / "journal").is_file():
        return Path(name)
    folders = sorted(run_folders(root))
    if name == "latest" and folders:
        return runs(root)[-1][0]
    matches = [folder for folder in folders if folder.name.startswith(name)]
    if len(matches) != 1:
        hint = suggest(name, (folder.name for folder in matches or folders))
        raise StateError(f"'{name}' names {len(matches) or 'no'} runs in {root}; {hint}")
    return matches[0]


def claim(root: Path, name: str) -> tuple[RunState | None, Any]:
    """An identity's latest unfinished run, or else its latest; and a lock on the identity."""
    with keeping(root):
        root.mkdir(parents=True, exist_ok=True)
    held = lock(
        root / f".{hashlib.sha256(name.encode()).hexdigest()[:16]}.lock", f"the state in {root}"
    )
    try:
        own = [folder for folder, header in reversed(runs(root)) if header["identity"] == name]
        unfinished = (f for f in own if not RunState.load(f, read_only=True).finished)
        folder = next(unfinished, own[0] if own else None)
        return folder and RunState.load(folder, read_only=False), held
    except BaseException:
        held.close()
        raise


def require_same(state: RunState, hashes: dict[str, str], ignored: tuple[str, ...] = ()) -> None:
    stored = state.header["model"]
    names = sorted(n for n in {*stored, *hashes} - {*ignored} if stored.get(n) != hashes.get(n))
    if names:
        raise StateError(
            f"the model has changed since the run {state.folder.name} began,"
            f" in: {', '.join(names)}. Undo the change, or start a new run without --resume."
        )


def summary(folder: Path) -> dict[str, Any]:
    state = RunState.load(folder, read_only=True)
    status = "finished" if state.finished else "unfinished"
    try:
        lock(folder / "lock", "").close()
    except StateError:
        status = status if state.finished else "running"
    header = state.header
    blueprint = blueprint_of(state)
    return {
        "run_id": folder.name,
        "blueprint": blueprint and os.path.relpath(blueprint),
        "sim_id": header["sim_id"],
        "seed": header["seed"],
        "created": header["created"],
        "status": status,
        "sim_time": state.reached or 0,
        "records": state.checkpoints.records,
        "changes": len(state.changes),
    }


def blueprint_of(state: RunState) -> Path | None:
    name = state.header["identity"]
    return None if name.startswith("sim_id:") else (state.folder.resolve().parent / name).resolve()


def as_scenario(state: RunState, model: Model) -> list[dict[str, Any]]:
    """A run's live changes as scenario steps, less those that the registry refused."""
    registry, start, steps = (
        SimulationRegistry(simpy.Environment()),
        model.simulation.initial_time,
        [],
    )
    register(model, registry)
    planned = [
        Landed(start + step.at, step.path, step.value) for step in model.scenario if step.path
    ]
    for change in sorted([*planned, *state.changes], key=lambda change: change.time):
        with suppress(KeyError, ValueError):
            if not change.path.startswith(f"{model.simulation.sim_id}.actors."):
                registry.set(change.path, change.value, quietly=True)
            if not any(change is step for step in planned):
                steps.append(
                    {"at": change.time - start, "path": change.path, "value": change.value}
                )
    return steps
