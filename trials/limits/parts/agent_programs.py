"""Each limit on agent programs and ACP agents. The values are those of docs/agent-programs.md."""

import json
import shlex
import signal
from collections.abc import Mapping

from trials.checks import wait_for
from trials.gated import Gated, only
from trials.limits import acp_agent
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.errand import Errand
from trials.limits.part import Part
from trials.limits.wait import HOUR, MINUTE, Look, Wait
from trials.script import DONE
from trials.world import World

_FILLED = "<filled>"
_STALL = f"echo > begun; exec sleep {HOUR}"


def _print(message: object, size: int = 0) -> str:
    """A command that prints one line of JSON. Given a size, which counts the newline, it fills the marked string."""
    head, _, tail = f"{json.dumps(message)}\n".partition(_FILLED)
    filling = f"head -c {size - len(head) - len(tail)} /dev/zero | tr '\\0' x" if size else ":"
    return f"printf %s {shlex.quote(head)}; {filling}; printf %s {shlex.quote(tail)}"


def _result(**more: object) -> str:
    return _print({"type": "result", "subtype": "success", **more})


def _update(size: int = 0, **update: object) -> str:
    params = {"sessionId": acp_agent.SESSION, "update": update}
    return _print({"jsonrpc": "2.0", "method": "session/update", "params": params}, size)


