"""What the sink and the source share: connecting, topics, errors, and a close that cannot hang."""

import asyncio
import logging
import ssl
from collections.abc import Callable, Coroutine
from contextlib import closing
from pathlib import Path
from typing import Any

import aiokafka
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest
from desflow import ConnectorError

from desflow_kafka.options import ClusterOptions

CONNECT_SECONDS = 5
STOP_SECONDS = 1
_AIOKAFKA = Path(aiokafka.__file__).parent
_REFUSALS = (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError)
# aiokafka does not call these retriable, because they need a new producer, which a reopen makes.
_CURED_BY_REOPENING = (
    errors.BrokerNotAvailableError,
    errors.InvalidProducerEpoch,
    errors.InvalidProducerIdMapping,
    errors.InvalidTxnState,
    errors.KafkaTimeoutError,
    errors.OffsetOutOfRangeError,
    errors.OutOfOrderSequenceNumber,
    errors.ProducerFenced,
    errors.UnknownError,
    errors.UnknownProducerId,
)

# aiokafka logs each of its retries as an error, where core reports an outage once.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())
# At the debug level it logs every request, and a login request holds the password.
logging.getLogger("aiokafka.conn").addFilter(
    lambda record: not any("SaslAuthenticate" in type(arg).__name__ for arg in record.args or ())
)


def _is_transient(error: BaseException) -> bool:
    if type(error) is errors.KafkaError:  # a wrapper around the real error, if there is one
        return error.__cause__ is None or _is_transient(error.__cause__)
    if isinstance(error, errors.KafkaError):
        return error.retriable or isinstance(error, _CURED_BY_REOPENING)
    return isinstance(error, ConnectionError | TimeoutError)


class KafkaConnector:
    """The part of a connector that is the same for the sink and the source."""

    options: Any
    open_timeout = 30.0  # a new cluster first makes its own topics; an absent one fails sooner
    _cluster: Cluster

    def describe(self) -> str:
        return f"kafka {self.options.bootstrap_servers}/{self.options.topic}"

    def is_transient(self, error: Exception) -> bool:
        return _is_transient(error)

    async def close(self) -> None:
        if cluster := vars(self).pop("_cluster", None):
            await cluster.close()


class Cluster:
    """One connection to a cluster, from a connector's `open` to its `close`."""

    def __init__(self, options: ClusterOptions) -> None:
        self._options = options
        self._security = options.security()
        self.settings = self._security | {
            "bootstrap_servers": options.bootstrap_servers,
            "client_id": options.extra.get("client_id", "desflow"),
        }
        self.admin = AIOKafkaAdminClient(**self.settings)
        self._topics: set[str] = set()
        self._client: Any = None

    async def connect(self) -> None:
        await self._reach()
        await self.admin.start()
        self._topics.update(await self.admin.list_topics())

    async def ensure(self, topic: str, partitions: int | None) -> None:
        """Create a topic if it is missing. -1 asks for the broker's default."""
        if topic in self._topics:
            return
        wanted = NewTopic(topic, 1, 1)  # its constructor refuses one -1 without the other
        wanted.num_partitions = partitions or -1
        wanted.replication_factor = self._options.replication_factor or -1
        [(_, code, message)] = (await self.admin.create_topics([wanted])).topic_errors
        error = errors.for_code(code)
        if error.retriable:
            raise error(message)
        if error not in (errors.NoError, errors.TopicAlreadyExistsError):
            raise ConnectorError(f"the topic '{topic}' is missing and cannot be created: {message}")
        self._topics.add(topic)

    async def count(self, topic: str) -> int:
        """The topic's partitions. One that is new may take a moment to be known to each broker."""
        for _ in range(50):
            try:
                [found] = await self.admin.describe_topics([topic])
            except (errors.NodeNotReadyError, errors.KafkaConnectionError) as cause:
                raise ConnectionError("the broker cannot be reached") from cause
            error = errors.for_code(found["error_code"])
            if error is errors.NoError:
                return len(found["partitions"])
            if not error.retriable:
                break
            await asyncio.sleep(0.05)
        raise error(topic)

    def hold(self, stop: Callable[[], Coroutine[Any, Any, None]], client: Any) -> None:
        """Take charge of a producer or a consumer: how to stop it, and its connections."""
        self._stop, self._client = stop, client

    async def close(self) -> None:
        """Give what it holds a moment to stop in good order, then cut that off."""
        if self._client and not await _ends_well(self._stop()):
            # With the broker away, aiokafka retries for ever, and stopping waits for that.
            # The loop is this connector's own, so no other client has a task on it.
            while tasks := list(filter(_is_aiokafkas, asyncio.all_tasks())):
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=0.01)
            await _ends_well(self._client.close())
        await _ends_well(self.admin.close())

    async def _reach(self) -> None:
        """Try the servers ourselves, because aiokafka does not say why it could not connect."""
        attempts = [
            asyncio.ensure_future(self._try(host, port))
            for host, port, _ in collect_hosts(self._options.bootstrap_servers)
        ]
        try:
            for attempt in asyncio.as_completed(attempts):
                if (error := await attempt) is None:
                    return
        finally:
            for each in attempts:
                each.cancel()
        raise self._explain(error) from error

    async def _try(self, host: str, port: int) -> Exception | None:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                with closing(await create_conn(host, port, **self._security)) as connection:
                    await connection.send(MetadataRequest([]))  # which needs a login, if any
        except (OSError, errors.KafkaError) as error:
            return error
        return None

    def _explain(self, error: Exception | None) -> Exception:
        options = self._options
        if isinstance(error, _REFUSALS):
            login = f"{options.sasl_mechanism} login of '{options.username}'"
            return ConnectorError(f"the broker refused the {login} ({type(error).__name__})")
        if isinstance(error, ssl.SSLCertVerificationError):
            reason = error.verify_message
            return ConnectorError(f"the broker's certificate is refused: {reason}; see ssl_cafile")
        if isinstance(error, TimeoutError):
            return TimeoutError(f"no answer in {CONNECT_SECONDS} s")
        if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
            return ConnectionError(
                f"the server hung up; check that this port is Kafka's and takes {options.protocol} "
                "(security_protocol)"
            )
        return ConnectionError(f"cannot connect: {error}")


async def _ends_well(work: Coroutine[Any, Any, None]) -> bool:
    task = asyncio.ensure_future(work)
    await asyncio.wait([task], timeout=STOP_SECONDS)
    return not (task.cancel() or task.cancelled() or task.exception())


def _is_aiokafkas(task: asyncio.Task[Any]) -> bool:
    code = getattr(task.get_coro(), "cr_code", None)
    return code is not None and Path(code.co_filename).is_relative_to(_AIOKAFKA)
