"""A model's flow as plain nodes and edges, for whatever draws it."""

from collections.abc import Iterator
from typing import NamedTuple

from desflow.model.model import Model
from desflow.model.tasks import Task

_DETOURS = {
    "on_fail": "fail",
    "on_balk": "balk",
    "on_renege": "renege",
    "on_interrupt_next": "interrupt",
}


class Node(NamedTuple):
    id: str
    """The model's section and the name, such as `tasks.pack`."""
    kind: str
    """`arrival`, `task`, `store` or `container`."""
    name: str
    layer: int
    """From 0. Every edge leads to a later layer, except one that closes a loop."""


class Edge(NamedTuple):
    source: str
    target: str
    kind: str
    """`arrival`, `next`, `fail`, `balk`, `renege`, `interrupt`, `spawn`, `child`, `get`, `put`."""
    label: str
    """A share, a condition or the like; empty where there is only one way on."""


class Graph(NamedTuple):
    nodes: list[Node]
    """By layer, and within one in the order of the model."""
    edges: list[Edge]


def flow_graph(model: Model) -> Graph:
    sections = ("arrivals", "tasks", "stores", "containers")
    parts = {f"{s}.{name}": (s[:-1], name) for s in sections for name in getattr(model, s)}
    edges = [
        Edge(f"arrivals.{name}", f"tasks.{arrival.spawn}", "arrival", "")
        for name, arrival in model.arrivals.items()
        if arrival.spawn
    ]
    for name, task in model.tasks.items():
        here = f"tasks.{name}"
        edges += [Edge(here, f"tasks.{to}", kind, label) for to, kind, label in _ways_on(task)]
        for kind, move in (("get", task.get), ("put", task.put)):
            if move:
                stock = f"{'stores' if move.store else 'containers'}.{move.stock}"
                ends = (stock, here) if kind == "get" else (here, stock)
                edges.append(
                    Edge(*ends, kind, f"{kind} {move.amount.text}" if move.amount else kind)
                )
    layers = _layers(list(parts), edges)
    nodes = [Node(node, kind, name, layers[node]) for node, (kind, name) in parts.items()]
    return Graph(sorted(nodes, key=lambda node: node.layer), edges)


def _ways_on(task: Task) -> Iterator[tuple[str, str, str]]:
    """Each task that may follow, with the edge's kind and label."""
    if route := task.next:
        total = sum(route.weights.values())
        for target, weight in route.weights.items():
            yield target, "next", f"{100 * weight / total:.3g}%"
        for rule in route.when:
            yield rule.task, "next", f"if {rule.condition.text}"
        if route.default:
            yield route.default, "next", "else" if route.when else ""
    for key, kind in _DETOURS.items():
        if target := getattr(task, key):
            yield target, kind, f"on {kind}"
    if spawn := task.spawn:
        yield spawn.task, "spawn", f"spawn after {spawn.after:g} s" if spawn.after else "spawn"
    for _, _, branch in task.wait.branches() if task.wait else ():
        if branch.task:
            yield branch.task, "child", "waits for"


def _layers(nodes: list[str], edges: list[Edge]) -> dict[str, int]:
    """The longest way to each node, not counting the edges that close loops."""
    onward: dict[str, list[str]] = {node: [] for node in nodes}
    for edge in edges:
        onward[edge.source].append(edge.target)
    targets = {edge.target for edge in edges}
    order = _depth_first(sorted(nodes, key=targets.__contains__), onward)
    rank = {node: place for place, node in enumerate(order)}
    ahead = {node: [to for to in onward[node] if rank[to] > rank[node]] for node in nodes}
    layers = dict.fromkeys(nodes, 0)
    for node in order:
        for to in ahead[node]:
            layers[to] = max(layers[to], layers[node] + 1)
    for node in nodes:  # what nothing leads to stands just before its first use
        if not layers[node] and ahead[node]:
            layers[node] = min(layers[to] for to in ahead[node]) - 1
    return layers


def _depth_first(roots: list[str], onward: dict[str, list[str]]) -> list[str]:
    """Reverse postorder, without recursion, as a chain of tasks may be long."""
    done: list[str] = []
    seen: set[str] = set()
    stack = [("", iter(roots))]
    while stack:
        node, rest = stack[-1]
        if (fresh := next((to for to in rest if to not in seen), None)) is None:
            done.append(node)
            stack.pop()
        else:
            seen.add(fresh)
            stack.append((fresh, iter(onward[fresh])))
    return done[-2::-1]
