"""Each limit of `sprag acp`. The values are those of docs/acp.md."""

import contextlib
import fcntl
import json
import sqlite3
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from typing import Any

from trials.checks import PATIENCE_S, time_limit, wait_for
from trials.limits.case import KIB, MIB, Case, text
from trials.limits.editor import Editor
from trials.limits.part import Part
from trials.limits.wait import HOUR, MINUTE, Look, Wait
from trials.script import DONE, Reply, shell, use
from trials.world import World

_LOCKED_S = 10


class Typist:
    """An editor with a session, and the ways for it or the session's turns to go too far."""

    def __init__(self, world: World) -> None:
        self._world, self._editor = world, Editor(world)

    def line(self, size: int) -> str:
        self._editor.send(self._editor.prompt(text(size - len(self._editor.prompt("")))))
        responses = [message for message in self._editor.hear() if "method" not in message]
        return json.dumps(responses) if responses else wait_for("Sprag to exit", self._exited)

    def change(self, size: int, filler: str = "x" * 99 + "\n") -> str:
        """How a command is shown that changes two files, whose four versions have this size together."""
        for name in "ab":
            (self._world.repo / name).write_text(text(size // 4, filler))
        self._world.commit()
        command = f"sed -i s/END/end/ a b; printf '{'x' * (size % 4)}' >> b"
        done = [each for each in self._updates(shell(command), DONE) if each.get("status") == "completed"]
        return " ".join(each.get("content", {}).get("text", each["type"])[:200] for each in done[0]["content"])

    def output(self, size: int) -> str:
        """What is shown of a command that has printed so much and still runs."""
        (self._world.root / "output").write_text("START" + text(size - len("START")))
        shown = map(json.dumps, self._updates(shell(f"cat '{self._world.root}/output'; sleep {HOUR}")))
        return next((update for update in shown if "END" in update), "its end was never shown")

    def sessions(self, count: int) -> str:
        for _ in range(count - 1):
            self._editor.open()
        page = self._editor.call("session/list")
        return f"{len(page['sessions'])} sessions, and {'more' if page.get('nextCursor') else 'no more'}"

    def unread(self) -> Look:
        self._editor.send(self._editor.prompt(self._world.model.stage(Reply(tokens=[text(MIB)])).prompt))
        wait_for("the pipe to fill", lambda: self._unread_bytes() > 32 * KIB)
        return self._exited

    def departure(self) -> Look:
        """The turn cannot end, since its write waits for the workspace's lock.

        The engine gives a cancelled turn 15 s, so the limit is reached only if a locked database delays the cancel.
        """
        list(self._updates(use("write", filePath="first", content="x"), DONE))
        lock = self._world.held.enter_context((self._world.data / "sprag/manifests/apply.lock").open("a"))
        fcntl.flock(lock, fcntl.LOCK_EX)
        updates = self._updates(use("write", filePath="second", content="x"), DONE)
        next(update for update in updates if update.get("status") == "in_progress")
        with contextlib.closing(sqlite3.connect(self._world.data / "sprag/sprag.db")) as database:
            database.execute("BEGIN IMMEDIATE")
            self._editor.leave()
            time.sleep(_LOCKED_S)
        return lambda: (outcome := self._exited()) and f"{outcome} {self._transcript()}"

    def _updates(self, *script: Reply) -> Iterator[Any]:
        self._editor.send(self._editor.prompt(self._world.model.stage(*script).prompt))
        return (each["params"]["update"] for each in self._editor.hear() if each.get("method") == "session/update")

    def _unread_bytes(self) -> int:
        return int.from_bytes(fcntl.ioctl(self._editor.output, termios.FIONREAD, bytes(4)), sys.byteorder)

    def _exited(self) -> str | None:
        return self._world.last_words(self._editor.process)()

    def _transcript(self) -> str:
        process = self._world.spawn("session", "show", self._editor.session, stdout=subprocess.PIPE)
        with time_limit(process, PATIENCE_S):
            return process.communicate()[0].decode()


UNIFIED = r"\A```diff"

# fmt: off
CASES: list[Case[Typist]] = [
    Case("Editor: a line", 64 * MIB, 256 * MIB, '"error".*32 MiB', r"\Aexit 1.*64 MiB", Typist.line),
    Case("Editor: a call's changed files", 4 * MIB, 64 * MIB, r"\Adiff diff ", UNIFIED, Typist.change),
    Case("Editor: NUL bytes in them", 0, 1000, r"\Adiff diff ", UNIFIED,
         lambda it, n: it.change(16 * KIB, "\0" * n + "x" * 99 + "\n")),
    # The engine passes on no more than 256 KiB of a call's output.
    Case("Editor: a running command's output", 4 * KIB, 256 * KIB, r"\\nSTARTx{4088}END", r"\\n(TART|xxxx)x{4089}END",
         Typist.output),
    Case("Editor: sessions on a page", 100, 1000, "100 sessions, and no more", "100 sessions, and more",
         Typist.sessions),
]

WAITS: list[Wait[Typist]] = [
    Wait("Editor: one that reads nothing", 5 * MINUTE, "exit 1.*connection to the editor", Typist.unread),
    Wait("Editor: cancelled turns, at exit", 20, r"(?s)\Aexit 0.*not finished", Typist.departure, true_clock=True),
]
# fmt: on

PART = Part(Typist, CASES, WAITS)
