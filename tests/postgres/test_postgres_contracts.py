from dataclasses import replace

import pytest
from desflow.testing import ResumableSourceContract, ServerSinkContract
from postgres.databases import OnPostgres
from services.crashes import Crashes
from services.outages import SinkOutages, SourceOutages


class TestRecords(OnPostgres, ServerSinkContract):
    pass


class TestTypedTable(OnPostgres, ServerSinkContract):
    test_stores_unnumbered_records = test_stores_labels = None  # such a table is given neither

    @pytest.fixture(autouse=True)
    def _typed(self, _contract):
        self.run = replace(self.run, layout=replace(self.run.layout, table=True))


class TestSource(OnPostgres, ResumableSourceContract):
    pass


class TestSinkOutages(OnPostgres, SinkOutages):
    pass


class TestSourceOutages(OnPostgres, SourceOutages):
    pass


class TestCrashes(OnPostgres, Crashes):
    pass


class TestCrashesWithRejects(OnPostgres, Crashes):
    """Each record is either in the table or in the file, and only once."""

    def egress(self):
        columns = dict.fromkeys(["key", "task", "status", "text", "timestamp"], "text")
        columns |= dict.fromkeys(["sim_ts", "instance", "amount"], "numeric")
        columns["seq"] = "bigint CHECK (seq % 500 > 0)"
        tables = {self.name: {"columns": columns}}
        return super().egress() | {"tables": tables, "rejects": "rejects.jsonl"}

    def stored(self):
        return super().stored() + [reject["record"] for reject in self.rejects()]
