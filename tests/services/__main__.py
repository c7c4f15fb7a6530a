"""Run Redis, PostgreSQL and Kafka on their usual loopback ports, until Ctrl+C."""

import signal
import sys
from contextlib import ExitStack, suppress

import pytest

from services.kafka import Kafka
from services.postgres import Postgres
from services.redis import Redis
from services.server import HOST, in_use

# The servers lead sessions of their own, so they would outlive a closed terminal.
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.default_int_handler)

with suppress(KeyboardInterrupt), ExitStack() as servers:
    for kind in (Redis, Postgres, Kafka):
        name, port = kind.__name__, kind.default_port
        if in_use(port):
            print(f"{name}: not started, because {HOST}:{port} is in use", flush=True)
            continue
        try:
            servers.enter_context(kind(port))
        except (pytest.skip.Exception, pytest.fail.Exception) as missing:
            sys.exit(f"{name} {missing}")
        print(f"{name}: ready on {HOST}:{port}", flush=True)
    print("Ctrl+C stops them and removes their data.", flush=True)
    while True:
        signal.pause()
