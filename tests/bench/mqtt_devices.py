"""Just enough of MQTT 3.1.1 to load a broker, and to time a round trip, from one thread."""

import re
import select
import socket
import time
from contextlib import ExitStack

BURST = 5
# Enough to keep a relay busy, without a backlog that would slow the broker down.
UNDER_WAY, CHUNK = 4000, 500
PATIENCE_SECONDS = 60


def packet(kind: int, body: bytes) -> bytes:
    assert len(body) < 128, "a longer packet needs a second byte of length"
    return bytes([kind, len(body)]) + body


def text(value: str) -> bytes:
    return len(value).to_bytes(2) + value.encode()


def publish(topic: str, number: int, payload: str) -> bytes:
    return packet(0x32, text(topic) + (number % 65535 + 1).to_bytes(2) + payload.encode())


def connect(port: int, name: str) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(packet(0x10, text("MQTT") + b"\x04\x02\x00\x00" + text(name)))
    connection.recv(4, socket.MSG_WAITALL)
    return connection


def subscribe(connection: socket.socket, topic: str) -> None:
    """At QoS 0, which costs the broker least."""
    connection.sendall(packet(0x82, b"\x00\x01" + text(topic) + b"\x00"))
    connection.recv(5, socket.MSG_WAITALL)


def flood(port: int, devices: int, each: int) -> float:
    """Every device publishes at QoS 1, a few messages at a time. Returns when it began."""
    with ExitStack() as cleanup:
        connections = [cleanup.enter_context(connect(port, f"device-{n}")) for n in range(devices)]
        rounds = [
            [
                b"".join(
                    publish(f"devices/{device}", n, f'{{"id":"d{device}","number":{n},"value":{n % 97}.5}}')
                    for n in range(first, first + BURST)
                )
                for device in range(devices)
            ]
            for first in range(0, each, BURST)
        ]
        began = time.perf_counter()
        for bursts in rounds:
            for connection, burst in zip(connections, bursts, strict=True):
                connection.sendall(burst)
            for connection in connections:
                connection.recv(4 * BURST, socket.MSG_WAITALL)
        return began


def round_trips(port: int, out: str, back: str, rate: int, count: int) -> list[float]:
    """The seconds that each of some evenly spaced messages takes, once the first has come back."""
    with connect(port, "asking") as asking, connect(port, "hearing") as hearing:
        subscribe(hearing, back)
        while not select.select([hearing], [], [], 0.1)[0]:
            asking.sendall(publish(out, 0, '{"number":-1}'))
        sent: list[float] = []
        times: list[float] = []
        pending, began = b"", time.perf_counter()
        while len(times) < count:
            wait = began + len(sent) / rate - time.perf_counter() if len(sent) < count else 10
            if wait <= 0:
                sent.append(time.perf_counter())
                asking.sendall(publish(out, len(sent), f'{{"number":{len(sent) - 1}}}'))
                continue
            ready = select.select([asking, hearing], [], [], wait)[0]
            if not ready and len(sent) == count:
                raise SystemExit(f"{count - len(times)} messages did not come back")
            if asking in ready:
                asking.recv(65536)
            if hearing in ready:
                pending, now = pending + hearing.recv(65536), time.perf_counter()
                while len(pending) >= 2 and len(pending) >= (end := 2 + pending[1]):
                    number, pending = int(pending[:end].rsplit(b":", 1)[1].rstrip(b"}")), pending[end:]
                    times.extend([now - sent[number]] if number >= 0 else [])
        return times


def pump(port: int, out: str, back: str, payloads: list[str], warm_up: int) -> tuple[float, list[bytes]]:
    """Sends flat JSON objects through a relay. Returns the seconds after the warm-up, and all answers."""
    packets = [publish(out, number, payload) for number, payload in enumerate(payloads)]
    with connect(port, "asking") as asking, connect(port, "hearing") as hearing:
        subscribe(hearing, back)
        await_relay(asking, hearing, out)
        heard = exchange(asking, hearing, packets[:warm_up])
        began = time.perf_counter()
        heard += exchange(asking, hearing, packets[warm_up:])
        seconds = time.perf_counter() - began
    return seconds, re.findall(rb"\{.*?\}", b"".join(heard))


def await_relay(asking: socket.socket, hearing: socket.socket, out: str) -> None:
    """Probes until one comes back, and then until the last has, so that none is taken for an answer."""
    for number in range(PATIENCE_SECONDS * 5):
        asking.sendall(publish(out, number, f'{{"id":"probe-{number}","value":50.5,"timestamp":0}}'))
        heard = b""
        while select.select([hearing], [], [], 0.2)[0] and (received := hearing.recv(65536)):
            heard += received
        if f'"probe-{number}"'.encode() in heard:
            return
    raise SystemExit("the relay never answered")


def exchange(asking: socket.socket, hearing: socket.socket, packets: list[bytes]) -> list[bytes]:
    """Answers are only counted here, so that the load takes little from the cores that it shares."""
    heard: list[bytes] = []
    sent = answered = 0
    while answered < len(packets):
        while sent < len(packets) and sent - answered < UNDER_WAY:
            asking.sendall(b"".join(packets[sent : sent + CHUNK]))
            sent += CHUNK
        time.sleep(0.002)
        ready = select.select([asking, hearing], [], [], PATIENCE_SECONDS)[0]
        received = {connection: connection.recv(1 << 20) for connection in ready}
        if not received or not all(received.values()):
            raise SystemExit(f"{len(packets) - answered} messages did not come back")
        heard.append(received.get(hearing, b""))
        answered += heard[-1].count(b"}")
    return heard
