"""JSON requests and event streams, over HTTP on loopback."""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from typing import Any

from trials.checks import TrialError, require

# A request may wait for a whole turn of thousands of steps.
_LONGEST_REQUEST_S = 1800.0


class NoAnswerError(TrialError):
    """The connection failed, so the server may or may not have acted."""


@dataclass(frozen=True)
class Client:
    port: int
    authorization: str | None = None

    def request(
        self, method: str, path: str, body: object = None, within_s: float = _LONGEST_REQUEST_S
    ) -> tuple[int, Any]:
        """The status, whatever it is, and the body: decoded if it is JSON. Bytes are sent as they are."""
        encoded = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"content-type": "application/json"}
        if self.authorization:
            headers["authorization"] = self.authorization
        try:
            with contextlib.closing(HTTPConnection("127.0.0.1", self.port, timeout=within_s)) as connection:
                connection.connect()
                # A server may refuse a request before it has read all of it.
                with contextlib.suppress(ConnectionError):
                    connection.request(method, path, encoded, headers)
                response = connection.getresponse()
                content = response.read()
        except (OSError, HTTPException) as error:
            raise NoAnswerError(f"{method} {path} got no answer: {error!r}") from error
        is_json = content and response.headers.get_content_type() == "application/json"
        return response.status, json.loads(content) if is_json else content

    def get(self, path: str) -> Any:
        return self._succeed("GET", path, None)

    def post(self, path: str, body: object) -> Any:
        return self._succeed("POST", path, body)

    def _succeed(self, method: str, path: str, body: object) -> Any:
        status, content = self.request(method, path, body)
        if status >= 300:
            raise TrialError(f"{method} {path} answered {status}: {content!r:.300}")
        return content


@dataclass(frozen=True)
class Event:
    arrived: float
    data: Any


class Subscription:
    """Gathers a stream's events in `events`, from another thread, until either side closes it."""

    def __init__(self, client: Client, path: str) -> None:
        self.events: list[Event] = []
        connection = HTTPConnection("127.0.0.1", client.port)
        connection.request("GET", path)
        self._socket: socket.socket = connection.sock
        self._response = connection.getresponse()
        require(self._response.status == 200, f"GET {path} answered {self._response.status}")
        self._reader = threading.Thread(target=self._gather, daemon=True)
        self._reader.start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._response.close()
        self._socket.close()

    def _gather(self) -> None:
        with contextlib.suppress(OSError, HTTPException):
            while (line := self._response.readline()).endswith(b"\n"):
                if line.startswith(b"data:"):
                    self.events.append(Event(time.monotonic(), json.loads(line.removeprefix(b"data:"))))
