"""The connection that the sink and the source each hold."""

import asyncio
import os
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import psycopg
from desflow import ConnectorError

from desflow_postgres.options import ServerOptions

Connection = psycopg.AsyncConnection[tuple[Any, ...]]

# The keepalives make the server free the locks of a client whose machine has died.
_SETTINGS = """
    SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET standard_conforming_strings = on;
    SET default_transaction_isolation = 'read committed'; SET jit = off;
    SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3
"""
_PASSING = ("08", "25006", "25P03", "40", "53", "55P03", "57", "58")
"""Lost connection, read-only after a failover, deadlock, out of resources, shutdown, I/O."""


def explain(error: psycopg.Error) -> str:
    """The server's or the client's message, on one line."""
    parts = [error.diag.message_primary or str(error), error.diag.message_detail]
    return " ".join(": ".join(filter(None, parts)).split())[:500]


class Session:
    connection: Connection

    def __init__(self, options: ServerOptions) -> None:
        self._options = options
        self._connected = False

    def describe(self, table: str) -> str:
        given = self._options.parameters()
        host = given.get("host") or os.environ.get("PGHOST", "localhost")
        port = given.get("port") or os.environ.get("PGPORT", 5432)
        return f"postgres {table} at {host}:{port}"

    async def connect(self) -> Connection:
        self.connection = await psycopg.AsyncConnection.connect(
            autocommit=True, prepare_threshold=None, **self._options.parameters()
        )
        self._connected = True
        await self.connection.execute(_SETTINGS)
        return self.connection

    async def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, with psycopg's errors turned into those that core knows."""
        task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            # A cancelled psycopg waits on the server to roll back, and that may be frozen.
            if not self._hang_up():
                task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            raise
        except psycopg.Error as error:
            lost = error.sqlstate is None and isinstance(error, psycopg.OperationalError)
            passing = lost or (error.sqlstate or "").startswith(_PASSING)
            raise (ConnectionError if passing else ConnectorError)(explain(error)) from None

    async def close(self) -> bool:
        """Returns whether there was a connection."""
        connected, self._connected = self._connected, False
        if connected:
            await self.connection.close()
        return connected

    def _hang_up(self) -> bool:
        if not self._connected or self.connection.closed:
            return False
        with suppress(OSError), socket.socket(fileno=socket.dup(self.connection.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)
        return True
