"""The desflow command in a process of its own, on a small model that can be steered."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import support

DESFLOW = str(Path(sys.executable).with_name("desflow"))
LANES = ("north", "south", "west")
LANE = "shop.variables.lane"
"""The index of the task that each order ends in."""
RATE = "shop.arrival.order.rate"


def shop(rate, **sections):
    """A blueprint, with `sections` laid over its own."""
    routes = [{"condition": f'registry["{LANE}"] == {n}', "task": t} for n, t in enumerate(LANES)]
    return {
        "simulation": {"sim_id": "shop"} | sections.pop("simulation", {}),
        "variables": {"lane": 0},
        "resources": {"packer": {"current_cap": 20}},
        "services": {"packing": {"dist": "exponential", "rate": rate / 5}},
        "arrivals": {"order": {"dist": "exponential", "rate": rate, "spawn": "pack"}},
        "tasks": {
            "pack": {"service": "packing", "resource": "packer", "next": {"when": routes}},
            **{lane: {"payload": {"text": f'to "{lane}"\n', "amount": 1.5}} for lane in LANES},
        },
    } | sections


def json_lines(text):
    """The complete lines of JSONL."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def desflow(folder, *arguments, env=None):
    """What a command that must succeed prints."""
    done = support.desflow(*arguments, cwd=folder, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def running(folder, blueprint, *arguments, **popen):
    """`desflow run` in the background. By default its stderr goes to `stderr.txt` in `folder`."""
    if isinstance(blueprint, dict):
        blueprint = re.sub(r'"(!python [\w.]+)"', r"\1 ", json.dumps(blueprint, indent=1))
    (folder / "model.yaml").write_text(blueprint)
    command = [DESFLOW, "run", "model.yaml", *arguments]
    with (
        (folder / "stderr.txt").open("w") as log,
        subprocess.Popen(command, cwd=folder, text=True, **{"stderr": log} | popen) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
            print((folder / "stderr.txt").read_text())  # pytest shows it if the test fails
