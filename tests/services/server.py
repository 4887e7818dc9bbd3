"""What all services share: a folder, ports, and processes that end with ours."""

import ctypes
import os
import re
import signal
import socket
import ssl
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from pwd import struct_passwd
from typing import ClassVar

import packages
from failure import Failure, tail
from ports import LOOPBACK, Ports

USERNAME = "contextor"
# Breaks whatever pastes it unquoted into YAML, a URL or a shell.
PASSWORD = '>a #b"c\\d$e'
PATIENCE_SECONDS = 180
PR_SET_PDEATHSIG = 1

# What a command has to tell, if more than that it is done.
Answer = Mapping[str, object] | None


class Server(ABC):
    title: ClassVar[str]
    usual_port: ClassVar[int]
    url_pattern: ClassVar[str]
    package_by_program: ClassVar[Mapping[str, str]]
    has_one_port: ClassVar[bool] = False
    stop_signal: ClassVar[signal.Signals] = signal.SIGTERM
    kill_signal: ClassVar[signal.Signals] = signal.SIGKILL

    def __init__(self, folder: Path, ports: Ports, port: int, settings: Sequence[str], fast: bool) -> None:
        self.folder = folder
        self.ports = ports
        self.port = ports.reserve(port)
        self.secure_port = self.port if self.has_one_port else ports.reserve()
        self.settings = [line.replace("{folder}", str(folder)) for line in settings]
        self.fast = fast
        self.log = folder / "service.log"
        # Whom the processes run as, if not as us.
        self.user: struct_passwd | None = None
        self.processes: list[subprocess.Popen[bytes]] = []

    @classmethod
    def missing_packages(cls) -> list[str]:
        return packages.missing({"openssl": "openssl", **cls.package_by_program})

    @classmethod
    def is_installed(cls) -> bool:
        return not cls.missing_packages()

    @classmethod
    def install(cls) -> None:
        packages.install(cls.missing_packages())

    @abstractmethod
    def configure(self) -> None:
        """Writes the service's files, once."""

    @abstractmethod
    def launch(self) -> None:
        """Spawns the service's processes."""

    @abstractmethod
    def answers(self) -> bool:
        """Whether the plain port serves clients. An OSError means no."""

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    @property
    def url(self) -> str:
        return self.url_pattern.format(address=self.address)

    def start(self) -> None:
        if self.processes:
            raise Failure(f"{self.title} is already running")
        try:
            self.launch()
            # TLS first: the certificate proves that what listens is ours.
            self.wait_until(lambda: self.shakes_hands() and self.answers(), "start")
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        self.end_processes(self.stop_signal)

    def kill(self) -> None:
        self.end_processes(self.kill_signal)

    def obey(self, command: Sequence[str]) -> Answer:
        match command:
            case ["start"]:
                self.start()
            case ["stop"]:
                self.stop()
            case ["kill"]:
                self.kill()
            case _:
                raise Failure(f"{self.title} has no command `{' '.join(command)}`")
        return None

    def with_settings(self, defaults: str) -> str:
        """The last line with a key wins here, as some services refuse a repeated one."""

        def key(line: str) -> str:
            return re.split(r"[\s=]", line.strip(), maxsplit=1)[0]

        settings = {key(line): line for line in self.settings}
        kept = [line for line in defaults.splitlines() if key(line) not in settings]
        return "\n".join([*kept, *settings.values(), ""])

    def spawn(self, *command: str | Path, environment: Mapping[str, str] | None = None) -> None:
        """The process dies with the calling thread, unless it forks or changes its user."""
        parent, prctl = os.getpid(), ctypes.CDLL(None).prctl

        def die_with_parent() -> None:
            if prctl(PR_SET_PDEATHSIG, self.kill_signal) != 0 or os.getppid() != parent:
                os._exit(1)

        with open(self.log, "ab") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={**os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C is for us, who end the processes in order.
                start_new_session=True,
                user=self.user.pw_uid if self.user else None,
                group=self.user.pw_gid if self.user else None,
                extra_groups=[] if self.user else None,
                # Runs after the change of user, which would undo it.
                preexec_fn=die_with_parent,
            )
        self.processes.append(process)

    def end_processes(self, how: signal.Signals) -> None:
        while self.processes:
            self.processes[-1].send_signal(how)
            try:
                self.processes[-1].wait(PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                self.end_processes(signal.SIGKILL)
                raise self.failure(f"did not stop within {PATIENCE_SECONDS} s") from None
            self.processes.pop()

    def has_died(self) -> bool:
        return any(process.poll() is not None for process in self.processes)

    def wait_until(self, condition: Callable[[], bool], aim: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        last_error = ""
        while not self.has_died():
            try:
                if condition():
                    return
            except OSError as error:
                last_error = f" ({error})"
            if time.monotonic() > deadline:
                raise self.failure(f"did not {aim} within {PATIENCE_SECONDS} s{last_error}")
            time.sleep(0.02)
        raise self.failure(f"ended before it could {aim}")

    def failure(self, what: str) -> Failure:
        return Failure(f"{self.title} {what}. Its log ends:\n{tail(self.log.read_text(errors='replace'))}")

    def connect(self, port: int) -> socket.socket:
        return socket.create_connection((LOOPBACK, port), timeout=30)

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.folder / "ca.pem")
        context.load_cert_chain(self.folder / "client.pem", self.folder / "client.key")
        return context

    def shakes_hands(self) -> bool:
        with self.connect(self.secure_port) as connection:
            return self.shakes_hands_over(connection)

    def shakes_hands_over(self, connection: socket.socket) -> bool:
        with self.tls_context().wrap_socket(connection, server_hostname=LOOPBACK):
            return True
