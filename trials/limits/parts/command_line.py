"""The limits of `sprag run`, `doctor`, `gc` and `demo`."""

import subprocess
from pathlib import Path

from trials.checks import require, wait_for
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, lines, text
from trials.limits.invocation import Invocation
from trials.limits.part import Part
from trials.limits.wait import DAY, MINUTE, Look, Wait
from trials.script import DONE, Reply, shell, use
from trials.server import Server
from trials.turns import new_session
from trials.world import World


class Caller:
    """The ways in for an input, which return the output, and the ways to keep a command waiting."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._begun = world.root / "scratch/begun"
        self._begun.parent.mkdir()
        # A command in the sandbox may write there, and a demo that is killed leaves its project there.
        world.variables["TMPDIR"] = str(self._begun.parent)

    def pipe(self, size: int) -> str:
        play, task = self._world.model.stage(DONE), self._world.root / "task"
        task.write_text(play.prompt + " " + text(size - len(play.prompt) - 1))
        with task.open("rb") as source:
            ending = Invocation(self._world, "run", stdin=source).finish()
        return f"sent whole, then {ending}" if b"xEND" in play.last_body else ending

    def write(self, content: str) -> str:
        return self._run(use("write", filePath="f", content=content + "\n"))

    def print(self, output: str) -> str:
        """The model must see the start of the output in any case."""
        (self._world.repo / "output").write_text(output)
        return self._run(shell("cat output", shows=output[:5]))

    def collect(self, sessions: int) -> str:
        server = Server(self._world)
        for _ in range(sessions):
            new_session(server)
        server.stop()
        return Invocation(self._world, "gc", "--older-than=0").finish()

    def keep_pipe_silent(self) -> Look:
        """A second run, with `-`, starts first, and must still take its input after the other has gone on."""
        late = self._world.model.stage(DONE)
        patient = Invocation(self._world, "run", "A task", "-", stdin=subprocess.PIPE)
        hasty = Invocation(self._world, "run", self._world.model.stage(DONE).prompt, stdin=subprocess.PIPE)

        def ending() -> str | None:
            if said := hasty.ending():
                require(not patient.ending(), f"the run with `-` did not wait: {patient.ending()}")
                patient.process.communicate(late.prompt.encode(), timeout=MINUTE)
                late.verify()
            return said

        return ending

    def stall_git(self) -> Look:
        self._stall("git")
        return Invocation(self._world, "doctor").ending

    def stall_mcp(self) -> Look:
        # Its own timeout would otherwise end the wait first.
        server = {"type": "local", "command": [str(self._stall("silent"))], "timeout": 10 * MINUTE * 1000}
        self._world.settings["mcp"] = {"one": server, "two": server}
        doctor = Invocation(self._world, "doctor")
        wait_for("an MCP server to start", self._begun.exists)
        return doctor.ending

    def stall_demo(self) -> Look:
        self._stall("sh")
        demo = Invocation(self._world, "demo")
        wait_for("the demo's first command", lambda: self._begun.exists() or demo.ending())
        return demo.ending

    def _run(self, step: Reply) -> str:
        play = self._world.model.stage(step, DONE)
        ending = Invocation(self._world, "run", play.prompt).finish()
        play.verify()
        return ending

    def _stall(self, name: str) -> Path:
        """Puts a program that never ends first on the `PATH`."""
        return self._world.install(name, f"echo > '{self._begun}'; exec sleep {DAY}")


# The file's name, its mode and the hunk's heading.
_DIFF_HEAD_LINES = 3

# fmt: off
CASES: list[Case[Caller]] = [
    Case("Command line: piped input", 8 * MIB, 64 * MIB, r"\Asent whole.*status 0", r"\A[^,]*over 8 MiB.*status 2",
         Caller.pipe),
    Case("Command line: lines of a diff", 60, 100_000, r"\+END\nDone", r"\+START\n(  \+x\n){56}  … \d+ more line",
         lambda it, n: it.write(lines(n - _DIFF_HEAD_LINES))),
    Case("Command line: lines of a command's result", 8, 1_000_000, "START", r"output\n(  x\n){5,6}  END",
         lambda it, n: it.print(lines(n - 1))),
    Case("Command line: a line of a command's output", 200, MIB, WHOLE, CUT + r".*  x{198}(EN|xx) …\n",
         lambda it, n: it.print(text(n))),
    Case("Command line: a line of a diff", 200, 32 * KIB, WHOLE, CUT + ".*xxx",
         lambda it, n: it.write(text(n - len("+")))),
    Case("Command line: sessions that `gc` names", 50, 500, r":\n(  [^\n]*A trial\n){50}Freed",
         r":\n(  [^\n]*A trial\n){50}  and \d+ more",
         Caller.collect),
]

WAITS: list[Wait[Caller]] = [
    Wait("Command line: piped input", 3, r"(?s)No input came.*Done.*status 0", Caller.keep_pipe_silent),
    Wait("Command line: git, in `doctor`", 10, "warning +git did not answer within 10s", Caller.stall_git),
    Wait("Command line: MCP servers, in `doctor`", MINUTE, "warning +a server was still starting", Caller.stall_mcp),
    Wait("Command line: `demo`", MINUTE, r"(?s)the demo stalled.*status 1", Caller.stall_demo),
]
# fmt: on

PART = Part(Caller, CASES, WAITS)
