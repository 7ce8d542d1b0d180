"""The ways in for an input. Each returns what came of it as text, for a case to match."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from trials.limits import peer
from trials.limits.website import website
from trials.play import Play
from trials.script import DONE, Call, Reply
from trials.server import Server

# For one request, or one turn. It allows for a debug build on a loaded machine.
LONGEST_S = 30.0


class Attempt:
    """One input, in a new folder and a new session."""

    def __init__(self, server: Server, folder: Path) -> None:
        self._server = server
        self.folder = folder
        folder.mkdir()
        self.project = server.client.post("/projects/open", {"path": str(folder)})["id"]
        self.session = server.client.post(f"/session?directory={folder}", {"title": "A limit"})["id"]

    def close(self) -> None:
        self._request("DELETE", f"/sessions/{self.session}")

    def given(self, files: Mapping[str, str | bytes]) -> Self:
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def linked(self, links: int) -> Self:
        """`link0` leads to a file by way of this many symlinks."""
        for number in range(links):
            (self.folder / f"link{number}").symlink_to(f"link{number + 1}")
        return self.given({f"link{links}": "END"})

    def request(self, method: str, path: str, body: object = None) -> str:
        status, answer = self._request(method, path, body)
        return f"{status} {answer}"

    def post(self, body: object) -> str:
        """A message, by the native API."""
        return self.request("POST", f"/sessions/{self.session}/messages", body)

    def note(self, parts: Iterable[object], **more: object) -> str:
        """A message by OpenCode's routes, which the model is not asked to answer."""
        return self.request("POST", f"/session/{self.session}/message", {"parts": [*parts], "noReply": True, **more})

    def queue(self, messages: int) -> str:
        """Behind a turn that does not end."""
        self.post({"text": self._server.world.model.stage(Reply(delay_s=10 * LONGEST_S)).prompt})
        return [self.post({"text": "Later"}) for _ in range(messages)][-1]

    def reply(self, reply: Reply, **more: object) -> str:
        """How a turn with this reply ends."""
        return self._turn(self._server.world.model.stage(reply, DONE), **more)

    def call(self, tool: str, **arguments: object) -> str:
        """What the model is told of a call."""
        play = self._server.world.model.stage(Reply(calls=[Call(tool, arguments)]), DONE)
        ending = self._turn(play)
        return play.results().get(play.call_id(0, 0), ending) if play.requests else ending

    def hear(self, answer: str) -> str:
        """What the model is told of a subagent's answer."""
        errand = self._server.world.model.stage(Reply(tokens=[answer]))
        return self.call("task", prompt=errand.prompt, subagent_type="general")

    def judge(self, command: str) -> str:
        """What it is told of a command, which is denied unless it can be read as nothing but `echo`."""
        rules = {"permission": {"bash": {"*": "deny", "echo *": "allow"}}}
        return self.given({"sprag.json": json.dumps(rules)}).call("bash", command=command)

    def delegate(self, depth: int) -> str:
        """What the model is told of its call for a subagent at this depth."""
        rules = {"agent": {"deep": {"mode": "subagent", "permission": {"task": "allow"}}}}
        plays = [self._server.world.model.stage(Reply(tokens=["END"]))]
        for _ in range(depth):
            task = Call("task", {"prompt": plays[-1].prompt, "subagent_type": "deep"})
            plays.append(self._server.world.model.stage(Reply(calls=[task]), DONE))
        self.given({"sprag.json": json.dumps(rules)})._turn(plays[-1])
        return str(next(play for play in plays[1:] if play.requests).results())

    def fetch(self, page: str, mime: str = "text/html", redirects: int = 0, url_bytes: int = 0) -> str:
        """What the model is told of a web page."""
        with website(page, mime) as address:
            self.given({"sprag.json": json.dumps({"permission": "allow"})})
            return self.call("webfetch", url=f"{address}/{redirects}?".ljust(url_bytes, "x"))

    def consult(self, *content: object, tools: int = 1, pages: int = 1) -> str:
        """What it is told of a call to an MCP server that answers with this."""
        listed = [{"name": f"t{tool}", "inputSchema": {"type": "object"}} for tool in range(tools)]
        answers = {"pages": pages, "tools/list": {"tools": listed}, "tools/call": {"content": content}}
        server = {"type": "local", "command": peer.command("mcp", answers, self.folder)}
        self.given({"sprag.json": json.dumps({"mcp": {"peer": server}})})
        return self.call("peer_t0") if tools == 1 else self.call("mcp_search", query="t0")

    def diagnose(self, *errors: str, content: str = "x") -> str:
        """What it is told of writing a file in which a language server finds these errors."""
        server = {"command": peer.command("language", errors, self.folder), "extensions": [".peer"]}
        self.given({"sprag.json": json.dumps({"lsp": {"peer": server}})})
        return self.call("write", filePath="f.peer", content=content)

    def undo(self, command: str) -> str:
        """The answer to undoing a command, and the files that are then left."""
        self.call("bash", command=command)
        first = self._server.client.get(f"/session/{self.session}/message")[0]["info"]["id"]
        answer = self.request("POST", f"/session/{self.session}/revert", {"messageID": first})
        return f"{answer:.200} left: {[path.name for path in self.folder.rglob('*') if path.is_file()]}"

    def prompt(self) -> str:
        """What the model is sent in this folder, or else why it is not asked."""
        play = self._server.world.model.stage(DONE)
        ending = self._turn(play)
        return play.last_body.decode() or ending

    def _turn(self, play: Play, **more: object) -> str:
        body = {"parts": [{"type": "text", "text": play.prompt}], **more}
        status, answer = self._request("POST", f"/session/{self.session}/message", body)
        return f"{status} {answer['info'].get('error', 'answered') if status == 200 else answer}"

    def _request(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        return self._server.client.request(method, path, body, within_s=LONGEST_S)
