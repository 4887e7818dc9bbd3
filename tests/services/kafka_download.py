"""Fetches Apache Kafka from Maven Central into the cache."""

import maven
from failure import run_quietly
from packages import CACHE
from server import PASSWORD, USERNAME

VERSION = "4.1.0"
HOME = CACHE / f"kafka-{VERSION}"
CLASS_PATH = f"{HOME}/libs/*"
# Every broker starts from a copy, which saves it a JVM's start.
FORMATTED_STORAGE = HOME / "storage"

ARTIFACTS = [f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36"]

STORAGE_PROPERTIES = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093
log.dirs=storage
"""


def download() -> None:
    with maven.fetching(f"Apache Kafka {VERSION}", HOME, *ARTIFACTS) as partial:
        (partial / "storage.properties").write_text(STORAGE_PROPERTIES)
        run_quietly(
            *("java", "-XX:TieredStopAtLevel=1", "-cp", "libs/*", "kafka.tools.StorageTool", "format"),
            *("--config", "storage.properties", "--cluster-id", "Q29udGV4dG9yIHRlc3RzIQ"),
            *("--add-scram", f"SCRAM-SHA-256=[name={USERNAME},password={PASSWORD}]"),
            folder=partial,
        )
