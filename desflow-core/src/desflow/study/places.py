"""Where runs are made: in this process, in local processes or on a Dask cluster."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import AbstractContextManager, contextmanager
lazy from concurrent.futures import ProcessPoolExecutor
lazy from multiprocessing import get_context

from desflow.plugins.errors import DesflowError
from desflow.study import worker
from desflow.study.pool import Pool
from desflow.study.runs import Subject, generators_restored
lazy from desflow.study.cluster import on_cluster
lazy from desflow.study.parcels import pack

# A forked worker starts at once, with everything imported. Only Linux forks safely.
_FORKS = sys.platform == "linux"


def open_pool(
    subject: Subject, workers: int | None, cluster: str | None, most: int
) -> AbstractContextManager[Pool]:
    """`most` is the number of runs that could be under way at once."""
    if cluster:
        if workers not in (None, 1):
            raise DesflowError("--workers counts local processes, so it does not go with --cluster")

        return on_cluster(subject, cluster)
    cores = os.process_cpu_count() or 1
    if (size := min(cores if workers is None else workers, most)) < 1:
        raise DesflowError(f"expected at least one worker, got {workers}")
    return _here(subject) if size == 1 and not subject.workplace else _in_processes(subject, size)


class _OwnPool(Pool):
    queued = 1

    def submit[T](self, task: Callable[[Subject], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(task(self.subject))
        return future


@contextmanager
def _here(subject: Subject) -> Iterator[Pool]:
    with generators_restored():
        yield _OwnPool(subject)


class _ProcessPool(Pool):
    def __init__(self, subject: Subject, size: int) -> None:
        super().__init__(subject)
        self._size, self._parcel = size, None
        if not _FORKS:
            self._parcel = pack(subject)
        processes = get_context("fork" if _FORKS else "spawn")
        (stop, self._stop), (leave, self._leave) = processes.Pipe(False), processes.Pipe(False)
        self.executor = ProcessPoolExecutor(size, processes, worker.obey_parent, (stop, leave))

    @property
    def size(self) -> int:
        return self._size

    def submit[T](self, task: Callable[[Subject], T]) -> Future[T]:
        return self.executor.submit(worker.work, self.subject.key, self._parcel, task)

    def stop(self) -> None:
        self._stop.send(None)

    def abandon(self) -> None:
        self.stop()
        self._leave.send(None)


@contextmanager
def _in_processes(subject: Subject, size: int) -> Iterator[Pool]:
    pool = _ProcessPool(subject, size)
    worker.INHERITED[subject.key] = subject
    try:
        pool.executor.submit(int)  # which forks the workers, before a progress bar starts a thread
        yield pool
    except BaseException as error:
        pool.abandon()
        if isinstance(error, BrokenExecutor):
            raise DesflowError("a worker process died; it may have run out of memory") from None
        raise
    finally:
        pool.executor.shutdown()
        del worker.INHERITED[subject.key]
