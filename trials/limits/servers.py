"""What MCP servers, language servers and hooks send."""

import json

from trials.limits import peer
from trials.limits.case import CUT, MIB, crowd, text
from trials.limits.session import ServedSession, on_server, words
from trials.limits.website import Response, website


def with_mcp(
    it: ServedSession, tools: int = 1, pages: int = 1, result: str = "", extra: object = None
) -> ServedSession:
    listed = [{"name": f"t{number}", "inputSchema": {"type": "object"}} for number in range(tools)]
    answer = {"content": [words(result)], "extra": extra}
    script = {"pages": pages, "tools/list": {"tools": listed}, "tools/call": answer}
    return it.configured(mcp={"peer": {"type": "local", "command": peer.command("mcp", script, it.folder)}})


def with_remote_mcp(it: ServedSession, result: object) -> ServedSession:
    """It gives this answer to the first request, whatever that is."""
    answer = json.dumps({"jsonrpc": "2.0", "id": 0, "result": result}).encode()
    url = website(it.world, lambda _: Response([answer], headers={"content-type": "application/json"}))
    return it.configured(mcp={"peer": {"type": "remote", "url": url}})


def search(it: ServedSession) -> str:
    return it.call("mcp_search", query="t0")


def fail_to_start(it: ServedSession, stderr: str) -> str:
    return search(
        it.given({"f": stderr}).configured(mcp={"peer": {"type": "local", "command": ["sh", "-c", "cat f >&2"]}})
    )


def diagnose(it: ServedSession, errors: list[str], chatter: int = 0) -> str:
    """What the model is told of writing a file in which a language server finds these errors."""
    command = peer.command("language", {"errors": errors, "chatter": chatter}, it.folder)
    it.configured(lsp={"peer": {"command": command, "extensions": [".x"]}})
    return it.call("write", filePath="f.x", content="x")


def find_twice(it: ServedSession, **sizes: int) -> str:
    """What the model is told of a name's references, in a huge answer and then in a small one of the same server."""
    name = "long-name-" * 10 + ".x"
    command = peer.command("language", {"errors": [], **sizes}, it.folder)
    it.given({name: "x"}).configured(lsp={"peer": {"command": command, "extensions": [".x"]}})
    return "\nTHEN ".join(it.call("lsp", filePath=name, operation="references", line=1, symbol="x") for _ in range(2))


def hook(it: ServedSession, output: object) -> str:
    """What the model is told of a call whose hook prints this."""
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "cat f"}]}]}
    return it.given({"f": json.dumps(output, separators=(",", ":"))}).configured(hooks=hooks).call("glob", pattern="*")


_GOES_ON = r".*THEN \S+:1: x\Z"

# fmt: off
CASES = [
    on_server("MCP: 100,000 tools", r"\d+ tools", lambda it: search(with_mcp(it, tools=100_000))),
    on_server("MCP: a million pages of tools", "pages", lambda it: search(with_mcp(it, pages=1_000_000))),
    on_server("MCP: 256 MiB on stderr", "x ?END", lambda it: fail_to_start(it, text(256 * MIB, "x "))),
    on_server("MCP: a message of 128 MiB", r"\d+ MiB", lambda it: with_mcp(it, result=text(128 * MIB)).call("peer_t0")),
    on_server("Language server: 100,000 errors", r"and \d+ more", lambda it: diagnose(it, ["x"] * 100_000)),
    on_server("Language server: an error of 30 MiB", CUT, lambda it: diagnose(it, [text(30 * MIB)])),
    on_server("Language server: a message of 128 MiB", "created f.x.*not checking edits",
              lambda it: diagnose(it, [text(128 * MIB)])),
    on_server("Language server: a million messages", "flood", lambda it: diagnose(it, ["x"], chatter=1_000_000)),
    on_server("Language server: values in 200,000 places", ":1: x.*only the first" + _GOES_ON,
              lambda it: find_twice(it, places=200_000)),
    on_server("Language server: 2 million values in no list", "JSON values; ask for less" + _GOES_ON,
              lambda it: find_twice(it, fields=2_000_000)),
    on_server("MCP: a result of 3 million values", "JSON values; ask for less",
              lambda it: with_mcp(it, extra=crowd(1_500_000)).call("peer_t0")),
    on_server("MCP: a result just within the limit on values", "END",
              lambda it: with_mcp(it, result="END", extra=crowd(249_000)).call("peer_t0")),
    on_server("MCP: 3 million values over HTTP", "JSON values",
              lambda it: search(with_remote_mcp(it, crowd(1_500_000)))),
    on_server("A hook's output of 2 million values", "JSON values", lambda it: hook(it, {"x": crowd(1_100_000)})),
]
# fmt: on
