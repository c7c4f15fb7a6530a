import asyncio
import sys

import pytest
from desflow import ConnectorError
from desflow.testing import FileSinkContract
from desflow.testing.samples import events
from desflow_parquet import ParquetEgress
from parquet.lakes import at_hours, deliver, rows
from pyarrow import fs
from services.outages import SinkOutages
from services.s3 import S3
from services.server import HOST, Server


@pytest.fixture(scope="module")
def s3():
    with S3() as server:
        yield server


def stored(s3, folder):
    return rows(f"lake/{folder}", filesystem=fs.S3FileSystem(**s3.options))


class TestS3(FileSinkContract):
    @pytest.fixture(autouse=True)
    def _server(self, s3):
        self.server = s3

    def make_sink(self):
        return ParquetEgress(f"s3://lake/{self.name}", filesystem=self.server.options)

    def stored(self):
        return stored(self.server, self.name)


def test_partitions_widen(s3):
    options = {"partition_by": "date", "roll_every": 0, "filesystem": {"type": "s3", **s3.options}}
    batches = at_hours(0, [0, 30], {"x": 1}), at_hours(2, [1], {"x": "n/a"})
    deliver(ParquetEgress("lake/wide", **options), *batches)
    found = [(row["date"], row["x"]) for row in stored(s3, "wide")]
    assert found == [("2026-01-01", "1"), ("2026-01-02", "1"), ("2026-01-01", "n/a")]


def test_a_missing_bucket_is_refused_at_the_start(s3):
    sink = ParquetEgress("s3://pond/events", filesystem=s3.options)
    with pytest.raises(ConnectorError, match="no bucket 'pond'"):
        deliver(sink)
    assert s3.options["secret_key"] not in sink.describe() + repr(sink.options)


def test_unpublished_rows_outlast_an_outage(s3):
    sink = ParquetEgress("s3://lake/outage", filesystem=s3.options, roll_rows=5)
    deliver(sink, events(0, 3), close=False)
    s3.kill()
    try:
        for step in (sink.write(events(3, 6)), sink.close()):
            with pytest.raises(OSError) as failure:
                asyncio.run(step)
            assert sink.is_transient(failure.value)
    finally:
        s3.start()
    assert deliver(sink, events(6, 8)) == 6
    assert [row["seq"] for row in stored(s3, "outage")] == list(range(8))


def test_the_server_and_keys_can_come_from_the_environment(s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.endpoint)
    monkeypatch.setenv("AWS_DEFAULT_REGION", s3.options["region"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.options["access_key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.options["secret_key"])
    sink = ParquetEgress("s3://lake/bare")
    assert s3.endpoint in sink.describe()
    deliver(sink, events(0, 2))
    assert len(stored(s3, "bare")) == 2


RELAY = """
import asyncio, sys

async def pump(reader, writer):
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
    finally:
        writer.close()

async def serve(reader, writer):
    answers, requests = await asyncio.open_connection(sys.argv[1], sys.argv[3])
    await asyncio.gather(pump(reader, requests), pump(answers, writer))

async def main():
    await (await asyncio.start_server(serve, sys.argv[1], sys.argv[2])).serve_forever()

asyncio.run(main())
"""


class Relay(Server):
    """A way to the server that can be killed without the server losing its objects."""

    def __init__(self, target):
        super().__init__()
        self.target = target

    def command(self):
        return [sys.executable, "-c", RELAY, HOST, self.port, self.target.port]


class TestS3Outages(SinkOutages):
    @pytest.fixture(autouse=True)
    def _server(self, s3):
        self.s3 = s3
        with Relay(s3) as self.server:
            yield

    def egress(self):
        options = self.s3.options | {"endpoint_override": f"http://{HOST}:{self.server.port}"}
        path = f"s3://lake/{self.name}"
        return {"sink": "parquet", "path": path, "filesystem": options, "roll_every": 1}

    def stored(self):
        try:
            return stored(self.s3, self.name)
        except FileNotFoundError:
            return []
