"""Making a task's payload."""

import inspect
from collections.abc import Callable
from typing import Any

from desflow.flow.entity import Entity, Upstream
from desflow.flow.fields import compile_fields
from desflow.flow.job import Job
from desflow.model import tasks
from desflow.model.values import varies
from desflow.plugins.records import capture, is_routing
lazy from desflow.flow.task import Task

Build = Callable[[Job, float], Any]


class PayloadError(Exception):
    """A task's function raised. That fails the instance, not the run."""


def constant_payload(spec: tasks.Task) -> bytes | None:
    """The payload as JSON, if it is the same for every instance and holds no routing key."""
    if spec.calls_python or spec.id_field or spec.item_field or spec.attributes:
        return None
    if varies(spec.payload) or any(map(is_routing, spec.payload)):
        return None
    return capture(spec.payload)


def payload_builder(task: Task) -> Build | None:
    """None if all instances can share the model's own mapping."""
    spec, flow = task.spec, task.flow
    if spec.calls_python:
        return _caller(task)
    if constant_payload(spec) and not flow.runs_python:
        return None
    added = {name: f"job.attrs.get({name!r})" for name in spec.attributes}
    own = {spec.id_field: "job.instance", spec.item_field: "job.item"}
    sources = {name: source for name, source in own.items() if name} | added
    return compile_fields(flow, spec.payload, ("tasks", task.name, "payload"), sources)


def _caller(task: Task) -> Build:
    payload, wait = task.spec.payload, task.spec.wait
    decorated = isinstance(payload, tasks.Decorated)
    function = payload.function if decorated else payload
    usual: tuple[Any, Any] = (() if decorated else (task.flow.context,), {})
    leaves = [name for name, _, branch in wait.branches() if not branch.group] if wait else []

    def waited(job: Job) -> Any:
        done = {name: job.waited[name]["value"] for name in leaves if job.waited[name]["done"]}
        return done if wait and wait.group else next(iter(done.values()), None)

    offered: dict[str, Callable[[Job], Any]] = {
        "entity": lambda job: Entity(job.key, job.owner.name, job.attrs),
        "upstream": _upstream,
        "item": lambda job: job.item,
        "wait": waited,
    }
    declared = inspect.signature(function).parameters
    wanted = [(name, read) for name, read in offered.items() if name in declared]

    def call(job: Job, now: float) -> Any:
        args, kwargs = (job.previous < 0 and getattr(job, "arguments", None)) or usual
        if wanted:
            kwargs = {name: read(job) for name, read in wanted} | kwargs
        try:
            return function(job.instance, *args, **kwargs)
        except Exception as error:
            raise PayloadError(f"{type(error).__name__}: {error}") from error

    return call


def _upstream(job: Job) -> Upstream | None:
    if job.previous < 0 and job.payload is None:
        return None
    return Upstream(None if job.previous < 0 else job.previous, job.key, job.attrs, job.payload)
