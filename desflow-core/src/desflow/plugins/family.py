"""The interface of a distribution family."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import (
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    Self,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from desflow.plugins.units import to_number, to_rate, to_seconds

Seconds = Annotated[float, to_seconds]
"""The type of a parameter that is a time, and so takes a duration."""
Rate = Annotated[float, to_rate]


class FamilyParameter(NamedTuple):
    convert: Callable[[Any], float]
    many: bool
    required: bool

    def read(self, value: Any) -> float | tuple[float, ...]:
        if not self.many:
            return self.convert(value)
        if not isinstance(value, list | tuple | np.ndarray):
            raise ValueError(f"expected a list, got {value!r:.80}")
        return tuple(map(self.convert, value))


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True)
class Family:
    """A distribution family. A subclass is a frozen dataclass whose fields are its parameters.

    A field is a `float`, `Seconds`, or a `tuple[..., ...]` of either. Each scalar one gets a
    registry path, and a live change makes a new instance, which `check` may refuse.
    """

    blocks: ClassVar[bool] = False
    """Whether `draw(rng, n)` gives the numbers of n calls to `draw(rng, 1)`, and leaves `rng` as
    they would. If so, core draws ahead, which is far faster."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def check(self) -> None:
        """Raise ValueError if a parameter is out of range. Core adds the family's name in front."""

    def draw(self, rng: np.random.Generator, size: int) -> Any:
        """An array of `size` draws, with no randomness other than `rng`."""
        raise NotImplementedError

    def moments(self) -> tuple[float, float]:
        """The mean and the variance."""
        raise NotImplementedError

    def typical(self) -> float:
        """What a sampler with no generator gives."""
        return self.moments()[0]

    @classmethod
    @cache
    def parameters(cls) -> dict[str, FamilyParameter]:
        hints = get_type_hints(cls, include_extras=True)
        found = {}
        for field in fields(cls):
            hint = hints[field.name]
            many = get_origin(hint) is tuple
            convert = getattr(get_args(hint)[0] if many else hint, "__metadata__", [to_number])[0]
            found[field.name] = FamilyParameter(convert, many, field.default is MISSING)
        return found

    @classmethod
    def build(cls, name: str, given: Mapping[str, Any]) -> Self:
        """A checked instance from parameters as a user gave them."""
        takes = cls.parameters()
        if unknown := [key for key in given if key not in takes]:
            raise ValueError(
                f"{name} does not take {', '.join(unknown)}; it takes {', '.join(takes)}"
            )
        if missing := [key for key, taken in takes.items() if taken.required and key not in given]:
            raise ValueError(f"{name} needs {', '.join(missing)}")
        values = {}
        for key, value in given.items():
            try:
                values[key] = takes[key].read(value)
            except ValueError as error:
                raise ValueError(f"{name} {key}: {error}") from None
        family = cls(**values)
        try:
            family.check()
        except ValueError as error:
            raise ValueError(f"{name} {str(error).removeprefix(name + ' ')}") from None
        return family
