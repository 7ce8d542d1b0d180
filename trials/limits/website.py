"""A web site on loopback."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Page:
    content: str
    mime: str
    status: int = 200


@contextlib.contextmanager
def website(answer: Callable[[str], Page]) -> Iterator[str]:
    """Gives its address. `answer` is given each request's body. `/N` leads to it by way of N redirects."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            redirects = int(self.path[1:].partition("?")[0])
            if redirects:
                self.send_response(302)
                self.send_header("Location", f"/{redirects - 1}")
                self.end_headers()
            else:
                self._send(answer(""))

        def do_POST(self) -> None:
            self._send(answer(self.rfile.read(int(self.headers["Content-Length"])).decode()))

        def _send(self, page: Page) -> None:
            self.send_response(page.status)
            self.send_header("Content-Type", page.mime)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(page.content.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
