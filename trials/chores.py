"""The kinds of work that a server meets, each done once in a given session and checked.

Chores may run side by side, in different sessions. Their files take turns among a few contents, because the copies kept
for undo are collected only daily.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trials import turns
from trials.checks import require, wait_for
from trials.native import Session
from trials.play import Play
from trials.script import DONE, Call, Reply, read, shell, use, write
from trials.server import Server


@dataclass(frozen=True)
class Desk:
    """A session, and what it needs to work in its folder."""

    server: Server
    session: Session
    folder: Path

    def stage(self, *steps: Reply) -> Play:
        return self.server.world.model.stage(*steps, DONE)


def look_around(desk: Desk) -> None:
    searches = [Call("grep", {"pattern": "A project"}, "README.md"), Call("glob", {"pattern": "*.md"}, "README.md")]
    desk.session.perform(desk.stage(read(desk.folder / "README.md", shows="A project"), Reply(calls=searches)))


def edit_and_undo(desk: Desk) -> None:
    file = desk.folder / "edited"
    edit = use("edit", filePath=str(file), oldString="old", newString="new")
    desk.session.perform(desk.stage(write(file, "old\n"), edit))
    for action, is_there in [("undo", False), ("redo", True), ("undo", False)]:
        desk.session.post(action)
        require(file.exists() == is_there, f"{action} did not work")


def run_commands(desk: Desk) -> None:
    desk.session.perform(desk.stage(shell("echo once >> count"), shell("seq 20000", shows="20000")))
    require((desk.folder / "count").read_text() == "once\n", "a command should have run once")
    (desk.folder / "count").unlink()
    artifact = desk.session.snapshot()["messages"][-2]["calls"][0]["result"]["output_artifact"]
    require(len(desk.session.client.get(f"/artifacts/{artifact}").split()) == 20000, "an artifact is not whole")


def leave_children(desk: Desk) -> None:
    desk.session.perform(desk.stage(shell("sleep 3600 & setsid sleep 3600 &")))
    desk.session.post("cancel")


def cancel_a_command(desk: Desk) -> None:
    message = desk.session.send(desk.stage(shell("echo > begun; sleep 3600")))
    wait_for("a command to begin", (desk.folder / "begun").exists)
    desk.session.post("cancel")
    desk.session.expect(message, "cancelled")
    (desk.folder / "begun").unlink()


def cancel_a_reply(desk: Desk) -> None:
    release = threading.Event()
    play = desk.server.world.model.stage(Reply(tokens=["Never ", "finished"], stall=release))
    message = desk.session.send(play)
    wait_for("a model request", lambda: play.requests)
    desk.session.post("cancel")
    desk.session.expect(message, "cancelled")
    release.set()


def approve_and_deny(desk: Desk) -> None:
    message = desk.session.send(desk.stage(shell("touch approved"), shell("touch denied")))
    for decision in ["allow_once", "deny"]:
        desk.session.respond(desk.session.request(), decision)
    desk.session.expect(message, "answered")
    require((desk.folder / "approved").exists() and not (desk.folder / "denied").exists(), "an answer was not obeyed")
    (desk.folder / "approved").unlink()


def meet_refusals(desk: Desk) -> None:
    model = desk.server.world.model
    desk.session.expect(desk.session.send(model.stage(Reply(refusals=[400]))), "failed")
    desk.session.perform(model.stage(Reply(tokens=["At last."], refusals=[503])))


def delegate(desk: Desk) -> None:
    errand = desk.stage(read(desk.folder / "README.md", shows="A project"))
    task = use("task", errand.answer, description="Look", prompt=errand.prompt, subagent_type="general")
    desk.session.perform(desk.stage(task))
    errand.verify()


def talk_as_opencode(desk: Desk) -> None:
    play = desk.server.world.model.stage(shell("echo hello", shows="hello"), Reply(tokens=["word " * 200] * 50))
    turns.perform(desk.server, desk.session.id, play)
    play.verify()
    for path in [f"/session/{desk.session.id}/message", f"/session/{desk.session.id}/diff", "/session", "/permission"]:
        desk.session.client.get(path)


CHORES: list[Callable[[Desk], None]] = [
    meet_refusals,
    look_around,
    edit_and_undo,
    run_commands,
    leave_children,
    cancel_a_command,
    cancel_a_reply,
    approve_and_deny,
    delegate,
    talk_as_opencode,
]
