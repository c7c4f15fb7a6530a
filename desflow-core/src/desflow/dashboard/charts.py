"""What the history shows: the lines of each chart, and the bottleneck."""

from typing import Any

from desflow.dashboard.history import Numbers, Table

_MOST_LINES = 8
_LEVELS, _TOTALS = ("queue_length", "level"), ("waited", "busy", "finished")


def charts(table: Table, focus: list[str]) -> dict[str, Any]:
    """Lines for the parts in `focus`, or else for those with the most to show."""

    def foremost(measure: str) -> list[str]:
        parts = [part for part in table.parts_with(measure) if part in focus or not focus]
        ranked = sorted(parts, key=lambda part: _prominence(table, part), reverse=True)
        return sorted(ranked[:_MOST_LINES], key=parts.index)

    def lines(parts: list[str], total: str, per: str | None, count: str | None) -> dict[str, Any]:
        having = (part for part in parts if (part, total) in table.columns)
        return {part: _compact(table.rolling(part, total, per, count)) for part in having}

    def levels(parts: list[str], measure: str) -> dict[str, Any]:
        return {part: _compact(table.series(part, measure)) for part in parts}

    resources, tasks = foremost("queue_length"), foremost("finished")
    return {
        "times": table.times,
        "queue_length": levels(resources, "queue_length"),
        "utilization": lines(resources, "busy", "available", None),
        "throughput": lines(tasks, "finished", None, "finished"),
        "wait": lines(tasks, "waited", "started", "started"),
        "level": levels(foremost("level"), "level"),
    }


def _compact(numbers: Numbers) -> Any:
    return numbers.astype("float32")


def _prominence(table: Table, part: str) -> list[float]:
    """Long queues and waits come first, and then hard work."""
    columns = table.columns
    levels = [table.series(part, m).mean() if (part, m) in columns else 0 for m in _LEVELS]
    return levels + [table.overall(part, m) if (part, m) in columns else 0 for m in _TOTALS]


def bottleneck(table: Table) -> str | None:
    """Of the resources that are mostly busy and have a queue, the one with the longest."""
    queues = {
        part: queue
        for part in table.parts_with("available")
        if (queue := float(table.series(part, "queue_length").mean())) >= 0.5
        and (
            table.overall(part, "busy", "available") >= 0.7 or not table.overall(part, "available")
        )
    }
    return max(queues, key=queues.__getitem__, default=None)
