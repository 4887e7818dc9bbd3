"""Just enough of MQTT 3.1.1 to load a broker, and to time a round trip, from one thread."""

import select
import socket
import time
from contextlib import ExitStack

BURST = 5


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
        hearing.sendall(packet(0x82, b"\x00\x01" + text(back) + b"\x00"))
        hearing.recv(5, socket.MSG_WAITALL)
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
