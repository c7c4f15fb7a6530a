"""What the sections of a model are built from."""

import re
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from desflow.core.config import DistributionConfig
from desflow.model.problems import Problem, problems_in, refusal
from desflow.plugins.errors import suggest
from desflow.plugins.units import NUMBER_OR_TEXT, to_number

MOST_HINTS = 20
"""Finding the closest name takes a look at every name, so only the first mistakes get one."""
USE_A_PROCESS = "is not supported; a Python process covers it (see `processes`)"


class Section(BaseModel):
    """A mapping with known keys. A key with no value counts as left out."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        use_attribute_docstrings=False,
    )
    refused: ClassVar[tuple[str, ...]] = ()
    """Keys of the wider blueprint language that are refused by name."""

    @classmethod
    def reshape(cls, data: Any) -> Any:
        """Turn any short or other form into the one that the fields describe."""
        return data

    def faults(self) -> Any:
        """Yield a key and a message for each rule between keys that is broken."""
        return ()

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, data: Any, handler: Callable[[Any], Any]) -> Any:
        data, problems = cls.reshape({} if data is None else data), []
        if isinstance(data, dict):
            problems = [Problem((k,), f"`{k}` {USE_A_PROCESS}") for k in cls.refused if k in data]
            data = {k: v for k, v in data.items() if v is not None and k not in cls.refused}
        try:
            section = handler(data)
            problems += [Problem(tuple(key.split()), text) for key, text in section.faults()]
        except ValidationError as error:
            problems += problems_in(error, cls.model_fields)
        if problems:
            raise refusal(*problems)
        return section


def check_name(info: ValidationInfo, section: str, name: str) -> str:
    """Refuse a name that no entry of the section has. A lone builder call knows no names yet."""
    if info.context is not None and name not in info.context[section]:
        info.context["unknown"].add(name)
        few = len(info.context["unknown"]) <= MOST_HINTS
        hint = f"; {suggest(name, info.context[section])}" if few else ""
        raise ValueError(f"'{name:.80}' is not in `{section}`{hint}")
    return name


def _name_in(section: str) -> AfterValidator:
    return AfterValidator(lambda name, info: check_name(info, section, name))


def to_whole(value: Any) -> int:
    if type(value) is int or (isinstance(value, str) and value.strip().isdecimal()):
        return int(value)
    if (number := to_number(value)) % 1:
        raise ValueError(f"expected a whole number, got {value!r}")
    return int(number)


def to_capacity(value: Any) -> float:
    if (number := to_number(value, infinite=True)) < 0:
        raise ValueError(f"expected 0 or more, got {value!r}")
    return number


def _to_units(value: Any) -> float:
    return to_whole(value) if to_capacity(value) < float("inf") else float("inf")


def to_distribution(value: Any) -> DistributionConfig:
    if isinstance(value, DistributionConfig):
        return deepcopy(value)
    if not isinstance(value, Mapping) or value.get("dist") is None:
        raise ValueError("expected a distribution, such as {dist: exponential, rate: 0.5}")
    try:
        return DistributionConfig(**{str(key): item for key, item in value.items()})
    except ValueError as error:
        named = [word for word in re.findall(r"\w+", str(error)) if word in value]
        message = str(error)
        if message.startswith("exponential does not take mean"):
            message += f"; write rate: 1/{value['mean']!s:.80}"
        raise refusal(Problem((named[0] if named else "dist",), message)) from None


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def one_or_more(item: Any) -> BeforeValidator:
    return BeforeValidator(as_list, json_schema_input_type=item | list[item])


def _to_function(value: Any) -> Any:
    if not callable(value):
        raise ValueError(f"expected `!python module.name` of a function, got {value!r:.80}")
    return value


DISTRIBUTION_SCHEMA = {"title": "distribution"}
"""Stands for the schema of a distribution, which depends on the installed plugins."""

Number = Annotated[float, BeforeValidator(to_number), NUMBER_OR_TEXT]
Weight = Annotated[float, Field(ge=0), BeforeValidator(to_number), NUMBER_OR_TEXT]
Count = Annotated[int, Field(ge=0), BeforeValidator(to_whole), NUMBER_OR_TEXT]
Positive = Annotated[int, Field(gt=0), BeforeValidator(to_whole), NUMBER_OR_TEXT]
Units = Annotated[float, PlainValidator(_to_units), NUMBER_OR_TEXT]
Capacity = Annotated[float, PlainValidator(to_capacity), NUMBER_OR_TEXT]
Distribution = Annotated[
    DistributionConfig, PlainValidator(to_distribution), WithJsonSchema(DISTRIBUTION_SCHEMA)
]
Function = Annotated[
    Callable[..., Any], PlainValidator(_to_function), WithJsonSchema({"type": "string"})
]
Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

TaskName = Annotated[str, _name_in("tasks")]
ServiceName = Annotated[str, _name_in("services")]
ResourceName = Annotated[str, _name_in("resources")]
StoreName = Annotated[str, _name_in("stores")]
ContainerName = Annotated[str, _name_in("containers")]
SignalName = Annotated[str, _name_in("signals")]
PopulationName = Annotated[str, _name_in("populations")]
