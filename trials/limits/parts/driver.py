"""Each of the driver's limits, tried with servers that misbehave. The values are those of docs/driver.md."""

import signal
import socket
import threading
from collections.abc import Sequence
from itertools import pairwise

from trials.checks import PATIENCE_S, require, wait_for
from trials.limits.case import KIB, MIB, Case, text
from trials.limits.errand import Errand
from trials.limits.part import Part
from trials.limits.stand_in import (
    ABORT,
    ANSWER,
    BULK,
    CREATE,
    DELETE,
    HEALTH,
    HISTORY,
    PROMPT,
    SESSION,
    STATUS,
    STREAM,
    Response,
    StandIn,
    event,
    swollen,
    whole,
)
from trials.limits.wait import HOUR, MINUTE, Look, Wait
from trials.script import DONE
from trials.world import World

_LARGE_CALL = {"id": "prt_call", "type": "tool", "tool": "read", "state": {"status": "completed", "output": BULK}}
_OVERLOADED = {"info": {"role": "assistant", "error": {"name": "APIError", "data": {"isRetryable": True}}}}
_UNAVAILABLE = Response(status=503)
# What a loaded machine may add to the time between two requests, or take from it.
_SLACK_S = 0.2


class Attacher:
    """A server that the driver attaches to or starts, and the ways for it to go too far."""

    def __init__(self, world: World) -> None:
        self._world, self._server = world, world.held.enter_context(StandIn())
        self._routes, self._asked = self._server.routes, self._server.asked

    def event(self, size: int) -> str:
        """The turn ends once the driver has answered the request that follows the event, or has joined again."""
        self._hold_turn_until("POST /permission/last/reply", "GET /permission")
        self._server.tell(swollen(event("message.part.updated", part=_LARGE_CALL), size))
        self._ask_permission("last", SESSION)
        outcome = self._attach().outcome()
        return f"joined {len(self._asked[STREAM])} times, {outcome}"

    def reply(self, size: int) -> str:
        def prompt() -> Response:
            self._server.answer()
            return Response(swollen({**ANSWER, "parts": [_LARGE_CALL]}, size))

        self._routes[PROMPT] = prompt
        return self._attach().outcome()

    def history(self, size: int) -> str:
        """Only the history can tell that the failed turn made a call."""
        self._routes[PROMPT] = lambda: whole(_OVERLOADED)
        self._routes[HISTORY] = lambda: Response(swollen([{"info": {"id": "msg_call"}, "parts": [_LARGE_CALL]}], size))
        return self._attach().outcome()

    def failed_polls(self, count: int) -> str:
        self._routes[PROMPT] = lambda: None
        self._routes[STATUS] = lambda: _UNAVAILABLE if len(self._asked[STATUS]) <= count else whole({})
        self._routes[ABORT] = lambda: self._always(STATUS, _UNAVAILABLE)
        outcome = self._attach().outcome()
        return f"aborted, {outcome}" if self._asked[ABORT] else outcome

    def subagent(self, depth: int) -> str:
        """Requests are taken in order, so the answer to the second shows that the first has been dealt with."""
        line = [SESSION, *(f"ses_{level}" for level in range(depth))]
        for parent, child in pairwise(line):
            self._always(f"GET /session/{child}", whole({"parentID": parent}))
        self._hold_turn_until("POST /permission/last/reply")
        self._ask_permission("deep", line[-1])
        self._ask_permission("last", SESSION)
        outcome = self._attach().outcome()
        return f"{'answered' if self._asked['POST /permission/deep/reply'] else 'left waiting'}, {outcome}"

    def last_words(self, words: str) -> str:
        (self._world.root / "words").write_text(words)
        return self._manage(f"cat '{self._world.root}/words'; exit 1").outcome()

    def attempts(self) -> Look:
        self._always(HEALTH, _UNAVAILABLE)
        errand = Errand(self._world, f"--via={self._server.url},sprag", prompt=self._world.model.stage(DONE).prompt)
        return self._paced(errand.ended, HEALTH, [1, 4, 16], spread=0.25)

    def silence(self) -> Look:
        self._routes[PROMPT] = self._server.stall
        self._reach(PROMPT)
        return lambda: "joined again" if len(self._asked[STREAM]) > 1 else None

    def rejoining(self) -> Look:
        def prompt() -> None:
            self._always(STREAM, _UNAVAILABLE)
            self._server.cut_stream()
            self._server.stall()

        self._routes[PROMPT] = prompt
        self._reach(PROMPT)
        return lambda: f"aborted after {len(self._asked[STREAM]) - 1} tries" if self._asked[ABORT] else None

    def polls(self) -> Look:
        self._routes[PROMPT] = lambda: None
        self._routes[STATUS] = lambda: whole({SESSION: {"type": "busy" if len(self._asked[STATUS]) < 20 else "idle"}})
        return self._paced(self._reach(PROMPT).ended, STATUS, [0.25] * 19)

    def first_event(self) -> Look:
        self._routes[STREAM] = lambda: Response(self._server.stream(greets=False))
        return self._reach(STREAM).ended

    def last_event(self) -> Look:
        self._always(PROMPT, whole(ANSWER))
        return self._reach(PROMPT).ended

    def aborted_turn(self) -> Look:
        self._always(PROMPT, Response(status=500))
        self._always(STATUS, whole({SESSION: {"type": "busy"}}))
        return self._reach(ABORT).ended

    def late_history(self) -> Look:
        self._always(PROMPT, whole(_OVERLOADED))
        self._routes[HISTORY] = self._server.stall
        return self._reach(HISTORY).ended

    def deletion(self) -> Look:
        self._always(PROMPT, Response(status=400))
        self._always(HISTORY, whole([]))
        self._routes[DELETE] = self._server.stall
        return self._reach(DELETE).ended

    def connection(self) -> Look:
        """After the health check, whose own limit is the same. Linux ignores a caller while the backlog is full."""
        hold = self._world.held.enter_context
        listener = hold(socket.create_server(("127.0.0.1", 0), backlog=0))
        listener.settimeout(PATIENCE_S)
        errand = Errand(self._world, f"--attach=http://127.0.0.1:{listener.getsockname()[1]}")
        health = hold(listener.accept()[0])
        hold(socket.create_connection(listener.getsockname()))
        health.recv(4096)
        health.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")
        return errand.notes

    def request(self, route: str) -> Look:
        self._routes[route] = self._server.stall
        return self._reach(route).notes

    def start(self) -> Look:
        return self._starting("echo Still loading").ended

    def ending(self, how: signal.Signals) -> Look:
        errand = self._starting("trap '' TERM")
        errand.process.send_signal(how)
        return errand.ended

    def _attach(self) -> Errand:
        return Errand(self._world, f"--attach={self._server.url}")

    def _reach(self, route: str) -> Errand:
        errand = self._attach()
        wait_for(route, lambda: self._asked[route])
        return errand

    def _manage(self, script: str) -> Errand:
        # A driver that is killed leaves the server's folder behind.
        self._world.variables["TMPDIR"] = str(self._world.root)
        return Errand(self._world, f"--server-bin={self._world.install('server', script)}")

    def _starting(self, script: str) -> Errand:
        """With a server that never comes to listen."""
        begun = self._world.root / "begun"
        errand = self._manage(f"{script}; echo > '{begun}'; exec sleep {HOUR}")
        wait_for("the server's process", begun.exists)
        return errand

    def _always(self, route: str, response: Response) -> None:
        self._routes[route] = lambda: response

    def _ask_permission(self, name: str, session: str) -> None:
        self._server.tell(whole(event("permission.asked", id=name, sessionID=session, permission="bash")).body)

    def _hold_turn_until(self, *routes: str) -> None:
        over = threading.Event()

        def release() -> Response:
            over.set()
            return whole([])

        self._routes |= dict.fromkeys(routes, release)
        self._routes[PROMPT] = lambda: self._server.answer() if over.wait(PATIENCE_S) else None

    def _paced(self, ended: Look, route: str, waits_s: Sequence[float], spread: float = 0) -> Look:
        """Also requires exactly these waits between the requests to a route."""

        def look() -> str | None:
            if outcome := ended():
                gaps = [round(later - earlier, 2) for earlier, later in pairwise(self._asked[route])]
                near = (abs(gap - wait) <= wait * spread + _SLACK_S for gap, wait in zip(gaps, waits_s, strict=False))
                require(len(gaps) == len(waits_s) and all(near), f"the waits between requests were {gaps}")
            return outcome

        return look


