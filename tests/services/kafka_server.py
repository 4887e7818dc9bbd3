"""Apache Kafka: broker and controller in one process."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import kafka_download
import kafka_requests
from failure import Failure
from ports import LOOPBACK
from server import PASSWORD, USERNAME, Answer, Server

QUICK_TO_START = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
FAST_ONCE_WARM = ["-Xms1g", "-Xmx1g"]
SECURITY = "org.apache.kafka.common.security"


class Kafka(Server):
    title = "Kafka"
    usual_port = 9092
    url_pattern = "kafka://{address}"
    package_by_program = {"java": "default-jre-headless", "mvn": "maven", "kcat": "kcat"}
    replicas = 1

    @classmethod
    def is_installed(cls) -> bool:
        return super().is_installed() and kafka_download.HOME.exists()

    @classmethod
    def install(cls) -> None:
        super().install()
        if not kafka_download.HOME.exists():
            kafka_download.download()

    def configure(self) -> None:
        self.configure_node(1, (self.port, self.secure_port), [self.ports.reserve()])

    def configure_node(self, node: int, ports: tuple[int, int], controller_ports: Sequence[int]) -> None:
        if not (storage := self.folder / f"data-{node}").exists():
            format_storage(storage, node)
        key_store = "".join((self.folder / name).read_text() for name in ("server.key", "server.pem"))
        (self.folder / "key-store.pem").write_text(key_store)
        voters = ",".join(f"{other}@{LOOPBACK}:{port}" for other, port in enumerate(controller_ports, 1))
        listeners = f"PLAINTEXT://{LOOPBACK}:{ports[0]},SASL_SSL://{LOOPBACK}:{ports[1]}"
        # Escaped once for JAAS and once for the properties file.
        user = f"user_{USERNAME}={json.dumps(PASSWORD)}".replace("\\", "\\\\")
        configuration = f"""\
process.roles=broker,controller
node.id={node}
log.dirs={storage.name}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://{LOOPBACK}:{controller_ports[node - 1]}
advertised.listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location=key-store.pem
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
listener.name.sasl_ssl.plain.sasl.jaas.config={SECURITY}.plain.PlainLoginModule required {user};
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={SECURITY}.scram.ScramLoginModule required;
offsets.topic.num.partitions=1
offsets.topic.replication.factor={self.replicas}
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor={self.replicas}
transaction.state.log.min.isr={self.replicas // 2 + 1}
min.insync.replicas={self.replicas // 2 + 1}
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=8388608
# After a kill, the broker waits for its last session to expire.
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=250
"""
        (self.folder / f"server-{node}.properties").write_text(self.with_settings(configuration))

    def launch(self) -> None:
        self.launch_node(1)

    def launch_node(self, node: int) -> None:
        self.spawn(
            "java",
            *(FAST_ONCE_WARM if self.fast else QUICK_TO_START),
            # Nothing is left outside the folder after a kill.
            *("-XX:-UsePerfData", f"-Djava.io.tmpdir={self.folder}"),
            "-Djava.net.preferIPv4Stack=true",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.showThreadName=false",
            "-Dorg.slf4j.simpleLogger.showShortLogName=true",
            *("-cp", kafka_download.CLASS_PATH, "kafka.Kafka", f"server-{node}.properties"),
        )

    def answers(self) -> bool:
        with self.connect(self.port) as connection:
            counts = kafka_requests.partition_counts(connection)
            return counts is not None and kafka_requests.leads(connection, counts)

    def obey(self, command: Sequence[str]) -> Answer:
        match command:
            case ["topic", name, partitions, *configs] if partitions.isdecimal() and len(partitions) < 10:
                self.create_topic(name, int(partitions), configs)
            case ["topic", *_]:
                raise Failure("expected `topic NAME PARTITIONS [config=value...]`")
            case ["grow", name, partitions] if partitions.isdecimal():
                with self.connect(self.port) as connection:
                    kafka_requests.grow_topic(connection, name, int(partitions))
                    self.wait_until(lambda: kafka_requests.leads(connection, {name: int(partitions)}), "grow")
            case ["trim", name, offset] if offset.isdecimal():
                with self.connect(self.port) as connection:
                    kafka_requests.trim_topic(connection, name, int(offset))
            case [("allow" | "revoke") as verb, operation, resource, prefix]:
                request = kafka_requests.CREATE_ACLS if verb == "allow" else kafka_requests.DELETE_ACLS
                with self.connect(self.port) as connection:
                    kafka_requests.permit(connection, request, USERNAME, operation, resource, prefix)
            case ["delete", name]:
                with self.connect(self.port) as connection:
                    kafka_requests.delete_topic(connection, name)
                    self.wait_until(lambda: not kafka_requests.leads(connection, {name: 1}), f"drop {name}")
            case ["unregister"]:
                with self.connect(self.port) as connection:
                    kafka_requests.unregister(connection, 1)
                    self.wait_until(lambda: kafka_requests.partition_counts(connection) is None, "unregister")
            case _:
                return super().obey(command)
        return None

    def create_topic(self, name: str, partitions: int, configs: Sequence[str] = ()) -> None:
        if not self.processes:
            raise Failure("Kafka is not running")
        values = {key: value for key, _, value in (config.partition("=") for config in configs)}
        with self.connect(self.port) as connection:
            kafka_requests.create_topic(connection, name, partitions, values, self.replicas)
        self.wait_until(lambda: len(self.ends({name: partitions})) == partitions, f"lead {name}")

    def ends(self, counts: dict[str, int]) -> list[int]:
        with self.connect(self.port) as connection:
            return kafka_requests.ends(connection, counts)


def format_storage(storage: Path, node: int) -> None:
    shutil.copytree(kafka_download.FORMATTED_STORAGE, storage)
    lines = (storage / "meta.properties").read_text().splitlines()
    # Kafka gives a directory that has no id a new one.
    shared = [line for line in lines if not line.startswith(("node.id", "directory.id"))]
    (storage / "meta.properties").write_text("\n".join([*shared, f"node.id={node}", ""]))
