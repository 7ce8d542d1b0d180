"""A model server on loopback for the first run: it lists models, and may refuse or say nothing."""

import contextlib
import json
from collections.abc import Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from trials.world import World

_TOKEN = json.dumps({"choices": [{"index": 0, "delta": {"content": "OK"}, "finish_reason": "stop"}]})


def listing(names: Sequence[str]) -> str:
    return json.dumps({"data": [{"id": name} for name in names]})


class ModelServer(ThreadingHTTPServer):
    """With `None` for its list or its reply, it sends the headers and then nothing."""

    def __init__(self, world: World) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models: str | None = listing(["only"])
        self.reply: str | None = f"data: {_TOKEN}\n\ndata: [DONE]\n\n"
        self.refusals = 0
        """How many requests for a reply fail in a way that a turn would retry."""
        self.asked = 0
        """How many have come."""
        world.serve(self)


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer

    def do_GET(self) -> None:
        self._answer(HTTPStatus.OK, "application/json", self.server.models)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.server.asked += 1
        if self.server.asked <= self.server.refusals:
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, "application/json", '{"error": {"message": "Busy"}}')
        else:
            self._answer(HTTPStatus.OK, "text/event-stream", self.server.reply)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""

    def _answer(self, status: HTTPStatus, kind: str, body: str | None) -> None:
        # The program hangs up on a list that is too long.
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-type", kind)
            self.end_headers()
            if body is None:
                self.rfile.read()
            else:
                self.wfile.write(body.encode())
