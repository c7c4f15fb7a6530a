"""Redis for desflow: records go to streams, and changes come from a channel or a stream."""

from desflow import Sink, Source, hookimpl

from desflow_redis.sink import RedisEgress
from desflow_redis.source import RedisIngress

__all__ = ["RedisEgress", "RedisIngress"]


@hookimpl
def desflow_sinks() -> dict[str, type[Sink]]:
    return {"redis": RedisEgress}


@hookimpl
def desflow_sources() -> dict[str, type[Source]]:
    return {"redis": RedisIngress}