ANSWERED, UNKNOWN = r'\Aexit 0.*"answer":"Done\."', r"\Aexit 4.*could not verify"
MAY_PASS = "Trying again in .*"

# fmt: off
CASES: list[Case[Attacher]] = [
    Case("Driver: an event", 64 * MIB, 1024 * MIB, r'joined 1 times, exit 0.*"call"', "joined 2 times, exit 0",
         Attacher.event, margin=MIB),
    Case("Driver: a reply", 64 * MIB, 1024 * MIB, r'\Aexit 0.*"call"', r"\Aexit 1.*over 64 MiB", Attacher.reply),
    Case("Driver: a history", 64 * MIB, 1024 * MIB, r"\Aexit 4.*already ran tools", UNKNOWN, Attacher.history),
    Case("Driver: failed polls in a row", 20, 1000, ANSWERED, r"\Aaborted, exit 4", Attacher.failed_polls),
    Case("Driver: the depth of a subagent", 16, 10_000, r"\Aanswered, exit 0", r"\Aleft waiting, exit 0",
         Attacher.subagent),
    Case("Driver: what a server printed", 2 * KIB, 64 * MIB, "did not start.*START.*END",
         r"\A(?!.*START).*did not start.*(x ){1000}x?END",
         lambda it, n: it.last_words("START " + text(n - len("START "), "x ")), margin=1),
]

