"""The report's charts, as Plotly's JSON."""

from collections.abc import Iterator
from html import escape
from typing import Any, NamedTuple

from desflow.model.studies import HOUR
from desflow.model.study_checks import full_name
from desflow.study.designs import Design
from desflow.study.estimates import Estimate
from desflow.study.outputs import split_name
from desflow.study.runs import TRACE_POINTS
from desflow.study.wording import Wording

_BLUE, _GREEN, _AMBER, _GREY, _RED = "#1d5fd1", "#1a8a6a", "#d98a00", "#828c9b", "#c2413b"
_INK = "#18202c"
_MARKS = {
    "fails": (_GREY, "x-thin-open"),
    "unclear": (_AMBER, "diamond"),
    "meets": (_GREEN, "circle"),
}
_MOST_LABELS = 30
_HOUR_TICKS = {"nticks": 8, "tickangle": 0}


class Chart(NamedTuple):
    title: str
    note: str
    data: list[dict[str, Any]]
    layout: dict[str, Any]


def _text(text: str) -> str:
    """Plotly reads some tags in its labels, and no entity for a quote."""
    return escape(text, quote=False)


class Charts:
    def __init__(self, words: Wording) -> None:
        self._words, self._findings = words, words.findings
        self.subject = words.subject()

    def designs(self) -> Iterator[Chart]:
        """Each measure of every design: against the objective, or else design by design."""
        findings, words = self._findings, self._words
        across = findings.objective if findings.plan.bounds else None
        bounded = {full_name(findings.model, bound.measure) for bound in findings.plan.bounds}
        for name in findings.headlines:
            if name == across or (across and bounded != {across} and name not in bounded):
                continue
            order = sorted(findings.designs, key=lambda design: design.number)
            groups = {verdict: [d for d in order if d.verdict == verdict] for verdict in _MARKS}
            data = [
                self._points(members, name, across, verdict if bounded else "design")
                for verdict, members in groups.items()
                if members
            ]
            if findings.recommended:
                data.append(self._points([findings.recommended], name, across, "recommended"))
            xaxis: dict[str, Any] = {"title": {"text": "design"}}
            if across:
                xaxis = self._axis(across) | {"title": {"text": _text(words.title(across))}}
            elif len(order) <= _MOST_LABELS:
                labels = [_text(", ".join(map(str, d.values.values()))) for d in order]
                xaxis = {"tickvals": [d.number for d in order], "ticktext": labels}
                xaxis["title"] = {"text": _text(", ".join(words.paths.values()))}
            layout = {"xaxis": xaxis, "yaxis": self._axis(name), "showlegend": len(data) > 1}
            limits = self._limits(name, split_name(words.shown(self.subject, name))[1])
            yield Chart(words.column(name), words.meaning(name), data, layout | limits)

    def _points(
        self, designs: list[Design], name: str, across: str | None, label: str
    ) -> dict[str, Any]:
        words, estimate = self._words, self._findings.estimate
        found = [estimate(design, words.shown(design, name)) for design in designs]
        colour, symbol = _MARKS.get(label, (_BLUE, "star" if label == "recommended" else "circle"))
        xs: list[Any] = [design.number for design in designs]
        if across:
            xs = self._series(across, [estimate(design, across) for design in designs], "")["y"]
        hints = [
            f"<b>{_text(words.design(design))}</b><br>{words.mean(name, each)}"
            f" {_text(words.group(words.shown(design, name)))}<br>{words.span(name, each)}"
            for design, each in zip(designs, found, strict=True)
        ]
        size = 17 if label == "recommended" else 8
        marker = {"color": colour, "symbol": symbol, "size": size}
        points = {"x": xs, "name": label, "mode": "markers", "marker": marker}
        return (
            self._series(name, found, colour) | points | {"hovertext": hints, "hoverinfo": "text"}
        )

    def groups(self, by_hour: bool) -> Iterator[Chart]:
        """Each measure by hour or by attribute, beside the designs worth comparing with."""
        words, findings = self._words, self._findings
        for own, spec in findings.model.measures.items():
            for by in (by for by in spec.by if (by == HOUR) == by_hour):
                name, compared = f"measures.{own}", self._compared()
                names = sorted({n for d, _, _ in compared for n in d.samples.groups(name, by)})
                data = []
                for design, label, colour in compared:
                    found = [findings.estimate(design, each) for each in names]
                    series: dict[str, Any] = self._series(name, found, colour) | {
                        "x": [_text(words.group(each)) for each in names],
                        "name": _text(f"{label}: {words.design(design)}"),
                        "marker": {"color": colour},
                        "hovertemplate": f"{label}: %{{y}}<extra></extra>",
                    }
                    dash = "solid" if design is self.subject else "dot"
                    line = {"mode": "lines+markers", "line": {"dash": dash, "width": 2}}
                    bars = {"type": "bar", "error_y": series["error_y"] | {"color": _INK}}
                    data.append(series | (line if by_hour and not spec.staff_hours else bars))
                layout: dict[str, Any] = {
                    "xaxis": {"type": "category", **(_HOUR_TICKS if by_hour else {})},
                    "yaxis": self._axis(name),
                }
                layout |= self._limits(name, by) | {"showlegend": True, "hovermode": "x unified"}
                worked = spec.staff_hours and not by_hour
                meaning = "hours of work" if worked else words.meaning(name)
                if names:
                    yield Chart(f"{words.title(name)} by {by}", meaning, data, layout)

    def _compared(self) -> list[tuple[Design, str, str]]:
        findings, best = self._findings, self._findings.recommended
        label = "recommended" if best else "closest" if self._words.all_missed() else "baseline"
        found = [(self.subject, label, _BLUE)]
        if miss := self._words.nearest_miss():
            found.append((miss, "nearest miss", _AMBER))
        if (own := findings.as_written) and all(own is not design for design, _, _ in found):
            found.append((own, "as written", _GREY))
        return found

    def warmup(self) -> Iterator[Chart]:
        simulation, until = self._findings.model.simulation, self._findings.model.run.until
        if until is None:
            return
        span = until - simulation.initial_time
        units = ((86400, "days"), (3600, "hours"), (60, "minutes"))
        size, unit = next((each for each in units if span >= 3 * each[0]), (1, "seconds"))
        trace = self.subject.trace
        times = [span * step / TRACE_POINTS / size for step in range(len(trace))]
        line = {"x": times, "y": trace, "mode": "lines", "line": {"color": _BLUE, "width": 2}}
        layout: dict[str, Any] = {
            "xaxis": {"title": {"text": f"{unit} from the start"}, "hoverformat": ".3~f"},
            "yaxis": {"rangemode": "tozero", "hoverformat": ".3~r"},
            "showlegend": False,
        }
        if simulation.warmup:
            band = {"type": "rect", "x0": 0, "x1": simulation.warmup / size, "y0": 0, "y1": 1}
            look = {"yref": "paper", "fillcolor": "rgba(217,138,0,.16)", "line": {"width": 0}}
            layout["shapes"] = [band | look]
        design = self.subject
        note = f"mean of {design.replications} runs of {self._words.design(design)}"
        yield Chart("entities in the model", note, [line], layout)

    def _axis(self, name: str) -> dict[str, Any]:
        return {"ticksuffix": self._words.unit(name)[1], "hoverformat": ".3~r"}

    def _series(self, name: str, found: list[Estimate | None], colour: str) -> dict[str, Any]:
        scale = self._words.unit(name)[0]

        def reach(end: int) -> list[float]:
            ends = [(each[end], each.mean) if each else (None, 0) for each in found]
            return [0 if value is None else abs(value - mean) * scale for value, mean in ends]

        bars = {
            "array": reach(2),
            "arrayminus": reach(1),
            "color": colour,
            "thickness": 1,
            "width": 0,
        }
        return {"y": [each and each.mean * scale for each in found], "error_y": bars}

    def _limits(self, name: str, by: str) -> dict[str, Any]:
        """A line for each bound that the values on this chart must keep to."""
        shapes = [
            {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": height, "y1": height}
            | {"line": {"color": _RED, "width": 1.5, "dash": "dash"}, "layer": "below"}
            for bound in self._findings.plan.bounds
            if full_name(self._findings.model, bound.measure) == name and (bound.every or "") == by
            for height in [bound.limit * self._words.unit(name)[0]]
        ]
        return {"shapes": shapes}