class Delegator:
    """The ways for an agent to go too far. A shell script plays `claude`, and stands for all the programs."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._kept = world.root / "kept"

    def line(self, size: int) -> str:
        call = {"type": "tool_use", "id": "1", "name": "Write", "input": {"file_path": "f", "text": _FILLED}}
        line = _print({"type": "assistant", "message": {"content": [call]}}, size)
        return self._run(f"{line}; {_result()}").outcome()

    def stderr(self, words: str) -> str:
        self._kept.write_text(words)
        return self._run(f"cat '{self._kept}' >&2; exit 1").outcome()

    def error(self, message: str) -> str:
        self._kept.write_text(json.dumps({"type": "error", "message": message}))
        return self._run(f"cat '{self._kept}'; exit 1").outcome()

    def schema(self, size: int) -> str:
        """Where the program finds it."""
        frame = '{"description":"%s","type":"object"}'
        file = self._world.root / "schema.json"
        file.write_text(frame % text(size - len(frame % "")))
        search = f"(case $* in *xEND*) echo argument;; esac; grep -q xEND && echo prompt) > '{self._kept}'"
        outcome = self._run(f"{search}; {_result(structured_output={})}", f"--schema={file}").outcome()
        return f"{self._kept.read_text().split() if self._kept.exists() else []}, {outcome}"

    def instructions(self, files: Mapping[str, str]) -> str:
        """What a reviewer is given of these trusted files, if the branch has settings of its own for it."""
        review = _result(structured_output={"findings": [], "summary": "Fine"})
        self._world.install("claude", f"cat > '{self._kept}'; {review}")
        for name, content in files.items():
            (self._world.repo / name).write_text(content)
        gated = Gated(self._world, {"agent": "claude"})
        (self._world.repo / ".mcp.json").write_text("{}")
        self._world.commit()
        passed = gated.push("wait", only("review"))
        return self._kept.read_text().rpartition("</project-instructions>")[0] if passed else "the push failed"

    def includes(self, count: int) -> str:
        """Of so many files, each includes the next."""
        names = ["CLAUDE.md", *(f"{place}.md" for place in range(1, count))]
        given = self.instructions(dict(zip(names, [*(f"@{name}" for name in names[1:]), WHOLE], strict=True)))
        return f"{given.count('<project-instructions')} files: {given}"

    def acp_line(self, size: int) -> str:
        call = _update(size, sessionUpdate="tool_call", toolCallId="1", title="Read f", rawOutput=_FILLED)
        return self._run_acp({"session/prompt": call}).outcome()

    def acp_answer(self, size: int) -> str:
        """In pieces of a little under 1 MiB."""
        words = _update(MIB, sessionUpdate="agent_message_chunk", content={"type": "text", "text": _FILLED})
        outcome = self._run_acp({"session/prompt": f"for _ in $(seq {size // MIB}); do {words}; done"}).outcome()
        return f"{outcome:.10} {outcome[-1000:]}"

    def late_update(self, delay_ms: int) -> str:
        words = _update(sessionUpdate="agent_message_chunk", content={"type": "text", "text": "Late"})
        return self._run_acp({"session/prompt": f"(sleep {delay_ms / 1000}; {words}) &"}).outcome()

    def leftover(self) -> Look:
        return self._begun(self._run(f"{_result()}; ({_STALL}) &")).ended

    def acp_leftover(self) -> Look:
        return self._begun(self._run_acp({"session/prompt": f"({_STALL}) & kill $PPID"})).ended

    def ending(self) -> Look:
        errand = self._begun(self._run(f"trap '' TERM; {_STALL}"))
        errand.process.send_signal(signal.SIGINT)
        return errand.ended

    def setup(self, method: str) -> Look:
        play = self._world.model.stage(DONE)
        agent = acp_agent.name({method: _STALL}, self._world.root)
        errand = self._begun(Errand(self._world, f"--via={agent},sprag", prompt=play.prompt))
        return lambda: errand.notes() if play.requests else None

    def cancel(self) -> Look:
        errand = self._begun(self._run_acp({"session/prompt": f"echo > begun; cat > '{self._kept}'"}))
        errand.process.send_signal(signal.SIGINT)
        return lambda: (outcome := errand.ended()) and f"{self._kept.read_text().strip()} {outcome}"

    def exit(self) -> Look:
        return self._begun(self._run_acp({"exit": _STALL})).ended

    def _run(self, script: str, *flags: str) -> Errand:
        self._world.install("claude", script)
        return Errand(self._world, "--via=claude", *flags)

    def _run_acp(self, script: Mapping[str, str]) -> Errand:
        return Errand(self._world, f"--via={acp_agent.name(script, self._world.root)}")

    def _begun(self, errand: Errand) -> Errand:
        wait_for("the agent to begin", (self._world.repo / "begun").exists)
        return errand


CALLED = r'\Aexit 0.*"call"'

# fmt: off
CASES: list[Case[Delegator]] = [
    Case("Program: a line", 64 * MIB, 1024 * MIB, CALLED, r"\Aexit 1.*longer than 64 MiB", Delegator.line),
    Case("Program: stderr", 2 * KIB, 64 * MIB, "START.*END", r"\A(?!.*START).*(x ){1000}x?END",
         lambda it, n: it.stderr("START " + text(n - len("START "), "x ")), margin=1),
    Case("Program: an error message", 2048, 8 * MIB, WHOLE, CUT + ".*é{2000}",
         lambda it, n: it.error(text(n - len("claude failed: "), "é"))),
    Case("Program: a schema as an argument", 100 * KIB, MIB, r"\A\['argument'\], exit 0", r"\A\['prompt'\], exit 0",
         Delegator.schema),
    Case("Program: a trusted file", 256 * KIB, 64 * MIB, WHOLE, CUT + ".*x{262000}",
         lambda it, n: it.instructions({"CLAUDE.md": text(n)})),
    Case("Program: trusted files", 64, 2000, r"\A64 files.*END", CUT + "64 files", Delegator.includes),
    # Its newline does not count.
    Case("ACP agent: a line", 64 * MIB, 1024 * MIB, CALLED, r"\Aexit 1.*line of over 64 MiB",
         lambda it, n: it.acp_line(n + 1)),
    Case("ACP agent: an answer", 64 * MIB, 1024 * MIB, r"\Aexit 0", r"\Aexit 1.*over 64 MiB", Delegator.acp_answer,
         margin=MIB),
    Case("ACP agent: a late update, in ms", 200, 10_000, '"answer":"Late"', '"answer":""',
         Delegator.late_update, margin=100),
]

WAITS: list[Wait[Delegator]] = [
    Wait("Program: output after its exit", 2, r"\Aexit 0", Delegator.leftover),
    Wait("Program: SIGTERM", 3, "cancelled", Delegator.ending),
    Wait("ACP agent: output after its exit", 2, "ended without an answer", Delegator.acp_leftover),
    Wait("ACP agent: `initialize`", MINUTE, "Trying sprag.*initialize within 60 s",
         lambda it: it.setup("initialize"), late_s=1),
    Wait("ACP agent: `session/new`", MINUTE, "Trying sprag.*session/new within 60 s",
         lambda it: it.setup("session/new"), late_s=1),
    Wait("ACP agent: a cancel", 10, "(?s)session/cancel.*exit 130", Delegator.cancel),
    Wait("ACP agent: its exit", 1, r"\Aexit 0", Delegator.exit),
]
# fmt: on

PART = Part(Delegator, CASES, WAITS)
