"""`Dashboard`: a web server on a thread of its own, for the length of one run."""

import logging
import os
import secrets
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import Self, Unpack

lazy import uvicorn

from desflow.context.builder import SimulationContext
from desflow.context.declaring import Time
from desflow.context.simulation import RunOptions
from desflow.dashboard.tail import Tail
from desflow.dashboard.views import Views
from desflow.dashboard.watch import Watch
from desflow.plugins import Batch, DesflowError
lazy from desflow.dashboard.api import application
lazy from desflow.dashboard.guard import Guard

logger = logging.getLogger("desflow")


class Dashboard:
    """Call `run`. Or, in a `with` block: start a run with `taps=[page.tap]`, then `attach` it."""

    def __init__(self, address: str = "127.0.0.1:0") -> None:
        """`address` is HOST:PORT, where port 0 is any that is free."""
        if missing := [name for name in ("starlette", "uvicorn", "plotly") if not find_spec(name)]:
            raise DesflowError(
                f"the dashboard needs {', '.join(missing)};"
                " install desflow-core's `dashboard` extra"
            )
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise DesflowError(f"the dashboard's address must be HOST:PORT, got {address!r:.80}")
        self._host, self._port = host.strip("[]"), int(port)
        self._socket: socket.socket | None = None
        self._watch: Watch | None = None
        self._cleanup = ExitStack()

    def run(
        self, context: SimulationContext, until: Time | None = None, **options: Unpack[RunOptions]
    ) -> None:
        """Run a context to its end, and print the page's link on stderr."""
        with self:
            options["taps"] = [*options.get("taps", ()), self.tap]
            print(f"Dashboard: {self.attach(context.start(until, **options))}", file=sys.stderr)
            context.finish()

    def __enter__(self) -> Self:
        """Take the port now, so that no sink is opened if it is in use."""
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            self._socket = socket.create_server((self._host, self._port), family=family)
        except OSError as error:
            raise DesflowError(
                f"the dashboard cannot listen on {self._host}:{self._port}: {error.strerror}"
            ) from None
        self._cleanup.enter_context(self._socket)
        self._tail = Tail()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._socket = self._watch = None

    def tap(self, batch: Batch) -> None:
        self._tail.add(batch)

    def attach(self, context: SimulationContext) -> str:
        """Serve a context that has started, and return the link, which holds the token."""
        if self._socket is None or self._watch is not None:
            raise RuntimeError("attach one run, inside `with Dashboard() as page:`")
        bound, port = self._socket.getsockname()[:2]
        address, token = ip_address(bound), secrets.token_urlsafe(24)
        host = socket.gethostname() if address.is_unspecified else self._host
        if not address.is_loopback:
            logger.warning(
                "The dashboard is open to other machines, over plain HTTP."
                " Anyone who sees its link can steer the run."
            )
        context.control.expect_changes()
        self._watch = watch = Watch(context, self._tail)
        config = uvicorn.Config(
            Guard(application(Views(watch)), token, host, local=address.is_loopback),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,  # which is all that a stuck tab can hold up the exit
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
        thread.start()
        self._cleanup.callback(thread.join)
        self._cleanup.callback(setattr, server, "should_exit", True)
        self._cleanup.callback(watch.end)
        return f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={token}"

    def linger(self) -> None:
        """At a terminal, keep the page of a run that has finished up until Ctrl+C."""
        if self._watch and self._watch.simulation.finished and os.isatty(0) and os.isatty(2):
            self._watch.end()
            with suppress(KeyboardInterrupt):
                print("The dashboard stays up until Ctrl+C.", file=sys.stderr)
                while True:
                    time.sleep(3600)
