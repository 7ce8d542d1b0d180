"""A session on a server, through which most cases give their input. Its methods return the outcome as text."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from trials.checks import TrialError
from trials.limits.case import Case
from trials.play import Play
from trials.script import DONE, Call, Reply
from trials.server import Server
from trials.turns import work
from trials.world import World

# For one request, or one turn. It allows for a debug build on a loaded machine.
LONGEST_S = 30.0
# Ext4 allows 65,000.
_LINKS_TO_A_FILE = 50_000


class ServedSession:
    def __init__(self, server: Server) -> None:
        self.world, self.client, self.stage = server.world, server.client, server.world.model.stage
        self.folder = server.world.root / "folder"
        self.folder.mkdir()
        self.id = self._succeed("POST", f"/session?directory={self.folder}", {"title": "A limit"})["id"]

    def given(self, files: Mapping[str, str | bytes]) -> Self:
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def crowded(self, files: int, under: str = ".", content: str | bytes = "") -> Self:
        """Fills a folder with files named by number. Most are hard links, which take little time and no space."""
        (self.folder / under).mkdir(parents=True, exist_ok=True)
        for file in range(files):
            first = f"{under}/{file - file % _LINKS_TO_A_FILE}"
            if file % _LINKS_TO_A_FILE:
                os.link(f"{self.folder}/{first}", f"{self.folder}/{under}/{file}")
            else:
                self.given({first: content})
        return self

    def configured(self, **settings: object) -> Self:
        return self.given({"sprag.json": json.dumps(settings)})

    def request(self, method: str, path: str, body: object = None) -> str:
        status, answer = self._request(method, path, body)
        return f"{status} {answer}"

    def get(self, path: str) -> Any:
        return self._succeed("GET", path)

    def post(self, body: object) -> str:
        """A message, by the native API."""
        return self.request("POST", f"/sessions/{self.id}/messages", body)

    def note(self, parts: Iterable[object], **more: object) -> str:
        """A message by OpenCode's routes, which the model is not asked to answer."""
        return self.request("POST", f"/session/{self.id}/message", {"parts": [*parts], "noReply": True, **more})

    def turn(self, play: Play, **more: object) -> str:
        """How it ends."""
        body = {"parts": [words(play.prompt)], **more}
        status, answer = self._request("POST", f"/session/{self.id}/message", body)
        return f"{status} {answer['info'].get('error', 'answered') if status == 200 else answer}"

    def reply(self, reply: Reply, **more: object) -> str:
        """How a turn with this reply ends."""
        return self.turn(self.stage(reply, DONE), **more)

    def call(self, tool: str, **arguments: object) -> str:
        """What the model is told of a call."""
        play = self.stage(Reply(calls=[Call(tool, arguments)]), DONE)
        ending = self.turn(play)
        return play.results().get(play.call_id(0, 0), ending) if play.requests else ending

    def prompt(self) -> str:
        """What the model is sent in this folder, or else why it is not asked."""
        play = self.stage(DONE)
        ending = self.turn(play)
        return play.last_body.decode() or ending

    def _succeed(self, method: str, path: str, body: object = None) -> Any:
        status, answer = self._request(method, path, body)
        if status != 200:
            raise TrialError(f"{method} {path} answered {status}: {answer!s:.300}")
        return answer

    def _request(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        return self.client.request(method, path, body, within_s=LONGEST_S)


def on_server(name: str, expected: str, give: Callable[[ServedSession], str]) -> Case:
    """A case whose server must still do ordinary work afterwards."""

    def run(world: World) -> str:
        server = Server(world)
        outcome = give(ServedSession(server))
        work(server)
        return outcome

    return Case(name, expected, run)


def words(content: str) -> object:
    """A part of a message, or of an MCP server's result."""
    return {"type": "text", "text": content}
