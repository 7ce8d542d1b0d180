"""A web site of one page, on loopback."""

import contextlib
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def website(page: str, mime: str) -> Iterator[str]:
    """Gives its address. `/N` leads to the page by way of N redirects."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            redirects = int(self.path[1:].partition("?")[0])
            self.send_response(302 if redirects else 200)
            self.send_header("Location", f"/{redirects - 1}")
            self.send_header("Content-Type", mime)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(page.encode())

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
