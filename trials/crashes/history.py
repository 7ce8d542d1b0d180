"""What the model was sent: valid every time, and never rewritten."""

import json
from itertools import pairwise

from trials.checks import require
from trials.play import Play


def verify(*plays: Play) -> None:
    """The plays are the turns of one session, and have recorded their requests."""
    bodies = _bodies(*plays)
    for body in bodies:
        awaited: list[str] = []
        for message in json.loads(body)["messages"]:
            if message["role"] == "tool":
                require(awaited[:1] == [message["tool_call_id"]], f"a result without a call: {message!r:.300}")
                awaited.pop(0)
            else:
                require(not awaited, f"the calls {awaited} have no result")
                awaited = [call["id"] for call in message.get("tool_calls") or []]
        require(not awaited, f"the calls {awaited} have no result")
    for (earlier, earlier_rest), (later, later_rest) in pairwise(map(_split, bodies)):
        require(later.startswith(earlier.removesuffix("]")), "messages that the model had seen were changed")
        require(later_rest == earlier_rest, "the tools or the options changed between two requests")


def results(play: Play) -> dict[str, str]:
    """What the model was told of each call in the end, by call id."""
    messages = [message for body in _bodies(play)[-1:] for message in json.loads(body)["messages"]]
    return {message["tool_call_id"]: str(message["content"]) for message in messages if message["role"] == "tool"}


def _bodies(*plays: Play) -> list[str]:
    # Not by arrival: a dead server's last request may be read after its successor's first.
    return sorted((request.body.decode() for play in plays for request in play.requests if request.body), key=len)


def _split(body: str) -> tuple[str, str]:
    """The messages as they were written, and all the rest."""
    head, _, tail = body.partition('"messages":')
    _, end = json.JSONDecoder().raw_decode(tail)
    return tail[:end], head + tail[end:]
