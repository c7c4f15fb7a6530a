"""The sink. A batch and the position after it are written in one transaction.

Starting a producer settles what an earlier one with the same transactional id left unfinished, and
shuts that one out. So the position read after that is final, and no abandoned write can land late.
"""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, errors

from desflow import Batch, ConnectorError, RunInfo, Sink
from desflow_kafka import messages
from desflow_kafka.cluster import Cluster, KafkaConnector
from desflow_kafka.options import EgressOptions
from desflow_kafka.position import stored_position

POSITIONS_TOPIC = "desflow-positions"
RENEW_SECONDS = 600

Parcels = list[tuple[Any, int]]
"""One partition's messages: each of aiokafka's batches, with the `seq` of its first record."""


class KafkaEgress(KafkaConnector, Sink):
    """Sends each record as a message, keyed by its entity."""

    Options = EgressOptions
    options: EgressOptions

    async def open(self, run: RunInfo) -> int | None:
        options = self.options
        parts = (options.id_prefix, run.run_id, run.slot, run.copy)
        self._id = "-".join(str(part) for part in parts if part is not None)
        self._headers = [("run_id", run.run_id.encode())]
        self._cluster = cluster = Cluster(options)
        await cluster.connect()
        if not options.topic_router:
            await cluster.ensure(options.topic, options.partitions)
            await cluster.ensure(options.telemetry_topic, options.partitions)
        self._producer = AIOKafkaProducer(**(cluster.settings | options.producer(self._id)))
        cluster.hold(self._stop, self._producer.client)
        await self._producer.start()
        if not options.transactions:
            return None
        # An offset belongs to a partition, and with a router no topic is known beforehand.
        self._anchor = TopicPartition(POSITIONS_TOPIC if options.topic_router else options.topic, 0)
        await cluster.ensure(self._anchor.topic, 1)
        await self._commit({}, await stored_position(cluster.admin, self._id, self._anchor, run))
        return self._position

    async def write(self, batch: Batch) -> None:
        if self.options.transactions and batch.start != self._position:
            raise ConnectionError(f"Kafka is at record {self._position}, not at {batch.start}")
        await self._watch(self._write(batch))

    async def idle(self) -> None:
        # Kafka forgets an offset that has not been committed for some days.
        if self.options.transactions and time.time() - self._committed > RENEW_SECONDS:
            await self._watch(self._commit({}, self._position))

    async def _write(self, batch: Batch) -> None:
        loads: dict[TopicPartition, Parcels] = {}
        for topic, part in messages.by_topic(batch, self.options).items():
            await self._cluster.ensure(topic, self.options.partitions)
            loads |= self._pack(part, topic, len(await self._producer.partitions_for(topic)))
        if self.options.transactions:
            await self._commit(loads, batch.end)
        else:
            await _together(*map(self._send, loads, loads.values()))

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

    async def _commit(self, loads: dict[TopicPartition, Parcels], position: int) -> None:
        producer = self._producer
        await producer.begin_transaction()
        # Every send is awaited first, because aiokafka would commit past one that failed.
        await _together(
            *map(self._send, loads, loads.values()),
            producer.send_offsets_to_transaction({self._anchor: position}, self._id),
        )
        await producer.commit_transaction()
        self._position, self._committed = position, time.time()

    async def _send(self, where: TopicPartition, parcels: Parcels) -> None:
        topic, partition = where
        for builder, seq in parcels:
            builder.close()
            size = f"{builder.record_count()} record(s) of {builder.size():,} bytes, from seq {seq}"
            try:
                await (await self._producer.send_batch(builder, topic, partition=partition))
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                cure = ", or lower max_batch_size" if builder.record_count() > 1 else ""
                raise ConnectorError(
                    f"the topic '{topic}' refused {size}; raise its max.message.bytes{cure}"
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
            task.result()
        finally:
            task.cancel()

    async def _stop(self) -> None:
        # A transaction left open would hold up the topic's readers until it timed out.
        with suppress(errors.KafkaError, AssertionError):  # the latter says that none is open
            await self._producer.abort_transaction()
        await self._producer.stop()


async def _together(*work: Awaitable[None]) -> None:
    """Like `gather`, but a failure ends the rest."""
    tasks = list(map(asyncio.ensure_future, work))
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
