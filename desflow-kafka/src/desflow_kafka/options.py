"""The options of the sink and the source, and the client settings that they come to."""

import re
import ssl
from collections.abc import Callable
from difflib import get_close_matches
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.conn import collect_hosts
from desflow import ConnectorError, Options
from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

# Client settings that would break the wire format or the exactly-once promise.
_RESERVED = re.compile(r"loop|partitioner|transactional_id|(key|value)_(de)?serializer")


def check_topic(name: Any) -> str:
    if isinstance(name, str) and re.fullmatch(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}", name):
        return name
    raise ValueError(
        f"{name!r:.300} is no topic name: use 1 to 249 letters, digits, '.', '_' or '-'"
    )


def _check_servers(servers: Any) -> str:
    text = ",".join(map(str, servers)) if isinstance(servers, list | tuple) else str(servers)
    text = text.replace(" ", "")
    # The text is not shown, because a URL may hold a password.
    if not re.fullmatch(r"(([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?(,(?!$)|$))+", text) or any(
        port > 65535 for _, port, _ in collect_hosts(text)
    ):
        raise ValueError("write host:port, with commas between several, and no scheme or user")
    return text


def _having(method: str) -> AfterValidator:
    def check(codec: Any) -> Any:
        if not isinstance(codec, type) and callable(getattr(codec, method, None)):
            return codec
        raise ValueError(
            f"give an object with a method {method}(topic, data); "
            "ready-made ones, such as those for Avro, are not available"
        )

    return AfterValidator(check)


def _also(*names: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasChoices(*names))


Topic = Annotated[str, AfterValidator(check_topic)]
Servers = Annotated[str, BeforeValidator(_check_servers)]
Serializer = Annotated[Any, _having("serialize")]
Deserializer = Annotated[Any, _having("deserialize")]


