"""MCP servers."""

import base64
import json
from typing import Any

from trials.limits import peer
from trials.limits.attempt import Attempt, words
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.limits.cases.outcomes import ALL, only
from trials.limits.cases.requests import PNG


def served(it: Attempt, tools: int = 1, description: str = "", schema: str = "", **script: object) -> Attempt:
    """By a server with this many tools, which are alike. `schema` is a text among their parameters."""
    tool = {"description": description, "inputSchema": {"type": "object", "title": schema}}
    answers = {"pages": 1, "tools/list": {"tools": [{"name": f"t{number}", **tool} for number in range(tools)]}}
    command = peer.command("mcp", answers | script, it.folder)
    sees_images = {"trial": {"models": {"scripted": {"attachment": True}}}}
    return it.configured(mcp={"peer": {"type": "local", "command": command}}, provider=sees_images)


def consult(it: Attempt, *content: object, pages: int = 1) -> str:
    """What the model is told of a call that is answered with this."""
    answers: dict[str, Any] = {"pages": pages, "tools/call": {"content": content}}
    return served(it, **answers).call("peer_t0")


def image(size: int) -> object:
    return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG.ljust(size)).decode()}


def fail_to_start(it: Attempt, stderr: str) -> str:
    """What a search is told of a server that prints this and exits."""
    server = {"type": "local", "command": ["sh", "-c", "cat f >&2"]}
    return it.given({"f": stderr}).configured(mcp={"peer": server}).call("mcp_search", query="x")


# fmt: off
CASES: list[Case[Attempt]] = [
    Case("MCP servers", 100, 50_000, "Carry out", "400.*100",
         lambda it, n: it.given({"sprag.json": json.dumps({"mcp": {
             f"s{server}": {"type": "local", "command": ["true"], "enabled": False} for server in range(n)
         }})}).prompt()),
    Case("MCP: tools", 5000, 100_000, "peer_t0", r"\A(?!.*peer_t0)",
         lambda it, n: served(it, n).call("mcp_search", query="t0")),
    Case("MCP: pages of tools", 1000, 1_000_000, WHOLE, CUT,
         lambda it, n: consult(it, words("END"), pages=n)),
    Case("MCP: a description", 4000, 15 * MIB, WHOLE, r"\A(?!.*END).*xxx",
         lambda it, n: served(it, description=text(n)).call("mcp_search", query="t0")),
    Case("MCP: tools in the stored list", 40, 5000, "peer_t0", r"\A(?!.*peer_t0).*mcp_search",
         lambda it, n: served(it, n).prompt()),
    Case("MCP: bytes in the stored list", 24 * KIB, 15 * MIB, "peer_t0", r"\A(?!.*peer_t0).*mcp_search",
         lambda it, n: served(it, schema=text(n)).prompt(), margin=200),
    Case("MCP: words of a search", 32, 5_000_000, "Parameters", "All tools",
         lambda it, n: served(it).call("mcp_search", query="z " * (n - 1) + "t0")),
    Case("MCP: tools that a search describes", 5, 5000, ALL, only(5),
         lambda it, n: f"{served(it, n).call('mcp_search', query='peer').count('Parameters')} of {n}"),
    Case("MCP: tools that it describes or names", 305, 5000, ALL, only(305),
         lambda it, n: f"{served(it, n).call('mcp_search', query='peer').count('peer_t')} of {n}"),
    Case("MCP: a server's words in an error", 2000, 15 * MIB, WHOLE, r"\A(?!.*END).*xxx",
         lambda it, n: served(it, refusal=text(n)).call("peer_t0")),
    Case("MCP: its stderr", 2 * KIB, 256 * MIB, "FIRST.*END", r"\A(?!.*FIRST).*END",
         lambda it, n: fail_to_start(it, "FIRST " + text(n - 6, "x ")), margin=1),
    Case("MCP: a message", 16 * MIB, 128 * MIB, "xxx", "16 MiB",
         lambda it, n: consult(it, words(text(n))), margin=KIB),
    Case("MCP: the text of a result", 50 * KIB, 15 * MIB, WHOLE, CUT,
         lambda it, n: consult(it, words(text(n))), margin=KIB),
    Case("MCP: images in a result", 8, 100_000, ALL, only(8),
         lambda it, n: f"{consult(it, *[image(10)] * n).count('is attached')} of {n}"),
    Case("MCP: an image", 5 * MIB, 11 * MIB, "is attached", "too large",
         lambda it, n: consult(it, image(n))),
]
# fmt: on
