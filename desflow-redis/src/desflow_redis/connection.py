"""What the sink and the source share: where the server is, and which errors will pass."""

import re
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import urlsplit

from desflow import ConnectorError, Options
from pydantic import ConfigDict, Field, field_validator, model_validator
from redis import exceptions
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import parse_url

_DEFAULTS = {"socket_timeout": None}  # core times each call, and keepalive finds a dead peer
_FIXED = {"protocol": 2, "decode_responses": False}
_REFUSED = (exceptions.AuthenticationError, exceptions.AuthorizationError)
_PASSING = (
    ConnectionError,
    TimeoutError,
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.MasterDownError,
    exceptions.OutOfMemoryError,
    exceptions.ReadOnlyError,
)


class ServerOptions(Options):
    """Further keys go to the client, and win over what the URL says."""

    model_config = ConfigDict(extra="allow")

    url: str = Field("redis://localhost:6379", description="redis://, rediss:// or unix://.")

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        # The parser's own errors quote parts of the URL, and a password cut short at a slash
        # would be shown as the host or the port.
        try:
            parts = urlsplit(url)
            parse_url(url)
            if parts.scheme == "unix" or (
                re.fullmatch(r"/?\d*/?", parts.path) and "@" not in parts.query + parts.fragment
            ):
                return url
        except ValueError:
            pass
        raise ValueError(
            "expected redis://[user:password@]host[:port][/db], rediss://... or unix://path,"
            " with any / ? # or @ in the password percent-encoded"
        )

    @model_validator(mode="after")
    def _check_client_options(self) -> Self:
        for name in ("socket_timeout", "socket_connect_timeout"):
            if not isinstance(value := self.settings.get(name), int | float | None):
                raise ValueError(f"{name} must be a number of seconds, got {value!r:.80}")
        try:
            self.pool().make_connection()  # type: ignore[no-untyped-call]
        except (TypeError, ValueError, exceptions.RedisError) as error:
            if unknown := re.search("unexpected keyword argument ('.*?')", str(error)):
                known = ", ".join(type(self).model_fields)
                raise ValueError(
                    f"unknown option {unknown[1]}; use {known} or a redis-py connection option"
                ) from None
            raise ValueError(f"redis-py refuses these options: {error}") from None
        return self

    def __repr_args__(self) -> Iterator[tuple[str, str]]:
        yield "address", self.address

    @property
    def settings(self) -> dict[str, Any]:
        settings = {**_DEFAULTS, **parse_url(self.url), **(self.model_extra or {}), **_FIXED}
        # A password of digits comes out of YAML as a number.
        return settings | {k: str(settings[k]) for k in ("username", "password") if settings.get(k)}

    @property
    def address(self) -> str:
        """The server, without any password."""
        found = self.settings
        return found.get("path") or f"{found.get('host', 'localhost')}:{found.get('port', 6379)}"

    def pool(self, **overrides: Any) -> ConnectionPool:
        return ConnectionPool(**self.settings | overrides)


class Client:
    """One connection to the server. It never retries, because core does."""

    options: Any
    _redis: Any = None

    def is_transient(self, error: Exception) -> bool:
        if isinstance(error, _REFUSED):
            return False
        return isinstance(error, _PASSING) or str(error).startswith(("BUSY ", "MISCONF "))

    async def close(self) -> None:
        if self._redis is not None:
            redis, self._redis = self._redis, None
            await redis.aclose()

    async def _connect(self, **overrides: Any) -> None:
        self._redis = Redis.from_pool(self.options.pool(**overrides))
        try:
            await self._redis.ping()
        except exceptions.ResponseError as error:
            if "unknown command" in str(error):  # the server quotes the arguments, password and all
                raise ConnectorError("the server does not know AUTH, PING or SELECT") from None
            raise

    async def _check_stream(self, name: str) -> None:
        if (held := (await self._redis.type(name)).decode()) not in ("stream", "none"):
            raise ConnectorError(f"the key '{name}' holds a {held}, not a stream")
