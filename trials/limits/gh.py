"""A program that plays `gh`, for one pull request. A file says how large its answers are."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit


def answer(script: dict[str, Any], method: str, target: str) -> object:
    url = urlsplit(target)
    head = subprocess.check_output(["git", "-C", script["origin"], "rev-parse", "topic"], text=True).strip()
    branch = {"ref": "topic", "sha": head, "repo": {"id": 1}}
    pull = {"number": 1, "html_url": "", "state": "open", "mergeable": True, "head": branch, "base": branch}
    match method, url.path.split("/")[3:]:
        case "GET", []:
            return {"id": 1, "full_name": "owner/name", "owner": {"login": "owner"}}
        case "GET", ["pulls"] | ["rules", *_]:
            return []
        case "GET", ["actions", "runs"]:
            about = {"workflow_id": 1, "event": "push", "path": "ci.yml", "html_url": "", "conclusion": "success"}
            return {"workflow_runs": [{"id": 1, "check_suite_id": 1, **about}]}
        case "GET", ["commits", _, "check-runs"]:
            first = (int(parse_qs(url.query)["page"][0]) - 1) * 100
            about = {"conclusion": script["conclusion"], "check_suite": {"id": 1}}
            numbers = range(first, min(first + 100, script["checks"]))
            return {"check_runs": [{"id": number, "name": f"{number:06}", **about} for number in numbers]}
        case "GET", ["commits", _, "status"]:
            return {"statuses": []}
    return pull


def main(script: dict[str, Any], method: str, target: str) -> None:
    print("HTTP/2.0 200 OK\n\r")
    if target.endswith("/logs"):
        pad(script["log_bytes"], "START", "END")
    else:
        pad(script["answer_bytes"] if target.count("/") == 2 else 0, json.dumps(answer(script, method, target)), "")


def pad(size: int, start: str, end: str) -> None:
    print(start, end="")
    for left in range(size - len(start) - len(end), 0, -(1 << 20)):
        print(" " * min(left, 1 << 20), end="")
    print(end, end="")


if __name__ == "__main__":
    if sys.argv[2] == "api":
        main(json.loads(Path(sys.argv[1]).read_bytes()), *sys.argv[6:8])
