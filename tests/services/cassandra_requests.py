"""As much of CQL's native protocol, version 4, as runs a statement."""

import io
import math
import socket
import struct
from collections.abc import Callable

from database import Rows
from failure import Failure

VERSION = 4
HEADER = struct.Struct(">BBhBi")
ERROR, STARTUP, AUTHENTICATE, QUERY, AUTH_RESPONSE = 0x00, 0x01, 0x03, 0x07, 0x0F
HAS_WARNINGS = 0x08
CONSISTENCY_ONE = 1
ROWS = 2
ONE_TABLE = 0x01


def integer(value: bytes) -> int:
    return int.from_bytes(value, "big", signed=True)


def real(value: bytes) -> float | str:
    number: float = struct.unpack(">d" if len(value) == 8 else ">f", value)[0]
    # JSON has no NaN or infinity.
    return number if math.isfinite(number) else str(number)


DECODERS: dict[int, Callable[[bytes], object]] = {
    0x01: bytes.decode,  # ascii
    0x02: integer,  # bigint
    0x03: bytes.hex,  # blob
    0x04: any,  # boolean
    0x05: integer,  # counter
    0x07: real,  # double
    0x08: real,  # float
    0x09: integer,  # int
    0x0B: integer,  # timestamp, in milliseconds
    0x0D: bytes.decode,  # text
    0x0E: integer,  # varint
    0x13: integer,  # smallint
    0x14: integer,  # tinyint
}


def sized(text: str, size: int) -> bytes:
    return len(text.encode()).to_bytes(size, "big") + text.encode()


class Reply(io.BytesIO):
    def number(self, size: int) -> int:
        return integer(self.read(size))

    def string(self) -> str:
        return self.read(int.from_bytes(self.read(2), "big")).decode(errors="replace")

    def value(self, decode: Callable[[bytes], object]) -> object:
        size = self.number(4)
        return None if size < 0 else decode(self.read(size))


def ask(connection: socket.socket, operation: int, body: bytes) -> tuple[int, Reply]:
    connection.sendall(HEADER.pack(VERSION, 0, 0, operation, len(body)) + body)
    with connection.makefile("rb") as stream:

        def exactly(size: int) -> bytes:
            if len(received := stream.read(size)) < size:
                raise ConnectionError("Cassandra closed the connection")
            return received

        _version, flags, _stream, outcome, size = HEADER.unpack(exactly(HEADER.size))
        reply = Reply(exactly(size))
    if flags & HAS_WARNINGS:
        _warnings = [reply.string() for _ in range(reply.number(2))]
    if outcome == ERROR:
        raise Failure(f"Cassandra answered with error {reply.number(4):#06x}: {reply.string()}")
    return outcome, reply


def start_up(connection: socket.socket, username: str, password: str) -> None:
    """Sends the credentials only if the node asks for them."""
    options = struct.pack(">h", 1) + sized("CQL_VERSION", 2) + sized("3.0.0", 2)
    outcome, _ = ask(connection, STARTUP, options)
    if outcome == AUTHENTICATE:
        ask(connection, AUTH_RESPONSE, sized(f"\0{username}\0{password}", 4))


def query(connection: socket.socket, statement: str) -> Rows:
    """Names no page size, so all rows come at once."""
    _, reply = ask(connection, QUERY, sized(statement, 4) + struct.pack(">hB", CONSISTENCY_ONE, 0))
    if reply.number(4) != ROWS:
        return []
    flags, columns = reply.number(4), reply.number(4)
    decoders = []
    for column in range(columns):
        if column == 0 or not flags & ONE_TABLE:
            _keyspace, _table = reply.string(), reply.string()
        name, kind = reply.string(), reply.number(2)
        if kind not in DECODERS:
            raise Failure(f"cannot decode the column {name}: select toJson({name}) instead")
        decoders.append(DECODERS[kind])
    return [[reply.value(decode) for decode in decoders] for _ in range(reply.number(4))]
