"""One Apache Kafka node, read with librdkafka, which shares no code with the connector."""

import hashlib
import json
import logging
import os
import shutil
import subprocess
import time
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from services.server import (
    HOST,
    Server,
    free_port,
    listening,
    locked,
    require,
    unavailable,
    wait_until,
)

POM = Path(__file__).with_name("kafka-pom.xml")
USERNAME, PASSWORD = "ada", "tulip-73-secret"
CLUSTER_ID = "ZGVzZmxvdy10ZXN0LWthZg"
QUIET = logging.Logger("librdkafka", logging.CRITICAL)


def jars():
    """The folder of the broker's jars, which Maven fetches once."""
    require(lambda: shutil.which("java"), "default-jre-headless")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "desflow")
    folder = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    with locked("maven"):
        if not folder.exists():
            maven = require(lambda: shutil.which("mvn"), "maven")
            partial = folder.with_suffix(".partial")
            partial.mkdir(parents=True, exist_ok=True)
            shutil.copy(POM, partial / "pom.xml")
            command = [maven, "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=."]
            done = subprocess.run(command, cwd=partial, capture_output=True, text=True)
            if done.returncode:
                unavailable(f"needs Apache Kafka, which Maven did not fetch:\n{done.stdout[-800:]}")
            partial.rename(folder)
    return folder


class Kafka(Server):
    """`secure` adds listeners for SASL and TLS, and makes the broker heed access rules."""

    default_port = 9092

    def __init__(self, port=None, secure=False):
        super().__init__(port)
        self.secure = secure
        others = ["SASL_PLAINTEXT", "SASL_SSL", "SSL"] if secure else []
        self.ports = {"PLAINTEXT": self.port} | {name: free_port() for name in others}

    @property
    def address(self):
        return f"{HOST}:{self.port}"

    def prepare(self):
        self._java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", jars() / "*"]
        self._java += ["-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        settings = self._settings() | (self._security() if self.secure else {})
        lines = [f"{name}={value}\n" for name, value in settings.items()]
        (self.folder / "server.properties").write_text("".join(lines))
        command = ["kafka.tools.StorageTool", "format", "-c", "server.properties", "-t", CLUSTER_ID]
        if self.secure:
            command += ["--add-scram", f"SCRAM-SHA-512=[name={USERNAME},password={PASSWORD}]"]
        self._run(*self._java, *command)

    def command(self):
        return [*self._java, "kafka.Kafka", "server.properties"]

    def ready(self):
        try:
            return listening(self.port) and self.admin().list_topics(timeout=1).brokers
        except KafkaException:
            return False

    def admin(self):
        return AdminClient(self._client(), logger=QUIET)

    def topics(self):
        """The number of partitions of each topic."""
        admin = self.admin()
        return {name: len(t.partitions) for name, t in admin.list_topics(timeout=30).topics.items()}

    def create(self, topic, partitions=1, config=None):
        admin = self.admin()
        admin.create_topics([NewTopic(topic, partitions, 1, config=config or {})])[topic].result(30)

    def send(self, topic, *values, keys=(), **where):
        """A dict is sent as JSON. Keys are partitioned as Java's client does."""
        producer, errors = Producer(self._client() | {"partitioner": "murmur2"}, logger=QUIET), []
        for value, key in zip_longest(values, keys):
            data = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(topic, data, key, on_delivery=lambda e, _: errors.append(e), **where)
        producer.flush(60)
        assert errors == [None] * len(values)

    def messages(self, topic, isolation="read_committed"):
        """All that a topic holds, once no transaction is open on it."""
        if not (count := self.topics().get(topic)):
            return []
        settings = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True}
        settings |= {"isolation.level": isolation, "fetch.wait.max.ms": 10}
        found, deadline = [], time.monotonic() + 60
        with closing(Consumer(self._client() | settings, logger=QUIET)) as consumer:
            consumer.assign([TopicPartition(topic, number, 0) for number in range(count)])
            ends, reached = wait_until(lambda: self._ends(topic, count), "a leader"), {}
            while any(reached.get(number, -1) < end for number, end in ends.items()):
                assert time.monotonic() < deadline, f"never reached the end of {topic}"
                for message in consumer.consume(10_000, 0.02):
                    if not (error := message.error()):
                        found.append(message)
                    elif error.code() == KafkaError._PARTITION_EOF:
                        reached[message.partition()] = message.offset()
        return found

    def records(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic)]

    def _ends(self, topic, count):
        """Where each partition ends, with open transactions. None while one has no leader."""
        admin = self.admin()
        wanted = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(count)}
        ends = admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_UNCOMMITTED)
        try:
            return {where.partition: end.result(30).offset for where, end in ends.items()}
        except KafkaException as error:
            if error.args[0].code() != KafkaError.NOT_LEADER_FOR_PARTITION:
                raise

    def _client(self):
        return {"bootstrap.servers": self.address}

    def _run(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _settings(self):
        ports = self.ports | {"CONTROLLER": free_port()}
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{HOST}:{ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in self.ports)]
            ),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 2**21,
            "broker.heartbeat.interval.ms": 200,  # a node that restarts is let back in sooner
            "broker.session.timeout.ms": 3000,
        }

    def _security(self):
        """One self-signed certificate serves as the authority, the broker's and the client's."""
        self._run(
            *(require(lambda: shutil.which("openssl"), "openssl"), "req", "-x509", "-nodes"),
            *("-newkey", "rsa:2048", "-keyout", "key.pem", "-out", "cert.pem"),
            *("-subj", "/CN=desflow", "-addext", f"subjectAltName=IP:{HOST}"),
        )
        key, certificate = ((self.folder / name).read_text() for name in ("key.pem", "cert.pem"))
        (self.folder / "both.pem").write_text(key + certificate)
        security = "org.apache.kafka.common.security"
        logins = {
            "plain": f'{security}.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";',
            "scram-sha-512": f"{security}.scram.ScramLoginModule required;",
        }
        return {
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "both.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "cert.pem",
            "listener.name.ssl.ssl.client.auth": "required",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
        } | {
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": login
            for listener in ("sasl_plaintext", "sasl_ssl")
            for mechanism, login in logins.items()
        }
