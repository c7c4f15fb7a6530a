"""Files of JSON lines that each carry a checksum, so that damage is never read as data."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from desflow.plugins import DesflowError


class StateError(DesflowError):
    """A run's state cannot be kept, or cannot be gone on from."""


@contextmanager
def keeping(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StateError(
            f"cannot keep the run's state in {path}: {error.strerror or error}."
            " Make room there, or name another folder with --state."
        ) from error


def encode(entry: dict[str, Any]) -> bytes:
    # orjson has no infinity.
    text = json.dumps(entry, separators=(",", ":"), default=_plain).encode()
    return b"%08x %b\n" % (crc32(text), text)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise StateError(f"cannot keep {value!r:.80} in the run's state; give a JSON value instead")


def decode(line: bytes, where: str) -> dict[str, Any]:
    checksum, _, text = line.rstrip(b" \n").partition(b" ")
    if not text or checksum != b"%08x" % crc32(text):
        raise damaged(where)
    entry: dict[str, Any] = json.loads(text)
    return entry


def damaged(where: str) -> StateError:
    return StateError(
        f"the run's state is damaged at {where}. Restore its folder from a backup,"
        " or start a new run without --resume."
    )


class Journal:
    """An append-only file. A last line that a crash cut short was never acted on, so it goes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines = self._size = 0

    def read(self) -> Iterator[dict[str, Any]]:
        with keeping(self.path), self.path.open("rb") as file:
            for line in file:
                if line.endswith(b"\n"):
                    self.lines += 1
                    self._size += len(line)
                    yield decode(line, f"{self.path}:{self.lines}")

    def append(self, *entries: dict[str, Any]) -> None:
        """Return once the entries are on disk."""
        text = b"".join(map(encode, entries))
        with keeping(self.path), self.path.open("ab") as file:
            file.truncate(self._size)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        self.lines += len(entries)
        self._size += len(text)
