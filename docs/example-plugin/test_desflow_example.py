import json
import sqlite3
from contextlib import closing

from desflow.testing import FamilyContract, ServerSinkContract
from desflow_example import SqliteEgress


class TestPareto(FamilyContract):
    name = "pareto"
    valid = ({"low": "2 min", "shape": 6}, {"low": 1, "shape": 0.9})
    invalid = ({"low": 0}, {"low": 1, "shape": -1})


class TestSqlite(ServerSinkContract):
    def make_sink(self):
        return SqliteEgress(self.folder / "test.db")

    def stored(self):
        with closing(sqlite3.connect(self.folder / "test.db")) as db:
            return [json.loads(text) for (text,) in db.execute("SELECT record FROM records")]
