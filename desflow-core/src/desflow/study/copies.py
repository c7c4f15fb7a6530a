"""Independent sites: ordinary runs of one model, each with its own seed, id, keys and folder."""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from desflow.connectors.console import ConsoleEgress
from desflow.connectors.delivery import SinkCount
from desflow.connectors.journal import Journal, StateError, keeping
from desflow.connectors.state import new_run_id
from desflow.context import history
from desflow.context.control import RunControl
from desflow.context.declaring import Time
from desflow.model.model import Model
from desflow.plugins.errors import DesflowError
from desflow.study import worker
from desflow.study.places import open_pool
from desflow.study.pool import Pool, Progress
from desflow.study.runs import Source, Subject, blamed, is_endless, prepare

MOST_COPIES, MOST_PACED = 100_000, 256
logger = logging.getLogger("desflow")


class Copy(NamedTuple):
    copy: int
    run_id: str
    seed: int
    finished: bool
    sinks: list[SinkCount]
    """What this call produced and delivered."""
    statistics: dict[str, Any]

    def as_dict(self) -> dict[str, Any]:
        return self._asdict() | {"sinks": [sink._asdict() for sink in self.sinks]}


def run_copies(
    source: Source,
    copies: int,
    *,
    seed: int | None = None,
    until: Time | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    state: str | Path | None = None,
    progress: Progress | None = None,
) -> list[Copy]:
    """Run copies 0 to `copies` - 1 with the model's sinks and sources, each in a worker process.

    Ctrl+C drains the copies under way and starts no more; `resume` then goes on with them all.
    """
    if not 1 <= copies <= MOST_COPIES:
        raise DesflowError(f"--copies takes from 1 to {MOST_COPIES}, got {copies}")
    subject, model = prepare(source, seed, None, overrides, connected=True)
    paced = bool(model.simulation.factor or model.simulation.go_live_at is not None)
    if workers is None and not cluster:
        workers = min(copies, MOST_PACED) if paced else 1 if _prints(model) else None
    root = Path(state or history.DEFAULT_FOLDER) / "copies"
    name = history.identity(root, subject.context.path, model.simulation.sim_id)
    if earlier := _latest(root, name) if resume else None:
        _go_on(subject, earlier, seed)
    folder = earlier or root / new_run_id(subject.created)
    with open_pool(subject, workers, cluster, copies) as pool:
        if pool.size < copies and (paced or (until is None and is_endless(model))):
            raise DesflowError(
                f"copies that are paced or endless must all run at once, so {copies} need as many"
                f" workers, and there are {pool.size}. Add workers, or set factor: 0 and an end."
            )
        if not earlier:
            subject.announce_seed()
            _save(subject, folder, name)
        sites = [_Site(n, copies, folder, until, overwrite, pool.watcher) for n in range(copies)]
        return _run_all(pool, sites, progress or (lambda *_: None))


def _prints(model: Model) -> bool:
    """Processes that print much at once would cut into each other's lines."""
    return any(isinstance(entry.connector, ConsoleEgress) for entry in model.sinks)


def _save(subject: Subject, folder: Path, name: str) -> None:
    with keeping(folder):
        folder.mkdir(parents=True)
    plan = {"identity": name, "seed": subject.seed, "overrides": subject.overrides}
    Journal(folder / "plan").append(plan | {"created": subject.created.isoformat()})


def _plan(folder: Path) -> dict[str, Any]:
    return next(Journal(folder / "plan").read(), {})


def _latest(root: Path, name: str) -> Path | None:
    """One whose copies never started does not hide an earlier one."""
    own = [
        path.parent for path in root.glob("*/plan") if _plan(path.parent).get("identity") == name
    ]
    return max(own, key=lambda f: (any(f.glob("*/*/journal")), _plan(f)["created"]), default=None)


def _go_on(subject: Subject, folder: Path, seed: int | None) -> None:
    plan = _plan(folder)
    for key, given in (("seed", seed), ("overrides", subject.overrides)):
        if given not in (None, {}, plan[key]):
            raise StateError(f"these copies began with the {key} {plan[key]}, not {given}")
    subject.seed, subject.overrides = plan["seed"], plan["overrides"]
    subject.created = datetime.fromisoformat(plan["created"])
    logger.info("Resuming the copies %s.", folder.name)


def _run_all(pool: Pool, sites: list[_Site], progress: Progress) -> list[Copy]:
    waiting, flying, done = sites[::-1], set[Future[Copy]](), list[Copy]()
    failure: BaseException | None = None
    stopped = False
    while waiting or flying:
        try:
            progress(len(done), len(sites))
            while waiting and len(flying) < pool.size:
                flying.add(pool.submit(waiting.pop()))
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                flying.remove(future)
                done.append(future.result())
        except (KeyboardInterrupt, DesflowError) as error:
            if isinstance(error, DesflowError):
                failure = failure or error
            elif stopped:
                raise
            stopped = True
            waiting.clear()
            pool.stop()
    if failure:
        raise failure
    return sorted(done, key=lambda each: each.copy)


@dataclass
class _Site:
    number: int
    copies: int
    folder: Path
    until: Time | None
    overwrite: bool
    watcher: worker.Watcher

    def __call__(self, subject: Subject) -> Copy:
        seed, over = subject.seed_of(self.number), threading.Event()
        with (
            worker.DELIVERING,
            blamed(subject, f"copy {self.number}", seed, subject.overrides),
            subject.installed() as context,
        ):
            # Each has its own state and always resumes, so one that is run again repeats nothing.
            context.start(
                self.until,
                seed=seed,
                overrides=subject.overrides,
                created=subject.created,
                folder=subject.folder,
                copy=self.number,
                copies=self.copies,
                run_id=f"{self.folder.name}-{self.number}",
                state=self.folder / str(self.number),
                resume=True,
                overwrite=self.overwrite,
            )
            watched = self.watcher(), context.control, over
            threading.Thread(target=_watch, args=watched, daemon=True).start()
            try:
                context.finish()
            finally:
                over.set()
            delivery, repeat = context.env.delivery, context.simulation.done_before
            return Copy(
                self.number,
                delivery.run.run_id,
                seed,
                context.simulation.finished or repeat,
                [] if repeat else delivery.counts(),
                {} if repeat else context.env.stats.readings(),
            )


def _watch(told: Callable[[float], bool], control: RunControl, over: threading.Event) -> None:
    while not over.is_set():
        if told(1):
            control.stop()
            return
