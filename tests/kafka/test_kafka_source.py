import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from desflow.testing import Contract
from desflow_kafka import KafkaIngress


class TestSource(Contract):
    @pytest.fixture(autouse=True)
    def _server(self, kafka):
        self.kafka = kafka

    def source(self, **options):
        return KafkaIngress(self.name, self.kafka.address, **options)

    def send(self, *values, **where):
        self.kafka.send(self.name, *({"path": "a.b", "value": v} for v in values), **where)

    def take(self, source, count):
        stream = source.changes()
        return [self.call(anext(stream)).value for _ in range(count)]

    @pytest.mark.parametrize(
        ("options", "expected"), [({}, [2]), ({"auto_offset_reset": "earliest"}, [1, 2])]
    )
    def test_earlier_changes_only_when_asked_for(self, options, expected):
        self.kafka.create(self.name)
        self.send(1)
        with self.opened(source := self.source(**options)):
            self.send(2)
            assert self.take(source, len(expected)) == expected

    def test_a_group_goes_on_where_its_last_run_ended(self):
        for value in (1, 2):
            with self.opened(source := self.source(group_id=self.name)):
                if value == 1:
                    self.send(1)
                assert self.take(source, 1) == [value]
            self.send(2)

    def test_a_backlog_on_several_partitions_comes_in_the_order_sent(self):
        self.kafka.create(self.name, 3)
        with self.opened(self.source()) as cursor:
            for value in range(6):
                self.send(value, partition=value % 3, timestamp=1000 + value)
        with self.opened(source := self.source(), cursor=cursor):
            assert self.take(source, 6) == list(range(6))

    def test_a_new_partition_is_read_from_its_start(self):
        with self.opened(source := self.source()) as cursor:
            admin = self.kafka.admin()
            admin.create_partitions([NewPartitions(self.name, 2)])[self.name].result(30)
            with pytest.raises(ConnectionError, match="partitions have changed"):
                self.take(source, 1)
        self.send(5, partition=1)
        with self.opened(source, cursor=cursor):
            assert self.take(source, 1) == [5]

    def test_changes_that_kafka_has_deleted_are_reported(self, caplog):
        with self.opened(source := self.source()) as cursor:
            self.send(1, 2, 3)
        admin = self.kafka.admin()
        [deleted] = admin.delete_records([TopicPartition(self.name, 0, 2)]).values()
        deleted.result(30)
        with self.opened(source, cursor=cursor):
            assert self.take(source, 1) == [3]
        assert "no longer has offset 0" in caplog.text

    def test_deserializer(self, caplog):
        class Pairs:
            def deserialize(self, topic, payload):
                path, value = payload.decode().split("=")
                return {"path": path, "value": int(value)}

        with self.opened(source := self.source(topic_deserializers={self.name: Pairs()})):
            self.kafka.send(self.name, b"junk", b"a.b=4")
            assert self.take(source, 1) == [4]
        assert "deserializer refused" in caplog.text
