"""The server's waits. A function begins one, and returns a look at whether it has ended."""

import contextlib
import fcntl
import json
import socket
import sqlite3
from pathlib import Path

from trials import family
from trials.checks import wait_for
from trials.limits import peer
from trials.limits.case import MIB
from trials.limits.part import Part
from trials.limits.wait import HOUR, MINUTE, Look, Wait
from trials.native import Session
from trials.play import Play
from trials.script import DONE, Reply, shell, use
from trials.server import Server
from trials.world import World


class Waiter:
    """A server and a session, and the ways to keep them waiting."""

    def __init__(self, world: World) -> None:
        self._server, self._world, self._held = Server(world), world, world.held
        self._session = Session.open(self._server.client, world.repo)
        self._begun = self._world.repo / "begun"

    def permission(self) -> Look:
        play = self._send(shell("touch f"), DONE)
        self._session.request()
        return _result(play)

    def question(self) -> Look:
        # Only OpenCode's routes offer the tool.
        client, options = self._server.client, [{"label": "This"}, {"label": "That"}]
        play = self._world.model.stage(use("question", questions=[{"question": "Which?", "options": options}]), DONE)
        session = client.post("/session", {"title": "A wait"})["id"]
        client.post(f"/session/{session}/prompt_async", {"parts": [{"type": "text", "text": play.prompt}]})
        wait_for("the question", lambda: client.get("/question"))
        return _result(play)

    def model(self, reply: Reply) -> Look:
        play = self._send(reply)
        wait_for("a request", lambda: play.requests)
        return lambda: "asked again" if play.attempts(0) > 1 else None

    def body(self) -> Look:
        client = self._request("POST /sessions", "content-length: 9", "expect: 100-continue")
        client.recv(4096)
        return _hearing(client, "HTTP")

    def keepalive(self, path: str, sign: str) -> Look:
        return _hearing(self._request(f"GET {path.format(self._session.id)}"), sign)

    def unread(self) -> Look:
        """A subscriber that takes no bytes."""
        client = self._request(f"GET {self._session.path}/events")
        self._session.perform(self._world.model.stage(Reply(tokens=["x" * MIB] * 24)))
        # The client is not told, so ask the kernel for the server's end.
        ends = f"0100007F:{self._server.client.port:04X} 0100007F:{client.getsockname()[1]:04X}"
        return lambda: None if ends in Path("/proc/net/tcp").read_text() else "dropped"

    def shutdown(self) -> Look:
        self.body()
        self._server.process.terminate()
        return self._world.last_words(self._server.process)

    def database_lock(self) -> Look:
        database = self._held.enter_context(contextlib.closing(sqlite3.connect(self._world.data / "sprag/sprag.db")))
        database.execute("BEGIN IMMEDIATE")
        return _hearing(self._request("POST /session", body="{}"), "locked")

    def git(self, request: str) -> Look:
        self._world.install("git", f"test -e '{self._begun}' || {{ {self._silent_program()[-1]}; }}")
        self._server = Server(self._world)
        client = self._request(request)
        wait_for("git to start", self._begun.exists)
        return _hearing(client, "HTTP")

    def command(self, command: str, **more: object) -> Look:
        return self._call(use("bash", "", command=f"echo > begun; {command}", **more))

    def template(self) -> Look:
        play = self._world.model.stage(DONE)
        self._set(command={"slow": {"template": f"{play.prompt} !`echo > begun; sleep {HOUR}`"}})
        self._request(f"POST /session/{self._session.id}/command", body='{"command": "slow", "arguments": ""}')
        wait_for("the command to start", self._begun.exists)
        return lambda: play.last_body.decode() or None

    def spare_supervisor(self) -> Look:
        play = self._send(shell("true"), Reply(delay_s=HOUR))
        wait_for("the command's result", lambda: play.attempts(1))
        return self._alone

    def fetch(self, **more: object) -> Look:
        site = self._held.enter_context(socket.create_server(("127.0.0.1", 0)))
        play = self._send(use("webfetch", "", url=f"http://127.0.0.1:{site.getsockname()[1]}", **more), DONE)
        self._held.enter_context(site.accept()[0])
        return _result(play)

    def mcp_handshake(self) -> Look:
        self._set(mcp={"peer": {"type": "local", "command": self._silent_program()}})
        play = self._send(DONE)
        wait_for("the MCP server to start", self._begun.exists)
        return lambda: "asked without it" if play.requests else None

    def mcp_call(self, stall: str) -> Look:
        self._set_mcp(stall=stall)
        return self._call(use("peer_t"))

    def mcp_idle(self) -> Look:
        self._set_mcp()
        self._session.perform(self._world.model.stage(use("peer_t"), DONE))
        return self._alone

    def language_tool(self) -> Look:
        self._set(lsp={"peer": {"command": self._silent_program(), "extensions": [".md"]}})
        return self._call(use("lsp", operation="symbols", filePath="README.md"))

    def language_errors(self) -> Look:
        self._set(lsp={"peer": {"command": self._silent_program(), "extensions": [".md"]}})
        return self._call(use("write", filePath="f.md", content="x"))

    def language_idle(self) -> Look:
        self._set(lsp={"peer": {"command": self._peer("language", ["wrong"]), "extensions": [".md"]}})
        self._session.perform(self._world.model.stage(use("write", "wrong", filePath="f.md", content="x"), DONE))
        return self._alone

    def formatter(self) -> Look:
        self._set(formatter={"peer": {"command": self._silent_program(), "extensions": [".md"]}})
        return self._call(use("write", filePath="f.md", content="x"))

    def workspace_lock(self) -> Look:
        self._session.perform(self._world.model.stage(use("write", filePath="first", content="x"), DONE))
        self._lock(self._world.data / "sprag/manifests/apply.lock")
        play = self._send(use("write", filePath="second", content="x"), DONE)
        wait_for("the call to start", lambda: self._session.snapshot()["messages"][-1].get("calls"))
        return _result(play)

    def _request(self, line: str, *headers: str, body: str = "") -> socket.socket:
        client = self._held.enter_context(socket.create_connection(("127.0.0.1", self._server.client.port)))
        length = [f"content-length: {len(body)}"] if body else []
        head = [f"{line} HTTP/1.1", "host: 127.0.0.1", "content-type: application/json", *headers, *length]
        client.sendall("\r\n".join([*head, "", body]).encode())
        return client

    def _send(self, *script: Reply) -> Play:
        play = self._world.model.stage(*script)
        self._session.send(play)
        return play

    def _call(self, reply: Reply) -> Look:
        play = self._send(reply, DONE)
        wait_for("the call to begin", self._begun.exists)
        return _result(play)

    def _alone(self) -> str | None:
        return "no process is left" if family.living() == [self._server.pid] else None

    def _set(self, **settings: object) -> None:
        (self._world.repo / "sprag.json").write_text(json.dumps(settings))

    def _set_mcp(self, **more: object) -> None:
        tools = {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]}
        script = {"pages": 1, "tools/list": tools, "tools/call": {"content": []}, **more}
        self._set(mcp={"peer": {"type": "local", "command": self._peer("mcp", script)}})

    def _peer(self, kind: str, script: object) -> list[str]:
        return peer.command(kind, script, self._world.root)

    def _silent_program(self) -> list[str]:
        return ["sh", "-c", f"echo > '{self._begun}'; exec sleep {24 * HOUR}"]

    def _lock(self, path: Path) -> None:
        fcntl.flock(self._held.enter_context(path.open("a")), fcntl.LOCK_EX)


