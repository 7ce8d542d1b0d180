"""One performance of a script: the prompt that starts it, and the requests that it drew.

The model keeps no position. The prompt and every call id hold a *cue*, which names a play and its next step, and the
last cue in a request picks the reply. So a retried or resumed request gets the same reply, and a history of megabytes
is never parsed.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from trials.checks import require
from trials.script import Reply

_CUE = re.compile(rb"cue_(\d+)_(\d+)")


def last_cue(body: bytes) -> tuple[int, int] | None:
    """The number of the play, and the step, that a request asks for."""
    found = _CUE.match(body, max(0, body.rfind(b"cue_")))
    return (int(found[1]), int(found[2])) if found else None


@dataclass
class Request:
    """Times are those of `time.monotonic`."""

    step: int
    arrived: float
    size: int
    body: bytes | None
    """Kept only if the play records."""
    tokens_sent: list[float] = field(default_factory=list)


@dataclass
class Play:
    number: int
    script: Sequence[Reply]
    record: bool
    requests: list[Request] = field(default_factory=list)
    last_body: bytes = b""

    @property
    def prompt(self) -> str:
        return f"Carry out cue_{self.number}_0"

    @property
    def answer(self) -> str:
        return "".join(self.script[-1].tokens)

    def call_id(self, step: int, index: int) -> str:
        return f"cue_{self.number}_{step + 1}_{index}"

    def note(self, step: int, arrived: float, body: bytes) -> Request:
        request = Request(step, arrived, len(body), body if self.record else None)
        self.requests.append(request)
        self.last_body = body
        return request

    def attempts(self, step: int) -> int:
        return sum(request.step == step for request in self.requests)

    def steps_ms(self) -> list[float]:
        """From each request to the next, which spans all that the program does for a step."""
        return [(later.arrived - earlier.arrived) * 1000 for earlier, later in pairwise(self.requests)]

    def results(self) -> dict[str, str]:
        """What the latest request told the model of each call, by call id."""
        messages = json.loads(self.last_body)["messages"]
        return {message["tool_call_id"]: str(message["content"]) for message in messages if message["role"] == "tool"}

    def verify(self) -> None:
        """Fails unless the script ran to its end and each call's result shows what it should."""
        reached = self.requests[-1].step + 1 if self.requests else 0
        require(reached == len(self.script), f"the model was asked for {reached} of {len(self.script)} steps")
        if len(self.script) == 1:
            return
        results = self.results()
        for step, reply in enumerate(self.script):
            for index, call in enumerate(reply.calls):
                result = results.get(self.call_id(step, index))
                shown = result is not None and call.shows in result
                require(shown, f"{call.tool} in step {step + 1} should show {call.shows!r}, but gave {result!r:.300}")
