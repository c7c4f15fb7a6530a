"""Making attributes, payloads and members from their fields."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from desflow.core.distributions import picker
from desflow.core.sampler import Make
from desflow.flow.compiler import define
from desflow.flow.job import Job
from desflow.model.expressions import Expression
from desflow.model.parameters import stream_name, weight_paths
from desflow.model.problems import Location
from desflow.model.values import Choice, Drawn, Fake, Fields, Pick, varies
lazy from desflow.flow.flow import Flow


def compile_fields(
    flow: Flow,
    fields: Fields,
    at: Location,
    added: dict[str, str] | None = None,
    *,
    in_place: bool = False,
) -> Callable[[Job, float], Any]:
    """A function that makes the mapping, with `added` sources after the fields.

    `in_place`, it writes to the job's attributes instead, so each field can read those before it.
    Fields are made for every entity, so the function is one flat piece of code and not a walk.
    """
    names: dict[str, Any] = {}

    def bind(value: Any) -> str:
        names[f"v{len(names)}"] = value
        return f"v{len(names) - 1}"

    def source(value: Any, place: Location) -> str:
        if isinstance(value, Expression):
            return f"{bind(flow.compile(value, place))}(job, t)"
        if isinstance(value, Drawn | Choice | Pick | Fake):
            return f"{bind(_draw(flow, value, place))}()"
        if not varies(value):  # shared, unless user code could change it
            copied = flow.runs_python and isinstance(value, dict | list)
            return f"{bind(partial(deepcopy, value))}()" if copied else bind(value)
        if isinstance(value, list):
            return f"[{', '.join(source(v, (*place, n)) for n, v in enumerate(value))}]"
        return _display({key: source(item, (*place, key)) for key, item in value.items()})

    sources = {key: source(value, (*at, key)) for key, value in fields.items()} | (added or {})
    lines = [f"return {_display(sources)}"]
    if in_place:
        lines = [
            "attrs = job.attrs",
            *(f"attrs[{key!r}] = {text}" for key, text in sources.items()),
        ]
    make: Callable[[Job, float], Any] = define(
        f"def make(job, t): {'; '.join(lines)}", "make", names
    )
    return make


def _display(sources: dict[str, str]) -> str:
    return "{" + ", ".join(f"{key!r}: {source}" for key, source in sources.items()) + "}"


def _draw(flow: Flow, maker: Drawn | Choice | Pick | Fake, at: Location) -> Callable[[], Any]:
    name, registry, sampler = stream_name(at), flow.env.registry, flow.sampler
    live = at[0] != "populations"  # a member is made once, and keeps its fields
    if isinstance(maker, Fake):
        rng = sampler.generator(name)
        assert rng is not None
        return maker.maker(int(rng.integers(2**62)))
    if isinstance(maker, Drawn):
        config = registry.get_config(f"{flow.sim_id}.{name}") if live else deepcopy(maker.config)
        config.stream = name
        return sampler.follow(config, partial(_rounded, maker.digits))
    if isinstance(maker, Pick):
        options, paths = (
            flow.members(maker.population),
            [f"{flow.sim_id}.populations.{maker.population}.skew"],
        )
    else:
        options, paths = maker.options, weight_paths(flow.sim_id, at, maker) if live else []

    def chooser() -> Make:
        values = [registry.get(path).value for path in paths]
        if isinstance(maker, Pick):
            pick = picker(np.arange(1.0, len(options) + 1) ** -values[0])
        else:
            pick = picker(values or maker.weights)
        return lambda rng, size: [options[index] for index in pick(rng.random(size)).tolist()]

    stream = sampler.stream(name, chooser())
    for path in paths:
        registry.get(path).followers.append(lambda _: stream.retune(chooser()))
    return stream.draw


def _rounded(digits: int | None, draws: Any) -> list[Any]:
    values: list[Any] = np.asarray(draws if digits is None else np.round(draws, digits)).tolist()
    return values if digits is None or digits > 0 else [int(value) for value in values]
