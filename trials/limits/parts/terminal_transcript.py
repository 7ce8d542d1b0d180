"""The limits on what the terminal interface prints of a session."""

import threading

from trials import proc
from trials.checks import require, wait_for
from trials.limits.case import KIB, MIB, Case, lines, text
from trials.limits.chat import IDLE, Chat
from trials.limits.part import Part
from trials.limits.stopped_clock import StoppedClock
from trials.script import DONE, Reply, shell, use
from trials.server import Server
from trials.terminal import CTRL_O, ENTER
from trials.turns import work
from trials.world import World

# How long a frame that is due may take to come.
_FRAME_PATIENCE_S = 5


class Reader:
    """The ways in for an input. Each returns the screen that came of it."""

    def __init__(self, world: World) -> None:
        self._world = world

    def reopen(self, steps: int) -> str:
        """`/history` must print the first step in any case."""
        server = Server(self._world)
        work(server, *(Reply([f"Step {n}."], use("glob", pattern=f"{n}").calls) for n in range(1, steps)))
        server.stop()
        chat = Chat(self._world, "--continue")
        screen = chat.see(r"Done\.")
        chat.enter("/history" + ENTER)
        chat.see(r"Done\..*Step 1\.")
        return screen

    def call(self, reply: Reply) -> str:
        """Ctrl-O must print all of it in any case."""
        chat = Chat(self._world)
        screen = chat.perform(reply)
        chat.enter(CTRL_O)
        chat.see(r"Done\..*START.*END")
        return screen

    def run(self, output: str) -> str:
        return self.call(shell(self._printing(output)))

    def keep_running(self, output: str) -> str:
        """The screen while the command lasts. Afterwards its end must be there once."""
        chat = Chat(self._world)
        chat.send(shell(f"{self._printing(output)}; until [ -e over ]; do sleep 0.05; done"), DONE)
        screen = chat.see("END")
        (self._world.repo / "over").touch()
        require(chat.see(IDLE + r".*Done\.").count("END") == 1, "the result did not replace the live output")
        return screen

    def say(self, message: str) -> str:
        return Chat(self._world).paste_and_send(message)[1]

    def queue(self, messages: int) -> str:
        chat = Chat(self._world)
        chat.send(Reply(["Busy"], shell("sleep 3600").calls))
        chat.see("Busy")
        for sent in range(1, messages + 1):
            chat.enter("next" + ENTER)
            chat.see(f"(  queued: next\n){{{sent}}}|and {sent - 3} more")
        return chat.screen.text()

    def undo(self, files: int) -> str:
        chat = Chat(self._world)
        chat.perform(shell(f"seq {files} | xargs touch"))
        chat.enter("/undo" + ENTER)
        return chat.see("Undid").partition("Undid")[2]

    def answer(self, markdown: str) -> str:
        return self._answer(markdown).screen.text()

    def highlight(self, code: str) -> str:
        """The line after the code, with its colours."""
        styled = self._answer(f"```rust\n{code}let last = 1;\n```").screen.styled()
        return next(line for line in reversed(styled.splitlines()) if "last" in line)

    def hear_after(self, milliseconds: int) -> str:
        """Whether a token is drawn so long after the last frame."""
        clock, chat = StoppedClock(self._world), Chat(self._world)
        may_reply = threading.Event()
        with clock.creeping():
            play = chat.send(Reply(["Token"], shell("touch begun; sleep 3600").calls, on_request=may_reply.wait))
            wait_for("a request", lambda: play.requests)
            chat.enter("x")
            chat.see("> x")
        may_reply.set()
        # The token must have been heard before the clock moves, or a frame without it would start the time again.
        wait_for("the call after the token", (self._world.repo / "begun").exists)
        wait_for("the interface to sleep", lambda: proc.stat(chat.pid)[0] == "S")
        clock.advance(milliseconds)
        drawn = chat.shows("Token", _FRAME_PATIENCE_S)
        with clock.creeping():
            chat.enter("y")
            chat.see("Token.*> xy")
        return "drawn by itself" if drawn else "drawn with the next key"

    def _answer(self, markdown: str) -> Chat:
        chat = Chat(self._world)
        chat.send(Reply([markdown, "\n\nDone."]))
        chat.see(IDLE + r".*Done\.")
        return chat

    def _printing(self, output: str) -> str:
        (self._world.repo / "output").write_text(output)
        return "cat output"


COLOURED, PLAIN = r"\A\x1b\[\d+mlet", r"\Alet last = 1;\Z"

# fmt: off
CASES: list[Case[Reader]] = [
    Case("Terminal: steps printed on opening", 30, 500, r"\A(?!.*left out).*Step 1\.",
         r"left out(?!.*Step 1\.)((?:(?!Step).)*Step){29}(?!.*Step)",
         lambda it, n: it.reopen(n)),
    Case("Terminal: a call's output", 6, 10_000, "│ START", r"more lines? \(ctrl-o shows all\)\n(  │ x\n){5}  │ END",
         lambda it, n: it.run(lines(n))),
    Case("Terminal: a call's diff", 40, 10_000, r"40 \+END", r" 40 \+x\n  … [\d,]+ more line",
         lambda it, n: it.call(use("write", filePath="f", content=lines(n) + "\n"))),
    Case("Terminal: a running command's lines", 6, 5000, "│ START", r"done\n(  │ x\n){5}  │ END",
         lambda it, n: it.keep_running(lines(n))),
    Case("Terminal: a running command's bytes", 16 * KIB, 200 * KIB, "│ START", r"\A(?!.*START).*xxx…\n  │ END",
         lambda it, n: it.keep_running("START".ljust(n - 4, "x") + "\nEND")),
    Case("Terminal: a message's lines", 20, 1_000_000, "END", r"START\n(  x\n){19}  … [\d,]+ more line",
         lambda it, n: it.say(lines(n))),
    Case("Terminal: a line of a message", 2000, 8 * MIB - KIB, "xEND", r"\A(?!.*END).*xxx",
         lambda it, n: it.say("\n" + text(n))),
    Case("Terminal: queued messages shown", 3, 256, r"(  queued: next\n){3}\n", r"cancels\n(  queued: next\n){3}  and ",
         lambda it, n: it.queue(n)),
    Case("Terminal: files named after an undo", 20, 5000, r"\.\n(  \w+ \d+\n){20}\n", r"\.\n(  \w+ \d+\n){20}  and \d+",
         lambda it, n: it.undo(n)),
    Case("Terminal: highlighted lines", 2000, 200_000, COLOURED, PLAIN,
         lambda it, n: it.highlight("x;\n" * (n - 1))),
    Case("Terminal: a highlighted line, with its newline", 1000, 15 * MIB, COLOURED, PLAIN,
         lambda it, n: it.highlight("x" * (n - 2) + ";\n")),
    Case("Terminal: nested quotes", 8, 100_000, r"\n(│ ){7}outer.*\n(│ ){8}inner", r"\n(│ ){8}outer.*\n(│ ){8}inner",
         lambda it, n: it.answer(f"{'>' * (n - 1)} outer\n{'>' * n} inner")),
    Case("Terminal: nested lists", 8, 10_000, r"\n(- ){7}outer\n {14}- inner", r"\n(- ){8}outer\n[- ]{16}inner",
         lambda it, n: it.answer(f"{'- ' * (n - 1)}outer\n{'  ' * (n - 1)}- inner")),
    Case("Terminal: the time between redraws, in ms", 16, 1000, "with the next key", "by itself",
         lambda it, n: it.hear_after(n), margin=1),
]
# fmt: on

PART = Part(Reader, CASES)
