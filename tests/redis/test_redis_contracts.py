import json

import pytest
from desflow.testing import ResumableSourceContract, ServerSinkContract, SourceContract, comparable
from desflow_redis import RedisEgress, RedisIngress
from services.crashes import Crashes
from services.outages import SinkOutages, SourceOutages
from services.runs import desflow


class OnRedis:
    @pytest.fixture(autouse=True)
    def _server(self, redis):
        self.server = redis

    def make_sink(self):
        return RedisEgress(self.server.url, self.name)

    def egress(self):
        return {"sink": "redis", "url": self.server.url, "stream": self.name}

    def stored(self):
        return self.server.records(self.name)


class OnChannel(OnRedis):
    durable = False

    def make_source(self):
        return RedisIngress(self.server.url, self.name)

    def ingress(self):
        return {"source": "redis", "url": self.server.url, "channel": self.name}

    def send(self, path, value):
        self.server.cli("PUBLISH", self.name, json.dumps({"path": path, "value": value}))

    def send_junk(self):
        for junk in ("", "[1]", '{"path": "x"}', "\udcff"):
            self.server.cli("PUBLISH", self.name, junk)


class OnStream(OnRedis):
    def make_source(self):
        return RedisIngress(self.server.url, stream=self.name)

    def ingress(self):
        return {"source": "redis", "url": self.server.url, "stream": self.name}

    def send(self, path, value):
        self.server.cli("XADD", self.name, "*", "path", path, "value", json.dumps(value))

    def send_junk(self):
        for junk in (["a", "b"], ["payload", "{"], ["path", "x", "value", "\udcff"]):
            self.server.cli("XADD", self.name, "*", *junk)


class TestSink(OnRedis, ServerSinkContract):
    pass


class TestChannel(OnChannel, SourceContract):
    pass


class TestStream(OnStream, ResumableSourceContract):
    pass


class TestSinkOutages(OnRedis, SinkOutages):
    def test_a_server_that_forgets_fails_the_run_and_resume_refills_it(self):
        with self.live(egress=[self.egress()]):
            self.wait_for(self.stored, "the first records")
            self.server.cli("DEL", self.name, f"{self.name}:positions")
            assert self.process.wait(60) != 0
        assert "--resume" in self.errors()
        until = str(self.produced()[-1]["sim_ts"] + 1)
        desflow(self.folder, "run", "model.yaml", "--resume", "--until", until)
        assert comparable(self.stored()) == comparable(self.produced())


class TestChannelOutages(OnChannel, SourceOutages):
    pass


class TestStreamOutages(OnStream, SourceOutages):
    pass


class TestCrashes(OnRedis, Crashes):
    pass
