"""Requests and messages, and the events that they become."""

import base64
import contextlib
import json
import re
from http.client import HTTPConnection

from trials.limits.attempt import LONGEST_S, SILENCE, Attempt, words
from trials.limits.case import KIB, MIB, Case, text
from trials.limits.cases.outcomes import ALL, TAKEN, only

HELLO = words("Hello")
RULE = {"tool": "bash", "pattern": "x", "action": "deny"}
PNG = b"\x89PNG\r\n\x1a\n"


def nested(depth: int) -> str:
    return "[" * depth + "]" * depth


def attached(size: int, mime: str = "text/plain", byte: bytes = b"x") -> object:
    return {"type": "file", "mime": mime, "url": f"data:{mime};base64,{base64.b64encode(byte * size).decode()}"}


def attach(it: Attempt, content: str | bytes, times: int = 1) -> str:
    """Why a message with this file is refused, or else what the model is sent."""
    part = {"type": "file", "mime": "text/plain", "url": (it.given({"f": content}).folder / "f").as_uri()}
    answer = it.note([part] * times)
    return f"{answer:.3} {it.prompt()}" if re.match(TAKEN, answer) else answer


def queue(it: Attempt, messages: int) -> str:
    """Behind a turn that does not end."""
    it.post({"text": it.stage(SILENCE).prompt})
    return [it.post({"text": "Later"}) for _ in range(messages)][-1]


def with_header(it: Attempt, size: int) -> str:
    with contextlib.closing(HTTPConnection("127.0.0.1", it.client.port, timeout=LONGEST_S)) as connection:
        # The server may refuse it before it has read all of it.
        with contextlib.suppress(ConnectionError):
            connection.request("GET", "/global/health", headers={"x-filler": text(size)})
        return str(connection.getresponse().status)


def list_sessions(it: Attempt, sessions: int) -> str:
    for _ in range(sessions - 1):
        it.new_session()
    return f"{len(it.get(f'/sessions?project_id={it.project}')['sessions'])} of {sessions}"


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("A request's body", 32 * MIB, 256 * MIB, TAKEN, "413.*32 MiB",
         lambda it, n: it.post(b'{"text": "x"}'.ljust(n))),
    Case("Values in a body", 500_000, 16_000_000, TAKEN, "413.*values",
         lambda it, n: it.request("POST", f"/session/{it.session}/fork", b'{"x":[%b0]}' % (b"0," * n)), margin=4),
    Case("Nesting of a body", 127, 400_000, TAKEN, "400.*recursion limit",
         lambda it, n: it.request("POST", f"/session/{it.session}/fork", f'{{"x":{nested(n - 1)}}}'.encode())),
    Case("A request's address", 65_534, 16 * MIB, TAKEN, r"\A4(14|31)",
         lambda it, n: it.request("GET", "/global/health?".ljust(n, "x"))),
    Case("A request's head", 400 * KIB, 16 * MIB, TAKEN, r"\A431", with_header, margin=100 * KIB),
    Case("`limit` of `GET /sessions`", 200, 2**64, TAKEN, "400.*limit",
         lambda it, n: it.request("GET", f"/sessions?limit={n}")),
    Case("`GET /sessions` without `limit`", 50, 500, ALL, only(50), list_sessions),
    Case("A message's text", 8 * MIB, 31 * MIB, TAKEN, "400.*8 MiB",
         lambda it, n: it.post({"text": text(n)})),
    Case("An id", 128, 30 * MIB, TAKEN, "400.*128",
         lambda it, n: it.post({"text": "x", "id": text(n)})),
    Case("Attachments of a message", 100, 50_000, TAKEN, "400.*100 attachments",
         lambda it, n: it.note([attached(1)] * n)),
    Case("An attached text", 8 * MIB, 23 * MIB, TAKEN, "400.*8 MiB",
         lambda it, n: it.note([attached(n)])),
    Case("An attached image", 5 * MIB, 23 * MIB, TAKEN, "400.*5 MiB",
         lambda it, n: it.note([attached(n, "image/png")])),
    Case("An attached file of text", 50 * KIB, 256 * MIB, "xEND", r"\A(?!.*xEND).*Continue with offset",
         lambda it, n: attach(it, text(n, "x" * 999 + "\n")), margin=2 * KIB + 100),
    Case("An attached file that is an image", 5 * MIB, 256 * MIB, TAKEN, "400.*5 MiB",
         lambda it, n: attach(it, PNG.ljust(n))),
    Case("A message with 100 attached files, encoded", 32 * MIB, 660 * MIB, TAKEN, "400.*32 MiB",
         lambda it, n: attach(it, PNG.ljust(n // 100 * 3 // 4), times=100), margin=KIB),
    Case("Queued messages", 256, 600, TAKEN, "429.*queue_full", queue),
    Case("Rules of a new session", 10_000, 70_000, TAKEN, "400.*10000 rules",
         lambda it, n: it.request("POST", "/sessions", {"project_id": it.project, "rules": [RULE] * n})),
    Case("A change to a session's title", MIB, 31 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.request("PATCH", f"/session/{it.session}", {"title": text(n)}), margin=100),
    Case("A new session's title", MIB, 8 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.request("POST", "/session", {"title": text(n)}), margin=100),
    Case("A session's metadata", MIB, 31 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.request("PATCH", f"/session/{it.session}", {"metadata": {"x": text(n)}}), margin=100),
    Case("Rules added to a session", MIB, 31 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.request("PATCH", f"/session/{it.session}", {"permission": [
             {"permission": "bash", "pattern": text(n), "action": "deny"}]}), margin=200),
    Case("Corrections of a contract", 20, 2**32 - 1, TAKEN, "400.*20 corrections",
         lambda it, n: it.post({"text": "x", "contract": {"max_corrections": n}})),
    Case("A key", 16 * KIB, 31 * MIB, TAKEN, "400.*key",
         lambda it, n: it.request("PUT", "/auth/unused", {"type": "api", "key": text(n)})),
    Case("A key's provider", 100, 60_000, TAKEN, "400.*provider",
         lambda it, n: it.request("PUT", f"/auth/{text(n)}", {"type": "api", "key": "unused"})),
    # JSON spells a control character with six bytes.
    Case("One event of the log", 64 * MIB, 138 * MIB, TAKEN, "400.*over the limit",
         lambda it, n: it.note([attached(n // 18, byte=b"\1")] * 3), margin=10 * KIB),
    # Three of the levels are the event's own. A body any deeper is refused before it is an event.
    Case("Nesting of an event", 127, 129, TAKEN, "400.*(127|recursion limit)",
         lambda it, n: it.request("PATCH", f"/session/{it.session}", {"metadata": {"x": json.loads(nested(n - 3))}})),
]
# fmt: on
