"""One run of a model, from its seed and state to its last record."""

import logging
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from math import inf, nextafter
from pathlib import Path
from typing import Any, TypedDict

from simpy.core import EmptySchedule, StopSimulation

from desflow.connectors.journal import StateError
from desflow.connectors.state import RunState, new_run_id
from desflow.context import history
from desflow.context.control import RunControl
from desflow.context.declaring import ModelBuilder
from desflow.context.wiring import route_for
from desflow.core.sampler import Sampler
from desflow.environment.driver import Stopped
from desflow.environment.realtime import DynamicRealtimeEnvironment
from desflow.flow.flow import Flow
from desflow.model import parameters
from desflow.model.checks import build_model
from desflow.model.model import Model
from desflow.model.problems import ModelError
from desflow.plugins import Batch
from desflow.plugins.units import to_seconds

logger = logging.getLogger("desflow")


class RunOptions(TypedDict, total=False):
    seed: int | None
    overrides: Mapping[str, Any] | None
    """Registry paths, with or without the sim id, and the values to start with."""
    stats: str | None
    """The level of statistics to publish."""
    egress: bool | Iterable[Any]
    """False for no sinks, or sinks or entries to use in place of the model's."""
    ingress: bool | Iterable[Any]
    paced: bool
    """False runs flat out, whatever `factor` and `go_live_at` say."""
    lag: bool
    """False publishes no lag telemetry."""
    command: str
    """The command line that started the run, for the message that says how to repeat it."""
    overwrite: bool
    state: str | Path | None
    """The folder in which to keep what `resume` and `replay` need."""
    resume: bool
    replay: str | None
    """A run in `state` to repeat, with its live changes."""
    created: datetime | None
    """The moment that `now` and `-7d` count from."""
    copy: int | None
    """This site's number, for its folder under file sinks and the prefix of its keys."""
    copies: int
    run_id: str | None
    folder: Path | None
    """Where relative traces are read, if not beside the blueprint."""
    taps: Iterable[Callable[[Batch], object]]
    """Each is called with every batch, on the simulation's thread."""


