"""Contract tests for plugins. Subclass the one that fits, under a name that starts with `Test`.

They need pytest, and no plugin of pytest's.
"""

# ruff: noqa: E402
import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("families", "sinks", "sources")))

from desflow.testing.contract import Contract
from desflow.testing.families import FamilyContract
from desflow.testing.samples import comparable, make_batch
from desflow.testing.sinks import (
    FileSinkContract,
    ResumableSinkContract,
    ServerSinkContract,
    SinkContract,
)
from desflow.testing.sources import ResumableSourceContract, SourceContract

__all__ = [
    "Contract",
    "FamilyContract",
    "FileSinkContract",
    "ResumableSinkContract",
    "ResumableSourceContract",
    "ServerSinkContract",
    "SinkContract",
    "SourceContract",
    "comparable",
    "make_batch",
]
