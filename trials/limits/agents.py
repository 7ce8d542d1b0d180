"""What other agents send to the driver. A shell script plays `claude`, and stands for all the programs."""

import itertools
import json
import shlex
import sys
from collections.abc import Iterator

from trials.limits.case import GIB, MIB, Case, crowd, sprag
from trials.limits.clients import long_line
from trials.limits.website import Response, website
from trials.world import World

_TURN = "/session/ses_task/message"
_OVERLOADED = {"info": {"role": "assistant", "error": {"name": "APIError", "data": {"isRetryable": True}}}}
# Opens a session, and runs its argument as a shell script before it answers the prompt.
_ACP_AGENT = """
import json, os, sys
for result in {"protocolVersion": 1}, {"sessionId": "task"}, {"stopReason": "end_turn"}:
    request = json.loads(input())
    if request["method"] == "session/prompt":
        os.system(sys.argv[1])
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def run_program(world: World, script: str) -> str:
    world.install("claude", script)
    return sprag(world, "run", "--via=claude", "Work")


def run_acp_agent(world: World, script: str) -> str:
    agent = world.install("agent", f"exec {shlex.join([sys.executable, '-c', _ACP_AGENT, script])}")
    return sprag(world, "run", f"--via=acp:{agent}", "Work")


def print_update(world: World, values: int, times: int = 1) -> str:
    """A script that prints an update of the Agent Client Protocol."""
    update = {"sessionUpdate": "tool_call", "toolCallId": "1", "title": "Work", "rawInput": crowd(values // 2)}
    message = {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "task", "update": update}}
    path = world.root / "update"
    path.write_text(json.dumps(message) + "\n")
    return shlex.join(["cat", *[str(path)] * times])


def answer_in_pieces(world: World) -> str:
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "x" * MIB}}
    message = {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "task", "update": update}}
    piece = world.root / "piece"
    piece.write_text(json.dumps(message) + "\n")
    return run_acp_agent(world, f"while cat {shlex.quote(str(piece))}; do :; done")


def gibibyte(start: bytes) -> Iterator[bytes]:
    return itertools.chain([start], itertools.repeat(b"x" * MIB, GIB // MIB))


def attach_to_crowd(world: World) -> str:
    """To a server whose events, reply and history each have 4 million values."""
    values = json.dumps(crowd(2_000_000)).encode()
    events = Response([b"data: {}\n\ndata: ", values, b"\n\n"])
    answers = {"GET /global/event": events, f"POST {_TURN}": Response([values]), f"GET {_TURN}": Response([values])}
    url = website(world, lambda route: answers.get(route, Response([b'{"id": "ses_task"}'])))
    return sprag(world, "run", f"--attach={url}", "Work")


def attach(world: World, huge_route: str) -> str:
    """To a server with OpenCode's routes, which answers one of them with 1 GiB. Its turn fails in any case."""
    answers: dict[str, object] = {"POST /session": {"id": "ses_task"}, f"POST {_TURN}": _OVERLOADED}

    def answer(route: str) -> Response:
        if route == "GET /global/event":
            return Response(gibibyte(b'data: {"payload": {"type": "server.connected"}}\n\ndata: "'))
        return Response(gibibyte(b'"') if route == huge_route else [json.dumps(answers.get(route, {})).encode()])

    return sprag(world, "run", f"--attach={website(world, answer)}", "Work")


# fmt: off
CASES = [
    Case("A program's line of 1 GiB", "exit 1.*MiB", lambda world: run_program(world, long_line(GIB))),
    Case("A program's stderr of 256 MiB", "exit 1.*END",
         lambda world: run_program(world, f"(yes | head -c {256 * MIB}; echo END) >&2; exit 1")),
    Case("An ACP agent's line of 1 GiB", "exit 1.*line of over", lambda world: run_acp_agent(world, long_line(GIB))),
    Case("An ACP agent's answer without end", r"exit 1.*over \d+ MiB", answer_in_pieces),
    Case("A server's events and reply of 1 GiB", r"exit 1.*over \d+ MiB", lambda world: attach(world, f"POST {_TURN}")),
    Case("A server's events and history of 1 GiB", "exit 4.*could not verify",
         lambda world: attach(world, f"GET {_TURN}")),
    Case("A program's line of 4 million values", "exit 1.*JSON values",
         lambda world: run_program(world, print_update(world, 4_000_000))),
    Case("An ACP agent's line of 4 million values", "exit 1.*JSON values",
         lambda world: run_acp_agent(world, print_update(world, 4_000_000))),
    Case("An ACP agent's 5 lines of 400,000 values", "exit 0",
         lambda world: run_acp_agent(world, print_update(world, 400_000, times=5))),
    Case("A server's events and reply of 4 million values", "exit 1.*JSON values", attach_to_crowd),
]
# fmt: on
