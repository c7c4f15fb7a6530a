"""From a model's connector entries to an environment's routes."""

from copy import deepcopy

from desflow.connectors.disorder import Disorder
from desflow.connectors.route import Route
from desflow.flow.flow import Flow
from desflow.flow.populations import member_batches
from desflow.model.connections import Batching, Egress
from desflow.model.layout import layout


def route_for(flow: Flow, entry: Egress, slot: int) -> Route:
    shared = flow.model.batching
    own = {key: getattr(entry, key) for key in Batching.model_fields if key != "flush_interval"}
    given = {key: getattr(shared, key) if value is None else value for key, value in own.items()}
    route = Route(
        entry.connector,
        entry.when,
        entry.tasks,
        disorder=_disorder(flow, entry, slot),
        layout=layout(flow.model, entry),
        **{key: value for key, value in given.items() if value is not None},
    )
    if entry.population:
        route.members = member_batches(flow, entry.population, route.batch_size)
    return route


def _disorder(flow: Flow, entry: Egress, slot: int) -> Disorder | None:
    if entry.disorder is None:
        return None
    rng = flow.sampler.generator(f"disorder.{slot}")
    assert rng is not None
    delay = float
    if late := entry.disorder.late:
        config = deepcopy(late.by)
        config.stream = f"disorder.{slot}.late"
        delay = flow.sampler.follow(config)  # type: ignore[assignment]
    return Disorder(slot, entry.disorder.shares, rng, delay)
