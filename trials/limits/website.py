"""An HTTP server on loopback, which plays a web site, a provider or another agent's server."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from trials.world import World


@dataclass(frozen=True)
class Response:
    body: Iterable[bytes] = ()
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def website(world: World, answer: Callable[[str], Response]) -> str:
    """Returns its address. `answer` is given each request's method and path, as in `GET /a`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.rfile.read(int(self.headers.get("content-length", 0)))
            response = answer(f"{self.command} {self.path.partition('?')[0]}")
            # Sprag hangs up on what is too long.
            with contextlib.suppress(ConnectionError):
                self.send_response(response.status)
                for name, value in response.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.writelines(response.body)

        def do_POST(self) -> None:
            self.do_GET()

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    world.serve(server)
    return f"http://127.0.0.1:{server.server_port}"
