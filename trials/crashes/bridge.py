"""The bridge's scenario: a host that runs the calls itself, and sends a request again if the bridge dies."""

import json
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from trials.checks import PATIENCE_S, require, time_limit
from trials.crashes import history
from trials.crashes.chores import Errand, append
from trials.crashes.trap import Trace
from trials.world import World

_BASH = {"name": "bash", "description": "Runs a command.", "parameters": {"type": "object"}}


def bridge(world: World, trace: Trace) -> int:
    """Three hosted calls with receipts, under a contract whose command Sprag runs itself."""
    errand = Errand(world.model, [append(world.repo, "one")], [append(world.repo, "two"), append(world.repo, "three")])
    check = append(world.repo, "check")
    terms = {"require_workspace_mutation": True, "verify_command": check.call.arguments["command"]}
    chat = {"type": "chat", "protocol": {"version": "1.2"}, "session_id": "host", "tools": [_BASH], **terms}
    host = _Host(world, trace.through)
    messages: list[Any] = [{"role": "user", "content": errand.play.prompt}]
    # So a prompt that is sent again replaces the turn whose calls the host never got.
    extent = "full"
    while messages:
        events = host.exchange({**chat, "history": extent, "messages": messages})
        extent = "latest"
        messages = [_carry_out(world, event) for event in events if event["type"] == "tool_call"]
    host.close()

    text = "".join(event["text"] for event in events if event["type"] == "text_delta")
    require((events[-1]["finish_reason"], text) == ("stop", errand.play.answer), f"the turn ended with {events[2:]}")
    require(check.times() == 1, f"the contract's command ran {check.times()} times")
    history.verify(errand.play)
    return errand.verify()


class _Host:
    def __init__(self, world: World, through: Sequence[str]) -> None:
        self._world = world
        self._start(through)

    def exchange(self, request: dict[str, Any]) -> list[Any]:
        """The first whole response."""
        dropped: list[Any] = []
        while not (events := self._attempt(request)) or events[-1]["type"] != "finish":
            require(self._process.wait() == -signal.SIGKILL, f"the bridge exited with {self._process.returncode}")
            dropped = events
            self._start(())
        if request["messages"][0]["role"] == "tool":
            earlier, calls = ([it for it in response if it["type"] == "tool_call"] for response in (dropped, events))
            require(calls[: len(earlier)] == earlier, f"the same results drew {earlier}, and then {calls}")
        return events

    def close(self) -> None:
        with time_limit(self._process, PATIENCE_S):
            self._process.communicate()

    def _start(self, through: Sequence[str]) -> None:
        self._process = self._world.spawn("bridge", stdin=subprocess.PIPE, stdout=subprocess.PIPE, through=through)

    def _attempt(self, request: dict[str, Any]) -> list[Any]:
        events = []
        assert self._process.stdin and self._process.stdout
        with time_limit(self._process, PATIENCE_S), suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            while (line := self._process.stdout.readline()).endswith(b"\n"):
                events.append(json.loads(line))
                if events[-1]["type"] == "finish":
                    break
        return events


def _carry_out(world: World, call: Any) -> dict[str, Any]:
    output = subprocess.check_output(call["args"]["command"], shell=True, cwd=world.repo, text=True)
    receipt = {"result": f"{output}[Exit code 0]", "workspace": {"root": str(world.repo)}}
    return {"role": "tool", "tool_call_id": call["tool_call_id"], "result": receipt}
