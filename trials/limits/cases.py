"""Each of the server's limits that is tried from outside. The values are those of docs/limits.md."""

import base64
import json

from trials.limits.attempt import Attempt
from trials.limits.case import CUT, KIB, MIB, WHOLE, Case, text
from trials.script import Call, Reply


def nested(depth: int) -> str:
    return "[" * depth + "]" * depth


def attached(size: int, mime: str = "text/plain") -> object:
    return {"type": "file", "mime": mime, "url": f"data:{mime};base64,{base64.b64encode(b'x' * size).decode()}"}


def patch(lines: str) -> str:
    return f"*** Begin Patch\n{lines}\n*** End Patch"


def chain(links: int) -> object:
    """A schema whose references lead from one to the next."""
    definitions = {f"{link}": {"allOf": [{"$ref": f"#/$defs/{link + 1}"}]} for link in range(links - 1)}
    return {"type": "object", "$ref": "#/$defs/0", "$defs": {**definitions, f"{links - 1}": {}}}


def doubling(levels: int) -> object:
    """A schema that nothing fits, with twice as many branches at each level."""
    definitions = {f"{level}": {"anyOf": [{"$ref": f"#/$defs/{level + 1}"}] * 2} for level in range(levels)}
    return {"type": "object", "$ref": "#/$defs/0", "$defs": {**definitions, f"{levels}": {"required": ["x"]}}}


def words(content: str) -> object:
    return {"type": "text", "text": content}


def agent(front_matter: str = "", body: str = "", folder: str = "") -> dict[str, str]:
    return {f".sprag/agents/{folder}big.md": f"---\ndescription: END\n{front_matter}\n---\n{body}"}


TAKEN, ANSWERED = r"\A20", r"\A200 answered"
HELLO = {"type": "text", "text": "Hello"}
RULE = {"tool": "bash", "pattern": "x", "action": "deny"}
TODO = {"content": "x", "status": "pending", "priority": "low"}
ANSWER = Reply(calls=[Call("StructuredOutput", {})])
KEY_IN_FILE = {"provider": {"unused": {"options": {"apiKey": "{file:f}"}}}}
PNG = b"\x89PNG\r\n\x1a\n"

# fmt: off
REQUESTS: list[Case[Attempt]] = [
    Case("A request's body", 32 * MIB, 256 * MIB, TAKEN, "413.*32 MiB",
         lambda it, n: it.post(b'{"text": "x"}'.ljust(n))),
    Case("Values in a body", 500_000, 16_000_000, TAKEN, "413.*values",
         lambda it, n: it.request("POST", f"/session/{it.session}/fork", b'{"x":[%b0]}' % (b"0," * n)), margin=4),
    Case("Nesting of a body", 127, 400_000, TAKEN, "400.*recursion limit",
         lambda it, n: it.request("POST", f"/session/{it.session}/fork", f'{{"x":{nested(n - 1)}}}'.encode())),
    Case("A request's address", 65_534, 16 * MIB, TAKEN, r"\A4(14|31)",
         lambda it, n: it.request("GET", "/global/health?".ljust(n, "x"))),
    Case("`limit` of `GET /sessions`", 200, 2**64, TAKEN, "400.*limit",
         lambda it, n: it.request("GET", f"/sessions?limit={n}")),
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
    Case("Queued messages", 256, 600, TAKEN, "429.*queue_full",
         lambda it, n: it.queue(n)),
    Case("Rules of a new session", 10_000, 70_000, TAKEN, "400.*10000 rules",
         lambda it, n: it.request("POST", "/sessions", {"project_id": it.project, "rules": [RULE] * n})),
    Case("A change to a session's title", MIB, 31 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.request("PATCH", f"/session/{it.session}", {"title": text(n)}), margin=100),
    Case("A new session's title", MIB, 8 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.request("POST", "/session", {"title": text(n)}), margin=100),
    Case("A schema", MIB, 31 * MIB, TAKEN, "400.*1 MiB",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {"title": text(n)}}), margin=12),
    Case("References in a schema", 1000, 20_000, ANSWERED, "400.*references",
         lambda it, n: it.reply(ANSWER, format={"type": "json_schema", "schema": chain(n)})),
    Case("Patterns in a schema", 1000, 10_000, TAKEN, "400.*patterns",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {
             "anyOf": [{"pattern": f"^[a-z]{{90}}{pattern}$"} for pattern in range(n)]
         }})),
    Case("Levels of a schema, each with twice the branches", 13, 300, "anyOf", "branches too much",
         lambda it, n: it.reply(ANSWER, format={"type": "json_schema", "schema": doubling(n), "retryCount": 0})),
    Case("Repairs of an answer", 20, 2**32 - 1, TAKEN, "400.*20 times",
         lambda it, n: it.note([HELLO], format={"type": "json_schema", "schema": {}, "retryCount": n})),
    Case("Corrections of a contract", 20, 2**32 - 1, TAKEN, "400.*20 corrections",
         lambda it, n: it.post({"text": "x", "contract": {"max_corrections": n}})),
    Case("`limit` of a file search", 200, 2000, WHOLE, CUT,
         lambda it, n: it.given({f"f{file}": "" for file in range(n - 1)} | {"f-the-longest-END": ""}).request(
             "GET", f"/find/file?directory={it.folder}&query=f&dirs=false&limit={n}")),
    Case("A key", 16 * KIB, 31 * MIB, TAKEN, "400.*key",
         lambda it, n: it.request("PUT", "/auth/unused", {"type": "api", "key": text(n)})),
]

