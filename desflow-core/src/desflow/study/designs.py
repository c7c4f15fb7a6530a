"""An experiment's designs: whether each meets the bounds, and which need more runs to tell."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np

from desflow.model.model import Model
from desflow.model.problems import ModelError, Place, Problem
from desflow.model.studies import Bound, Experiment
from desflow.model.study_checks import full_name, settings, short_path
from desflow.study.estimates import Estimate, Samples
from desflow.study.replications import new_samples
from desflow.study.runs import TRACE_POINTS, Outcome

Verdict = Literal["meets", "unclear", "fails"]


class Check(NamedTuple):
    """How a design stands against one bound."""

    bound: Bound
    name: str
    """The measure, or the group of it that does worst."""
    verdict: Verdict
    margin: float
    """By how much its mean is on the right side."""


@dataclass(eq=False)
class Design:
    number: int
    """From 1, in the order of the sweep."""
    values: dict[str, Any]
    as_written: bool
    """Whether these are the model's own values."""
    samples: Samples = field(repr=False)
    checks: list[Check] = field(default_factory=list, repr=False)
    _traced: Any = field(default_factory=lambda: np.zeros((2, TRACE_POINTS)), repr=False)

    @property
    def replications(self) -> int:
        return len(self.samples)

    @property
    def verdict(self) -> Verdict:
        """A design meets the bounds if there are none."""
        return _worst([check.verdict for check in self.checks])

    @property
    def trace(self) -> list[float]:
        """The mean number of entities inside, at even steps from the start."""
        totals, counts = self._traced[:, self._traced[1] > 0]
        return list(map(float, totals / counts))

    def add(self, number: int, outcome: Outcome) -> None:
        self.samples.add(number, outcome.values)
        self._traced[0, : len(outcome.trace)] += outcome.trace
        self._traced[1, : len(outcome.trace)] += 1


def make_designs(
    model: Model, plan: Experiment, overrides: Mapping[str, Any], root: Place | None
) -> list[Design]:
    """Each has a value for every path that any of them sets."""

    def refusal(message: str) -> ModelError:
        return ModelError.of([Problem(("experiment",), message)], root)

    own, seen, designs = settings(model, overrides), set[str](), list[Design]()
    given = [{short_path(model, k): v for k, v in each.items()} for each in plan.combinations()]
    unchanged = {path: own[path] for each in given for path in each}
    for path in unchanged.keys() & {short_path(model, path) for path in overrides}:
        raise refusal(f"{path} is swept, so it cannot be set as well")
    for number, values in enumerate((unchanged | each for each in given), 1):
        try:
            started = settings(model, {**overrides, **values})
        except ValueError as error:
            raise refusal(str(error)) from None
        stored = {path: started[path] for path in values}
        if repr(stored) in seen:
            raise refusal(f"the design {values} is there twice")
        seen.add(repr(stored))
        designs.append(Design(number, values, stored == unchanged, new_samples(model)))
    return designs


class Judge:
    """Finds the best design that meets the bounds.

    The risk of passing a design wrongly is shared out among all the designs, or else the cheapest
    to pass would often be the luckiest. Bounds and hours need no share, since a design must pass
    them all; nor do early rounds, since the winner must pass with `max_replications` runs.
    """

    def __init__(self, model: Model, plan: Experiment, designs: list[Design]) -> None:
        self._plan, self._designs = plan, designs
        self._names = [full_name(model, bound.measure) for bound in plan.bounds]
        self._level = 1 - 2 * (1 - plan.confidence) / len(designs)
        self._sign = -1 if plan.maximize else 1
        self.objective = plan.objective and full_name(model, plan.objective)

    def check(self, design: Design) -> None:
        pairs = zip(self._plan.bounds, self._names, strict=True)
        design.checks = [self._check(design.samples, bound, name) for bound, name in pairs]

    def _check(self, samples: Samples, bound: Bound, name: str) -> Check:
        groups = samples.groups(name, bound.every) if bound.every else []
        checks = [_against(bound, n, samples.estimate(n, self._level)) for n in groups or [name]]
        verdict = _worst([check.verdict for check in checks])
        return min((c for c in checks if c.verdict == verdict), key=lambda check: check.margin)

    def cost(self, design: Design) -> float:
        found = design.samples.estimate(self.objective) if self.objective else None
        return self._sign * found.mean if found else inf

    def ranked(self) -> list[Design]:
        """Best objective first, and of equals the one with most to spare."""
        if not self.objective:
            return list(self._designs)
        return sorted(self._designs, key=lambda d: (self.cost(d), [-c.margin for c in d.checks]))

    def leader(self) -> Design | None:
        able = (d for d in self.ranked() if d.verdict == "meets" and self.cost(d) < inf)
        return next(able, None)

    def rivals(self, leader: Design | None) -> list[Design]:
        """The designs that could be better than the leader, or that pass and cost the same."""
        found = []
        for design in self.ranked():
            if design is not leader and design.verdict != "fails" and self.cost(design) < inf:
                gain = self._most_gained(design, leader)
                found += [design] * (gain > 0 or (gain == 0 and design.verdict == "meets"))
        return found

    def _most_gained(self, design: Design, leader: Design | None) -> float:
        """The end of the paired difference's interval that favours a design."""
        if leader is None or self.objective is None:
            return inf
        gap = design.samples.minus(leader.samples, self.objective, self._plan.confidence)
        if gap is None or gap.low is None or gap.high is None:
            return inf
        return gap.high if self._plan.maximize else -gap.low

    def contenders(self) -> list[Design]:
        """The designs for which more runs could change the recommendation."""
        leader = self.leader()
        open_ = [design for design in self.rivals(leader) if self._most_gained(design, leader)]
        open_ += [leader] if leader and (open_ or self._plan.bounds) else []
        return [design for design in open_ if design.replications < self._plan.most]


def _against(bound: Bound, name: str, found: Estimate | None) -> Check:
    if found is None:
        return Check(bound, name, "unclear", -inf)
    sign = -1 if bound.at_least is None else 1
    ends = [sign * (end - bound.limit) for end in found[1:] if end is not None] or [-inf, inf]
    verdict: Verdict = "meets" if min(ends) >= 0 else "fails" if max(ends) < 0 else "unclear"
    return Check(bound, name, verdict, sign * (found.mean - bound.limit))


def _worst(verdicts: list[Verdict]) -> Verdict:
    return "fails" if "fails" in verdicts else "unclear" if "unclear" in verdicts else "meets"
