"""What a client can ask to see. These run on the server's thread, and only read."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from math import isfinite
from numbers import Real
from typing import Any

import orjson

from desflow.dashboard.charts import bottleneck, charts
from desflow.dashboard.tail import shorten
from desflow.dashboard.watch import Watch
from desflow.model.graph import flow_graph
from desflow.plugins.records import capture

_MOST_CONTROLS, _LARGEST_CONTROL = 400, 10_000
_LATELY = 32
"""The readings, about 8 s of them, that a rate or the bottleneck is judged by."""


class Views:
    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        self._graph = flow_graph(watch.model)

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
            for time, path, old, new in list(self.watch.changes)
        ]

    def graph(self) -> dict[str, Any]:
        """The model's flow, and apart from it whatever only Python code uses."""
        tasks = self.watch.model.tasks
        nodes = [
            node._asdict() | {"resources": tasks[node.name].resource if node.kind == "task" else []}
            for node in self._graph.nodes
        ]
        drawn = {node.id for node in self._graph.nodes}
        drawn |= {f"resources.{name}" for task in tasks.values() for name in task.resource}
        for part in dict.fromkeys(part for part, _ in self.watch.history.table.columns):
            section, _, name = part.partition(".")
            if part not in drawn and section != "flows":
                held = [name] if section == "resources" else []
                nodes.append(
                    {"id": part, "kind": section[:-1], "name": name, "layer": 0, "resources": held}
                )
        return {"nodes": nodes, "edges": [edge._asdict() for edge in self._graph.edges]}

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
                holder, _, key = path.rpartition(".")
                if key in ("current_cap", "level") and f"{holder}.max_cap" in registry:
                    control["ceiling"] = plain(registry.get(f"{holder}.max_cap").value)
                controls.append(control)
        return {"controls": controls, "matches": len(paths)}

    def charts(self, whole: bool, focus: str | None) -> dict[str, Any]:
        history, parts = self.watch.history, [focus] if focus else []
        if focus and (task := self.watch.model.tasks.get(focus.removeprefix("tasks."))):
            parts += [f"resources.{name}" for name in task.resource]
        return charts(history.whole() if whole else history.recent(), parts)


def plain(value: Any) -> Any:
    """A value that JSON can hold. Infinity is `"inf"`, and an odd object is its type's name."""
    if isinstance(value, float) and not isfinite(value):
        return str(value)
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
