"""A model's flow, drawn in text."""

from collections import defaultdict
from collections.abc import Iterator

from desflow.model.graph import Edge, Graph
from desflow.model.model import Model


def draw(model: Model, graph: Graph) -> str:
    return "\n".join(_lines(model, graph))


def _lines(model: Model, graph: Graph) -> Iterator[str]:
    nodes = {node.id: node for node in graph.nodes}
    onward: dict[str, list[Edge]] = defaultdict(list)
    details = {f"tasks.{name}": list(task.resource) for name, task in model.tasks.items()}
    for edge in graph.edges:
        if edge.kind == "get":
            details[edge.target].append(f"{edge.label} from {nodes[edge.source].name}")
        elif edge.kind == "put":
            details[edge.source].append(f"{edge.label} in {nodes[edge.target].name}")
        else:
            onward[edge.source].append(edge)
    seen: set[str] = set()
    for root in [node for kind in ("arrival", "task") for node in graph.nodes if node.kind == kind]:
        if root.id in seen:
            continue
        if seen:
            yield ""
        stack = [(root.id, "● " if root.kind == "arrival" else "○ ", "")]
        while stack:
            node, lead, indent = stack.pop()
            if node in seen:
                yield f"{lead}{nodes[node].name} (above)"
                continue
            seen.add(node)
            uses = f"  [{', '.join(details[node])}]" if details.get(node) else ""
            yield f"{lead}{nodes[node].name}{uses}"
            stack += reversed(list(_branches(onward[node], indent)))


def _branches(edges: list[Edge], indent: str) -> Iterator[tuple[str, str, str]]:
    """Each target, the text before its name, and the indent of what follows it."""
    if len(edges) == 1 and not edges[0].label:
        yield edges[0].target, f"{indent}↓ ", indent
        return
    for place, edge in enumerate(edges, 1):
        corner, rail = ("└─", "   ") if place == len(edges) else ("├─", "│  ")
        label = f" {' '.join(edge.label.split())} " if edge.label else ""
        yield edge.target, f"{indent}{corner}{label}→ ", indent + rail
