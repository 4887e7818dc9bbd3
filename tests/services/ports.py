"""Loopback ports that stay ours while a service is down."""

import socket

from failure import Failure

LOOPBACK = "127.0.0.1"


class Ports:
    def __init__(self) -> None:
        self.held: list[socket.socket] = []

    def reserve(self, port: int = 0) -> int:
        """Linux gives nobody a port that is bound, yet lets a server that names it listen there."""
        holder = socket.socket()
        self.held.append(holder)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            holder.bind((LOOPBACK, port))
        except (OSError, OverflowError) as error:
            raise Failure(f"cannot use port {port}: {error}") from error
        return int(holder.getsockname()[1])

    def release(self) -> None:
        for holder in self.held:
            holder.close()


def is_free(port: int) -> bool:
    ports = Ports()
    try:
        return ports.reserve(port) == port
    except Failure:
        return False
    finally:
        ports.release()
