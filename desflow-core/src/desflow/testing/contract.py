"""What the contracts of sinks and sources share."""

import asyncio
import threading
import uuid
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from desflow.plugins import RunInfo, Sink, Source
from desflow.testing.samples import LAYOUT, START


class Contract:
    """Gives each test a place of its own, and calls connectors on a thread, as core does."""

    folder: Path
    """An empty folder."""
    name: str
    """A name that no other test has, fit for a table, a topic or a stream."""
    run: RunInfo
    timeout: float = 60
    """The seconds that one call to the connector may take."""

    @pytest.fixture(autouse=True)
    def _contract(self, tmp_path: Path) -> Iterator[None]:
        self.folder, self.name = tmp_path, f"test_{uuid.uuid4().hex[:12]}"
        self.run = RunInfo(run_id=uuid.uuid4().hex, sim_id="shop", start=START, layout=LAYOUT)
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        thread.start()
        yield
        self.call(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        thread.join()
        self._loop.close()

    def call[T](self, awaitable: Awaitable[T], timeout: float | None = None) -> T:
        """The result of one call to a connector."""
        limited = asyncio.wait_for(awaitable, timeout or self.timeout)
        return asyncio.run_coroutine_threadsafe(limited, self._loop).result()

    @contextmanager
    def opened(self, connector: Sink | Source, **changes: Any) -> Iterator[Any]:
        """Open for this test's run, with `changes` to its RunInfo. Gives what `open` returned."""
        try:
            yield self.call(connector.open(replace(self.run, **changes)))
        finally:
            self.call(connector.close())
