"""Sessions and turns by the native API."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from trials.checks import PATIENCE_S, require, wait_for
from trials.client import Client
from trials.play import Play

ALLOW_ALL = {"tool": "*", "action": "allow"}
ASK_FOR_TOUCH = {"tool": "bash", "pattern": "touch *", "action": "ask"}
_POLL_S = 0.03


@dataclass(frozen=True)
class Session:
    client: Client
    id: str

    @classmethod
    def open(cls, client: Client, folder: Path) -> Self:
        """A session that may do anything unasked, except for `touch`."""
        project = client.post("/projects/open", {"path": str(folder)})["id"]
        body = {"project_id": project, "mode": "build", "rules": [ALLOW_ALL, ASK_FOR_TOUCH]}
        return cls(client, client.post("/sessions", body)["id"])

    @property
    def path(self) -> str:
        return f"/sessions/{self.id}"

    def snapshot(self) -> Any:
        return self.client.get(self.path)

    def post(self, action: str) -> Any:
        return self.client.post(f"{self.path}/{action}", {})

    def delete(self) -> None:
        status, answer = self.client.request("DELETE", self.path)
        require(status == 204, f"a deletion answered {status}: {answer!r:.300}")

    def send(self, play: Play, **more: object) -> str:
        """Returns the id of the message, which has been acknowledged."""
        return str(self.client.post(f"{self.path}/messages", {"text": play.prompt, **more})["id"])

    def message(self, message: str) -> Any:
        found = [each for each in self.snapshot()["messages"] if each["id"] == message]
        require(found, f"the acknowledged message {message} is lost")
        return found[0]

    def expect(self, message: str, state: str, within_s: float = PATIENCE_S) -> Any:
        """Waits for the message's turn to stop, and returns the message, which must then be in that state."""

        def stopped() -> Any:
            found = self.message(message)
            return found["state"] not in ("queued", "running") and found

        found = wait_for(f"a turn to be {state}", stopped, within_s=within_s, every_s=_POLL_S)
        require(found["state"] == state, f"a turn should be {state}, but is {found['state']}: {found['failure']}")
        return found

    def perform(self, play: Play) -> None:
        """One verified turn."""
        self.expect(self.send(play), "answered")
        play.verify()

    def request(self) -> Any:
        """Waits for a permission request."""
        return wait_for("a permission request", lambda: self.snapshot()["pending_permissions"], every_s=_POLL_S)[0]

    def respond(self, request: Any, decision: str) -> tuple[int, Any]:
        return self.client.request("POST", f"/permissions/{request['id']}/respond", {"decision": decision})
