"""Sending a model to another machine, with the local modules and data files that it names."""

import ast
import importlib
import io
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

lazy import cloudpickle

from desflow.context.simulation import Simulation
from desflow.plugins.errors import DesflowError
from desflow.study.runs import CONNECTIONS, Subject

MOST_BYTES = 500_000_000


def local_files(subject: Subject) -> list[Path]:
    """The files that the model names by relative paths, and those that its modules name in turn."""
    folder, found = subject.folder, set[Path]()
    names = [
        name
        for section, value in subject.data.items()
        for name in _named(value, texts=section not in CONNECTIONS)
    ]
    pending = [folder / name for name in names if not Path(name).is_absolute()]
    for arrival in (subject.data.get("arrivals") or {}).values():
        path = (arrival.get("replay") or {}).get("path")
        if isinstance(path, str | Path) and not Path(path).is_absolute():
            pending += (folder / path).rglob("*")  # a Parquet dataset is a folder
    while pending:
        path = Path(os.path.normpath(pending.pop()))
        with suppress(OSError, ValueError, SyntaxError):  # most texts are no file's name
            if path not in found and path.is_file():
                found.add(path)
                pending += _named_in_code(path, folder) if path.suffix == ".py" else ()
    return sorted(found)


def _named(value: Any, texts: bool) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _named(item, texts)
    elif isinstance(value, str | Path):
        yield from [str(value)] * texts
    else:
        yield from _module_files(getattr(getattr(value, "function", value), "__module__", ""))


def _module_files(module: str | None) -> Iterator[str]:
    parts = module.split(".") if module else []
    for end in range(1, len(parts) + 1):
        yield from ("/".join(parts[:end]) + tail for tail in (".py", "/__init__.py"))


def _named_in_code(path: Path, folder: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, parent = getattr(node, "level", 0), getattr(node, "module", None)
            base = path.parents[level - 1] if level else folder
            for alias in node.names:
                module = f"{parent}.{alias.name}" if parent else alias.name
                yield from (base / name for name in _module_files(module))
        elif isinstance(node, ast.Constant) and isinstance(text := node.value, str):
            yield from () if Path(text).is_absolute() else (folder / text, path.parent / text)


def pack(subject: Subject) -> bytes:
    files = local_files(subject)
    if (size := sum(path.stat().st_size for path in files)) > MOST_BYTES:
        raise DesflowError(
            f"the model's files come to {size / 1e6:.0f} MB, and at most {MOST_BYTES / 1e6:.0f} MB"
            " are sent to workers; name the large ones by absolute paths that the workers can read"
        )
    contents = {path.parts[1:]: path.read_bytes() for path in files}
    return pickle.dumps((subject.folder.parts[1:], contents, _pickled(subject)))


def _pickled(subject: Subject) -> bytes:

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            earlier_run = isinstance(value, Simulation)
            return (type(None), ()) if earlier_run else super().reducer_override(value)

    with ExitStack() as stack:
        context, out = stack.enter_context(subject.installed()), io.BytesIO()
        # Imported on a worker, a module that builds the context would build another.
        for module in list(sys.modules.values()):
            if any(value is context for value in getattr(module, "__dict__", {}).values()):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            Pickler(out).dump(subject)
        except (pickle.PicklingError, TypeError) as error:
            raise DesflowError(f"the model cannot be sent to workers: {error}") from error
    return out.getvalue()


@contextmanager
def unpacked(parcel: bytes) -> Iterator[Subject]:
    """The subject, with its files in a temporary folder and its modules importable meanwhile."""
    home, contents, pickled = pickle.loads(parcel)
    with TemporaryDirectory(prefix="desflow-") as name:
        root = Path(name).resolve()
        folder = root.joinpath(*home)
        folder.mkdir(parents=True, exist_ok=True)
        for parts, content in contents.items():
            root.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
            root.joinpath(*parts).write_bytes(content)
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            subject: Subject = pickle.loads(pickled)
            subject.folder = folder
            yield subject
        finally:  # the next study may have other modules of the same names
            sys.path.remove(str(folder))
            for key, module in list(sys.modules.items()):
                if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(root)):
                    del sys.modules[key]
