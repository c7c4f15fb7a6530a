"""Everything that a plugin sees of desflow."""

from desflow.plugins.batch import Batch
from desflow.plugins.columns import match_columns
from desflow.plugins.connector import Change, Options, RunInfo, Sink, Source
from desflow.plugins.errors import ConnectorError, DesflowError
from desflow.plugins.family import Family, Seconds
from desflow.plugins.hooks import Reader, hookimpl
from desflow.plugins.records import Kind, Layout, flatten
from desflow.plugins.units import Duration

__all__ = [
    "Batch",
    "Change",
    "ConnectorError",
    "DesflowError",
    "Duration",
    "Family",
    "Kind",
    "Layout",
    "Options",
    "Reader",
    "RunInfo",
    "Seconds",
    "Sink",
    "Source",
    "flatten",
    "hookimpl",
    "match_columns",
]
