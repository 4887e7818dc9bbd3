#!/usr/bin/env python3
"""Installs real services, and runs them on loopback ports in a scratch folder."""

import argparse
import json
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import chromium
import storm_cluster
import sumo_simulator
from cassandra_server import Cassandra
from certificates import make_certificates
from failure import Failure
from influxdb_server import InfluxDb
from kafka_server import Kafka
from kafka_trio import KafkaTrio
from mosquitto_server import Mosquitto
from packages import one_installer_at_a_time
from pgbouncer_server import PgBouncer
from ports import Ports, is_free
from postgresql_server import PostgreSql
from rabbitmq_server import RabbitMq
from server import PASSWORD, USERNAME, Server

SERVICES: dict[str, type[Server]] = {
    "mosquitto": Mosquitto,
    "kafka": Kafka,
    "kafka-trio": KafkaTrio,
    "rabbitmq": RabbitMq,
    "postgresql": PostgreSql,
    "pgbouncer": PgBouncer,
    "influxdb": InfluxDb,
    "cassandra": Cassandra,
}
# These are only installed here: their tests run them.
TOOLS = {"storm": storm_cluster, "chromium": chromium, "sumo": sumo_simulator}
INSTALLABLE = [*SERVICES, *TOOLS]
ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# A JSON string or object takes the rest of its line.
WORD = re.compile(r'["{].*|\S+')


def install(names: Sequence[str]) -> None:
    for name in names:
        wanted = SERVICES[name] if name in SERVICES else TOOLS[name]
        if not wanted.is_installed():
            with one_installer_at_a_time():
                wanted.install()


@contextmanager
def running(
    name: str,
    settings: Sequence[str] = (),
    *,
    port: int = 0,
    folder: Path | None = None,
    fast: bool = False,
    stopped: bool = False,
) -> Iterator[Server]:
    """Runs a service for a `with` block. A folder that is given is kept."""
    if not SERVICES[name].is_installed():
        raise Failure(f"{name} is not installed: run `python3 {__file__} install {name}`")
    with ExitStack() as cleanup:
        home = folder or Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=f"contextor-{name}-")))
        home.mkdir(parents=True, exist_ok=True)
        ports = Ports()
        cleanup.callback(ports.release)
        server = SERVICES[name](home.resolve(), ports, port, settings, fast)
        make_certificates(server.folder)
        server.configure()
        # Data that is about to be removed is not worth a clean shutdown.
        cleanup.callback(server.stop if folder else server.kill)
        if not stopped:
            server.start()
        yield server


def obey_standard_input(server: Server) -> None:
    description = {
        "address": server.address,
        "port": server.port,
        "secure_port": server.secure_port,
        "folder": str(server.folder),
        "ca": str(server.folder / "ca.pem"),
        "certificate": str(server.folder / "client.pem"),
        "key": str(server.folder / "client.key"),
        "username": USERNAME,
        "password": PASSWORD,
    }
    print(json.dumps(description), flush=True)
    for line in sys.stdin:
        try:
            answer = server.obey(WORD.findall(line))
        except (Failure, OSError, UnicodeError) as error:
            answer = {"error": str(error)}
        print("ok" if answer is None else json.dumps(answer), flush=True)


def up(names: Sequence[str]) -> None:
    install(names)
    with ExitStack() as cleanup:
        servers = []
        for name in names:
            usual = SERVICES[name].usual_port
            server = cleanup.enter_context(running(name, port=usual if is_free(usual) else 0))
            servers.append(server)
            remark = "" if server.port == usual else f" (port {usual} is taken)"
            print(f"{server.title} is at {server.url}{remark}")
            print(f"  with TLS on port {server.secure_port}, signed by {server.folder}/ca.pem", flush=True)
        print(f"The TLS ports take the user {USERNAME} and the password {PASSWORD}")
        print("Ctrl-C stops everything and removes its data.", flush=True)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        while not (dead := [server for server in servers if server.has_died()]):
            signal.sigwaitinfo([signal.SIGCHLD])
        raise dead[0].failure("ended")


def one_of(names: Collection[str]) -> Callable[[str], str]:
    def checked(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"`{name}` is none of {', '.join(names)}")
        return name

    return checked


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=f"{__doc__} The services are {', '.join(SERVICES)}.")
    commands = parser.add_subparsers(dest="command", required=True)
    installing = commands.add_parser(
        "install", help="install what is missing, Storm's libraries, Chromium and SUMO"
    )
    installing.add_argument("names", nargs="*", type=one_of(INSTALLABLE))
    serving = commands.add_parser("up", help="run services until Ctrl-C")
    serving.add_argument("names", nargs="*", type=one_of(SERVICES))
    start = commands.add_parser("start", help="run one service, and obey commands on standard input")
    start.add_argument("name", type=one_of(SERVICES))
    start.add_argument("--port", type=int, default=0, help="the plain port; by default a free one")
    start.add_argument("--folder", type=Path, help="keep the data here instead of in a scratch folder")
    start.add_argument("--set", action="append", default=[], metavar="LINE", help="add to its configuration")
    start.add_argument("--stopped", action="store_true", help="wait for the command `start`")
    start.add_argument("--fast", action="store_true", help="prefer throughput to a quick start")
    return parser.parse_args()


def end(number: int, _frame: object) -> None:
    # A second signal must not cut the cleaning up short.
    for ending in ENDING_SIGNALS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> None:
    given = parse_arguments()
    if given.command == "start":
        with running(
            given.name,
            given.set,
            port=given.port,
            folder=given.folder,
            fast=given.fast,
            stopped=given.stopped,
        ) as server:
            obey_standard_input(server)
    elif given.command == "up":
        up(given.names or [name for name in SERVICES if name not in ("kafka-trio", "pgbouncer")])
    else:
        install(given.names or INSTALLABLE)


if __name__ == "__main__":
    for ending in ENDING_SIGNALS:
        signal.signal(ending, end)
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(str(error))
