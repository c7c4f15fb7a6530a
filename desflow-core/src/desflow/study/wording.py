"""Findings as people read them, on a terminal and in the report alike."""

from collections.abc import Iterator
from itertools import takewhile
from math import floor, log10

from desflow.model.studies import HOUR, Bound, Measure
from desflow.model.study_checks import full_name
from desflow.study.estimates import OBSERVED, Estimate
from desflow.study.figures import counted, figure
from desflow.study.outputs import split_name
lazy from desflow.study.designs import Design
lazy from desflow.study.findings import Findings


class Wording:
    def __init__(self, findings: Findings) -> None:
        self.findings, self.plan = findings, findings.plan
        self.confidence = f"{100 * self.plan.confidence:g}%"
        self.paths = _distinguished(list(findings.baseline.values))
        """A short name for each swept path."""

    def spec(self, name: str) -> Measure | None:
        own = split_name(name)[0].partition("measures.")
        return None if own[0] else self.findings.model.measures[own[2]]

    def title(self, name: str) -> str:
        """A measure's own name without its group, or a statistic's without its section."""
        title = split_name(name)[0].partition(".")[2]
        return title.replace("_", " ") if self.spec(name) else title

    def meaning(self, name: str) -> str:
        if (spec := self.spec(name)) is None:
            return name
        return {
            "service_level": f"share started within {spec.within or 0:g} s",
            "abandonment": "share who gave up",
            "time_in_system": "mean time in the system",
            "staff_hours": "hours on the roster",
        }[spec.kind]

    def unit(self, name: str) -> tuple[float, str]:
        """What to multiply a value by, and what to write after it."""
        if spec := self.spec(name):
            return (100, "%") if spec.is_share else (1, " h" if spec.staff_hours else " s")
        return 1, " s" if OBSERVED.fullmatch(name) else "%" if ".utilization" in name else ""

    def amount(self, name: str, value: float) -> str:
        scale, unit = self.unit(name)
        return f"{round(value * scale, 1):g}%" if unit == "%" else figure(value, 3) + unit

    def mean(self, name: str, found: Estimate | None) -> str:
        return self.amount(name, found.mean) if found else "-"

    def span(self, name: str, found: Estimate | None) -> str:
        """An interval, or nothing for a value that never varies."""
        if found is None or found.low is None or found.high is None or found.low == found.high:
            return ""
        return f"{self.amount(name, found.low)} to {self.amount(name, found.high)}"

    def change(self, design: Design, name: str) -> str:
        """The paired difference in what `shown` gives. That of two percentages is in points."""
        base = self.findings.baseline
        own, theirs = self.shown(design, name), self.shown(base, name)
        if (found := design.samples.minus(base.samples, own, self.plan.confidence, theirs)) is None:
            return "-"
        scale, unit = self.unit(name)
        mean, margin = abs(found.mean) * scale, ((found.high or found.mean) - found.mean) * scale
        text = figure(mean, 3)
        if margin > 1e-9:  # the margin's first digit says how many are worth showing
            places = max(0, -floor(log10(margin / 2)))
            text = f"{mean:,.{places}f} ± {margin:,.{places}f}"
        text = ("−" if found.mean < 0 else "+" if found.mean else "") + text
        return text + (" pt" if unit == "%" else unit)

    def group(self, name: str) -> str:
        _, by, group = split_name(name)
        return f"{group}:00" if by == HOUR else group

    def design(self, design: Design) -> str:
        values = (f"{self.paths[path]} {value}" for path, value in design.values.items())
        return ", ".join(values) or "the model as written"

    def bound(self, bound: Bound) -> str:
        name = full_name(self.findings.model, bound.measure)
        side = "at most" if bound.at_least is None else "at least"
        every = f" in every {bound.every}" if bound.every else ""
        return f"{self.title(name)} {side} {self.amount(name, bound.limit)}{every}"

    def column(self, name: str) -> str:
        """A heading for what `shown` gives."""
        every = [c.bound.every for c in self.findings.baseline.checks if _is_of(c.name, name)]
        return self.title(name) + (f", worst {every[0]}" if every and every[0] else "")

    def shown(self, design: Design, name: str) -> str:
        """What stands for a measure in a comparison: its worst group if each is bounded."""
        return next((check.name for check in design.checks if _is_of(check.name, name)), name)

    def headline(self) -> str:
        findings = self.findings
        if findings.recommended:
            return f"Recommended: {self.design(findings.recommended)}"
        passed = sum(design.verdict == "meets" for design in findings.designs)
        if not passed:
            return f"No design meets the bounds with {self.confidence} confidence"
        if findings.objective:
            return f"No design has a value for {self.title(findings.objective)}"
        designs = counted(len(findings.designs), "design")
        if self.plan.bounds:
            return f"The bounds are met by {passed} of {designs}"
        return f"{designs} compared"

    def reason(self) -> str:
        findings, bounds = self.findings, " and ".join(map(self.bound, self.plan.bounds))
        if self.all_missed():
            return f"They ask for {bounds}. The closest is {self.design(self.closest())}."
        if findings.recommended is None or findings.objective is None:
            asked = f"They ask for {bounds}. " * bool(bounds)
            return f"{asked}A recommendation needs a measure to minimize or maximize."
        best = (
            f"the {'highest' if self.plan.maximize else 'lowest'} {self.title(findings.objective)}"
        )
        among = f" among those that keep {bounds}, with {self.confidence} confidence" * bool(bounds)
        return f"Of {counted(len(findings.designs), 'design')}, it has {best}{among}."

    def all_missed(self) -> bool:
        return all(design.verdict != "meets" for design in self.findings.designs)

    def closest(self, designs: list[Design] | None = None) -> Design:
        """The design whose worst bound is missed by least, in proportion."""
        return max(
            designs or self.findings.designs,
            key=lambda d: min((c.margin / (abs(c.bound.limit) or 1) for c in d.checks), default=0),
        )

    def subject(self) -> Design:
        """The design to show in detail."""
        return self.closest() if self.all_missed() else self.findings.baseline

    def around(self, count: int) -> list[Design]:
        """That one, its rivals, the model's own and those that rank nearest, in their order."""
        findings, subject = self.findings, self.subject()
        ranks = {design: rank for rank, design in enumerate(findings.designs)}
        nearest = sorted(ranks, key=lambda design: abs(ranks[design] - ranks[subject]))
        wanted = [subject, findings.as_written, self.nearest_miss(), *findings.rivals, *nearest]
        return sorted(list(dict.fromkeys(filter(None, wanted)))[:count], key=ranks.__getitem__)

    def nearest_miss(self) -> Design | None:
        """Of the designs with a better objective than the recommended one, the closest."""
        designs, best = self.findings.designs, self.findings.recommended
        return self.closest(better) if best and (better := designs[: designs.index(best)]) else None

    def caveats(self) -> Iterator[str]:
        findings, best = self.findings, self.findings.recommended
        unclear = [design for design in findings.rivals if design.verdict == "unclear"]
        if unclear:
            yield (
                f"{counted(len(unclear), 'design')} came too close to a bound to pass or fail in"
                f" {self.plan.most:,} replications{', and could be better' * bool(best)}:"
                f" {self._listed(unclear)}. A higher max_replications may settle it."
            )
        if level := [design for design in findings.rivals if design.verdict == "meets"]:
            yield f"Level with it on {self.title(findings.objective or '')}: {self._listed(level)}."
        if edges := [self.paths[path] for path in self.paths if best and self._at_edge(best, path)]:
            named = ", ".join(edges)
            yield f"It is at an end of the range swept for {named}; a better design may lie beyond."

    def _listed(self, designs: list[Design]) -> str:
        more = f"; and {len(designs) - 3} more" if len(designs) > 3 else ""
        return "; ".join(map(self.design, designs[:3])) + more

    def _at_edge(self, best: Design, path: str) -> bool:
        values = {repr(d.values[path]): d.values[path] for d in self.findings.designs}.values()
        numeric = all(type(value) in (int, float) for value in values)
        return numeric and len(values) > 2 and best.values[path] in {min(values), max(values)} - {0}


def _is_of(name: str, measure: str) -> bool:
    return measure in (name, split_name(name)[0])


def _distinguished(paths: list[str]) -> dict[str, str]:
    """Each path less the parts that all share, so shifts' caps go by the shifts' names."""

    def shared(lists: list[list[str]]) -> int:
        return len(list(takewhile(lambda same: len(set(same)) == 1, zip(*lists, strict=False))))

    parts = [path.split(".") for path in paths]
    start, end = shared(parts), shared([each[::-1] for each in parts])
    short = [".".join(each[start : len(each) - end]) for each in parts]
    plain = [path.partition(".")[2].removesuffix(".current_cap") for path in paths]
    names = short if start and all(short) else plain if len(set(plain)) == len(paths) else paths
    return dict(zip(paths, names, strict=True))
