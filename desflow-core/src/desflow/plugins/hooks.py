"""The hooks. Each returns a mapping from the name that a blueprint uses to its implementation."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pluggy

lazy from desflow.plugins.connector import Sink, Source
lazy from desflow.plugins.family import Family

hookspec = pluggy.HookspecMarker("desflow")
hookimpl = pluggy.HookimplMarker("desflow")

Reader = Callable[[Path, Sequence[str]], Iterator[tuple[int, dict[str, Any]]]]
"""`reader(path, columns)` streams a table as pairs of a line or row number and the row.

`columns` are those that the caller needs, and each row has them under exactly these names, among
its other columns. A reader raises ValueError, naming the cause, if it cannot do that.
"""


@hookspec
def desflow_sinks() -> Mapping[str, type[Sink]]:
    """Sinks, for the entry-point group `desflow.sinks`."""
    raise NotImplementedError


@hookspec
def desflow_sources() -> Mapping[str, type[Source]]:
    """Sources of live changes, for the entry-point group `desflow.sources`."""
    raise NotImplementedError


@hookspec
def desflow_distributions() -> Mapping[str, type[Family]]:
    """Distribution families, for the entry-point group `desflow.distributions`."""
    raise NotImplementedError


@hookspec
def desflow_readers() -> Mapping[str, Reader]:
    """Readers of traces by file suffix, for the entry-point group `desflow.readers`."""
    raise NotImplementedError
