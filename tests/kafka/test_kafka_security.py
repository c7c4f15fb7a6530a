import logging
import traceback

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from desflow import ConnectorError
from desflow.testing import Contract
from desflow.testing.samples import events
from desflow_kafka import KafkaEgress, KafkaIngress
from services.kafka import PASSWORD, USERNAME
from services.server import HOST, wait_until

LOGIN = {"username": USERNAME, "password": PASSWORD}
CLEAR = {"security_protocol": "SASL_PLAINTEXT"}
SCRAM = {"sasl_mechanism": "SCRAM-SHA-512"}


class TestSecurity(Contract):
    @pytest.fixture(autouse=True)
    def _server(self, kafka, caplog, monkeypatch):
        self.kafka = kafka
        monkeypatch.chdir(kafka.folder)
        caplog.set_level(logging.DEBUG)
        yield
        assert not any(PASSWORD in record.getMessage() for record in caplog.get_records("call"))

    def make(self, connector, listener, options):
        address = f"{HOST}:{self.kafka.ports[listener]}"
        return connector(bootstrap_servers=address, topic=self.name, **options)

    def refusal(self, connector):
        with pytest.raises(Exception) as failure, self.opened(connector):
            self.call(connector.write(events(0, 1)))
        shown = "".join(traceback.format_exception(failure.value)) + repr(connector.options)
        assert PASSWORD not in shown + connector.describe()
        return failure.value

    @pytest.mark.parametrize(
        ("listener", "options"),
        [
            ("SASL_PLAINTEXT", LOGIN | CLEAR),
            ("SASL_SSL", LOGIN | SCRAM | {"ssl_cafile": "cert.pem"}),
            (
                "SSL",
                {"ssl_cafile": "cert.pem", "ssl_certfile": "cert.pem", "ssl_keyfile": "key.pem"},
            ),
        ],
    )
    def test_writes_and_reads(self, listener, options):
        sink, source = (self.make(each, listener, options) for each in (KafkaEgress, KafkaIngress))
        with self.opened(sink):
            self.call(sink.write(events(0, 3)))
        assert len(self.kafka.records(self.name)) == 3
        with self.opened(source):
            self.kafka.send(self.name, {"path": "a.b", "value": 1})
            assert self.call(anext(source.changes())).value == 1

    @pytest.mark.parametrize("connector", [KafkaEgress, KafkaIngress])
    @pytest.mark.parametrize("mechanism", [{}, SCRAM, {"sasl_mechanism": "SCRAM-SHA-256"}])
    def test_a_refused_login_is_final(self, connector, mechanism):
        options = LOGIN | CLEAR | mechanism | {"password": PASSWORD + "x"}
        error = self.refusal(made := self.make(connector, "SASL_PLAINTEXT", options))
        assert f"login of '{USERNAME}'" in str(error)
        assert not made.is_transient(error)

    def test_an_unknown_certificate_is_refused(self):
        error = self.refusal(self.make(KafkaEgress, "SASL_SSL", LOGIN))
        assert isinstance(error, ConnectorError)
        assert "certificate is refused" in str(error)

    def test_a_missing_certificate_file_is_named(self):
        error = self.refusal(self.make(KafkaEgress, "SSL", {"ssl_cafile": "absent.pem"}))
        assert "cannot load absent.pem" in str(error)

    @pytest.mark.parametrize(
        ("listener", "options"), [("SASL_PLAINTEXT", LOGIN), ("SASL_PLAINTEXT", {}), ("SSL", {})]
    )
    def test_the_wrong_protocol_points_to_the_option(self, listener, options):
        assert "security_protocol" in str(self.refusal(self.make(KafkaEgress, listener, options)))

    @pytest.mark.parametrize("who", [USERNAME, "another"])
    @pytest.mark.parametrize("resource", ["TOPIC", "GROUP", "TRANSACTIONAL_ID"])
    def test_a_missing_permission_is_final_and_explained(self, resource, who):
        self.kafka.create(self.name)
        rule = (ResourceType[resource], self.name, ResourcePatternType.PREFIXED)
        rule += (f"User:{who}", "*", AclOperation.DESCRIBE, AclPermissionType.ALLOW)
        admin, binding = self.kafka.admin(), AclBinding(*rule)
        admin.create_acls([binding])[binding].result(30)
        wait_until(lambda: admin.describe_acls(AclBindingFilter(*rule)).result(30), "the rule")
        sink = self.make(KafkaEgress, "SASL_PLAINTEXT", LOGIN | CLEAR | {"id_prefix": self.name})
        error = self.refusal(sink)
        assert isinstance(error, ConnectorError)
        assert self.name in str(error)
