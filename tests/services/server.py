"""A real server in a process of its own, which a test can stop, kill and freeze."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

HOST = "127.0.0.1"


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def in_use(port):
    with suppress(OSError), socket.create_server((HOST, port)):
        return False
    return True


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def wait_until(condition, what, timeout=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


@contextmanager
def locked(name):
    """Keep other test processes out, such as the other workers of xdist."""
    with Path(tempfile.gettempdir(), f"desflow-tests-{os.getuid()}-{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def unavailable(message):
    """Skip the test, or fail it in CI, where nothing may be missing."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)


def require(find, *packages):
    """What `find()` gives, after installing Debian `packages` if it gives nothing."""
    if found := find():
        return found
    output = ""
    with locked("apt"):
        if not find() and shutil.which("apt-get"):
            apt = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qqy"]
            apt += ["-o", "DPkg::Lock::Timeout=120", "--no-install-recommends"]
            if os.geteuid() and shutil.which("sudo"):
                apt = ["sudo", "-n", *apt]
            subprocess.run([*apt, "update"], capture_output=True)
            done = subprocess.run([*apt, "install", *packages], capture_output=True, text=True)
            output = done.stderr[-500:]
    return find() or unavailable(f"needs: apt-get install {' '.join(packages)}\n{output}".strip())


class Server:
    """Use it in a `with`. Its port and its data outlive `stop` and `kill`, so it can start again.

    A subclass gives `command`, and may give `prepare` and `ready`.
    """

    default_port = None
    stop_signal = signal.SIGTERM
    user = None
    """The account to run as, for a server that refuses root."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.folder = None
        self.process = None

    def prepare(self):
        """Install what is missing and fill `folder`. Called once, before the first start."""

    def command(self):
        """The arguments that run the server in the foreground."""
        raise NotImplementedError

    def environment(self):
        """Variables to add for the server."""
        return {}

    def ready(self):
        return listening(self.port)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"desflow-{type(self).__name__.lower()}-"))
        try:
            if self.user:
                shutil.chown(self.folder, self.user)
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Start it unless it is running, and wait until it answers."""
        if self.running:
            return
        name, log = type(self).__name__, self.folder / "server.log"
        if in_use(self.port):
            raise RuntimeError(f"{name} cannot start: port {self.port} is in use")
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [str(argument) for argument in self.command()],
                cwd=self.folder,
                env=os.environ | self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                user=self.user,
                start_new_session=True,
            )
        wait_until(lambda: not self.running or self.ready(), f"{name} to start", 120)
        if not self.running:
            raise RuntimeError(f"{name} ended at once:\n{log.read_text(errors='replace')[-3000:]}")

    def stop(self):
        """Shut it down in good order, or kill it if that takes long."""
        if self.running:
            self.thaw()
            self.process.send_signal(self.stop_signal)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(15)
            self.kill()

    def kill(self):
        if self.running:
            pids = self.freeze()
            _signal(pids, signal.SIGKILL)
            self.process.wait()
            wait_until(lambda: not set(pids) & set(_parents()), "the server's children to end")

    def freeze(self):
        """Stop it answering, with its connections left open."""
        # The parent goes first, so that it starts no child that the list would miss.
        self.process.send_signal(signal.SIGSTOP)
        return _signal(self.pids(), signal.SIGSTOP)

    def thaw(self):
        _signal(self.pids(), signal.SIGCONT)

    def pids(self):
        """The server's process and its descendants, which may each lead a process group."""
        found, parents = [self.process.pid] if self.running else [], _parents()
        for pid in found:
            found += [child for child, parent in parents.items() if parent == pid]
        return found


def _parents():
    """The parent of each live process."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    return pids
