"""The limits on what a provider sends, and the waits for it. The values are those of docs/limits.md."""

import json
import socket

from trials.checks import wait_for
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.endpoint import Endpoint
from trials.limits.invocation import Invocation
from trials.limits.part import Part
from trials.limits.wait import MINUTE, Look, Wait
from trials.native import Session
from trials.server import Server
from trials.world import World

_STREAM = "content-type: text/event-stream"


def _reply(delta: object = None, **more: object) -> str:
    """A stream without its closing event."""
    choice = {"index": 0, "delta": delta or {"content": "Hello"}, "finish_reason": "stop"}
    return f"data: {json.dumps({'choices': [choice], **more}, separators=(',', ':'))}\n\n"


def _error(words: str) -> str:
    return json.dumps({"error": {"message": words}})


class Provider:
    def __init__(self, world: World) -> None:
        self._world, self._endpoint = world, Endpoint(world)
        self._options = world.settings["provider"]["trial"]["options"]
        self._options["baseURL"] = self._endpoint.url
        world.variables["SPRAG_MODELS_URL"] = self._endpoint.url

    def respond(self, status: int, body: str, *headers: str) -> str:
        """How a turn ends, and the last request of it."""
        self._endpoint.answer(status, body, *headers)
        ending = wait_for("the turn to end", self._turn())
        return f"{ending} after {len(self._endpoint.requests)} requests"

    def stream(self, events: str, *headers: str) -> str:
        return self.respond(200, f"{events}data: [DONE]\n\n", _STREAM, *headers)

    def blocks(self, count: int) -> str:
        """Chat Completions has no blocks, so this speaks as Anthropic does."""
        self._world.settings["provider"]["trial"]["npm"] = "@ai-sdk/anthropic"
        block = {"type": "content_block_start", "content_block": {"type": "text", "text": "x"}}
        end = [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}]
        events = [*({**block, "index": index} for index in range(count)), *end]
        return self.respond(200, "".join(f"data: {json.dumps(event)}\n\n" for event in events), _STREAM)

    def call(self, call_id: str = "c", name: str = "none") -> str:
        """The call, as the next request tells of it."""
        call = {"index": 0, "id": call_id, "function": {"name": name, "arguments": "{}"}}
        self.stream(_reply({"tool_calls": [call]}))
        return str(json.loads(self._endpoint.requests[1])["messages"][2]["tool_calls"])

    def delay(self, seconds: int) -> str:
        """Whether a turn accepts to wait so long."""
        self._endpoint.answer(429, _error("Later"), f"retry-after: {seconds}")
        session = self._send()
        return wait_for("a verdict", lambda: _ending(session) or _retrying(session))

    def script(self, size: int) -> str:
        del self._world.settings["enabled_providers"]
        (self._world.repo / "script.json").write_text('[{"text": "END"}]'.ljust(size))
        return Invocation(self._world, "run", "--model=scripted/script.json", "Hello").finish()

    def download(self, size: int) -> str:
        self._endpoint.answer(200, '{"openai": {"models": {"END": {}}}}'.ljust(size))
        return Invocation(self._world, "models", "--refresh").finish()

    def connecting(self) -> Look:
        """The kernel drops connections to a listener whose queue is full."""
        listener = self._world.held.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        self._world.held.enter_context(socket.create_connection(listener.getsockname()))
        self._options["baseURL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        session = self._send()
        return lambda: _retrying(session)

    def unfinished(self, status: int, body: str, *headers: str) -> Look:
        self._endpoint.answer(status, body, *headers, finished=False)
        return self._turn()

    def left_open(self) -> Look:
        self.unfinished(200, f"{_reply()}data: [DONE]\n\n", _STREAM)
        return self._hung_up

    def retries(self) -> Look:
        self._endpoint.answer(503, _error("Down"))
        ended = self._turn()
        return lambda: (ending := ended()) and f"{ending} after {len(self._endpoint.requests)} requests"

    def title(self) -> Look:
        self._endpoint.answering.set()
        client = Server(self._world).client
        session = client.post("/session", {})["id"]
        client.post(f"/session/{session}/prompt_async", {"parts": [{"type": "text", "text": "Hello"}]})
        wait_for("both requests", lambda: len(self._endpoint.requests) == 2)
        return self._hung_up

    def listing(self) -> Look:
        self._endpoint.answering.set()
        refresh = Invocation(self._world, "models", "--refresh")
        wait_for("the request", lambda: self._endpoint.requests)
        return refresh.ending

    def _send(self) -> Session:
        session = Session.open(Server(self._world).client, self._world.repo)
        session.client.post(f"{session.path}/messages", {"text": "Hello"})
        return session

    def _turn(self) -> Look:
        session = self._send()
        return lambda: _ending(session)

    def _hung_up(self) -> str | None:
        return "hung up" if self._endpoint.hang_ups else None


def _retrying(session: Session) -> str | None:
    status = session.client.get("/session/status").get(session.id, {})
    return f"waits {status}" if status.get("type") == "retry" else None


def _ending(session: Session) -> str | None:
    message = session.snapshot()["messages"][0]
    return None if message["state"] in ("queued", "running") else f"{message['state']} {message['failure']}"


ANSWERED = r"\Aanswered"

# fmt: off
CASES: list[Case[Provider]] = [
    Case("An error's body", 64 * KIB, 256 * MIB, WHOLE, CUT + "failed",
         lambda it, n: it.respond(400, "END".rjust(n))),
    Case("The server's words in an error", 600, 60 * KIB, WHOLE, CUT + ".*xxx",
         lambda it, n: it.respond(400, _error(text(n - len("answered 400: "))))),
    Case("A request id", 200, 60 * KIB, WHOLE, CUT + ".*xxx",
         lambda it, n: it.respond(400, _error("No"), f"x-request-id: {text(n)}")),
    Case("A call id", 40, 8 * MIB, WHOLE, CUT + ".*none",
         lambda it, n: it.call(call_id=text(n))),
    Case("A tool name in the history", 64, 8 * MIB, WHOLE, CUT + ".*xxx",
         lambda it, n: it.call(name=text(n))),
    Case("Values in an event", 500_000, 7_000_000, ANSWERED, "values",
         lambda it, n: it.stream(_reply(more=[0] * n)), margin=20),
    Case("Blocks in a reply", 10_000, 1_000_000, ANSWERED, "10000",
         lambda it, n: it.blocks(n)),
    Case("A wait that the provider asks for", 120, 2**64, "waits", r"\Afailed", Provider.delay),
    Case("The scripted model's file", 16 * MIB, 256 * MIB, "END.*status 0", "16 MiB.*status 1", Provider.script),
    Case("The list of models", 64 * MIB, 256 * MIB, "status 0", "64 MiB.*status 1", Provider.download),
]

WAITS: list[Wait[Provider]] = [
    Wait("Connecting to a provider", 15, "no connection within 15", Provider.connecting),
    Wait("Usage after the finish reason", 2, ANSWERED, lambda it: it.unfinished(200, _reply(), _STREAM)),
    Wait("A response that is left open", 1, "hung up", Provider.left_open),
    Wait("An error's body", 5, r"\Afailed.*400", lambda it: it.unfinished(400, "{")),
    Wait("Three retries, at their shortest", 21 * 0.75, r"\Afailed.*after 4 requests", Provider.retries, late_s=21 / 2),
    Wait("A title", 2 * MINUTE, "hung up", Provider.title),
    Wait("The list of models", MINUTE, "time", Provider.listing),
]
# fmt: on

PART = Part(Provider, CASES, WAITS)
