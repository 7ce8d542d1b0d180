"""Many subscribers to one event stream. They parse nothing, so that they cost less than the server does."""

import selectors
import socket

from trials.checks import PATIENCE_S, require
from trials.client import Client


class Audience:
    def __init__(self, client: Client, path: str, *, reading: int, stuck: int) -> None:
        self._reading = [_subscribe(client, path) for _ in range(reading)]
        self._stuck = [_subscribe(client, path) for _ in range(stuck)]

    def close(self) -> None:
        for connection in self._reading + self._stuck:
            connection.close()

    def read_until(self, mark: bytes) -> int:
        """Waits until every reader has seen `mark`, and returns the fewest bytes that one of them got."""
        received = dict.fromkeys(self._reading, 0)
        tails = dict.fromkeys(self._reading, b"")
        with selectors.DefaultSelector() as waiting:
            for connection in self._reading:
                waiting.register(connection, selectors.EVENT_READ, connection)
            while waiting.get_map():
                ready = waiting.select(PATIENCE_S)
                require(ready, f"{len(waiting.get_map())} subscribers never got {mark!r}")
                for connection in (key.data for key, _ in ready):
                    fresh = connection.recv(1 << 18)
                    require(fresh, "the server dropped a subscriber that was reading")
                    received[connection] += len(fresh)
                    recent = tails[connection] + fresh
                    tails[connection] = recent[-len(mark) :]
                    if mark in recent:
                        waiting.unregister(connection)
        return min(received.values())


def _subscribe(client: Client, path: str) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", client.port), PATIENCE_S)
    connection.sendall(f"GET {path} HTTP/1.1\r\nhost: 127.0.0.1:{client.port}\r\n\r\n".encode())
    status = connection.recv(len(b"HTTP/1.1 200"))
    require(status.endswith(b"200"), f"GET {path} answered {status!r}")
    return connection
