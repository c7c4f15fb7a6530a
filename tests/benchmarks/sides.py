"""The programs that are compared, each in its own environment, and how they are timed."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import batched
from pathlib import Path

import yaml

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
REPEATS = int(os.environ.get("BENCH_REPEATS", "3"))


class Side:
    def __init__(self, name, *requirements):
        self.name, self._requirements = name, requirements

    @cached_property
    def python(self):
        if not self._requirements:
            return Path(sys.executable)
        home = ROOT / ".cache" / "peers" / self.name
        if not (home / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([home / "bin/pip", "install", "-q", *self._requirements], check=True)
            (home / "ready").touch()
        return home / "bin/python"

    def command(self, folder, model, *flags):
        """The command that runs a blueprint, which is written to `folder`."""
        text = yaml.safe_dump(model, sort_keys=False).replace("PYTHON ", "!python ")
        (folder / "model.yaml").write_text(text)
        return [self.python.with_name("desflow"), "run", "model.yaml", *flags]

    def program(self, name, *arguments):
        return [self.python, HERE / name, *arguments]


OURS = Side("ours")
PEER = Side("desflow", "desflow[kafka,redis,postgres,parquet]==0.25.0")
UPSTAGE = Side("upstage", "upstage-des==0.4.0")
OTHERS = Side("others", "ciw==3.2.7", "cimba==0.9.6")


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="desflow-bench-") as folder:
        yield Path(folder)


def start(command, folder):
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        return subprocess.Popen([str(part) for part in command], cwd=folder, stdout=out, stderr=err)


def wait(process, folder):
    if process.wait():
        last_lines = (folder / "stderr").read_text().splitlines()[-2:]
        raise RuntimeError(f"{process.args} failed: {last_lines}")


def peak_memory(command, folder):
    """In MB. A small process starts it, because a child's peak includes its parent's size."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        " print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    wait(start([sys.executable, "-c", measure, *command], folder), folder)
    return int((folder / "stdout").read_text()) / (1e6 if sys.platform == "darwin" else 1e3)


def timed(command, folder):
    began = time.perf_counter()
    wait(start(command, folder), folder)
    return time.perf_counter() - began


def best(*trials):
    """The quickest result of each `trial(folder)`, which gives its seconds and the work it did.

    They take turns, so that a slow spell of the machine does not fall on one of them alone.
    """
    results = [[] for _ in trials]
    for _ in range(REPEATS):
        for trial, found in zip(trials, results, strict=True):
            with scratch() as folder:
                found.append(trial(folder))
    return [min(found) for found in results]


def rates(*jobs):
    """Work a second for each `(trial, size)`, less the time and the work of a tiny run."""
    found = best(*(partial(trial, size=n) for trial, size in jobs for n in (2, size)))
    return [
        (work - done) / (seconds - start_up)
        for (start_up, done), (seconds, work) in batched(found, 2, strict=True)
    ]
