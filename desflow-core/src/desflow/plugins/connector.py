"""Sinks and sources. The docstrings here are the contract between core and a connector."""

import json
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from desflow.plugins.batch import Batch
from desflow.plugins.records import Layout

logger = logging.getLogger("desflow")


class Options(BaseModel):
    """The base of a connector's options, which are checked at load, with no I/O."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        hide_input_in_errors=True,  # an option may be a password
        validate_by_name=True,
    )


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """What a connector is told when it opens."""

    run_id: str
    """The same after a resume, and different for every other run."""
    slot: str = "0"
    """Tells this connector from the run's others. Store a position under `run_id` and `slot`."""
    sim_id: str = ""
    start: datetime = field(default_factory=lambda: datetime.now(UTC))
    """The logical start time. If it is naive, so is every timestamp of the run."""
    created: datetime = field(default_factory=lambda: datetime.now(UTC))
    """When the run first began, by the wall clock."""
    resumed: bool = False
    overwrite: bool = False
    """Whether a file sink may remove what an earlier run wrote."""
    copy: int | None = None
    """Under `--copies`, this site's number: a file sink writes in a `copy=N` folder."""
    copies: int = 1
    layout: Layout = field(default_factory=Layout)
    """For a sink, the columns of a flat row."""
    cursor: Any = None
    """For a source, the cursor of the last change that the run has taken, if any."""

    def answers_for(self, folder: str) -> bool:
        """Whether earlier output in a folder `copy=N` is this run's to refuse or to overwrite.

        The first site also answers for those that an earlier run with more sites has left.
        """
        number = folder.removeprefix("copy=")
        if self.copy is None or number == str(self.copy):
            return True
        return not (self.copy or self.resumed) and number.isdecimal() and int(number) >= self.copies


class Connector:
    """What sinks and sources share. Each runs on a thread and an event loop of its own.

    So a connector may block, but core cannot time out a call that does.
    """

    Options: ClassVar[Any] = Options
    """A subclass of `Options`. Positional arguments fill its fields in order."""
    options: Any
    open_timeout: float = 10.0
    """The seconds that `open` may take."""

    def __init__(self, *args: Any, **options: Any) -> None:
        names = list(self.Options.model_fields)
        if len(args) > len(names):
            raise TypeError(f"{type(self).__name__} takes {len(names)} options, got {len(args)}")
        self.options = self.Options(**dict(zip(names, args, strict=False)), **options)

    def describe(self) -> str:
        """How messages name this connector. It must hold no secret."""
        return type(self).__name__

    def is_transient(self, error: Exception) -> bool:
        """Whether to close, reopen and go on after `error`. Any other error ends the run."""
        return isinstance(error, ConnectionError | TimeoutError)

    async def close(self) -> None:
        """Finish and let go. It follows every `open`, one that failed included."""


class Sink(Connector):
    """Somewhere that records go. Core owns the queue, the retries and the shutdown."""

    telemetry: bool = True
    """Whether this sink is given telemetry records."""
    labels: bool = False
    """Whether it is given label records too. With `when: labels` it gets those alone."""

    unstored: int = 0
    """The records that it has taken and holds back, which are not delivered if it then fails."""

    async def open(self, run: RunInfo) -> int | None:
        """Connect, and return this sink's position in the run if it keeps one (0 at first).

        The position is the `end` of the last batch stored. Core goes on from there, so each record
        arrives exactly once; a sink that returns None gets each at least once. Destroy nothing
        here, because another connector may yet refuse the run.
        """
        return None

    async def write(self, batch: Batch) -> None:
        """Store a batch. Each one starts where the one before ended.

        To keep a position, store `batch.end` in the same atomic step as the records, and commit
        only if the stored position is `batch.start`. A run that starts writes at least once, and
        its last batch may be empty.
        """
        raise NotImplementedError

    async def idle(self) -> None:
        """Called about once a second while there is nothing to write."""


class Change(NamedTuple):
    """A new value for a registry path."""

    path: str
    value: Any
    cursor: Any = None
    """Any JSON value that tells the source where to go on from after this change."""

    @classmethod
    def parse(cls, message: bytes | str | dict[str, Any], cursor: Any = None) -> Change | None:
        """The change in `{"path": ..., "value": ...}`. Anything else is logged and gives None."""
        try:
            found = message if isinstance(message, dict) else json.loads(message)
            if isinstance(found["path"], str) and found["value"] is not None:
                return cls(found["path"], found["value"], cursor)
        except ValueError, TypeError, KeyError, RecursionError:
            pass
        logger.warning('Skipped a message that is not {"path": ..., "value": ...}: %.200r', message)
        return None


class Source(Connector):
    """Somewhere that live changes come from. Core reopens it after a transient error."""

    async def open(self, run: RunInfo) -> Any:
        """Connect, so that no change sent from now on is missed, and go on after `run.cursor`.

        With no cursor yet, it may return the one that it starts from, which core then keeps.
        """
        return None

    def changes(self) -> AsyncIterator[Change]:
        """The changes as they come. Core cancels the iteration when the run ends."""
        raise NotImplementedError
