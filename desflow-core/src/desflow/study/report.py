"""An experiment's report: one HTML file that needs nothing else."""

import json
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs

from desflow.study.charts import Chart, Charts
from desflow.study.designs import Design
from desflow.study.figures import counted
from desflow.study.findings import Findings
from desflow.study.wording import Wording

_MOST_ROWS = 200


class Html(str):
    """Markup, where any other text is escaped."""


def tag(name: str, *parts: object, **attributes: str) -> Html:
    inner = "".join(part if isinstance(part, Html) else escape(str(part)) for part in parts)
    pairs = "".join(
        f' {key.rstrip("_")}="{escape(text)}"' for key, text in attributes.items() if text
    )
    return Html(f"<{name}{pairs}>{inner}</{name}>")


def render(findings: Findings) -> str:
    page = _Page(findings)
    body = "\n".join([page.recommendation(), *page.comparison(), *page.details(), page.method()])
    return Template(Path(__file__).with_suffix(".html").read_text("utf-8")).substitute(
        title=escape(f"{findings.model.simulation.sim_id}: {page.words.headline()}"),
        body=body,
        figures=json.dumps(page.figures).replace("<", "\\u003c"),
        plotly=get_plotlyjs(),
    )


class _Page:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.words = findings, Wording(findings)
        self.charts = Charts(self.words)
        self.figures: list[dict[str, Any]] = []

    def recommendation(self) -> Html:
        findings, words, design = self.findings, self.words, self.charts.subject
        named = findings.recommended or words.all_missed()
        shown = "" if named else f"The figures below are for {words.design(design)}."
        values = [
            tag("li", tag("strong", value), tag("code", path))
            for path, value in design.values.items()
        ]
        return tag(
            "header",
            tag("p", f"{findings.model.simulation.sim_id} · experiment", class_="eyebrow"),
            tag("h1", words.headline()),
            tag("p", words.reason(), " ", shown, class_="lead"),
            tag("div", *map(self._tile, findings.headlines), class_="tiles"),
            tag("ul", *values, class_="values"),
            *(tag("p", text, class_="caveat") for text in words.caveats()),
            class_="missed" if words.all_missed() else "",
        )

    def _tile(self, headline: str) -> Html:
        findings, words, design = self.findings, self.words, self.charts.subject
        name = words.shown(design, headline)
        found, own = findings.estimate(design, name), findings.as_written
        where = f"at {words.group(name)}" if name != headline else ""
        lines = [words.meaning(name), ", ".join(filter(None, [words.span(name, found), where]))]
        if own and own is not design:
            before = findings.estimate(own, words.shown(own, headline))
            lines.append(f"as written: {words.mean(name, before)}")
        return tag(
            "div",
            tag("h3", words.column(headline)),
            tag("p", words.mean(name, found), class_="big"),
            *(tag("p", line) for line in lines if line),
            class_="tile",
        )

    def comparison(self) -> Iterator[Html]:
        findings, words = self.findings, self.words
        bounded = " The dashed line is the bound." if findings.plan.bounds else ""
        intro = f"Each mark is a design, with its {words.confidence} interval.{bounded}"
        rows = words.around(_MOST_ROWS)
        headings = [*words.paths.values(), *["bounds"] * bool(findings.plan.bounds)]
        headings += [*map(words.column, findings.headlines), "runs"]
        table = tag(
            "table",
            tag("thead", tag("tr", *(tag("th", text, scope="col") for text in headings))),
            tag("tbody", *map(self._row, rows)),
        )
        note = (
            f"Under each mean is its difference from {words.design(findings.baseline)}, with the"
            f" {words.confidence} margin, over the replications that both have."
        )
        if len(rows) < len(findings.designs):
            note += f" These are {len(rows)} of the designs; results.csv has them all."
        listing = tag("div", table, class_="scroll", tabindex="0"), tag("p", note, class_="note")
        yield from self._section("Designs compared", intro, self.charts.designs(), *listing)

    def _row(self, design: Design) -> Html:
        findings, words = self.findings, self.words
        cells = [tag("td", value, class_="value") for value in design.values.values()]
        if findings.plan.bounds:
            cells.append(tag("td", tag("span", design.verdict, class_=f"verdict {design.verdict}")))
        for headline in findings.headlines:
            name = words.shown(design, headline)
            found = findings.estimate(design, name)
            group = tag("span", f"{words.group(name)} ", class_="group") if name != headline else ""
            change = words.change(design, headline)
            below = tag("small", "baseline" if design is findings.baseline else change)
            cells.append(
                tag("td", group, words.mean(name, found), below, title=words.span(name, found))
            )
        chosen = "chosen" if design is self.charts.subject else ""
        return tag("tr", *cells, tag("td", f"{design.replications:,}"), class_=chosen)

    def details(self) -> Iterator[Html]:
        start = "No warm-up is set, which suits a place that opens empty."
        if self.findings.model.simulation.warmup:
            start = "The shaded start is left out of every result."
        yield from self._section(
            "Hour by hour",
            "An entity counts in the hour in which it came.",
            self.charts.groups(True),
        )
        yield from self._section("By attribute", "", self.charts.groups(False))
        yield from self._section(
            "Warm-up",
            f"{start} Where work never stops, the warm-up should last until this line levels off or"
            " starts to repeat. If it never stops climbing, work comes faster than it is done.",
            self.charts.warmup(),
        )

    def _section(
        self, title: str, intro: str, charts: Iterable[Chart], *more: Html
    ) -> Iterator[Html]:
        if (figures := list(map(self._figure, charts))) or more:
            grid = tag("div", *figures, class_="charts")
            yield tag("section", tag("h2", title), tag("p", intro, class_="note"), grid, *more)

    def _figure(self, chart: Chart) -> Html:
        self.figures.append({"data": chart.data, "layout": chart.layout})
        caption = tag("figcaption", tag("h3", chart.title), tag("span", chart.note))
        return tag("figure", caption, tag("div", class_="chart"))

    def method(self) -> Html:
        findings, plan = self.findings, self.findings.plan
        counts = [design.replications for design in findings.designs]
        further = f", and those in contention up to {max(counts):,}" * (max(counts) > min(counts))
        facts = [
            f"{counted(sum(counts), 'run')} from seed {findings.seed}. Every design had at least"
            f" {min(counts):,} replications{further}. A replication has the same random numbers in"
            " every design.",
            f"Intervals are {self.words.confidence}. They cover the chance in the simulation, and"
            " not any gap between the model and the world.",
        ]
        if plan.bounds:
            facts.append(
                "A design meets or fails a bound only by a margin that allows for having"
                f" tried {counted(len(counts), 'design')}. Otherwise it is unclear."
            )
        if findings.overrides:
            settings = ", ".join(f"{path} = {value}" for path, value in findings.overrides.items())
            facts.append(f"Set in every design: {settings}.")
        return tag("section", tag("h2", "Method"), *(tag("p", f, class_="note") for f in facts))
