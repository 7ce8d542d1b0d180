"""An editor's end of `sprag acp`. It reads only when asked to."""

import contextlib
import itertools
import json
import subprocess
from collections.abc import Iterator
from typing import Any

from trials.checks import PATIENCE_S, TrialError, time_limit
from trials.world import World


class Editor:
    """Has a session open once constructed."""

    def __init__(self, world: World) -> None:
        self._world, self._ids = world, itertools.count(100)
        self.process = world.spawn("acp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, world.held.enter_context(self.process.stdout)
        world.held.callback(self.leave)
        self.call("initialize", protocolVersion=1)
        self.session = self.open()

    def open(self) -> str:
        return str(self.call("session/new", cwd=str(self._world.repo), mcpServers=[])["sessionId"])

    def call(self, method: str, **params: object) -> Any:
        self.send(self._request(method, **params))
        for message in self.hear():
            if "result" in message:
                return message["result"]
        raise TrialError(f"{method} gave no result")

    def prompt(self, text: str) -> str:
        """The line that would send it."""
        return self._request("session/prompt", sessionId=self.session, prompt=[{"type": "text", "text": text}])

    def send(self, line: str) -> None:
        # Sprag hangs up on a line that is too long.
        with time_limit(self.process, PATIENCE_S), contextlib.suppress(BrokenPipeError):
            self.input.write(f"{line}\n".encode())
            self.input.flush()

    def hear(self) -> Iterator[Any]:
        """Each message up to the next response, and that too, unless the connection ends first."""
        with time_limit(self.process, PATIENCE_S):
            for message in map(json.loads, self.output):
                yield message
                if "method" not in message:
                    return

    def leave(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.input.close()

    def _request(self, method: str, **params: object) -> str:
        return json.dumps({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})
