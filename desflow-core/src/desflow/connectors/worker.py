"""The thread and event loop on which one connector runs."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from desflow.plugins import ConnectorError, DesflowError, RunInfo

logger = logging.getLogger("desflow")

LONGEST_WAIT = 0.5
"""A signal that comes just as the main thread begins to wait is handled only when it wakes."""


def explain(error: BaseException) -> str:
    if isinstance(error, DesflowError):
        return str(error)
    if isinstance(error, TimeoutError) and not str(error):
        return "no answer in time"
    return f"{type(error).__name__}: {error}".removesuffix(": ")


class Worker:
    """Opens a connector, does its `_work`, and closes it. `wake` rouses the simulation."""

    def __init__(self, connector: Any, run: RunInfo, wake: Callable[[], None]) -> None:
        self.connector, self.run, self._wake = connector, run, wake
        self.name: str = connector.describe()
        self.error: BaseException | None = None
        self._opened: Future[Any] = Future()
        self._is_open = self._aborted = False
        self._delay = 0.0
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._main())
        self._thread = threading.Thread(target=self._run, name=f"desflow {self.name}", daemon=True)
        self._thread.start()

    def opened(self) -> Any:
        """Wait for what the connector's `open` returns."""
        if (error := self._opened.exception()) is not None:
            raise ConnectorError(f"cannot open {self.name}: {explain(error)}") from error
        return self._opened.result()

    def abort(self, patience: float = 10) -> None:
        """Stop without finishing the work, and close."""
        self._aborted = True
        self._call(self._task.cancel)
        self._thread.join(patience)

    def _call(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(function)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop), suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)

    async def _main(self) -> None:
        try:
            answer = await self._open()
            self._start(answer)
            self._opened.set_result(answer)
            await self._work()
        except BaseException as error:  # a client's own cancellation, or an exit, is a failure too
            if not self._opened.done():
                self._opened.set_exception(error)
            if not (self._aborted and isinstance(error, asyncio.CancelledError)):
                self.error = error
        finally:
            self._ended()
            self._wake()
            await self._drop()

    async def _open(self) -> Any:
        self._is_open = True
        async with asyncio.timeout(self.connector.open_timeout):
            return await self.connector.open(self.run)

    async def _drop(self) -> None:
        """Close after a failure, when a second one has nothing to add."""
        if self._is_open:
            self._is_open = False
            with suppress(Exception):
                async with asyncio.timeout(5):
                    await self.connector.close()

    def _is_transient(self, error: Exception) -> bool:
        return isinstance(error, TimeoutError) or bool(self.connector.is_transient(error))

    async def _back_off(self, error: Exception) -> None:
        if not self._delay:
            logger.warning("%s: %s. Trying again.", self.name, explain(error).rstrip("."))
        await self._drop()
        self._delay = min(2 * self._delay or 0.05, 2.0)
        await asyncio.sleep(self._delay)

    def _start(self, answer: Any) -> None:
        raise NotImplementedError

    async def _work(self) -> None:
        raise NotImplementedError

    def _ended(self) -> None:
        pass
