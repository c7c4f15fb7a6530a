"""Where runs are made: in this process, in local processes or on a Dask cluster."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    wait,
)
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from desflow.plugins.errors import DesflowError
from desflow.study import worker
from desflow.study.runs import Outcome, Run, Subject, generators_restored, replication

T = TypeVar("T")
Progress = Callable[[int, int], object]
"""Called with the number of runs made, and the number planned so far."""

logger = logging.getLogger("desflow")
_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60


@dataclass
class Pool:
    subject: Subject
    executor: Executor | None = None
    """None makes the runs in this process."""
    size: int = 1
    parcel: Any = None
    stop: Callable[[], object] = lambda: None
    """Ends the runs that have sinks, as Ctrl+C ends a single run."""
    stopping: Any = None
    """The event that those runs watch, if it is not their own process's."""
    chunk_seconds: float = 0.1
    made: int = 0
    _warned: set[str] = field(default_factory=set)

    def submit(self, task: Callable[[Subject], T]) -> Future[T]:
        assert self.executor is not None
        return self.executor.submit(worker.work, self.subject.key, self.parcel, task)

    def replicate(
        self, runs: Sequence[Run], progress: Progress | None
    ) -> Iterator[list[tuple[Run, Outcome]]]:
        """Groups of finished runs, in no fixed order. Each kind of warning is logged once."""
        planned = self.made + len(runs)
        if progress:
            progress(self.made, planned)
        for chunk, outcomes in self._chunks(runs):
            yield list(zip(chunk, outcomes, strict=True))
            for kind, text in (item for each in outcomes for item in each.warnings.items()):
                if kind not in self._warned:
                    self._warned.add(kind)
                    logger.warning("%s", text)
            self.made += len(chunk)
            if progress:
                progress(self.made, planned)

    def _chunks(self, runs: Sequence[Run]) -> Iterator[tuple[Sequence[Run], list[Outcome]]]:
        """Short runs go out many at a time, and fewer near the end so that workers end together."""
        flying: dict[Future[tuple[list[Outcome], float]], Sequence[Run]] = {}
        sent, size = 0, 1
        while flying or sent < len(runs):
            while sent < len(runs) and len(flying) < (2 * self.size if self.executor else 1):
                count = max(1, min(size, (len(runs) - sent) // (4 * self.size)))
                chunk, sent = runs[sent : sent + count], sent + count
                flying[self._start(chunk)] = chunk
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                outcomes, seconds = future.result()
                size = min(4 * size, int(len(outcomes) * self.chunk_seconds / seconds)) or 1
                yield flying.pop(future), outcomes

    def _start(self, chunk: Sequence[Run]) -> Future[tuple[list[Outcome], float]]:
        if self.executor:
            return self.submit(_Chunk(chunk))
        future: Future[tuple[list[Outcome], float]] = Future()
        future.set_result(_Chunk(chunk)(self.subject))
        return future


@dataclass
class _Chunk:
    """An object, since Dask would search plain arguments for tasks of its own."""

    runs: Sequence[Run]

    def __call__(self, subject: Subject) -> tuple[list[Outcome], float]:
        began = perf_counter()
        return [replication(subject, run) for run in self.runs], perf_counter() - began + 1e-9


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_pool(
    subject: Subject, workers: int | None, cluster: str | None, most: int
) -> Iterator[Pool]:
    """`most` is the number of runs that could be under way at once."""
    if workers not in (None, 1) and cluster:
        raise DesflowError("--workers counts local processes, so it does not go with --cluster")
    size = min(cores() if workers is None else workers, most)
    if size < 1:
        raise DesflowError("a study needs at least one worker and one run")
    if not cluster and size == 1 and subject.workplace is None:
        with generators_restored():
            yield Pool(subject)
        return
    try:
        with _on_cluster(subject, cluster) if cluster else _in_processes(subject, size) as pool:
            yield pool
    except BrokenExecutor:
        raise DesflowError("a worker process died; it may have run out of memory") from None


@contextmanager
def _in_processes(subject: Subject, size: int) -> Iterator[Pool]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # A forked worker starts at once, with everything imported. Only Linux forks safely.
    forks = sys.platform == "linux"
    processes = get_context("fork" if forks else "spawn")
    (stop, ask_stop), (leave, ask_leave) = processes.Pipe(False), processes.Pipe(False)
    executor = ProcessPoolExecutor(size, processes, worker.obey_parent, (stop, leave))
    worker.INHERITED[subject.key] = subject
    try:
        parcel = None if forks else _pack(subject)
        yield Pool(subject, executor, size, parcel, lambda: ask_stop.send(None))
    except BaseException:
        ask_stop.send(None)
        ask_leave.send(None)
        raise
    finally:
        executor.shutdown()
        del worker.INHERITED[subject.key]


@contextmanager
def _on_cluster(subject: Subject, address: str) -> Iterator[Pool]:
    try:
        import distributed
    except ImportError:
        raise DesflowError("--cluster needs Dask; install desflow-core's `cluster` extra") from None
    dask: Any = distributed
    parcel = _pack(subject)
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise DesflowError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, client.as_current():
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            raise DesflowError(f"the Dask scheduler at {address} has no workers") from None
        stopping = dask.Event(f"desflow-{subject.key}", client)
        # As a task's result, it goes to each worker once, and is made again if its holder dies.
        shared = client.submit(bytes, parcel, pure=False)
        executor, size = client.get_executor(pure=False), len(client.nthreads())
        try:
            yield Pool(subject, executor, size, shared, stopping.set, stopping, chunk_seconds=0.5)
        except (CancelledError, dask.KilledWorker) as error:
            raise DesflowError(f"the cluster at {address} gave up: {error}") from None
        except ModuleNotFoundError as error:
            raise DesflowError(f"the cluster's workers lack the module {error.name}") from None


def _pack(subject: Subject) -> bytes:
    from desflow.study.parcels import pack

    return pack(subject)
