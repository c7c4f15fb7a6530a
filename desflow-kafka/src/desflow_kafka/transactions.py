"""Transactions that carry a sink's position, as the offset of a consumer group with no members.

Starting a producer ends what an earlier one with the same transactional id left unfinished, and
shuts that one out. So the position read after that is final, and no abandoned write can land late.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from desflow import ConnectorError, RunInfo

RENEW_SECONDS = 600
_RETENTION = "offsets.retention.minutes"


class Transactions:
    """`name` is both the transactional id and the group. The offset is kept on `topic`."""

    position: int

    def __init__(self, producer: Any, admin: Any, name: str, topic: str) -> None:
        self._producer, self._admin, self._name = producer, admin, name
        self._anchor = TopicPartition(topic, 0)
        self._unfinished = False

    async def start(self, run: RunInfo, topics: Iterable[str]) -> int:
        await self._settle(topics)
        await self._begin()
        await self._enlist([self._anchor])  # which waits until the commit before has taken effect
        position = await self._offset()
        if position < 0 and run.resumed and await self._may_have_expired(run):
            raise ConnectorError(
                f"Kafka holds no position for this run, which is older than its {_RETENTION}, so "
                "resuming could repeat records; 'transactions: false' resumes without one"
            )
        await self._commit(max(position, 0))
        return self.position

    @asynccontextmanager
    async def moving_to(self, position: int) -> AsyncIterator[None]:
        """Await every send inside it, because aiokafka would commit past one that failed."""
        await self._begin()
        yield
        await self._commit(position)

    async def renew(self) -> None:
        """Kafka forgets an offset that has not been committed for some days."""
        if time.time() - self._committed > RENEW_SECONDS:
            await self._begin()
            await self._commit(self.position)

    async def end(self, topics: Iterable[str]) -> None:
        """Leave nothing open, which would hold up the topics' readers."""
        with suppress(errors.KafkaError, AssertionError):  # the latter: aiokafka has given up
            await (self._producer.abort_transaction() if self._unfinished else self._settle(topics))

    async def _begin(self) -> None:
        await self._producer.begin_transaction()
        self._unfinished = True

    async def _commit(self, position: int | None) -> None:
        if position is not None:
            await self._producer.send_offsets_to_transaction({self._anchor: position}, self._name)
        await self._producer.commit_transaction()
        self._unfinished = False
        if position is not None:
            self.position, self._committed = position, time.time()

    async def _settle(self, topics: Iterable[str]) -> None:
        """Commit an empty transaction on the group and on every partition.

        A broker (4.4.0) that is killed just after it confirmed a commit can restart without
        marking it there. The records then stay hidden and the position old until the next mark.
        """
        partitions = [
            TopicPartition(topic, number)
            for topic in topics
            for number in await self._producer.partitions_for(topic)
        ]
        await self._begin()
        await self._enlist(partitions)
        # aiokafka has no public way to enlist a group without moving its offset.
        while not await self._producer._sender._do_add_offsets_to_txn(self._name):
            pass  # it has waited already
        await self._commit(None)

    async def _enlist(self, partitions: list[TopicPartition]) -> None:
        producer = self._producer
        sent = [
            await producer.send_batch(producer.create_batch(), topic, partition=number)
            for topic, number in partitions
        ]
        await asyncio.gather(*sent)

    async def _offset(self) -> int:
        """The group's offset, or -1. A coordinator that is still loading answers with neither."""
        loading = (errors.CoordinatorNotAvailableError, errors.CoordinatorLoadInProgressError)
        while True:
            with suppress(*loading):
                found = await self._admin.list_consumer_group_offsets(
                    self._name, partitions=[self._anchor]
                )
                if self._anchor in found:
                    return int(found[self._anchor].offset)
            await asyncio.sleep(0.05)

    async def _may_have_expired(self, run: RunInfo) -> bool:
        node = (await self._admin.describe_cluster())["brokers"][0]["node_id"]
        wanted = ConfigResource(ConfigResourceType.BROKER, str(node), {_RETENTION: None})
        [answer] = await self._admin.describe_configs([wanted])
        entries = answer.resources[0][-1]  # none if we may not ask, and then Kafka's default holds
        kept = timedelta(minutes=int(entries[0][1])) if entries else timedelta(days=7)
        return datetime.now(UTC) - run.created > kept
