from urllib.parse import quote

import pytest
from desflow.testing import Contract
from desflow_redis import RedisEgress, RedisIngress
from redis.exceptions import AuthenticationError
from services.redis import Redis
from services.runs import running, shop

PASSWORD = "tulip/73@?#secret"


@pytest.fixture(scope="module")
def guarded():
    with Redis(password=PASSWORD) as server:
        yield server


def test_every_option_has_a_default():
    assert RedisEgress().describe() == "Redis stream simulation_data at localhost:6379"
    assert RedisIngress().describe() == "Redis channel params at localhost:6379"


def test_the_longer_names_load_too():
    assert RedisEgress(stream_name="a").options.stream == "a"
    assert RedisIngress(channel_name="a", poll_interval=0.1).options.channel == "a"


def test_client_options_win_over_the_url():
    assert RedisEgress(port=7000).describe().endswith("localhost:7000")


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (RedisEgress, {"steam": "a"}, "unknown option 'steam'; use url, stream, maxlen"),
        (RedisEgress, {"url": "redis://localhost?tls=1"}, "unknown option 'tls'"),
        (RedisEgress, {"maxlen": 0}, "greater than 0"),
        (RedisEgress, {"url": "localhost:6379"}, "expected redis://"),
        (RedisEgress, {"url": "redis://localhost/events"}, "expected redis://"),
        (RedisIngress, {"channel": "a", "stream": "b"}, "either channel or stream"),
    ],
)
def test_a_mistake_is_found_at_load(kind, options, message):
    with pytest.raises(ValueError, match=message):
        kind(**options)


@pytest.mark.parametrize("password", ["tulip/x", "73/tulip", "73?tulip=1", "73#tulip", "[tulip]"])
def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(ValueError, match="percent-encoded") as refusal:
        RedisEgress(f"redis://ada:{password}@localhost")
    assert "tulip" not in str(refusal.value)


@pytest.mark.parametrize("kind", [RedisEgress, RedisIngress])
class TestPasswords(Contract):
    def test_the_right_one_opens(self, guarded, kind):
        in_url = guarded.url.replace("//", f"//:{quote(PASSWORD, safe='')}@")
        for connector in (kind(in_url), kind(guarded.url, password=PASSWORD)):
            with self.opened(connector):
                assert "tulip" not in connector.describe() + repr(connector.options)

    def test_a_wrong_one_is_not_retried(self, guarded, kind):
        connector = kind(guarded.url, password=1234)
        with pytest.raises(AuthenticationError) as refusal, self.opened(connector):
            pass
        assert not connector.is_transient(refusal.value)


@pytest.mark.parametrize(("password", "works"), [(PASSWORD, True), ("tulip-wrong", False)])
def test_no_password_reaches_the_log_or_the_saved_state(guarded, tmp_path, password, works):
    url = guarded.url.replace("//", f"//:{quote(password, safe='')}@")
    egress = [{"sink": "redis", "url": url}]
    ingress = [{"source": "redis", "url": guarded.url, "password": password}]
    with running(tmp_path, shop(50, egress=egress, ingress=ingress, run={"until": 0.2})) as process:
        assert (process.wait() == 0) == works
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "model.yaml"]
    assert [path for path in written if b"tulip" in path.read_bytes()] == []
    assert str(guarded.port) in (tmp_path / "stderr.txt").read_text()
