"""Records to streams."""

from collections import defaultdict

from desflow import Batch, ConnectorError, RunInfo, Sink
from pydantic import Field, PositiveInt

from desflow_redis.connection import Client, ServerOptions

# A stream's records travel as one JSONL argument, since packing an argument for each costs the
# client more than storing it costs the server. A script that fails halfway is not undone, so
# whatever can be refused is tried before the first XADD.
_STORE = r"""
local positions, field, first, last, maxlen = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local call, find, sub = redis.call, string.find, string.sub
if (call('HGET', positions, field) or '0') ~= first then return 0 end
call('HSET', positions, field, first)
for k = 2, #KEYS do
  local held = call('TYPE', KEYS[k]).ok
  if held ~= 'stream' and held ~= 'none' then
    return redis.error_reply("ERR the key '" .. KEYS[k] .. "' holds a " .. held .. ", not a stream")
  end
  if maxlen ~= '' then call('XTRIM', KEYS[k], 'MAXLEN', maxlen) end
end
for k = 2, #KEYS do
  local stream, lines, from = KEYS[k], ARGV[k + 3], 1
  while from <= #lines do
    local to = find(lines, '\n', from, true)
    call('XADD', stream, '*', 'payload', sub(lines, from, to - 1))
    from = to + 1
  end
  if maxlen ~= '' then call('XTRIM', stream, 'MAXLEN', maxlen) end
end
call('HSET', positions, field, last)
return 1
"""


class RedisEgress(Client, Sink):
    """One stream entry for each record, whose field `payload` is the record as JSON.

    A batch and its position, in the hash `<stream>:positions`, are stored in one atomic step.
    """

    class Options(ServerOptions):
        stream: str = Field(
            "simulation_data",
            min_length=1,
            validation_alias="stream_name",
            description="For records whose payload names no other in `__stream__`.",
        )
        maxlen: PositiveInt | None = Field(
            None, description="Keep only this many of each stream's newest entries."
        )

    def describe(self) -> str:
        return f"Redis stream {self.options.stream} at {self.options.address}"

    async def open(self, run: RunInfo) -> int:
        await self._connect()
        await self._check_stream(self.options.stream)
        self._positions, self._field = (
            f"{self.options.stream}:positions",
            f"{run.run_id}:{run.slot}",
        )
        return int(await self._redis.hget(self._positions, self._field) or 0)

    async def write(self, batch: Batch) -> None:
        streams = self._by_stream(batch)
        keys = [self._positions, *streams]
        header = [self._field, batch.start, batch.end, self.options.maxlen or ""]
        if not await self._redis.eval(_STORE, len(keys), *keys, *header, *streams.values()):
            raise ConnectionError(f"the stored position is no longer {batch.start}")

    def _by_stream(self, batch: Batch) -> dict[str, bytes]:
        routes = batch.routing("__stream__")
        if routes is None:
            return {self.options.stream: batch.jsonl()}
        lines = defaultdict(list)
        for route, line in zip(routes, batch.lines(), strict=True):
            if route is not None and not (isinstance(route, str) and route):
                raise ConnectorError(
                    f"__stream__ must be a name, got {route!r:.80} in {line.decode():.300}"
                )
            lines[route or self.options.stream].append(line)
        return {stream: b"\n".join([*some, b""]) for stream, some in lines.items()}
