"""What MCP servers and language servers send."""

from trials.limits import peer
from trials.limits.case import CUT, MIB, text
from trials.limits.session import ServedSession, on_server, words


def with_mcp(it: ServedSession, tools: int = 1, pages: int = 1, result: str = "") -> ServedSession:
    listed = [{"name": f"t{number}", "inputSchema": {"type": "object"}} for number in range(tools)]
    script = {"pages": pages, "tools/list": {"tools": listed}, "tools/call": {"content": [words(result)]}}
    return it.configured(mcp={"peer": {"type": "local", "command": peer.command("mcp", script, it.folder)}})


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
]
# fmt: on
