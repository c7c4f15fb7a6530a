"""A source that makes changes on a wall-clock schedule."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from desflow.plugins import Change, Duration, Options, RunInfo, Source, hookimpl


class LocalOptions(Options):
    schedule: list[tuple[Duration, str, Any]] = []
    """Wall seconds from the start of the run, a path and a value."""


class LocalIngress(Source):
    Options = LocalOptions
    options: LocalOptions

    def describe(self) -> str:
        return "local schedule"

    async def open(self, run: RunInfo) -> None:
        self._began = run.created.timestamp() if run.resumed else time.time()
        self._done: int = run.cursor or 0

    async def changes(self) -> AsyncIterator[Change]:
        steps = sorted(self.options.schedule, key=lambda step: step[0])
        for count, (delay, path, value) in enumerate(steps[self._done :], self._done + 1):
            await asyncio.sleep(self._began + delay - time.time())
            yield Change(path, value, count)


@hookimpl
def desflow_sources() -> dict[str, type[Source]]:
    return {"local": LocalIngress}
