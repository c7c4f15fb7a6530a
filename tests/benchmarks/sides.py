"""The programs that are compared, each in its own environment, and how they are timed."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import yaml

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
REPEATS = int(os.environ.get("BENCH_REPEATS", "2"))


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


def best(trial, size):
    """`trial(folder, size)` gives the seconds that it took and the work that it did."""
    results = []
    for _ in range(REPEATS):
        with scratch() as folder:
            results.append(trial(folder, size))
    return min(results)


def rates(trial, *sizes, tiny=2):
    """Work a second at each size, less the time and the work of a tiny run."""
    start_up, done = best(trial, tiny)
    return [
        (work - done) / (seconds - start_up) for seconds, work in (best(trial, n) for n in sizes)
    ]
