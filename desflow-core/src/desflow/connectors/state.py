"""What is kept of a run so that it can be resumed or replayed. docs/resume.md has the format."""

import secrets
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from desflow.connectors.checkpoints import Checkpoints
from desflow.connectors.journal import Journal, StateError, damaged, keeping

FORMAT = 1


class Landed(NamedTuple):
    """A live change, and the simulation time that it was given."""

    time: float
    path: str
    value: Any
    source: str | None = None
    cursor: Any = None


class Anchor(NamedTuple):
    """A simulation time, the wall-clock time (seconds since 1970) it stands at, and the factor."""

    time: float
    wall: float
    factor: float


def new_run_id(now: datetime) -> str:
    return f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


def lock(path: Path, what: str) -> sqlite3.Connection:
    """Hold a lock until the result is closed or the process ends. SQLite's is on every system."""
    try:
        held = sqlite3.connect(path, timeout=0.2, isolation_level=None, check_same_thread=False)
        held.execute("PRAGMA journal_mode=OFF")
        held.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise StateError(f"{what} is in use by another process") from None
        raise StateError(f"cannot lock {path}: {error}") from error
    return held


def run_folders(root: Path) -> Iterator[Path]:
    return (journal.parent for journal in root.glob("[!.]*/journal"))


def read_header(folder: Path) -> dict[str, Any]:
    header: dict[str, Any] | None = next(Journal(folder / "journal").read(), {}).get("run")
    if header is None:
        raise damaged(f"{folder / 'journal'}:1")
    if header["format"] != FORMAT:
        raise StateError(
            f"{folder} has state format {header['format']}, and this desflow reads {FORMAT};"
            " upgrade desflow"
        )
    return header


class RunState:
    """One run's folder. Nothing is written to it before `begin`."""

    def __init__(self, folder: Path, header: dict[str, Any]) -> None:
        self.folder, self.header = folder, header
        self.until: float | None = header["until"]
        """The end that was asked for in place of the model's."""
        self.resumed = self.read_only = False
        self.changes: list[Landed] = []
        self.cursors: dict[str, Any] = {}
        self.anchor: Anchor | None = None
        self.stops: list[int] = []
        """The numbers of records at which the run has stopped in good order."""
        self.finished: dict[str, Any] | None = None
        self._journal = Journal(folder / "journal")
        self.checkpoints = Checkpoints(folder / "checkpoint", self._journal)
        self.locks: list[sqlite3.Connection] = []

    @classmethod
    def load(cls, folder: Path, *, read_only: bool) -> RunState:
        state = cls(folder, read_header(folder))
        state.resumed, state.read_only = not read_only, read_only
        state.checkpoints.read_only = read_only
        if not read_only:
            state.locks.append(lock(folder / "lock", f"the state in {folder}"))
        try:
            state._read()
        except BaseException:
            state.release()
            raise
        return state

    def _read(self) -> None:
        journaled = []
        for entry in self._journal.read():
            match entry:
                case {"change": change}:
                    self.changes.append(landed := Landed(**change))
                    if landed.source is not None and landed.cursor is not None:
                        self.cursors[landed.source] = landed.cursor
                case {"begin": begin}:
                    self.until, self.finished = begin["until"], None
                    self.cursors = begin["cursors"] | self.cursors
                case {"anchor": anchor}:
                    self.anchor = Anchor(**anchor)
                case {"checkpoint": checkpoint}:
                    journaled.append(checkpoint)
                case {"stop": stop}:
                    self.stops.append(stop["seq"])
                case {"finish": finish}:
                    self.finished = finish
        self.checkpoints.load(journaled)

    @property
    def reached(self) -> float | None:
        """The latest simulation time that anything on disk has seen."""
        times = [self.checkpoints.time, *(change.time for change in self.changes[-1:])]
        return max((time for time in times if time is not None), default=None)

    def begin(self, cursors: dict[str, Any]) -> None:
        """Note that a process is about to run, with its sources starting at these cursors."""
        if self.read_only:
            return
        known = {slot: cursor for slot, cursor in cursors.items() if cursor is not None}
        begin = {"begin": {"until": self.until, "cursors": known}}
        if self.resumed:
            self._journal.append(begin)
            return
        with keeping(self.folder):
            self.folder.mkdir(parents=True)
            self.locks.append(lock(self.folder / "lock", f"the state in {self.folder}"))
            self.checkpoints.save(None, [], sync=True)
            # The journal makes this a run, so it appears whole or not at all.
            whole, self._journal.path = self._journal.path, self.folder / "journal.new"
            self._journal.append({"run": {"format": FORMAT, **self.header}}, begin)
            self._journal.path = self._journal.path.rename(whole)

    def note(self, name: str, *entries: Landed | Anchor) -> None:
        if not self.read_only:
            self._journal.append(*({name: entry._asdict()} for entry in entries))

    def stop(self, seq: int, time: float) -> None:
        if not self.read_only:
            self._journal.append({"stop": {"seq": seq, "time": time}})

    def finish(self, time: float, until: float | None) -> None:
        """Note that the run has come to its end, and that every sink has everything."""
        if not self.read_only:
            self._journal.append({"finish": {"time": time, "until": until}})

    def release(self) -> None:
        while self.locks:
            self.locks.pop().close()
