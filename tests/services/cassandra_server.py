"""Apache Cassandra: one node, whose one port serves both plain and TLS connections."""

import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import cassandra_requests
import maven
from certificates import make_certificates
from database import Database, Rows
from failure import Failure, run_quietly
from packages import CACHE
from ports import LOOPBACK, Ports
from server import PASSWORD, USERNAME

VERSION = "5.0.9"
HOME = CACHE / f"cassandra-{VERSION}"
# Every node starts from a copy, which has the system's tables and our user.
FIRST_DATA = HOME / "data"
# Saves the JVM from parsing and verifying them. Another JVM than the one that wrote it ignores it.
LOADED_CLASSES = HOME / "classes.jsa"
BUILT_IN_ACCOUNT = ("cassandra", "cassandra")

QUICK_TO_START = ["-Xms256m", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
FAST_ONCE_WARM = ["-Xms1g", "-Xmx1g"]
INTERNALS = """
java.base/java.io java.base/java.lang java.base/java.lang.reflect java.base/java.math java.base/java.net
java.base/java.nio java.base/java.util java.base/java.util.concurrent java.base/java.util.concurrent.atomic
java.base/jdk.internal.loader java.base/jdk.internal.math java.base/jdk.internal.misc
java.base/jdk.internal.module java.base/jdk.internal.ref java.base/jdk.internal.reflect
java.base/sun.nio.ch java.management/com.sun.jmx.remote.security java.rmi/sun.rmi.registry
java.rmi/sun.rmi.server jdk.management/com.sun.management.internal
""".split()
# These skip waiting for other nodes, syncing, and seconds of measuring the size of a row.
PROPERTIES = """
cassandra-foreground=yes
cassandra.storagedir=data
cassandra.triggers_dir=.
cassandra.skip_wait_for_gossip_to_settle=0
cassandra.ring_delay_ms=0
cassandra.shutdown_announce_in_ms=0
cassandra.superuser_setup_delay_ms=0
cassandra.auth_bcrypt_gensalt_log2_rounds=4
cassandra.skip_sync=true
cassandra.memtable_row_overhead_computation_step=1000
logback.configurationFile=logback.xml
java.net.preferIPv4Stack=true
""".split()
LOGGING = """\
<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%date{HH:mm:ss.SSS} %level %logger{0} %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>
"""


class Cassandra(Database):
    title = "Cassandra"
    usual_port = 9042
    url_pattern = "cassandra://{address}"
    package_by_program = {"java": "default-jre-headless", "mvn": "maven"}
    has_one_port = True
    class_sharing = f"-XX:SharedArchiveFile={LOADED_CLASSES}"

    @classmethod
    def is_installed(cls) -> bool:
        return super().is_installed() and FIRST_DATA.exists()

    @classmethod
    def install(cls) -> None:
        super().install()
        if not HOME.exists():
            maven.fetch(f"Apache Cassandra {VERSION}", HOME, f"org.apache.cassandra:cassandra-all:{VERSION}")
        if not FIRST_DATA.exists():
            cls.prepare()

    @classmethod
    def prepare(cls) -> None:
        """Runs a node once, to leave FIRST_DATA and LOADED_CLASSES."""
        print("preparing Cassandra's data", file=sys.stderr)
        with ExitStack() as cleanup:
            folder, ports = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=HOME))), Ports()
            cleanup.callback(ports.release)
            (folder / "data").mkdir()
            make_certificates(folder)
            node = cls(folder, ports, 0, ["authenticator: PasswordAuthenticator"], fast=False)
            node.class_sharing = f"-XX:ArchiveClassesAtExit={folder / LOADED_CLASSES.name}"
            node.configure()
            cleanup.callback(node.kill)
            node.start()
            password = PASSWORD.replace("'", "''")
            node.run(
                f"CREATE ROLE {USERNAME} WITH SUPERUSER = true AND LOGIN = true AND PASSWORD = '{password}'"
            )
            node.stop()
            if (folder / LOADED_CLASSES.name).exists():
                (folder / LOADED_CLASSES.name).rename(LOADED_CLASSES)
            (folder / "data").rename(FIRST_DATA)

    def configure(self) -> None:
        if not (self.folder / "data").exists():
            shutil.copytree(FIRST_DATA, self.folder / "data")
        run_quietly(
            *("openssl", "pkcs12", "-export", "-in", "server.pem", "-inkey", "server.key"),
            *("-passout", "pass:cassandra", "-out", "keys.p12"),
            folder=self.folder,
        )
        storage_port = self.ports.reserve()
        seeds = f"[{{seeds: '{LOOPBACK}:{storage_port}'}}]"
        # A setting takes one line, so that another can replace it.
        configuration = f"""\
cluster_name: contextor
num_tokens: 1
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
seed_provider: [{{class_name: org.apache.cassandra.locator.SimpleSeedProvider, parameters: {seeds}}}]
listen_address: {LOOPBACK}
storage_port: {storage_port}
rpc_address: {LOOPBACK}
native_transport_port: {self.port}
client_encryption_options: {{enabled: true, optional: true, keystore: keys.p12, keystore_password: cassandra}}
crypto_provider: [{{class_name: org.apache.cassandra.security.JREProvider}}]
# A write that was acknowledged survives a kill.
commitlog_sync: batch
auto_snapshot: false
hinted_handoff_enabled: false
key_cache_size: 0MiB
counter_cache_size: 0MiB
"""
        (self.folder / "cassandra.yaml").write_text(self.with_settings(configuration))
        (self.folder / "logback.xml").write_text(LOGGING)

    def launch(self) -> None:
        self.spawn(
            "java",
            *(FAST_ONCE_WARM if self.fast else QUICK_TO_START),
            self.class_sharing,
            # Nothing is left outside the folder after a kill.
            *("-XX:-UsePerfData", f"-Djava.io.tmpdir={self.folder}", f"-Djna.tmpdir={self.folder}"),
            *(f"--add-opens={package}=ALL-UNNAMED" for package in INTERNALS),
            *(f"-D{setting}" for setting in PROPERTIES),
            f"-Dcassandra.config={(self.folder / 'cassandra.yaml').as_uri()}",
            *("-cp", f"{HOME}/libs/*", "org.apache.cassandra.service.CassandraDaemon"),
        )

    def answers(self) -> bool:
        try:
            return bool(self.run("SELECT key FROM system.local"))
        except Failure as refusal:
            raise ConnectionError(refusal) from refusal

    def run(self, statement: str) -> Rows:
        with self.connect(self.port) as connection:
            cassandra_requests.start_up(connection, *BUILT_IN_ACCOUNT)
            return cassandra_requests.query(connection, statement)
