"""The requests of Kafka's protocol that make or change a topic, and tell when it is usable."""

import io
import socket
import struct
from collections.abc import Iterable, Mapping

from failure import Failure

# Each is a key and a version.
LIST_OFFSETS, METADATA, CREATE_TOPICS = (2, 1), (3, 4), (19, 2)
DELETE_TOPICS, DELETE_RECORDS, CREATE_PARTITIONS = (20, 1), (21, 0), (37, 0)
CREATE_ACLS, DELETE_ACLS, UNREGISTER_BROKER = (30, 1), (31, 1), (64, 0)
TIMEOUT = struct.pack(">i", 30_000)

RESOURCES = {"topic": 2, "group": 3, "transaction": 5}
OPERATIONS = {"read": 3, "write": 4, "create": 5}


def string(text: str) -> bytes:
    return struct.pack(">h", len(text.encode())) + text.encode()


def array(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return struct.pack(">i", len(listed)) + b"".join(listed)


class Reply(io.BytesIO):
    def number(self, size: int) -> int:
        return int.from_bytes(self.read(size), "big", signed=True)

    def string(self) -> str:
        return self.read(max(self.number(2), 0)).decode()

    def items(self) -> range:
        return range(self.number(4))


def ask(connection: socket.socket, request: tuple[int, int], body: bytes) -> Reply:
    message = struct.pack(">hhi", *request, 0) + string("services") + body
    connection.sendall(struct.pack(">i", len(message)) + message)
    with connection.makefile("rb") as stream:
        size = int.from_bytes(stream.read(4), "big")
        reply = stream.read(size)
    if not reply or len(reply) < size:
        raise ConnectionError("the broker closed the connection")
    return Reply(reply[4:])


def create_topic(
    connection: socket.socket, name: str, partitions: int, configs: Mapping[str, str], replicas: int
) -> None:
    no_assignments, timeout_ms, validate_only = array([]), 30_000, False
    topic = string(name) + struct.pack(">ih", partitions, replicas) + no_assignments
    topic += array(string(key) + string(value) for key, value in configs.items())
    reply = ask(connection, CREATE_TOPICS, array([topic]) + struct.pack(">i?", timeout_ms, validate_only))
    _throttle, _count, _name = reply.number(4), reply.number(4), reply.string()
    if error := reply.number(2):
        raise Failure(f"Kafka refused the topic {name} with error {error}: {reply.string()}")


def check(reply: Reply, name: str, bytes_before_error: int = 0) -> None:
    _throttle, _count, _name = reply.number(4), reply.number(4), reply.string()
    reply.read(bytes_before_error)
    if error := reply.number(2):
        raise Failure(f"Kafka refused to change the topic {name} with error {error}")


def delete_topic(connection: socket.socket, name: str) -> None:
    check(ask(connection, DELETE_TOPICS, array([string(name)]) + TIMEOUT), name)


def grow_topic(connection: socket.socket, name: str, partitions: int) -> None:
    no_assignments, validate_only = -1, b"\0"
    topic = string(name) + struct.pack(">ii", partitions, no_assignments)
    check(ask(connection, CREATE_PARTITIONS, array([topic]) + TIMEOUT + validate_only), name)


def trim_topic(connection: socket.socket, name: str, offset: int) -> None:
    """Removes what lies before the offset in partition 0, as retention would."""
    topic = string(name) + array([struct.pack(">iq", 0, offset)])
    check(ask(connection, DELETE_RECORDS, array([topic]) + TIMEOUT), name, bytes_before_error=16)


def permit(connection: socket.socket, request: tuple[int, int], user: str, *rule: str) -> None:
    """Creates or deletes the rule that allows an operation on the resources with a prefix."""
    (operation, resource, prefix), prefixed, allowed = rule, b"\4", 3
    subject = bytes([RESOURCES[resource]]) + string(prefix) + prefixed + string(f"User:{user}") + string("*")
    reply = ask(connection, request, array([subject + bytes([OPERATIONS[operation], allowed])]))
    _throttle, _count = reply.number(4), reply.number(4)
    if error := reply.number(2):
        raise Failure(f"Kafka refused the rule with error {error}: {reply.string()}")


def unregister(connection: socket.socket, node: int) -> None:
    """Takes a broker off the cluster's list until it restarts. Meanwhile it goes on answering."""
    no_tagged_fields = b"\0"
    reply = ask(connection, UNREGISTER_BROKER, no_tagged_fields + struct.pack(">i", node) + no_tagged_fields)
    _tagged_fields, _throttle = reply.number(1), reply.number(4)
    if error := reply.number(2):
        raise Failure(f"Kafka refused to unregister broker {node} with error {error}")


def partition_counts(connection: socket.socket) -> dict[str, int] | None:
    """By topic; None until the broker lists itself."""
    all_topics, create_missing = -1, False
    reply = ask(connection, METADATA, struct.pack(">i?", all_topics, create_missing))
    _throttle = reply.number(4)
    brokers = [(reply.number(4), reply.string(), reply.number(4), reply.string()) for _ in reply.items()]
    _cluster, _controller = reply.string(), reply.number(4)
    counts = {}
    for _ in reply.items():
        _error, name, _internal = reply.number(2), reply.string(), reply.number(1)
        counts[name] = reply.number(4)
        for _ in range(counts[name]):
            _error, _index, _leader = reply.number(2), reply.number(4), reply.number(4)
            _replicas, _in_sync = reply.read(4 * reply.number(4)), reply.read(4 * reply.number(4))
    return counts if brokers else None


def leads(connection: socket.socket, counts: Mapping[str, int]) -> bool:
    """Asks for offsets, because the metadata names a leader before that has opened its log."""
    return len(ends(connection, counts)) == sum(counts.values())


def ends(connection: socket.socket, counts: Mapping[str, int]) -> list[int]:
    """The last offsets of the partitions that this broker leads, committed or not."""
    as_consumer, latest = -1, -1
    topics = array(
        string(name) + array(struct.pack(">iq", index, latest) for index in range(count))
        for name, count in counts.items()
    )
    reply = ask(connection, LIST_OFFSETS, struct.pack(">i", as_consumer) + topics)
    offsets = []
    for _ in reply.items():
        _name = reply.string()
        for _ in reply.items():
            _index, error, _time, offset = reply.number(4), reply.number(2), reply.number(8), reply.number(8)
            offsets += [] if error else [offset]
    return offsets
