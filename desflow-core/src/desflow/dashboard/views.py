"""What a client can ask to see. These run on the server's thread, and only read."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from math import isfinite
from numbers import Real
from typing import Any

import orjson

from desflow.core.config import DistributionConfig
from desflow.dashboard.charts import bottleneck, charts
from desflow.dashboard.tail import shorten
from desflow.dashboard.watch import Watch
from desflow.model.graph import flow_graph
from desflow.plugins.records import capture
from desflow.plugins.units import to_rate, to_seconds

_MOST_CONTROLS, _LARGEST_CONTROL = 1000, 10_000
_MOST_LOOSE = 200
_KINDS = {"queue_length": "resource", "level": "store", "finished": "task"}
_UNITS: dict[Any, str] = {to_rate: "/s", to_seconds: "s"}
_LATELY = 32
"""The readings, about 8 s of them, that a rate or the bottleneck is judged by."""


class Views:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self._graph = flow_graph(watch.model)
        self._units = dict(_units(watch))

    def given(self, query: Mapping[str, str]) -> dict[str, Callable[[], Any]]:
        """Each view by name, for the options in a request's query."""
        return {
            "state": self.state,
            "parameters": self.parameters,
            "changes": self.changes,
            "records": self.watch.tail.events,
            "graph": self.graph,
            "controls": partial(self.controls, query.get("search", "")),
            "charts": partial(self.charts, query.get("span") == "whole", query.get("focus")),
        }

    def state(self) -> dict[str, Any]:
        watch = self.watch
        progress, lately = watch.control.progress(), watch.history.recent(_LATELY)
        if watch.ended:
            status = "finished" if watch.simulation.finished else "stopped"
        else:
            status = "paused" if progress.paused else "running"
        return {
            "sim_id": watch.model.simulation.sim_id,
            "run_id": watch.env.delivery.run.run_id,
            "status": status,
            "sim_ts": progress.now,
            "timestamp": progress.logical_time.isoformat(timespec="milliseconds"),
            "sim_seconds": progress.now - watch.start,
            "wall_seconds": watch.wall_seconds,
            "factor": progress.factor,
            "backfilling": progress.backfilling,
            "share": progress.share,
            "lag": 0.0 if watch.ended else progress.lag,
            "sinks": [
                {"name": name, "delivered": delivered, "backlog": max(0, produced - delivered)}
                for name, produced, delivered in progress.sinks
            ],
            "bottleneck": bottleneck(lately),
            "parts": watch.parts,
            "rates": {
                part: lately.overall(part, total)
                for part, total in lately.columns
                if total in ("arrived", "finished")
            },
        }

    def parameters(self) -> dict[str, Any]:
        return {path: plain(value) for path, value in self.watch.control.parameters().items()}

    def changes(self) -> list[dict[str, Any]]:
        return [
            {"sim_ts": time, "path": path, "old": _brief(old), "new": _brief(new)}
            | {"unit": self._units.get(path)}
            for time, path, old, new in list(self.watch.changes)
        ]

    def graph(self) -> dict[str, Any]:
        """The model's flow, and apart from it whatever only Python code uses."""
        nodes = [node._asdict() | {"resources": self._held(node.id)} for node in self._graph.nodes]
        drawn = {*(node["id"], *node["resources"]) for node in nodes}
        loose = (
            {
                "id": part,
                "kind": _KINDS[measure],
                "name": part.partition(".")[2],
                "resources": [part] if measure == "queue_length" else [],
            }
            for part, measure in self.watch.history.table.columns
            if measure in _KINDS and part not in drawn
        )
        edges = [edge._asdict() for edge in self._graph.edges]
        return {"nodes": [*nodes, *islice(loose, _MOST_LOOSE)], "edges": edges}

    def _held(self, part: str) -> list[str]:
        """The resources of a part that is a task."""
        section, _, name = part.partition(".")
        task = self.watch.model.tasks.get(name) if section == "tasks" else None
        return [f"resources.{resource}" for resource in task.resource] if task else []

    def controls(self, search: str) -> dict[str, Any]:
        """The first paths that hold every word of `search`."""
        registry = self.watch.env.registry
        paths = registry.paths()
        for word in search.lower().split():
            paths = [path for path in paths if word in path.lower()]
        controls = []
        for path in islice(paths, _MOST_CONTROLS):
            with suppress(KeyError):  # the run has just removed it
                control = _control(path, registry.get(path).value)
                control["unit"] = self._units.get(path)
                holder, _, key = path.rpartition(".")
                if key in ("current_cap", "level") and f"{holder}.max_cap" in registry:
                    control["ceiling"] = plain(registry.get(f"{holder}.max_cap").value)
                controls.append(control)
        return {"controls": controls, "matches": len(paths)}

    def charts(self, whole: bool, focus: str | None) -> dict[str, Any]:
        history, parts = self.watch.history, [focus, *self._held(focus)] if focus else []
        return charts(history.whole() if whole else history.recent(), parts)


def _units(watch: Watch) -> Iterator[tuple[str, str]]:
    """The paths that hold a rate or a time. A drawn field's mean may be anything else."""
    model = watch.model
    timed = {f"arrival.{name}": arrival.gap for name, arrival in model.arrivals.items()}
    timed |= {f"service.{name}": service for name, service in model.services.items()}
    timed |= {f"tasks.{name}.patience": task.patience for name, task in model.tasks.items()}
    for name, resource in model.resources.items():
        timed |= {f"breakdown.{name}.{part}": config for part, config in resource.breakdown or ()}
    for name, config in timed.items():
        if isinstance(config, DistributionConfig):
            for key, parameter in config.family.parameters().items():
                if parameter.convert in _UNITS:
                    yield f"{model.simulation.sim_id}.{name}.{key}", _UNITS[parameter.convert]


def plain(value: Any) -> Any:
    """A value that JSON can hold. Infinity is `"inf"`, and an odd object is its type's name."""
    if isinstance(value, float):
        return value if isfinite(value) else str(value)
    try:
        return orjson.loads(capture(value))
    except TypeError:
        return f"<{type(value).__name__}>"


def _brief(value: Any) -> Any:
    shown = plain(value)
    if isinstance(shown, list | dict):
        shown = capture(shown).decode()
    return shorten(shown) if isinstance(shown, str) else shown


def _control(path: str, value: Any) -> dict[str, Any]:
    shown = plain(value)
    if isinstance(value, bool):
        kind = "switch"
    elif isinstance(value, Real):
        kind = "whole" if isinstance(value, int) else "number"
    else:
        kind = "text" if isinstance(value, str) else "json"
    if len(capture(shown)) > _LARGEST_CONTROL:
        kind, shown = "large", None
    return {"path": path, "value": shown, "kind": kind}
