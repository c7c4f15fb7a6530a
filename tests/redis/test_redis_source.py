import pytest
from desflow import ConnectorError
from desflow.testing import Contract
from desflow_redis import RedisIngress


class TestStream(Contract):
    @pytest.mark.parametrize(
        ("fields", "value"),
        [
            (["path", "p", "value", "4"], 4),
            (["path", "p", "value", '"4"'], "4"),
            (["value", "36/h", "path", "p"], "36/h"),
            (["payload", '{"path": "p", "value": [1]}'], [1]),
        ],
    )
    def test_a_new_run_takes_new_entries_of_either_form(self, redis, fields, value):
        redis.cli("XADD", self.name, "*", "path", "old", "value", 1)
        with self.opened(source := RedisIngress(redis.url, stream=self.name)):
            entry = redis.cli("XADD", self.name, "*", *fields)
            assert self.call(anext(source.changes())) == ("p", value, entry)

    def test_a_key_of_another_type_is_refused(self, redis):
        redis.cli("LPUSH", self.name, "mine")
        source = RedisIngress(redis.url, stream=self.name)
        with pytest.raises(ConnectorError, match="holds a list"), self.opened(source):
            pass

    @pytest.mark.parametrize("place", ["channel", "stream"])
    def test_silence_is_not_a_timeout(self, redis, place):
        source = RedisIngress(redis.url, socket_timeout=0.05, **{place: self.name})
        with self.opened(source), pytest.raises(TimeoutError):  # ours, and not the client's
            self.call(anext(source.changes()), timeout=0.3)
