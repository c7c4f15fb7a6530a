import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from desflow import Batch, ConnectorError
from desflow.testing import Contract
from desflow.testing.samples import AWKWARD, START, events, label, make_batch, reading
from desflow_kafka import KafkaEgress


class OnKafka(Contract):
    @pytest.fixture(autouse=True)
    def _server(self, kafka):
        self.kafka = kafka

    def sink(self, **options):
        topics = {"topic": self.name, "telemetry_topic": f"{self.name}-telemetry"}
        return KafkaEgress(self.kafka.address, **topics | options)

    def deliver(self, *batches, **options):
        with self.opened(sink := self.sink(**options)) as position:
            for batch in batches:
                self.call(sink.write(batch))
        return position

    def seqs(self, topic=None):
        return [record["seq"] for record in self.kafka.records(topic or self.name)]


class TestMessages(OnKafka):
    def test_keys_values_and_headers(self):
        self.deliver(Batch.join([make_batch(0, [{"n": 1, "__x__": 2}]), label(1), reading(2)]))
        event, mark = self.kafka.messages(self.name)
        [lag] = self.kafka.messages(f"{self.name}-telemetry")
        assert [m.key() for m in (event, mark, lag)] == [
            b"order-0",
            None,
            b"system.simulation.lag_seconds",
        ]
        assert json.loads(event.value()) == {
            "sim_ts": 0.0,
            "timestamp": "2026-01-01T00:00:00.000+00:00",
            "key": "order-0",
            "task": "pack",
            "instance": 0,
            "value": {"n": 1},
            "seq": 0,
        }
        assert json.loads(mark.value())["label"] == {"why": "a test"}
        assert event.headers() == lag.headers() == [("run_id", self.run.run_id.encode())]

    def test_stream_type_when_asked_for(self):
        self.deliver(events(0, 2), include_stream_type=True)
        assert self.kafka.records(self.name) == events(0, 2).records()

    def test_partitions_as_java_does_and_keeps_order(self):
        keys = ["Zoë\0x"[: n % 6] + str(7**n) + "\0" * (n % 5 == 0) for n in range(60)] * 3
        keys += [text[:300] for text in AWKWARD if text] + ["a", "ab", "abc"]
        batch = Batch.join([make_batch(n, [None], key) for n, key in enumerate(keys)])
        self.deliver(batch, partitions=7, max_batch_size=500)
        self.kafka.create(reference := f"{self.name}-reference", 7)
        self.kafka.send(reference, *keys, keys=keys)
        ours, theirs = self.kafka.messages(self.name), self.kafka.messages(reference)
        placed = [sorted((m.key(), m.partition()) for m in each) for each in (ours, theirs)]
        assert placed[0] == placed[1]
        for partition in range(7):
            seqs = [json.loads(m.value())["seq"] for m in ours if m.partition() == partition]
            assert seqs and seqs == sorted(seqs)

    def test_a_message_has_the_time_of_sending_unless_told_otherwise(self):
        before = int(time.time() * 1000)
        self.deliver(events(0, 1))
        self.deliver(events(1, 2), message_time="logical")
        sent, logical = (message.timestamp()[1] for message in self.kafka.messages(self.name))
        assert before <= sent <= time.time() * 1000
        assert logical == START.timestamp() * 1000 + 125

    def test_a_logical_time_that_the_broker_refuses_is_explained(self):
        with pytest.raises(ConnectorError, match="message_time: sent"):
            self.deliver(events(0, 1).select([0], origin=2**42), message_time="logical")

    @pytest.mark.parametrize("codec", ["none", "gzip", "zstd", "snappy"])
    def test_compression(self, codec):
        self.deliver(events(0, 50), compression_type=codec, acks=1, transactions=False)
        assert self.seqs() == list(range(50))

    def test_serializers(self):
        class Names:
            def serialize(self, topic, data):
                return f"{topic} {' '.join(data)}".encode()

        class Seq:
            def serialize(self, topic, data):
                return b"%d" % data["seq"]

        batch = Batch.join([events(0, 1), reading(1)])
        self.deliver(batch, default_serializer=Names(), topic_serializers={self.name: Seq()})
        assert [message.value() for message in self.kafka.messages(self.name)] == [b"0"]
        [lag] = self.kafka.messages(topic := f"{self.name}-telemetry")
        assert lag.value().decode() == f"{topic} sim_ts timestamp path_id value seq"

    def test_a_serializer_must_give_bytes(self):
        class Forgetful:
            def serialize(self, topic, data):
                pass

        with pytest.raises(ConnectorError, match="must return bytes, not NoneType"):
            self.deliver(events(0, 1), default_serializer=Forgetful())


class TestTopics(OnKafka):
    def test_missing_ones_are_created_and_others_left_as_they_are(self):
        self.kafka.create(self.name, 2)
        self.deliver(partitions=4)
        topics = self.kafka.topics()
        assert (topics[self.name], topics[f"{self.name}-telemetry"]) == (2, 4)

    def test_one_that_cannot_be_created_is_explained(self):
        with pytest.raises(ConnectorError, match=f"'{self.name}' is missing.*replication"):
            self.deliver(replication_factor=3)

    def test_router(self):
        def router(record):
            return f"{self.name}-odd" if record["seq"] % 2 else None

        self.deliver(events(0, 0), events(0, 4), topic_router=router)
        assert self.deliver(events(4, 6), topic_router=router) == 4
        assert (self.seqs(), self.seqs(f"{self.name}-odd")) == ([0, 2, 4], [1, 3, 5])
        assert f"{self.name}-telemetry" not in self.kafka.topics()

    @pytest.mark.parametrize("name", ["two words", "", "..", 7, ["a"]])
    def test_router_must_give_a_topic_name(self, name):
        with pytest.raises(ConnectorError, match="topic_router must return a topic name"):
            self.deliver(events(0, 2), topic_router=lambda record: name)


class TestTransactions(OnKafka):
    def test_a_refused_record_is_named_and_takes_back_its_batch(self):
        self.kafka.create(self.name, config={"max.message.bytes": "2000"})
        batch = make_batch(2, [None, {"text": "x" * 3000}])
        with pytest.raises(ConnectorError, match=r"seq 3.*max\.message\.bytes"):
            self.deliver(events(0, 2), batch, max_batch_size=1000, compression_type="none")
        assert len(self.kafka.messages(self.name, "read_uncommitted")) == 3
        assert self.seqs() == [0, 1]
        assert self.deliver() == 2

    def test_a_write_during_an_outage_fails_and_is_not_kept(self):
        with self.opened(sink := self.sink()):
            self.call(sink.write(events(0, 3)))
            self.kafka.kill()
            try:
                with pytest.raises(Exception) as failure:
                    self.call(sink.write(events(3, 6)))
                self.call(sink.close())
            finally:
                self.kafka.start()
        assert isinstance(failure.value, ConnectionError)
        assert self.deliver(events(3, 5)) == 3
        assert self.seqs() == list(range(5))

    def test_refuses_to_resume_when_the_position_may_have_expired(self):
        def resume(days):
            created = datetime.now(UTC) - timedelta(days)
            with self.opened(self.sink(), resumed=True, created=created) as position:
                return position

        with pytest.raises(ConnectorError, match=r"offsets\.retention\.minutes"):
            resume(8)
        assert resume(6) == 0
        self.deliver(events(0, 3))
        assert resume(8) == 3

    def test_without_them_there_is_no_position(self):
        assert self.deliver(events(0, 3), transactions=False) is None
