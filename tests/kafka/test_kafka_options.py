import pytest
from desflow_kafka import KafkaEgress, KafkaIngress


def test_the_defaults_suit_a_local_broker():
    assert KafkaEgress().describe() == "kafka localhost:9092/sim-events"
    assert KafkaIngress().describe() == "kafka localhost:9092/sim-config"


def test_longer_names_and_lists_of_servers():
    sink = KafkaEgress(
        ["a:1", "[::1]:2", "b"], event_topic="e", sasl_plain_username="u", sasl_plain_password="p"
    )
    assert sink.describe() == "kafka a:1,[::1]:2,b/e"
    assert (sink.options.username, sink.options.protocol) == ("u", "SASL_SSL")


def test_further_keys_go_to_the_client_with_its_types():
    assert KafkaEgress(request_timeout_ms="500").options.producer("x")["request_timeout_ms"] == 500


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topic": "two words"}, "is no topic name"),
        ({"topic": "a", "event_topic": "b"}, "are the same option"),
        ({"bootstrap_server": "a"}, "did you mean 'bootstrap_servers'"),
        ({"bootstrap_servers": "kafka://me:hunter2@a:1"}, "write host:port"),
        ({"bootstrap_servers": "a:99999"}, "write host:port"),
        ({"bootstrap_servers": ""}, "write host:port"),
        ({"request_timeout_ms": "soon"}, "request_timeout_ms: .* integer"),
        ({"value_serializer": str}, "cannot be set"),
        ({"acks": 1}, "needs transactions: false"),
        ({"acks": 0, "transactions": False}, "acks"),
        ({"default_serializer": {"type": "ConfluentAvro"}}, "Avro, are not available"),
        ({"topic_serializers": {"a": "avro"}}, "Avro, are not available"),
        ({"password": "hunter2"}, "needs both username and password"),
        ({"username": "me", "password": "hunter2", "security_protocol": "SSL"}, "needs security"),
        ({"ssl_cafile": "ca.pem", "security_protocol": "PLAINTEXT"}, "need security_protocol SSL"),
        ({"ssl_keyfile": "key.pem"}, "needs ssl_certfile"),
    ],
)
def test_bad_options_are_refused_without_showing_a_password(options, message):
    with pytest.raises(ValueError, match=message) as failure:
        KafkaEgress(**options)
    assert "hunter2" not in str(failure.value)
