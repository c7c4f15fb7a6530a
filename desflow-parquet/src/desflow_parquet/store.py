"""Folders in which a file appears whole or not at all, on a disk or in an object store."""

import os
import re
import shutil
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from desflow import ConnectorError
from pyarrow import fs

_TIMEOUTS = {"connect_timeout": 3, "request_timeout": 10}
_PASSING = re.compile(
    r"AWS Error (NETWORK_CONNECTION|REQUEST_TIMEOUT|SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE"
    r"|INTERNAL_FAILURE|NO_SUCH_UPLOAD|\w+ \(HTTP status (429|5\d\d)\))"
)


def is_passing(error: Exception) -> bool:
    """Whether S3 may do better later. pyarrow gives the cause only as text."""
    return isinstance(error, OSError) and bool(_PASSING.search(str(error)))


def endpoint(filesystem: Any) -> str | None:
    """The S3 server, if it is not Amazon's."""
    given = filesystem.get("endpoint_override") if isinstance(filesystem, dict) else None
    return given or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def folder_at(path: str, filesystem: Any) -> Folder:
    """`filesystem` is one of pyarrow's, or the options of one, or None."""
    remote = path.startswith("s3://")
    if not isinstance(filesystem, fs.FileSystem):
        options = dict(filesystem or {})
        try:
            if options.pop("type", "s3" if remote else "local").lower() == "local":
                filesystem = fs.LocalFileSystem(**options)
            else:
                usual = {"endpoint_override": endpoint(None), **_TIMEOUTS}
                filesystem = fs.S3FileSystem(**usual | options)
        except (TypeError, ValueError) as error:
            raise ConnectorError(f"filesystem: {error}") from None
    if not isinstance(filesystem, fs.LocalFileSystem):
        return Folder(filesystem, path.removeprefix("s3://").rstrip("/"))
    if remote:
        raise ConnectorError("an s3:// path needs a filesystem of the type s3")
    return LocalFolder(filesystem, Path(path).expanduser().resolve().as_posix())


class Folder:
    """A folder of any pyarrow filesystem. Files are written on the local disk and then sent."""

    def __init__(self, filesystem: fs.FileSystem, root: str) -> None:
        self.filesystem = filesystem
        self.root = root

    def check(self) -> None:
        """Raise if nothing could be written here."""
        if self.filesystem.type_name == "s3":
            bucket = self.root.partition("/")[0]
            if self.filesystem.get_file_info(bucket).type == fs.FileType.NotFound:
                raise ConnectorError(f"there is no bucket '{bucket}'; create it first")

    def names(self) -> list[str]:
        """The files here and in partitions, but not in other folders, which are other datasets."""
        selector = fs.FileSelector(self.root, allow_not_found=True, recursive=True)
        paths = (each.path for each in self.filesystem.get_file_info(selector) if each.is_file)
        names = (path.removeprefix(f"{self.root}/") for path in paths)
        return sorted(
            name for name in names if re.fullmatch(r"((copy|date|hour)=[^/]+/)*[^/]+", name)
        )

    def read(self, name: str) -> pa.NativeFile:
        return self.filesystem.open_input_file(f"{self.root}/{name}")

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(f"{self.root}/{name}")

    def scratch(self) -> Path:
        """The local folder for unfinished files."""
        return Path(self._temporary.name)

    def publish(self, draft: Path, name: str) -> None:
        """Move a finished file into place, over any of that name. It is safe to try again."""
        target = f"{self.root}/{name}"
        whole = self.filesystem.type_name in ("s3", "gcs", "abfs")
        first = target if whole else f"{self.root}/{draft.name}"
        if not whole:
            self.filesystem.create_dir(target.rpartition("/")[0])
        with draft.open("rb") as source, self.filesystem.open_output_stream(first, None) as sink:
            shutil.copyfileobj(source, sink, 1 << 20)
        if not whole:
            self.filesystem.move(first, target)
        draft.unlink()

    @cached_property
    def _temporary(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="desflow-")


class LocalFolder(Folder):
    def check(self) -> None:
        root = Path(self.root)
        nearest = next(each for each in (root, *root.parents) if each.exists())
        if not nearest.is_dir():
            raise ConnectorError(f"{nearest} is a file, and a dataset needs a folder; change path")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise ConnectorError(f"there is no permission to write in {nearest}; change path")

    def names(self) -> list[str]:
        # Walking only partitions keeps a path such as "." from listing a whole disk.
        found, folders = [], [Path(self.root)]
        for folder in folders:
            with suppress(FileNotFoundError):
                for entry in folder.iterdir():
                    if not entry.is_dir():
                        found.append(entry.relative_to(self.root).as_posix())
                    elif entry.name.startswith(("copy=", "date=", "hour=")):
                        folders.append(entry)
        return sorted(found)

    def remove(self, name: str) -> None:
        super().remove(name)
        with suppress(OSError):
            for partition in Path(name).parents[:-1]:
                (self.root / partition).rmdir()

    def scratch(self) -> Path:
        Path(self.root).mkdir(parents=True, exist_ok=True)
        return Path(self.root)

    def publish(self, draft: Path, name: str) -> None:
        target = Path(self.root, name)
        target.parent.mkdir(parents=True, exist_ok=True)
        _sync(draft)
        draft.replace(target)
        if os.name == "posix":
            for folder in Path(name).parents:
                _sync(self.root / folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
