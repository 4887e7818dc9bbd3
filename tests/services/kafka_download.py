"""Fetches Apache Kafka from Maven Central into the cache."""

import shutil
import sys

from failure import run_quietly
from packages import CACHE
from server import PASSWORD, USERNAME

VERSION = "4.1.0"
HOME = CACHE / f"kafka-{VERSION}"
CLASS_PATH = f"{HOME}/libs/*"
# Every broker starts from a copy, which saves it a JVM's start.
FORMATTED_STORAGE = HOME / "storage"

POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>contextor</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""

STORAGE_PROPERTIES = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093
log.dirs=storage
"""


def download() -> None:
    print(f"fetching Apache Kafka {VERSION}", file=sys.stderr)
    partial = CACHE / "kafka.partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    (partial / "pom.xml").write_text(POM)
    (partial / "storage.properties").write_text(STORAGE_PROPERTIES)
    run_quietly(
        *("mvn", "--batch-mode", "--quiet", "--strict-checksums", "-DoutputDirectory=libs"),
        "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
        folder=partial,
    )
    run_quietly(
        *("java", "-XX:TieredStopAtLevel=1", "-cp", "libs/*", "kafka.tools.StorageTool", "format"),
        *("--config", "storage.properties", "--cluster-id", "Q29udGV4dG9yIHRlc3RzIQ"),
        *("--add-scram", f"SCRAM-SHA-256=[name={USERNAME},password={PASSWORD}]"),
        folder=partial,
    )
    partial.rename(HOME)
