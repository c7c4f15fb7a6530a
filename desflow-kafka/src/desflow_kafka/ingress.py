"""The source. Its cursor is the next offset of each partition, so it needs no consumer group."""

import heapq
import logging
from collections.abc import AsyncIterator
from operator import attrgetter
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from desflow import Change, RunInfo, Source

from desflow_kafka.cluster import Cluster, KafkaConnector
from desflow_kafka.options import IngressOptions

logger = logging.getLogger("desflow")
CHECK_MILLISECONDS = 2000


class KafkaIngress(KafkaConnector, Source):
    """Takes each message of a topic as a change."""

    Options = IngressOptions
    options: IngressOptions

    def __init__(self, topic: str | None = None, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | ({} if topic is None else {"topic": topic}))

    async def open(self, run: RunInfo) -> dict[str, int]:
        self._cluster = cluster = Cluster(self.options)
        await cluster.connect()
        await cluster.ensure(self.options.topic, 1)  # only one partition keeps changes in order
        self._consumer = consumer = AIOKafkaConsumer(**(cluster.settings | self.options.consumer()))
        cluster.hold(consumer.stop, consumer._client)
        await consumer.start()
        partitions = await self._partitions()
        consumer.assign(partitions)
        if run.cursor is not None:
            await self._seek(partitions, run.cursor)
        self._next = {str(each.partition): await consumer.position(each) for each in partitions}
        return dict(self._next)

    async def changes(self) -> AsyncIterator[Change]:
        while True:
            fetched = await self._consumer.getmany(timeout_ms=CHECK_MILLISECONDS)
            for message in heapq.merge(*fetched.values(), key=attrgetter("timestamp")):
                self._next[str(message.partition)] = message.offset + 1
                if change := self._decode(message):
                    yield change
            # This also notices an outage, which aiokafka would wait out in silence.
            if not fetched and len(await self._partitions()) != len(self._next):
                raise ConnectionError("the topic's partitions have changed")

    async def _partitions(self) -> list[TopicPartition]:
        topic = self.options.topic
        return [TopicPartition(topic, number) for number in range(await self._cluster.count(topic))]

    async def _seek(self, partitions: list[TopicPartition], cursor: dict[str, int]) -> None:
        firsts = await self._consumer.beginning_offsets(partitions)
        ends = await self._consumer.end_offsets(partitions)
        for each in partitions:
            offset = cursor.get(str(each.partition), firsts[each])
            if not firsts[each] <= offset <= ends[each]:
                message = "%s no longer has offset %d of partition %d; going on from its oldest"
                logger.warning(message, self.describe(), offset, each.partition)
                offset = firsts[each]
            self._consumer.seek(each, offset)

    def _decode(self, message: Any) -> Change | None:
        topic, value = message.topic, message.value
        codec = self.options.topic_deserializers.get(topic, self.options.default_deserializer)
        if codec:
            try:
                value = codec.deserialize(topic, value)
            except Exception as error:  # one bad message must not end the run
                logger.warning("Skipped a message that the deserializer refused: %.200r", error)
                return None
        return Change.parse(value, dict(self._next))
