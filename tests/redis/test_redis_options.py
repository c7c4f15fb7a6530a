import shutil
import subprocess
import traceback
from urllib.parse import quote

import pytest
from desflow import ConnectorError
from desflow.testing import Contract, make_batch
from desflow_redis import RedisEgress, RedisIngress
from redis.exceptions import AuthenticationError, RedisError
from services.redis import Redis
from services.runs import running, shop
from services.server import HOST, free_port, require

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
        (RedisEgress, {"socket_timeout": "soon"}, "must be a number of seconds"),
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

    def test_a_server_that_quotes_it_back_is_not_quoted(self, kind):
        with WithoutAuth() as server:
            connector = kind(server.url, password=PASSWORD)
            with pytest.raises(ConnectorError) as refusal, self.opened(connector):
                pass
        assert "tulip" not in "".join(traceback.format_exception(refusal.value))


class WithoutAuth(Redis):
    def command(self):
        return [*super().command(), "--rename-command", "AUTH", "LOGIN"]


class TlsAndUnix(Redis):
    def prepare(self):
        super().prepare()
        self.tls_port = free_port()
        command = [require(lambda: shutil.which("openssl"), "openssl"), "req", "-x509", "-nodes"]
        command += ["-newkey", "rsa:2048", "-keyout", "key.pem", "-out", "cert.pem"]
        command += ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{HOST}"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def command(self):
        tls = ["--tls-port", self.tls_port, "--tls-auth-clients", "no"]
        tls += ["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]
        return [*super().command(), *tls, "--unixsocket", "redis.sock"]


class TestTransports(Contract):
    def test_tls_checks_the_certificate_and_a_unix_socket_works(self):
        with TlsAndUnix() as server:
            url = f"rediss://{HOST}:{server.tls_port}"
            with pytest.raises(RedisError, match="CERTIFICATE"), self.opened(RedisEgress(url)):
                pass
            trusting = RedisEgress(url, ssl_ca_certs=str(server.folder / "cert.pem"))
            for sink in (trusting, RedisEgress(f"unix://{server.folder}/redis.sock")):
                with self.opened(sink) as position:
                    self.call(sink.write(make_batch(position, [position])))
            assert [record["value"] for record in server.records("simulation_data")] == [0, 1]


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