REPLIES: list[Case[Attempt]] = [
    Case("One event of a stream", 16 * MIB, 128 * MIB, ANSWERED, "16 MiB",
         lambda it, n: it.reply(Reply(tokens=[text(n)])), margin=MIB),
    Case("One reply", 32 * MIB, 512 * MIB, ANSWERED, "32 MiB",
         lambda it, n: it.reply(Reply(tokens=[text(MIB)] * (n // MIB) + ["x" * (n % MIB)])), margin=10 * KIB),
    Case("Calls in a reply", 1024, 100_000, ANSWERED, "1024",
         lambda it, n: it.reply(Reply(calls=[Call("none", {"n": call}) for call in range(n)]))),
    Case("Values in a call's arguments", 500_000, 5_000_000, "Saved", "values",
         lambda it, n: it.call("todowrite", todos=[], more=[0] * n), margin=10),
    Case("A subagent's answer", 64 * KIB, 15 * MIB, WHOLE, CUT,
         lambda it, n: it.hear(text(n))),
    Case("Depth of subagents", 4, 50, WHOLE, CUT,
         lambda it, n: it.delegate(n)),
]

TOOLS: list[Case[Attempt]] = [
    Case("`read`: lines", 2000, 20_000_000, WHOLE, "offset 2001",
         lambda it, n: it.given({"f": "\n" * (n - 1) + "END"}).call("read", filePath="f")),
    Case("`read`: a result", 50 * KIB, 64 * MIB, WHOLE, "Continue with offset",
         lambda it, n: it.given({"f": text(n, "x" * 999 + "\n")}).call("read", filePath="f"), margin=2 * KIB),
    Case("`read`: a line", 2000, 256 * MIB, WHOLE, CUT,
         lambda it, n: it.given({"f": text(n)}).call("read", filePath="f")),
    Case("`read`: an image", 5 * MIB, 256 * MIB, r"\A(?!.*MiB)", "over 5 MiB",
         lambda it, n: it.given({"f.png": PNG.ljust(n)}).call("read", filePath="f.png")),
    Case("Symlinks in a path", 40, 2000, WHOLE, "loop|symbolic links",
         lambda it, n: it.linked(n).call("read", filePath="link0")),
    Case("`grep`: a pattern", 4096, 15 * MIB, "Nothing found", "over 4096 bytes",
         lambda it, n: it.call("grep", pattern=text(n))),
    Case("`grep`: a pattern, compiled", 10 * MIB, 2**40, "Nothing found", "limit",
         lambda it, n: it.call("grep", pattern=f"x{{{n // 1024}}}{{32}}"), margin=8 * MIB),
    Case("`grep`: results", 100, 5_000_000, "END", CUT,
         lambda it, n: it.given({"f": "x\n" * (n - 1) + "xEND"}).call("grep", pattern="x")),
    Case("`grep`: a line shown", 400, 30 * MIB, WHOLE, "x …",
         lambda it, n: it.given({"f": text(n + 3)}).call("grep", pattern="x"), margin=4),
    Case("`grep`: a line searched", 32 * MIB, 256 * MIB, WHOLE, CUT,
         lambda it, n: it.given({"f": "x" * n + "\nEND"}).call("grep", pattern="EN"), margin=KIB),
    Case("`glob`: a pattern, of nested braces", 4096, 15 * MIB, "Nothing found|nest", "over 4096 bytes",
         lambda it, n: it.call("glob", pattern=("{" * (n // 2)).ljust(n, "}"))),
    Case("`glob`: results", 100, 10_000, r"\A(?!.* of )", r"100 of",
         lambda it, n: it.given({f"f{file}": "" for file in range(n)}).call("glob", pattern="f*")),
    Case("`edit`: a file", 16 * MIB, 256 * MIB, "changed f", "16 MiB",
         lambda it, n: it.given({"f": text(n)}).call("edit", filePath="f", oldString="END", newString="FIN")),
    Case("`edit`: what `replaceAll` makes", 16 * KIB, 15 * MIB, "changed f", "16 MiB",
         lambda it, n: it.given({"f": "y" * KIB}).call(
             "edit", filePath="f", oldString="y", newString=text(n), replaceAll=True)),
    Case("`apply_patch`: a patch", 4 * MIB, 15 * MIB, "created f", "too large",
         lambda it, n: it.call("apply_patch", patchText=patch(f"*** Add File: f\n+{text(n)}")), margin=100),
    Case("`apply_patch`: the files that it changes", 64 * MIB, 256 * MIB, "deleted", "too large",
         lambda it, n: it.given({f"{f}": bytes(4 * MIB) for f in range(n // (4 * MIB))}).call(
             "apply_patch", patchText=patch("\n".join(f"*** Delete File: {f}" for f in range(n // (4 * MIB))))),
         margin=4 * MIB),
    Case("`apply_patch`: files named", 50, 1000, r"\A(?!.*in all)", "files in all",
         lambda it, n: it.call("apply_patch", patchText=patch("\n".join(f"*** Add File: {f}\n+x" for f in range(n))))),
    Case("`todowrite`: items", 200, 50_000, "Saved", "at most 200",
         lambda it, n: it.call("todowrite", todos=[TODO] * n)),
    Case("`bash`: the timeout asked for", 6 * 3600 * 1000, 2**64 - 1, WHOLE, "at most 21600000",
         lambda it, n: it.call("bash", command="echo END", timeout=n)),
    Case("`bash`: paths in `writable`", 32, 400_000, WHOLE, "at most 32",
         lambda it, n: it.call("bash", command="echo END", writable=["."] * n)),
    Case("`bash`: output", 30_000, 1024 * MIB, r"\A(?!.*More of)", "More of the output",
         lambda it, n: it.call("bash", command=f"yes | head -c {n}")),
    Case("A file that a command changes", 16 * MIB, 256 * MIB, "left.*big", r"left: \[\]|\A4",
         lambda it, n: it.given({"big": bytes(n)}).undo("rm big")),
    Case("Depth of tracked folders", 100, 900, r"left: \[\]", "left.*deep",
         lambda it, n: it.undo(f"mkdir -p {'a/' * n}; touch {'a/' * n}deep")),
    Case("Nesting of a command line", 48, 1_000_000, WHOLE, "denie",
         lambda it, n: it.judge("( " * n + "echo END" + " )" * n), margin=2),
    Case("Commands in a line", 2000, 1_000_000, WHOLE, "denie",
         lambda it, n: it.judge(";".join(f"echo {command}" for command in range(n - 1)) + ";echo END")),
    Case("A command line", 4 * MIB, 15 * MIB, WHOLE, "denie",
         lambda it, n: it.judge("echo END #".ljust(n, "x")), margin=100),
]

FILES: list[Case[Attempt]] = [
    Case("A settings file", 4 * MIB, 256 * MIB, "Carry out", "400.*4 MiB",
         lambda it, n: it.given({"sprag.json": "{}".ljust(n)}).prompt()),
    Case("Nesting of a settings file", 512, 1_000_000, "Carry out", "400.*sprag.json",
         lambda it, n: it.given({"sprag.json": f'{{"x":{nested(n - 1)}}}'}).prompt()),
    Case("A `{file:}`", 4 * MIB, 256 * MIB, "Carry out", "400.*4 MiB",
         lambda it, n: it.given({"f": text(n), "sprag.json": json.dumps(KEY_IN_FILE)}).prompt()),
    Case("An instruction file", 64 * KIB, 256 * MIB, "xEND", r"\A(?!.*xEND).*xxx",
         lambda it, n: it.given({"AGENTS.md": text(n)}).prompt()),
    Case("Instruction files", 500, 5000, "xEND", r"\A(?!.*xEND).*Carry out",
         lambda it, n: it.given({f"{f:04}.md": "x" for f in range(n - 1)} | {
             "last.md": "xEND", "sprag.json": '{"instructions": ["*.md"]}'}).prompt()),
    Case("Depth of an agent's file", 8, 500, "big: END", r"\A(?!.*big: END).*Carry out",
         lambda it, n: it.given(agent(folder="a/" * n)).prompt(), margin=1),
    Case("An agent's file", 4 * MIB, 256 * MIB, "big: END", r"\A(?!.*big: END).*Carry out",
         lambda it, n: it.given(agent(body=text(n))).prompt(), margin=100),
    Case("Its front matter", 64 * KIB, 3 * MIB, "big: END", r"\A(?!.*big: END).*Carry out",
         lambda it, n: it.given(agent(f"color: {text(n)}")).prompt(), margin=100),
    Case("Its front matter, of nested lists", 64 * KIB, 3 * MIB, "Carry out", "Carry out",
         lambda it, n: it.given(agent(f"color: {nested(n // 2)}")).prompt(), margin=100),
    Case("MCP servers", 100, 50_000, "Carry out", "400.*100",
         lambda it, n: it.given({"sprag.json": json.dumps({"mcp": {
             f"s{server}": {"type": "local", "command": ["true"], "enabled": False} for server in range(n)
         }})}).prompt()),
]

WEB: list[Case[Attempt]] = [
    Case("`webfetch`: a URL", 8192, 15 * MIB, WHOLE, "8192",
         lambda it, n: it.fetch("END", url_bytes=n)),
    Case("`webfetch`: redirects", 10, 1_000_000, WHOLE, "redirect",
         lambda it, n: it.fetch("END", redirects=n)),
    Case("`webfetch`: a body", 5 * MIB, 256 * MIB, "xxx", "5 MiB",
         lambda it, n: it.fetch(text(n), "text/plain")),
    Case("`webfetch`: a result", 50 * KIB, 5 * MIB, WHOLE, CUT,
         lambda it, n: it.fetch(text(n), "text/plain"), margin=KIB),
    Case("`webfetch`: tags", 100_000, 1_000_000, WHOLE, CUT,
         lambda it, n: it.fetch("<wbr>" * n + "<p>END"), margin=10),
    Case("`webfetch`: nested elements", 128, 5000, "# END", r"\A(?!.*# END).*END",
         lambda it, n: it.fetch("<div>" * n + "<h1>END"), margin=5),
]

SERVERS: list[Case[Attempt]] = [
    Case("MCP: tools", 5000, 100_000, "peer_t0", r"\A(?!.*peer_t0)",
         lambda it, n: it.consult(tools=n)),
    Case("MCP: pages of tools", 1000, 1_000_000, WHOLE, CUT,
         lambda it, n: it.consult(words("END"), pages=n)),
    Case("MCP: a message", 16 * MIB, 128 * MIB, "xxx", "16 MiB",
         lambda it, n: it.consult(words(text(n))), margin=KIB),
    Case("MCP: the text of a result", 50 * KIB, 15 * MIB, WHOLE, CUT,
         lambda it, n: it.consult(words(text(n))), margin=KIB),
    Case("Language server: a file", 2 * MIB, 15 * MIB, WHOLE, CUT,
         lambda it, n: it.diagnose("END", content="x" * n)),
    Case("Language server: errors shown", 20, 100_000, WHOLE, CUT,
         lambda it, n: it.diagnose(*["x"] * (n - 1), "END")),
    Case("Language server: an error's words", 400, 30 * MIB, WHOLE, r"\A(?!.*END).*xxx",
         lambda it, n: it.diagnose(text(n))),
    Case("Language server: a message", 32 * MIB, 128 * MIB, "xxx", r"\A(?!.*xxx)",
         lambda it, n: it.diagnose(text(n)), margin=KIB),
]
# fmt: on

CASES = {"requests": REQUESTS, "replies": REPLIES, "tools": TOOLS, "files": FILES, "web": WEB, "servers": SERVERS}
