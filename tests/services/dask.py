"""A Dask scheduler and its workers, each in a process and a folder of its own."""

import sys

from services.server import HOST, Server

_LOOPBACK = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]


class Scheduler(Server):
    @property
    def address(self):
        return f"tcp://{HOST}:{self.port}"

    def command(self):
        program = [sys.executable, "-m", "distributed.cli.dask_scheduler"]
        return [*program, *_LOOPBACK, "--port", self.port]


class Worker(Server):
    def __init__(self, scheduler):
        super().__init__()
        self.scheduler = scheduler

    def command(self):
        program = [sys.executable, "-m", "distributed.cli.dask_worker", self.scheduler.address]
        own = ["--worker-port", self.port, "--local-directory", self.folder]
        return [*program, *_LOOPBACK, *own, "--no-nanny", "--nthreads", 2]

    def ready(self):
        return "Registered to" in (self.folder / "server.log").read_text()

    def start(self):
        if not self.running:
            (self.folder / "server.log").unlink(missing_ok=True)
        super().start()
