"""The bridge's limits. The values are those of docs/bridge.md and docs/limits.md."""

import json
import subprocess
from typing import Any

from trials.checks import PATIENCE_S, time_limit
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.part import Part
from trials.script import DONE, Reply, read, use
from trials.server import Server
from trials.world import World

_TOOL = {"name": "act", "description": "Acts.", "parameters": {"type": "object"}}


class Host:
    def __init__(self, world: World) -> None:
        self._world = world
        self._process = world.spawn("bridge", stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def pad(self, size: int = 0, values: int = 0) -> str:
        """The answers to a line of that size, and to a plain one after it."""
        line = self._line(self._prompt(DONE), more=[0] * values).ljust(size)
        return f"{self._exchange(line)[-1]} then {self._chat(self._prompt(DONE))[-1]['finish_reason']}"

    def report(self, result: str) -> str:
        """What the model is told of a call's result."""
        play = self._world.model.stage(use("act"), DONE)
        self._answer({"role": "user", "content": play.prompt}, result)
        return play.results()[play.call_id(0, 0)]

    def change(self, files: int) -> str:
        """The changed paths that the host is told of."""
        names = [*(f"{file:06}" for file in range(files - 1)), "END"]
        return str(self._answer(self._prompt(use("act"), DONE), "Done", names)[-1]["runtime"]["usage"]["changed_paths"])

    def preview(self, size: int) -> str:
        """What it is shown of a local tool's result."""
        (self._world.repo / "f").write_text(text(size, "x" * 999 + "\n"))
        events = self._chat(self._prompt(read(self._world.repo / "f"), DONE))
        return next(str(event["content"]) for event in events if event["type"] == "tool_result")

    def delete(self, times: int) -> str:
        """How a chat ends after its session was deleted so often."""
        client = Server(self._world).client
        for _ in range(times):
            self._chat(self._prompt(DONE))
            for session in client.get("/session"):
                client.request("DELETE", f"/session/{session['id']}")
        return str(self._chat(self._prompt(DONE))[-2:])

    def _answer(self, prompt: object, result: str, new_files: list[str] | None = None) -> list[Any]:
        call = next(event for event in self._chat(prompt, tools=[_TOOL]) if event["type"] == "tool_call")
        for name in new_files or []:
            (self._world.repo / name).touch()
        return self._chat({"role": "tool", "tool_call_id": call["tool_call_id"], "content": result}, tools=[_TOOL])

    def _prompt(self, *script: Reply) -> object:
        return {"role": "user", "content": self._world.model.stage(*script).prompt}

    def _line(self, message: object, **more: object) -> str:
        chat = {"type": "chat", "protocol": {"version": "1.2"}, "session_id": "host", "messages": [message], **more}
        return json.dumps(chat, separators=(",", ":"))

    def _chat(self, message: object, **more: object) -> list[Any]:
        return self._exchange(self._line(message, **more))

    def _exchange(self, line: str) -> list[Any]:
        assert self._process.stdin and self._process.stdout
        with time_limit(self._process, PATIENCE_S):
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()
            events = [json.loads(self._process.stdout.readline())]
            # An error for the line itself is the whole response.
            while events[0]["type"] != "error" and events[-1]["type"] != "finish":
                events.append(json.loads(self._process.stdout.readline()))
        return events


TAKEN, TOO_LARGE = "'stop'.* then stop", "frame_too_large.* then stop"

# fmt: off
CASES: list[Case[Host]] = [
    Case("Bridge: a line", 64 * MIB, 1024 * MIB, TAKEN, TOO_LARGE, lambda it, n: it.pad(size=n), margin=1),
    Case("Bridge: values in a line", 500_000, 30_000_000, TAKEN, TOO_LARGE, lambda it, n: it.pad(values=n), margin=20),
    Case("Bridge: a result", 256 * KIB, 63 * MIB, r"\Ax+END", "incomplete.*x[^xE].*xEND",
         lambda it, n: it.report(text(n))),
    Case("Bridge: changed paths", 200, 20_000, WHOLE, CUT + ".*000199", Host.change),
    Case("Bridge: a local result's `content`", 2000, 40 * KIB, r"\A[\d: x\n]+END", r"\A(?![\d: x\n]+END).{1,2000}\Z",
         Host.preview, margin=100),
    Case("Bridge: deletions that an id survives", 999, 1200, "'stop'", "deleted too often", Host.delete),
]
# fmt: on

PART = Part(Host, CASES)
