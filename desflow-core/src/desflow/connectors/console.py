"""The console sink."""

import logging
import sys
from typing import Literal

from pydantic import NonNegativeInt

from desflow.connectors.outlet import Enough
from desflow.plugins import Batch, Options, RunInfo, Sink, hookimpl

logger = logging.getLogger("desflow.console")
_TAGS = {"event": "EVT", "telemetry": "TEL", "label": "LBL", "member": "MEM"}


class ConsoleOptions(Options):
    format: Literal["log", "json"] = "log"
    """`json` prints each record as a line on stdout; `log` puts it on the log."""
    labels: bool = False
    """Print labels among the other records."""
    limit: NonNegativeInt | None = None
    """End the run after this many records."""


class ConsoleEgress(Sink):
    Options = ConsoleOptions
    options: ConsoleOptions

    def describe(self) -> str:
        return "console"

    async def open(self, run: RunInfo) -> None:
        self._left, self.labels = self.options.limit, self.options.labels
        if self.options.format == "log":  # records that were asked for must be seen
            logger.setLevel(logging.INFO)
            if not logger.hasHandlers():
                logger.addHandler(logging.StreamHandler())

    async def write(self, batch: Batch) -> None:
        if self._left is not None:
            batch = batch.select(slice(self._left))
            self._left -= len(batch)
        if self.options.format == "json":
            try:
                sys.stdout.write(batch.jsonl().decode())
                sys.stdout.flush()
            except BrokenPipeError:
                raise Enough from None
        else:
            for record in batch.records():
                logger.info("[%s] %s", _TAGS[record.pop("stream_type")], record)
        if self._left == 0:
            raise Enough


@hookimpl
def desflow_sinks() -> dict[str, type[Sink]]:
    return {"console": ConsoleEgress}
