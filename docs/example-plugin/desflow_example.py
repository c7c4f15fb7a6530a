"""A SQLite sink and a Pareto family for desflow."""

import math
import sqlite3
from pathlib import Path

import desflow

TABLES = """
CREATE TABLE IF NOT EXISTS records (run TEXT, record TEXT);
CREATE TABLE IF NOT EXISTS positions (run TEXT, slot TEXT, position INT, PRIMARY KEY (run, slot));
"""


class Pareto(desflow.Family):
    low: desflow.Seconds
    shape: float = 3.0

    blocks = True

    def check(self):
        if self.low <= 0 or self.shape <= 0:
            raise ValueError(f"needs low and shape above 0, got {self.low} and {self.shape}")

    def draw(self, rng, size):
        return self.low * (1 + rng.pareto(self.shape, size))

    def moments(self):
        mean = self.low * self.shape / (self.shape - 1) if self.shape > 1 else math.inf
        return mean, mean**2 / self.shape / (self.shape - 2) if self.shape > 2 else math.inf


class SqliteEgress(desflow.Sink):
    class Options(desflow.Options):
        path: Path = Path("desflow.db")

    db = None

    def describe(self):
        return f"SQLite at {self.options.path}"

    def is_transient(self, error):
        return super().is_transient(error) or "database is locked" in str(error)

    async def open(self, run):
        self.owner = run.run_id, run.slot
        self.db = sqlite3.connect(self.options.path)
        self.db.executescript(TABLES)
        with self.db:
            self.db.execute("INSERT OR IGNORE INTO positions VALUES (?, ?, 0)", self.owner)
        query = "SELECT position FROM positions WHERE run = ? AND slot = ?"
        return self.db.execute(query, self.owner).fetchone()[0]

    async def write(self, batch):
        with self.db:  # one transaction, for the records and the position
            move = "UPDATE positions SET position = ? WHERE run = ? AND slot = ? AND position = ?"
            if not self.db.execute(move, (batch.end, *self.owner, batch.start)).rowcount:
                raise ConnectionError("the position has moved")
            rows = ((self.owner[0], line.decode()) for line in batch.lines())
            self.db.executemany("INSERT INTO records VALUES (?, ?)", rows)

    async def close(self):
        if self.db:
            self.db.close()


@desflow.hookimpl
def desflow_sinks():
    return {"sqlite": SqliteEgress}


@desflow.hookimpl
def desflow_distributions():
    return {"pareto": Pareto}
