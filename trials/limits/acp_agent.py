"""A program that plays an ACP agent. Its script gives a shell command for a method, which runs before the response.

The command shares the agent's input and output. The one for `exit` runs when the input has closed.
"""

import json
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

SESSION = "task"
_RESULTS = {
    "initialize": {"protocolVersion": 1},
    "session/new": {"sessionId": SESSION},
    "session/prompt": {"stopReason": "end_turn"},
}


def name(script: Mapping[str, str], folder: Path) -> str:
    """For `--via`. Keeps the script in that folder."""
    kept = folder / "agent.json"
    kept.write_text(json.dumps(script))
    return "acp:" + shlex.join([sys.executable, "-I", __file__, str(kept)])


def serve(script: Mapping[str, str]) -> None:
    for request in map(json.loads, sys.stdin):
        subprocess.run(["sh", "-c", script.get(request["method"], "")], check=False)
        if "id" in request:
            response = {"jsonrpc": "2.0", "id": request["id"], "result": _RESULTS[request["method"]]}
            print(json.dumps(response), flush=True)
    subprocess.run(["sh", "-c", script.get("exit", "")], check=False)


if __name__ == "__main__":
    serve(json.loads(Path(sys.argv[1]).read_bytes()))
