"""Kafka for desflow: a sink for records and a source of live changes."""

from desflow import Sink, Source, hookimpl

from desflow_kafka.egress import KafkaEgress
from desflow_kafka.ingress import KafkaIngress

__all__ = ["KafkaEgress", "KafkaIngress"]


@hookimpl
def desflow_sinks() -> dict[str, type[Sink]]:
    return {"kafka": KafkaEgress}


@hookimpl
def desflow_sources() -> dict[str, type[Source]]:
    return {"kafka": KafkaIngress}
