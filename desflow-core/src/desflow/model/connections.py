"""A model's sinks and sources."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator, ValidationError, WithJsonSchema, model_validator

from desflow.model.base import (
    Distribution,
    PopulationName,
    Positive,
    Section,
    TaskName,
    Weight,
    one_or_more,
)
from desflow.model.problems import Problem, problems_in, refusal
from desflow.model.tasks import Interval
from desflow.plugins import Duration, Sink, Source
from desflow.plugins.discovery import SINKS, SOURCES, Catalogue

_TEXT = WithJsonSchema({"type": "string"})


def _resolver(catalogue: Catalogue[Any], base: type) -> PlainValidator:
    def resolve(value: Any) -> Any:
        if isinstance(value, str):
            return catalogue.find(value)
        if isinstance(value, base) or (isinstance(value, type) and issubclass(value, base)):
            return value
        raise ValueError(f"expected a name, or a subclass of desflow.{base.__name__}")

    return PlainValidator(resolve)


def _when(value: Any) -> str | Callable[..., Any]:
    if callable(value):
        return value  # type: ignore[no-any-return]
    if (text := str(value).strip().lower()) not in ("history", "live", "labels"):
        raise ValueError(
            f"expected history, live, labels or a !python predicate, got {value!r:.80}"
        )
    return text


class Connection(Section):
    """An entry whose keys are its own, and beside them the connector's options."""

    role: ClassVar[str]
    config: dict[str, Any] = {}

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {cls.role: data}
        renamed = {"type": cls.role, "drain_stall_seconds": "retry_for"}
        data = {renamed.get(key, key): value for key, value in data.items()}
        options = {key: data.pop(key) for key in list(data) if key not in cls.model_fields}
        if options and isinstance(data.get("config") or {}, Mapping):
            data["config"] = {**(data.get("config") or {}), **options}
        return data

    @cached_property
    def connector(self) -> Any:
        given = getattr(self, self.role)
        if not isinstance(given, type):
            if self.config:
                raise ValueError(f"pass {', '.join(self.config)} to {type(given).__name__} itself")
            return given
        try:
            return given(**{key: value for key, value in self.config.items() if value is not None})
        except ValidationError as error:
            keys = [*given.Options.model_fields, *type(self).model_fields]  # type: ignore[attr-defined]
            found = problems_in(error, set(keys) - {"config"})
            raise refusal(*(Problem(("config", *p.location), p.message) for p in found)) from None
        except TypeError as error:
            raise ValueError(f"{error}; it takes {inspect.signature(given)}") from None

    @model_validator(mode="after")
    def _check_options(self) -> Any:
        _ = self.connector
        return self


class Ingress(Connection):
    role = "source"
    source: Annotated[Any, _resolver(SOURCES, Source), _TEXT]


class Late(Section):
    share: Weight
    by: Distribution


class Disorder(Section):
    late: Late | None = None
    duplicate: Weight = 0.0
    drop: Weight = 0.0

    @property
    def shares(self) -> tuple[float, float, float]:
        return self.late.share if self.late else 0.0, self.duplicate, self.drop

    def faults(self) -> Iterator[tuple[str, str]]:
        if sum(self.shares) > 1 + 1e-9:
            yield "", "the shares add up to more than 1; write 2% as 0.02"


class Batching(Section):
    batch_size: Positive | None = Field(None, description="The most records in one write.")
    flush_interval: Interval | None = None
    max_queued_batches: Positive | None = None
    retry_for: Duration | None = Field(None, description="How long a failing sink is tried.")

    @classmethod
    def reshape(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {"retry_for" if k == "drain_stall_seconds" else k: v for k, v in data.items()}


class Egress(Connection, Batching):
    role = "sink"
    sink: Annotated[Any, _resolver(SINKS, Sink), _TEXT]
    when: Annotated[Any, PlainValidator(_when), _TEXT] = None
    tasks: Annotated[list[TaskName], Field(min_length=1), one_or_more(str)] | None = None
    population: PopulationName | None = None
    disorder: Disorder | None = None

    def faults(self) -> Iterator[tuple[str, str]]:
        if self.population and (self.when or self.tasks or self.disorder):
            yield "population", "`population` goes with none of `when`, `tasks` and `disorder`"
        if self.when == "labels" and (self.tasks or self.disorder):
            yield "when", "`when: labels` goes with neither `tasks` nor `disorder`"
