"""What the PostgreSQL tests share."""

import json

import pytest
from desflow import Layout
from desflow.testing import Contract, make_batch
from desflow_postgres import PostgresEgress, PostgresIngress


class OnPostgres(Contract):
    """`self.name` is the table."""

    @pytest.fixture(autouse=True)
    def _server(self, postgres):
        self.server = postgres

    def make_sink(self, **options):
        return PostgresEgress(**{"url": self.server.url, "table": self.name} | options)

    def make_source(self, **options):
        return PostgresIngress(**{"url": self.server.url, "table": self.name} | options)

    def egress(self):
        return {"sink": "postgres", "url": self.server.url, "table": self.name}

    def ingress(self):
        return {"source": "postgres", "url": self.server.url, "table": self.name}

    def stored(self):
        return self.server.rows(f"SELECT * FROM {self.name}")

    def send(self, path, value):
        self.send_text(path, json.dumps(value))

    def send_text(self, path, text):
        self.server.sql(f"INSERT INTO {self.name} (path, value) VALUES ('{path}', $v${text}$v$)")

    def send_junk(self):
        self.send("shop.variables.open", None)

    def create(self, columns):
        self.server.sql(f"CREATE TABLE {self.name} ({columns})")

    def write(self, *batches, layout=None, **options):
        """Go on from the sink's position with a batch for each list of payloads."""
        with self.opened(sink := self.make_sink(**options), layout=layout or Layout()) as position:
            for payloads in batches:
                self.call(sink.write(make_batch(position, payloads)))
                position += len(payloads)

    def select(self, columns="*", order="1"):
        rows = self.server.rows(f"SELECT {columns} FROM {self.name} ORDER BY {order}")
        return [tuple(row.values()) for row in rows]

    def types(self):
        rows = self.server.rows(
            "SELECT column_name, data_type FROM information_schema.columns"
            f" WHERE table_name = '{self.name}' ORDER BY ordinal_position"
        )
        return dict(row.values() for row in rows)

    def rejects(self):
        return list(map(json.loads, (self.folder / "rejects.jsonl").read_bytes().splitlines()))
