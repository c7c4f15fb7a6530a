"""An experiment's finished runs on disk, so that an interruption loses none of them."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from desflow.connectors.journal import Journal, StateError, keeping
from desflow.connectors.state import lock
from desflow.context import history
from desflow.model.model import Model
from desflow.study.parcels import local_files
from desflow.study.runs import Outcome, Run, Subject

logger = logging.getLogger("desflow")


class Ledger:
    """With no path it keeps nothing."""

    def __init__(self, path: Path | None, subject: Subject, model: Model) -> None:
        self._path, self._subject = path, subject
        self._journal: Journal | None = None
        self._kept: dict[str, Outcome] = {}
        self._print = _fingerprint(subject, model) if path else ""
        try:
            if path and path.exists():
                self._read(Journal(path))
        except StateError:
            self.forget("are damaged")

    def _read(self, journal: Journal) -> None:
        entries = journal.read()
        header = next(entries, {})
        if header.get("model") != self._print:
            self.forget("are of another model or seed")
            return
        self._kept = {entry["run"]: Outcome(*entry["outcome"]) for entry in entries}
        self._journal, self._subject.seed = journal, header["seed"]
        self._subject.created = datetime.fromisoformat(header["created"])

    def forget(self, why: str) -> None:
        logger.info("The runs kept from an interrupted experiment %s, so it starts afresh.", why)
        self._kept, self._journal = {}, None

    def __contains__(self, run: Run) -> bool:
        return bool(self._kept) and _key(run) in self._kept

    def take(self, run: Run) -> Outcome:
        return self._kept.pop(_key(run))

    def agrees(self, run: Run, outcome: Outcome) -> bool:
        return bool(self._kept[_key(run)].values == json.loads(json.dumps(outcome.values)))

    def __len__(self) -> int:
        return len(self._kept)

    def keep(self, finished: Iterable[tuple[Run, Outcome]]) -> None:
        if self._path is None:
            return
        entries: list[dict[str, Any]] = [{"run": _key(r), "outcome": o} for r, o in finished]
        if self._journal is None:
            self._journal, subject = Journal(self._path), self._subject
            began = {"seed": subject.seed, "created": subject.created.isoformat()}
            entries.insert(0, {"model": self._print, **began})
        self._journal.append(*entries)


@contextmanager
def open_ledger(state: str | Path | None, subject: Subject, model: Model) -> Iterator[Ledger]:
    """A blueprint has one ledger, which goes when its experiment is complete."""
    if state is None:
        yield Ledger(None, subject, model)
        return
    folder = Path(state) / "experiments"
    with keeping(folder):
        folder.mkdir(parents=True, exist_ok=True)
    name = history.identity(folder, subject.context.path, model.simulation.sim_id)
    path = folder / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.runs"
    with closing(lock(path.with_suffix(".lock"), f"this experiment's state in {folder}")):
        try:
            yield Ledger(path, subject, model)
        except KeyboardInterrupt:
            logger.info("Interrupted. The finished runs are kept, and the same command goes on.")
            raise
        path.unlink(missing_ok=True)


def _key(run: Run) -> str:
    return repr((run.number, run.overrides))


def _fingerprint(subject: Subject, model: Model) -> str:
    seed = None if subject.drew_seed else subject.seed
    shape = history.fingerprint(subject.data, model), model.measures, model.run.until
    digest = hashlib.sha256(repr((shape, seed, subject.overrides)).encode())
    for path in local_files(subject):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
