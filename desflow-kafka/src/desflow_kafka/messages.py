"""A batch as Kafka messages: the topic, partition, key and value of each record."""

from typing import Any

import numpy as np
from desflow import Batch, ConnectorError
from numpy.typing import NDArray

from desflow_kafka.options import EgressOptions, check_topic

_M = np.uint32(0x5BD1E995)


def by_topic(batch: Batch, options: EgressOptions) -> dict[str, Batch]:
    usual = [
        options.telemetry_topic if kind.stream_type == "telemetry" else options.topic
        for kind in batch.kinds
    ]
    topics = batch.per_kind(usual).tolist()
    if options.topic_router:
        routed = map(options.topic_router, batch.records())
        topics = [old if new is None else new for old, new in zip(topics, routed, strict=True)]
    try:
        names = list(map(check_topic, dict.fromkeys(topics)))
    except (TypeError, ValueError) as error:
        raise ConnectorError(f"topic_router must return a topic name or None: {error}") from None
    if len(names) == 1:
        return {names[0]: batch}  # whose JSON other sinks may have made already
    numbers = {name: number for number, name in enumerate(names)}
    column = np.fromiter(map(numbers.__getitem__, topics), np.int64, len(topics))
    return {names[number]: batch.select(rows) for number, rows in groups(column).items()}


def keys_of(batch: Batch) -> list[bytes | None]:
    return [None if key is None else str(key).encode() for key in batch.key.tolist()]


def values_of(batch: Batch, topic: str, options: EgressOptions) -> list[bytes]:
    serializer = options.topic_serializers.get(topic, options.default_serializer)
    if serializer is None:
        return batch.lines(stream_type=options.include_stream_type)
    values = []
    for record in batch.records():
        if not options.include_stream_type:
            record.pop("stream_type", None)
        values.append(value := serializer.serialize(topic, record))
        if not isinstance(value, bytes):
            kind = type(value).__name__
            raise ConnectorError(f"the serializer of '{topic}' must return bytes, not {kind}")
    return values


def by_partition(keys: list[bytes | None], count: int) -> dict[int, NDArray[np.intp]]:
    """The rows of each partition, as Java's client picks it. Keyless records stay together."""
    if count == 1:
        return {0: np.arange(len(keys))}
    return groups((_murmur2([key or b"" for key in keys]) & 0x7FFFFFFF) % count)


def groups(column: NDArray[Any]) -> dict[int, NDArray[np.intp]]:
    """The rows that hold each value, in order."""
    order = column.argsort(kind="stable")
    values, starts = np.unique(column[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))


def _murmur2(keys: list[bytes]) -> NDArray[np.uint32]:
    """Kafka's hash, of all keys of one length at once: singly it costs more than the encoding."""
    hashes = np.empty(len(keys), np.uint32)
    column = np.fromiter(keys, object, len(keys))
    for length, rows in groups(np.fromiter(map(len, keys), np.int64, len(keys))).items():
        whole, rest = divmod(length, 4)
        words = column[rows].astype(f"S{4 * whole + 4}").view("<u4").reshape(len(rows), -1).T
        h = np.full(len(rows), 0x9747B28C ^ length, np.uint32)
        for word in words[:whole] * _M:
            h = h * _M ^ (word ^ word >> 24) * _M
        if rest:
            h = (h ^ words[whole]) * _M
        h = (h ^ h >> 13) * _M
        hashes[rows] = h ^ h >> 15
    return hashes
