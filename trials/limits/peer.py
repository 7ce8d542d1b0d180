"""A program that plays an MCP server or a language server. It prints its answers from a file, whatever their size."""

import json
import sys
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
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)


def serve_language(errors: Sequence[str], chatter: int = 0, places: int = 0, fields: int = 0) -> None:
    """Sends `chatter` log messages before a file's errors. A name's first references are `places` in a list, or
    else an object with `fields`. Later ones are a single place."""

    def send(**message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message})
        print(f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)

    def span(line: int) -> object:
        place = {"line": line, "character": 0}
        return {"start": place, "end": place}

    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        message = json.loads(sys.stdin.buffer.read(int(header.split(b":")[1])))
        if message.get("method") == "textDocument/references":
            uri = message["params"]["textDocument"]["uri"]
            found = [{"uri": uri, "range": span(line)} for line in range(places)]
            send(result=found or dict.fromkeys(range(fields), 0), id=message["id"])
            places = 1
        elif "id" in message:
            send(id=message["id"], result={"capabilities": {"textDocumentSync": 1}})
        elif message["method"] == "textDocument/didOpen":
            for _ in range(chatter):
                send(method="window/logMessage", params={"type": 4, "message": "x"})
            document = message["params"]["textDocument"]
            found = [{"range": span(line), "severity": 1, "message": error} for line, error in enumerate(errors)]
            params = {"uri": document["uri"], "version": document["version"], "diagnostics": found}
            send(method="textDocument/publishDiagnostics", params=params)


if __name__ == "__main__":
    kind, script = sys.argv[1], json.loads(Path(sys.argv[2]).read_bytes())
    if kind == "mcp":
        serve_mcp(script)
    else:
        serve_language(**script)