WAITS: list[Wait[Attacher]] = [
    Wait("Driver: four attempts", 21 * 0.75, r"(?s)\Aexit 0.*Trying sprag", Attacher.attempts, late_s=21 * 0.5),
    Wait("Driver: silence on the stream", 45, "joined again", Attacher.silence),
    Wait("Driver: joining the stream again", 3.85, "after 5 tries", Attacher.rejoining),
    Wait("Driver: 20 polls", 20 * 0.25, f"(?s){ANSWERED}", Attacher.polls, late_s=2),
    Wait("Driver: the stream's first event", 2, f"(?s){ANSWERED}", Attacher.first_event),
    Wait("Driver: the stream's end", 2, f"(?s){ANSWERED}", Attacher.last_event),
    Wait("Driver: an aborted turn's end", 10, f"session {SESSION} was kept", Attacher.aborted_turn),
    Wait("Driver: a turn's history", 10, f"(?s){UNKNOWN}", Attacher.late_history),
    Wait("Driver: deleting a session", 10, f"session {SESSION} was kept", Attacher.deletion),
    Wait("Driver: connecting", 10, MAY_PASS + "cannot connect", Attacher.connection),
    Wait("Driver: health", 10, MAY_PASS + "timed out", lambda it: it.request(HEALTH)),
    Wait("Driver: subscribing", 10, MAY_PASS + "no event stream", lambda it: it.request(STREAM)),
    Wait("Driver: any other request", MINUTE, MAY_PASS + "timed out", lambda it: it.request(CREATE)),
    Wait("Driver: a managed server's start", MINUTE, "did not answer in 60 s.*Still loading", Attacher.start),
    Wait("Driver: SIGTERM to a server", 3, "cancelled", lambda it: it.ending(signal.SIGINT)),
    Wait("Driver: SIGTERM to a server, if Sprag is killed", 3, "exit -9", lambda it: it.ending(signal.SIGKILL)),
]
# fmt: on

PART = Part(Attacher, CASES, WAITS)
