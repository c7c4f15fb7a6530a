"""What happens by the clock and not to an entity: breakdowns, the scenario, telemetry, the end."""

from collections.abc import Callable
from functools import partial
from typing import Any

from simpy.events import NORMAL, URGENT

from desflow.core.kernel import HALT, SCENARIO, Kernel
from desflow.flow.signals import Condition
from desflow.plugins import Kind
from desflow.plugins.records import capture
lazy from desflow.flow.flow import Flow


def run_breakdowns(flow: Flow, name: str) -> None:
    env, resource, spec = flow.env, flow.resources[name], flow.model.resources[name].breakdown
    assert spec is not None
    uptime, downtime = (flow.times(f"breakdown.{name}.{p}") for p in ("time_to_failure", "repair"))
    kinds = {
        status: flow.kind(Kind("event", None, capture({"status": status, "reason": "failure"})))
        for status in ("down", "repaired")
    }

    def publish(status: str, now: float) -> None:
        if kinds[status] is not None:
            env.log.items += now, kinds[status], flow.key_prefix + name, -1, None

    def plan(_: None, now: float) -> None:
        env.in_background(now + uptime(), fail)

    def fail(_: None, now: float) -> None:
        publish("down", now)
        resource.fail(evict=spec.work == "interrupt")
        env.in_background(now + downtime(), repair)

    def repair(_: None, now: float) -> None:
        publish("repaired", now)
        resource.repair()
        plan(None, now)

    resource.breakable = True
    if spec.work == "interrupt":
        resource.track_holders()
    env.lifelines.append(
        lambda: resource.down and resource.line and resource.nominal > resource.in_use
    )
    env.at(env.now, plan, priority=URGENT)


def run_scenario(flow: Flow) -> None:
    registry = flow.env.registry

    def take(index: int, interrupt: Any, _: None, now: float) -> None:
        step, old, new = flow.model.scenario[index], None, None
        if step.path is not None:
            try:
                old = registry.get(step.path).value
                registry.set(step.path, step.value)
            except KeyError as error:
                raise flow.error(("scenario", index, "path"), str(error)) from None
            except ValueError as error:
                if ".actors." in step.path:
                    raise flow.error(("scenario", index, "value"), str(error)) from None
                registry.update(step.path, step.value)  # a live change made it wrong: log that
            new = registry.get(step.path).value
        if step.record is not None:
            flow.env.publish_label(step.record, step.path, old, new)
        if interrupt:
            interrupt(now)

    for index, step in enumerate(flow.model.scenario):
        at = ("scenario", index, "interrupt")
        interrupt = step.interrupt and flow.interrupter(step.interrupt, at)
        # A step at the start comes before any timer, but after the first gaps have been drawn.
        priority = SCENARIO if step.at else NORMAL
        flow.env.at(flow.start + step.at, partial(take, index, interrupt), priority=priority)


def run_telemetry(flow: Flow, interval: float, function: Callable[[Any], object]) -> None:
    def tick(count: int, now: float) -> None:
        function(flow.context)
        flow.env.in_background(flow.start + (count + 1) * interval, tick, count + 1)

    flow.env.at(flow.start, tick, 0)


def plan_ending(flow: Flow) -> None:
    env, run = flow.env, flow.model.run

    def watch(now: float) -> None:
        if not flow.inside():
            del env.watchers[watch]
            env.halt()

    def drain(limit: float | None, now: float) -> None:
        flow.stop_arrivals()
        env.watchers[watch] = None
        if limit is not None:
            env.halt(now + limit)

    if run.until is not None and run.drain:
        env.at(run.until, drain, run.drain.limit, HALT)
    elif run.until is not None:
        env.halt(run.until)
    if run.stop and run.stop.signal:
        flow.signals[run.stop.signal].listen(lambda *_: stop_run(env))
    elif run.stop and run.stop.condition:
        condition = Condition(flow, run.stop.condition, ("run", "stop", "condition"))
        condition.listen(None, lambda *_: stop_run(env))


def stop_run(env: Kernel) -> None:
    """End the run after the consequences that are under way, but before any of theirs."""

    def stop(_: None, now: float) -> None:
        env.ready.clear()
        env.watchers.clear()
        env.halt()

    env.ready.append((None, stop))
