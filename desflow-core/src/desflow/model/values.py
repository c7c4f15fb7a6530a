"""The fields of attributes, payloads, `set` and populations: literal, random or computed."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from pydantic import PlainValidator, ValidationError, ValidationInfo

from desflow.core.config import DistributionConfig
from desflow.core.distributions import DISTRIBUTIONS
from desflow.model.base import check_name, to_distribution, to_whole
from desflow.model.expressions import Expression
from desflow.model.problems import Location, Problem, not_a_mapping, problems_in, refusal
from desflow.plugins.errors import suggest
from desflow.plugins.units import to_number

Fields = dict[str, Any]
"""Plain data, in which any value at any depth may be a Maker."""


@dataclass(frozen=True)
class Drawn:
    config: DistributionConfig
    digits: int | None


@dataclass(frozen=True)
class Choice:
    options: list[Any]
    weights: list[float]
    named: bool
    """Whether the options are the keys of a mapping, so that each weight has a registry path."""


@dataclass(frozen=True)
class Pick:
    population: str


@dataclass(frozen=True)
class Fake:
    name: str
    locale: str

    def maker(self, seed: int) -> Callable[[], Any]:
        try:
            import mimesis
        except ImportError:
            raise ValueError("`fake` needs mimesis; install desflow-core's `fake` extra") from None
        if self.locale not in (known := mimesis.Locale.values()):
            raise ValueError(f"unknown locale '{self.locale:.80}'; {suggest(self.locale, known)}")
        return partial(mimesis.Field(mimesis.Locale(self.locale), seed=seed), self.name)


Maker = Drawn | Choice | Pick | Fake | Expression
_EXTRA_KEYS = {"literal": (), "choice": (), "pick": (), "fake": ("locale",), "expr": ()}
_MISSPELT = {"choices": "choice", "faker": "fake", "exp": "expr", "expression": "expr"}
_WEIGHTS = "give weights as one mapping, such as {choice: {US: 6, DE: 4}}"
_AS_DATA = "to keep it as data, write {literal: ...}"


def fields_reading(allowed: Collection[str]) -> PlainValidator:
    """Validates fields whose expressions may read these names."""
    return PlainValidator(lambda value, info: to_fields(value, info, allowed))


def to_fields(value: Any, info: ValidationInfo, allowed: Collection[str]) -> Fields:
    if not isinstance(value, dict):
        raise ValueError(not_a_mapping(value))
    problems: list[Problem] = []

    def read(item: Any, at: Location) -> Any:
        if isinstance(item, list):
            return [read(each, (*at, index)) for index, each in enumerate(item)]
        if at and (meant := _meant(item)):
            problems.append(Problem(at, f"did you mean {meant}? Or, {_AS_DATA}"))
            return None
        if not isinstance(item, dict | DistributionConfig):
            return item
        if isinstance(item, dict) and (not at or item.keys().isdisjoint({"dist", *_EXTRA_KEYS})):
            return {str(key): read(each, (*at, key)) for key, each in item.items()}
        try:
            return _maker(item, info, allowed)
        except ValidationError as error:
            problems.extend(Problem((*at, *p.location), p.message) for p in problems_in(error))
        except ValueError as error:
            problems.append(Problem(at, str(error)))
        return None

    fields: Fields = read(value, ())
    if problems:
        raise refusal(*problems)
    return fields


def _meant(item: Any) -> str | None:
    """The field that plain data nearly is, which would otherwise be published as it stands."""
    if isinstance(item, str) and item.startswith("attr."):
        return f"{{expr: {item:.80}}}"
    if isinstance(item, dict) and len(item) == 1 and (key := next(iter(item))) in _MISSPELT:
        return None if isinstance(item[key], int | float) else f"`{_MISSPELT[key]}`"
    if isinstance(item, dict) and str(item.get("distribution")) in DISTRIBUTIONS:
        return "`dist`"
    return None


def _maker(spec: Any, info: ValidationInfo, allowed: Collection[str]) -> Any:
    if isinstance(spec, DistributionConfig):
        return Drawn(to_distribution(spec), None)
    if "dist" in spec:
        digits = None if spec.get("round") is None else to_whole(spec["round"])
        if abs(digits or 0) > 15:
            raise ValueError(f"round takes at most 15 digits, got {digits}")
        return Drawn(to_distribution({k: v for k, v in spec.items() if k != "round"}), digits)
    kind = next(key for key in spec if key in _EXTRA_KEYS)
    if extra := [str(key) for key in spec if key not in (kind, *_EXTRA_KEYS[kind])]:
        if kind == "choice" and "weights" in extra:
            raise ValueError(_WEIGHTS)
        raise ValueError(f"`{kind}` does not take {', '.join(extra)}; {_AS_DATA}")
    value = spec[kind]
    if kind == "expr":
        return Expression(value, allowed, info, gives_text=True)
    if kind == "pick":
        return Pick(check_name(info, "populations", str(value)))
    if kind == "fake":
        return _fake(Fake(str(value), str(spec.get("locale", "en")).lower()))
    return _choice(value, info, allowed) if kind == "choice" else value


def _choice(value: Any, info: ValidationInfo, allowed: Collection[str]) -> Choice:
    if isinstance(value, list) and value:
        options = to_fields({"choice": value}, info, allowed)["choice"]
        if varies(options):
            raise ValueError("the values of a `choice` cannot be random or computed themselves")
        # `[US: 6, DE: 4]` is a list of mappings, each with a name of its own and a number.
        pairs = [pair for v in value if isinstance(v, dict) and len(v) == 1 for pair in v.items()]
        if 1 < len(value) == len({name for name, n in pairs if type(n) in (int, float)}):
            raise ValueError(_WEIGHTS)
        return Choice(options, [1.0] * len(options), named=False)
    if not isinstance(value, dict):
        raise ValueError("`choice` takes a list of values, or a mapping of values to weights")
    return Choice(list(value), checked_weights([to_number(w) for w in value.values()]), named=True)


def checked_weights(weights: list[float]) -> list[float]:
    if min(weights, default=0) < 0 or not 0 < sum(weights) < inf:
        raise ValueError("weights must be 0 or more and add up to more than 0")
    return weights


def _fake(fake: Fake) -> Fake:
    make = fake.maker(0)
    try:
        make()
    except Exception:
        raise ValueError(
            f"mimesis has no field '{fake.name:.80}' that needs no arguments;"
            " try full_name, email, city, address, company or uuid"
        ) from None
    return fake


def makers(value: Any, at: Location = ()) -> Iterator[tuple[Location, Maker]]:
    """Each Maker in some fields, with the keys that lead to it."""
    if isinstance(value, Maker):
        yield at, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from makers(item, (*at, key))


def varies(value: Any) -> bool:
    return any(makers(value))
