"""PostgreSQL, whose one port serves both plain and TLS connections."""

import os
import pwd
import shutil
import signal
import socket
import stat
import struct
import subprocess
import uuid
from pathlib import Path

from database import Database, Rows
from failure import Failure, run_quietly
from ports import LOOPBACK
from server import PASSWORD, USERNAME

VERSIONS = Path("/usr/lib/postgresql")
TLS_REQUEST = struct.pack(">ii", 8, 80877103)

ADMISSIONS = f"""\
host all postgres {LOOPBACK}/32 trust
hostssl certified all {LOOPBACK}/32 cert
hostssl all all {LOOPBACK}/32 scram-sha-256
"""
ACCOUNT = f"""\
CREATE ROLE {USERNAME} LOGIN PASSWORD $password${PASSWORD}$password$
GRANT ALL ON SCHEMA public TO {USERNAME}
"""


def newest_programs() -> Path | None:
    folders = [server.parent for server in VERSIONS.glob("*/bin/postgres")]
    return max(folders, key=lambda folder: float(folder.parent.name), default=None)


class PostgreSql(Database):
    title = "PostgreSQL"
    usual_port = 5432
    url_pattern = "postgres://postgres@{address}/postgres"
    package_by_program = {}
    has_one_port = True
    # SIGTERM waits for every client to leave.
    stop_signal = signal.SIGINT
    # A crash, with recovery at the next start. SIGKILL would leave busy backends and shared memory behind.
    kill_signal = signal.SIGQUIT

    @classmethod
    def missing_packages(cls) -> list[str]:
        return super().missing_packages() + ([] if newest_programs() else ["postgresql"])

    def choose_database_port(self) -> int:
        return self.port

    def configure(self) -> None:
        self.database_port = self.choose_database_port()
        self.programs = newest_programs() or VERSIONS
        self.data = self.folder / "data"
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            self.user = pwd.getpwnam("postgres")
            self.folder.chmod(self.folder.stat().st_mode | stat.S_IXOTH)
        if not (self.data / "PG_VERSION").exists():
            self.initialize()
        configuration = f"""\
listen_addresses = '{LOOPBACK}'
port = {self.database_port}
unix_socket_directories = ''
ssl = on
ssl_cert_file = 'server.pem'
ssl_key_file = 'server.key'
ssl_ca_file = 'ca.pem'
max_prepared_transactions = 20
fsync = off
dynamic_shared_memory_type = mmap
timezone = 'UTC'
"""
        self.hand_over("postgresql.conf", self.with_settings(configuration))
        self.hand_over("pg_hba.conf", ADMISSIONS)
        for name in ("server.pem", "server.key", "ca.pem"):
            self.hand_over(name, (self.folder / name).read_text())

    def initialize(self) -> None:
        self.data.mkdir(exist_ok=True)
        self.make_private(self.data, 0o700)
        run_quietly(
            *(self.programs / "initdb", "--no-sync", "--username=postgres", "--encoding=UTF8", "--no-locale"),
            self.data,
            folder=self.folder,
            user=self.user,
        )
        run_quietly(
            *(self.programs / "postgres", "--single", "-F", "-D", self.data),
            *("-c", "exit_on_error=on", "-c", "password_encryption=scram-sha-256", "postgres"),
            folder=self.folder,
            user=self.user,
            given=ACCOUNT,
        )

    def hand_over(self, name: str, text: str) -> None:
        (self.data / name).write_text(text)
        self.make_private(self.data / name, 0o600)

    def make_private(self, path: Path, mode: int) -> None:
        path.chmod(mode)
        if self.user:
            shutil.chown(path, self.user.pw_uid, self.user.pw_gid)

    def launch(self) -> None:
        self.spawn(self.programs / "postgres", "-D", self.data)

    def shakes_hands_over(self, connection: socket.socket) -> bool:
        connection.sendall(TLS_REQUEST)
        return connection.recv(1) == b"S" and super().shakes_hands_over(connection)

    def answers(self) -> bool:
        try:
            return self.run("SELECT 1") == [["1"]]
        except Failure as refusal:
            raise ConnectionError(refusal) from refusal

    def run(self, statement: str) -> Rows:
        # No value holds these, so nothing needs unquoting.
        separator, null = uuid.uuid4().hex, uuid.uuid4().hex
        url = self.url_pattern.format(address=f"{LOOPBACK}:{self.database_port}")
        done = subprocess.run(
            [
                *(self.programs / "psql", "--no-psqlrc", "--no-password", "--quiet", "--set=ON_ERROR_STOP=1"),
                *("--no-align", "--tuples-only", "--record-separator-zero"),
                *(f"--field-separator={separator}", f"--pset=null={null}"),
                f"{url}?sslmode=disable&gssencmode=disable&client_encoding=UTF8",
            ],
            # The caller's PG variables could name another server.
            env={},
            input=statement.encode(),
            capture_output=True,
        )
        if done.returncode != 0:
            raise Failure(done.stderr.decode(errors="replace").strip())
        records = done.stdout.decode().split("\0")[:-1]
        return [[None if value == null else value for value in record.split(separator)] for record in records]
