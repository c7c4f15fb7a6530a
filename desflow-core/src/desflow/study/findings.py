"""What an experiment found."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

from desflow.model.model import Model
from desflow.model.studies import Experiment
from desflow.model.study_checks import full_name
from desflow.study import outputs
from desflow.study.designs import Design
from desflow.study.estimates import Estimate


@dataclass(frozen=True, repr=False)
class Findings:
    model: Model
    plan: Experiment
    seed: int
    overrides: dict[str, Any]
    designs: list[Design]
    """Best objective first."""
    recommended: Design | None
    """The best of those that meet every bound with confidence, if there is an objective."""
    rivals: list[Design]
    """Those that the runs could not rule out as being as good or better."""

    @cached_property
    def baseline(self) -> Design:
        """What differences count from: the recommendation, the model as written, or the first."""
        return self.recommended or self.as_written or min(self.designs, key=lambda d: d.number)

    @property
    def as_written(self) -> Design | None:
        return next((design for design in self.designs if design.as_written), None)

    @cached_property
    def objective(self) -> str | None:
        return self.plan.objective and full_name(self.model, self.plan.objective)

    @cached_property
    def names(self) -> list[str]:
        """Every measure and statistic that any design has."""
        found = {name for design in self.designs for name in design.samples.names}
        return sorted(found, key=lambda name: (not name.startswith("measures."), name))

    @cached_property
    def headlines(self) -> list[str]:
        """The objective, the bounds' measures and the other measures; or else waits and loads."""
        named = [self.plan.objective, *(b.measure for b in self.plan.bounds), *self.model.measures]
        names = [full_name(self.model, name) for name in named if name]
        usual = [
            n for end in (".wait_mean", ".utilization_avg") for n in self.names if n.endswith(end)
        ]
        return list(dict.fromkeys(names if len(set(names)) > 1 else names + usual[:4]))

    def estimate(self, design: Design, name: str) -> Estimate | None:
        """A measure or statistic of a design, or None if no run observed it."""
        return design.samples.estimate(self._full(name), self.plan.confidence)

    def difference(self, design: Design, name: str) -> Estimate | None:
        """A design less the baseline, paired over the replications that both have."""
        return design.samples.minus(self.baseline.samples, self._full(name), self.plan.confidence)

    def _full(self, name: str) -> str:
        return f"measures.{name}" if name.partition(".")[0] in self.model.measures else name

    def as_dict(self) -> dict[str, Any]:
        def table(design: Design, read: Any) -> dict[str, Any]:
            return {name: found._asdict() for name in self.names if (found := read(design, name))}

        def brief(design: Design) -> dict[str, Any]:
            values = {path: None if v == inf else v for path, v in design.values.items()}
            return {"design": design.number, "values": values}

        designs = [
            brief(design)
            | {"replications": design.replications}
            | {"verdict": design.verdict if self.plan.bounds else None}
            | {"results": table(design, self.estimate)}
            | {"differences": table(design, self.difference)}
            for design in self.designs
        ]
        return {
            "recommended": self.recommended and brief(self.recommended),
            "rivals": list(map(brief, self.rivals)),
            "baseline": brief(self.baseline),
            "objective": self.objective,
            "confidence": self.plan.confidence,
            "seed": self.seed,
            "designs": designs,
        }

    def write(self, folder: str | Path) -> None:
        """Write results.csv and report.html, in place of an earlier experiment's."""
        outputs.write(self, Path(folder))
