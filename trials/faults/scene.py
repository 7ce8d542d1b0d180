"""What every fault starts from, and the checks that they share."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from trials.checks import require, wait_for
from trials.native import Session
from trials.play import Play
from trials.script import DONE, Reply, read, shell
from trials.server import Server
from trials.world import World


class Scene:
    """A server, a session in the repository, and a bystander: a session with a history, in a folder of its own."""

    def __init__(self, world: World, through: Sequence[str] = ()) -> None:
        self.world = world
        self.server = Server(world, through)
        self.session = Session.open(self.server.client, world.repo)
        self._elsewhere = world.root / "elsewhere"
        self._elsewhere.mkdir()
        (self._elsewhere / "note").write_text("Untouched\n")
        self.bystander = Session.open(self.server.client, self._elsewhere)
        self.others_work()

    def stage(self, *steps: Reply) -> Play:
        return self.world.model.stage(*steps, DONE)

    def start_again(self) -> None:
        """After the server has stopped."""
        self.server = Server(self.world)
        self.session, self.bystander = (Session(self.server.client, old.id) for old in (self.session, self.bystander))

    def others_work(self) -> None:
        self.bystander.perform(self.stage(read(self._elsewhere / "note", shows="Untouched")))

    def others_are_served(self) -> None:
        """All that can be asked for while the log cannot be written."""
        require(self.bystander.snapshot()["messages"][-1]["text"] == "Done.", "a bystander lost its history")

    def is_refused(self, words: str) -> None:
        """A new message must be turned away with these words, and leave no trace."""
        before = self.bystander.snapshot()
        answer = self.server.client.request("POST", f"{self.bystander.path}/messages", {"text": "Hello"})
        require_error(answer, 503, words)
        require(self.bystander.snapshot() == before, "a refused message was stored")

    def wait_for_log(self, words: str) -> None:
        wait_for(f"the server to log {words!r}", lambda: words in self.world.log.read_text(errors="replace"))

    def results(self) -> list[Any]:
        return [call["result"] for each in self.session.snapshot()["messages"] for call in each.get("calls", [])]

    def ran_once(self, *words: str) -> None:
        found = (self.world.text("notes") or "").split()
        require(found == list(words), f"commands should have noted {list(words)}, but noted {found}")


def note(word: str) -> Reply:
    """A command whose runs `Scene.ran_once` counts."""
    return shell(f"echo {word} >> notes")


def after(fault: Callable[[], object], reply: Reply) -> Reply:
    """Causes the fault when the reply is first asked for."""
    first = threading.Lock()
    return replace(reply, on_request=lambda: first.acquire(blocking=False) and fault())


def require_error(answer: tuple[int, Any], status: int, words: str) -> None:
    holds = answer[0] == status and words in answer[1]["message"]
    require(holds, f"expected {status} and {words!r}, but got {answer!r:.400}")
