"""A PostgreSQL cluster of its own, read with psql, which shares no code with the connector."""

import json
import os
import signal
import subprocess
from pathlib import Path

from services.server import HOST, Server, require


def _programs():
    found = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in found), key=lambda path: float(path.parent.name), default=0)


class Postgres(Server):
    """What it confirmed survives `kill`. Only with `fsync` does it wait for the disk."""

    default_port = 5432
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients to leave
    user = None if os.geteuid() else "postgres"

    def __init__(self, port=None, fsync=False):
        super().__init__(port)
        self.fsync = fsync

    @property
    def url(self):
        return f"postgresql://postgres@{HOST}:{self.port}/postgres"

    def prepare(self):
        self.programs = require(_programs, "postgresql")
        command = [self.programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust"]
        command += ["--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)
        (self.folder / "data/pg_hba.conf").write_text(
            f"host all postgres {HOST}/32 trust\nhost all all {HOST}/32 scram-sha-256\n"
        )

    def command(self):
        return [
            *(self.programs / "postgres", "-D", "data", "-h", HOST, "-p", self.port),
            *("-c", "unix_socket_directories=", "-c", f"fsync={self.fsync}", "-c", "timezone=UTC"),
            *("-c", "dynamic_shared_memory_type=mmap"),  # so that `kill` leaves nothing behind
        ]

    def ready(self):
        return self._psql("SELECT 1").returncode == 0

    def sql(self, statements):
        """What psql prints for some statements."""
        done = self._psql(statements)
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def rows(self, query):
        """The result of a query, as dicts."""
        return json.loads(self.sql(f"SELECT coalesce(json_agg(found), '[]') FROM ({query}) found"))

    def _psql(self, statements):
        return subprocess.run(
            [self.programs / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url],
            env=os.environ | {"PGCLIENTENCODING": "UTF8"},
            input=statements,
            capture_output=True,
            encoding="utf-8",
        )
