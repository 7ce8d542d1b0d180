"""An HTTP server on loopback that sends the same bytes, whatever it is asked."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from trials.world import World


class Endpoint(ThreadingHTTPServer):
    """It never closes a connection, so a response without a length stays unfinished."""

    def __init__(self, world: World) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.response = b""
        self.answering = threading.Event()
        """Responses wait for this."""
        self.requests: list[bytes] = []
        self.hang_ups = 0
        world.serve(self)

    def answer(self, status: int, body: str, *headers: str, finished: bool = True) -> None:
        length = [f"content-length: {len(body)}"] if finished else []
        head = "\r\n".join([f"HTTP/1.1 {status} Scripted", "connection: close", *length, *headers])
        self.response = f"{head}\r\n\r\n{body}".encode()
        self.answering.set()


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint

    def do_POST(self) -> None:
        self.server.requests.append(self.rfile.read(int(self.headers.get("content-length", 0))))
        self.server.answering.wait()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(self.server.response)
            self.rfile.read()
        self.server.hang_ups += 1

    def do_GET(self) -> None:
        self.do_POST()
