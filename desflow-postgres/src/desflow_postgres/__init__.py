"""The PostgreSQL sink and source of desflow."""

from desflow import Sink, Source, hookimpl

from desflow_postgres.egress import PostgresEgress
from desflow_postgres.ingress import PostgresIngress

__all__ = ["PostgresEgress", "PostgresIngress"]


@hookimpl
def desflow_sinks() -> dict[str, type[Sink]]:
    return {"postgres": PostgresEgress}


@hookimpl
def desflow_sources() -> dict[str, type[Source]]:
    return {"postgres": PostgresIngress}
