"""The configuration objects that the registry keeps up to date."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from desflow.core.distributions import DISTRIBUTIONS
from desflow.plugins.family import Family
from desflow.plugins.units import to_number


class DistributionConfig:
    """A family and its parameters, which are attributes that can be read and assigned."""

    dist: str
    family: Family
    stream: str | None
    """The name of its random stream, once it is registered."""
    followers: dict[object, Callable[[], None]]
    """What each sampler that draws ahead must do after a change."""

    def __init__(self, dist: str, **parameters: Any) -> None:
        name = str(dist).strip().lower()
        given = {key: value for key, value in parameters.items() if value is not None}
        family = DISTRIBUTIONS.find(name).build(name, given)
        vars(self).update(dist=name, family=family, stream=None, followers={})

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self.family).items() if value != ()}

    def changed(self, name: str, value: Any) -> Family:
        """The family as it would be with one parameter changed, or a ValueError."""
        return self.family.build(self.dist, {**self.parameters, name: value})

    def __getattr__(self, name: str) -> Any:
        if "family" in vars(self) and name in self.family.parameters():
            return getattr(self.family, name)
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "stream":
            vars(self)[name] = value
            return
        vars(self)["family"] = self.changed(name, value)
        for follower in self.followers.values():
            follower()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.dist, self.parameters)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DistributionConfig) and repr(self) == repr(other)

    def __repr__(self) -> str:
        given = "".join(f", {name}={value!r}" for name, value in self.parameters.items())
        return f"DistributionConfig(dist={self.dist!r}{given})"


def _rebuild(dist: str, parameters: dict[str, Any]) -> DistributionConfig:
    return DistributionConfig(dist, **parameters)


def to_units(value: Any) -> float:
    """A capacity in whole units, or infinity."""
    number = to_number(value, infinite=True)
    return number if math.isinf(number) else int(number)


@dataclass
class CapacityConfig:
    """The capacity that was asked for, and the ceiling on it."""

    current_cap: float
    max_cap: float

    def __post_init__(self) -> None:
        for name in ("current_cap", "max_cap"):
            if to_number(getattr(self, name), infinite=True) < 0:
                raise ValueError(f"{name} must be 0 or more, got {getattr(self, name)}")


@dataclass
class ContainerConfig(CapacityConfig):
    level: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        capacity = min(self.current_cap, self.max_cap)
        if not 0 <= to_number(self.level) <= capacity:
            raise ValueError(f"level must be from 0 to the capacity {capacity}, got {self.level}")


@dataclass
class BreakdownConfig:
    time_to_failure: DistributionConfig
    repair: DistributionConfig
    work: Literal["interrupt", "finish"] = "interrupt"


@dataclass
class SimParameter:
    """Everything of one simulation that has registry paths."""

    sim_id: str
    arrival: dict[str, DistributionConfig] = field(default_factory=dict)
    service: dict[str, DistributionConfig] = field(default_factory=dict)
    resources: dict[str, CapacityConfig] = field(default_factory=dict)
    containers: dict[str, CapacityConfig] = field(default_factory=dict)
    stores: dict[str, CapacityConfig] = field(default_factory=dict)
    breakdowns: dict[str, BreakdownConfig] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
