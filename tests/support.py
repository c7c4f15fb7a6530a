"""Ways to run a model that many tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from desflow import SimulationContext, Sink


class Collector(Sink):
    """A sink that keeps its records, and the size of each write."""

    def __init__(self):
        self.records, self.sizes = [], []

    async def write(self, batch):
        self.records += batch.records()
        self.sizes.append(len(batch))

    @property
    def events(self):
        return [record for record in self.records if record["stream_type"] == "event"]


def load(folder, text):
    """A context from a blueprint's text."""
    path = folder / "model.yaml"
    path.write_text(dedent(text), encoding="utf-8")
    return SimulationContext.from_yaml(path)


def collect(app, *args, **options):
    """Run a context with a Collector added, and return that."""
    sink = Collector()
    app.add_egress(sink).run(*args, **options)
    return sink


def story(sink):
    """Each event as its time, key, task and status; the status of a payload is `finished`."""
    return [
        (event["sim_ts"], event["key"], event["task"], event["value"].get("status", "finished"))
        for event in sink.events
    ]


def desflow(*arguments, cwd, **options):
    """Run the command."""
    command = [sys.executable, "-m", "desflow", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", **options)


def with_example_plugin(target):
    """Install the guide's example package in a folder, and return an environment that finds it."""
    example = Path(__file__).parents[1] / "docs/example-plugin"
    command = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--no-deps",
        "--target",
        target,
        example,
    ]
    subprocess.run(command, check=True, cwd=target)
    return os.environ | {"PYTHONPATH": str(target)}


def lines(text):
    return [json.loads(line) for line in text.splitlines()]
