"""A program that plays an MCP server or a language server. It prints its answers from a file, whatever their size."""

import itertools
import json
import select
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def command(kind: str, script: object, folder: Path) -> list[str]:
    """Keeps the script in that folder."""
    (folder / "script.json").write_text(json.dumps(script))
    return [sys.executable, "-I", __file__, kind, str(folder / "script.json")]


def serve_mcp(answers: dict[str, Any]) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        params = request.get("params", {})
        result = answers.get(request["method"], {})
        if request["method"] == "initialize":
            about = {"name": "peer", "version": "1"}
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        elif request["method"] == "tools/list" and (page := int(params.get("cursor") or 1)) < answers["pages"]:
            result = {"tools": [], "nextCursor": str(page + 1)}
        elif request["method"] == "tools/call" and "stall" in answers:
            stall(params["_meta"]["progressToken"] if answers["stall"] == "progress" else None)
        answer = {"result": result}
        if request["method"] == "tools/call" and "refusal" in answers:
            answer = {"error": {"code": -32000, "message": answers["refusal"]}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


def stall(token: object) -> None:
    """Never answers, and reports progress if there is a token."""
    Path("begun").touch()
    for step in itertools.count():
        if token is not None:
            params = {"progressToken": token, "progress": step}
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}), flush=True)
        select.select([], [], [], 0.02)


def serve_language(errors: Sequence[str] = (), chatter: int = 0, places: int = 0) -> None:
    """Sends `chatter` messages before a file's errors. Asked for an outline, it counts what it has heard in a file."""
    heard: Counter[str] = Counter()

    def send(**message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message})
        print(f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)

    def at(line: int, **more: object) -> object:
        place = {"line": line, "character": 0}
        return {"range": {"start": place, "end": place}, **more}

    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
        heard.update({message["method"]: 1, "changes": len((message.get("params") or {}).get("changes", []))})
        if message["method"] == "textDocument/documentSymbol":
            Path("heard.json").write_text(json.dumps(heard))
            send(id=message["id"], result=[at(line) for line in range(places)])
        elif "id" in message:
            send(id=message["id"], result={"capabilities": {"textDocumentSync": 1}})
        elif message["method"] == "textDocument/didOpen":
            for _ in range(chatter):
                send(method="window/logMessage", params={"type": 4, "message": "x"})
            document = message["params"]["textDocument"]
            found = [at(line, severity=1, message=error) for line, error in enumerate(errors)]
            params = {"uri": document["uri"], "version": document["version"], "diagnostics": found}
            send(method="textDocument/publishDiagnostics", params=params)


if __name__ == "__main__":
    kind, script = sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes())
    if kind == "mcp":
        serve_mcp(script)
    else:
        serve_language(**script) if isinstance(script, dict) else serve_language(script)
