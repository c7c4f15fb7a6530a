"""The loop that brings one source's changes to the simulation."""

from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any

from desflow.connectors.worker import Worker
from desflow.plugins import Change, RunInfo, Source


class Inlet(Worker):
    """It reconnects for as long as the run lasts."""

    def __init__(
        self,
        source: Source,
        run: RunInfo,
        wake: Callable[[], None],
        send: Callable[[Change, str], None],
    ) -> None:
        self._send = send
        super().__init__(source, run, wake)

    def _start(self, answer: Any) -> None:
        if self.run.cursor is None:
            self.run = replace(self.run, cursor=answer)

    async def _work(self) -> None:
        while True:
            tried = monotonic()
            try:
                if not self._is_open:
                    await self._open()
                async for change in self.connector.changes():
                    self._send(change, self.run.slot)
                    if change.cursor is not None:
                        self.run = replace(self.run, cursor=change.cursor)
                return
            except Exception as error:
                if not self._is_transient(error):
                    raise
                if monotonic() - tried > self.connector.open_timeout + 1:  # it had been working
                    self._delay = 0
                await self._back_off(error)
