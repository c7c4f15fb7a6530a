"""Small models with chosen arrival times, and their records in a form that is easy to read."""

import re
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent
from zlib import crc32

import numpy as np
import pytest
from desflow import ModelError, SimulationContext
from support import Collector

SEED = 7
SIMULATION = f"simulation: {{sim_id: S, factor: 0, random_seed: {SEED}}}\n"


def scene(text, **arrivals):
    """A context from a blueprint's text, which may leave out `simulation`.

    A service called `s5` takes 5 seconds. Each keyword names a task, and the times at which an
    arrival of the same name starts it: each a number, or a mapping with `time` and attributes.
    """
    text = dedent(text).lstrip("\n")
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.yaml")
        path.write_text(text if "simulation:" in text else f"{text.rstrip()}\n{SIMULATION}")
        app = SimulationContext.unchecked(path)
    for seconds in set(re.findall(r"service: s(\d+)\b", text)):
        if f"s{seconds}:" not in text:
            app.add_service(f"s{seconds}", "constant", value=int(seconds))
    for task, times in arrivals.items():
        rows = [time if isinstance(time, dict) else {"time": time} for time in times]
        app.add_arrival_replay(task, rows, spawn=task)
    return app


class Run(Collector):
    """A sink that runs a context."""

    def __init__(self, app, *args, **options):
        super().__init__()
        self.app = app
        app.add_egress(self).run(*args, **options)
        self.stats = app.env.stats.readings()

    def story(self, key):
        """An entity's records, such as `pack: 0 queued, 0 started, 5 finished; ship: ...`."""
        own = (event for event in self.events if event["key"] == key)
        return "; ".join(
            f"{task}: " + ", ".join(f"{each['sim_ts']:g} {status(each)}" for each in events)
            for (task, _), events in groupby(own, lambda event: (event["task"], event["instance"]))
        )

    def having(self, wanted, task=None):
        chosen = (event for event in self.events if task in (None, event["task"]))
        return [event for event in chosen if status(event) == wanted]

    def when(self, wanted, task=None):
        """Who reached a status and when, in order, such as `a-1 at 0, a-2 at 5`."""
        return ", ".join(f"{e['key']} at {e['sim_ts']:g}" for e in self.having(wanted, task))

    def values(self, wanted="finished", task=None):
        return [event["value"] for event in self.having(wanted, task)]

    def readings(self, path):
        return [(r["sim_ts"], r["value"]) for r in self.records if r.get("path_id") == path]


def status(event):
    return event["value"].get("status", "finished")


def play(text, **arrivals):
    return Run(scene(text, **arrivals))


def refusal(text):
    """The message with which a blueprint is refused."""
    with pytest.raises(ModelError) as caught:
        scene(text).model()
    return str(caught.value)


def stream(name, seed=SEED):
    """The generator of a named stream, made as the documentation says."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(crc32(name.encode()),)))
