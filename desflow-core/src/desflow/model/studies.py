"""The sections that only studies read: `measures` and `experiment`."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import product
from math import prod
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from desflow.model.base import (
    Positive,
    ResourceName,
    Section,
    TaskName,
    as_list,
    one_or_more,
)
from desflow.plugins import Duration
from desflow.plugins.units import NUMBER_OR_TEXT, to_number, to_seconds

MOST_DESIGNS = 10_000
HOUR = "hour"
_KINDS = ("service_level", "abandonment", "time_in_system", "staff_hours")
_NUMBER = r"(-?\d{1,15}(?:\.\d{1,15})?)"
_RANGE = re.compile(rf"{_NUMBER} *\.\. *{_NUMBER}(?: +step +{_NUMBER})?")


def to_threshold(value: Any) -> float:
    """A number, a percentage such as `80%`, or a duration in seconds."""
    if isinstance(value, str) and value.strip().endswith("%"):
        return to_number(value.strip()[:-1]) / 100
    return to_seconds(value)


def _plain_name(name: str) -> str:
    if not name or "." in name or "=" in name:
        raise ValueError("a measure's name cannot be empty, or have . or = in it")
    return name


def _values(value: Any) -> list[Any]:
    """The values to try: a list, or a range such as `4..8` or `0.5..2 step 0.5`."""
    if isinstance(value, str) and (found := _RANGE.fullmatch(value.strip())):
        first, last, step = (Decimal(part or 1) for part in found.groups())
        if step <= 0 or not 0 <= (last - first) / step < MOST_DESIGNS:
            raise ValueError(f"a range must rise, and have at most {MOST_DESIGNS} values")
        kind = float if first % 1 or step % 1 else int
        return [kind(first + step * n) for n in range(int((last - first) / step) + 1)]
    if not (values := list(value) if isinstance(value, range) else as_list(value)):
        raise ValueError("expected the values to try, such as [4, 6, 8] or 4..8")
    return values


MeasureName = Annotated[str, AfterValidator(_plain_name)]
Threshold = Annotated[float, BeforeValidator(to_threshold), NUMBER_OR_TEXT]
Values = Annotated[list[Any], PlainValidator(_values), WithJsonSchema({})]


class Measure(Section):
    service_level: Annotated[list[TaskName], one_or_more(str)] = Field(
        [], description="The share of these tasks' entities that start `within` a time."
    )
    within: Duration | None = None
    abandonment: Annotated[list[TaskName], one_or_more(str)] = Field(
        [], description="The share of these tasks' entities that balk or renege."
    )
    time_in_system: Annotated[list[str], one_or_more(str)] = Field(
        [], description="The mean time from these arrivals to the end of the flow."
    )
    staff_hours: Annotated[list[ResourceName], one_or_more(str)] = Field(
        [], description="The hours for which these resources' units are rostered."
    )
    by: Annotated[list[str], one_or_more(str)] = Field(
        [], description="Also give it by `hour` of the day, or by an attribute."
    )

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if getattr(self, kind))

    @property
    def is_share(self) -> bool:
        return bool(self.service_level or self.abandonment)

    def faults(self) -> Iterator[tuple[str, str]]:
        if sum(bool(getattr(self, kind)) for kind in _KINDS) != 1:
            yield "", f"a measure takes exactly one of {', '.join(_KINDS)}"
        elif bool(self.service_level) != (self.within is not None):
            yield "within", "`service_level` and `within` go together, such as within: 20s"
        for key in (*_KINDS, "by"):
            if len(set(getattr(self, key))) < len(getattr(self, key)):
                yield key, "a name is listed twice"


class Bound(Section):
    measure: str = Field(description="One of `measures`, or a statistic's full name.")
    at_least: Threshold | None = None
    at_most: Threshold | None = None
    every: str | None = Field(None, description="Hold in each group of this `by` of the measure.")

    @classmethod
    def reshape(cls, data: Any) -> Any:
        """Utilization is in percent already, so 85% of it is 85."""
        if isinstance(data, dict) and ".utilization" in str(data.get("measure")):
            return {k: v.rstrip("% ") if isinstance(v, str) else v for k, v in data.items()}
        return data

    def faults(self) -> Iterator[tuple[str, str]]:
        if (self.at_least is None) == (self.at_most is None):
            yield "", "a bound takes exactly one of `at_least` and `at_most`"

    @property
    def limit(self) -> float:
        return self.at_least or self.at_most or 0.0


class Experiment(Section):
    sweep: dict[str, Values] = Field({}, description="Registry paths, and the values to try.")
    designs: list[dict[str, Any]] = Field([], description="Sets of values that go together.")
    bounds: Annotated[list[Bound], one_or_more(Bound)] = []
    minimize: str | None = None
    maximize: str | None = None
    replications: Annotated[Positive, Field(ge=2)] = Field(20, description="For every design.")
    max_replications: Positive | None = Field(
        None, description="For the designs in contention. Default: 16 times `replications`."
    )
    confidence: Annotated[Threshold, Field(ge=0.5, le=0.9999)] = 0.95

    def faults(self) -> Iterator[tuple[str, str]]:
        if self.minimize and self.maximize:
            yield "maximize", "give one of `minimize` and `maximize`"
        if self.most < self.replications:
            yield "max_replications", f"expected at least `replications`, {self.replications}"
        if (
            count := prod(map(len, self.sweep.values())) * len(self.designs or [{}])
        ) > MOST_DESIGNS:
            yield "sweep", f"this makes {count} designs, and the most is {MOST_DESIGNS}"

    @property
    def objective(self) -> str | None:
        return self.minimize or self.maximize

    @property
    def most(self) -> int:
        return self.max_replications or 16 * self.replications

    def combinations(self) -> list[dict[str, Any]]:
        """Each of `designs` with every combination of the swept values."""
        return [
            design | dict(zip(self.sweep, values, strict=True))
            for design in self.designs or [{}]
            for values in product(*self.sweep.values())
        ]
