"""A Redis server, read with redis-cli, which shares no code with the connector."""

import json
import os
import shutil
import subprocess

from services.server import HOST, Server, require


class Redis(Server):
    """It logs each write before it answers, so what it confirmed survives `kill`."""

    default_port = 6379

    def __init__(self, port=None, password=None):
        super().__init__(port)
        self.password = password

    @property
    def url(self):
        return f"redis://{HOST}:{self.port}"

    def prepare(self):
        require(lambda: shutil.which("redis-server") and shutil.which("redis-cli"), "redis-server")

    def command(self):
        command = ["redis-server", "--bind", HOST, "--port", self.port, "--save", ""]
        command += ["--appendonly", "yes", "--appendfsync", "no"]
        return command + (["--requirepass", self.password] if self.password else [])

    def ready(self):
        return self._cli("PING").stdout == b'"PONG"\n'

    def cli(self, *command):
        """The answer to one command."""
        done = self._cli(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def records(self, stream):
        return [json.loads(fields[1]) for _, fields in self.cli("XRANGE", stream, "-", "+")]

    def _cli(self, *command):
        return subprocess.run(
            ["redis-cli", "-h", HOST, "-p", str(self.port), "-e", "--json", *map(str, command)],
            env=os.environ | ({"REDISCLI_AUTH": self.password} if self.password else {}),
            capture_output=True,
        )
