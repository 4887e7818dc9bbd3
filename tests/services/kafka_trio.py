"""Three Kafka nodes, each broker and controller, of which any one may be down."""

import signal
from collections.abc import Sequence

import kafka_requests
from kafka_server import Kafka
from ports import LOOPBACK
from server import PATIENCE_SECONDS, Answer


class KafkaTrio(Kafka):
    replicas = 3

    def configure(self) -> None:
        others = [(self.ports.reserve(), self.ports.reserve()) for _ in range(2)]
        self.nodes = [(self.port, self.secure_port), *others]
        controller_ports = [self.ports.reserve() for _ in self.nodes]
        for node, ports in enumerate(self.nodes, 1):
            self.configure_node(node, ports, controller_ports)

    @property
    def address(self) -> str:
        return ",".join(f"{LOOPBACK}:{port}" for port, _ in self.nodes)

    def launch(self) -> None:
        for node in range(1, len(self.nodes) + 1):
            self.launch_node(node)
        # The process of each node. `processes` has only those that should be alive.
        self.process_of = dict(enumerate(self.processes, 1))

    def answers(self) -> bool:
        for port, _ in self.nodes:
            with self.connect(port) as connection:
                if (counts := kafka_requests.partition_counts(connection)) is None:
                    return False
        return counts is not None and len(self.ends(counts)) == sum(counts.values())

    def ends(self, counts: dict[str, int]) -> list[int]:
        offsets = []
        for port, _ in self.nodes:
            with self.connect(port) as connection:
                offsets += kafka_requests.ends(connection, counts)
        return offsets

    def obey(self, command: Sequence[str]) -> Answer:
        match command:
            case ["stop" | "kill" as how, "1" | "2" | "3" as node] if int(node) in self.process_of:
                process = self.process_of.pop(int(node))
                process.send_signal(signal.SIGTERM if how == "stop" else signal.SIGKILL)
                process.wait(PATIENCE_SECONDS)
                self.processes.remove(process)
            case ["start", "1" | "2" | "3" as node] if int(node) not in self.process_of:
                self.launch_node(int(node))
                self.process_of[int(node)] = self.processes[-1]
                self.wait_until(self.answers, f"start node {node}")
            case _:
                return super().obey(command)
        return None
