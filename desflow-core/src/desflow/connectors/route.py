"""Which of a run's records one sink gets."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from desflow.connectors.disorder import Disorder
from desflow.connectors.outlet import Parcel
from desflow.connectors.worker import explain
from desflow.plugins import Batch, ConnectorError, Kind, Layout, Sink

When = str | Callable[[dict[str, Any]], object] | None
"""`history`, `live`, `labels`, a predicate of a record, or None for all but labels."""


@dataclass
class Route:
    sink: Sink
    when: When = None
    tasks: Collection[str] | None = None
    """Only the finishing records of these tasks."""
    members: Iterable[Batch] | None = None
    """The members of a population, in place of the run's records."""
    disorder: Disorder | None = None
    layout: Layout = field(default_factory=Layout)
    batch_size: int | None = None
    max_queued_batches: int | None = None
    retry_for: float = 300.0

    def __post_init__(self) -> None:
        if not isinstance(self.sink, Sink):
            raise TypeError(f"a sink must be an instance of desflow.Sink, got {self.sink!r:.80}")

    @property
    def takes_labels(self) -> bool:
        return self.when == "labels" or self.sink.labels

    def filter(self, parcel: Parcel, warmup: float, go_live: float) -> Parcel:
        """This sink's share. The two times are in milliseconds."""
        batch = parcel.batch
        keep = batch.per_kind([self._wants(kind) for kind in batch.kinds], bool)
        keep &= batch.millis >= (max(warmup, go_live) if self.when == "live" else warmup)
        if self.when == "history":
            keep &= batch.millis < go_live
        if callable(self.when):
            records = batch.select(keep).records(routing=True)
            try:
                keep[keep.nonzero()] = np.array([bool(self.when(each)) for each in records], bool)
            except Exception as error:
                name = self.sink.describe()
                raise ConnectorError(f"the `when` of {name} raised {explain(error)}") from error
        return parcel if keep.all() else parcel.select(keep)

    def _wants(self, kind: Kind) -> bool:
        if self.tasks is not None:
            return kind.finishing and kind.task in self.tasks
        if self.when == "labels" or kind.stream_type == "label":
            return self.takes_labels and kind.stream_type == "label"
        return self.sink.telemetry or kind.stream_type != "telemetry"
