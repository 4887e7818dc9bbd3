"""RabbitMQ, for AMQP 0-9-1."""

import json
from collections.abc import Sequence

from failure import run_quietly
from ports import LOOPBACK
from server import PASSWORD, USERNAME, Answer, Server

# The wrapper on PATH changes user.
RABBITMQ_SERVER = "/usr/lib/rabbitmq/bin/rabbitmq-server"
RABBITMQCTL = "/usr/lib/rabbitmq/bin/rabbitmqctl"
FEW_IDLE_THREADS = "+S 2:2 +SDcpu 1:1 +SDio 4 +sbwt none +sbwtdcpu none +sbwtdio none"
ON_LOOPBACK = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
NODE = "rabbit@localhost"
METHOD_FRAME = b"\x01"


class RabbitMq(Server):
    title = "RabbitMQ"
    usual_port = 5672
    url_pattern = "amqp://guest:guest@{address}"
    package_by_program = {RABBITMQ_SERVER: "rabbitmq-server", "amqp-publish": "amqp-tools"}

    def configure(self) -> None:
        self.epmd_port = self.ports.reserve()
        self.distribution_port = self.ports.reserve()
        users = {"guest": "guest", USERNAME: PASSWORD}
        everything = {"vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": name, "password": password, "tags": ""} for name, password in users.items()],
            "permissions": [{"user": name, **everything} for name in users],
        }
        configuration = f"""\
listeners.tcp.default = {LOOPBACK}:{self.port}
listeners.ssl.default = {LOOPBACK}:{self.secure_port}
ssl_options.cacertfile = {self.folder}/ca.pem
ssl_options.certfile = {self.folder}/server.pem
ssl_options.keyfile = {self.folder}/server.key
load_definitions = {self.folder}/definitions.json
"""
        (self.folder / "definitions.json").write_text(json.dumps(definitions))
        (self.folder / "enabled_plugins").write_text("[].\n")
        (self.folder / "rabbitmq.conf").write_text(self.with_settings(configuration))

    def launch(self) -> None:
        # Erlang would start a port mapper that listens everywhere and never ends.
        self.spawn("epmd", "-address", LOOPBACK, "-port", str(self.epmd_port))
        self.wait_until(self.epmd_listens, "start epmd")
        environment = {
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": str(self.epmd_port),
            "ERL_AFLAGS": ON_LOOPBACK,
            # Makes the script become the broker instead of forking it.
            "RABBITMQ_ALLOW_INPUT": "true",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": f"-noinput {FEW_IDLE_THREADS}",
            "RABBITMQ_NODENAME": NODE,
            "RABBITMQ_DIST_PORT": str(self.distribution_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.folder / "rabbitmq-env.conf"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
        }
        self.spawn(RABBITMQ_SERVER, environment=environment)

    def obey(self, command: Sequence[str]) -> Answer:
        """`ctl` passes its words to rabbitmqctl."""
        match command:
            case ["ctl", *words]:
                environment = [f"HOME={self.folder}", f"ERL_EPMD_PORT={self.epmd_port}"]
                flags = f"ERL_AFLAGS={ON_LOOPBACK} {FEW_IDLE_THREADS}"
                run_quietly("env", *environment, flags, RABBITMQCTL, "--node", NODE, *words)
                return None
            case _:
                return super().obey(command)

    def epmd_listens(self) -> bool:
        with self.connect(self.epmd_port):
            return True

    def answers(self) -> bool:
        with self.connect(self.port) as connection:
            connection.sendall(b"AMQP\x00\x00\x09\x01")
            return connection.recv(1) == METHOD_FRAME
