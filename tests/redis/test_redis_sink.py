import json

import pytest
from desflow import ConnectorError
from desflow.testing import Contract, make_batch
from desflow_redis import RedisEgress
from redis.exceptions import RedisError


class TestWriting(Contract):
    @pytest.fixture(autouse=True)
    def _server(self, redis):
        self.server = redis

    def write(self, *batches, **options):
        with self.opened(sink := RedisEgress(self.server.url, self.name, **options)) as position:
            for batch in batches:
                self.call(sink.write(batch))
        return position

    def values(self, suffix=""):
        return [record["value"] for record in self.server.records(self.name + suffix)]

    def test_an_entry_is_the_whole_record_in_one_field(self):
        self.write(make_batch(0, [{"n": 1}]))
        [(_, (field, text))] = self.server.cli("XRANGE", self.name, "-", "+")
        assert field == "payload"
        assert json.loads(text) == {
            "stream_type": "event",
            "sim_ts": 0.0,
            "timestamp": "2026-01-01T00:00:00.000+00:00",
            "key": "order-0",
            "task": "pack",
            "instance": 0,
            "value": {"n": 1},
            "seq": 0,
        }

    def test_a_payload_can_name_its_stream(self):
        odd = "') redis.call('FLUSHALL') --\r\né"
        routed = [{"n": n, "__stream__": self.name + odd} for n in (1, 3)]
        self.write(make_batch(0, [{"n": 0}, routed[0], {"n": 2, "__stream__": None}, routed[1]]))
        assert self.values() == [{"n": 0}, {"n": 2}]
        assert self.values(odd) == [{"n": 1}, {"n": 3}]

    @pytest.mark.parametrize("route", [7, "", ["a"]])
    def test_a_route_that_is_no_name_is_refused(self, route):
        with pytest.raises(ConnectorError, match=r"__stream__ must be a name.*order-0"):
            self.write(make_batch(0, [{"__stream__": route}]))

    def test_maxlen_keeps_the_newest_of_each_stream(self):
        payloads = [{"n": n, "__stream__": self.name + "x" * (n % 2)} for n in range(500)]
        self.write(make_batch(0, payloads), maxlen=2)
        assert self.values() == [{"n": 496}, {"n": 498}]
        assert self.values("x") == [{"n": 497}, {"n": 499}]

    def test_a_key_of_another_type_is_refused_at_the_start(self):
        self.server.cli("SET", self.name, "mine")
        with pytest.raises(ConnectorError, match="holds a string, not a stream"):
            self.write()

    def test_a_route_to_another_type_stores_none_of_the_batch(self):
        self.server.cli("SET", f"{self.name}x", "mine")
        with pytest.raises(RedisError, match=f"'{self.name}x' holds a string"):
            self.write(make_batch(0, [{"n": 0}, {"__stream__": f"{self.name}x"}]))
        assert (self.values(), self.write()) == ([], 0)

    @pytest.mark.parametrize("lacking", ["hset", "xadd", "xtrim"])
    def test_a_missing_permission_stores_none_of_the_batch(self, lacking):
        documented = ["+ping", "+eval", "+type", "+hget", "+hset", "+xadd", "+xtrim"]
        self.server.cli("ACL", "SETUSER", self.name, "on", ">pw", f"~{self.name}*", *documented)
        login = {"username": self.name, "password": "pw", "maxlen": 9}
        self.write(make_batch(0, [0]), **login)
        self.server.cli("ACL", "SETUSER", self.name, f"-{lacking}")
        with pytest.raises(RedisError):
            self.write(make_batch(1, [1]), **login)
        assert (self.values(), self.write()) == ([0], 1)

    def test_a_full_server_is_waited_for(self):
        with self.opened(sink := RedisEgress(self.server.url, self.name)):
            self.server.cli("CONFIG", "SET", "maxmemory", 1)
            try:
                with pytest.raises(RedisError) as refusal:
                    self.call(sink.write(make_batch(0, [0, 1])))
            finally:
                self.server.cli("CONFIG", "SET", "maxmemory", 0)
        assert sink.is_transient(refusal.value)
        assert (self.values(), self.write()) == ([], 0)
