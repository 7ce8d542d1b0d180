"""A server on loopback with those of OpenCode's routes that the driver uses. A trial replaces some, to misbehave."""

import contextlib
import itertools
import json
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from trials.limits.case import MIB

SESSION = "ses_task"
HEALTH, STREAM, CREATE, STATUS = "GET /global/health", "GET /global/event", "POST /session", "GET /session/status"
PROMPT, HISTORY = f"POST /session/{SESSION}/message", f"GET /session/{SESSION}/message"
ABORT, DELETE = f"POST /session/{SESSION}/abort", f"DELETE /session/{SESSION}"

BULK = "<bulk>"
"""Marks the string that `swollen` fills."""
ANSWER = {
    "info": {"id": "msg_answer", "role": "assistant", "finish": "stop", "time": {"completed": 1}},
    "parts": [{"id": "prt_words", "type": "text", "text": "Done."}],
}


@dataclass(frozen=True)
class Response:
    body: Iterable[bytes] = ()
    status: int = 200


Route = Callable[[], Response | None]
"""`None` closes the connection without a word."""


def whole(value: object) -> Response:
    return Response([json.dumps(value).encode()])


def swollen(value: object, size: int) -> Iterator[bytes]:
    """JSON of exactly this size, a piece at a time."""
    head, tail = json.dumps(value).encode().split(BULK.encode())
    pieces, rest = divmod(size - len(head) - len(tail), MIB)
    return itertools.chain([head], itertools.repeat(b"x" * MIB, pieces), [b"x" * rest, tail])


def event(kind: str, **properties: object) -> object:
    return {"payload": {"type": kind, "properties": {"sessionID": SESSION, **properties}}}


class StandIn(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked: defaultdict[str, list[float]] = defaultdict(list)
        """When each route was, by `time.monotonic`."""
        self.routes: dict[str, Route] = {
            HEALTH: lambda: whole({"healthy": True}),
            STREAM: lambda: Response(self.stream()),
            CREATE: lambda: whole({"id": SESSION}),
            STATUS: lambda: whole({}),
            PROMPT: self.answer,
            HISTORY: lambda: whole([ANSWER]),
            ABORT: lambda: whole(True),
            DELETE: lambda: whole(True),
        }
        self._events: queue.SimpleQueue[Iterable[bytes] | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def tell(self, data: Iterable[bytes]) -> None:
        """Sends an event on the stream."""
        self._events.put(data)

    def stream(self, *, greets: bool = True) -> Iterator[bytes]:
        if greets:
            yield b'data: {"payload": {"type": "server.connected"}}\n\n'
        while (data := self._events.get()) is not None:
            yield from itertools.chain([b"data: "], data, [b"\n\n"])

    def cut_stream(self) -> None:
        self._events.put(None)

    def answer(self) -> Response:
        """Ends the turn well, on the stream too."""
        for status in ("busy", "idle"):
            self.tell(whole(event("session.status", status={"type": status})).body)
        return whole(ANSWER)

    def stall(self) -> None:
        self._closed.wait()

    def server_close(self) -> None:
        self.shutdown()
        self._closed.set()
        for _ in self.asked[STREAM]:
            self.cut_stream()
        super().server_close()


class _Exchange(BaseHTTPRequestHandler):
    server: StandIn

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        name = f"{self.command} {self.path.partition('?')[0]}"
        self.server.asked[name].append(time.monotonic())
        if response := self.server.routes.get(name, lambda: Response(status=404))():
            # The driver hangs up on what is too long.
            with contextlib.suppress(ConnectionError):
                self.send_response(response.status)
                self.end_headers()
                self.wfile.writelines(response.body)

    def do_POST(self) -> None:
        self.do_GET()

    def do_DELETE(self) -> None:
        self.do_GET()

    def log_message(self, *_: object) -> None:
        pass
