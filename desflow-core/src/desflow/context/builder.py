"""`SimulationContext`: describe a model, run it, and reach into it while it runs."""

from collections.abc import Callable, Generator
from functools import wraps
from pathlib import Path
from typing import Any, Self, Unpack

import simpy
from pydantic import ValidationError

from desflow.context.control import RunControl
from desflow.context.declaring import ModelBuilder, Time
from desflow.context.simulation import RunOptions, Simulation
from desflow.core.config import SimParameter
from desflow.core.rehearsal import require_real
from desflow.core.sampler import Sampler
from desflow.environment.holders import DynamicContainer, DynamicResource, DynamicStore
from desflow.environment.realtime import DynamicRealtimeEnvironment
from desflow.flow.calls import TaskCall
from desflow.flow.entity import Entity, Upstream
from desflow.flow.flow import Flow, named
from desflow.flow.signals import Signal
from desflow.model.parameters import sim_parameter
from desflow.model.problems import ModelError, problems_in
from desflow.model.tasks import Decorated, Interrupt
from desflow.plugins.units import to_seconds
lazy from desflow.blueprint import read_blueprint

Steps = Generator[simpy.Event, Any, Any]


class SimulationContext(ModelBuilder):
    _simulation: Simulation | None = None

    @classmethod
    def from_yaml(cls, path: str | Path) -> Self:
        """A context for a blueprint, which may be added to. It is checked at once."""
        context = cls.unchecked(path)
        context.model()
        return context

    @classmethod
    def unchecked(cls, path: str | Path) -> Self:
        """The same, but checked only when it starts."""
        context = cls.__new__(cls)
        context.data, context.root, context.path = read_blueprint(path)
        return context

    def compile_parameters(self) -> SimParameter:
        """The configuration that a run registers."""
        return sim_parameter(self.model())

    # Decorators

    def task(
        self,
        service_id: str | Callable[..., Any] | None = None,
        resource_id: str | list[str] | None = None,
        *,
        name: str | None = None,
        **keys: Any,
    ) -> Any:
        """Make a task of a function `f(task_id, ...)` that returns its payload.

        `keys` are those of a blueprint's task. Calling the result gives a process for `spawn`.
        """
        if callable(service_id):
            return self.task()(service_id)

        def decorate(function: Callable[..., Any]) -> Callable[..., TaskCall]:
            task = name or function.__name__
            given = {"service": service_id, "resource": resource_id} | keys
            self.add_task(task, payload=Decorated(function), **given)

            @wraps(function)
            def begin(
                task_id: int | None = None,
                *args: Any,
                entity: Entity | None = None,
                upstream: Upstream | None = None,
                **kwargs: Any,
            ) -> TaskCall:
                return TaskCall(self.flow.tasks[task], task_id, (args, kwargs), entity, upstream)

            return begin

        return decorate

    def arrival_loop[F: Callable[..., Any]](self, arrival_id: str) -> Callable[[F], F]:
        """Start the decorated generator `f(context)` with the run, to wait for this arrival."""

        def decorate(function: F) -> F:
            @wraps(function)
            def loop(context: SimulationContext) -> Any:
                named(context.flow.arrivals, arrival_id, "arrival")
                return function(context)

            self.add_process(loop)
            return function

        return decorate

    # Running

    def run(
        self,
        until: Time | None = None,
        stop: dict[str, Any] | None = None,
        drain: bool | dict[str, Any] | None = None,
        on_unhandled_failure: str | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        """Run to the end and deliver everything. Ctrl+C ends it early, and delivers too."""
        self.start(until, stop, drain, on_unhandled_failure, **options).finish()

    def start(
        self,
        until: Time | None = None,
        stop: dict[str, Any] | None = None,
        drain: bool | dict[str, Any] | None = None,
        on_unhandled_failure: str | None = None,
        **options: Unpack[RunOptions],
    ) -> Self:
        """Build the model and open its connectors, with the clock still at the start."""
        if self._simulation is not None:
            self._simulation.close()
        given = {"stop": stop, "drain": drain, "on_unhandled_failure": on_unhandled_failure}
        self._simulation = Simulation(self, until, given, options)
        self._simulation.open()
        return self

    def check(self) -> dict[str, Any]:
        """Check the model and its traces without running. Return each registry path's value."""
        trial = Simulation(self, None, {}, {"seed": 0})
        for name, arrival in trial.flow.arrivals.items():
            if trial.flow.model.arrivals[name].replay:
                for _ in arrival.rows():
                    pass
        return trial.control.parameters()

    def advance(self, until: Time) -> None:
        """Run what is due before `until`, or before the end of the run."""
        self.simulation.advance(to_seconds(until))

    def step(self) -> None:
        self.simulation.step()

    def peek(self) -> float:
        """The time of the next event; infinity once the run has ended."""
        return float("inf") if self.env.halted else self.env.peek()

    def finish(self) -> None:
        """Run to the end, then `close`."""
        self.simulation.finish()

    def close(self) -> None:
        """Stop here, publish the closing statistics and deliver everything."""
        self.simulation.close()

    # During a run, and after it

    @property
    def simulation(self) -> Simulation:
        if self._simulation is None:
            raise RuntimeError("the simulation has not started; call run() or start() first")
        return self._simulation

    @property
    def flow(self) -> Flow:
        return (self._simulation or self.simulation).flow

    @property
    def env(self) -> DynamicRealtimeEnvironment:
        return (self._simulation or self.simulation).env

    @property
    def sampler(self) -> Sampler:
        return self.flow.sampler

    @property
    def control(self) -> RunControl:
        return self.simulation.control

    def publish(self, metric_name: str, value: Any) -> None:
        self.env.publish_telemetry(f"{self.flow.sim_id}.{metric_name}", value)

    def wait_for_arrival(self, arrival_id: str) -> simpy.Event:
        """An event that fires with the arrival's next entity. Its gap is drawn now."""
        return named(self.flow.arrivals, arrival_id, "arrival").wait()

    def spawn(self, process: Steps | TaskCall, delay: Time | None = None) -> simpy.Process:
        """Start a generator, or a call of a task function, now or after a delay."""
        if type(process) is TaskCall and not delay:
            return process.launch()
        flow = self._real("start a process")

        def later(seconds: float) -> Steps:
            flow.strays += 1
            yield flow.env.timeout(seconds)
            flow.strays -= 1
            return (yield from process)

        return flow.env.process(later(to_seconds(delay)) if delay else process)  # type: ignore[arg-type]

    def call(
        self, task: str, *args: Any, entity: Entity | None = None, upstream: Upstream | None = None
    ) -> simpy.Process:
        """Start a task by name. The process gives the last payload, or raises TaskFailed."""
        decorated = isinstance(self.flow.task(task).spec.payload, Decorated)
        arguments: Any = (args if decorated else (self, *args), {})
        return TaskCall(self.flow.task(task), None, arguments, entity, upstream).launch()

    def get_resource(self, resource_id: str) -> DynamicResource:
        return named(self.flow.resources, resource_id, "resource")

    def get_store(self, store_id: str) -> DynamicStore:
        return named(self.flow.stores, store_id, "store")

    def get_container(self, container_id: str) -> DynamicContainer:
        return named(self.flow.containers, container_id, "container")

    def signal(self, name: str) -> Signal:
        return named(self.flow.signals, name, "signal")

    def interrupt(self, task: str, where: str | None = None, cause: Any = None) -> int:
        """Interrupt a task's live instances for which `where` holds, and return how many."""
        try:
            spec = Interrupt.model_validate({"task": task, "where": where, "cause": cause})
        except ValidationError as error:
            raise ModelError.of(problems_in(error)) from None
        return self._real("interrupt a task").interrupter(spec, ("interrupt", task))(self.env.now)

    def next_instance(self, task: str) -> int:
        """Take a task's next instance number."""
        return self._real("number an instance").task(task).next_instance()

    def stop_arrivals(self) -> None:
        self._real("stop the arrivals").stop_arrivals()

    def _real(self, action: str) -> Flow:
        require_real(self.env, action)
        return self.flow
