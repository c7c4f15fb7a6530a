"""What happens in a worker process, on this machine or on a cluster."""

import atexit
import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack, chdir
from typing import Any
lazy from multiprocessing import connection, parent_process

from desflow.study.runs import Subject
lazy from desflow.study.parcels import unpacked

Watcher = Callable[[], Callable[[float], bool]]
"""Called in a task, it gives a function that waits so many seconds for the word to stop."""

INHERITED: dict[str, Subject] = {}
"""The subjects that a forked worker has from its parent, by key."""
DELIVERING = threading.Lock()
"""Held during a run with sinks, which must drain before its process ends."""

_stopping = threading.Event()
# A context has one run at a time, and threads would only take turns at the interpreter.
_turn = threading.Lock()
_unpacked: dict[str, Subject] = {}
_files = ExitStack()
atexit.register(_files.close)


def work[T](key: str, parcel: bytes | None, task: Callable[[Subject], T]) -> T:
    """A parcel is unpacked once for all the tasks of its study."""
    if parcel is None:
        return task(INHERITED[key])

    with _turn:
        if key not in _unpacked:
            _unpacked.clear()
            _files.close()
            _unpacked[key] = _files.enter_context(unpacked(parcel))
        subject = _unpacked[key]
        # Sinks write where the command was given if this machine has that folder, or else here.
        folder = subject.workplace or subject.folder
        with chdir(folder if folder.is_dir() else os.curdir):
            return task(subject)


def parent_watcher() -> Callable[[float], bool]:
    return _stopping.wait


def obey_parent(stop: Any, leave: Any) -> None:
    """Make a local worker follow two pipes in place of signals, and never outlive its parent."""

    def follow(parent: Any) -> None:
        connection.wait([stop, parent.sentinel])
        _stopping.set()
        connection.wait([leave, parent.sentinel])
        with DELIVERING:
            os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=follow, args=(parent_process(),), daemon=True).start()
