"""Telling the user when entities pile up, or can never finish."""

import logging
from collections.abc import Iterator, Sized
from itertools import islice

from desflow.flow.contended import ContendedTask
from desflow.flow.job import Job
from desflow.plugins.errors import SimulationError
lazy from desflow.flow.flow import Flow

logger = logging.getLogger("desflow")
_LONG_QUEUE = 10_000


class Limits:
    def __init__(self, flow: Flow) -> None:
        self._flow, self._most = flow, flow.model.simulation.max_entities
        self._long = max(1, min(_LONG_QUEUE, self._most // 10))
        self._warned: set[str] = set()

    def check(self) -> None:
        inside = self._flow.inside()
        if inside < self._long:
            return
        lengths = {name: len(queue) for name, queue in self._queues()}
        for name, length in lengths.items():
            if length >= self._long and name not in self._warned:
                self._warned.add(name)
                logger.warning(
                    "The queue %s has grown to %d at %.10g s, and may be growing without bound. The"
                    " run ends at %d entities: add capacity, lower the rate or give it a patience.",
                    *(name, length, self._flow.env.now, self._most),
                )
        if inside > self._most:
            if not self._warned:
                lengths = {f"in {t.label}": t.in_progress for t in self._flow.tasks.values()}
            worst = max(lengths, key=lambda name: lengths[name])
            raise SimulationError(
                f"the model holds more than {self._most} entities at {self._flow.env.now:.10g} s;"
                f" the longest line is {worst}. Add capacity, or raise simulation.max_entities."
            )

    def _queues(self) -> Iterator[tuple[str, Sized]]:
        flow = self._flow
        for name, resource in flow.resources.items():
            yield f"for the resource '{name}'", resource.line
        for name, stock in flow.stocks.items():
            yield f"to get from '{name}'", stock.get_queue
            yield f"to put in '{name}'", stock.put_queue
        for task in flow.tasks.values():
            if isinstance(task, ContendedTask) and task.spec.wait:
                yield f"at the wait of {task.label}", task.live

    def report_stuck(self) -> None:
        """Name the entities that are left when nothing more can happen."""
        stuck: dict[Job, str] = {}
        for name, resource in self._flow.resources.items():
            stuck |= {job: f"resource.{name}" for job in resource.line if isinstance(job, Job)}
        for task in self._flow.tasks.values():
            if isinstance(task, ContendedTask):
                stuck |= {job: f"{task.target(job)} in '{task.name}'" for job in task.live}
        if stuck:
            named = (f"{job.key} (awaiting {what})" for job, what in islice(stuck.items(), 10))
            more = f" and {len(stuck) - 10} more" if len(stuck) > 10 else ""
            logger.warning("These entities can never finish: %s%s.", ", ".join(named), more)
