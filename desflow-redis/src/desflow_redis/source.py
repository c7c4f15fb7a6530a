"""Changes from a channel or a stream."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Self

from desflow import Change, Duration, RunInfo, Source
from pydantic import Field, model_validator

from desflow_redis.connection import Client, ServerOptions


class RedisIngress(Client, Source):
    """Reads a pub/sub channel, or a stream, whose changes outlast a disconnect and a resume."""

    class Options(ServerOptions):
        channel: str = Field("params", min_length=1, validation_alias="channel_name")
        poll_interval: Duration = Field(0.5, description="Has no effect: changes come at once.")
        stream: str | None = Field(
            None, min_length=1, description="Read this stream instead of a channel."
        )

        @model_validator(mode="after")
        def _one_place(self) -> Self:
            if self.stream and "channel" in self.model_fields_set:
                raise ValueError("give either channel or stream, not both")
            return self

    _channel: Any = None

    def describe(self) -> str:
        options = self.options
        place = f"stream {options.stream}" if options.stream else f"channel {options.channel}"
        return f"Redis {place} at {options.address}"

    async def open(self, run: RunInfo) -> str | None:
        await self._connect(socket_timeout=None)  # a read waits for as long as nothing is sent
        if not (stream := self.options.stream):
            self._channel = self._redis.pubsub()
            await self._channel.subscribe(self.options.channel)
            await self._channel.get_message(timeout=None)  # the server's confirmation
            return None
        await self._check_stream(stream)
        self._after: str = run.cursor
        if run.cursor is None:
            newest = await self._redis.xrevrange(stream, count=1)
            self._after = newest[0][0].decode() if newest else "0-0"
        return self._after

    async def changes(self) -> AsyncIterator[Change]:
        async for message, cursor in self._entries() if self.options.stream else self._published():
            if change := Change.parse(message, cursor):
                yield change

    async def close(self) -> None:
        if self._channel is not None:
            channel, self._channel = self._channel, None
            await channel.aclose()
        await super().close()

    async def _published(self) -> AsyncIterator[tuple[Any, str | None]]:
        async for message in self._channel.listen():
            if message["type"] == "message":
                yield message["data"], None

    async def _entries(self) -> AsyncIterator[tuple[Any, str | None]]:
        while True:
            found = await self._redis.xread({self.options.stream: self._after}, count=1000, block=0)
            for entry, fields in found[0][1]:
                self._after = entry.decode()
                yield _message(fields), self._after


def _message(fields: dict[bytes, bytes]) -> Any:
    """An entry has a change message in `payload`, or `path` and a `value` of JSON or plain text."""
    if b"payload" in fields:
        return fields[b"payload"]
    message: dict[Any, Any] = fields
    with suppress(KeyError, ValueError, RecursionError):
        message = {"path": fields[b"path"].decode(), "value": fields[b"value"].decode()}
        message["value"] = json.loads(message["value"])
    return message