class ClusterOptions(Options):
    """How to reach a cluster. Any further key is a setting of `client`."""

    model_config = ConfigDict(extra="allow")
    client: ClassVar[Any]

    bootstrap_servers: Servers = "localhost:9092"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI", "OAUTHBEARER"] = (
        "PLAIN"
    )
    username: str | None = _also("username", "sasl_plain_username")
    password: SecretStr | None = _also("password", "sasl_plain_password")
    ssl_cafile: Path | None = None
    ssl_certfile: Path | None = None
    ssl_keyfile: Path | None = None
    ssl_password: SecretStr | None = None
    ssl_context: ssl.SSLContext | None = None
    replication_factor: PositiveInt | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_client_settings(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        own = set(cls.model_fields)
        for name, field in cls.model_fields.items():
            aliases = getattr(field.validation_alias, "choices", ())
            own.update(aliases)
            if len(twice := [alias for alias in aliases if alias in given]) > 1:
                raise ValueError(f"{' and '.join(twice)} are the same option; keep {name}")
        settings, checked = signature(cls.client).parameters, dict(given)
        for name in (name for name in given if name not in own):
            if name not in settings:
                close = get_close_matches(str(name)[:100], [*own, *settings], n=1)
                hint = f"; did you mean '{close[0]}'?" if close else ""
                raise ValueError(f"unknown option '{name}'{hint}")
            if _RESERVED.fullmatch(name):
                raise ValueError(f"'{name}' cannot be set, because desflow does that work itself")
            if (kind := type(settings[name].default)) in (int, bool):
                try:
                    checked[name] = TypeAdapter(kind).validate_python(given[name])
                except ValidationError as error:
                    raise ValueError(f"{name}: {error.errors()[0]['msg']}") from None
        return checked

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        sasl = self.protocol.startswith("SASL")
        if (self.username or self.password) and not sasl:
            raise ValueError("a login needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if self._has_tls_options and not self.protocol.endswith("SSL"):
            raise ValueError("the ssl_ options need security_protocol SSL or SASL_SSL")
        by_password = self.sasl_mechanism.startswith(("PLAIN", "SCRAM"))
        if sasl and by_password and not (self.username and self.password):
            raise ValueError(f"SASL {self.sasl_mechanism} needs both username and password")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("ssl_keyfile needs ssl_certfile")
        return self

    @property
    def _has_tls_options(self) -> bool:
        return any((self.ssl_cafile, self.ssl_certfile, self.ssl_context))

    @property
    def protocol(self) -> str:
        """A login travels over TLS unless `security_protocol` says otherwise."""
        if self.security_protocol:
            return self.security_protocol
        if self.username or self.password or self.sasl_mechanism != "PLAIN":
            return "SASL_SSL"
        return "SSL" if self._has_tls_options else "PLAINTEXT"

    @property
    def extra(self) -> dict[str, Any]:
        return self.model_extra or {}

    def security(self) -> dict[str, Any]:
        """The settings that every connection needs. This reads the certificate files."""
        return {
            "security_protocol": self.protocol,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password and self.password.get_secret_value(),
            "ssl_context": self.ssl_context or self._tls(),
        } | {name: value for name, value in self.extra.items() if name.startswith("sasl_")}

    def _tls(self) -> ssl.SSLContext | None:
        if not self.protocol.endswith("SSL"):
            return None
        # With no password at all, OpenSSL would wait for one at the terminal.
        password = self.ssl_password.get_secret_value() if self.ssl_password else ""
        try:
            context = ssl.create_default_context(cafile=self.ssl_cafile)
            if self.ssl_certfile:
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile, password)
        except OSError as error:
            files = filter(None, (self.ssl_cafile, self.ssl_certfile, self.ssl_keyfile))
            raise ConnectorError(f"cannot load {', '.join(map(str, files))}: {error}") from error
        return context


class EgressOptions(ClusterOptions):
    client = AIOKafkaProducer

    topic: Topic = _also("topic", "event_topic", default="sim-events")
    telemetry_topic: Topic = "sim-telemetry"
    topic_router: Callable[[dict[str, Any]], str | None] | None = None
    partitions: PositiveInt | None = None
    include_stream_type: bool = False
    message_time: Literal["sent", "logical"] = "sent"
    default_serializer: Serializer | None = None
    topic_serializers: dict[Topic, Serializer] = Field(default_factory=dict)
    transactions: bool = True
    id_prefix: Topic = "desflow"
    acks: Literal["all", "-1", "1", -1, 1] = "all"
    compression_type: Literal["lz4", "zstd", "snappy", "gzip", "none"] | None = "lz4"
    max_batch_size: PositiveInt = 1_000_000
    """A broker takes 1 MiB at a time unless it is told otherwise."""

    @model_validator(mode="after")
    def _check_acks(self) -> Self:
        if self.transactions and self.acks in (1, "1"):
            raise ValueError("acks: 1 needs transactions: false")
        return self

    def producer(self, transactional_id: str) -> dict[str, Any]:
        all_acks = self.acks not in (1, "1")
        return {
            "acks": "all" if all_acks else 1,
            "enable_idempotence": all_acks,
            "transactional_id": transactional_id if self.transactions else None,
            "transaction_timeout_ms": 30_000,  # how long a killed run holds up the readers
            "compression_type": None if self.compression_type == "none" else self.compression_type,
            "max_batch_size": min(self.max_batch_size, self.extra.get("max_request_size", 2**31)),
            "retry_backoff_ms": 25,
        } | self.extra


class IngressOptions(ClusterOptions):
    client = AIOKafkaConsumer

    topic: Topic = "sim-config"
    auto_offset_reset: Literal["latest", "earliest"] = "latest"
    default_deserializer: Deserializer | None = None
    topic_deserializers: dict[Topic, Deserializer] = Field(default_factory=dict)

    def consumer(self) -> dict[str, Any]:
        settings = {"auto_offset_reset": self.auto_offset_reset}
        return settings | {"isolation_level": "read_committed"} | self.extra
