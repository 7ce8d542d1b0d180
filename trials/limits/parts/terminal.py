"""The limits on what is typed, chosen and kept in the terminal interface."""

import os
import threading
import time
from pathlib import Path

from trials.checks import require, wait_for
from trials.clock import Clock
from trials.limits.case import KIB, MIB, Case, lines, text
from trials.limits.chat import EMPTY_EDITOR, Chat
from trials.limits.part import Part
from trials.limits.stopped_clock import StoppedClock
from trials.limits.wait import DAY, MINUTE, Look, Wait
from trials.script import Reply, shell
from trials.server import Server
from trials.terminal import CTRL_C, CTRL_G, CTRL_J, CTRL_R, ENTER, UP, Terminal
from trials.turns import new_session
from trials.world import World

_PAUSE_S = 0.7
_ENTRY_BYTES = 32 * KIB
_LINKS = 10_000
_MENU = r"> @\n> "
_AT_LAST_ITEM = r"\b(\d+) of \1\b"


class Typist:
    """The ways in for an input. Each returns the screen that came of it."""

    def __init__(self, world: World) -> None:
        self._world = world

    def paste(self, pasted: str) -> str:
        return Chat(self._world).paste_and_send(pasted)[0]

    def write_elsewhere(self, written: str) -> str:
        draft = self._world.root / "draft"
        draft.write_text(written)
        self._world.variables["EDITOR"] = f"cp '{draft}'"
        chat = Chat(self._world)
        chat.enter(CTRL_G)
        return chat.see(r"END|\[paste")

    def type(self, typed: str) -> str:
        chat = Chat(self._world)
        chat.enter(typed.replace("\n", CTRL_J))
        return chat.see("END")

    def fill_history(self, size: int) -> str:
        """The oldest entries that the next start has. Each is stored with two quotes and a newline."""
        oldest = "oldest".ljust(_ENTRY_BYTES + size % _ENTRY_BYTES - 3, "x")
        chat = self._remember(oldest, *(f"{n}".ljust(_ENTRY_BYTES - 3, "x") for n in range(1, size // _ENTRY_BYTES)))
        chat.enter(CTRL_R + UP)
        return chat.see(_AT_LAST_ITEM)

    def recall(self, entry: str) -> str:
        chat = self._remember("earlier", entry)
        chat.enter(CTRL_R)
        return chat.see("Earlier messages")

    def list_files(self, count: int) -> str:
        return self._mention(count).see(_MENU)

    def scroll_files(self, count: int) -> str:
        chat = self._mention(count)
        chat.see(_MENU)
        chat.enter(UP)
        return chat.see(_AT_LAST_ITEM)

    def find_last(self, entries: int) -> str:
        """Whether the entry that a walk comes to last is found. The clock is stopped, so only the count applies."""
        folder = self._world.repo / "many"
        folder.mkdir()
        (self._world.repo / "README.md").unlink()
        for number in range(entries - 1):
            # A link is far quicker to make than a file, but a file can have only so many.
            if number % _LINKS:
                os.link(f"{folder}/{number - 1:06}", f"{folder}/{number:06}")
            else:
                (folder / f"{number:06}").touch()
        *_, last = folder.iterdir()
        with StoppedClock(self._world).creeping():
            return self._search(last.name, stale="1 of 50")

    def find_by(self, typed: int) -> str:
        """Only the query's last character does not fit the file's name."""
        (self._world.repo / ("y" * 250)).touch()
        return self._search("y" * (typed - 1) + "z", stale="README")

    def walk_for(self, milliseconds: int) -> str:
        """The walk is held at an ignore file that is a pipe, while the clock moves."""
        slow = self._world.repo / "outer/slow"
        slow.mkdir(parents=True)
        (slow / "late").touch()
        os.mkfifo(slow / ".ignore")
        clock, chat = StoppedClock(self._world), Chat(self._world)

        def writer() -> int | None:
            try:
                return os.open(slow / ".ignore", os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                return None

        with clock.creeping():
            chat.enter("@")
            pipe = wait_for("the walk to open the ignore file", writer)
        clock.advance(milliseconds)
        os.close(pipe)
        return chat.see(_MENU)

    def list_sessions(self, count: int) -> str:
        """The end of the list. The oldest session must open by its id in any case."""
        server = Server(self._world)
        oldest = server.client.post("/session", {"title": "oldest"})["id"]
        for _ in range(count - 1):
            new_session(server)
        server.stop()
        Chat(self._world, "-s", oldest).see(f"Opened {oldest}")
        chat = Chat(self._world)
        chat.enter("/sessions" + ENTER + UP)
        return chat.see(_AT_LAST_ITEM)

    def return_after(self, seconds: int) -> str:
        """The first start after a kill. The session must still be listed."""
        clock, killed = Clock(self._world), Chat(self._world)
        killed.perform()
        killed.enter("a draft")
        killed.see("> a draft")
        killed.process.kill()
        killed.process.wait()
        clock.shift(seconds)
        chat = Chat(self._world)
        chat.enter("!")
        screen = chat.see("> [a-z ]*!")
        chat.enter(CTRL_C + "/sessions" + ENTER)
        chat.see("Open a session")
        return screen

    def type_before_dialog(self) -> Look:
        self._world.settings["permission"] = {"bash": "ask"}
        chat, may_ask = Chat(self._world), threading.Event()
        chat.send(Reply(tokens=["Now"], calls=shell("touch f").calls, stall=may_ask))
        chat.see("Now")
        typed = chat.press("x")
        chat.see("> x")
        may_ask.set()

        def dialog() -> str | None:
            screen = chat.shows("Allow")
            # The start took time too, so the pause is counted from the key.
            require(not screen or time.monotonic() - typed >= _PAUSE_S, "the dialog opened too soon after a key")
            return screen

        return dialog

    def type_at_once(self) -> Look:
        """As `tmux send-keys` does, or a paste in a terminal that does not mark it."""
        chat = Chat(self._world)
        chat.enter(text(3 * KIB))
        return lambda: chat.shows("END")

    def close_unsignalled(self) -> Look:
        """The shell that leads the terminal's session keeps SIGHUP to itself."""
        self._world.binary, sprag = Path("sh"), str(self._world.binary)
        terminal = Terminal(self._world, "-c", 'trap "" HUP; "$0"; echo "It ended" > ended', sprag)
        terminal.frame_with("Ask for a change")
        terminal.close()
        return lambda: self._world.text("ended")

    def _remember(self, *entries: str) -> Chat:
        """Clears each from the editor, sees that the last comes back, and starts again."""
        chat = Chat(self._world)
        for entry in entries:
            chat.paste(entry)
            chat.see(rf"\A(?!.*{EMPTY_EDITOR})")
            chat.enter(CTRL_C)
            chat.see(EMPTY_EDITOR)
        chat.enter(UP)
        chat.see(f"{len(entries[-1])} characters")
        chat.enter(CTRL_C)
        chat.leave()
        return Chat(self._world)

    def _mention(self, files: int) -> Chat:
        """The longest name is offered last."""
        (self._world.repo / "README.md").rename(self._world.repo / "the-last")
        for number in range(files - 1):
            (self._world.repo / f"f{number}").touch()
        chat = Chat(self._world)
        chat.enter("@")
        return chat

    def _search(self, query: str, stale: str) -> str:
        """The menu of all files, which shows `stale`, stays until the search has ended."""
        chat = Chat(self._world)
        chat.enter("@")
        chat.see(stale)
        chat.paste(query)
        return chat.see(rf"\A(?!.*{stale})")


UNLABELLED, LABELLED = r"\A(?!.*\[paste).*END", r"\A(?!.*END).*\[paste 1: \d+ "
NO_MENU = r"> @[^>]*\Z"

# fmt: off
CASES: list[Case[Typist]] = [
    Case("Terminal: a paste's lines", 12, 1_000_000, UNLABELLED, LABELLED + "lines",
         lambda it, n: it.paste(lines(n))),
    Case("Terminal: a paste's bytes", 2000, 8 * MIB - KIB, UNLABELLED, LABELLED + "characters",
         lambda it, n: it.paste(" END".rjust(n, "x"))),
    Case("Terminal: a text written elsewhere", 20_000, 64 * MIB, UNLABELLED, LABELLED + "lines",
         lambda it, n: it.write_elsewhere(text(n, "x" * 76 + "\n"))),
    Case("Terminal: the editor's height", 12, 500, "> START", r"\A(?!.*START).*> x\n(  x\n){10}  END",
         lambda it, n: it.type(lines(n))),
    Case("Terminal: a menu's height", 8, 1000, r"the-last\Z", r"> f0\n(  f\d\n){7}  1 of \d+",
         lambda it, n: it.list_files(n)),
    Case("Terminal: the typed history", MIB, 8 * MIB, "> oldest.*32 of 32", r"\A(?!.*oldest).* 1[6-8] of 1[6-8]",
         lambda it, n: it.fill_history(n)),
    Case("Terminal: an entry of the history", 64 * KIB, 16 * MIB, "> xxx", "> earlier",
         lambda it, n: it.recall(text(n))),
    Case("Terminal: entries that `@` searches", 200_000, 300_000, r"> many/\d+", NO_MENU,
         lambda it, n: it.find_last(n)),
    Case("Terminal: the walk for `@`, in ms", 2000, 60_000, "slow/late", r"\A(?!.*slow/late).*outer/",
         lambda it, n: it.walk_for(n), margin=1),
    Case("Terminal: characters typed after `@`", 200, 2000, NO_MENU, "> yyy",
         lambda it, n: it.find_by(n)),
    Case("Terminal: matches for `@`", 50, 10_000, "> the-last.*50 of 50", "> f49.*50 of 50",
         lambda it, n: it.scroll_files(n)),
    Case("Terminal: sessions in `/sessions`", 500, 2000, "> oldest.*500 of 500", "> A trial.*500 of 500",
         lambda it, n: it.list_sessions(n)),
    Case("Terminal: the place kept after a kill, in s", 7 * DAY, 365 * DAY, r"Done\..*> a draft!", r"\A(?!.*Done).*> !",
         lambda it, n: it.return_after(n), margin=MINUTE),
]

WAITS: list[Wait[Typist]] = [
    Wait("Terminal: the pause in typing before a dialog", _PAUSE_S, "Allow bash touch f", Typist.type_before_dialog),
    Wait("Terminal: the drawing of keys that come together", 0, "xEND", Typist.type_at_once, late_s=3),
    Wait("Terminal: the exit when it is closed", 0, "It ended", Typist.close_unsignalled, late_s=3),
]
# fmt: on

PART = Part(Typist, CASES, WAITS)
