"""A model server on loopback that answers from scripts.

Its time counts against the program in every figure, so it reads and writes HTTP directly.
"""

import contextlib
import itertools
import json
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from trials.play import Play, last_cue
from trials.script import Reply
from trials.wire import Api, ChatCompletions, PromptSize, Responses

BYTES_PER_TOKEN = 4
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


@dataclass(frozen=True)
class Refusal:
    status: HTTPStatus
    retry_after_s: int | None = None


class Model(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, host: str) -> None:
        super().__init__((host, 0), _Connection)
        self.url = f"http://{host}:{self.server_address[1]}/v1"
        self.refuse: Callable[[], Refusal | None] = lambda: None
        """Asked before each request, whatever its script. A request that it refuses is not noted."""
        self._plays: dict[int, Play] = {}
        self._phrases: dict[bytes, Play] = {}
        self._numbers = itertools.count()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def stage(self, *script: Reply, record: bool = False) -> Play:
        """Makes a script ready. Sending the play's `prompt` to the program starts it."""
        play = Play(next(self._numbers), script, record)
        self._plays[play.number] = play
        return play

    def stage_for(self, phrase: str, *script: Reply) -> None:
        """For a message that the program writes itself, and that holds the phrase but no cue."""
        self._phrases[phrase.encode()] = self.stage(*script)

    def position(self, body: bytes) -> tuple[Play, int]:
        for phrase, started in self._phrases.items():
            if body.rfind(phrase) > body.rfind(b"cue_"):
                return started, 0
        cue = last_cue(body)
        # A request for a title quotes the prompt too, but offers no tools.
        if cue and b'"tools":' in body:
            play = self._plays.get(cue[0])
            if play and cue[1] < len(play.script):
                return play, cue[1]
        return Play(-1, [Reply(tokens=["Unscripted"])], record=False), 0

    def size_of(self, body: bytes) -> PromptSize:
        """What the reply to this request reports as its usage."""
        return PromptSize(len(body) // BYTES_PER_TOKEN)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    server: Model

    def handle(self) -> None:
        # Trials kill the program in mid-reply on purpose.
        with contextlib.suppress(ConnectionError):
            while (request_line := self.rfile.readline()) and (body := self._next_body()):
                api = Responses() if b"/responses " in request_line else ChatCompletions()
                self._answer(api, body, time.monotonic())

    def _next_body(self) -> bytes | None:
        size = 0
        while line := self.rfile.readline().strip():
            name, _, value = line.partition(b":")
            if name.lower() == b"content-length":
                size = int(value)
        body = self.rfile.read(size)
        return body if len(body) == size else None

    def _answer(self, api: Api, body: bytes, arrived: float) -> None:
        if refusal := self.server.refuse():
            self.wfile.write(_refusal(refusal))
            return
        play, step = self.server.position(body)
        request, reply = play.note(step, arrived, body), play.script[step]
        if reply.on_request:
            reply.on_request()
        if reply.delay_s:
            time.sleep(reply.delay_s)
        if reply.refusals and (attempt := play.attempts(step)) <= len(reply.refusals):
            self.wfile.write(_refusal(Refusal(HTTPStatus(reply.refusals[attempt - 1]))))
            return

        self.wfile.write(_STREAM_HEAD + api.opening())
        for token in reply.tokens:
            if reply.pace_s:
                time.sleep(reply.pace_s)
            chunk = api.token(token)
            request.tokens_sent.append(time.monotonic())
            self.wfile.write(chunk)
        if reply.stall:
            reply.stall.wait()
        self.wfile.write(api.ending(play, step, self.server.size_of(body)))


def _refusal(refusal: Refusal) -> bytes:
    status = refusal.status
    body = json.dumps({"error": {"message": status.phrase}})
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    if refusal.retry_after_s is not None:
        head += f"\r\nretry-after: {refusal.retry_after_s}"
    return f"{head}\r\n\r\n{body}".encode()
