"""Running a model many times, for each statistic's mean and interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import Any

from desflow.context.declaring import Time
from desflow.model.model import Model
from desflow.model.studies import to_threshold
from desflow.model.study_checks import full_name
from desflow.plugins.errors import DesflowError, suggest
from desflow.study.estimates import Estimate, Samples
from desflow.study.places import open_pool
from desflow.study.pool import Progress
from desflow.study.runs import Run, Source, prepare

MOST_REPLICATIONS = 1_000_000
_FIRST_ROUND, _DEFAULT_CEILING = 20, 10_000


@dataclass(frozen=True)
class Replications(Mapping[str, Estimate]):
    """Each statistic's and measure's estimate, by name."""

    estimates: dict[str, Estimate]
    count: int
    seed: int
    imprecise: list[str]
    """The measures that had not reached the precision when the most runs had been made."""

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    def as_dict(self) -> dict[str, Any]:
        return {name: estimate._asdict() for name, estimate in self.items()}


def replicate(
    source: Source,
    replications: int | None = None,
    *,
    precision: str | float | None = None,
    measures: Sequence[str] | str = (),
    seed: int | None = None,
    until: Time | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = 1,
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Replications:
    """Run a model many times, unpaced and without its sinks and sources, for 95% intervals.

    With `precision`, such as "2%" of the mean or a number in the measure's own unit, it goes on
    until the interval of each of `measures` reaches no further than that from its mean;
    `replications` is then the most to make. `workers=None` uses every core.
    """
    subject, model = prepare(source, seed, until, overrides)
    try:
        names = [
            full_name(model, n) for n in ([measures] if isinstance(measures, str) else measures)
        ]
    except ValueError as error:
        raise DesflowError(str(error)) from None
    target = None if precision is None else _Target(precision, names)
    most = _DEFAULT_CEILING if replications is None and target else replications
    if most is None or not 1 <= most <= MOST_REPLICATIONS:
        raise DesflowError(f"give --replications from 1 to {MOST_REPLICATIONS}, or --precision")
    subject.announce_seed()
    samples, wanted, short = new_samples(model), min(most, _FIRST_ROUND) if target else most, {}
    with open_pool(subject, workers, cluster, most) as pool:
        # Each round's size depends on results alone, so the count is the same for any workers.
        while len(samples) < wanted:
            runs = [Run(number) for number in range(len(samples), wanted)]
            for finished in pool.replicate(runs, progress):
                for run, outcome in finished:
                    samples.add(run.number, outcome.values)
            for name in (name for name in names if samples.estimate(name) is None):
                hint = suggest(name, samples.names)
                raise DesflowError(f"none of {wanted} runs had a value for {name}; {hint}")
            if target and (short := target.shortfalls(samples)):
                wanted = min(most, ceil(wanted * min(4, max(1.1, *short.values()))))
    estimates = samples.estimates()
    estimates |= {name: found for name in names if (found := samples.estimate(name))}
    if names:
        groups = tuple(f"{name}." for name in names)
        estimates = {k: v for k, v in estimates.items() if k in names or k.startswith(groups)}
    return Replications(estimates, len(samples), subject.seed, list(short))


def new_samples(model: Model) -> Samples:
    return Samples([f"measures.{name}" for name, each in model.measures.items() if each.is_share])


class _Target:
    def __init__(self, precision: str | float, names: list[str]) -> None:
        self._names, self._relative = names, str(precision).strip().endswith("%")
        try:
            self._reach = to_threshold(precision)
        except ValueError:
            self._reach = 0
        if self._reach <= 0:
            raise DesflowError(f"--precision takes such as 2% or 0.5, got {precision!r:.80}")
        if not names:
            raise DesflowError("--precision needs --measure, such as tasks.serve.wait_mean")

    def shortfalls(self, samples: Samples) -> dict[str, float]:
        """For each measure that is not there yet, about how many times the runs it needs."""
        factors = {name: self._factor(samples.estimate(name)) for name in self._names}
        return {name: factor for name, factor in factors.items() if factor > 1}

    def _factor(self, found: Estimate | None) -> float:
        if found is None or found.low is None or found.high is None:
            return inf
        reach = max(found.high - found.mean, found.mean - found.low)
        allowed = self._reach * abs(found.mean) if self._relative else self._reach
        return (reach / allowed) ** 2 if allowed else inf if reach else 0