def _hearing(client: socket.socket, sign: str) -> Look:
    heard = bytearray()

    def look() -> str | None:
        with contextlib.suppress(BlockingIOError):
            heard.extend(client.recv(1 << 16, socket.MSG_DONTWAIT))
        return heard.decode() if sign.encode() in heard else None

    return look


def _result(play: Play) -> Look:
    return lambda: play.results()[play.call_id(0, 0)] if play.attempts(1) else None


# fmt: off
WAITS: list[Wait[Waiter]] = [
    Wait("A permission request", 24 * HOUR, "nobody answered", Waiter.permission),
    Wait("A question", 24 * HOUR, "obody answered", Waiter.question),
    Wait("A model that sends no bytes", 5 * MINUTE, "asked again",
         lambda it: it.model(Reply(delay_s=HOUR))),
    Wait("A model that adds nothing", 11 * MINUTE, "asked again",
         lambda it: it.model(Reply(tokens=[""] * 100_000, pace_s=0.02))),
    Wait("A request's body", MINUTE, "408", Waiter.body),
    Wait("A client that takes no bytes", 2 * MINUTE, "dropped", Waiter.unread, late_s=5, true_clock=True),
    Wait("Silence on a native stream", 15, "200", lambda it: it.keepalive("/sessions/{}/events", "\n:")),
    Wait("Silence on OpenCode's stream", 10, "200", lambda it: it.keepalive("/event", "server.heartbeat")),
    Wait("Open requests at shutdown", 2, "exit 0", Waiter.shutdown),
    Wait("Git, for `/vcs`", 20, "200", lambda it: it.git("GET /vcs/status")),
    Wait("The database's lock", 15, "locked", Waiter.database_lock),
    # A supervisor starts with an empty environment, so it keeps the true clock.
    Wait("A command", 2 * MINUTE, "120", lambda it: it.command(f"sleep {HOUR}"), true_clock=True),
    Wait("A command in a template", 2 * MINUTE, "120", Waiter.template, true_clock=True),
    Wait("From SIGTERM to SIGKILL, after 1 s", 2, "imed out",
         lambda it: it.command(f"trap '' TERM; sleep {HOUR}", timeout=1000)),
    Wait("A supervisor, for the next command", MINUTE, "no process", Waiter.spare_supervisor, true_clock=True),
    Wait("A workspace's lock", MINUTE, "lock", Waiter.workspace_lock),
    Wait("`webfetch`", 30, "30 s", Waiter.fetch),
    Wait("`webfetch` that asks for most", 2 * MINUTE, "120 s", lambda it: it.fetch(timeout=120)),
    Wait("MCP: the handshake", 30, "asked without", Waiter.mcp_handshake),
    Wait("MCP: a call without progress", 2 * MINUTE, "120", lambda it: it.mcp_call("silent")),
    Wait("MCP: a call with progress", HOUR, "hour|3600", lambda it: it.mcp_call("progress")),
    Wait("MCP: an idle server", 15 * MINUTE, "no process", Waiter.mcp_idle, late_s=MINUTE),
    Wait("Language server: errors", 5, "created f.md", Waiter.language_errors),
    Wait("Language server: the tool", 30, "not answered", Waiter.language_tool),
    Wait("Language server: idle", 10 * MINUTE, "no process", Waiter.language_idle),
    Wait("A formatter", 20, "after 20 seconds", Waiter.formatter),
]
# fmt: on

PART = Part(Waiter, waits=WAITS)
