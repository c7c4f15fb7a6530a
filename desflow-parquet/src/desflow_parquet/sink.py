"""The sink: its options, which dataset each record goes to, and when files roll."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from os import PathLike, fspath
from typing import Annotated, Any, Literal

import desflow
import numpy as np
import pyarrow as pa
from desflow import Batch, ConnectorError, Duration, Layout, RunInfo, Sink, flatten
from pyarrow.fs import FileSystem
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from desflow_parquet import shapes, store
from desflow_parquet.dataset import ROW_GROUP_BYTES, Dataset
from desflow_parquet.tables import Frame

_PARTITIONS = {None: [], "date": ["date"], "hour": ["date", "hour"]}
_slots: dict[tuple[str, str, str], str] = {}
"""Which sink of a run has each dataset."""


def _path(value: Any) -> Any:
    path = fspath(value) if isinstance(value, PathLike) else value
    if isinstance(path, str) and "://" in path:
        if not path.startswith("s3://") or not path[5:].strip("/"):
            raise ValueError("expected a folder, or s3://bucket/folder")
        if "?" in path or "@" in path.split("/")[2] or ":" in path.split("/")[2]:
            raise ValueError("an s3:// path takes no keys or options; put them under filesystem")
    return path


def _filesystem(value: Any) -> Any:
    if isinstance(value, dict):
        if str(value.get("type", "s3")).lower() not in ("local", "s3"):
            raise ValueError("type must be local or s3")
    elif not isinstance(value, FileSystem | None):
        raise ValueError("expected a pyarrow filesystem, or a mapping of its options")
    return value


Location = Annotated[str, Field(min_length=1), BeforeValidator(_path)]


class ParquetEgress(Sink):
    """Writes flat rows to a folder of Parquet files that share one schema."""

    class Options(desflow.Options):
        path: Location = Field("output/events", description="A folder, or s3://bucket/folder.")
        partition_by: Literal["date", "hour"] | None = Field(
            None, description="Put rows in a folder for each local date, or each hour of it."
        )
        mode: Literal["create", "append"] = Field(
            "create", description="With append, add to the output of other runs."
        )
        telemetry: bool = Field(False, description="Write telemetry as well as events.")
        roll_every: Duration = Field(
            60, description="The longest wall time for which a row stays unpublished."
        )
        roll_rows: int = Field(
            10_000_000, gt=0, description="Publish once this many rows are unpublished."
        )
        compression: Literal["snappy", "zstd", "gzip", "none"] = "snappy"
        filesystem: Annotated[
            Any, AfterValidator(_filesystem), WithJsonSchema({"type": "object"})
        ] = Field(None, repr=False, description="A pyarrow filesystem, or the options of one.")
        default_path: Location | None = Field(
            None, description="In place of path: out/x.parquet gives the files out/x_*.parquet."
        )
        path_router: Annotated[Callable[[dict[str, Any]], Any] | None, WithJsonSchema({})] = Field(
            None, description="Gives each whole record a path, or None to drop it."
        )

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.telemetry = self.options.telemetry or self.options.path_router is not None
        self._path: str = self.options.default_path or self.options.path
        self._begin(RunInfo(run_id=""))

    def _begin(self, run: RunInfo) -> None:
        self._run = run
        self._written = False
        self._position = 0
        self.unstored, self._due = 0, math.inf
        """How many rows are unpublished, and by when they must be published."""
        self._datasets: dict[tuple[str, str], Dataset] = {}
        self._routes: dict[Any, Dataset] = {}
        self._routed: dict[Dataset, int] = defaultdict(int)
        """The numbered records that each dataset has been routed, skipped ones included."""

    def describe(self) -> str:
        name = "parquet" if self.options.path_router else f"parquet {self._path}"
        server = self._path.startswith("s3://") and store.endpoint(self.options.filesystem)
        return f"{name} at {str(server).rpartition('@')[2]}" if server else name

    def is_transient(self, error: Exception) -> bool:
        return store.is_passing(error)

    async def open(self, run: RunInfo) -> int:
        if self._written and run.run_id == self._run.run_id:  # a reopen, which keeps its rows
            self._publish()
            return self._position
        self._begin(run)
        if not self.options.path_router:
            self._position = self._dataset(self._path).position
        return self._position

    async def write(self, batch: Batch) -> None:
        if batch.start != self._position:
            raise ConnectorError(
                f"got records from {batch.start} on, but holds those up to {self._position}"
            )
        routed = self._route(batch) if self.options.path_router else None
        for dataset in self._datasets.values():
            dataset.clear()
        # No step from here to the new position can fail in a way that is worth another try.
        if routed is None:
            next(iter(self._datasets.values())).add(batch, batch.end)
        else:
            for dataset, indexes in routed.items():
                self._add_routed(dataset, batch.select(indexes))
        self._position, self._written = batch.end, True
        if len(batch):
            self.unstored += len(batch)
            self._due = min(self._due, time.monotonic() + self.options.roll_every)
        if sum(dataset.weight for dataset in self._datasets.values()) >= ROW_GROUP_BYTES:
            for dataset in self._datasets.values():
                dataset.spill()
            # Otherwise Arrow keeps the peak of each sink's thread for good.
            pa.default_memory_pool().release_unused()
        self._roll()

    async def idle(self) -> None:
        self._roll()

    async def close(self) -> None:
        if self._written:
            # A run with no rows still leaves a dataset that can be read.
            self._publish(even_empty=True)

    def _roll(self) -> None:
        if self.unstored >= self.options.roll_rows or time.monotonic() >= self._due:
            self._publish()

    def _publish(self, *, even_empty: bool = False) -> None:
        for dataset in self._datasets.values():
            dataset.publish(even_empty=even_empty)
        self.unstored, self._due = 0, math.inf

    def _dataset(self, path: str) -> Dataset:
        options, run, stem = self.options, self._run, "part"
        if path.endswith(".parquet") and (options.default_path or options.path_router):
            parent, slash, stem = path.removesuffix(".parquet").rpartition("/")
            path = parent or slash or "."
        folder = store.folder_at(path, options.filesystem)
        if (folder.root, stem) not in self._datasets:
            if _slots.setdefault((run.run_id, folder.root, stem), run.slot) != run.slot:
                raise ConnectorError(f"two sinks write to {path}; give each a path of its own")
            layout = Layout() if options.path_router else run.layout
            record = list(layout.record)
            if record and self.telemetry and "path_id" not in record:
                record.append("path_id")
            partitions = ["copy"] * (run.copy is not None) + _PARTITIONS[options.partition_by]
            frame = Frame(record, pa.scalar(run.start).type.tz, partitions, not options.path_router)
            known = flatten(dict(layout.payload), record)
            columns = {name: shapes.declared(kind) for name, kind in known.items()}
            dataset = Dataset(folder, stem, run, frame, columns, options.compression)
            dataset.survey(append=options.mode == "append")
            self._datasets[folder.root, stem] = dataset
        return self._datasets[folder.root, stem]

    def _route(self, batch: Batch) -> dict[Dataset, list[int]]:
        routed = defaultdict(list)
        for index, record in enumerate(batch.records(routing=True)):
            if (path := self.options.path_router(record)) is not None:
                if path not in self._routes:
                    self._routes[path] = self._dataset(_path(path))
                routed[self._routes[path]].append(index)
        return routed

    def _add_routed(self, dataset: Dataset, batch: Batch) -> None:
        """Routed datasets are unknown until records name them, so a resumed run starts from 0.

        The position of each is then its count of numbered records, and that many are skipped.
        """
        numbered = batch.seq >= 0
        before = self._routed[dataset] + np.cumsum(numbered) - numbered
        self._routed[dataset] += int(numbered.sum())
        fresh = batch.select(before >= dataset.position)
        dataset.add(fresh, max(dataset.position, self._routed[dataset]))
