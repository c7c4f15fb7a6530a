"""The model that a study runs, and one replication of it."""

import logging
import random
import secrets
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import inf, isfinite
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from desflow.context.builder import SimulationContext
from desflow.context.declaring import Time
from desflow.flow.flow import Flow
from desflow.model.checks import build_model
from desflow.model.model import Model
from desflow.model.problems import ModelError
from desflow.model.study_checks import settings
from desflow.plugins.errors import DesflowError, SimulationError
from desflow.study.measures import attach_gauges

Source = str | Path | SimulationContext
"""A blueprint's path, or a context."""

CONNECTIONS = ("egress", "ingress", "sink", "source")
TRACE_POINTS = 120
logger = logging.getLogger("desflow")


class Run(NamedTuple):
    """A replication to be made. Its seed depends on `number` and not on the design."""

    number: int
    design: int = 0
    overrides: Mapping[str, Any] = {}
    traced: bool = False


class Outcome(NamedTuple):
    values: dict[str, Any]
    trace: list[int]
    """If asked for, the number of entities inside at even steps from the start."""
    warnings: dict[str, str]
    """The first message of each kind."""


@dataclass
class Subject:
    """All that the runs of a study share."""

    context: SimulationContext
    data: dict[str, Any]
    """What the context holds during a run."""
    overrides: dict[str, Any]
    seed: int
    drew_seed: bool
    folder: Path
    """Where its modules and data files are."""
    workplace: Path | None
    """The folder that the relative paths of its sinks count from, if its runs have sinks."""
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    key: str = field(default_factory=lambda: secrets.token_hex(16))

    def seed_of(self, number: int) -> int:
        """It has 48 bits, which JSON readers and spreadsheets keep exactly."""
        state = np.random.SeedSequence(self.seed, spawn_key=(number,)).generate_state(1, np.uint64)
        return int(state[0]) >> 16

    def announce_seed(self) -> None:
        if self.drew_seed:
            logger.warning(
                "No random_seed was given, so this study uses %d. Give that seed to repeat it.",
                self.seed,
            )

    @contextmanager
    def installed(self) -> Iterator[SimulationContext]:
        """The user's own context runs, since the functions of a Python model refer to it."""
        own, self.context.data = self.context.data, _fresh(self.data)
        try:
            yield self.context
        finally:
            self.context.data = own


def prepare(
    source: Source,
    seed: int | None,
    until: Time | None,
    overrides: Mapping[str, Any] | None,
    *,
    connected: bool = False,
    experiment: Mapping[str, Any] | None = None,
) -> tuple[Subject, Model]:
    """Check all that can be checked before the first run. `experiment` holds keys to lay over."""
    context = (
        source if isinstance(source, SimulationContext) else SimulationContext.unchecked(source)
    )
    left_out = ("experiment",) if connected else ("experiment", "stats", *CONNECTIONS)
    data = {key: value for key, value in context.data.items() if key not in left_out}
    if until is not None:
        data["run"] = _laid_over(data.get("run"), {"until": until})
    planned = None if experiment is None else _laid_over(context.data.get("experiment"), experiment)
    model = build_model(data | {"experiment": planned}, context.root)
    try:
        settings(model, overrides or {})
    except ValueError as error:
        raise ModelError(str(error)) from None
    for name, arrival in model.arrivals.items():
        if arrival.replay and isinstance(arrival.replay.path, Iterator):
            raise ModelError(f"arrivals.{name}: a study reads these rows many times; give a list")
    if not connected and is_endless(model):
        raise ModelError("this model never ends; give it run.until, or pass --until")
    warm = model.simulation.initial_time + model.simulation.warmup
    if not connected and warm >= (model.run.until or inf):
        raise ModelError(f"the warm-up lasts until {warm:g} s, which leaves nothing to measure")
    seed = model.simulation.random_seed if seed is None else seed
    base = secrets.randbits(32) if seed is None else seed
    folder = (context.path.parent if context.path else Path()).resolve()
    places = folder, Path.cwd() if connected else None
    return Subject(context, data, dict(overrides or {}), base, seed is None, *places), model


def is_endless(model: Model) -> bool:
    bounded = model.run.until is not None or model.run.stop
    return not bounded and any(each.gap and each.spawn for each in model.arrivals.values())


def replication(subject: Subject, run: Run) -> Outcome:
    seed, overrides = subject.seed_of(run.number), subject.overrides | dict(run.overrides)
    with (
        blamed(subject, f"replication {run.number + 1}", seed, overrides),
        _warnings_kept() as warnings,
        subject.installed() as context,
    ):
        context.start(
            seed=seed,
            overrides=overrides,
            created=subject.created,
            folder=subject.folder,
            paced=False,
            egress=False,
            ingress=False,
        )
        flow = context.flow
        gauges, trace = attach_gauges(flow), _trace(flow) if run.traced else []
        context.finish()
        if not context.simulation.finished:
            raise KeyboardInterrupt
        readings = flow.env.stats.readings().items()
        values = {k: v for k, v in readings if isinstance(v, int | float) and isfinite(v)}
        for gauge in gauges:
            gauge.close(flow.env.now)
            values.update(gauge.values())
    return Outcome(values, trace, warnings)


@contextmanager
def generators_restored() -> Iterator[None]:
    """Runs in the caller's process leave its global generators as they were."""
    states: Any = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


@contextmanager
def blamed(subject: Subject, name: str, seed: int, overrides: Mapping[str, Any]) -> Iterator[None]:
    """Seed a run's global generators, and make its error say how to repeat it."""
    random.seed(seed)  # so user code that draws from these does not depend on its worker
    np.random.seed(divmod(seed, 2**32))
    try:
        yield
    except Exception as error:
        text = str(error)
        if not isinstance(error, DesflowError):
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).parent == subject.folder]
            frame = (own or frames)[-1]
            text = (
                f"{frame.filename}:{frame.lineno}, in {frame.name}: {type(error).__name__}: {text}"
            )
        flags = "".join(f" --set {path}={value}" for path, value in overrides.items())
        raise SimulationError(f"{text}\nThis was {name}, which has --seed {seed}{flags}") from error


@contextmanager
def _warnings_kept() -> Iterator[dict[str, str]]:
    kept: dict[str, str] = {}

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            kept.setdefault(str(record.msg), record.getMessage())
        return False

    logger.addFilter(keep)
    try:
        yield kept
    finally:
        logger.removeFilter(keep)


def _trace(flow: Flow) -> list[int]:
    counts: list[int] = []
    if (until := flow.model.run.until) is not None:
        for step in range(TRACE_POINTS):
            time = flow.start + (until - flow.start) * step / TRACE_POINTS
            flow.env.observe(time, lambda *_: counts.append(flow.inside()))
    return counts


def _laid_over(section: Any, keys: Mapping[str, Any]) -> Any:
    """A section that is no mapping is left for the model's checks to report."""
    return {**(section or {}), **keys} if isinstance(section or {}, dict) else section


def _fresh(value: Any) -> Any:
    """New lists and mappings, so that what one run's code changes cannot reach the next."""
    if type(value) is dict:
        return {key: _fresh(item) for key, item in value.items()}
    return [_fresh(item) for item in value] if type(value) is list else value
