"""The contracts and the scenarios that every connector is put through."""

import pytest
from desflow.testing import ResumableSourceContract, ServerSinkContract, SinkContract
from desflow_kafka import KafkaEgress, KafkaIngress
from services.crashes import Crashes
from services.outages import SinkOutages, SourceOutages


class OnKafka:
    @pytest.fixture(autouse=True)
    def _server(self, kafka):
        self.server = kafka

    def sink_options(self):
        topics = {"topic": self.name, "telemetry_topic": self.name, "partitions": 3}
        return {"bootstrap_servers": self.server.address, **topics}

    def source_options(self):
        return {"bootstrap_servers": self.server.address, "topic": self.name}

    def egress(self):
        return {"sink": "kafka", **self.sink_options()}

    def ingress(self):
        return {"source": "kafka", **self.source_options()}

    def stored(self):
        return self.server.records(self.name)

    def send(self, path, value):
        self.server.send(self.name, {"path": path, "value": value})


class TestSink(OnKafka, ServerSinkContract):
    def make_sink(self):
        return KafkaEgress(**self.sink_options())


class TestSinkWithoutTransactions(OnKafka, SinkContract):
    def make_sink(self):
        return KafkaEgress(**self.sink_options(), transactions=False)


class TestSource(OnKafka, ResumableSourceContract):
    def make_source(self):
        return KafkaIngress(**self.source_options())

    def send_junk(self):
        self.server.send(self.name, b"\xff not JSON", None, {"path": "no value"})


class TestSinkOutages(OnKafka, SinkOutages):
    pass


class TestSourceOutages(OnKafka, SourceOutages):
    pass


class TestCrashes(OnKafka, Crashes):
    pass
