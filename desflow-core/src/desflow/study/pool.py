"""Handing runs to workers, wherever they are."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from time import perf_counter

from desflow.study import worker
from desflow.study.runs import Outcome, Run, Subject, replication

Progress = Callable[[int, int], object]
"""Called with the number of runs made, and the number planned so far."""

logger = logging.getLogger("desflow")


class Pool:
    chunk_seconds = 0.1
    queued = 2
    """The chunks that each worker has in hand, so that none waits for its next."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.made = subject, 0
        self.watcher: worker.Watcher = worker.parent_watcher
        self._warned: set[str] = set()

    @property
    def size(self) -> int:
        return 1

    def submit[T](self, task: Callable[[Subject], T]) -> Future[T]:
        raise NotImplementedError

    def stop(self) -> None:
        """End the runs that follow `watcher`, as Ctrl+C ends a single run."""

    def replicate(
        self, runs: Sequence[Run], progress: Progress | None
    ) -> Iterator[list[tuple[Run, Outcome]]]:
        """Groups of finished runs, in no fixed order. Each kind of warning is logged once."""
        planned = self.made + len(runs)
        if progress:
            progress(self.made, planned)
        for chunk, outcomes in self._chunks(runs):
            yield list(zip(chunk, outcomes, strict=True))
            for kind, text in (*each.warnings.items() for each in outcomes):
                if kind not in self._warned:
                    self._warned.add(kind)
                    logger.warning("%s", text)
            self.made += len(chunk)
            if progress:
                progress(self.made, planned)

    def _chunks(self, runs: Sequence[Run]) -> Iterator[tuple[Sequence[Run], list[Outcome]]]:
        """Short runs go out many at a time, and fewer near the end so that workers end together."""
        flying: dict[Future[tuple[list[Outcome], float]], Sequence[Run]] = {}
        sent, most = 0, 1
        while flying or sent < len(runs):
            workers = self.size
            while sent < len(runs) and len(flying) < self.queued * workers:
                count = max(1, min(most, (len(runs) - sent) // (4 * workers)))
                chunk, sent = runs[sent : sent + count], sent + count
                flying[self.submit(_Chunk(chunk))] = chunk
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                outcomes, seconds = future.result()
                most = min(4 * most, int(len(outcomes) * self.chunk_seconds / seconds)) or 1
                yield flying.pop(future), outcomes


@dataclass
class _Chunk:
    runs: Sequence[Run]

    def __call__(self, subject: Subject) -> tuple[list[Outcome], float]:
        began = perf_counter()
        return [replication(subject, run) for run in self.runs], perf_counter() - began + 1e-9
