"""A Dask cluster as a pool of workers."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from desflow.plugins.errors import DesflowError
from desflow.study import worker
from desflow.study.parcels import pack
from desflow.study.pool import Pool
from desflow.study.runs import Subject

try:
    import distributed
except ImportError:
    raise DesflowError("--cluster needs Dask; install desflow-core's `cluster` extra") from None

dask: Any = distributed
_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60


class ClusterPool(Pool):
    chunk_seconds = 0.5

    def __init__(self, subject: Subject, client: Any) -> None:
        super().__init__(subject)
        self._client, self._placed = client, dict[Future[Any], str]()
        self._stopping = dask.Event(f"desflow-{subject.key}", client)
        # As a task's result, it goes to each worker once, and is made again if its holder dies.
        self._parcel = client.submit(bytes, pack(subject), pure=False)
        self.watcher = partial(_watcher, self._stopping.name)

    @property
    def size(self) -> int:
        """Workers may join and leave during a study."""
        return len(self._client.nthreads()) or 1

    def submit[T](self, task: Callable[[Subject], T]) -> Future[T]:
        # A worker makes one run at a time, and Dask would give it one for each of its threads.
        self._placed = {future: name for future, name in self._placed.items() if not future.done()}
        loads = Counter(self._placed.values())
        idlest = sorted(self._client.nthreads(), key=loads.__getitem__)[:1]
        place = {"workers": idlest, "allow_other_workers": True} if idlest else {}
        executor = self._client.get_executor(pure=False, **place)
        future: Future[T] = executor.submit(worker.work, self.subject.key, self._parcel, task)
        self._placed[future] = "".join(idlest)
        return future

    def stop(self) -> None:
        self._stopping.set()


def _watcher(name: str) -> Callable[[float], bool]:
    """On a worker: a wait for `stop`, or for the task's cancelling when its client has gone."""
    host = dask.get_worker()
    event, task = dask.Event(name, dask.get_client()), host.state.tasks[host.get_current_task()]

    def wait(seconds: float) -> bool:
        try:
            return bool(task.state == "cancelled" or event.wait(seconds))
        except Exception:  # the scheduler has gone
            return True

    return wait


@contextmanager
def on_cluster(subject: Subject, address: str) -> Iterator[Pool]:
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise DesflowError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, client.as_current():
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError:
            raise DesflowError(f"the Dask scheduler at {address} has no workers") from None
        try:
            yield ClusterPool(subject, client)
        except (CancelledError, dask.KilledWorker, dask.comm.CommClosedError) as error:
            raise DesflowError(f"the cluster at {address} gave up: {error}") from None
        except ModuleNotFoundError as error:
            raise DesflowError(f"the cluster's workers lack the module {error.name}") from None
