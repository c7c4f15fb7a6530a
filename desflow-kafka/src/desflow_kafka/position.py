"""A sink's position, kept as the offset of a consumer group that has no members."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from aiokafka import TopicPartition, errors
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from desflow import ConnectorError, RunInfo

_RETENTION = "offsets.retention.minutes"


async def stored_position(admin: Any, group: str, anchor: TopicPartition, run: RunInfo) -> int:
    offset = await _offset(admin, group, anchor)
    if offset >= 0:
        return offset
    if run.resumed and datetime.now(UTC) - run.created > await _retention(admin):
        raise ConnectorError(
            f"Kafka holds no position for this run, which is older than the broker's {_RETENTION}, "
            "so resuming could repeat records; 'transactions: false' sends them all again"
        )
    return 0


async def _offset(admin: Any, group: str, anchor: TopicPartition) -> int:
    """The group's offset, or -1. A coordinator that is still loading answers with neither."""
    while True:
        with suppress(errors.CoordinatorNotAvailableError, errors.CoordinatorLoadInProgressError):
            offsets = await admin.list_consumer_group_offsets(group, partitions=[anchor])
            if anchor in offsets:
                return int(offsets[anchor].offset)
        await asyncio.sleep(0.05)


async def _retention(admin: Any) -> timedelta:
    """How long the broker keeps an offset, or Kafka's default if we may not ask."""
    node = (await admin.describe_cluster())["brokers"][0]["node_id"]
    wanted = ConfigResource(ConfigResourceType.BROKER, str(node), {_RETENTION: None})
    [answer] = await admin.describe_configs([wanted])
    entries = answer.resources[0][-1]
    return timedelta(minutes=int(entries[0][1])) if entries else timedelta(days=7)
