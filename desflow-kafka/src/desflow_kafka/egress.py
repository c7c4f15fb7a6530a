"""The sink. A batch and the position after it are written in one transaction."""

import asyncio
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, codec, errors
from desflow import Batch, ConnectorError, RunInfo, Sink

from desflow_kafka import messages
from desflow_kafka.cluster import Cluster, KafkaConnector
from desflow_kafka.options import EgressOptions
from desflow_kafka.transactions import Transactions

# aiokafka has no setting for the level, and its own, 9, costs as much as all else in this sink.
# Level 1 is lz4's usual fast mode.
codec.lz4_encode.__defaults__ = (1,)

Parcels = list[tuple[Any, int]]
"""One partition's messages: each of aiokafka's batches, with the `seq` of its first record."""


class KafkaEgress(KafkaConnector, Sink):
    """Sends each record as a message, keyed by its entity."""

    Options = EgressOptions
    options: EgressOptions
    _topics: frozenset[str] = frozenset()
    """Those written to so far, which outlive a reopen."""

    async def open(self, run: RunInfo) -> int | None:
        options = self.options
        parts = (options.id_prefix, run.run_id, run.slot, run.copy)
        self._name = "-".join(str(part) for part in parts if part is not None)
        self._headers = [("run_id", run.run_id.encode())]
        self._transactions: Transactions | None = None
        self._cluster = cluster = Cluster(options)
        await cluster.connect()
        if not options.topic_router:
            await self._use(options.topic)
            await self._use(options.telemetry_topic)
        self._producer = AIOKafkaProducer(**(cluster.settings | options.producer(self._name)))
        cluster.hold(self._stop, self._producer.client)
        with self._explaining_refusals():
            await self._producer.start()
            if not options.transactions:
                return None
            # An offset belongs to a topic, and with a router none is known beforehand.
            home = f"{options.id_prefix}-positions" if options.topic_router else options.topic
            await cluster.ensure(home, 1)
            self._transactions = Transactions(self._producer, cluster.admin, self._name, home)
            return await self._transactions.start(run, self._topics)

    async def write(self, batch: Batch) -> None:
        if self._transactions and (position := self._transactions.position) != batch.start:
            raise ConnectionError(f"Kafka is at record {position}, not at {batch.start}")
        await self._watch(self._write(batch))

    async def idle(self) -> None:
        if self._transactions:
            await self._watch(self._transactions.renew())

    async def _use(self, topic: str) -> None:
        await self._cluster.ensure(topic, self.options.partitions)
        if topic not in self._topics:
            self._topics |= {topic}

    async def _write(self, batch: Batch) -> None:
        loads: dict[TopicPartition, Parcels] = {}
        for topic, part in messages.by_topic(batch, self.options).items():
            await self._use(topic)
            loads |= self._pack(part, topic, len(await self._producer.partitions_for(topic)))
        async with self._transactions.moving_to(batch.end) if self._transactions else nullcontext():
            sends = [asyncio.create_task(self._send(*load)) for load in loads.items()]
            try:
                await asyncio.gather(*sends)
            finally:
                for send in sends:
                    send.cancel()

    def _pack(self, batch: Batch, topic: str, count: int) -> dict[TopicPartition, Parcels]:
        keys, values = messages.keys_of(batch), messages.values_of(batch, topic, self.options)
        if self.options.message_time == "logical":
            times = batch.instants.tolist()
        else:
            times = [time.time_ns() // 1_000_000] * len(batch)
        loads, headers = {}, self._headers
        for partition, rows in messages.by_partition(keys, count).items():
            parcels: Parcels = []
            append = None
            for row in rows.tolist():
                # `append` gives None when its parcel is full; an empty one takes any message.
                while not append or not append(
                    timestamp=times[row], key=keys[row], value=values[row], headers=headers
                ):
                    parcels.append((self._producer.create_batch(), int(batch.seq[row])))
                    append = parcels[-1][0].append
            loads[TopicPartition(topic, partition)] = parcels
        return loads

    async def _send(self, where: TopicPartition, parcels: Parcels) -> None:
        topic, partition = where
        for builder, seq in parcels:
            builder.close()  # or it would wait out `linger_ms`
            count, size = builder.record_count(), builder.size()
            try:
                await (await self._producer.send_batch(builder, topic, partition=partition))
            except errors.MessageSizeTooLargeError, errors.RecordListTooLargeError:
                what = f"the record with seq {seq}" if count == 1 else f"{count} records at once"
                raise ConnectorError(
                    f"the topic '{topic}' refused {what} ({size:,} bytes); raise its "
                    f"max.message.bytes{'' if count == 1 else ', or lower max_batch_size'}"
                ) from None
            except errors.InvalidTimestampError:
                raise ConnectorError(
                    f"the topic '{topic}' refused a message's time as too far from the present; "
                    "use 'message_time: sent', or raise its message.timestamp.after.max.ms"
                ) from None

    async def _watch(self, work: Awaitable[None]) -> None:
        """Do `work`, unless the cluster goes away, which aiokafka would wait out in silence."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=1))[0]:
                if not await self._producer.client.force_metadata_update() and not task.done():
                    raise ConnectionError("no broker can be reached")
            with self._explaining_refusals():
                task.result()
        finally:
            task.cancel()

    @contextmanager
    def _explaining_refusals(self) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            match error.__cause__ or error:
                case errors.TopicAuthorizationFailedError():
                    topics = ", ".join(sorted(self._topics))
                    message = f"this user needs permission to write and read the topics {topics}"
                case (
                    errors.GroupAuthorizationFailedError()
                    | errors.TransactionalIdAuthorizationFailed()
                ):
                    message = (
                        f"this user may not use '{self._name}' as a transactional id and a group; "
                        "allow that, or set id_prefix, or 'transactions: false'"
                    )
                case _:
                    raise
            raise ConnectorError(message) from error

    async def _stop(self) -> None:
        producer = self._producer
        try:
            if self._transactions:
                await self._transactions.end(self._topics)
        finally:
            await producer.stop()
