"""Each long wait that is tried from outside. A function begins one, and returns a look at whether it has ended.

A command's time is not among them: its supervisor starts with an empty environment, so it keeps the true clock.
"""

import contextlib
import fcntl
import json
import socket
from pathlib import Path

from trials import family
from trials.checks import wait_for
from trials.gated import Gated
from trials.limits import peer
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
        client = self._held.enter_context(socket.create_connection(("127.0.0.1", self._server.client.port)))
        head = "host: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: 9\r\nexpect: 100-continue"
        client.sendall(f"POST /sessions HTTP/1.1\r\n{head}\r\n\r\n".encode())
        client.recv(4096)
        client.setblocking(False)

        def answer() -> str | None:
            with contextlib.suppress(BlockingIOError):
                return client.recv(4096).decode()
            return None

        return answer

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

    def gate_admission(self) -> Look:
        gated = Gated(self._world, {})
        lock = Path(self._world.git("remote", "get-url", "sprag").strip()).with_name("lock")
        self._lock(lock)
        push = gated.start_push()
        wait_for("the hook to open the lock", lambda: any(_has_open(pid, lock) for pid in family.living()))
        return lambda: None if push.poll() is None else self._world.log.read_text()

    def gate_agent(self) -> Look:
        review = self._world.model.stage(Reply(tokens=["x"] * 100_000, pace_s=0.02))
        gated = Gated(self._world, {"review": {"instructions": review.prompt}})
        gated.push()
        wait_for("the review to begin", lambda: review.requests)

        def stopped() -> str | None:
            status = gated.sprag("status", "--json")
            return None if json.loads(status)["state"] == "running" else status

        return stopped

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


def _result(play: Play) -> Look:
    return lambda: play.results()[play.call_id(0, 0)] if play.attempts(1) else None


def _has_open(pid: int, path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return path in map(Path.readlink, Path(f"/proc/{pid}/fd").iterdir())
    return False


# fmt: off
WAITS: list[Wait[Waiter]] = [
    Wait("A permission request", 24 * HOUR, "nobody answered", Waiter.permission),
    Wait("A question", 24 * HOUR, "obody answered", Waiter.question),
    Wait("A model that sends no bytes", 5 * MINUTE, "asked again",
         lambda it: it.model(Reply(delay_s=HOUR))),
    Wait("A model that adds nothing", 11 * MINUTE, "asked again",
         lambda it: it.model(Reply(tokens=[""] * 100_000, pace_s=0.02))),
    Wait("A request's body", MINUTE, "408", Waiter.body),
    Wait("A workspace's lock", MINUTE, "lock", Waiter.workspace_lock),
    Wait("`webfetch`", 30, "30 s", Waiter.fetch),
    Wait("`webfetch` that asks for most", 2 * MINUTE, "120 s", lambda it: it.fetch(timeout=120)),
    Wait("MCP: the handshake", 30, "asked without", Waiter.mcp_handshake),
    Wait("MCP: a call without progress", 2 * MINUTE, "120", lambda it: it.mcp_call("silent")),
    Wait("MCP: a call with progress", HOUR, "hour|3600", lambda it: it.mcp_call("progress")),
    Wait("MCP: an idle server", 15 * MINUTE, "no process", Waiter.mcp_idle, late_s=MINUTE),
    Wait("Language server: the tool", 30, "not answered", Waiter.language_tool),
    Wait("Language server: idle", 10 * MINUTE, "no process", Waiter.language_idle),
    Wait("A formatter", 20, "after 20 seconds", Waiter.formatter),
    Wait("Gate: another push", 2 * MINUTE, "another push still holds", Waiter.gate_admission),
    Wait("Gate: an agent's task", 30 * MINUTE, "time", Waiter.gate_agent),
]
# fmt: on

PART = Part(Waiter, waits=WAITS)
