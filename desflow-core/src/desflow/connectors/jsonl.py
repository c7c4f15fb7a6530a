"""The JSONL sink."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydantic import AliasChoices, Field

from desflow.connectors.outlet import Enough
from desflow.plugins import Batch, ConnectorError, Options, RunInfo, Sink, hookimpl

_SLOTS: dict[tuple[str, Path], str] = {}
"""Which of a run's sinks has each file open."""
_STDOUT = Path("/dev/stdout")


class JsonlOptions(Options):
    path: Path = Field(Path("events.jsonl"), validation_alias=AliasChoices("path", "default_path"))
    mode: Literal["create", "append"] = "create"
    telemetry: bool = False
    """Write telemetry as well as events."""
    flat: bool = True
    """Write flat rows, not whole records."""
    path_router: Callable[[dict[str, Any]], str | Path | None] | None = None
    """Gives each whole record its file, or None to leave it out."""
    filesystem: dict[Literal["type"], Literal["local"]] | None = None


class JsonlEgress(Sink):
    """Writes one JSON line for each record.

    A hidden ledger beside `path` has the position and the size of the file at that position. It
    is written after the lines, so a resumed run cuts the file back to it and goes on.
    """

    Options = JsonlOptions
    options: JsonlOptions

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.telemetry = self.options.telemetry or self.options.path_router is not None

    def describe(self) -> str:
        return f"jsonl {self.options.path}"

    async def open(self, run: RunInfo) -> int | None:
        self._run, self._owner = run, f"{run.run_id}/{run.slot}"
        self._path = path = self._place(self.options.path)
        self._ledger = _ledger_of(path)
        self._position = 0
        self._spans: dict[str, list[int]] = {}  # where this run's lines start and end in each file
        self._mended: set[str] = set()
        self._stream: BinaryIO | None = None
        self._left_over: list[Path] = []
        if path.is_dir():
            raise ConnectorError(f"{path} is a folder; `path` must name a file")
        self._is_stream = path == _STDOUT or (path.exists() and not path.is_file())
        if self._is_stream:
            return None
        if _SLOTS.setdefault((run.run_id, path.resolve()), run.slot) != run.slot:
            raise ConnectorError(f"{path} is in use by another sink; give each its own path")
        found = self._read_ledger()
        self._earlier: list[str] = found.get("runs", [])
        if self._earlier[-1:] == [self._owner]:
            self._earlier.pop()
            self._go_on_from(found["position"], found["spans"])
        elif self._owner in self._earlier:
            raise ConnectorError(f"a later run has written to {path}, so this one cannot go on")
        elif self.options.path_router is None:
            self._start_of(path)
            sites = path.parent.parent.glob("copy=*") if run.copy == 0 else ()
            others = [site / path.name for site in sites if run.answers_for(site.name)]
            self._left_over = [p for p in others if p != path and not self._start_of(p)]
        return self._position

    async def write(self, batch: Batch) -> None:
        if self._is_stream:
            self._pour(batch.jsonl(flat=self.options.flat))
            return
        if batch.start != self._position:
            raise ConnectionError(f"it is at {self._position}, not at {batch.start}")
        while self._left_over:
            path = self._left_over.pop()
            path.unlink(missing_ok=True)
            _ledger_of(path).unlink(missing_ok=True)
        for path, text in self._texts(batch).items():
            self._append(path, text)
        self._position = batch.end
        self._write_ledger()

    async def close(self) -> None:
        _SLOTS.pop((self._run.run_id, self._path.resolve()), None)
        if self._stream:
            self._stream.close()
        for name in self._mended:
            with (self._path.parent / name).open("ab") as file:
                os.fsync(file.fileno())

    def _pour(self, text: bytes) -> None:
        """Write to a pipe or a device. It stays open, because a reader ends when it is closed."""
        self._stream = self._stream or self._path.open("ab")
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            raise (
                Enough if self._path == _STDOUT else ConnectorError("its reader has gone")
            ) from None

    def _texts(self, batch: Batch) -> dict[Path, bytes]:
        if self.options.path_router is None:
            return {self._path: batch.jsonl(flat=self.options.flat)}
        lines = defaultdict(list)
        for record, line in zip(batch.records(routing=True), batch.lines(), strict=True):
            if (path := self.options.path_router(record)) is not None:
                lines[path].append(line + b"\n")
        return {self._place(Path(path)): b"".join(text) for path, text in lines.items()}

    def _append(self, path: Path, text: bytes) -> None:
        name = os.path.relpath(path, self._path.parent)
        if name not in self._spans:
            self._spans[name] = [self._start_of(path)] * 2
            path.parent.mkdir(parents=True, exist_ok=True)
            self._write_ledger()
        with path.open("a+b") as file:
            if name not in self._mended:
                self._mended.add(name)
                size = file.truncate(self._spans[name][1])
                file.seek(max(0, size - 1))
                text = text if file.read(1) in (b"", b"\n") else b"\n" + text
            elif file.tell() != self._spans[name][1]:
                raise ConnectorError(f"something else has changed {path} during the run")
            file.write(text)
        self._spans[name][1] += len(text)

    def _start_of(self, path: Path) -> int:
        """Where this run's lines begin in a file, or a refusal if it may not write there."""
        size = path.stat().st_size if path.exists() else 0
        if not size or self.options.mode == "append":
            return size
        with path.open("rb") as file:
            head = file.read(15)
        if head != b'{"stream_type":' and not (
            head.startswith(b'{"id":') and _ledger_of(path).exists()
        ):
            raise ConnectorError(
                f"{path} exists and desflow did not write it, so even --overwrite leaves it;"
                " move it, choose another path, or set mode: append"
            )
        if not self._run.overwrite:
            raise ConnectorError(
                f"{path} holds another run's output; pass --overwrite, choose another path,"
                " or set mode: append"
            )
        return 0

    def _go_on_from(self, position: int, spans: dict[str, list[int]]) -> None:
        paths = {name: self._path.parent / name for name in spans}
        sizes = {name: path.stat().st_size if path.exists() else 0 for name, path in paths.items()}
        if all(sizes[name] >= end for name, (_, end) in spans.items()):
            self._position, self._spans = position, spans
        else:  # lines that the ledger counts are gone, so write this run's part again
            self._spans = {
                name: [min(start, sizes[name])] * 2 for name, (start, _) in spans.items()
            }

    def _read_ledger(self) -> dict[str, Any]:
        if not self._ledger.exists():
            return {}
        try:
            return dict(json.loads(self._ledger.read_bytes()))
        except ValueError:
            if self._run.resumed:
                raise ConnectorError(
                    f"{self._ledger} is damaged; delete it and {self._path}, and resume again"
                ) from None
            return {}

    def _write_ledger(self) -> None:
        runs = [*self._earlier[-99:], self._owner]
        ledger = {"format": 1, "runs": runs, "position": self._position, "spans": self._spans}
        self._ledger.parent.mkdir(parents=True, exist_ok=True)
        draft = self._ledger.with_suffix(".new")
        draft.write_text(json.dumps(ledger))
        draft.replace(self._ledger)

    def _place(self, path: Path) -> Path:
        path, copy = path.expanduser(), self._run.copy
        return path if copy is None else path.parent / f"copy={copy}" / path.name


def _ledger_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.desflow")


@hookimpl
def desflow_sinks() -> dict[str, type[Sink]]:
    return {"jsonl": JsonlEgress}
