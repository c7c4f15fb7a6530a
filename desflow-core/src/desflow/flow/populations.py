"""The members of a population, and their records."""

from collections.abc import Iterator
from typing import Any

from desflow.connectors.outlet import LARGE_BATCH
from desflow.core.log import RecordLog
from desflow.flow.fields import compile_fields
from desflow.flow.job import Job
from desflow.plugins import Batch, Kind
from desflow.plugins.records import capture
lazy from desflow.flow.flow import Flow


def make_members(flow: Flow, name: str) -> list[dict[str, Any]]:
    population, job, members = flow.model.populations[name], Job(), []
    fill = compile_fields(flow, population.fields, ("populations", name, "fields"), in_place=True)
    for number in range(1, population.size + 1):
        job.key, job.attrs = f"{name}-{number}", {"id": number}
        fill(job, flow.env.now)
        members.append(job.attrs)
    return members


def member_batches(flow: Flow, name: str, size: int | None) -> Iterator[Batch]:
    """The members as they are at the start. They are numbered apart from the run's records."""
    log = RecordLog(flow.env.clock)
    kind = log.kind(Kind("member"))
    for member in flow.members(name):
        log.items += (
            flow.start,
            kind,
            f"{flow.key_prefix}{name}-{member['id']}",
            -1,
            capture(member),
        )
        if len(log) == (size or LARGE_BATCH):
            yield log.take(len(log))
    yield log.take(len(log))