class Simulation:
    def __init__(
        self, builder: ModelBuilder, until: Any, ending: dict[str, Any], options: RunOptions
    ) -> None:
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"a run takes no option {', '.join(sorted(unknown))}")
        self._builder, self._options = builder, options
        self.state: RunState | None = None
        self.done_before = False
        """Whether this resumes a run that had finished, and so does nothing."""
        self.finished = self._due_note = False
        self._cleanup = ExitStack()
        try:
            self._build(None if until is None else _until(until), ending)
        except BaseException:
            self._cleanup.close()
            raise

    def _build(self, until: float | None, ending: dict[str, Any]) -> None:
        builder, options = self._builder, self._options
        model = self._model(until, ending)
        header = self._header(model, until)
        if (state := self._find_state(header)) is not None:
            header = state.header
            state.until = state.until if until is None else until
            if state.until != until:
                model = self._model(state.until, ending)
        wired = self._wired(model)
        if self.state:
            hashes = history.fingerprint(builder.data, wired)
            header.setdefault("model", hashes)
            history.require_same(self.state, hashes, ("egress", "ingress") * self.state.read_only)
        self.seed: int = header["seed"]
        self.model = model
        self.env = env = self._environment(header)
        parameters.register(model, env.registry)
        for path, value in header["overrides"].items():
            try:
                parameters.override(model, env.registry, path, value)
            except (KeyError, ValueError) as error:
                raise ModelError(f"cannot set {path}: {error}") from None
        copy = header["copy"]
        self.flow = flow = Flow(
            model,
            env,
            Sampler(seed=self.seed),
            builder,
            root=builder.root,
            folder=options.get("folder") or (builder.path.parent if builder.path else Path()),
            key_prefix="" if copy is None else f"copy{copy}-",
        )
        self._connect(wired, header)
        if model.simulation.warmup:
            env.setup_warmup(model.simulation.warmup)
        if level := options.get("stats") or (model.stats and model.stats.level):
            env.setup_stats(flow.sim_id, level, model.stats.interval if model.stats else 10)
        flow.build()
        self.control = RunControl(env, model.run.until)
        self._plan_repeat(until)

    def _model(self, until: float | None, ending: dict[str, Any]) -> Model:
        data = dict(self._builder.data)
        if given := {k: v for k, v in {"until": until, **ending}.items() if v is not None}:
            with suppress(TypeError):  # a `run` that is no mapping is reported below
                data["run"] = {**(data.get("run") or {}), **given}
        return build_model(data, self._builder.root)

    def _header(self, model: Model, until: float | None) -> dict[str, Any]:
        """All that a new run needs, besides its model and live changes, to be repeated."""
        options, seed = self._options, self._options.get("seed")
        seed = model.simulation.random_seed if seed is None else seed
        self.drew_seed = seed is None
        created = options.get("created") or datetime.now(UTC)
        clock = model.simulation.clock(created)
        return {
            "run_id": options.get("run_id") or new_run_id(created),
            "sim_id": model.simulation.sim_id,
            "seed": secrets.randbits(32) if seed is None else seed,
            "created": created.isoformat(),
            "start": clock.start.isoformat(),
            "go_live": clock.go_live and clock.go_live.isoformat(),
            "until": until,
            "overrides": dict(options.get("overrides") or {}),
            "overwrite": options.get("overwrite", False),
            "copy": options.get("copy"),
        }

    def _find_state(self, header: dict[str, Any]) -> RunState | None:
        """Set up the state that is asked for, and return it if it is an earlier run's."""
        options, builder = self._options, self._builder
        if not (options.get("state") or options.get("resume") or options.get("replay")):
            return None
        root = Path(options.get("state") or history.DEFAULT_FOLDER)
        header["identity"] = history.identity(root, builder.path, header["sim_id"])
        found = None
        if name := options.get("replay"):
            found = RunState.load(history.find_run(root, name), read_only=True)
        elif options.get("resume"):
            found, held = history.claim(root, header["identity"])
            self._cleanup.callback(held.close)
        self.state = found or RunState(root / header["run_id"], header)
        self._cleanup.callback(self.state.release)
        if found:
            self.drew_seed = False
            if found.read_only or history.runs(root)[-1][0] != found.folder:
                found.header["overwrite"] = False  # it was not meant for what later runs wrote
            for key in ("seed", "overrides"):
                if options.get(key) not in (None, {}, found.header[key]):
                    raise StateError(
                        f"the run {found.folder.name} began with the {key} {found.header[key]},"
                        f" so it cannot go on with {options.get(key)}"
                    )
        return found

    def _environment(self, header: dict[str, Any]) -> DynamicRealtimeEnvironment:
        settings, created = self.model.simulation, datetime.fromisoformat(header["created"])
        paced = self._options.get("paced", not self._options.get("replay"))
        env = DynamicRealtimeEnvironment(
            settings.initial_time,
            settings.factor if paced else 0.0,
            settings.strict,
            header["start"],
            header["go_live"],
            settings.clock(created).zone,
            self.model.run.on_unhandled_failure,
            catch_up=settings.catch_up,
            created=created,
        )
        env.pacer.go_live = env.pacer.go_live if paced else inf
        env.lag_interval = settings.lag_interval if self._options.get("lag", paced) else 0
        env.driver.max_steps = settings.max_steps
        if self.state and not paced:
            self.state.anchor = None
        return env

    def _wired(self, model: Model) -> Model:
        """The model with the sinks and sources that this run has in place of its own."""
        options = self._options
        keys = {
            "egress": options.get("egress", True),
            "ingress": options.get("ingress", not options.get("replay")),
        }
        self._own_sinks = keys["egress"] is True
        swaps = {key: list(given or ()) for key, given in keys.items() if given is not True}
        dropped = {{"egress": "sink", "ingress": "source"}[key]: None for key in swaps}
        if not any(swaps.values()):
            return model.model_copy(update=swaps | dropped)
        data = {**self._builder.data, **swaps, **dropped, "run": None}
        return build_model(data, self._builder.root).model_copy(update={"run": model.run})

    def _connect(self, model: Model, header: dict[str, Any]) -> None:
        options, delivery, state = self._options, self.env.delivery, self.state
        delivery.routes += [route_for(self.flow, each, n) for n, each in enumerate(model.sinks)]
        delivery.sources += [each.connector for each in model.sources]
        delivery.taps += options.get("taps", ())
        delivery.state = state
        repeats = state is not None and state.read_only
        delivery.run = replace(
            delivery.run,
            run_id=new_run_id(datetime.now(UTC)) if repeats else header["run_id"],
            sim_id=header["sim_id"],
            resumed=state is not None and state.resumed,
            overwrite=options.get("overwrite", False) or header["overwrite"],
            copy=header["copy"],
            copies=options.get("copies", 1),
        )

    def _plan_repeat(self, until: float | None) -> None:
        """Where an earlier run's end leaves this one."""
        state, end = self.state, self.model.run.until
        if state is None:
            return
        if state.read_only and until is None:
            reached = state.reached or self.env.now
            at_until = (
                state.finished and state.finished["until"] == reached and not self.model.run.drain
            )
            if not state.finished or at_until:
                self.env.halt(reached if at_until else nextafter(reached, inf))
        elif state.resumed and state.finished:
            earlier = state.finished["until"]
            self.done_before = earlier is None or (end is not None and end <= earlier)
        elif (
            state.resumed
            and end is not None
            and not self.model.run.drain
            and end < (state.reached or 0)
        ):
            raise StateError(f"the run has already reached {state.reached:g} s, after until")

    def open(self) -> None:
        if self.done_before:
            return
        if self.drew_seed:
            hint = f"Pass random_seed={self.seed}"
            if command := self._options.get("command"):
                hint = f"Run `{command} --seed {self.seed}`"
            logger.warning(
                "No random_seed was given, so this run uses %d. %s to repeat it.", self.seed, hint
            )
        try:
            for hook in self.model.run.before if self._own_sinks else ():
                hook()
            with self.env.as_current():
                self.flow.start_processes()
            self.env.open()
        except BaseException:
            self._cleanup.close()
            raise

    def advance(self, until: float | None) -> None:
        if not (self.env.halted or self.done_before):
            self.env.run(until)

    def step(self) -> None:
        if self.env.halted or self.done_before:
            raise EmptySchedule
        with suppress(StopSimulation):
            self.env.step()

    def finish(self) -> None:
        try:
            with suppress(Stopped):
                self.advance(None)
                self.finished = self._due_note = not self.done_before
                if self.finished and not self.env.halted:
                    self.flow.limits.report_stuck()
        except KeyboardInterrupt:  # the second: the first comes as Stopped
            self.env.abandon()
            raise
        finally:
            self.close()

    def close(self) -> None:
        with self._cleanup:
            self.env.teardown()
            state, self._due_note = self.state if self._due_note else None, False
            if state is not None:
                if state.checkpoints.pending:
                    raise state.checkpoints.departure()
                state.finish(self.env.now, self.model.run.until)


def _until(value: Any) -> float:
    try:
        return to_seconds(value)
    except ValueError as error:
        raise ModelError(f"until: {error}") from None
